#include "cli/commands.h"
#include "cli/verdict.h"

static int run(int count, char **words)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'}, {0}};
    bool as_json = false;
    while (next_option(count, words, "", options) != -1)
        as_json = true;
    return deliver_verdict(count, words, &(struct replay_options){.target = TARGET_CPU}, as_json);
}

const struct command explain_command = {
    .name = "explain",
    .purpose = "Name the cause of a recorded job's failure",
    .usage = "TRACE [--json]",
    .help = "It replays the trace on the CPU with every access checked, so it needs no GPU.\n\n"
            "  --json  print one JSON object\n\n" VERDICT_EXIT_HELP,
    .run = run,
};
