/* Takes records and memory in, and tells the job's processes when to take checkpoints. */
#include "recorder/collector/live.h"
#include "recorder/collector/window_state.h"
#include "recorder/integers.h"

#define CHECKPOINT_INTERVAL_NS UINT64_C(30000000000)
#define LEAST_WEIGHT (UINT64_C(256) << 20)
#define MAX_WEIGHT (UINT64_C(3) << 30)

enum {
    RECORD_WEIGHT = 24,  /* a reader's index */
    BLOCK_WEIGHT = 1024, /* so that a slow job's many small blocks are bounded too */
    MAX_BLOCK_BYTES = 1 << 20,
    MAX_PRECIOUS_BYTES = 1 << 20,
    ROW_BYTES = 8 << 10, /* the pages that any row may add */
    COMMIT_BYTES = 4 << 20,
    MAX_PENDING_BYTES = 128 << 20, /* while a reader keeps the file from being committed */
    CHECKPOINTS_PER_WINDOW = 5,
    GUESSED_CALL_BYTES = 64,
};

/* Two checkpoints and the calls between them must fit, even if they have no chunk in common. */
static void plan_checkpoints(struct window *window)
{
    struct checkpoint_plan *plan = &window->header->checkpoints;
    uint64_t room = window_rolling_room(window);
    uint64_t processes = window->running.count ? window->running.count : 1;
    double by_bytes = (double)room / window->recent.stored;
    double by_weight = (double)window_rolling_weight(window) / window->recent.weight;
    plan->calls = (uint64_t)(window->recent.calls * (by_bytes < by_weight ? by_bytes : by_weight) /
                             CHECKPOINTS_PER_WINDOW);
    plan->input_bytes = room / CHECKPOINTS_PER_WINDOW / processes;
    plan->bytes = 2 * room / CHECKPOINTS_PER_WINDOW / processes;
    plan->room = room / processes;
}

static void take_budget(struct window *window, uint64_t budget)
{
    uint64_t weight_limit = budget / 4 < LEAST_WEIGHT ? LEAST_WEIGHT : budget / 4;
    window->budget = budget;
    window->limit = budget - budget / 8;
    window->weight_limit = weight_limit < MAX_WEIGHT ? weight_limit : MAX_WEIGHT;
    writer_set_number(window->writer, "budget", (int64_t)budget);
    plan_checkpoints(window);
}

struct window *window_open(struct writer *writer, struct session_header *header, uint64_t budget,
                           double share)
{
    struct window *window = must_alloc(1, sizeof *window);
    budget = budget ? budget : DEFAULT_BUDGET;
    writer_set_cap(writer, budget);
    writer_set_number(writer, "checkpoint_share_ppm", (int64_t)(share * 1e6 + 0.5));
    *window = (struct window){
        .writer = writer,
        .header = header,
        .base_bytes = writer_used_bytes(writer),
        .epoch_ns = monotonic_ns(),
        .recent = {1, GUESSED_CALL_BYTES, 4 * GUESSED_CALL_BYTES},
    };
    header->checkpoints.share_ppm = (uint32_t)(share * 1e6 + 0.5);
    take_budget(window, budget);
    return window;
}

void window_set_budget(struct window *window, uint64_t budget)
{
    budget = budget ? budget : DEFAULT_BUDGET;
    writer_change_cap(window->writer, budget);
    take_budget(window, budget);
}

void window_tend(struct window *window)
{
    window_make_room(window, 0);
    plan_checkpoints(window);
    if (monotonic_ns() - window->epoch_ns > CHECKPOINT_INTERVAL_NS) {
        window->epoch_ns = monotonic_ns();
        window->header->checkpoints.rounds++;
    }
}

struct window_ending window_sum_up(struct window *window)
{
    window_make_room(window, 0);
    struct window_ending ending = {window->calls_dropped, false};
    for (size_t i = 0; i < window->seal_count; i++)
        ending.device_failed |= window->seals[i].is_fatal;
    return ending;
}

struct window_ending window_close(struct window *window)
{
    struct window_ending ending = window_sum_up(window);
    writer_end_dropping(window->writer);
    ARRAY_FREE(&window->segments);
    ARRAY_FREE(&window->ended);
    map_free(&window->running, NULL);
    free(window);
    return ending;
}

void window_ask_checkpoint(struct window *window)
{
    window->header->checkpoints.demands++;
}

/* Objects that a fold has kept for it can now go too, so that block is folded once more. */
static void forget_process(struct window *window, int64_t process)
{
    struct segment *last = NULL;
    map_remove(&window->running, (uint64_t)process);
    ARRAY_EACH(segment, &window->segments)
        last = segment->process == process ? segment : last;
    if (last)
        last->is_folded = false;
}

void window_forget_ended(struct window *window)
{
    ARRAY_EACH(process, &window->ended)
        forget_process(window, *process);
    ARRAY_FREE(&window->ended);
}

