#include <inttypes.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/job_search.h"
#include "cli/json.h"
#include "cli/processes.h"
#include "cli/terminal.h"

static int run(int count, char **words)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'}, {0}};
    bool as_json = false;
    while (next_option(count, words, "", options) != -1)
        as_json = true;
    if (count - optind != 1)
        return usage_error("seal takes one process id");
    pid_t pid;
    struct error error;
    if (!take_own_process(words[optind], &pid, &error))
        return complain("%s", error.text);
    int connection = connect_to_job(pid);
    if (connection < 0)
        return complain("process %d is not being recorded", (int)pid);
    struct control_request request = {.verb = CONTROL_SEAL};
    struct control_reply reply;
    bool is_answered = control_ask(connection, &request, &reply, CONTROL_PATIENCE_SECONDS);
    close(connection);
    if (!is_answered || !reply.ok)
        return complain("cannot seal process %d: %s", (int)pid,
                        is_answered ? reply.error : "its collector did not answer");
    if (as_json) {
        json_open(NULL, '{');
        json_text("trace", reply.path);
        json_uint("calls", reply.calls);
        json_close('}');
    } else {
        print_safely(stdout, "Sealed %s. The job and its recording go on.", reply.path);
        putchar('\n');
    }
    return EXIT_CLEAN;
}

const struct command seal_command = {
    .name = "seal",
    .purpose = "Keep what a running job has just done from being dropped",
    .usage = "PID [--json]",
    .help = "PID is any process of a job that is being recorded, or `record` itself. When this\n"
            "returns, the trace on disk has every call up to now, and can be read or copied.\n\n"
            "  --json  print one JSON object\n",
    .run = run,
};
