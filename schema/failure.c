#include "schema/failure.h"

#include <driver_types.h>

#include "schema/graphs.h"

/* The first `count` steps of a stream. */
struct mark {
    size_t stream, count;
};

/* Work, a wait for another stream, or both. */
struct step {
    uint64_t call;
    uint32_t event;
    bool is_suspect;
    struct mark after;
};

struct queue {
    ARRAY(struct step) steps;
    size_t finished;
    size_t reported; /* how many steps the stream itself said that it had finished */
    size_t awaited_by_legacy, legacy_awaited; /* step counts already tied to the other side */
};

struct scan {
    struct streams streams;
    ARRAY(struct queue) queues; /* by stream index */
    struct map event_marks;
    struct map call_marks;
    /* Events: the end of the last pause (NO_EVENT during one), and the last wait that succeeded. */
    uint32_t unseen_until, last_wait;
    bool any_unseen;
};

static struct queue *queue_at(struct scan *scan, size_t stream)
{
    while (scan->queues.count < scan->streams.all.count)
        ARRAY_PUSH(&scan->queues, (struct queue){0});
    return &scan->queues.items[stream];
}

static struct mark tail_of(struct scan *scan, const struct stream *stream)
{
    return (struct mark){stream->index, queue_at(scan, stream->index)->steps.count};
}

/* The legacy stream and the blocking ones wait for each other. */
static void add_implicit_waits(struct scan *scan, const struct stream *stream, uint32_t event)
{
    bool is_legacy = stream->kind == STREAM_LEGACY;
    if (stream->kind == STREAM_NON_BLOCKING)
        return;
    ARRAY_EACH(each, &scan->streams.all) {
        const struct stream *other = *each;
        if (other->device != stream->device ||
            other->kind != (is_legacy ? STREAM_BLOCKING : STREAM_LEGACY))
            continue;
        struct mark tail = tail_of(scan, other);
        struct queue *queue = queue_at(scan, stream->index);
        size_t *tied =
            is_legacy ? &queue_at(scan, other->index)->awaited_by_legacy : &queue->legacy_awaited;
        if (tail.count > *tied)
            ARRAY_PUSH(&queue->steps, (struct step){.event = event, .after = tail});
        *tied = tail.count;
    }
}

static struct mark add_step(struct scan *scan, const struct stream *stream, struct step step)
{
    add_implicit_waits(scan, stream, step.event);
    struct queue *queue = queue_at(scan, stream->index);
    ARRAY_PUSH(&queue->steps, step);
    return tail_of(scan, stream);
}

static void put_mark(struct map *marks, uint64_t key, struct mark mark)
{
    free(map_remove(marks, key));
    map_put(marks, key, must_copy(&mark, sizeof mark));
}

/* Counts as finished what was queued before that event, and all that it waited for. */
static void finish(struct scan *scan, const struct mark *first, uint32_t before)
{
    ARRAY(struct mark) pending = {0};
    if (first)
        ARRAY_PUSH(&pending, *first);
    while (pending.count) {
        struct mark mark = pending.items[--pending.count];
        struct queue *queue = queue_at(scan, mark.stream);
        while (queue->finished < mark.count &&
               queue->steps.items[queue->finished].event <= before) {
            struct mark after = queue->steps.items[queue->finished++].after;
            if (after.count)
                ARRAY_PUSH(&pending, after);
        }
    }
    ARRAY_FREE(&pending);
}

static void take_report(struct scan *scan, const struct mark *mark)
{
    finish(scan, mark, NO_EVENT);
    if (mark && mark->count > queue_at(scan, mark->stream)->reported)
        queue_at(scan, mark->stream)->reported = mark->count;
}

static void finish_stream(struct scan *scan, const struct stream *stream, const struct call *call)
{
    struct mark tail = tail_of(scan, stream);
    finish(scan, &tail, call->span.enter);
    scan->last_wait = call->span.enter;
}

static void finish_device(struct scan *scan, const struct call *call)
{
    uint64_t device = streams_device_of_call(&scan->streams, call);
    scan->last_wait = call->span.enter;
    ARRAY_EACH(stream, &scan->streams.all) {
        if ((*stream)->device == device)
            finish_stream(scan, *stream, call);
    }
}

/* Only a copy to the host is promised to have happened when the call returns. */
static bool is_blocking_copy(const struct call *call)
{
    return call->row->action == ACTION_COPY && !(call->row->flags & API_ASYNC) &&
           call_word(call, ROLE_BYTES) &&
           (call->row->flags & API_TO_HOST ||
            call_word(call, ROLE_DIRECTION) == cudaMemcpyDeviceToHost);
}