void window_end_process(struct window *window, int64_t process)
{
    if (window->header->standby)
        ARRAY_PUSH(&window->ended, process);
    else
        forget_process(window, process);
}

/* The records of one block. A checkpoint starts a block, and a failure ends one. */
struct piece {
    struct segment segment;
    uint64_t calls, records;
    uint64_t failed_call, status;
    const struct api_function *failed_row; /* NULL for the device's own failure */
};

static void note_payload(void *context, uint64_t payload)
{
    struct segment *segment = context;
    segment->last_payload = payload > segment->last_payload ? payload : segment->last_payload;
}

static void follow_entry(struct window *window, struct piece *piece, struct cursor body)
{
    const uint8_t *start = body.at;
    uint64_t function = take_number(&body);
    piece->calls++;
    if (function_takes_payloads(function))
        record_each_payload(RECORD_ENTER, (struct cursor){start, body.end, false}, note_payload,
                            &piece->segment);
    if (function < api_function_count && api_functions[function].library >= API_CUDNN) {
        uint64_t number = take_number(&body);
        window->watched[number % WATCHED_CALLS] =
            (struct watched_call){number, &api_functions[function]};
    }
}

static void follow_exit(struct window *window, struct piece *piece, struct cursor body)
{
    uint64_t status = take_number(&body);
    if (!status && !window->seal_count)
        return;
    uint64_t number = take_number(&body);
    const struct watched_call *call = &window->watched[number % WATCHED_CALLS];
    if (call->number != number || !call->row)
        return;
    if (!status && call->row->flags & API_WORK)
        seals_note_work(window, piece->segment.process);
    if (status && seals_want_failure(window, call->row, status)) {
        piece->failed_call = number;
        piece->failed_row = call->row;
        piece->status = status;
    }
}

static void follow_other(struct piece *piece, unsigned type, struct cursor body)
{
    record_each_payload(type, body, note_payload, &piece->segment);
    piece->segment.is_checkpoint |= type == RECORD_CHECKPOINT;
    piece->segment.unloads |= type == RECORD_UNLOADED;
    if (type == RECORD_FAULT) {
        piece->failed_call = take_number(&body);
        piece->status = take_number(&body);
    }
}

static void take_piece(struct window *window, struct cursor *cursor, struct piece *piece)
{
    uint64_t most = window->budget / 32 < MAX_BLOCK_BYTES ? window->budget / 32 : MAX_BLOCK_BYTES;
    const uint8_t *start = cursor->at;
    struct cursor body;
    while (!piece->status && (uint64_t)(cursor->at - start) < most) {
        const uint8_t *before = cursor->at;
        unsigned type = take_record(cursor, &body);
        if (!type)
            return;
        if (type == RECORD_CHECKPOINT && before != start) {
            cursor->at = before;
            return;
        }
        piece->records++;
        if (type == RECORD_EXIT)
            follow_exit(window, piece, body);
        else if (type == RECORD_ENTER)
            follow_entry(window, piece, body);
        else
            follow_other(piece, type, body);
    }
}

uint32_t window_weigh(size_t size, size_t records)
{
    return (uint32_t)(size + records * RECORD_WEIGHT + BLOCK_WEIGHT);
}

static void add_segment(struct window *window, struct piece *piece, size_t size)
{
    const double fading = 15.0 / 16;
    struct segment *segment = &piece->segment;
    segment->id = writer_last_block(window->writer);
    segment->stored = (uint32_t)writer_last_stored_bytes(window->writer);
    segment->weight = window_weigh(size, piece->records);
    ARRAY_PUSH(&window->segments, *segment);
    window->weight += segment->weight;
    if (segment->last_payload > window->last_payload)
        window->last_payload = segment->last_payload;
    window->recent.calls = window->recent.calls * fading + (double)piece->calls;
    window->recent.stored = window->recent.stored * fading + segment->stored;
    window->recent.weight = window->recent.weight * fading + segment->weight;
}

void window_commit(struct window *window)
{
    uint64_t pending = writer_pending_bytes(window->writer);
    struct error ignored; /* a failure stays with the writer */
    if (pending < window->refused_bytes)
        window->refused_bytes = 0;
    if (pending >= 2 * window->refused_bytes)
        window->refused_bytes = writer_commit(window->writer, &ignored) ? 0 : pending;
}

/* What has not been committed is in memory. */
static void commit_if_due(struct window *window)
{
    if (writer_pending_bytes(window->writer) >= COMMIT_BYTES)
        window_commit(window);
}

