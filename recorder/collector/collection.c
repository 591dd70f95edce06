/* The collector's loop, from the first commit to the last. */
#include "recorder/collector/collection.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "recorder/collector/cards.h"
#include "recorder/collector/failures.h"

enum {
    IDLE_WAIT_MS = 10,
    COMMIT_INTERVAL_NS = 250000000,
    FINAL_COMMIT_TRIES = 30,
    KEPT_HEAP_BYTES = 32 << 20,
};

void collection_name_file(const struct collection *collection, pid_t collector, int file,
                          char reference[REFERENCE_BYTES])
{
    snprintf(reference, REFERENCE_BYTES, "/proc/%d/fd/%d %s", (int)collector, file,
             collection->name.text);
}

static void retire(struct collection *collection, size_t index)
{
    struct source *source = collection->sources[index];
    if (source) {
        watchdog_look_last(source);
        source_finish(source);
        collection->any_failure |= source->any_failure;
        source_close(source);
    }
    collection->sources[index] = NULL;
}

static struct slot *slot_at(const struct collection *collection, size_t index)
{
    return (struct slot *)((char *)collection->header + slot_offset(index));
}

static void free_slot(struct collection *collection, size_t index)
{
    struct slot *slot = slot_at(collection, index);
    if (madvise(slot, sizeof *slot, MADV_REMOVE) != 0)
        memset(slot, 0, offsetof(struct slot, call_bytes));
    collection->header->owners[index] = 0;
}

static bool drain_all(struct collection *collection)
{
    struct session_header *header = collection->header;
    bool any = false;
    for (size_t i = 0; i < collection->slot_count; i++) {
        pid_t owner = header->owners[i];
        if (owner && !collection->sources[i] && slot_at(collection, i)->ready)
            collection->sources[i] =
                source_open(header, slot_at(collection, i), owner, ++collection->processes,
                            collection->writer, collection->window);
        if (collection->sources[i])
            any |= source_drain(collection->sources[i]);
    }
    header->heartbeat++;
    return any;
}

/* A process that has executed another program joins afresh, with the same pid. */
static bool was_replaced(const struct collection *collection, size_t index)
{
    const struct source *source = collection->sources[index];
    for (size_t i = 0; source && i < collection->slot_count; i++) {
        if (collection->sources[i] &&
            collection->header->owners[i] == collection->header->owners[index] &&
            collection->sources[i]->slot->joined_ns > source->slot->joined_ns)
            return true;
    }
    return false;
}

static void retire_ended(struct collection *collection)
{
    for (size_t i = 0; i < collection->slot_count; i++) {
        pid_t owner = collection->header->owners[i];
        if (!owner || (process_is_running(owner) && !was_replaced(collection, i)))
            continue;
        drain_all(collection);
        retire(collection, i);
        free_slot(collection, i);
    }
}

static bool commit(struct collection *collection)
{
    for (size_t i = 0; i < collection->slot_count; i++) {
        struct source *source = collection->sources[i];
        if (!source)
            continue;
        source_flush(source);
        error_output_follow(&source->error_output, &source->slot->stderr_tail, collection->writer,
                            source->process, false);
    }
    loads_drain(&collection->loads, collection->writer);
    cards_flush(collection->writer);
    if (collection->window)
        window_tend(collection->window);
    return writer_commit(collection->writer, &collection->reply.error);
}

bool collection_catch_up(struct collection *collection)
{
    drain_all(collection);
    return commit(collection);
}

static bool has_any_process(const struct collection *collection)
{
    for (size_t i = 0; i < collection->slot_count; i++) {
        if (collection->header->owners[i])
            return true;
    }
    return false;
}

static bool job_has_ended(struct collection *collection)
{
    if (collection->socket < 0 && has_any_process(collection))
        return false;
    while (!collection->orphaned && !collection->news.ended) {
        ssize_t size =
            recv(collection->socket, &collection->news, sizeof collection->news, MSG_DONTWAIT);
        if (size < 0 && (errno == EAGAIN || errno == EINTR))
            return false;
        collection->orphaned = size <= 0;
    }
    return collection->news.ended || !collection->news.job ||
           !process_is_running(collection->news.job);
}

static void note_ending(struct collection *collection)
{
    struct writer *writer = collection->writer;
    int64_t still_running = 0;
    for (size_t i = 0; i < collection->slot_count; i++) {
        still_running += collection->sources[i] != NULL;
        retire(collection, i);
    }
    error_output_follow(&collection->error_output, &collection->header->stderr_tail, writer, 0,
                        true);
    int status = collection->news.wait_status;
    if (collection->news.job)
        writer_set_number(writer, "job_pid", collection->news.job);
    if (collection->news.ended && WIFSIGNALED(status))
        writer_set_number(writer, "signal", WTERMSIG(status));
    else if (collection->news.ended)
        writer_set_number(writer, "exit_code", WEXITSTATUS(status));
    if (still_running)
        writer_set_number(writer, "processes_still_running", still_running);
    if (collection->header->turned_away)
        writer_set_number(writer, "processes_not_recorded", collection->header->turned_away);
}

static bool commit_patiently(struct collection *collection)
{
    for (int i = 0; i < FINAL_COMMIT_TRIES && !writer_has_failed(collection->writer); i++) {
        if (commit(collection))
            return true;
    }
    return commit(collection);
}

