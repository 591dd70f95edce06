/* Moves one element between a register and memory, with what is tracked about it. */
#include "replayer/cpu/ptx/access.h"

enum {
    MAX_MANGLED_WORDS = 1 << 20,
};

static uint64_t read_unknown(const uint8_t *known, uint64_t offset, unsigned size)
{
    uint64_t missing = ~load_bytes(known + offset / 8, 2) >> offset % 8 & low_bits(size);
    uint64_t bits = 0;
    EACH_LANE(byte, (uint32_t)missing)
        bits |= UINT64_C(0xff) << 8 * byte;
    return bits;
}

static void write_known(uint8_t *known, uint64_t offset, unsigned size, uint64_t unknown)
{
    uint64_t missing = 0;
    for (unsigned byte = 0; unknown && byte < size; byte++, unknown >>= 8)
        missing |= (uint64_t)((unknown & 0xff) != 0) << byte;
    uint64_t word = load_bytes(known + offset / 8, 2);
    store_bytes(known + offset / 8, 2,
                (word | low_bits(size) << offset % 8) & ~(missing << offset % 8));
}

static void read_notes(const struct note *notes, uint64_t offset, unsigned size,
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

static bool holds_mangled(const struct machine *machine, uint64_t address)
{
    return machine->too_many_mangled ||
           (machine->mangled_words.count && map_get(&machine->mangled_words, address / 8));
}

struct datum region_read(struct machine *machine, const struct region *region, uint64_t offset,
                         unsigned size, bool is_float)
{
    struct datum datum = {.bits = load_bytes(region->bytes + offset, size)};
    if (!machine->checked)
        return datum;
    if (region->known)
        datum.unknown =
            region->untrusted ? low_bits(8 * size) : read_unknown(region->known, offset, size);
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

void region_write(struct machine *machine, const struct region *region, uint64_t offset,
                  unsigned size, const struct datum *datum)
{
    store_bytes(region->bytes + offset, size, datum->bits);
    region_note_store(region, offset, size);
    if (!region->known)
        return;
    write_known(region->known, offset, size, datum->unknown);
    if (region->notes) {
        struct note note = {datum->source, datum->origin, (uint8_t)(offset % 8), (uint8_t)size};
        region->notes[offset / 4] = region->notes[(offset + size - 1) / 4] = note;
    } else if (datum->origin || machine->mangled_words.count) {
        track_mangled(machine, region->allocation->base + offset, size, datum);
    }
}
