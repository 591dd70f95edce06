/* Quick paths for stores of known bytes. */
#include "replayer/cpu/ptx/quick/rows.h"

INLINED void know_span(const struct frame *frame, uint8_t *known, uint64_t from, uint64_t size)
{
    if ((from | size) % 64 == 0) {
        for (uint64_t at = 0; at < size; at += 64)
            store_bytes(known + (from + at) / 8, 8, UINT64_MAX);
        return;
    }
    for (uint64_t at = from, end = from + size; at < end; at = (at | 7) + 1) {
        unsigned count = end - at < 8 ? (unsigned)(end - at) : 8;
        uint8_t bits = (uint8_t)(low_bits(count) << at % 8);
        machine_change_known(frame->machine, &known[at / 8], bits, bits);
    }
}

INLINED void scatter_elements(const struct place *place, const uint64_t *offsets, unsigned from,
                              unsigned size, const uint64_t *values)
{
    uint8_t *bytes = place->bytes + from;
    EACH_LANE(lane, place->touch.lanes)
        store_bytes(bytes + offsets[lane], size, values[lane]);
}

static void scatter(const struct place *place, const uint64_t *offsets, unsigned from,
                    unsigned size, const uint64_t *values)
{
    if (size == 4)
        scatter_elements(place, offsets, from, 4, values);
    else if (size == 8)
        scatter_elements(place, offsets, from, 8, values);
    else if (size == 2)
        scatter_elements(place, offsets, from, 2, values);
    else
        scatter_elements(place, offsets, from, 1, values);
}

static void write_notes(const struct frame *frame, const struct instruction *in,
                        const struct place *place, const uint64_t *offsets, unsigned element)
{
    const struct form *form = form_of(frame, in, 1 + element);
    const unsigned size = type_bytes(in->mode.type);
    const bool sourced = form->sourced && in->keeps_source;
    struct note *notes = place->scratch->notes;
    place->scratch->is_noted |= form->origin || sourced;
    EACH_LANE(lane, place->scratch->is_noted ? place->touch.lanes : 0) {
        uint64_t offset = offsets[lane] + element * size;
        struct note note = {sourced ? sources_of(frame, in, 1 + element)[lane] : (struct source){0},
                            form->origin, (uint8_t)(offset % 8), (uint8_t)size};
        notes[offset / 4] = notes[(offset + size - 1) / 4] = note;
    }
}

static void store_elements(struct frame *frame, const struct instruction *in,
                           const struct place *place)
{
    const struct touch *touch = &place->touch;
    const unsigned size = type_bytes(in->mode.type);
    struct lanes rooms[2];
    const uint64_t *offsets = offsets_of(frame, place, rooms[0].of);
    for (unsigned i = 0; i < in->count; i++) {
        scatter(place, offsets, i * size, size, wide_of(frame, in, 1 + i, &rooms[1]));
        if (place->scratch && place->known)
            write_notes(frame, in, place, offsets, i);
    }
    uint64_t low = UINT64_MAX;
    uint64_t high = 0;
    EACH_LANE(lane, touch->allocation ? touch->lanes : 0) {
        low = offsets[lane] < low ? offsets[lane] : low;
        high = offsets[lane] > high ? offsets[lane] : high;
    }
    machine_note_stored(frame->machine, touch->allocation, low, high + touch->size);
    if (!place->known)
        return;
    if (!touch->offsets && touch->lanes == ALL_LANES && touch->step == touch->size) {
        for (uint32_t row = 0; row <= frame->rows->last_row; row++)
            know_span(frame, place->known, offsets[row << touch->row_shift],
                      touch->size << touch->row_shift);
    } else if (!lanes_are_known(frame, place)) {
        EACH_LANE(lane, touch->lanes)
            know_span(frame, place->known, offsets[lane], touch->size);
    }
}

INLINED bool begin_store(struct frame *frame, const struct instruction *in, uint32_t lanes,
                         unsigned size, unsigned count, struct place *place, uint64_t *offsets)
{
    if (!find_place(frame, in, lanes, size, place, offsets))
        return false;
    for (unsigned i = 1; i <= count; i++) {
        const struct form *value = form_of(frame, in, i);
        if (lanes & ~value->set || (value->origin && !place->scratch))
            return false;
    }
    announce(frame, place, true);
    /* A watcher may have looked at the values. */
    for (unsigned i = 1; i <= count; i++) {
        if (RARELY(form_of(frame, in, i)->shape == SHAPE_SPREAD))
            frame_tighten(frame, in->operands[i]);
    }
    return true;
}

QUICK(store_any)
{
    struct place place;
    struct lanes offsets;
    if (!begin_store(frame, in, lanes, in->access.used_to, in->count, &place, offsets.of))
        return false;
    store_elements(frame, in, &place);
    return true;
}

INLINED void finish_rows(const struct frame *frame, const struct place *place)
{
    const struct touch *touch = &place->touch;
    machine_note_stored(frame->machine, touch->allocation, place->low, place->high + WORD_BYTES);
    if (!place->known || (!place->scratch && object_is_known(frame->machine, place->object, 1)))
        return;
    for (uint64_t row = 0; row <= frame->rows->last_row; row++)
        know_span(frame, place->known, touch->first + row * touch->row_step,
                  WORD_BYTES << touch->row_shift);
}

OUT_OF_LINE QUICK(store_word)
{
    struct place place;
    struct lanes offsets;
    if (!begin_store(frame, in, lanes, WORD_BYTES, 1, &place, offsets.of))
        return false;
    const struct touch *touch = &place.touch;
    const struct form *value = form_of(frame, in, 1);
    bool has_notes = place.scratch && (place.scratch->is_noted || value->origin ||
                                       (value->sourced && in->keeps_source));
    if (has_notes || lanes != ALL_LANES || !lies_in_rows(touch)) {
        store_elements(frame, in, &place);
        return true;
    }
    move_rows((uint32_t *)words_of(frame, in, 1, &offsets), &place, true);
    finish_rows(frame, &place);
    return true;
}

QUICK(store_global_word)
{
    const struct form *value = form_of(frame, in, 1);
    struct place place;
    if (value->shape != SHAPE_WORDS || value->set != ALL_LANES || value->origin ||
        frame->machine->on_touch || !may_be_rows(frame, in, lanes) || !find_rows(frame, in, &place))
        return store_word(frame, in, lanes);
    announce(frame, &place, true);
    move_rows(data_of(frame, in, 1)->words, &place, true);
    finish_rows(frame, &place);
    return true;
}

quick_function *FOR_THIS_SET(quick_store)(const struct instruction *in)
{
    if (!is_whole_access(in))
        return NULL;
    return !is_word_access(in) ? store_any : is_global_access(in) ? store_global_word : store_word;
}
