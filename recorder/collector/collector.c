/* Starts the collector's process, and waits for it. */
#include "recorder/collector/collector.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "recorder/collector/collection.h"

enum {
    STALL_STEP_MS = 500,
};

/* Six times as long as the job would wait: by default 30 seconds, and never under 5. */
static long stall_limit_ms(void)
{
    const char *setting = getenv(PATIENCE_VARIABLE);
    long patience = setting ? strtol(setting, NULL, 10) : 0;
    if (patience <= 0 || patience > INT32_MAX)
        return 30000;
    return 6 * patience < 5000 ? 5000 : 6 * patience;
}

/* One that is stopped, or waits for a file server, uses no processor time. */
static bool answers_in_time(const struct collector *collector)
{
    struct pollfd reply = {collector->socket, POLLIN, 0};
    struct timespec used = {0};
    clockid_t clock;
    for (long idle_ms = 0; idle_ms < stall_limit_ms();) {
        if (poll(&reply, 1, STALL_STEP_MS) > 0)
            return true;
        struct timespec before = used;
        if (clock_getcpuclockid(collector->pid, &clock) == 0)
            clock_gettime(clock, &used);
        idle_ms = memcmp(&before, &used, sizeof used) == 0 ? idle_ms + STALL_STEP_MS : 0;
    }
    return false;
}

static bool await_reply(struct collector *collector, struct reply *reply, struct error *error)
{
    ssize_t size;
    collector->is_stalled = !answers_in_time(collector);
    if (collector->is_stalled)
        return fail(error, "the collector has stalled");
    do
        size = recv(collector->socket, reply, sizeof *reply, 0);
    while (size < 0 && (errno == EINTR || errno == ECONNRESET));
    if (size != sizeof *reply)
        return fail(error, "the collector died");
    return reply->ok || fail(error, "%s", reply->error.text);
}

/* Kept clear of 0 to 2, which the job may have been started without. */
static int above_standard_files(int file)
{
    int moved = file < 0 ? file : fcntl(file, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (file >= 0)
        close(file);
    return moved;
}

/* The shared file counts against `ulimit -f`, though little of it is ever touched. */
static size_t count_slots(void)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    size_t count = SESSION_SLOTS;
    while (count && slot_offset(count) > limit.rlim_cur)
        count--;
    return count;
}

static int make_private_file(const char *name)
{
    int file = above_standard_files(memfd_create(name, MFD_CLOEXEC));
    if (file >= 0)
        fchmod(file, S_IRUSR | S_IWUSR);
    return file;
}

static bool make_shared_files(struct collection *collection)
{
    collection->session_file = make_private_file(collection->name.text);
    collection->loads.file = make_private_file(collection->name.text);
    return collection->session_file >= 0 && collection->loads.file >= 0 &&
           ftruncate(collection->session_file, (off_t)slot_offset(collection->slot_count)) == 0;
}

void collector_serve(pid_t job, const struct collector_options *options)
{
    struct collection collection = {.options = options,
                                    .name = job_name_of(job),
                                    .slot_count = count_slots(),
                                    .socket = -1,
                                    .orphaned = true,
                                    .news.job = job};
    if (!collection.slot_count || !make_shared_files(&collection))
        _exit(1);
    collection_run(&collection);
}

bool collector_start(struct collector *collector, const struct collector_options *options,
                     struct error *error)
{
    struct collection collection = {
        .options = options, .name = job_name_of(getpid()), .slot_count = count_slots()};
    if (!collection.slot_count)
        return fail(error,
                    "the file size limit (ulimit -f) is below the %zu MiB that recording needs",
                    (slot_offset(1) >> 20) + 1);
    int ends[2] = {-1, -1};
    collector->job = 0;
    collector->rescue_path = NULL;
    bool ok = make_shared_files(&collection) &&
              socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0;
    collector->socket = above_standard_files(ends[0]);
    collection.socket = above_standard_files(ends[1]);
    collector->pid = ok ? fork() : -1;
    if (collector->pid == 0) {
        close(collector->socket);
        collection_run(&collection);
    }
    ok = collector->pid > 0 || fail(error, "cannot start the collector: %s", strerror(errno));
    collection_name_file(&collection, collector->pid, collection.session_file, collector->session);
    collection_name_file(&collection, collector->pid, collection.loads.file, collector->loads);
    close(collection.session_file);
    close(collection.loads.file);
    close(collection.socket);
    struct reply reply;
    if (ok && await_reply(collector, &reply, error))
        return true;
    close(collector->socket);
    if (ok) {
        kill(collector->pid, SIGKILL);
        waitpid(collector->pid, NULL, collector->is_stalled ? WNOHANG : 0);
    }
    return false;
}

void collector_watch(struct collector *collector, pid_t job)
{
    struct news news;
    memset(&news, 0, sizeof news);
    news.job = collector->job = job;
    send(collector->socket, &news, sizeof news, MSG_NOSIGNAL);
}

bool collector_finish(struct collector *collector, int wait_status,
                      struct collector_summary *summary, struct error *error)
{
    struct news news;
    struct reply reply = {0};
    memset(&news, 0, sizeof news);
    news.job = collector->job;
    news.ended = true;
    news.wait_status = wait_status;
    if (collector->rescue_path)
        snprintf(news.rescue_path, sizeof news.rescue_path, "%s", collector->rescue_path);
    send(collector->socket, &news, sizeof news, MSG_NOSIGNAL);
    bool ok = await_reply(collector, &reply, error);
    *summary = reply.summary;
    close(collector->socket);
    if (!collector->is_stalled)
        waitpid(collector->pid, NULL, 0);
    return ok;
}
