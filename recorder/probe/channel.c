/* Joins the session, and says what it asks of this process. */
#include "recorder/probe/channel.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "recorder/probe/channel_state.h"
#include "recorder/probe/settings.h"
#include "recorder/probe/shared_file.h"
#include "recorder/rendezvous.h"

struct channel channel = {.joining = PTHREAD_MUTEX_INITIALIZER,
                          .bulk_lock = PTHREAD_MUTEX_INITIALIZER};

static void *map_part(int file, size_t offset, size_t size)
{
    void *part = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
    return part == MAP_FAILED ? NULL : part;
}

static struct slot *claim_slot(int file)
{
    for (size_t i = 0; i < channel.header->slot_count && i < SESSION_SLOTS; i++) {
        int32_t free_mark = 0;
        if (atomic_compare_exchange_strong(&channel.header->owners[i], &free_mark, getpid()))
            return map_part(file, slot_offset(i), sizeof(struct slot));
    }
    return NULL;
}

/* A forked child keeps its parent's, even once it has become an orphan. */
static int open_session(void)
{
    static char reference[REFERENCE_BYTES];
    if (settings()->session[0] || !settings()->collector_program[0])
        return open_shared_file(settings()->session, O_RDWR);
    int file = open_shared_file(reference, O_RDWR);
    if (file >= 0)
        return file;
    standby_join(settings()->collector_program, REFERENCE_SESSION, reference);
    return open_shared_file(reference, O_RDWR);
}

static bool join(void)
{
    int file = open_session();
    if (file < 0)
        return false;
    channel.header = map_part(file, 0, sizeof *channel.header);
    channel.staging = malloc(CHUNK_BYTES);
    bool usable = channel.header && channel.header->layout == SESSION_LAYOUT;
    struct slot *slot = usable && channel.staging ? claim_slot(file) : NULL;
    close(file);
    if (!slot) {
        if (usable)
            channel.header->turned_away++;
        return false;
    }
    channel.slot = slot;
    channel.calls =
        (struct lane){.ring = &slot->calls, .bytes = slot->call_bytes, .capacity = CALL_RING_BYTES};
    channel.bulk =
        (struct lane){.ring = &slot->bulk, .bytes = slot->bulk_bytes, .capacity = BULK_RING_BYTES};
    slot->parent_pid = getppid();
    slot->joined_ns = monotonic_ns();
    if (readlink("/proc/self/exe", slot->program, sizeof slot->program - 1) < 0)
        slot->program[0] = '\0';
    slot->ready = true;
    if (channel.forked)
        channel_send_number("forked", 1);
    return true;
}

__attribute__((noinline)) static void join_once(void)
{
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_mutex_lock(&channel.joining);
    if (channel.state == CHANNEL_UNTRIED)
        channel.state = join() ? CHANNEL_OPEN : CHANNEL_UNAVAILABLE;
    pthread_mutex_unlock(&channel.joining);
    pthread_setcancelstate(cancellation, &cancellation);
}

bool channel_open(void)
{
    if (channel.state == CHANNEL_UNTRIED)
        join_once();
    return channel.state == CHANNEL_OPEN && !channel.header->closed;
}

bool channel_is_recording(void)
{
    return channel.state == CHANNEL_OPEN && !channel.header->closed && !channel_unseen_reason();
}

void channel_forget_after_fork(void)
{
    if (channel.state == CHANNEL_OPEN) {
        munmap(channel.slot, sizeof *channel.slot);
        munmap(channel.header, sizeof *channel.header);
        free(channel.staging);
    }
    channel = (struct channel){.forked = true,
                               .pauses = channel.pauses,
                               .joining = PTHREAD_MUTEX_INITIALIZER,
                               .bulk_lock = PTHREAD_MUTEX_INITIALIZER};
}

static struct stderr_tail *shared_tail(void)
{
    static _Atomic(struct session_header *) header;
    static atomic_bool was_tried;
    if (!atomic_exchange(&was_tried, true)) {
        int saved_errno = errno;
        int file = open_shared_file(settings()->session, O_RDWR);
        if (file >= 0) {
            header = map_part(file, 0, sizeof(struct session_header));
            close(file);
        }
        errno = saved_errno;
    }
    return header && header->layout == SESSION_LAYOUT ? &header->stderr_tail : NULL;
}

void channel_keep_stderr(const void *bytes, size_t size)
{
    if (!size || !settings()->with_stderr)
        return;
    struct stderr_tail *tail =
        channel.state == CHANNEL_OPEN ? &channel.slot->stderr_tail : shared_tail();
    uint64_t start = tail ? atomic_fetch_add(&tail->written, size) : 0;
    for (size_t i = size > STDERR_TAIL_BYTES ? size - STDERR_TAIL_BYTES : 0; tail && i < size; i++)
        tail->bytes[(start + i) % STDERR_TAIL_BYTES] = ((const char *)bytes)[i];
}

bool channel_is_exact(void)
{
    return channel.header->exact;
}

uint64_t channel_time(uint64_t monotonic_ns)
{
    return session_time(monotonic_ns);
}

struct device_progress *channel_progress(void)
{
    return &channel.slot->progress;
}

enum unseen_reason channel_unseen_reason(void)
{
    return channel.header->standby ? UNSEEN_STANDBY : channel.pauses ? UNSEEN_PAUSED : UNSEEN_END;
}

bool channel_is_calls_only(void)
{
    return channel.header->calls_only;
}

bool channel_saves_data(void)
{
    return !channel_is_calls_only() && !channel_unseen_reason();
}

bool channel_pause(void)
{
    return channel.pauses++ == 0;
}

bool channel_resume(void)
{
    uint32_t pauses = channel.pauses;
    while (pauses && !atomic_compare_exchange_weak(&channel.pauses, &pauses, pauses - 1))
        continue;
    return pauses == 1;
}

const struct checkpoint_plan *channel_checkpoint_plan(void)
{
    return &channel.header->checkpoints;
}

uint64_t channel_last_call(void)
{
    return channel.header->last_call;
}

void channel_ask_for_seal(void)
{
    uint32_t asked = ++channel.slot->seals_asked;
    struct wait wait = {0};
    for (uint32_t done; (int32_t)(asked - (done = channel.slot->seals_done)) > 0;) {
        if (!keep_waiting(&wait, &channel.slot->seals_done, done))
            return;
    }
}
