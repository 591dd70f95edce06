/* The commonest access: each lane has a word, which lies beside that of the lane before. */
#pragma once

#include "replayer/cpu/ptx/quick/places.h"

enum {
    NARROWEST_ROW_SHIFT = 3, /* for a row of words to fill a vector */
    ROWS_AHEAD = 8,
};

/* A cheap test that comes before find_rows(). */
INLINED bool may_be_rows(const struct frame *frame, const struct instruction *in, uint32_t lanes)
{
    const struct form *base = form_of(frame, in, 0);
    return lanes == ALL_LANES && base->shape == SHAPE_AFFINE && base->step == WORD_BYTES &&
           base->row_step <= INT32_MAX && frame->rows->shift >= NARROWEST_ROW_SHIFT;
}

/* As find_place(), for global memory and with far less work. */
INLINED bool find_rows(struct frame *frame, const struct instruction *in, struct place *place)
{
    const struct form *base = form_of(frame, in, 0);
    const uint64_t address = base->base + in->access.offset;
    const uint64_t row_step = base->row_step;
    const uint32_t shift = frame->rows->shift;
    const uint64_t extent = row_step * frame->rows->last_row + (WORD_BYTES << shift);
    struct bounds bounds;
    if ((address | row_step) % WORD_BYTES ||
        !find_bounds(frame, in, ALL_LANES, PTX_GLOBAL, place, &bounds))
        return false;
    const uint64_t first = address - bounds.address;
    place->touch.size = place->touch.step = WORD_BYTES;
    place->touch.offsets = NULL;
    place->touch.first = place->low = bounds.start + first;
    place->touch.row_step = row_step;
    place->touch.row_shift = shift;
    place->high = place->low + extent - WORD_BYTES;
    return first < bounds.size && extent <= bounds.size - first;
}

INLINED void copy_rows(uint8_t *to, uint64_t to_step, const uint8_t *from, uint64_t from_step,
                       unsigned row_lanes)
{
#pragma GCC unroll 4
    for (uint64_t lane = 0; lane < WARP_SIZE; lane += 8) {
        uint64_t row = lane / row_lanes;
        uint64_t across = lane % row_lanes * WORD_BYTES;
        *(eight_words *)(to + (int64_t)(row * to_step + across)) =
            *(const eight_words *)(from + (int64_t)(row * from_step + across));
    }
}

/* Later warps mostly go on along the same rows, which are too many for the processor to follow. */
INLINED void fetch_along_rows(const uint8_t *first, uint64_t row_step, unsigned row_lanes)
{
    const uintptr_t ahead = (uintptr_t)first + (uintptr_t)ROWS_AHEAD * row_lanes * WORD_BYTES;
#pragma GCC unroll 2
    for (uint64_t lane = 0; lane < WARP_SIZE; lane += CACHE_LINE / WORD_BYTES)
        __builtin_prefetch(
            (const void *)(ahead + lane / row_lanes * row_step + lane % row_lanes * WORD_BYTES),
            false, 3);
}

INLINED void move_rows_of(uint32_t *words, const struct place *place, unsigned row_lanes,
                          bool stores)
{
    uint8_t *memory = place->bytes + place->touch.first;
    const uint64_t row_step = place->touch.row_step;
    const uint64_t row_bytes = (uint64_t)row_lanes * WORD_BYTES;
    if (!place->scratch)
        fetch_along_rows(memory, row_step, row_lanes);
    if (stores)
        copy_rows(memory, row_step, (uint8_t *)words, row_bytes, row_lanes);
    else
        copy_rows((uint8_t *)words, row_bytes, memory, row_step, row_lanes);
}

/* Moves a word for each lane between a register and adjacent places, in rows that fill a vector. */
INLINED void move_rows(uint32_t *words, const struct place *place, bool stores)
{
    const uint32_t shift = place->touch.row_shift;
    if (shift == 5)
        move_rows_of(words, place, WARP_SIZE, stores);
    else if (shift == 4)
        move_rows_of(words, place, WARP_SIZE / 2, stores);
    else
        move_rows_of(words, place, WARP_SIZE / 4, stores);
}

INLINED bool lies_in_rows(const struct touch *touch)
{
    return !touch->offsets && touch->step == WORD_BYTES && touch->row_shift >= NARROWEST_ROW_SHIFT;
}

/* Whether a load or a store uses all its bytes, which the quick paths need. */
static inline bool is_whole_access(const struct instruction *in)
{
    return !in->access.used_from && in->mode.bits >= 8 && in->operands[0].bits >= 32 &&
           in->access.used_to == type_bytes(in->mode.type) * in->count;
}

static inline bool is_word_access(const struct instruction *in)
{
    return in->count == 1 && in->access.used_to == WORD_BYTES;
}

static inline bool is_global_access(const struct instruction *in)
{
    return in->access.space == PTX_GLOBAL && in->operands[0].bits == 64;
}
