#include <errno.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/export/formats.h"
#include "cli/json.h"
#include "cli/output.h"
#include "cli/patience.h"
#include "cli/terminal.h"
#include "replayer/explain/explain.h"
#include "replayer/reproducer/reproducer.h"

struct request {
    const struct format *format;
    const char *path;
    struct replay_options replay;
    bool as_json;
    struct report *omissions; /* what the output leaves out, as unchecked */
};

struct format {
    const char *name;
    enum output_kind kind;
    bool (*write)(const struct trace *trace, const struct request *request, const char *path,
                  struct error *error);
};

/* Everything that prints does so on standard output, which glibc lets a program swap. */
static bool print_explained(const struct trace *trace, const struct request *request,
                            void (*print)(const struct trace *, struct report *), const char *path,
                            struct error *error)
{
    struct report report = {0};
    bool ok = explain_trace(trace, &request->replay, &report, error);
    FILE *file = ok ? fopen(path, "we") : NULL;
    bool is_written = file != NULL;
    if (file) {
        FILE *terminal = stdout;
        stdout = file;
        print(trace, &report);
        stdout = terminal;
        is_written = !ferror(file);
        is_written &= fclose(file) == 0;
    }
    if (ok && !is_written)
        ok = fail(error, "cannot write %s: %s", request->path, strerror(errno));
    report_free(&report);
    return ok;
}

static bool write_page(const struct trace *trace, const struct request *request, const char *path,
                       struct error *error)
{
    return print_explained(trace, request, print_page, path, error);
}

static bool write_perfetto(const struct trace *trace, const struct request *request,
                           const char *path, struct error *error)
{
    return print_explained(trace, request, print_perfetto, path, error);
}

static bool write_program(const struct trace *trace, const struct request *request,
                          const char *path, struct error *error)
{
    struct report verdict = {0};
    bool ok = explain_trace(trace, &request->replay, &verdict, error) &&
              reproducer_write(trace, &verdict, path, request->omissions, error);
    report_free(&verdict);
    return ok;
}

static const struct format formats[] = {
    {"c", OUTPUT_FOLDER, write_program},
    {"html", OUTPUT_FILE, write_page},
    {"perfetto", OUTPUT_FILE, write_perfetto},
};

static void announce(const struct trace *trace, const struct request *request)
{
    if (!request->as_json) {
        print_safely(stdout, "Wrote %s", request->path);
        putchar('\n');
        ARRAY_EACH(text, &request->omissions->unchecked)
            print_paragraph("  left out: ", *text);
        return;
    }
    json_open(NULL, '{');
    json_text("format", request->format->name);
    json_text("path", request->path);
    json_bool("emulated", trace->emulated);
    json_texts("left_out", request->omissions->unchecked.items,
               request->omissions->unchecked.count);
    json_close('}');
}

static int export_trace(const struct trace *trace, const struct request *request)
{
    struct output output;
    struct error error;
    bool ok = output_open(&output, request->format->kind, request->path, trace->path, &error) &&
              request->format->write(trace, request, output.working_path, &error) &&
              output_commit(&output, &error);
    output_close(&output);
    if (!ok)
        return complain("%s", error.text);
    announce(trace, request);
    return EXIT_CLEAN;
}

static int run(int count, char **words)
{
    static const struct option options[] = {{"to", required_argument, NULL, 't'},
                                            {"output", required_argument, NULL, 'o'},
                                            {"ptx-from", required_argument, NULL, 'p'},
                                            {"json", no_argument, NULL, 'j'},
                                            PATIENCE_OPTIONS,
                                            {0}};
    struct report omissions = {0};
    struct request request = {.replay = {.target = TARGET_CPU, .wants_only_the_cause = true},
                              .omissions = &omissions};
    const char *name = NULL;
    patience_defaults(&request.replay);
    for (int option; (option = next_option(count, words, "o:", options)) != -1;) {
        if (!patience_take(option, &request.replay))
            return EXIT_UNUSABLE;
        if (option == 't')
            name = optarg;
        if (option == 'o')
            request.path = optarg;
        if (option == 'p')
            request.replay.ptx_from = optarg;
        request.as_json |= option == 'j';
    }
    for (size_t i = 0; name && i < COUNT_OF(formats); i++) {
        if (strcmp(name, formats[i].name) == 0)
            request.format = &formats[i];
    }
    if (!request.format)
        return usage_error("--to takes c, html or perfetto%s%s", name ? ", not " : "",
                           name ? name : "");
    if (!request.path)
        return usage_error("name the output with -o");
    if (request.replay.ptx_from && !offer_ptx(request.replay.ptx_from))
        return EXIT_UNUSABLE;
    /* A program made of a part of the job would pass for the whole. */
    unsigned despite_damage = request.format->write == write_program ? 0 : OPEN_DESPITE_DAMAGE;
    struct trace *trace = open_named_trace(count, words, OPEN_CALLS | despite_damage);
    if (!trace)
        return EXIT_UNUSABLE;
    int code = export_trace(trace, &request);
    report_free(&omissions);
    trace_close(trace);
    return code;
}

const struct command export_command = {
    .name = "export",
    .purpose = "Turn a trace into a C program, a web page or a Perfetto trace",
    .usage = "TRACE --to c|html|perfetto -o PATH [--ptx-from FILE] [--timeout SECONDS] [--json]",
    .help = "  --to c             a folder with a program that needs only NVIDIA's libraries\n"
            "  --to html          one offline page, with the verdict of `explain`\n"
            "  --to perfetto      a timeline for Perfetto\n"
            "  -o PATH            where to write it\n"
            "  --ptx-from FILE    for the verdict, take missing PTX from this other "
            "build\n" PATIENCE_HELP "  --json             print one JSON object\n",
    .run = run,
};
