/* The JSON trace event format, which Perfetto and chrome://tracing both read. */
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/call_printing.h"
#include "cli/export/formats.h"
#include "cli/export/memory_history.h"
#include "cli/json.h"
#include "cli/report_names.h"
#include "cli/value_printing.h"
#include "replayer/wording.h"

enum {
    FIRST_STREAM_TRACK = 1 << 23 /* past any thread id of Linux */
};

struct track {
    uint64_t id, busy_until_ns;
};

struct timeline {
    const struct report *report;
    struct map tracks; /* by the stream's address */
};

static void json_microseconds(const char *name, uint64_t ns)
{
    char text[32];
    snprintf(text, sizeof text, "%" PRIu64 ".%03u", ns / 1000, (unsigned)(ns % 1000));
    json_literal(name, text);
}

/* Leaves the event and its `args` open. */
static void open_event(const char *phase, const char *name, int64_t pid, uint64_t track,
                       uint64_t start_ns, uint64_t end_ns)
{
    json_open(NULL, '{');
    json_text("ph", phase);
    json_text("name", name);
    json_int("pid", pid);
    json_uint("tid", track);
    json_microseconds("ts", start_ns);
    if (*phase == 'X')
        json_microseconds("dur", end_ns > start_ns ? end_ns - start_ns : 0);
    json_open("args", '{');
}

static void close_event(void)
{
    json_close('}');
    json_close('}');
}

static void name_track(const char *what, int64_t pid, uint64_t track, const char *name)
{
    open_event("M", what, pid, track, 0, 0);
    json_text("name", name);
    close_event();
}

static struct track *track_of(struct timeline *timeline, const struct listed_call *listed)
{
    const struct stream *stream = listed->stream;
    struct track *track = map_get(&timeline->tracks, (uintptr_t)stream);
    if (track)
        return track;
    struct track fresh = {FIRST_STREAM_TRACK + timeline->tracks.count, 0};
    track = must_copy(&fresh, sizeof fresh);
    map_put(&timeline->tracks, (uintptr_t)stream, track);
    struct text name = {0};
    text_add(&name, "card %" PRIu64 ", ", stream->device);
    if (stream->handle)
        text_add(&name, "stream 0x%" PRIx64, stream->handle);
    else
        text_add(&name, "%s stream", stream->kind == STREAM_LEGACY ? "default" : "per-thread");
    name_track("thread_name", listed->call->process->pid, track->id, name.characters);
    return track;
}

/* Slices of one track must not overlap, and threads may queue on a stream at the same time. */
static void add_queued_work(struct timeline *timeline, const struct listed_call *listed)
{
    const struct call *call = listed->call;
    struct track *track = track_of(timeline, listed);
    uint64_t start = call->start_ns > track->busy_until_ns ? call->start_ns : track->busy_until_ns;
    track->busy_until_ns = call->returned && call->end_ns > start ? call->end_ns : start;
    char *kernel = kernel_of(call);
    open_event("X", kernel ? kernel : call_name(call), call->process->pid, track->id, start,
               track->busy_until_ns);
    json_uint("call", call->number);
    close_event();
    free(kernel);
}

static void add_findings(const struct report *report, const struct call *call)
{
    ARRAY_EACH(each, &report->findings) {
        const struct finding *finding = *each;
        if (finding->call != call->number && finding->noticed_by != call->number)
            continue;
        struct text name = {0};
        text_add(&name, "%s: %s (%s)",
                 finding->call != call->number    ? "Noticed"
                 : each == report->findings.items ? "Cause"
                                                  : "Also",
                 finding->kind, certainty_names[finding->certainty]);
        open_event("i", name.characters, call->process->pid, call->thread, call->start_ns, 0);
        json_uint("call", call->number);
        json_text("summary", finding->summary);
        close_event();
    }
}

static void add_call(const struct listed_call *listed)
{
    struct timeline *timeline = listed->context;
    const struct call *call = listed->call;
    open_event(call->returned ? "X" : "B", call_name(call), call->process->pid, call->thread,
               call->start_ns, call->end_ns);
    json_uint("call", call->number);
    json_text("status", call_status(call).text);
    json_open("args", '{');
    for (unsigned i = 0; i < call->function->argument_count; i++) {
        const struct trace_argument *argument = &call->function->arguments[i];
        char *value = is_shown(call, argument) ? render_argument(call, argument, false).text : NULL;
        if (value)
            json_text(argument->name, value);
        free(value);
    }
    json_close('}');
    json_open("descriptors", '{');
    ARRAY_EACH(meaning, &listed->meanings)
        json_text(meaning->name, meaning->text);
    json_close('}');
    close_event();
    add_findings(timeline->report, call);
    if (listed->stream && !call->parent)
        add_queued_work(timeline, listed);
}

static void add_process(const struct trace *trace, const struct trace_process *process)
{
    struct text name = {0};
    text_add(&name, "%s%s", process->program, trace->emulated ? " (on the emulator)" : "");
    name_track("process_name", process->pid, 0, name.characters);
    struct memory_history history = {0};
    memory_history_follow(&history, trace, process, process->events.count);
    ARRAY_EACH(card, &history.cards) {
        struct text counter = {0};
        text_add(&counter, "card %" PRIu64 " bytes", (*card)->card);
        ARRAY_EACH(sample, &(*card)->samples) {
            open_event("C", counter.characters, process->pid, (uint64_t)process->pid,
                       sample->time_ns, 0);
            json_uint("allocated", sample->allocated);
            if (trace_fact(process, "tensor_bounds"))
                json_uint("in tensors", sample->in_tensors);
            close_event();
        }
    }
    memory_history_free(&history);
}

void print_perfetto(const struct trace *trace, struct report *report)
{
    struct timeline timeline = {.report = report};
    json_open(NULL, '{');
    json_open("traceEvents", '[');
    ARRAY_EACH(process, &trace->processes)
        add_process(trace, process);
    list_calls(trace, &(struct call_filter){0}, add_call, &timeline);
    json_close(']');
    json_open("metadata", '{');
    json_text("verdict", verdict_names[report_verdict(report)]);
    json_bool("emulated", trace->emulated);
    json_close('}');
    json_close('}');
    map_free(&timeline.tracks, free);
}
