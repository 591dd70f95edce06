#include <inttypes.h>
#include <stdio.h>

#include "recorder/collector/collection.h"
#include "schema/writer_space.h"

enum {
    LEAST_FOLD_INTERVAL_NS = 1000000000,
    FOLD_TIME_PARTS = 5, /* so that a large table is not folded over and over */
};

void attachment_keep_table(struct collection *collection)
{
    uint64_t began_ns = monotonic_ns();
    if (!collection->header->standby || began_ns < collection->control.next_fold_ns)
        return;
    window_drop_calls(collection->window);
    collection->control.next_fold_ns =
        began_ns + LEAST_FOLD_INTERVAL_NS + FOLD_TIME_PARTS * (monotonic_ns() - began_ns);
}

static bool move_to(struct collection *collection, const char *path, struct error *error)
{
    if (!collection_catch_up(collection)) {
        *error = collection->reply.error;
        return false;
    }
    window_drop_calls(collection->window);
    if (!writer_move(collection->writer, path, error))
        return false;
    snprintf(collection->control.path, PATH_MAX, "%s", path);
    collection->control.was_attached = true;
    return true;
}

bool attachment_begin(struct collection *collection, const struct control_request *request,
                      struct error *error)
{
    struct session_header *header = collection->header;
    struct control *control = &collection->control;
    if (!header->standby)
        return fail(error, "it is already being recorded");
    window_forget_ended(collection->window);
    window_drop_calls(collection->window);
    /* A table that fills the budget would leave the window no room, and end the collector. */
    uint64_t table_bytes = writer_used_bytes(collection->writer);
    if (request->budget && table_bytes > request->budget / 2)
        return fail(error,
                    "its objects and code take %" PRIu64 " KiB; the budget must be twice that",
                    table_bytes >> 10);
    if (!move_to(collection, request->path, error))
        return false;
    control->attached_pid = request->pid;
    if (request->watchdog_ms >= 0)
        control->watchdog_ns = (uint64_t)request->watchdog_ms * 1000000;
    header->calls_only |= request->calls_only;
    writer_set_number(collection->writer, "calls_only", header->calls_only);
    writer_set_number(collection->writer, "attached", (int64_t)(monotonic_ns() - header->start_ns));
    if (request->budget)
        window_set_budget(collection->window, request->budget);
    window_ask_checkpoint(collection->window);
    header->standby = false;
    collection_catch_up(collection);
    return true;
}

void attachment_report(struct collection *collection, bool ok, bool job_has_ended)
{
    struct control *control = &collection->control;
    const struct collector_summary *summary = &collection->reply.summary;
    struct control_reply reply = {
        .version = CONTROL_VERSION,
        .ok = ok,
        .is_emulated = collection->options->emulator_profile,
        .job_has_ended = job_has_ended,
        .has_failed = summary->device_failed || collection->news.wait_status,
        .calls = summary->calls,
        .dropped = summary->dropped,
        .calls_before_window = summary->calls_before_window,
    };
    if (control->attacher < 0)
        return;
    snprintf(reply.error, sizeof reply.error, "%s", collection->reply.error.text);
    send(control->attacher, &reply, sizeof reply, MSG_NOSIGNAL | MSG_DONTWAIT);
    close(control->attacher);
    control->attacher = -1;
}

void attachment_end(struct collection *collection)
{
    struct session_header *header = collection->header;
    struct control *control = &collection->control;
    bool goes_on = process_is_running(control->attached_pid);
    header->standby = true;
    collection_catch_up(collection);
    if (goes_on)
        writer_set_number(collection->writer, "detached",
                          (int64_t)(monotonic_ns() - header->start_ns));
    bool ok = collection_complete(collection, window_sum_up(collection->window));
    window_drop_calls(collection->window);
    /* If this fails so does the writer, and the finished trace is not written to again. */
    writer_start_afresh(collection->writer);
    attachment_report(collection, ok, !goes_on);
    control->path[0] = '\0';
    window_set_budget(collection->window, collection->options->budget);
    control->watchdog_ns = collection->options->watchdog_ms * 1000000;
    header->calls_only = collection->options->calls_only;
    collection->any_failure = false;
    collection->reply.summary = (struct collector_summary){0};
}

void attachment_rescue(struct collection *collection)
{
    struct error error;
    const char *path = collection->news.rescue_path;
    collection->reply.summary.was_attached = collection->control.was_attached;
    collection->reply.summary.was_rescued = collection->header->standby &&
                                            !collection->control.was_attached && path[0] &&
                                            move_to(collection, path, &error);
    if (collection->reply.summary.was_rescued)
        writer_set_number(collection->writer, "standby", 1);
}
