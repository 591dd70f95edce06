/* Finds where a warp's access lands, provided that all its lanes lie well inside one object. */
#pragma once

#include "replayer/cpu/ptx/access.h"
#include "replayer/cpu/ptx/quick/vectors.h"
#include "replayer/cpu/ptx/share.h"

enum {
    BITS_AT_ONCE = 56,
    /* An object is searched for unknown bytes once it has been used about this densely. */
    BYTES_PER_USE = 4096,
    WIDEST_SPAN = 512, /* that is quicker to check whole than lane by lane */
};

struct place {
    struct touch touch;
    struct object *object; /* NULL for shared and local memory that is not checked */
    struct scratch *scratch;
    uint8_t *bytes, *known;
    uint64_t low, high; /* the least and the greatest offset, if the lanes are evenly spaced */
};

/* The part of the bytes that an access may touch. */
struct bounds {
    uint64_t address, size; /* as the instruction has them */
    uint64_t start;         /* the offset of that address */
};

INLINED struct object *find_object(struct frame *frame, const struct instruction *in,
                                   uint32_t lanes, enum ptx_space *space)
{
    struct machine *machine = frame->machine;
    const struct form *base = form_of(frame, in, 0);
    uint32_t origin = base->origin;
    if (RARELY(origin < FIRST_OBJECT_ORIGIN)) {
        uint64_t address =
            form_lane(base, data_of(frame, in, 0), frame->rows, (uint32_t)__builtin_ctz(lanes));
        address = (address + in->access.offset) & low_bits(in->operands[0].bits);
        if (*space == (enum ptx_space)SPACE_GENERIC) {
            *space = space_of_generic(address);
            address -= space_window(*space);
        }
        origin = machine_origin_holding(machine, frame, *space, address);
    }
    return origin ? &machine->objects.items[origin] : NULL;
}

/* `space` is the instruction's. Where it is a constant, most of this folds away. */
INLINED bool find_bounds(struct frame *frame, const struct instruction *in, uint32_t lanes,
                         enum ptx_space space, struct place *place, struct bounds *bounds)
{
    struct machine *machine = frame->machine;
    if (RARELY(lanes & ~form_of(frame, in, 0)->set))
        return false;
    if (RARELY(machine->some_halted) &&
        (in->access.polls || machine->block_spoiled || machine->doubted.count))
        return false;
    bool is_generic = space == (enum ptx_space)SPACE_GENERIC;
    struct object *object = place->object = find_object(frame, in, lanes, &space);
    place->touch.in = in;
    place->touch.lanes = lanes;
    if (object && is_generic)
        space = object->space;
    if (object ? object->space != space : machine->checked)
        return false;
    place->touch.space = space;
    if (space == PTX_SHARED || space == PTX_LOCAL) {
        struct scratch *scratch = space == PTX_SHARED ? &machine->shared : &frame->warp->local;
        uint64_t base = object ? object->base : 0;
        *bounds = (struct bounds){base + (is_generic ? space_window(space) : 0),
                                  object ? object->size : scratch->size, base};
        place->scratch = scratch;
        place->bytes = scratch->bytes;
        place->known = scratch->known;
        place->touch.allocation = NULL;
        return base + bounds->size <= scratch->size;
    }
    struct allocation *allocation = object ? object->allocation : NULL;
    if (!allocation || !allocation->bytes || !object->is_live || machine->mangled_words.count)
        return false;
    *bounds = (struct bounds){object->base, object->size, object->base - allocation->base};
    place->scratch = NULL;
    place->bytes = allocation->bytes;
    place->known = allocation->known;
    place->touch.allocation = allocation;
    return true;
}

INLINED bool fit_line(const struct frame *frame, const struct instruction *in,
                      const struct bounds *bounds, unsigned size, struct place *place)
{
    const struct form *base = form_of(frame, in, 0);
    if (base->shape != SHAPE_AFFINE)
        return false;
    uint64_t address = base->base + in->access.offset;
    int64_t step = (int32_t)base->step;
    int64_t row_step = (int32_t)base->row_step;
    if (in->operands[0].bits == 32)
        address = (uint32_t)address;
    else if ((uint64_t)step != base->step || (uint64_t)row_step != base->row_step)
        return false;
    uint64_t first = address - bounds->address;
    if (first >= bounds->size || (address | (uint64_t)(step | row_step)) & (size - 1))
        return false;
    struct line line = line_of(frame->rows, (int64_t)first, step, row_step);
    if (line.low < 0 || (uint64_t)line.high + size > bounds->size)
        return false;
    uint64_t stride = place->touch.space == PTX_LOCAL ? place->scratch->size : 0;
    place->touch.offsets = NULL;
    place->touch.first = bounds->start + first;
    place->touch.step = (uint64_t)step + stride;
    place->touch.row_step = (uint64_t)row_step + (stride << frame->rows->shift);
    place->touch.row_shift = frame->rows->shift;
    place->low = bounds->start + (uint64_t)line.low;
    place->high = bounds->start + (uint64_t)line.high + stride * (WARP_SIZE - 1);
    return true;
}

