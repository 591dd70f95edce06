/* Logs a block's accesses, and what orders them. */
#include "replayer/cpu/ptx/checks/checker.h"
#include "replayer/cpu/ptx/lanewise.h"

enum {
    MAX_ENTRIES = 1 << 22,
    MAX_ADDRESSES = 1 << 25,
    FILTER_BITS = 10,
};

typedef uint32_t four_words __attribute__((vector_size(16)));

static uint32_t lanes_that_match(const struct touch *touch, const uint8_t *bytes,
                                 const uint64_t *values, unsigned size)
{
    uint32_t same = 0;
    uint64_t mask = low_bits(8 * size);
    EACH_LANE(lane, touch->lanes)
        same |=
            (uint32_t)(load_bytes(bytes + touch_offset(touch, lane), size) == (values[lane] & mask))
            << lane;
    return same;
}

/* The usual store, compared without spreading its register. */
static uint32_t words_that_match(const struct touch *touch, const uint8_t *bytes,
                                 const uint32_t *words)
{
    const uint32_t last_column = (1U << touch->row_shift) - 1;
    const uint64_t gap = touch->row_step - ((uint64_t)WORD_BYTES << touch->row_shift);
    uint64_t offset = touch->first;
    four_words same = {0};
#pragma GCC unroll 8
    for (uint32_t lane = 0; lane < WARP_SIZE; lane += 4) {
        four_words old;
        four_words new;
        memcpy(&old, bytes + offset, sizeof old);
        memcpy(&new, words + lane, sizeof new);
        same |= (four_words)(old == new) & (four_words){1, 2, 4, 8} << lane;
        offset += sizeof old + ((lane + 4) & last_column ? 0 : gap);
    }
    return same[0] | same[1] | same[2] | same[3];
}

static bool lanes_lie_apart(const struct touch *touch)
{
    return !touch->offsets && (int64_t)touch->step >= touch->size &&
           (touch->row_shift == 5 ||
            (int64_t)touch->row_step >= (int64_t)(touch->step << touch->row_shift));
}

static bool store_the_same(const struct warp *warp, const struct instruction *in, uint32_t a,
                           uint32_t b)
{
    for (unsigned i = 1; i <= in->count; i++) {
        const uint64_t *values = frame_values(warp->frame, in->operands[i]);
        if ((values[a] ^ values[b]) & in->mode.mask)
            return false;
    }
    return true;
}

/* A lane that stores where a lower one does is compared with that one, not with memory. */
static uint32_t compare_among_lanes(const struct warp *warp, const struct touch *touch,
                                    uint32_t same)
{
    uint64_t seen[(1 << FILTER_BITS) / 64] = {0};
    EACH_LANE(lane, touch->lanes) {
        uint64_t offset = touch_offset(touch, lane);
        uint64_t hash = spread_key(offset, FILTER_BITS);
        for (uint32_t other = lane; seen[hash / 64] >> hash % 64 & 1 && other--;) {
            if (touch->lanes >> other & 1 && touch_offset(touch, other) == offset) {
                same &= ~(1U << lane);
                same |= (uint32_t)store_the_same(warp, touch->in, lane, other) << lane;
                break;
            }
        }
        seen[hash / 64] |= UINT64_C(1) << hash % 64;
    }
    return same;
}

/* The lanes of a store that cannot be shown to change anything. */
OUT_OF_LINE static uint32_t harmless_lanes(const struct warp *warp, const struct touch *touch)
{
    const struct instruction *in = touch->in;
    if (in->order & ORDER_ATOMIC)
        return 0;
    if (!(in->order & ORDER_PLAIN) || touch->size > in->count * sizeof(uint64_t))
        return touch->lanes;
    const uint8_t *bytes =
        touch->allocation ? touch->allocation->bytes : warp->machine->shared.bytes;
    unsigned size = type_bytes(in->mode.type);
    const struct operand first = in->operands[1];
    const struct form *form = &warp->frame->forms[first.is_register ? first.index : 0];
    if (first.is_register && form->shape == SHAPE_WORDS &&
        (form->set & touch->lanes) == ALL_LANES && in->count == 1 && size == WORD_BYTES &&
        lanes_lie_apart(touch) && touch->step == WORD_BYTES && touch->row_shift >= 2)
        return words_that_match(touch, bytes, warp->frame->registers[first.index].words);
    uint32_t same = touch->lanes;
    uint32_t unknown = 0;
    for (size_t i = 0; i < in->count; i++) {
        struct operand value = in->operands[1 + i];
        if (same)
            same &=
                lanes_that_match(touch, bytes + i * size, frame_values(warp->frame, value), size);
        unknown |= frame_unknown_lanes(warp->frame, value);
    }
    if (!lanes_lie_apart(touch))
        same = compare_among_lanes(warp, touch, same);
    return same | unknown;
}

