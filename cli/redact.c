#include "replayer/reduce/redact.h"

#include <inttypes.h>

#include "base/sizes.h"
#include "cli/json.h"
#include "cli/reducing.h"
#include "cli/report_names.h"
#include "cli/terminal.h"
#include "replayer/wording.h"

static void print_json(const struct redacted *redacted, const struct redact_request *request,
                       const char *path)
{
    enum reproduction reproduction = redacted->reproduction;
    json_open(NULL, '{');
    json_text("trace", path);
    json_goal(redacted->goal.finding);
    if (reproduction == REPRODUCES || reproduction == REPRODUCES_NOT)
        json_bool("reproduces", reproduction == REPRODUCES);
    else
        json_text("reproduces", NULL);
    json_text("checked_on", redacted->device);
    json_kept(&redacted->kept, redacted->kept_bytes);
    json_bool("kept_is_minimal", redacted->is_minimal);
    json_uint("kept_addresses", redacted->pointers);
    json_bool("kept_labels", redacted->kept_host_arrays);
    json_bool("kept_code", !request->drops_code);
    json_uint("seed", request->seed);
    json_uint("noise_bytes", redacted->noise_bytes);
    json_uint("zero_bytes", redacted->zero_bytes);
    json_close('}');
}

static void print_reproduction(const struct redacted *redacted, bool drops_code)
{
    const struct finding *finding = redacted->goal.finding;
    const char *device = device_words(redacted->device);
    if (redacted->reproduction == REPRODUCES_NOTHING) {
        puts("`culprit explain` finds no fault in the trace, so there was none to reproduce.");
        return;
    }
    if (redacted->reproduction == REPRODUCES)
        printf("The failure still reproduces, on the %s: %s.\n", device, finding->kind);
    else if (redacted->reproduction == REPRODUCES_NOT)
        printf("The failure NO LONGER reproduces on the %s%s. It was %s:\n", device,
               drops_code ? ", perhaps for lack of the code" : "", finding->kind);
    else
        printf("Whether the failure still reproduces is NOT KNOWN: only a GPU can show it. The "
               "finding stays, %s:\n",
               finding->kind);
    print_paragraph("  ", finding->summary);
}

static void print_words(const struct redacted *redacted, const struct redact_request *request,
                        const char *path)
{
    print_safely(stdout, "Wrote %s.", path);
    putchar('\n');
    print_reproduction(redacted, request->drops_code);
    printf("\nIts data is stand-ins: %s of seeded numbers and %s of zeros.\n",
           size_phrase(redacted->noise_bytes).text, size_phrase(redacted->zero_bytes).text);
    if (redacted->kept_bytes)
        printf("These %" PRIu64 " bytes are the job's own, %s:\n", redacted->kept_bytes,
               redacted->is_minimal ? "since the failure depends on them"
                                    : "and the search ended before it had tried without each");
    else
        puts("None of the job's own bytes are among them.");
    print_kept(&redacted->kept);
    puts("\nAlso kept");
    puts("  - the calls, with their shapes and scalars, and the names of kernels and variables");
    if (redacted->pointers)
        printf("  - %" PRIu64 " addresses of the job's buffers, in its data\n", redacted->pointers);
    if (redacted->kept_host_arrays)
        puts("  - the labels that the guilty call was given from the host");
    puts("  - the cards' models, and the versions of the driver and of NVIDIA's libraries");
    if (!request->drops_code)
        puts("  - the kernels' code and constants, without paths or texts; --drop-code drops it");
}

static int run(int count, char **words)
{
    static const struct option options[] = {REDUCING_OPTIONS,
                                            {"drop-code", no_argument, NULL, 'x'},
                                            {"seed", required_argument, NULL, 's'},
                                            {0}};
    struct reducing reducing = {0};
    struct redact_request request = {0};
    patience_defaults(&reducing.options);
    for (int option; (option = next_option(count, words, "o:", options)) != -1;) {
        if (!reducing_take(&reducing, option))
            return EXIT_UNUSABLE;
        if (option == 's' && !whole_parse(optarg, 0, UINT64_MAX, &request.seed))
            return usage_error("--seed takes a whole number, not %s", optarg);
        request.drops_code |= option == 'x';
    }
    if (!reducing_open(&reducing, count, words))
        return EXIT_UNUSABLE;
    request.options = reducing.options;
    request.output = reducing.result;
    struct redacted redacted;
    struct error error;
    bool ok = redact_trace(reducing.trace, &request, &redacted, &error);
    ok = reducing_finish(&reducing, ok, &error);
    if (ok)
        (reducing.as_json ? print_json : print_words)(&redacted, &request, reducing.path);
    else
        complain("cannot redact %s: %s", reducing.trace->path, error.text);
    redacted_free(&redacted);
    trace_close(reducing.trace);
    return ok ? EXIT_CLEAN : EXIT_UNUSABLE;
}

const struct command redact_command = {
    .name = "redact",
    .purpose = "Take the job's data, names and paths out of a trace",
    .usage = "TRACE -o TRACE [--drop-code] [--seed N] [OPTION...]",
    .help =
        "It keeps only the bytes that the failure depends on, lists them, and says whether the\n"
        "failure still reproduces. Run `culprit minimize` first, and there is less to read.\n\n"
        "  -o TRACE           the trace to write\n"
        "  --drop-code        leave out the kernels' code too\n"
        "  --seed N           for the numbers that stand in for the data (default 0)\n"
        "  --on auto|gpu|cpu  where the result is checked; auto, the default, takes a GPU only\n"
        "                     if the CPU cannot show the fault\n" REDUCING_HELP
        "\nExits 0 when it wrote the trace, whether or not that reproduces; 2 on bad input.\n",
    .run = run,
};
