/* Quick paths for loads of known bytes. */
#include "replayer/cpu/ptx/quick/rows.h"

enum {
    MAX_ELEMENTS = 8,
    WARPS_AHEAD = 2,
    CACHED_BYTES = 256 << 10, /* a smaller table is likely to be in the cache anyway */
};

INLINED bool is_known(const struct frame *frame, const struct place *place, unsigned size)
{
    unsigned reads = place->touch.offsets ? WARP_SIZE : 1;
    if (!place->known || (!place->scratch && object_is_known(frame->machine, place->object, reads)))
        return true;
    if (!place->touch.offsets && place->high - place->low < WIDEST_SPAN &&
        span_is_known(place->known, place->low, place->high - place->low + size))
        return true;
    const struct touch *touch = &place->touch;
    if (!touch->offsets && touch->step == size && frame->rows->last_row == 1 &&
        span_is_known(place->known, touch->first, size * WARP_SIZE / 2) &&
        span_is_known(place->known, touch->first + touch->row_step, size * WARP_SIZE / 2))
        return true;
    return lanes_are_known(frame, place);
}

static void gather_words(const struct frame *frame, const struct place *place, uint32_t *out)
{
    struct lanes room;
    const uint64_t *offsets = offsets_of(frame, place, room.of);
    const uint8_t *bytes = place->bytes;
#define WORD(i) (uint32_t) load_bytes(bytes + offsets[lane + (i)], WORD_BYTES)
#pragma GCC unroll 4
    for (uint32_t lane = 0; lane < WARP_SIZE; lane += 8)
        *(eight_words *)(out + lane) =
            (eight_words){WORD(0), WORD(1), WORD(2), WORD(3), WORD(4), WORD(5), WORD(6), WORD(7)};
#undef WORD
}

static void name_sources(const struct frame *frame, const struct instruction *in,
                         const struct place *place, const uint32_t *values)
{
    struct lanes room;
    const uint64_t *offsets = offsets_of(frame, place, room.of);
    const uint64_t base = place->touch.allocation->base;
    const struct source model = source_at(0, WORD_BYTES, in->mode.type->class == CLASS_FLOAT, 0);
    struct source *sources = sources_of(frame, in, 1);
    ALL_OF(i) {
        sources[i].place = (base + offsets[i]) << 8 | model.place;
        sources[i].value = values[i];
    }
}

static void name_row_sources(const struct frame *frame, const struct instruction *in,
                             uint64_t address)
{
    const uint32_t *values = data_of(frame, in, 1)->words;
    const struct source model = source_at(0, WORD_BYTES, in->mode.type->class == CLASS_FLOAT, 0);
    struct source *sources = sources_of(frame, in, 1);
    uint64_t place = address << 8 | model.place;
    ALL_OF(i) {
        sources[i].place = place;
        sources[i].value = values[i];
        place += WORD_BYTES << 8;
    }
}

/* False if the lanes' origins differ. */
static bool track_element(struct frame *frame, const struct instruction *in,
                          const struct place *place, const uint64_t *offsets, unsigned element,
                          uint16_t *origin, struct source *sources)
{
    const unsigned size = type_bytes(in->mode.type);
    const struct region region = {.bytes = place->bytes,
                                  .notes = place->scratch ? place->scratch->notes : NULL,
                                  .allocation = place->touch.allocation};
    uint32_t first = UINT32_MAX;
    EACH_LANE(lane, place->touch.lanes) {
        struct datum datum = region_read(frame->machine, &region, offsets[lane] + element * size,
                                         size, in->mode.type->class == CLASS_FLOAT);
        first = first == UINT32_MAX ? datum.origin : first;
        if (datum.origin != first)
            return false;
        sources[lane] = datum.source;
    }
    *origin = (uint16_t)first;
    return first <= UINT16_MAX;
}