/* Lanes that take no part get the offset of one that does, so that all can be read. */
static bool fit_lanes(const struct frame *frame, const struct instruction *in,
                      const struct bounds *bounds, struct place *place, uint64_t *offsets)
{
    const uint32_t lanes = place->touch.lanes;
    const uint64_t size = place->touch.size;
    if (bounds->size < size)
        return false;
    struct lanes room;
    const uint64_t *bases = wide_of(frame, in, 0, &room);
    const uint64_t last = bounds->size - size;
    const uint64_t start = bounds->start;
    uint64_t shift = in->access.offset - bounds->address;
    if (lanes != ALL_LANES) {
        const uint64_t any = bases[__builtin_ctz(lanes)];
        ALL_OF(i)
            room.of[i] = lanes & lane_bits[i] ? bases[i] : any;
        bases = room.of;
    }
    if (in->operands[0].bits == 32) {
        const uint64_t displacement = in->access.offset;
        ALL_OF(i)
            room.of[i] = (uint32_t)(bases[i] + displacement);
        bases = room.of;
        shift -= displacement;
    }
    uint64_t insides = 0;
    uint64_t outside = 0;
    ALL_OF(i) {
        uint64_t inside = bases[i] + shift;
        insides |= inside;
        outside |= last - inside;
        offsets[i] = inside + start;
    }
    if (place->touch.space == PTX_LOCAL) {
        const uint32_t stride = place->scratch->size;
        ALL_OF(i)
            offsets[i] += (uint64_t)i * stride;
    }
    place->touch.offsets = offsets;
    return !((insides | outside) >> 63) && !((insides | bounds->address) & (size - 1));
}

/* `offsets` is room for the lanes' offsets, if they are uneven. */
INLINED bool find_place(struct frame *frame, const struct instruction *in, uint32_t lanes,
                        unsigned size, struct place *place, uint64_t *offsets)
{
    struct bounds bounds;
    place->touch.size = size;
    return find_bounds(frame, in, lanes, in->access.space, place, &bounds) &&
           (fit_line(frame, in, &bounds, size, place) ||
            fit_lanes(frame, in, &bounds, place, offsets));
}

/* Watchers get a copy, so that the place itself can stay in registers. */
INLINED void announce(struct frame *frame, const struct place *place, bool is_write)
{
    struct machine *machine = frame->machine;
    bool is_shared = machine->share && place->touch.allocation &&
                     (is_write || place->object->is_written || place->touch.in->access.polls);
    if (!is_shared && !machine->on_touch)
        return;
    struct touch touch = place->touch;
    touch.is_write = is_write;
    if (is_shared)
        share_note(machine, &touch, place->object->base, place->object->size);
    if (machine->on_touch)
        machine->on_touch(frame->warp, &touch);
}

INLINED const uint64_t *offsets_of(const struct frame *frame, const struct place *place,
                                   uint64_t *room)
{
    const struct touch *touch = &place->touch;
    if (touch->offsets)
        return touch->offsets;
    const struct form form = {touch->first, touch->step, touch->row_step, .shape = SHAPE_AFFINE};
    return FOR_THIS_SET(widen)(&form, NULL, frame->rows, (struct lanes *)room);
}

INLINED bool span_is_known(const uint8_t *known, uint64_t from, uint64_t size)
{
    for (; size > BITS_AT_ONCE; from += BITS_AT_ONCE, size -= BITS_AT_ONCE) {
        if (~load_bytes(known + from / 8, 8) >> from % 8 << (64 - BITS_AT_ONCE))
            return false;
    }
    return !(~load_bytes(known + from / 8, 8) >> from % 8 << (64 - size));
}

INLINED bool object_is_known(struct machine *machine, struct object *object, unsigned uses)
{
    if (RARELY(object->size / BYTES_PER_USE - object->uses < uses))
        object_survey(object);
    object->uses += uses;
    return object->is_known && !machine->stored_unknown;
}

static inline bool lanes_are_known(const struct frame *frame, const struct place *place)
{
    const struct touch *touch = &place->touch;
    struct lanes room;
    const uint64_t *offsets = offsets_of(frame, place, room.of);
    uint64_t missing = 0;
    EACH_LANE(lane, touch->lanes)
        missing |= ~load_bytes(place->known + offsets[lane] / 8, 8) >> offsets[lane] % 8;
    return !(missing & low_bits(touch->size));
}
