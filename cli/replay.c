
#include "base/sizes.h"
#include "cli/commands.h"
#include "cli/dump.h"
#include "cli/patience.h"
#include "cli/verdict.h"

static void take_dump_option(int option, struct dump_request *dump)
{
    if (option == 'D')
        dump->buffer = optarg;
    if (option == 'o')
        dump->output = optarg;
    if (option == 'm')
        dump->mask = optarg;
    if (option == 'y')
        dump->type = optarg;
    if (option == 's')
        dump->shape = optarg;
}

static int run(int count, char **words)
{
    static const struct option options[] = {
        {"on", required_argument, NULL, 'n'},
        {"cudnn", required_argument, NULL, 'c'},
        {"driver", required_argument, NULL, 'd'},
        {"card", required_argument, NULL, 'a'},
        {"ptx-from", required_argument, NULL, 'p'},
        {"until", required_argument, NULL, 'u'},
        {"before", required_argument, NULL, 'b'},
        {"dump", required_argument, NULL, 'D'},
        {"output", required_argument, NULL, 'o'},
        {"dtype", required_argument, NULL, 'y'},
        {"shape", required_argument, NULL, 's'},
        {"mask", required_argument, NULL, 'm'},
        {"json", no_argument, NULL, 'j'},
        PATIENCE_OPTIONS,
        {0},
    };
    struct replay_options chosen = {0};
    struct dump_request dump = {0};
    bool as_json = false;
    patience_defaults(&chosen);
    for (int option; (option = next_option(count, words, "o:", options)) != -1;) {
        if (option == 'n' ? !take_target(optarg, &chosen.target) : !patience_take(option, &chosen))
            return EXIT_UNUSABLE;
        if (option == 'u' || option == 'b') {
            if (chosen.until_call || !whole_parse(optarg, 1, UINT64_MAX, &chosen.until_call))
                return usage_error("one of --until and --before takes one call's number");
            chosen.stops_before = option == 'b';
        }
        take_dump_option(option, &dump);
        if (option == 'p')
            chosen.ptx_from = optarg;
        if (option == 'c')
            chosen.cudnn_folder = optarg;
        if (option == 'd')
            chosen.driver_folder = optarg;
        if (option == 'a')
            chosen.card_file = optarg;
        as_json |= option == 'j';
    }
    if (chosen.card_file && chosen.target == TARGET_GPU)
        return usage_error("--card stands in for a GPU, so it cannot go with --on gpu");
    if (chosen.card_file)
        chosen.target = TARGET_CPU;
    if (dump.buffer ? !chosen.until_call || !dump.output
                    : dump.output || dump.mask || dump.type || dump.shape)
        return usage_error(
            "a tensor takes --until CALL or --before CALL, --dump BUFFER and -o FILE");
    if (dump.mask && strcmp(dump.mask, dump.output) == 0)
        return usage_error("--mask and -o name the same file");
    return dump.buffer ? deliver_dump(count, words, &chosen, &dump, as_json)
                       : deliver_verdict(count, words, &chosen, as_json);
}

const struct command replay_command = {
    .name = "replay",
    .purpose = "Run a trace again, and see whether its failure comes back",
    .usage = "TRACE [--on auto|gpu|cpu] [--cudnn DIR] [--driver DIR] [OPTION...]",
    .help =
        "  --on auto|gpu|cpu  where to run it; auto, the default, takes the GPU if there is one\n"
        "  --cudnn DIR        use this cuDNN; with no GPU, run the calls that need none on it\n"
        "  --driver DIR       use this libcuda.so.1\n"
        "  --ptx-from FILE    on the CPU, take missing PTX from this other build\n"
        "  --card FILE        with no GPU, build the job's cuDNN plans for the card in this "
        "JSON\n" PATIENCE_HELP
        "  --until CALL       stop after that call; --before CALL stops before it\n"
        "  --dump BUFFER      with -o FILE.npy, write that buffer as it is there\n"
        "  --dtype TYPE       view it as that type, such as float32; and --shape 8,3,32\n"
        "  --mask FILE        also write which of its elements are unknown\n"
        "  --json             print one JSON object\n\n"
        "BUFFER is an argument of that call (y, dst, or arg2 for a kernel's second), another\n"
        "call's (37:y), the call that allocated it (4), a variable, or an address (0x7f00).\n"
        "DIR holds the libraries directly, or in lib/ or lib64/. On a GPU, replay runs the\n"
        "code that the trace holds.\n\n" VERDICT_EXIT_HELP,
    .run = run,
};
