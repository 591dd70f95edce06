#include "recorder/collector/source.h"

enum {
    BLOCK_BYTES = 256 << 10, /* stays in the cache through each step of storing it */
    MAX_MESSAGE_BYTES = CHUNK_BYTES + 4096,
};

struct source *source_open(struct session_header *header, struct slot *slot, pid_t pid,
                           int64_t process, struct writer *writer, struct window *window)
{
    struct source *source = must_alloc(1, sizeof *source);
    char *program = must_copy(slot->program, sizeof slot->program);
    *source = (struct source){
        .header = header,
        .slot = slot,
        .writer = writer,
        .window = window,
        .process = process,
        .block = must_alloc(CALL_RING_BYTES, 1),
        .bulk = {.writer = writer,
                 .window = window,
                 .process = process,
                 .program = program,
                 .answer = &slot->answer},
        .bulk.modules = {writer, window, header, process, .keeps_whole = header->whole_code},
    };
    writer_add_process(writer, process, pid, slot->parent_pid, program);
    return source;
}

static void copy_out(void *to, const uint8_t *ring, size_t capacity, uint64_t from, size_t size)
{
    size_t at = from & (capacity - 1);
    size_t first = size < capacity - at ? size : capacity - at;
    memcpy(to, ring + at, first);
    memcpy((uint8_t *)to + first, ring, size - first);
}

static void release(struct ring *ring, uint64_t tail)
{
    ring->tail = tail;
    futex_signal(&ring->drains);
}

static size_t whole_record_bytes(const uint8_t *records, size_t size)
{
    struct cursor cursor = {records, records + size, false};
    struct cursor body;
    const uint8_t *end = records;
    while (take_record(&cursor, &body))
        end = cursor.at;
    return (size_t)(end - records);
}

/*
 * Takes the lines out of the job's cache. Where they stay shared with this core, its prefetches do
 * nothing, and each of its stores waits for the other core in turn.
 */
static void wipe_calls(struct slot *slot, uint64_t from, size_t size)
{
    size_t at = from % CALL_RING_BYTES;
    size_t first = size < CALL_RING_BYTES - at ? size : CALL_RING_BYTES - at;
    memset(slot->call_bytes + at, 0, first);
    memset(slot->call_bytes, 0, size - first);
}

/* Takes what fits the block; or all that waits, if the first record would fit no block. */
static size_t copy_some_calls(struct source *source, uint64_t tail, size_t waiting)
{
    uint8_t *to = source->block + source->block_size;
    size_t room = BLOCK_BYTES - source->block_size;
    size_t size = waiting < room ? waiting : room;
    copy_out(to, source->slot->call_bytes, CALL_RING_BYTES, tail, size);
    if (size < waiting)
        size = whole_record_bytes(to, size);
    if (!size && !source->block_size) {
        size = waiting;
        copy_out(to, source->slot->call_bytes, CALL_RING_BYTES, tail, size);
    }
    wipe_calls(source->slot, tail, size);
    source->block_size += size;
    return size;
}

static size_t drain_calls(struct source *source)
{
    struct ring *ring = &source->slot->calls;
    uint64_t first = ring->tail;
    uint64_t head = ring->head;
    if (head - first > CALL_RING_BYTES)
        return 0;
    for (uint64_t tail = first; tail != head;) {
        tail += copy_some_calls(source, tail, head - tail);
        release(ring, tail);
        if (tail != head || source->block_size >= BLOCK_BYTES)
            source_flush(source);
    }
    return head - first;
}

static size_t drain_bulk(struct source *source)
{
    static uint8_t message[MAX_MESSAGE_BYTES];
    struct ring *ring = &source->slot->bulk;
    const uint8_t *bytes = source->slot->bulk_bytes;
    uint64_t first = ring->tail;
    uint64_t head = ring->head;
    uint64_t tail = first;
    while (head - tail >= RECORD_HEADER_BYTES && head - tail <= BULK_RING_BYTES) {
        uint32_t header;
        copy_out(&header, bytes, BULK_RING_BYTES, tail, sizeof header);
        size_t size = header & 0xffffff;
        if (size > sizeof message || size > head - tail - sizeof header)
            break;
        copy_out(message, bytes, BULK_RING_BYTES, tail + sizeof header, size);
        tail += sizeof header + size;
        /* A job that waits for room is woken only once there is a good deal. */
        if ((tail ^ ring->tail) >= BULK_RING_BYTES / RING_PARTS)
            release(ring, tail);
        /* A checkpoint, a failure or an unloading before it decides what it may push out. */
        if (header >> 24 == MESSAGE_MODULE ||
            (header >> 24 == MESSAGE_PIECE && window_is_tight(source->window, size))) {
            drain_calls(source);
            source_flush(source);
        }
        bulk_take(&source->bulk, header >> 24, (struct cursor){message, message + size, false});
        source->header->heartbeat++;
    }
    if (tail != ring->tail)
        release(ring, tail);
    return tail - first;
}

bool source_drain(struct source *source)
{
    /* Chasing a few bytes at a time would only fight the job for the ring's cache lines. */
    size_t calls = drain_calls(source);
    return drain_bulk(source) || calls >= CALL_RING_BYTES / RING_PARTS;
}

void source_flush(struct source *source)
{
    const struct ring *ring = &source->slot->calls;
    bool is_behind = ring->head - ring->tail > CALL_RING_BYTES / 4;
    if (source->block_size)
        source->any_failure |= window_add_records(source->window, source->process, source->block,
                                                  source->block_size, is_behind);
    source->block_size = 0;
}

void source_add_record(struct source *source, enum record_type type, const uint8_t *body,
                       size_t size)
{
    uint32_t header = record_header(type, size);
    memcpy(source->block + source->block_size, &header, sizeof header);
    memcpy(source->block + source->block_size + sizeof header, body, size);
    source->block_size += sizeof header + size;
    if (source->block_size >= BLOCK_BYTES)
        source_flush(source);
}

void source_finish(struct source *source)
{
    uint64_t drops = source->slot->unmarked_drops;
    if (drops) {
        uint8_t body[RECORD_MAX_NUMBER_BYTES];
        source_add_record(source, RECORD_GAP, body, (size_t)(put_number(body, drops) - body));
    }
    error_output_follow(&source->error_output, &source->slot->stderr_tail, source->writer,
                        source->process, true);
    source_flush(source);
}

void source_close(struct source *source)
{
    bulk_free(&source->bulk);
    window_end_process(source->window, source->process);
    free(source->block);
    free(source);
}
