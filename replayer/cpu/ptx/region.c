/* Moves elements between registers and memory, with what is tracked about them. */
#include "replayer/cpu/ptx/access.h"
#include "replayer/cpu/ptx/checks/hooks.h"
#include "replayer/cpu/ptx/lanewise.h"

enum {
    MAX_MANGLED_WORDS = 1 << 20,
};

INLINED uint64_t read_unknown(const uint8_t *known, uint64_t offset, unsigned size)
{
    uint64_t missing = ~load_bytes(known + offset / 8, 2) >> offset % 8 & low_bits(size);
    uint64_t bits = 0;
    EACH_LANE(byte, (uint32_t)missing)
        bits |= UINT64_C(0xff) << 8 * byte;
    return bits;
}

INLINED void write_known(const struct machine *machine, uint8_t *known, uint64_t offset,
                         unsigned size, uint64_t unknown)
{
    uint64_t missing = 0;
    for (unsigned byte = 0; unknown && byte < size; byte++, unknown >>= 8)
        missing |= (uint64_t)((unknown & 0xff) != 0) << byte;
    uint64_t changed = low_bits(size) << offset % 8;
    uint64_t bits = ~missing << offset % 8;
    for (known += offset / 8; changed; changed >>= 8, bits >>= 8)
        machine_change_known(machine, known++, (uint8_t)changed, (uint8_t)bits);
}

INLINED void read_notes(const struct note *notes, uint64_t offset, unsigned size,
                        struct datum *datum)
{
    const struct note *first = &notes[offset / 4];
    const struct note *last = &notes[(offset + size - 1) / 4];
    if (first->size == size && first->start == offset % 8 && last->size == size) {
        datum->origin = first->origin;
        datum->source = first->source;
        return;
    }
    datum->origin = first->origin || last->origin ? ORIGIN_MANGLED : ORIGIN_NONE;
    /* A struct may be stored in other pieces than it is loaded in. */
    if (first->size >= 4)
        datum->source = first->source;
}

INLINED bool holds_mangled(const struct machine *machine, uint64_t address)
{
    return machine->too_many_mangled ||
           (machine->mangled_words.count && map_get(&machine->mangled_words, address / 8));
}

INLINED struct datum read_tracked(struct machine *machine, const struct region *region,
                                  uint64_t offset, unsigned size, bool is_float)
{
    struct datum datum = {.bits = load_bytes(region->bytes + offset, size)};
    if (region->known)
        datum.unknown =
            region->untrusted ? low_bits(8 * size) : read_unknown(region->known, offset, size);
    if (datum.unknown && region->scratch && region->scratch->has_known_bits && !region->untrusted)
        datum.unknown &= ~load_bytes(region->scratch->known_bits + offset, size);
    uint64_t address = region->allocation ? region->allocation->base + offset : 0;
    if (region->notes)
        read_notes(region->notes, offset, size, &datum);
    else if (region->allocation && !is_float && holds_mangled(machine, address))
        datum.origin = ORIGIN_MANGLED;
    if (size == 8 && !is_float && !datum.origin && !datum.unknown)
        datum.origin = machine_origin_by_value(machine, datum.bits);
    /* A loaded pointer is a base, and explains no bad offset. */
    if (region->allocation && datum.origin < FIRST_OBJECT_ORIGIN)
        datum.source = source_at(address, size, is_float, datum.bits);
    return datum;
}

struct datum region_read(struct machine *machine, const struct region *region, uint64_t offset,
                         unsigned size, bool is_float)
{
    if (machine->checked)
        return read_tracked(machine, region, offset, size, is_float);
    return (struct datum){.bits = load_bytes(region->bytes + offset, size)};
}

/* A widened load may reach past its object with the bytes that it does not use. */
static void load_used_part(const struct access *access, struct operand result, unsigned from,
                           unsigned size)
{
    unsigned first = from > access->used_from ? from : access->used_from;
    unsigned end = from + size < access->used_to ? from + size : access->used_to;
    EACH_LANE(lane, access->group) {
        struct datum datum = {.unknown = UINT64_MAX};
        if (first < end) {
            unsigned shift = 8 * (first - from);
            datum = region_read(access->warp->machine, &access->region,
                                access->offsets[lane] + first, end - first, false);
            datum.bits <<= shift;
            datum.unknown = datum.unknown << shift | ~(low_bits(8 * (end - first)) << shift);
        }
        frame_put(access->warp->frame, result, lane, datum);
    }
}

