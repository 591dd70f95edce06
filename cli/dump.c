#include "cli/dump.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/prefix.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/npy.h"
#include "cli/output.h"
#include "cli/report_names.h"
#include "cli/terminal.h"
#include "replayer/slice/moment.h"
#include "replayer/slice/slice.h"
#include "replayer/until.h"
#include "replayer/wording.h"
#include "schema/imported.h"
#include "schema/reduced.h"

enum {
    MAX_PRINTED_RANGES = 8,
    MAX_JSON_RANGES = 4096,
};

struct dump {
    const struct dump_request *request;
    const struct replay_options *options;
    const struct trace *trace;
    const struct trace_process *process;
    struct moment moment;
    struct capture capture;
    struct flow_operand tensor; /* a variable has no layout until it is read */
    uint8_t *bytes, *missing;
    ranges unknown; /* offsets from the tensor's start */
    uint64_t unknown_bytes;
    struct error error;
    bool is_inconclusive; /* the error is no fault of the user's or of the trace's */
};

static bool open_moment(struct dump *dump, struct moment *moment, uint32_t event,
                        uint64_t described)
{
    bool ok = moment_open(moment, dump->trace, dump->process, event, described, dump->options,
                          &dump->error);
    dump->is_inconclusive = watch_expired(dump->options->watch);
    return ok;
}

static bool find_variable(struct dump *dump, const char *name)
{
    const struct flow *flow = &dump->moment.flow;
    for (size_t slot = flow->variables.count; slot--;) {
        char *plain = demangled(flow->variables.items[slot].name);
        bool matches = strcmp(plain, name) == 0;
        free(plain);
        if (matches) {
            dump->tensor.address = FLOW_VARIABLES + slot * FLOW_SLOT_BYTES;
            return true;
        }
    }
    return false;
}

/* An empty name takes a call's only buffer. */
static bool pick_operand(struct dump *dump, const struct flow *flow, uint64_t call,
                         const char *name)
{
    struct text names = {0};
    ARRAY_EACH(operand, &flow->operands) {
        if (*name ? strcmp(operand->name, name) == 0 : flow->operands.count == 1) {
            dump->tensor = *operand;
            return true;
        }
        text_add(&names, "%s%s", names.length ? ", " : "", operand->name);
    }
    return find_variable(dump, name) ||
           fail(&dump->error, "%s has no %s%s; %s%s",
                call_phrase(dump->trace, dump->process, call).text,
                *name ? "buffer named " : "single buffer", name,
                names.length ? "it has "
                             : "it was given none; for a graph, name the call that was captured",
                names.characters);
}

static bool find_operand(struct dump *dump, uint64_t call, const char *name)
{
    struct moment then;
    if (call_index(dump->process, call) == SIZE_MAX)
        return fail(&dump->error, "that process made no call %" PRIu64, call);
    bool ok = open_moment(dump, &then, event_after_call(dump->process, call), call) &&
              pick_operand(dump, &then.flow, call, name);
    moment_close(&then);
    return ok;
}

static bool find_address(struct dump *dump, uint64_t address)
{
    struct range buffer = flow_buffer_at(&dump->moment.flow, address);
    uint64_t end = buffer.base + (buffer.word ? buffer.word : buffer.size);
    dump->tensor.address = address;
    dump->tensor.layout = layout_of_bytes(end - address);
    return address < end ||
           fail(&dump->error, "0x%" PRIx64 " is in no live buffer at that point", address);
}

static bool find_tensor(struct dump *dump)
{
    const char *word = dump->request->buffer;
    char *end;
    if (!isdigit((unsigned char)*word))
        return find_operand(dump, dump->options->until_call, word);
    bool is_address = has_prefix(word, "0x");
    uint64_t number = strtoull(word, &end, is_address ? 16 : 10);
    if (*end && (is_address || *end != ':'))
        return fail(&dump->error, "--dump takes NAME, CALL, CALL:NAME or 0xADDRESS, not %s", word);
    return is_address ? find_address(dump, number)
                      : find_operand(dump, number, end + (*end == ':'));
}