static void note_fence(struct block_watch *block, struct warp_watch *warp, unsigned order)
{
    warp->signalled_at = block->time;
    if (order & ORDER_BLOCK_SCOPE)
        return;
    warp->fenced_at = block->time;
    block->fenced_before = block->phase_began;
}

void checks_fence(struct warp *warp, const struct instruction *in)
{
    note_fence(block_watch_of(warp->machine), warp_watch_of(warp), in->order);
}

/* Which thread waits for which is not followed: any signal may pair with any wait. */
static void note_strong(struct block_watch *block, struct warp_watch *warp,
                        const struct touch *touch)
{
    unsigned order = touch->in->order;
    if (touch->is_write && order & ORDER_RELEASES)
        note_fence(block, warp, order);
    if (touch->is_write)
        warp->signalled_at = block->time;
    if (touch->is_write && touch->allocation)
        block->signalled_at = block->time;
    if (touch->is_write && (!(order & ORDER_ATOMIC) || order & ORDER_BLIND))
        return;
    warp->acquired |= ENTRY_ACQUIRED_LATELY;
    if (touch->allocation) {
        warp->acquired |= ENTRY_ACQUIRED;
        block->acquired = true;
    }
}

static bool fits_step(uint64_t step)
{
    return (int64_t)step == (int32_t)step;
}

OUT_OF_LINE static void list_addresses(struct log *log, struct entry *entry,
                                       const struct touch *touch, uint64_t base)
{
    if (log->addresses.capacity - log->addresses.count < WARP_SIZE) {
        log->addresses.capacity = 2 * log->addresses.capacity + WARP_SIZE;
        log->addresses.items =
            must_realloc(log->addresses.items, log->addresses.capacity, sizeof(uint64_t));
    }
    uint64_t *addresses = log->addresses.items + log->addresses.count;
    entry->offsets = (uint32_t)log->addresses.count;
    log->addresses.count += WARP_SIZE;
    /* The bits that all offsets have, and those that any has, bound them cheaply. */
    uint64_t all = UINT64_MAX;
    uint64_t any = 0;
    if (touch->offsets && touch->lanes == ALL_LANES) {
        const uint64_t *offsets = touch->offsets;
        INDEPENDENT_ITERATIONS
        for (int lane = 0; lane < WARP_SIZE; lane++) {
            all &= offsets[lane];
            any |= offsets[lane];
            addresses[lane] = base + offsets[lane];
        }
    } else {
        EACH_LANE(lane, touch->lanes) {
            uint64_t offset = touch_offset(touch, lane);
            all &= offset;
            any |= offset;
            addresses[lane] = base + offset;
        }
    }
    entry->first = base + all;
    entry->last =
        base + (touch->allocation && any > touch->allocation->size ? touch->allocation->size : any);
}

/* The races that are lost are those between what is logged so far and what follows. */
OUT_OF_LINE static void start_afresh(struct machine *machine, struct log *log)
{
    machine->checker->own.gave_up_on_races = true;
    find_block_races(machine, log);
    log->entries.count = log->addresses.count = log->phase_start = 0;
}