INLINED void gather_elements(const uint8_t *bytes, const uint64_t *offsets, unsigned size,
                             uint64_t *values)
{
    for (uint32_t i = 0; i < WARP_SIZE; i++)
        values[i] = load_bytes(bytes + offsets[i], size);
}

static void gather(const uint8_t *bytes, const uint64_t *offsets, unsigned size, uint64_t *values)
{
    if (size == 4)
        gather_elements(bytes, offsets, 4, values);
    else if (size == 8)
        gather_elements(bytes, offsets, 8, values);
    else if (size == 2)
        gather_elements(bytes, offsets, 2, values);
    else
        gather_elements(bytes, offsets, 1, values);
}

static bool may_hold_pointers(const struct machine *machine, const struct instruction *in,
                              const uint64_t *values)
{
    if (in->mode.bits != 64 || in->mode.type->class == CLASS_FLOAT)
        return false;
    const uint64_t lowest = machine->lowest_address;
    const uint64_t extent = machine->highest_address - lowest;
    uint64_t any = 0;
    ALL_OF(i)
        any |= values[i] - lowest <= extent;
    return any;
}

static bool load_elements(struct frame *frame, const struct instruction *in, struct place *place)
{
    const unsigned size = type_bytes(in->mode.type);
    const unsigned count = in->count;
    const uint64_t sign = in->mode.sign;
    const uint32_t lanes = place->touch.lanes;
    struct lanes room;
    const uint64_t *offsets = offsets_of(frame, place, room.of);
    struct lanes values[MAX_ELEMENTS];
    struct source sources[MAX_ELEMENTS][WARP_SIZE];
    struct marks marks[MAX_ELEMENTS] = {0};
    for (unsigned i = 0; i < count; i++) {
        gather(place->bytes + (size_t)i * size, offsets, size, values[i].of);
        if (!place->known)
            continue;
        bool is_noted = place->scratch && place->scratch->is_noted;
        marks[i].sourced = in->keeps_source && (is_noted || !place->scratch);
        if (is_noted || may_hold_pointers(frame->machine, in, values[i].of)) {
            if (!track_element(frame, in, place, offsets, i, &marks[i].origin, sources[i]))
                return false;
        } else if (marks[i].sourced) {
            uint64_t base = place->touch.allocation->base + (uint64_t)i * size;
            bool is_float = in->mode.type->class == CLASS_FLOAT;
            ALL_OF(lane)
                sources[i][lane] =
                    source_at(base + offsets[lane], size, is_float, values[i].of[lane]);
        }
    }
    announce(frame, place, false);
    EACH_LANE(lane, in->access.polls ? lanes : 0)
        warp_note_poll(frame->warp, offsets[lane], (values[0].of[lane] ^ sign) - sign);
    bool is_uniform = !place->touch.offsets && place->low == place->high;
    for (unsigned i = 0; i < count; i++) {
        ALL_OF(lane)
            values[i].of[lane] = (values[i].of[lane] ^ sign) - sign;
        FOR_THIS_SET(put_values)(frame, in, 1 + i, lanes, marks[i], values[i].of);
        if (is_uniform)
            *form_of(frame, in, 1 + i) = (struct form){.base = values[i].of[0],
                                                       .set = lanes,
                                                       .sourced = marks[i].sourced,
                                                       .origin = marks[i].origin};
        if (marks[i].sourced)
            memcpy(sources_of(frame, in, 1 + i), sources[i], sizeof sources[i]);
    }
    return true;
}

QUICK(load_any)
{
    struct place place;
    struct lanes offsets;
    return find_place(frame, in, lanes, in->access.used_to, &place, offsets.of) &&
           is_known(frame, &place, in->access.used_to) && load_elements(frame, in, &place);
}