/* A launch inside a launch is the same one; a launch inside any other call is its own. */
static bool is_suspect(const struct call *call)
{
    if (call->flags & CALL_CAPTURING)
        return false;
    if (call->row->action != ACTION_LAUNCH)
        return !(call->flags & CALL_INNER) &&
               (api_runs_kernels(call->row) || call->row->action == ACTION_UNSUPPORTED);
    struct call parent;
    if (call->flags & CALL_DELEGATED && call_has_stand_in(call))
        return false;
    return !call_find(call->trace, call->process, call->parent, &parent) ||
           (parent.row->action != ACTION_LAUNCH && parent.row->action != ACTION_LAUNCH_GRAPH);
}

static void follow(struct scan *scan, const struct call *call)
{
    enum api_action action = call->row->action;
    streams_follow(&scan->streams, call);
    if (!call_succeeded(call) || call->flags & CALL_CAPTURING ||
        (call->flags & CALL_INNER && action != ACTION_LAUNCH))
        return;
    struct step step = {call->number, call->span.exit, is_suspect(call), {0}};
    bool has_event = call_value(call, ROLE_EVENT)->present && !call_builds_graph(call);
    const struct mark *event = map_get(&scan->event_marks, call_word(call, ROLE_EVENT));
    if (action == ACTION_FINISH && has_event) {
        finish(scan, event, call->span.enter);
        return;
    }
    if (action == ACTION_FINISH && !call_value(call, ROLE_STREAM)->present) {
        finish_device(scan, call);
        return;
    }
    if (!step.is_suspect && !has_event && action != ACTION_FINISH && !is_blocking_copy(call))
        return;

    const struct stream *stream = streams_of_call(&scan->streams, call);
    /* Work on a stream that is not known is finished only by a wait for the whole device. */
    if (!stream || action == ACTION_UNSUPPORTED || call->flags & CALL_DELEGATED) {
        if (!step.is_suspect)
            return;
        stream = streams_unknown(&scan->streams, call);
    }
    if (action == ACTION_FINISH) {
        finish_stream(scan, stream, call);
    } else if (action == ACTION_COPY) {
        add_implicit_waits(scan, stream, call->span.enter);
        finish_stream(scan, stream, call);
    } else if (action == ACTION_RECORD_EVENT) {
        put_mark(&scan->event_marks, call_word(call, ROLE_EVENT), add_step(scan, stream, step));
    } else if (action == ACTION_WAIT_EVENT) {
        step.after = event ? *event : step.after;
        add_step(scan, stream, step);
    } else {
        put_mark(&scan->call_marks, call->span.number, add_step(scan, stream, step));
    }
}