void log_touch(struct warp *warp, const struct touch *touch)
{
    if (touch->space != PTX_SHARED && (touch->space == PTX_LOCAL || !touch->allocation))
        return;
    struct machine *machine = warp->machine;
    struct block_watch *block = block_watch_of(machine);
    struct log *log = touch->allocation ? &block->global : &block->shared;
    uint32_t number = warp->first_thread / WARP_SIZE;
    struct warp_watch *own = &block->warps[number];
    const struct instruction *in = touch->in;
    if (log->entries.count == MAX_ENTRIES || log->addresses.count >= MAX_ADDRESSES)
        start_afresh(machine, log);

    bool is_strong = in->order & ORDER_STRONG || (in->order & ORDER_PEEKS && !touch->is_write);
    uint64_t base = touch->allocation ? touch->allocation->base : 0;
    log->entries.items = array_grown(log->entries.items, log->entries.count, &log->entries.capacity,
                                     sizeof(struct entry));
    struct entry *entry = &log->entries.items[log->entries.count++];
    *entry = (struct entry){
        .in = in,
        .users = warp->frame->caller ? users_instruction(warp->frame, in) : in,
        .first = base + touch->first,
        .step = (int32_t)touch->step,
        .row_step = (int32_t)touch->row_step,
        .offsets = NO_OFFSETS,
        .lanes = touch->lanes,
        .time = block->time,
        .meetings = (uint32_t)own->meetings.count,
        .size = (uint8_t)touch->size,
        .row_shift = (uint8_t)touch->row_shift,
        .warp = (uint8_t)number,
        .flags =
            (uint8_t)(own->acquired | touch->is_write * ENTRY_WRITES | is_strong * ENTRY_STRONG),
    };
    if (touch->offsets || !fits_step(touch->step) || !fits_step(touch->row_step))
        list_addresses(log, entry, touch, base);
    log->phase_is_weak |= !is_strong;
    if (touch->is_write) {
        log->phase_writes = true;
        entry->harmless = harmless_lanes(warp, touch);
        if (block->births && touch->allocation)
            births_watch_store(warp, touch);
    }
    if (in->order & ORDER_STRONG)
        note_strong(block, own, touch);
    block->time++;
}

void log_meeting(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    (void)in;
    struct warp_watch *own = warp_watch_of(warp);
    uint32_t now = warp->machine->block_watch->time;
    if (own->meetings.count && own->met_at == now && *ARRAY_LAST(&own->meetings) == lanes)
        return;
    own->met_at = now;
    ARRAY_PUSH(&own->meetings, lanes);
}

static unsigned row_stretches(const struct entry *entry, uint32_t lanes,
                              struct stretch stretches[WARP_SIZE])
{
    unsigned count = 0;
    uint32_t width = 1U << entry->row_shift;
    while (lanes) {
        uint32_t lane = (uint32_t)__builtin_ctz(lanes);
        uint32_t length = (uint32_t)__builtin_ctzll(~(uint64_t)(lanes >> lane));
        uint32_t room = width - (lane & (width - 1));
        length = length < room ? length : room;
        stretches[count++] = (struct stretch){entry_address(NULL, entry, lane),
                                              entry->size * (entry->step ? length : 1),
                                              (uint8_t)lane, !entry->step && length > 1};
        lanes &= (uint32_t)~low_bits(lane + length);
    }
    return count;
}

bool listed_lanes_miss(const struct log *log, const struct entry *entry, struct span span)
{
    EACH_LANE(lane, entry->lanes) {
        uint64_t address = log->addresses.items[entry->offsets + lane];
        if (spans_meet(span, (struct span){address, address + entry->size}))
            return false;
    }
    return true;
}

unsigned entry_stretches(const struct log *log, const struct entry *entry, uint32_t lanes,
                         struct stretch stretches[WARP_SIZE])
{
    if (entry->offsets == NO_OFFSETS && (entry->step == entry->size || !entry->step))
        return row_stretches(entry, lanes, stretches);
    unsigned count = 0;
    uint64_t end = 0;
    uint32_t next = WARP_SIZE;
    EACH_LANE(lane, lanes) {
        uint64_t address = entry_address(log, entry, lane);
        if (address == end && lane == next)
            stretches[count - 1].size += entry->size;
        else
            stretches[count++] = (struct stretch){address, entry->size, (uint8_t)lane, false};
        end = address + entry->size;
        next = lane + 1;
    }
    return count;
}