/* In x[indices[i]], later warps' indices follow this one's, so their elements can be sent for. */
OUT_OF_LINE static void fetch_ahead(const struct frame *frame, const struct instruction *in,
                                    const struct place *place)
{
    const struct source *sources = sources_of(frame, in, 0);
    const uint64_t *offsets = place->touch.offsets;
    const uint64_t start = offsets[0] - sources[0].value * WORD_BYTES;
    const uint64_t size = (uint64_t)WARP_SIZE * WORD_BYTES;
    const uint64_t first = sources[0].place >> 8;
    const uint64_t address = first + WARPS_AHEAD * size;
    if (sources[WARP_SIZE - 1].place >> 8 != first + size - WORD_BYTES ||
        offsets[1] != start + sources[1].value * WORD_BYTES)
        return;
    const struct allocation *home = memory_at(frame->machine->memory, address);
    if (!home || !home->bytes || home->size - (address - home->base) < size)
        return;
    const uint8_t *indices = home->bytes + (address - home->base);
    const uintptr_t table = (uintptr_t)place->bytes + start;
#pragma GCC unroll 32
    for (uint64_t at = 0; at < size; at += WORD_BYTES)
        __builtin_prefetch(
            (const void *)(table + load_bytes(indices + at, WORD_BYTES) * WORD_BYTES));
}

OUT_OF_LINE QUICK(load_word)
{
    struct place place;
    struct lanes offsets;
    if (!find_place(frame, in, lanes, WORD_BYTES, &place, offsets.of) ||
        !is_known(frame, &place, WORD_BYTES))
        return false;
    if (RARELY(place.scratch && place.scratch->is_noted))
        return load_elements(frame, in, &place);
    announce(frame, &place, false);
    const struct touch *touch = &place.touch;
    if (touch->offsets && lanes == ALL_LANES && form_of(frame, in, 0)->sourced && !place.scratch &&
        place.object->size > CACHED_BYTES)
        fetch_ahead(frame, in, &place);
    struct marks marks = {.sourced = in->keeps_source && place.known && !place.scratch};
    struct form *form = mark(frame, in, 1, lanes, SHAPE_WORDS, marks);
    uint32_t *out = data_of(frame, in, 1)->words;
    if (!touch->offsets && !touch->step && touch->row_shift >= 4) {
        uint32_t upper = (uint32_t)load_bytes(place.bytes + touch->first, WORD_BYTES);
        uint32_t lower = (uint32_t)load_bytes(place.bytes + touch_offset(touch, 16), WORD_BYTES);
        ALL_OF(i)
            out[i] = i < 16 ? upper : lower;
        if (place.low == place.high) {
            form->shape = SHAPE_AFFINE;
            form->base = upper;
            form->step = form->row_step = 0;
        }
    } else if (lies_in_rows(touch)) {
        move_rows(out, &place, false);
    } else {
        gather_words(frame, &place, out);
    }
    if (marks.sourced)
        name_sources(frame, in, &place, out);
    return true;
}

OUT_OF_LINE QUICK(load_rows)
{
    struct place place;
    if (!find_rows(frame, in, &place) ||
        (place.known && !object_is_known(frame->machine, place.object, 1)))
        return load_word(frame, in, lanes);
    announce(frame, &place, false);
    struct marks marks = {.sourced = in->keeps_source && place.known};
    move_rows(data_of(frame, in, 1)->words, &place, false);
    mark(frame, in, 1, ALL_LANES, SHAPE_WORDS, marks);
    if (marks.sourced)
        name_row_sources(frame, in, place.touch.allocation->base + place.touch.first);
    return true;
}

QUICK(load_global_word)
{
    bool suits = may_be_rows(frame, in, lanes) && !(in->keeps_source && frame->rows->last_row);
    return suits ? load_rows(frame, in, lanes) : load_word(frame, in, lanes);
}

quick_function *FOR_THIS_SET(quick_load)(const struct instruction *in)
{
    if (!is_whole_access(in))
        return NULL;
    if (!is_word_access(in) || in->operands[1].bits != 32 || in->access.polls)
        return load_any;
    return is_global_access(in) ? load_global_word : load_word;
}
