/*
 * The probe's and the collector's sides of the rings, as threads of one process and on one mapping,
 * which is what ThreadSanitizer can follow. Prints the calls that came, were dropped and the
 * pieces. With an argument, the collector stalls until the writers have had to drop.
 */
#include <stdatomic.h>

#ifdef WITHOUT_ORDERING
#define memory_order_release memory_order_relaxed
#endif

/* The test reaches into these, and stands in for their neighbours with less to do. */
/* NOLINTBEGIN(bugprone-suspicious-include,*-unused-parameter*) */
#include "recorder/collector/source.c"
#include "recorder/probe/channel.c"
#include "recorder/probe/channel_bulk.c"
#include "recorder/probe/channel_calls.c"
#include "recorder/probe/channel_lanes.c"
#include "recorder/probe/peek.c"
#include "recorder/probe/settings.c"
#include "recorder/probe/spin_lock.c"

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "%s\n", #condition), exit(1)))

enum {
    WRITERS = 3,
    CALLS = 12000,
    MOST_ARGUMENT_BYTES = 600,
    PIECE_EVERY = 300,
    QUESTION_EVERY = 4000,
    LONG_RECORD_EVERY = 5000,
};

static uint8_t pattern[CHUNK_BYTES + MOST_ARGUMENT_BYTES];
static atomic_int writers_left = WRITERS;
static uint64_t last_number, last_of_writer[WRITERS], calls, exits, drops, pieces;
static atomic_uint exits_written;

/* A few records are longer than a block. */
static size_t argument_bytes(uint64_t place)
{
    return place % LONG_RECORD_EVERY ? place % MOST_ARGUMENT_BYTES : BLOCK_BYTES;
}

static void *write_calls(void *argument)
{
    uint32_t writer = (uint32_t)(uintptr_t)argument;
    for (uint64_t i = 1; i <= CALLS; i++) {
        struct call_opening opening = {.function = 1, .thread = writer, .parent = i};
        opening.now_ns = monotonic_ns();
        uint64_t number = channel_enter(&opening, pattern + writer, argument_bytes(i), false);
        if (number) {
            channel_exit(0, number, opening.now_ns, NULL, 0);
            atomic_fetch_add_explicit(&exits_written, 1, memory_order_relaxed);
        }
        if (i % PIECE_EVERY == 0)
            channel_send(channel_new_payload(), pattern, CHUNK_BYTES);
        const struct answer *answer =
            writer || i % QUESTION_EVERY ? NULL : channel_ask(MESSAGE_ASK_LAYOUT, i, "kernel");
        CHECK(!answer || answer->address == i);
    }
    writers_left--;
    return NULL;
}

static void check_entry(struct cursor body)
{
    take_number(&body);
    CHECK(take_number(&body) == ++last_number);
    uint64_t place = take_number(&body);
    take_number(&body);
    uint64_t writer = take_number(&body);
    take_number(&body);
    CHECK(writer < WRITERS && (drops || place == last_of_writer[writer] + 1));
    CHECK(cursor_size(body) == argument_bytes(place));
    CHECK(memcmp(body.at, pattern + writer, cursor_size(body)) == 0);
    last_of_writer[writer] = place;
    calls++;
}

void standby_join(const char *program, enum reference_kind kind, char reference[REFERENCE_BYTES])
{
    CHECK(!"the session is given");
}

/* These stand for the rest of the collector. */

bool window_add_records(struct window *window, int64_t process, const uint8_t *records, size_t size,
                        bool is_behind)
{
    struct cursor cursor = {records, records + size, false};
    struct cursor body;
    for (unsigned type; (type = take_record(&cursor, &body));) {
        if (type == RECORD_ENTER)
            check_entry(body);
        exits += type == RECORD_EXIT;
        drops += type == RECORD_GAP ? take_number(&body) : 0;
    }
    CHECK(!cursor.broken && cursor.at == cursor.end);
    return false;
}

bool window_is_tight(struct window *window, size_t size)
{
    return pieces % 2;
}

void bulk_take(struct bulk *bulk, unsigned type, struct cursor body)
{
    uint64_t first = take_number(&body);
    uint64_t second = take_number(&body);
    if (type == MESSAGE_ASK_LAYOUT) {
        channel.slot->answer.address = second;
        channel.slot->answer.question = (uint32_t)first;
        futex_wake(&channel.slot->answer.question);
        return;
    }
    CHECK(take_number(&body) == 0 && second == CHUNK_BYTES && cursor_size(body) == CHUNK_BYTES);
    CHECK(memcmp(body.at, pattern, CHUNK_BYTES) == 0);
    pieces++;
}

static void join_own_session(void)
{
    int file = memfd_create("ring-test", 0);
    struct session_header header = {.layout = SESSION_LAYOUT, .slot_count = 1};
    CHECK(write(file, &header, sizeof header) > 0 && ftruncate(file, (off_t)slot_offset(1)) == 0);
    char reference[64];
    snprintf(reference, sizeof reference, "/proc/self/fd/%d ring-test", file);
    CHECK(setenv(SESSION_VARIABLE, reference, 1) == 0 && channel_open());
}

int main(int count, char **words)
{
    static uint8_t block[CALL_RING_BYTES];
    pthread_t writers[WRITERS];
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (uint8_t)(i * 7 + (i >> 8));
    join_own_session();
    struct source source = {.header = channel.header, .slot = channel.slot, .block = block};
    for (uintptr_t i = 0; i < WRITERS; i++)
        CHECK(pthread_create(&writers[i], NULL, write_calls, (void *)i) == 0);
    while (count > 1 && !channel.slot->unmarked_drops)
        usleep(1000);
    while (writers_left) {
        uint32_t doorbell = channel.header->doorbell;
        if (!source_drain(&source))
            futex_wait(&channel.header->doorbell, doorbell, 1);
        channel.header->heartbeat++;
    }
    source_drain(&source);
    source_flush(&source);
    /* What was lost beside entries can only be exits. */
    uint64_t dropped_calls = drops + channel.slot->unmarked_drops - (exits_written - exits);
    printf("%lu %lu %lu\n", calls, dropped_calls, pieces);
    for (int i = 0; i < WRITERS; i++)
        pthread_join(writers[i], NULL);
}
/* NOLINTEND(bugprone-suspicious-include,*-unused-parameter*) */
