#include "recorder/collector/source.h"
#include "recorder/processes.h"

enum {
    MAX_NAME_BYTES = 256
};

static void add_hang(struct source *source, uint64_t call, uint64_t milliseconds, const char *name)
{
    uint8_t body[3 * RECORD_MAX_NUMBER_BYTES + MAX_NAME_BYTES];
    uint8_t *end = put_number(put_number(body, call), milliseconds);
    end = put_bytes(end, name, strnlen(name, MAX_NAME_BYTES));
    source_add_record(source, RECORD_HANG, body, (size_t)(end - body));
}

static void add_finished_calls(struct source *source)
{
    uint64_t latest = source->header->last_call;
    for (size_t i = 0; i < STREAM_MARKS; i++) {
        uint8_t body[RECORD_MAX_NUMBER_BYTES];
        uint32_t low = source->slot->progress.marks[i];
        uint8_t *end = put_number(body, latest - (uint32_t)((uint32_t)latest - low));
        if (low)
            source_add_record(source, RECORD_FINISHED, body, (size_t)(end - body));
    }
}

static bool has_moved(struct source *source)
{
    uint64_t digest = 0;
    for (size_t i = 0; i < STREAM_MARKS; i++)
        digest = digest * 31 + source->slot->progress.marks[i];
    bool moved = digest != source->watchdog.marks_digest;
    source->watchdog.marks_digest = digest;
    return moved;
}

/* As by a debugger, Ctrl-Z or a scheduler's suspension. */
static bool is_stopped(pid_t pid)
{
    struct process_status status;
    return process_read_status(pid, &status) && (status.state == 'T' || status.state == 't');
}

static const struct waiter *longest_waiter(const struct device_progress *progress,
                                           uint64_t polled_after_ns, uint64_t *since_ns)
{
    const struct waiter *longest = NULL;
    *since_ns = UINT64_MAX;
    for (size_t i = 0; i <= SESSION_WAITERS; i++) {
        const struct waiter *waiter =
            i < SESSION_WAITERS ? &progress->waiters[i] : &progress->poller;
        uint64_t began_ns = waiter->since_ns;
        bool gave_up = waiter == &progress->poller && progress->last_poll_ns < polled_after_ns;
        if (began_ns && !gave_up && began_ns < *since_ns) {
            longest = waiter;
            *since_ns = began_ns;
        }
    }
    return longest;
}

void watchdog_look_last(struct source *source)
{
    struct watchdog *watchdog = &source->watchdog;
    bool moved = has_moved(source);
    if (moved)
        watchdog->progress_ns = monotonic_ns();
    if (watchdog->stuck && (moved || watchdog->stuck->since_ns != watchdog->stuck_since_ns)) {
        add_hang(source, 0, 0, "");
        watchdog->stuck = NULL;
    }
}

bool watchdog_look(struct source *source, pid_t pid, uint64_t limit_ns)
{
    struct watchdog *watchdog = &source->watchdog;
    watchdog_look_last(source);
    uint64_t now_ns = monotonic_ns();
    uint64_t since_ns;
    const struct waiter *waiter =
        longest_waiter(&source->slot->progress, now_ns - limit_ns / 2, &since_ns);
    if (!waiter || watchdog->stuck || since_ns > now_ns)
        return false;
    if (is_stopped(pid))
        watchdog->progress_ns = now_ns;
    uint64_t still_ns =
        now_ns - (since_ns > watchdog->progress_ns ? since_ns : watchdog->progress_ns);
    if (still_ns < limit_ns)
        return false;
    uint32_t function = waiter->function;
    source_drain(source);
    add_finished_calls(source);
    add_hang(source, waiter->call, still_ns / 1000000 + 1,
             function < api_function_count ? api_shown_name(&api_functions[function]) : "");
    watchdog->stuck = waiter;
    watchdog->stuck_since_ns = since_ns;
    return true;
}
