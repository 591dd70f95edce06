#include "recorder/probe/channel.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "recorder/probe/near_number.h"
#include "recorder/probe/peek.h"
#include "recorder/probe/settings.h"
#include "recorder/probe/shared_file.h"
#include "recorder/probe/spin_lock.h"
#include "recorder/rendezvous.h"

enum {
    WAIT_STEP_MS = 10,
    PREFETCH_BYTES = 512,
    RING_PARTS = 8,
    BUSY_COLLECTOR_FACTOR = 12, /* how much longer to wait for one that is getting on */
    MAX_PREFIX_BYTES = 6 * RECORD_MAX_NUMBER_BYTES,
};

enum state {
    UNTRIED,
    OPEN,
    UNAVAILABLE
};

struct lane {
    _Alignas(64) struct spin_lock lock; /* the bulk lane's is a mutex, held for longer */
    struct ring *ring;
    uint8_t *bytes;
    size_t capacity;
    uint64_t head, known_tail;
    uint64_t clear_until; /* before it, a record needs no wait, wrap, gap or doorbell */
};

static struct channel {
    _Atomic enum state state;
    bool forked;
    struct session_header *header;
    struct slot *slot;
    _Atomic uint32_t pauses;
    pthread_mutex_t joining, bulk_lock;
    struct lane calls, bulk;
    struct near_number last_call, last_time; /* under the calls' lock */
    uint8_t *staging;                        /* a chunk, under bulk_lock */
    uint32_t questions;
    /* After a wait has run out, there is no other until the heartbeat has moved. */
    _Atomic uint64_t given_up_at;
} channel = {.joining = PTHREAD_MUTEX_INITIALIZER, .bulk_lock = PTHREAD_MUTEX_INITIALIZER};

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
    channel.calls.ring = &slot->calls;
    channel.calls.bytes = slot->call_bytes;
    channel.calls.capacity = sizeof slot->call_bytes;
    channel.bulk.ring = &slot->bulk;
    channel.bulk.bytes = slot->bulk_bytes;
    channel.bulk.capacity = sizeof slot->bulk_bytes;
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
    if (channel.state == UNTRIED)
        channel.state = join() ? OPEN : UNAVAILABLE;
    pthread_mutex_unlock(&channel.joining);
    pthread_setcancelstate(cancellation, &cancellation);
}

bool channel_open(void)
{
    if (channel.state == UNTRIED)
        join_once();
    return channel.state == OPEN && !channel.header->closed;
}

bool channel_is_recording(void)
{
    return channel.state == OPEN && !channel.header->closed && !channel_unseen_reason();
}