bool window_add_records(struct window *window, int64_t process, const uint8_t *records, size_t size,
                        bool is_behind)
{
    bool any_failure = false;
    map_put(&window->running, (uint64_t)process, window);
    for (struct cursor cursor = {records, records + size, false}; cursor.at < cursor.end;) {
        const uint8_t *start = cursor.at;
        struct piece piece = {.segment.process = process};
        take_piece(window, &cursor, &piece);
        size_t length = (size_t)(cursor.at - start);
        /* A block of the usual size fits between the limit and the budget. */
        if (length > window->budget / 16)
            window_make_room(window, length);
        /* Compressing is most of the work, and can be spared while calls take little room. */
        writer_hurry(window->writer, is_behind && window->weight <= window->budget / 4);
        any_failure |= writer_add_block(window->writer, process, start, length);
        writer_hurry(window->writer, false);
        add_segment(window, &piece, length);
        seals_follow_block(window, length);
        if (piece.status && piece.failed_row)
            seals_note_failure(window, process, piece.failed_call, piece.failed_row, piece.status);
        else if (piece.status)
            seals_note_fault(window, process, piece.failed_call, piece.status);
        window_make_room(window, 0);
    }
    plan_checkpoints(window);
    commit_if_due(window);
    return any_failure;
}

static bool fits(struct window *window, uint64_t size)
{
    size += size / 64 + ROW_BYTES;
    return size < window->limit && !writer_uses_more_than(window->writer, window->limit - size);
}

static bool find_room(struct window *window, uint64_t size)
{
    if (!fits(window, size))
        window_make_room(window, size + size / 64 + ROW_BYTES);
    return fits(window, size) && writer_pending_bytes(window->writer) < MAX_PENDING_BYTES;
}

bool window_is_tight(struct window *window, size_t size)
{
    return !fits(window, size + ROW_BYTES);
}

bool window_add_chunk(struct window *window, struct arrival *arrival, uint64_t total,
                      const uint8_t *bytes, size_t size)
{
    struct pending_chunk chunk = writer_prepare_chunk(window->writer, bytes, size, true);
    arrival->holds_integers |= !arrival->received && look_like_integers(bytes, size);
    arrival->received += size;
    arrival->stored += chunk.packed_size + sizeof(int64_t);
    uint64_t needed = chunk.packed_size + arrival->chunks.count * sizeof(int64_t);
    /* Nothing is pushed out for a payload that is bound to be given up. */
    double expected = (double)arrival->stored / (double)arrival->received * (double)total;
    if ((!fits(window, needed) && expected > 0.75 * (double)window_rolling_room(window)) ||
        !find_room(window, needed)) {
        writer_cancel_chunk(window->writer, &chunk);
        window->payloads_dropped++;
        writer_set_number(window->writer, "window_dropped_payloads",
                          (int64_t)window->payloads_dropped);
        return false;
    }
    ARRAY_PUSH(&arrival->chunks, writer_finish_chunk(window->writer, &chunk));
    commit_if_due(window);
    return true;
}

void window_add_payload(struct window *window, struct arrival *arrival, int64_t process,
                        uint64_t payload)
{
    bool is_small =
        arrival->received <= MAX_PRECIOUS_BYTES && arrival->received <= window->budget / 64;
    writer_add_payload(window->writer, (int64_t)payload, (int64_t)arrival->received,
                       arrival->chunks.items, arrival->chunks.count);
    writer_hold_payload(
        window->writer,
        (struct holding){is_small || arrival->holds_integers ? RANK_PRECIOUS : RANK_BULK,
                         (int64_t)payload, process});
    ARRAY_FREE(&arrival->chunks);
}

void window_abandon(struct window *window, struct arrival *arrival)
{
    writer_drop_chunks(window->writer, arrival->chunks.items, arrival->chunks.count);
    ARRAY_FREE(&arrival->chunks);
}

static bool code_would_pass(const struct window *window, uint64_t added, double share)
{
    return (double)(window->code_bytes + added) >
           share * (double)(window->code_bytes + window_room(window));
}

bool window_add_code(struct window *window, uint64_t payload, const uint8_t *bytes, size_t size)
{
    struct arrival arrival = {0};
    for (size_t at = 0; at < size; at += CHUNK_BYTES) {
        struct pending_chunk chunk = writer_prepare_chunk(
            window->writer, bytes + at, size - at < CHUNK_BYTES ? size - at : CHUNK_BYTES, false);
        arrival.stored += chunk.packed_size;
        while (code_would_pass(window, arrival.stored, 0.5) && window_drop_old_code(window))
            continue;
        if (code_would_pass(window, arrival.stored, 0.75) ||
            !find_room(window, chunk.packed_size)) {
            writer_cancel_chunk(window->writer, &chunk);
            window_abandon(window, &arrival);
            writer_set_number(window->writer, "window_dropped_code", 1);
            return false;
        }
        ARRAY_PUSH(&arrival.chunks, writer_finish_chunk(window->writer, &chunk));
    }
    window->code_bytes += arrival.stored;
    writer_add_payload(window->writer, (int64_t)payload, (int64_t)size, arrival.chunks.items,
                       arrival.chunks.count);
    ARRAY_FREE(&arrival.chunks);
    return true;
}