/* The whole buffer may be viewed with another type, but a shape must fit what is there. */
static bool apply_view(struct dump *dump, uint64_t available)
{
    const struct dump_request *request = dump->request;
    struct layout *layout = &dump->tensor.layout;
    enum element type = request->type ? npy_parse_type(request->type) : layout->type;
    if (!type)
        return fail(&dump->error,
                    "--dtype takes float64, float32, float16, bfloat16, int64, int32, uint32, int8 "
                    "or uint8, not %s",
                    request->type);
    int64_t dims[MAX_RANK] = {(int64_t)(layout_extent(layout) / element_bytes(type))};
    int rank = request->shape ? 0 : 1;
    for (const char *at = request->shape; at;) {
        char *end;
        int64_t size = strtoll(at, &end, 10);
        if (rank == MAX_RANK || size <= 0 || (*end && *end != ',' && *end != 'x'))
            return fail(&dump->error, "--shape takes up to %d positive sizes, like 8,3,32",
                        MAX_RANK);
        dims[rank++] = size;
        at = *end ? end + 1 : NULL;
    }
    if (request->shape || type != layout->type)
        *layout = layout_packed(type, rank, dims);
    uint64_t most = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / 2;
    if (!layout_count(layout) || layout_extent(layout) > available)
        return fail(&dump->error, "that tensor takes %" PRIu64 " bytes, and %" PRIu64 " are there",
                    layout_count(layout) ? layout_extent(layout) : element_bytes(type), available);
    return saturating_product(layout_count(layout), element_bytes(type)) <= most ||
           fail(&dump->error, "that tensor is larger than half of this machine's memory; --shape "
                              "takes a part of it");
}

static bool take_capture(struct dump *dump, uint64_t size)
{
    enum replay_target target = dump->options->target;
    bool is_shallow;
    if (!capture_open(&dump->capture, &dump->error))
        return false;
    capture_want(&dump->capture, dump->tensor.address, size);
    enum gpu_capture result =
        target == TARGET_CPU
            ? GPU_GAVE_UP
            : moment_capture_on_gpu(&dump->moment, dump->options, &dump->capture, &dump->error);
    bool ok = result == GPU_CAPTURED;
    if (result == GPU_GAVE_UP && target != TARGET_GPU)
        ok = moment_capture_on_cpu(&dump->moment, &dump->capture, WHOLE_DEPTH, &is_shallow,
                                   &dump->error);
    dump->is_inconclusive = result == GPU_GAVE_UP && !dump->moment.replay.broken;
    return ok;
}

static bool fetch(struct dump *dump)
{
    uint64_t address = dump->tensor.address;
    if (address < FLOW_VARIABLES) {
        const struct range *holder = ranges_at(&dump->moment.flow.live, address);
        if (!holder)
            return fail(&dump->error, "that buffer is not allocated at that point");
        return apply_view(dump, holder->base + holder->size - address) &&
               take_capture(dump, layout_extent(&dump->tensor.layout));
    }
    if (!take_capture(dump, FLOW_SLOT_BYTES))
        return false;
    if (!dump->capture.pieces.count)
        return fail(&dump->error, "that variable's module could not be loaded");
    const struct piece *last = ARRAY_LAST(&dump->capture.pieces);
    dump->is_inconclusive = false;
    dump->tensor.layout = layout_of_bytes(last->address + last->size - address);
    return apply_view(dump, last->address + last->size - address);
}

struct marking {
    struct dump *dump;
    const uint8_t *known;
    uint8_t *missing;
};

static void mark_missing(void *context, struct run run)
{
    const struct marking *marking = context;
    size_t width = element_bytes(marking->dump->tensor.layout.type);
    for (size_t i = 0; i < run.count; i++) {
        size_t start = (size_t)(run.offset + (int64_t)i * run.step) * width;
        for (size_t at = start; at < start + width; at++)
            marking->missing[at] = !marking->known[at];
    }
}