void channel_forget_after_fork(void)
{
    if (channel.state == OPEN) {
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
    struct stderr_tail *tail = channel.state == OPEN ? &channel.slot->stderr_tail : shared_tail();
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
    return monotonic_ns - channel.header->start_ns;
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

uint64_t channel_new_payload(void)
{
    return atomic_fetch_add(&channel.header->last_payload, 1) + 1;
}

struct wait {
    uint64_t began_ns, progress_ns;
    uint32_t heartbeat;
};

/* Sleeps a step, unless the word has changed. False when it is time to give up. */
static bool keep_waiting(struct wait *wait, _Atomic uint32_t *word, uint32_t seen)
{
    uint32_t heartbeat = channel.header->heartbeat;
    if (channel.header->closed || channel.given_up_at == (uint64_t)heartbeat + 1)
        return false;
    uint64_t now = monotonic_ns();
    if (!wait->began_ns || heartbeat != wait->heartbeat)
        *wait = (struct wait){wait->began_ns ? wait->began_ns : now, now, heartbeat};
    uint64_t patience = settings()->patience_ns;
    if (now - wait->progress_ns > patience ||
        now - wait->began_ns > BUSY_COLLECTOR_FACTOR * patience) {
        channel.given_up_at = (uint64_t)heartbeat + 1;
        return false;
    }
    futex_signal(&channel.header->doorbell);
    futex_wait(word, seen, WAIT_STEP_MS);
    return true;
}

static bool wait_for_room(struct lane *lane, size_t size, size_t usable)
{
    struct wait wait = {0};
    uint32_t drains;
    do {
        drains = lane->ring->drains;
        lane->known_tail = lane->ring->tail;
        if (lane->head + size - lane->known_tail <= usable)
            return true;
    } while (size <= usable && keep_waiting(&wait, &lane->ring->drains, drains));
    return false;
}

/* One part of the ring is kept for vital records. */
static size_t usable_bytes(const struct lane *lane, bool vital)
{
    return vital ? lane->capacity : lane->capacity - lane->capacity / RING_PARTS;
}

static bool make_room(struct lane *lane, size_t size, bool vital)
{
    size_t usable = usable_bytes(lane, vital);
    return lane->head + size - lane->known_tail <= usable || wait_for_room(lane, size, usable);
}

static void append(struct lane *lane, const void *bytes, size_t size)
{
    size_t at = lane->head & (lane->capacity - 1);
    size_t first = size < lane->capacity - at ? size : lane->capacity - at;
    if (first)
        memcpy(lane->bytes + at, bytes, first);
    if (first < size)
        memcpy(lane->bytes, (const uint8_t *)bytes + first, size - first);
    lane->head += size;
}

/* The start of a record: room for its header, and then a few numbers. */
struct prefix {
    uint8_t bytes[RECORD_HEADER_BYTES + MAX_PREFIX_BYTES];
    size_t size;
};

static void set_prefix(struct prefix *prefix, const uint64_t *numbers, size_t count)
{
    uint8_t *at = prefix->bytes + RECORD_HEADER_BYTES;
    for (size_t i = 0; i < count; i++)
        at = put_number(at, numbers[i]);
    prefix->size = (size_t)(at - prefix->bytes);
}

/* Needs the lane's lock, and room. */
static void publish(struct lane *lane, unsigned type, struct prefix *prefix, const void *rest,
                    size_t size)
{
    uint64_t before = lane->head;
    uint32_t header = record_header(type, prefix->size - RECORD_HEADER_BYTES + size);
    memcpy(prefix->bytes, &header, sizeof header);
    append(lane, prefix->bytes, prefix->size);
    append(lane, rest, size);
    atomic_store_explicit(&lane->ring->head, lane->head, memory_order_release);
    /* The collector also looks by itself, so it is woken only for each part of the ring. */
    if ((before ^ lane->head) >= lane->capacity / RING_PARTS)
        futex_signal(&channel.header->doorbell);
}

/* Makes room in the call ring and marks any gap before it, or else counts a drop. */
static bool admit(size_t size, bool vital)
{
    if (!make_room(&channel.calls, 2 * sizeof(struct prefix) + size, vital)) {
        channel.slot->unmarked_drops++;
        channel.calls.clear_until = 0;
        return false;
    }
    uint64_t drops = channel.slot->unmarked_drops;
    if (drops) {
        struct prefix gap;
        set_prefix(&gap, &drops, 1);
        publish(&channel.calls, RECORD_GAP, &gap, NULL, 0);
        channel.slot->unmarked_drops = 0;
    }
    return true;
}

/* Takes an admitted record, and finds how far the next ones can go the short way. */
static void write_anywhere(enum record_type type, const uint64_t *numbers, size_t count,
                           const uint8_t *rest, size_t size)
{
    struct lane *lane = &channel.calls;
    struct prefix prefix;
    set_prefix(&prefix, numbers, count);
    publish(lane, type, &prefix, rest, size);
    uint64_t end_of_part = lane->head | (lane->capacity / RING_PARTS - 1);
    uint64_t end_of_room = lane->known_tail + usable_bytes(lane, false);
    lane->clear_until = end_of_part < end_of_room ? end_of_part : end_of_room;
}

/* Whether a record can go the short way: it is then put together in the ring itself. */
static inline bool is_clear(size_t size)
{
    return __builtin_expect(
        channel.calls.head + sizeof(struct prefix) + size <= channel.calls.clear_until, true);
}

static inline uint8_t *begin_in_place(void)
{
    uint8_t *start = channel.calls.bytes + channel.calls.head % CALL_RING_BYTES;
    /* The collector's core last had these lines, and a lock would wait for each in turn. */
#if defined(__x86_64__)
    __asm__("prefetchw %c1(%0)" : : "r"(start), "i"(PREFETCH_BYTES));
#else
    __builtin_prefetch(start + PREFETCH_BYTES, 1);
#endif
    return start;
}

static inline void end_in_place(enum record_type type, uint8_t *start, uint8_t *at,
                                const uint8_t *rest, size_t size)
{
    size_t length = (size_t)(at - start) + size;
    uint64_t head = channel.calls.head += length;
    uint32_t header = record_header(type, length - RECORD_HEADER_BYTES);
    memcpy(start, &header, sizeof header);
    if (size)
        memcpy(at, rest, size);
    atomic_store_explicit(&channel.calls.ring->head, head, memory_order_release);
}

static inline uint64_t number_call(void)
{
    return atomic_fetch_add(&channel.header->last_call, 1) + 1;
}

__attribute__((noinline, cold)) static uint64_t enter_anywhere(const struct call_opening *opening,
                                                               const uint8_t *arguments,
                                                               size_t size, bool vital)
{
    if (!admit(size, vital))
        return 0;
    uint64_t number = number_call();
    uint64_t numbers[] = {opening->function, number,          opening->parent,
                          opening->flags,    opening->thread, channel_time(opening->now_ns)};
    write_anywhere(RECORD_ENTER, numbers, sizeof numbers / sizeof *numbers, arguments, size);
    return number;
}

uint64_t channel_enter(const struct call_opening *opening, const uint8_t *arguments, size_t size,
                       bool vital)
{
    uint64_t number;
    spin_lock_take(&channel.calls.lock);
    if (is_clear(size)) {
        number = number_call();
        uint8_t *start = begin_in_place();
        uint8_t *at = put_number(start + RECORD_HEADER_BYTES, opening->function);
        at = put_near(at, &channel.last_call, number);
        at = put_number(at, opening->parent);
        at = put_number(at, opening->flags);
        at = put_number(at, opening->thread);
        at = put_near(at, &channel.last_time, channel_time(opening->now_ns));
        end_in_place(RECORD_ENTER, start, at, arguments, size);
    } else {
        number = enter_anywhere(opening, arguments, size, vital);
    }
    spin_lock_release(&channel.calls.lock);
    return number;
}

/* Every exit may use the kept room, so that a recorded call is seen to return. */
void channel_exit(uint64_t status, uint64_t call, uint64_t now_ns, const uint8_t *arguments,
                  size_t size)
{
    spin_lock_take(&channel.calls.lock);
    if (is_clear(size)) {
        uint8_t *start = begin_in_place();
        uint8_t *at = put_number(start + RECORD_HEADER_BYTES, status);
        at = put_near(at, &channel.last_call, call);
        at = put_near(at, &channel.last_time, channel_time(now_ns));
        end_in_place(RECORD_EXIT, start, at, arguments, size);
    } else if (admit(size, true)) {
        write_anywhere(RECORD_EXIT, (uint64_t[]){status, call, channel_time(now_ns)}, 3, arguments,
                       size);
    }
    spin_lock_release(&channel.calls.lock);
}

void channel_write(enum record_type type, const uint8_t *body, size_t size, bool vital)
{
    spin_lock_take(&channel.calls.lock);
    if (admit(size, vital))
        write_anywhere(type, NULL, 0, body, size);
    spin_lock_release(&channel.calls.lock);
}

void channel_write_numbers(enum record_type type, const uint64_t *numbers, size_t count)
{
    uint8_t body[8 * RECORD_MAX_NUMBER_BYTES];
    uint8_t *at = body;
    for (size_t i = 0; i < count; i++)
        at = put_number(at, numbers[i]);
    channel_write(type, body, (size_t)(at - body), type == RECORD_FAULT);
}

/* Sends numbers and then up to two texts. */
static bool send_message(enum message_type type, const uint64_t *numbers, size_t count,
                         const char *first, const char *second)
{
    const char *texts[] = {first, second};
    struct prefix prefix;
    set_prefix(&prefix, numbers, count);
    pthread_mutex_lock(&channel.bulk_lock);
    uint8_t *at = channel.staging;
    for (size_t i = 0; i < 2 && texts[i]; i++)
        at = put_bytes(at, texts[i], strnlen(texts[i], CHUNK_BYTES / 4));
    size_t size = (size_t)(at - channel.staging);
    bool sent = make_room(&channel.bulk, prefix.size + size, true);
    if (sent)
        publish(&channel.bulk, type, &prefix, channel.staging, size);
    pthread_mutex_unlock(&channel.bulk_lock);
    return sent;
}

static bool send_pieces(uint64_t payload, uint64_t total, uint64_t offset, const void *bytes,
                        size_t size)
{
    bool sent = true;
    for (size_t done = 0; sent && done < size; done += CHUNK_BYTES) {
        size_t piece = size - done < CHUNK_BYTES ? size - done : CHUNK_BYTES;
        struct prefix prefix;
        set_prefix(&prefix, (uint64_t[]){payload, total, offset + done}, 3);
        pthread_mutex_lock(&channel.bulk_lock);
        sent = make_room(&channel.bulk, prefix.size + piece, false) &&
               peek_bulk(channel.staging, (const uint8_t *)bytes + done, piece);
        if (sent)
            publish(&channel.bulk, MESSAGE_PIECE, &prefix, channel.staging, piece);
        pthread_mutex_unlock(&channel.bulk_lock);
    }
    return sent;
}

bool channel_send_part(uint64_t payload, uint64_t total, uint64_t offset, const void *bytes,
                       size_t size)
{
    return channel_saves_data() && send_pieces(payload, total, offset, bytes, size);
}

bool channel_send_module(uint64_t module, const void *image, size_t size)
{
    uint64_t payload = channel_new_payload();
    return send_message(MESSAGE_MODULE, (uint64_t[]){module, payload}, 2, NULL, NULL) &&
           send_pieces(payload, size, 0, image, size);
}

bool channel_send_frame(uint64_t frame, uint64_t caller, bool is_native, uint64_t place,
                        const char *function, const char *file)
{
    return send_message(MESSAGE_FRAME, (uint64_t[]){frame, caller, is_native, place}, 4, function,
                        file);
}

void channel_send_fact(const char *name, const char *value)
{
    send_message(MESSAGE_FACT, NULL, 0, name, value);
}

void channel_send_number(const char *name, uint64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%llu", (unsigned long long)value);
    channel_send_fact(name, text);
}

void channel_send_device(uint64_t ordinal, uint64_t sm, uint64_t memory, const char *name,
                         const char *uuid)
{
    send_message(MESSAGE_DEVICE, (uint64_t[]){ordinal, sm, memory}, 3, name, uuid);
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

const struct answer *channel_ask(enum message_type question, uint64_t module, const char *kernel)
{
    uint32_t number = ++channel.questions;
    struct answer *answer = &channel.slot->answer;
    if (!send_message(question, (uint64_t[]){number, module}, 2, kernel, NULL))
        return NULL;
    struct wait wait = {0};
    for (uint32_t seen; (seen = answer->question) != number;) {
        if (!keep_waiting(&wait, &answer->question, seen))
            return NULL;
    }
    return answer;
}