INLINED void load_group(const struct access *access, struct operand result, unsigned from,
                        unsigned size)
{
    const struct region region = access->region;
    const struct mode mode = {.mask = low_bits(8 * size), .sign = access->in->mode.sign};
    uint64_t *values = frame_values(access->warp->frame, result);
    struct shadow *shadow = frame_shadow(access->warp->frame, result);
    if (!shadow) {
        EACH_LANE(lane, access->group)
            values[lane] =
                extend(&mode, load_bytes(region.bytes + (access->offsets[lane] + from), size));
        return;
    }
    struct machine *machine = access->warp->machine;
    bool is_float = access->in->mode.type->class == CLASS_FLOAT;
    uint32_t pointers = access->group;
    uint32_t sourced = access->group;
    shadow_clear(shadow, access->group);
    EACH_LANE(lane, access->group) {
        struct datum datum =
            read_tracked(machine, &region, access->offsets[lane] + from, size, is_float);
        values[lane] = extend(&mode, datum.bits);
        shadow->origins[lane] = datum.origin;
        shadow->sources[lane] = datum.source;
        pointers ^= (uint32_t)!datum.origin << lane;
        sourced ^= (uint32_t)!datum.source.place << lane;
        if (datum.unknown)
            shadow_add_unknown(shadow, lane, extend(&mode, datum.unknown), low_bits(result.bits));
    }
    shadow->pointers |= pointers;
    shadow->sourced |= sourced;
}

void access_load(const struct access *access, unsigned element)
{
    struct operand result = access->in->operands[1 + element];
    unsigned size = type_bytes(access->in->mode.type);
    unsigned from = element * size;
    if (from < access->used_from || from + size > access->used_to)
        load_used_part(access, result, from, size);
    else if (size == 4)
        load_group(access, result, from, 4);
    else
        load_group(access, result, from, size);
}

/* Global memory has no notes, so a value that would be misread by its bits is listed. */
static void track_mangled(struct machine *machine, uint64_t address, unsigned size,
                          const struct datum *datum)
{
    bool misleading = datum->origin == ORIGIN_MANGLED ||
                      (datum->origin && !machine_points_into(machine, datum->origin, datum->bits));
    if (!misleading) {
        if (size == 8)
            map_remove(&machine->mangled_words, address / 8);
    } else if (machine->mangled_words.count < MAX_MANGLED_WORDS) {
        ptx_remember(&machine->mangled_words, address / 8, machine);
    } else {
        machine->too_many_mangled = true;
    }
}

static bool splits_a_byte(uint64_t unknown, unsigned size)
{
    return ((unknown ^ unknown >> 1) & UINT64_C(0x7f7f7f7f7f7f7f7f) & low_bits(8 * size)) != 0;
}

INLINED void write_tracked(struct machine *machine, const struct region *region, uint64_t offset,
                           unsigned size, const struct datum *datum)
{
    write_known(machine, region->known, offset, size, datum->unknown);
    machine->stored_unknown |= datum->unknown && region->allocation;
    if (datum->unknown & low_bits(8 * size) && region->allocation && machine->checker)
        checks_unknown_store(machine, region->allocation, offset, size,
                             splits_a_byte(datum->unknown, size));
    if (region->notes) {
        struct scratch *scratch = region->scratch;
        if (datum->unknown && (scratch->has_known_bits |= splits_a_byte(datum->unknown, size)))
            store_bytes(scratch->known_bits + offset, size, ~datum->unknown);
        struct note note = {datum->source, datum->origin, (uint8_t)(offset % 8), (uint8_t)size};
        region->notes[offset / 4] = region->notes[(offset + size - 1) / 4] = note;
        scratch->is_noted |= datum->origin || datum->source.place;
    } else if (region->allocation && (datum->origin || machine->mangled_words.count)) {
        track_mangled(machine, region->allocation->base + offset, size, datum);
    }
}

void region_write(struct machine *machine, const struct region *region, uint64_t offset,
                  unsigned size, const struct datum *datum)
{
    store_bytes(region->bytes + offset, size, datum->bits);
    machine_note_stored(machine, region->allocation, offset, offset + size);
    if (region->known)
        write_tracked(machine, region, offset, size, datum);
}

INLINED void store_group(const struct access *access, struct operand input, unsigned from,
                         unsigned size)
{
    const struct region region = access->region;
    const uint64_t *values = frame_values(access->warp->frame, input);
    const struct shadow *shadow = frame_shadow(access->warp->frame, input);
    uint64_t lowest = UINT64_MAX;
    uint64_t highest = 0;
    EACH_LANE(lane, access->group) {
        uint64_t offset = access->offsets[lane] + from;
        lowest = offset < lowest ? offset : lowest;
        highest = offset > highest ? offset : highest;
        store_bytes(region.bytes + offset, size, values[lane]);
        if (region.known) {
            struct datum datum = shadow_get(shadow, lane);
            datum.bits = values[lane] & low_bits(8 * size);
            write_tracked(access->warp->machine, &region, offset, size, &datum);
        }
    }
    machine_note_stored(access->warp->machine, region.allocation, lowest, highest + size);
}

void access_store(const struct access *access, unsigned element)
{
    struct operand input = access->in->operands[1 + element];
    unsigned size = type_bytes(access->in->mode.type);
    if (size == 4)
        store_group(access, input, element * size, 4);
    else
        store_group(access, input, element * size, size);
}