/* What lies between a tensor's elements does not count as unknown. */
static bool gather(struct dump *dump)
{
    uint64_t extent = layout_extent(&dump->tensor.layout);
    uint8_t *known = must_alloc(extent, 1);
    uint8_t *missing = dump->missing = must_alloc(extent, 1);
    bool ok = true;
    dump->bytes = must_alloc(extent, 1);
    ARRAY_EACH(piece, &dump->capture.pieces) {
        uint64_t offset = piece->address - dump->tensor.address;
        if (piece->state != BYTE_KNOWN || offset >= extent)
            continue;
        uint64_t size = piece->size < extent - offset ? piece->size : extent - offset;
        ok &= capture_read(&dump->capture, piece, 0, dump->bytes + offset, size);
        memset(known + offset, true, size);
    }
    if (memchr(known, false, extent))
        layout_each_run(&dump->tensor.layout, mark_missing,
                        &(struct marking){dump, known, missing});
    for (const uint8_t *at = missing; (at = memchr(at, true, extent - (size_t)(at - missing)));) {
        const uint8_t *end = memchr(at, false, extent - (size_t)(at - missing));
        end = end ? end : missing + extent;
        ARRAY_PUSH(&dump->unknown,
                   (struct range){(uint64_t)(at - missing), (uint64_t)(end - at), 0});
        dump->unknown_bytes += (uint64_t)(end - at);
        at = end;
    }
    free(known);
    dump->is_inconclusive = false;
    return ok || fail(&dump->error, "cannot read a temporary file: %s", strerror(errno));
}

static bool write_file(struct dump *dump, const struct output *output, bool is_mask)
{
    const struct layout *layout = &dump->tensor.layout;
    FILE *file = fopen(output->working_path, "we");
    bool ok = file && (is_mask ? npy_write_mask(file, layout, dump->missing)
                               : npy_write(file, layout, dump->bytes));
    return (file && fclose(file) == 0 && ok) ||
           fail(&dump->error, "cannot write %s: %s", output->path, strerror(errno));
}

static bool write_files(struct dump *dump, struct output *values, struct output *mask)
{
    return write_file(dump, values, false) &&
           (!mask->path || (write_file(dump, mask, true) && output_commit(mask, &dump->error))) &&
           output_commit(values, &dump->error);
}

static void add_doubts(struct dump *dump)
{
    struct report *report = &dump->moment.report;
    ARRAY_EACH(finding, &report->findings)
        report_unchecked(report, NULL, "call %" PRIu64 " has a fault: %s", (*finding)->call,
                         (*finding)->summary);
    if (dump->moment.replay.failure.device_error)
        report_note(report, "The device had failed by then, so no later work was replayed.");
    if (trace_imported(dump->trace) || trace_meta(dump->trace, STAND_INS_KEY))
        report_note(report, "This trace holds stand-ins in place of the job's data.");
}

static void print_json(const struct dump *dump)
{
    const struct layout *layout = &dump->tensor.layout;
    const struct report *report = &dump->moment.report;
    json_open(NULL, '{');
    json_text("file", dump->request->output);
    json_text("device", report->device);
    json_number_or_null("address",
                        dump->tensor.address < FLOW_VARIABLES ? dump->tensor.address : 0);
    json_text("dtype", npy_type_name(layout->type));
    json_open("shape", '[');
    for (int axis = 0; axis < layout->rank; axis++)
        json_int(NULL, layout->dims[axis]);
    json_close(']');
    json_uint("kernels_run", report->kernels_run);
    json_uint("unknown_bytes", dump->unknown_bytes);
    json_open("unknown", '[');
    for (size_t i = 0; i < dump->unknown.count && i < MAX_JSON_RANGES; i++) {
        json_open(NULL, '{');
        json_uint("offset", dump->unknown.items[i].base);
        json_uint("bytes", dump->unknown.items[i].size);
        json_close('}');
    }
    json_close(']');
    json_texts("unchecked", report->unchecked.items, report->unchecked.count);
    json_texts("notes", report->notes.items, report->notes.count);
    json_close('}');
}

