#include <errno.h>
#include <inttypes.h>

#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/json.h"
#include "cli/shell_words.h"
#include "cli/terminal.h"
#include "importer/import.h"

static void print_json(const struct import_summary *summary, const char *path)
{
    json_open(NULL, '{');
    json_text("trace", path);
    json_text("imported", summary->formats.characters);
    json_uint("calls", summary->calls);
    json_uint("stand_in_calls", summary->stand_ins);
    json_uint("failures", summary->failures);
    json_uint("gap_count", summary->gap_count);
    json_open("gaps", '[');
    for (size_t i = 0; i < IMPORT_LISTED_GAPS && summary->gaps[i]; i++)
        json_text(NULL, summary->gaps[i]);
    json_close(']');
    json_close('}');
}

static void print_summary(const struct import_summary *summary, const char *path)
{
    printf("Imported %s (calls: %" PRIu64 ", failures: %" PRIu64 "). Its data is a stand-in.\n",
           summary->formats.characters, summary->calls, summary->failures);
    for (size_t i = 0; i < IMPORT_LISTED_GAPS && summary->gaps[i]; i++)
        print_paragraph("  - ", summary->gaps[i]);
    if (summary->gap_count > IMPORT_LISTED_GAPS)
        printf("  - and %" PRIu64 " more\n", summary->gap_count - IMPORT_LISTED_GAPS);
    char *quoted = join_quoted((const char *[]){path, NULL});
    print_safely(stdout, "Next: culprit explain %s", quoted);
    putchar('\n');
    free(quoted);
}

static int import_to(FILE *file, const char *log, const char *path, bool as_json)
{
    struct destination destination;
    struct import_summary summary = {0};
    struct error error;
    char *kept = NULL;
    int code = EXIT_CLEAN;
    bool is_open = destination_open(&destination, path, &error);
    struct writer *writer = is_open ? writer_create(destination.working_path, &error) : NULL;
    if (!writer)
        code = complain("%s", error.text);
    else if (!import_log(file, writer, &summary, &error))
        code = complain("cannot import %s: %s", log, error.text);
    if (writer)
        writer_close(writer);
    if (!code && !destination_commit(&destination, false, &kept, &error))
        code = complain("%s", error.text);
    if (code && is_open)
        destination_abandon(&destination);
    if (kept)
        complain("%s was no trace, and is kept as %s", path, kept);
    if (!code)
        (as_json ? print_json : print_summary)(&summary,
                                               destination.was_displaced ? destination.path : path);
    free(kept);
    import_summary_free(&summary);
    destination_free(&destination);
    return code;
}

static int run(int count, char **words)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'}, {"json", no_argument, NULL, 'j'}, {0}};
    const char *path = NULL;
    bool as_json = false;
    for (int option; (option = next_option(count, words, "o:", options)) != -1;) {
        if (option == 'o')
            path = optarg;
        as_json |= option == 'j';
    }
    if (count - optind != 1 || !path)
        return usage_error("import takes one log, and -o with the trace to write");
    const char *log = words[optind];
    if (strcmp(log, "-") == 0)
        return import_to(stdin, "the standard input", path, as_json);
    FILE *file = fopen(log, "re");
    if (!file)
        return complain("cannot open %s: %s", log, strerror(errno));
    int code = import_to(file, log, path, as_json);
    fclose(file);
    return code;
}

const struct command import_command = {
    .name = "import",
    .purpose = "Make a trace from a log that was saved or pasted",
    .usage = "LOG -o TRACE [--json]",
    .help = "LOG holds cuDNN's API log, PyTorch's ConvolutionParams dump or cudnn-frontend's JSON\n"
            "graph, with any other text around it. - is the standard input.\n\n"
            "  -o TRACE  the trace to write\n"
            "  --json    print one JSON object\n\n"
            "To get an API log, run the job with CUDNN_LOGDEST_DBG=cudnn.log and\n"
            "  cuDNN 9:        CUDNN_LOGLEVEL_DBG=3\n"
            "  cuDNN 7 and 8:  CUDNN_LOGINFO_DBG=1 CUDNN_LOGERR_DBG=1\n",
    .run = run,
};
