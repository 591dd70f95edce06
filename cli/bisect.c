#include "base/sizes.h"
#include "cli/bisect_printing.h"
#include "cli/commands.h"
#include "cli/patience.h"

enum {
    MAX_REPEAT = 10000,
    OLDEST_CUDA = 11,
    NEWEST_CUDA = 99,
};

struct choices {
    struct bisect_options options;
    folder_list cudnns, drivers;
    bool as_json;
};

static void tell(const char *progress)
{
    complain("%s", progress);
}

/* These give 0, or the exit code after a complaint. */

static int take_count(const char *option, unsigned least, unsigned most, unsigned *count)
{
    uint64_t number;
    if (!whole_parse(optarg, least, most, &number))
        return usage_error("%s takes a whole number from %u to %u", option, least, most);
    *count = (unsigned)number;
    return 0;
}

static int take_option(int option, struct choices *choices)
{
    struct bisect_options *options = &choices->options;
    enum replay_target target;
    switch (option) {
    case 'c':
        ARRAY_PUSH(&choices->cudnns, optarg);
        break;
    case 'd':
        ARRAY_PUSH(&choices->drivers, optarg);
        break;
    case 'r':
        options->range = optarg;
        break;
    case 'k':
        options->cache = optarg;
        break;
    case 's':
        options->state = optarg;
        break;
    case 'a':
        options->card_file = optarg;
        break;
    case 'u':
        return take_count("--cuda", OLDEST_CUDA, NEWEST_CUDA, &options->cuda_major);
    case 'n':
        return take_count("--repeat", 1, MAX_REPEAT, &options->repeat);
    case 't':
        return take_count("--timeout", 1, MAX_TIMEOUT_SECONDS, &options->timeout_seconds);
    case 'o':
        if (!take_target(optarg, &target))
            return EXIT_UNUSABLE;
        options->on_gpu_only = target == TARGET_GPU;
        options->on_cpu_only = target == TARGET_CPU;
        break;
    default:
        choices->as_json = true;
    }
    return 0;
}

/* With a state, one folder is enough: after each reboot it holds another driver. */
static int choose_axis(struct choices *choices)
{
    struct bisect_options *options = &choices->options;
    bool varies_cudnn = choices->cudnns.count > 1 || options->range;
    if (varies_cudnn && choices->drivers.count > 1)
        return usage_error("vary cuDNN or the driver, not both at once");
    options->axis = varies_cudnn || !choices->drivers.count ? AXIS_CUDNN : AXIS_DRIVER;
    const folder_list *fixed = options->axis == AXIS_CUDNN ? &choices->drivers : &choices->cudnns;
    options->folders = options->axis == AXIS_CUDNN ? choices->cudnns : choices->drivers;
    options->fixed_folder = fixed->count ? fixed->items[0] : NULL;
    if (!options->range && options->folders.count < (options->state ? 1 : 2))
        return usage_error("name at least two versions, with --cudnn, --cudnn-range or --driver");
    if (options->axis == AXIS_DRIVER && (options->on_cpu_only || options->card_file))
        return usage_error("drivers are compared on a GPU, so not with --on cpu or --card");
    if (!options->range && (options->cache || options->cuda_major))
        return usage_error("--cache and --cuda go with --cudnn-range");
    return 0;
}

static int bisect_trace(const struct trace *trace, const struct choices *choices)
{
    struct bisection bisection;
    struct error error;
    int code = EXIT_INCONCLUSIVE;
    if (!bisect(trace, &choices->options, &bisection, &error)) {
        code = complain("%s", error.text);
    } else {
        (choices->as_json ? print_bisection_json : print_bisection)(&bisection);
        if (bisection_found_a_change(&bisection) && !bisection.awaited)
            code = EXIT_CLEAN;
    }
    bisection_free(&bisection);
    return code;
}

static int run(int count, char **words)
{
    static const struct option options[] = {
        {"cudnn", required_argument, NULL, 'c'},
        {"driver", required_argument, NULL, 'd'},
        {"cudnn-range", required_argument, NULL, 'r'},
        {"cache", required_argument, NULL, 'k'},
        {"cuda", required_argument, NULL, 'u'},
        {"state", required_argument, NULL, 's'},
        {"card", required_argument, NULL, 'a'},
        {"repeat", required_argument, NULL, 'n'},
        {"timeout", required_argument, NULL, 't'},
        {"on", required_argument, NULL, 'o'},
        {"json", no_argument, NULL, 'j'},
        {0},
    };
    struct choices choices = {
        .options = {.repeat = 1, .timeout_seconds = DEFAULT_TIMEOUT_SECONDS, .tell = tell}};
    int code = 0;
    for (int option; !code && (option = next_option(count, words, "", options)) != -1;)
        code = take_option(option, &choices);
    code = code ? code : choose_axis(&choices);
    struct trace *trace = code ? NULL : open_named_trace(count, words, OPEN_CALLS);
    code = trace ? bisect_trace(trace, &choices) : EXIT_UNUSABLE;
    if (trace)
        trace_close(trace);
    ARRAY_FREE(&choices.cudnns);
    ARRAY_FREE(&choices.drivers);
    return code;
}

const struct command bisect_command = {
    .name = "bisect",
    .purpose = "Find the version of cuDNN or of the driver that broke a trace, or fixed it",
    .usage = "TRACE (--cudnn DIR)... | --cudnn-range A..B | (--driver DIR)... [OPTION...]",
    .help =
        "  --cudnn DIR         a cuDNN to try; with several drivers, the one to use throughout\n"
        "  --driver DIR        a libcuda.so.1 to try; with several cuDNNs, the one to use\n"
        "  --cudnn-range A..B  try NVIDIA's wheels, like 8.9..9.19; pip fetches those needed\n"
        "  --cache DIR         where the wheels are kept (default ~/.cache/culprit)\n"
        "  --cuda MAJOR        the CUDA that the wheels are built for\n"
        "  --repeat N          replay N times on each version; one fault makes it bad\n"
        "  --timeout SECONDS   call a replay hung after this long (default 600)\n"
        "  --state FILE        keep the results here, to go on after a reboot or elsewhere\n"
        "  --card FILE         compare engines for the card in this JSON, not the trace's own\n"
        "  --on auto|gpu|cpu   cpu runs only the cuDNN calls that need no device\n"
        "  --json              print one JSON object\n\n"
        "DIR holds the libraries directly, or in lib/ or lib64/. On a GPU, bisect runs the\n"
        "code that the trace holds. After an interrupt, the same command goes on.\n\n"
        "Exits 0 when it found the change, 125 when it found none or must go on with another\n"
        "driver, 2 on bad input.\n",
    .run = run,
};