static void print_words(const struct dump *dump)
{
    const struct layout *layout = &dump->tensor.layout;
    const struct report *report = &dump->moment.report;
    struct text shape = {0};
    describe_numbers(&shape, layout->dims, layout->rank);
    print_safely(stdout, "Wrote %s: %s %s, %s %s, from a replay on the %s.", dump->request->output,
                 npy_type_name(layout->type), shape.characters,
                 dump->options->stops_before ? "before" : "after",
                 call_phrase(dump->trace, dump->process, dump->options->until_call).text,
                 device_words(report->device));
    putchar('\n');
    if (!dump->tensor.is_typed && !dump->request->type)
        puts("No descriptor gives its type; --dtype and --shape do.");
    if (dump->unknown_bytes)
        printf("%" PRIu64 " of its bytes are unknown or were never written. The file has zeros for "
               "them:\n",
               dump->unknown_bytes);
    for (size_t i = 0; i < dump->unknown.count && i < MAX_PRINTED_RANGES; i++)
        printf("  - %" PRIu64 " bytes at offset %" PRIu64 "\n", dump->unknown.items[i].size,
               dump->unknown.items[i].base);
    if (dump->unknown.count > MAX_PRINTED_RANGES)
        printf("  - and %zu more ranges\n", dump->unknown.count - MAX_PRINTED_RANGES);
    ARRAY_EACH(text, &report->unchecked)
        print_paragraph("Not checked: ", *text);
    ARRAY_EACH(text, &report->notes)
        print_paragraph("", *text);
}

static bool make_dump(struct dump *dump)
{
    const struct replay_options *options = dump->options;
    dump->process = process_of_call(dump->trace, options->until_call, &dump->error);
    if (!dump->process)
        return false;
    uint32_t event = (options->stops_before ? event_before_call
                                            : event_after_call)(dump->process, options->until_call);
    return open_moment(dump, &dump->moment, event, 0) && find_tensor(dump) && fetch(dump) &&
           gather(dump);
}

int deliver_dump(int count, char **words, struct replay_options *options,
                 const struct dump_request *request, bool as_json)
{
    if (options->ptx_from && !offer_ptx(options->ptx_from))
        return EXIT_UNUSABLE;
    struct trace *trace = open_named_trace(count, words, OPEN_CALLS);
    if (!trace)
        return EXIT_UNUSABLE;
    struct dump dump = {.request = request, .options = options, .trace = trace};
    struct output output;
    struct output mask = {.lifeline = -1};
    bool ok = output_open(&output, OUTPUT_FILE, request->output, trace->path, &dump.error) &&
              (!request->mask ||
               output_open(&mask, OUTPUT_FILE, request->mask, trace->path, &dump.error));
    options->watch = watch_start(options->timeout_seconds, options->view_progress);
    ok = ok && make_dump(&dump) && write_files(&dump, &output, &mask);
    watch_stop(options->watch);
    output_close(&mask);
    output_close(&output);

    int code = dump.is_inconclusive ? EXIT_INCONCLUSIVE : EXIT_UNUSABLE;
    if (ok) {
        add_doubts(&dump);
        (as_json ? print_json : print_words)(&dump);
        bool may_differ =
            strcmp(dump.moment.report.device, "gpu") == 0 && dump.moment.report.unchecked.count;
        code = dump.unknown_bytes || may_differ ? EXIT_INCONCLUSIVE : EXIT_CLEAN;
    } else {
        complain("%s", dump.error.text);
    }
    free(dump.bytes);
    free(dump.missing);
    ARRAY_FREE(&dump.unknown);
    capture_close(&dump.capture);
    moment_close(&dump.moment);
    trace_close(trace);
    return code;
}
