#include "cli/reducing.h"

#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "cli/json.h"
#include "cli/terminal.h"

enum {
    MAX_PRINTED_RANGES = 20
};

bool reducing_take(struct reducing *reducing, int option)
{
    struct replay_options *options = &reducing->options;
    reducing->as_json |= option == 'j';
    if (option == 'o')
        reducing->path = optarg;
    if (option == 'c')
        options->cudnn_folder = optarg;
    if (option == 'd')
        options->driver_folder = optarg;
    if (option == 'p')
        options->ptx_from = optarg;
    return option == 'n' ? take_target(optarg, &options->target) : patience_take(option, options);
}

bool reducing_open(struct reducing *reducing, int count, char **words)
{
    struct replay_options *options = &reducing->options;
    struct error error;
    if (!reducing->path) {
        usage_error("%s needs -o with the trace to write", words[0]);
        return false;
    }
    if ((options->ptx_from && !offer_ptx(options->ptx_from)) ||
        !(reducing->trace = open_named_trace(count, words, OPEN_CALLS)))
        return false;
    const char *input = reducing->trace->path;
    reducing->folder = (struct output){.lifeline = -1};
    bool ok = output_open(&reducing->output, OUTPUT_FILE, reducing->path, input, &error);
    char *folder = ok ? must_format("%s.work", reducing->output.working_path) : NULL;
    ok = ok && output_open(&reducing->folder, OUTPUT_FOLDER, folder, input, &error);
    free(folder);
    if (ok) {
        reducing->result = must_format("%s/result", reducing->folder.working_path);
        options->watch = watch_start(options->timeout_seconds, options->view_progress);
        return true;
    }
    complain("%s", error.text);
    output_close(&reducing->folder);
    output_close(&reducing->output);
    trace_close(reducing->trace);
    return false;
}

bool reducing_finish(struct reducing *reducing, bool is_done, struct error *error)
{
    watch_stop(reducing->options.watch);
    bool ok = is_done &&
              (rename(reducing->result, reducing->output.working_path) == 0 ||
               fail(error, "cannot write %s: %s", reducing->path, strerror(errno))) &&
              output_commit(&reducing->output, error);
    output_close(&reducing->folder);
    output_close(&reducing->output);
    free(reducing->result);
    return ok;
}

void json_goal(const struct finding *finding)
{
    if (!finding) {
        json_text("finding", NULL);
        return;
    }
    json_open("finding", '{');
    json_text("kind", finding->kind);
    json_number_or_null("call", finding->call);
    json_text("function", finding->function);
    json_text("kernel", finding->kernel);
    json_text("summary", finding->summary);
    json_close('}');
}

static struct text first_bytes(const struct kept_bytes *kept)
{
    struct text text = {0};
    for (size_t i = 0; i < sizeof kept->first && i < kept->size; i++)
        text_add(&text, "%02x", kept->first[i]);
    return text;
}

void json_kept(const kept_list *kept, uint64_t total)
{
    json_uint("kept_bytes", total);
    json_open("kept", '[');
    ARRAY_EACH(each, kept) {
        json_open(NULL, '{');
        json_number_or_null("call", each->call);
        json_number_or_null("address", each->address);
        json_uint("offset", each->offset);
        json_uint("bytes", each->size);
        json_text("first_bytes", first_bytes(each).characters);
        json_close('}');
    }
    json_close(']');
}

void print_kept(const kept_list *kept)
{
    for (size_t i = 0; i < kept->count && i < MAX_PRINTED_RANGES; i++) {
        const struct kept_bytes *each = &kept->items[i];
        struct text text = {0};
        text_add(&text, "%" PRIu64 " bytes at offset %" PRIu64 " of ", each->size, each->offset);
        if (each->call)
            text_add(&text, "call %" PRIu64 "'s data", each->call);
        else
            text_add(&text, "an operator's tensor");
        if (each->address)
            text_add(&text, " (address 0x%" PRIx64 ")", each->address);
        text_add(&text, ": %s%s", first_bytes(each).characters,
                 each->size > sizeof each->first ? "..." : "");
        print_paragraph("  - ", text.characters);
    }
    if (kept->count > MAX_PRINTED_RANGES)
        printf("  - and %zu more ranges, which --json lists\n", kept->count - MAX_PRINTED_RANGES);
}