bool collection_complete(struct collection *collection, struct window_ending ending)
{
    const struct collector_options *options = collection->options;
    struct session_header *header = collection->header;
    collection->reply.summary.calls_before_window = ending.calls_dropped;
    collection->reply.summary.device_failed = ending.device_failed;
    if (!commit_patiently(collection))
        return false;
    loads_finish(&collection->loads, collection->writer,
                 collection->processes || collection->news.wait_status);
    if (collection->any_failure && collection->control.path[0])
        collection->reply.summary.device_failed =
            failures_summarise(collection->control.path, collection->writer);
    if (options->append)
        options->append(options->append_source, collection->writer,
                        (struct trace_numbers){(uint64_t)collection->processes, header->last_call,
                                               header->last_payload});
    writer_count_calls(collection->writer, &collection->reply.summary.calls,
                       &collection->reply.summary.dropped);
    writer_set_number(collection->writer, "complete", 1);
    return commit_patiently(collection);
}

static bool collect(struct collection *collection)
{
    struct session_header *header = collection->header;
    uint64_t committed_ns = monotonic_ns();
    int64_t known_processes = 0;
    while (!job_has_ended(collection) && !writer_has_failed(collection->writer)) {
        uint32_t doorbell = header->doorbell;
        bool is_busy = drain_all(collection);
        /* Or the last calls of a process would come after its successor's, and outlast them. */
        if (collection->processes != known_processes) {
            known_processes = collection->processes;
            window_forget_ended(collection->window);
            retire_ended(collection);
        }
        if (!is_busy)
            futex_wait(&header->doorbell, doorbell, IDLE_WAIT_MS);
        control_serve(collection);
        if (monotonic_ns() - committed_ns > COMMIT_INTERVAL_NS) {
            retire_ended(collection);
            control_watch(collection);
            error_output_follow(&collection->error_output, &header->stderr_tail, collection->writer,
                                0, false);
            commit(collection);
            committed_ns = monotonic_ns();
        }
    }
    control_stop(collection);
    header->closed = true;
    retire_ended(collection);
    drain_all(collection);
    note_ending(collection);
    attachment_rescue(collection);
    cards_finish();
    struct window_ending ending = window_close(collection->window);
    collection->window = NULL;
    return collection_complete(collection, ending);
}

void collection_note_start(struct writer *writer, const struct collector_options *options)
{
    struct utsname machine;
    writer_set_text(writer, "culprit_version", CULPRIT_VERSION);
    writer_set_text(writer, "command", options->command);
    writer_set_text(writer, "taps", options->taps);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    writer_set_number(writer, "started", now.tv_sec);
    writer_set_number(writer, "started_ns", now.tv_sec * INT64_C(1000000000) + now.tv_nsec);
    writer_set_number(writer, "complete", 0);
    writer_set_number(writer, "exact", options->exact);
    if (options->calls_only)
        writer_set_number(writer, "calls_only", 1);
    writer_set_number(writer, "emulated", options->emulator_profile != NULL);
    if (options->emulator_profile)
        writer_set_text(writer, "emulator_profile", options->emulator_profile);
    if (uname(&machine) == 0) {
        writer_set_text(writer, "host", machine.nodename);
        writer_set_text(writer, "kernel", machine.release);
        writer_set_text(writer, "machine", machine.machine);
    }
}

/* No signal that is meant for the job ends it, and it holds none of its pipes open. */
static void stand_apart(void)
{
    setsid();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    control_take_signals();
    int nothing = open("/dev/null", O_RDWR);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    dup2(nothing, STDERR_FILENO);
}

void collection_run(struct collection *collection)
{
    const struct collector_options *options = collection->options;
    struct reply *reply = &collection->reply;
    stand_apart();
    /* Each fold would otherwise fault its buffers in afresh. */
    mallopt(M_MMAP_THRESHOLD, KEPT_HEAP_BYTES / 2);
    mallopt(M_TRIM_THRESHOLD, KEPT_HEAP_BYTES);
    collection->header = mmap(NULL, slot_offset(collection->slot_count), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_NORESERVE, collection->session_file, 0);
    if (collection->header == MAP_FAILED)
        fail(&reply->error, "cannot map its shared memory: %s", strerror(errno));
    else if (!control_listen(collection) && options->standby)
        fail(&reply->error, "cannot listen for `culprit attach`: %s", strerror(errno));
    else
        collection->writer = writer_create(options->standby ? NULL : options->path, &reply->error);
    if (collection->writer) {
        struct session_header *header = collection->header;
        header->layout = SESSION_LAYOUT;
        header->slot_count = (uint32_t)collection->slot_count;
        header->exact = options->exact;
        header->whole_code = options->whole_code;
        header->calls_only = options->calls_only;
        header->standby = options->standby;
        header->start_ns = monotonic_ns();
        collection->window =
            window_open(collection->writer, header, options->budget, options->checkpoint_share);
        cards_prepare(options->nvml, header->start_ns);
        collection_note_start(collection->writer, options);
        machine_note_driver(collection->writer);
        reply->ok = commit(collection);
    }
    send(collection->socket, reply, sizeof *reply, MSG_NOSIGNAL);
    if (reply->ok) {
        reply->ok = collect(collection);
        writer_close(collection->writer);
        attachment_report(collection, reply->ok, true);
        send(collection->socket, reply, sizeof *reply, MSG_NOSIGNAL);
    }
    _exit(0);
}