static int compare_numbers(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* Finds where the device's error first shows, and the first call of the job to fail from it. */
static void find_first_sign(const struct trace *trace, const struct trace_process *process,
                            struct failure *failure)
{
    struct call call;
    ARRAY_EACH(event, &process->events) {
        struct cursor body = event_body(event);
        uint64_t first = take_number(&body);
        if (event->type != RECORD_FAULT && (event->type != RECORD_EXIT || !first))
            continue;
        int64_t status = (int64_t)(event->type == RECORD_FAULT ? take_number(&body) : first);
        bool has_call = event->type == RECORD_FAULT
                            ? call_find(trace, process, first, &call)
                            : call_decode(trace, process, event->call, &call);
        bool from_device = event->type == RECORD_FAULT ||
                           (!api_is_math(call.function->library) && call_failed(&call));
        if (!failure->device_error && from_device && api_is_sticky(status)) {
            failure->device_error = status;
            failure->event = (uint32_t)(event - process->events.items);
        }
        if (!failure->device_error || !has_call)
            continue;
        call_to_outermost(&call);
        if (call_failed(&call)) {
            failure->noticed_by = call.number;
            if (call.span.exit < failure->event)
                failure->event = call.span.exit;
            return;
        }
    }
}

static size_t first_suspect(const struct queue *queue, size_t from)
{
    size_t first = from;
    while (first < queue->steps.count && !queue->steps.items[first].is_suspect)
        first++;
    return first;
}

/* The queue's first suspect, if the stream reported all the work before it; else 0. */
static uint64_t first_after_report(const struct queue *queue)
{
    size_t first = first_suspect(queue, queue->reported);
    return queue->reported && first >= queue->finished && first < queue->steps.count
               ? queue->steps.items[first].call
               : 0;
}

static uint64_t find_foremost(const struct scan *scan)
{
    uint64_t foremost = 0;
    size_t *firsts = must_alloc(scan->queues.count, sizeof *firsts);
    size_t found = 0;
    for (size_t i = 0; i < scan->queues.count; i++)
        firsts[i] = first_suspect(&scan->queues.items[i], scan->queues.items[i].finished);
    for (size_t i = 0; i < scan->queues.count; i++) {
        const struct queue *queue = &scan->queues.items[i];
        bool is_running = firsts[i] < queue->steps.count;
        for (size_t at = queue->finished; is_running && at < firsts[i]; at++) {
            struct mark after = queue->steps.items[at].after;
            is_running = after.count <= firsts[after.stream];
        }
        if (is_running && !found++)
            foremost = queue->steps.items[firsts[i]].call;
    }
    free(firsts);
    return found == 1 ? foremost : 0;
}

/* The streams of that work are not known, so any later work or wait that ended stands for them. */
static bool has_unseen_work(const struct scan *scan)
{
    bool is_unfinished = scan->any_unseen && scan->last_wait <= scan->unseen_until;
    ARRAY_EACH(queue, &scan->queues)
        is_unfinished &=
            !queue->finished || queue->steps.items[queue->finished - 1].event <= scan->unseen_until;
    return is_unfinished;
}

/* At a checkpoint the device was idle. Where calls were dropped, their work is not known. */
static void follow_window(struct scan *scan, unsigned type, uint32_t event)
{
    ARRAY_EACH(queue, &scan->queues)
        queue->finished = queue->steps.count;
    if (type == RECORD_CHECKPOINT) {
        scan->last_wait = event;
    } else {
        scan->any_unseen = true;
        scan->unseen_until = scan->unseen_until == NO_EVENT ? NO_EVENT : event;
    }
}

static void find_suspects(const struct trace *trace, const struct trace_process *process,
                          struct failure *failure)
{
    struct call call;
    struct scan scan = {0};
    for (uint32_t i = 0; i < process->events.count; i++) {
        const struct trace_event *event = &process->events.items[i];
        struct cursor body = event_body(event);
        /* The probe reads the streams' progress after the failure. */
        if (event->type == RECORD_FINISHED)
            take_report(&scan, map_get(&scan.call_marks, take_number(&body)));
        if ((event->type == RECORD_CHECKPOINT || event->type == RECORD_RESUME) &&
            i < failure->event)
            follow_window(&scan, event->type, i);
        if (event->type == RECORD_UNSEEN && i < failure->event) {
            scan.any_unseen = true;
            scan.unseen_until = take_number(&body) == UNSEEN_END ? i : NO_EVENT;
        }
        if (event->type != RECORD_EXIT || !call_decode(trace, process, event->call, &call))
            continue;
        call_take_identity(&call);
        /* Another thread's launch may have been queued, and failed, before its call returned. */
        if (i < failure->event || (call.span.enter < failure->event && is_suspect(&call)))
            follow(&scan, &call);
    }
    failure->foremost = find_foremost(&scan);
    failure->has_unseen_work = has_unseen_work(&scan);
    ARRAY_EACH(queue, &scan.queues) {
        size_t before = failure->suspects.count;
        for (size_t i = queue->finished; i < queue->steps.count; i++) {
            if (queue->steps.items[i].is_suspect)
                ARRAY_PUSH(&failure->suspects, queue->steps.items[i].call);
        }
        if (failure->suspects.count > before)
            failure->stopped_at = before ? 0 : first_after_report(queue);
        ARRAY_FREE(&queue->steps);
    }
    if (failure->suspects.count)
        qsort(failure->suspects.items, failure->suspects.count, sizeof(uint64_t), compare_numbers);
    /* Streams report only after the calls that interposition sees. */
    if (!call_find(trace, process, failure->stopped_at, &call) ||
        call.flags & (CALL_BY_CUPTI | CALL_INNER) ||
        (call.row->action != ACTION_LAUNCH && call.row->action != ACTION_LAUNCH_GRAPH))
        failure->stopped_at = 0;
    ARRAY_FREE(&scan.queues);
    map_free(&scan.event_marks, free);
    map_free(&scan.call_marks, free);
    streams_free(&scan.streams);
}

void failure_find(const struct trace *trace, const struct trace_process *process,
                  struct failure *failure)
{
    *failure = (struct failure){.event = NO_EVENT};
    find_first_sign(trace, process, failure);
    if (!failure->device_error)
        return;

    struct call call;
    /* Under CUDA_LAUNCH_BLOCKING, a launch reports its own fault. */
    if (trace_fact(process, "launch_blocking") &&
        call_find(trace, process, failure->noticed_by, &call) && api_runs_kernels(call.row)) {
        ARRAY_PUSH(&failure->suspects, call.number);
        return;
    }

    find_suspects(trace, process, failure);
}

void failure_find_unfinished(const struct trace *trace, const struct trace_process *process,
                             struct failure *failure)
{
    *failure = (struct failure){.event = NO_EVENT};
    find_suspects(trace, process, failure);
}

bool failure_suspects(const struct failure *failure, uint64_t call)
{
    return failure->suspects.count &&
           bsearch(&call, failure->suspects.items, failure->suspects.count, sizeof call,
                   compare_numbers);
}

void failure_free(struct failure *failure)
{
    ARRAY_FREE(&failure->suspects);
}
