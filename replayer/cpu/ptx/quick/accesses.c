/* Quick paths for loads and stores of known bytes. */
#include "replayer/cpu/ptx/quick/places.h"

enum {
    MAX_ELEMENTS = 8,
    /* An object is searched for unknown bytes once it has been read about this densely. */
    BYTES_PER_READ = 4096,
    ROWS_AHEAD = 4,
    CACHED_BYTES = 256 << 10, /* a smaller table is likely to be in the cache anyway */
};

INLINED bool object_is_known(struct machine *machine, struct object *object, unsigned reads)
{
    if (RARELY(object->size / BYTES_PER_READ - object->reads < reads))
        object_survey(object);
    object->reads += reads;
    return object->is_known && !machine->stored_unknown;
}

static bool lanes_are_known(const struct frame *frame, const struct place *place)
{
    const struct touch *touch = &place->touch;
    struct lanes room;
    const uint64_t *offsets = offsets_of(frame, place, room.of);
    uint64_t missing = 0;
    EACH_LANE(lane, touch->lanes)
        missing |= ~load_bytes(place->known + offsets[lane] / 8, 8) >> offsets[lane] % 8;
    return !(missing & low_bits(touch->size));
}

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
            false, 2);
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
    const uint64_t sign = in->mode.sign;
    const uint32_t lanes = place->touch.lanes;
    struct lanes room;
    const uint64_t *offsets = offsets_of(frame, place, room.of);
    struct lanes values[MAX_ELEMENTS];
    struct source sources[MAX_ELEMENTS][WARP_SIZE];
    struct marks marks[MAX_ELEMENTS] = {0};
    for (unsigned i = 0; i < in->count; i++) {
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
    for (unsigned i = 0; i < in->count; i++) {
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

/* In x[indices[i]], the next warp's indices follow this one's, so its elements can be sent for. */
__attribute__((noinline)) static void
fetch_ahead(const struct frame *frame, const struct instruction *in, const struct place *place)
{
    const struct source *sources = sources_of(frame, in, 0);
    const uint64_t *offsets = place->touch.offsets;
    const uint64_t start = offsets[0] - sources[0].value * WORD_BYTES;
    const uint64_t address = (sources[WARP_SIZE - 1].place >> 8) + WORD_BYTES;
    const uint64_t size = (uint64_t)WARP_SIZE * WORD_BYTES;
    if (address != (sources[0].place >> 8) + size ||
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

__attribute__((noinline)) QUICK(load_word)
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

__attribute__((noinline)) QUICK(load_rows)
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

__attribute__((noinline)) QUICK(store_word)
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

quick_function *FOR_THIS_SET(quick_access)(const struct instruction *in)
{
    bool loads = in->run == ptx_run_load;
    if ((!loads && in->run != ptx_run_store) || in->access.used_from || in->mode.bits < 8 ||
        in->access.used_to != type_bytes(in->mode.type) * in->count || in->operands[0].bits < 32)
        return NULL;
    bool is_word = in->count == 1 && in->access.used_to == WORD_BYTES;
    bool is_global = in->access.space == PTX_GLOBAL && in->operands[0].bits == 64;
    if (!loads)
        return !is_word ? store_any : is_global ? store_global_word : store_word;
    if (!is_word || in->operands[1].bits != 32 || in->access.polls)
        return load_any;
    return is_global ? load_global_word : load_word;
}
