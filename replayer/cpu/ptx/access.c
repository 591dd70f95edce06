/* Finds the memory that an address means, or the fault that it is. */
#include "replayer/cpu/ptx/access.h"

#include <stdio.h>

#include "replayer/cpu/ptx/checks/hooks.h"
#include "replayer/cpu/ptx/decoder.h"
#include "replayer/cpu/ptx/grid.h"
#include "replayer/cpu/ptx/share.h"

static bool in_allocations(unsigned space)
{
    return space == PTX_GLOBAL || space == PTX_CONSTANT;
}

static uint64_t doubt_key(const struct machine *machine, const struct object *object)
{
    if (object->allocation)
        return (uintptr_t)object->allocation;
    return (machine->block_number << 32 | object->base) << 1 | 1;
}

static void doubt_targets(struct warp *warp, const struct shadow *shadow, uint32_t lanes)
{
    struct machine *machine = warp->machine;
    EACH_LANE(lane, lanes) {
        uint32_t origin = shadow_origin(shadow, lane);
        const struct object *object = &machine->objects.items[origin];
        if (origin >= FIRST_OBJECT_ORIGIN && object->space != PTX_LOCAL)
            ptx_remember(&machine->doubted, doubt_key(machine, object), machine);
    }
}

void access_begin(struct access *access, struct warp *warp, const struct instruction *in,
                  bool is_write, uint32_t lanes)
{
    struct operand base = in->operands[0];
    const struct shadow *shadow = frame_shadow(warp->frame, base);
    if (shadow && shadow->unknown & lanes) {
        if (is_write)
            doubt_targets(warp, shadow, shadow->unknown & lanes);
        lanes = warp_require_known(warp, in, lanes, base, "an address depends on unknown bytes");
    }
    access->warp = warp;
    access->in = in;
    access->space = in->access.space;
    access->size = type_bytes(in->mode.type) * in->count;
    access->used_from = in->access.used_from;
    access->used_to = in->access.used_to;
    access->is_write = is_write;
    access->polls = in->access.polls;
    access->read_only = in->access.read_only;
    access->quiet = false;
    access->bases = frame_values(warp->frame, base);
    access->base_shadow = shadow;
    access->displacement = in->access.offset;
    access->address_mask = base.bits == 32 ? UINT32_MAX : UINT64_MAX;
    access->waiting = lanes;
}

static bool span_holds(uint64_t low, uint64_t size, const struct access *access, uint64_t address)
{
    uint64_t first = address + access->used_from - low;
    return first < size && access->used_to - access->used_from <= size - first;
}

static bool origin_applies(const struct access *access, const struct object *object)
{
    return access->space == SPACE_GENERIC || access->space == object->space ||
           (in_allocations(access->space) && in_allocations(object->space));
}

static struct target find_target(const struct access *access, uint64_t address, uint32_t origin)
{
    struct machine *machine = access->warp->machine;
    struct target target = {.address = address};
    target.space = access->space == SPACE_GENERIC ? space_of_generic(address) : access->space;
    if (origin >= FIRST_OBJECT_ORIGIN && origin_applies(access, &machine->objects.items[origin])) {
        target.object = machine->objects.items[origin];
        target.has_object = true;
        target.space = target.object.space;
    }
    if (access->space == SPACE_GENERIC)
        target.address -= space_window(target.space);
    if (target.has_object)
        return target;

    uint64_t first = target.address + access->used_from;
    if (in_allocations(target.space)) {
        struct buffer home = memory_buffer_at(machine->memory, first);
        if ((target.has_object = home.allocation != NULL))
            target.object = (struct object){target.space,          home.base,       home.size,
                                            home.allocation->name, home.allocation, ORIGIN_NONE,
                                            .tensor = home.tensor};
    } else if (machine->checked) {
        origin = machine_origin_at(machine, access->warp->frame, target.space, first);
        target.object = machine->objects.items[origin];
        target.has_object = origin != ORIGIN_NONE;
    }
    return target;
}

void access_report(const struct access *access, uint32_t lane, const struct target *target,
                   struct source source, enum ptx_outcome outcome)
{
    const char *how = outcome == PTX_MISALIGNED       ? "is misaligned"
                      : outcome == PTX_USE_AFTER_FREE ? "is in freed memory"
                                                      : "is out of bounds";
    bool whole = outcome == PTX_MISALIGNED;
    uint64_t address = target->address + (whole ? 0 : access->used_from);
    uint32_t size = whole ? access->size : access->used_to - access->used_from;
    struct ptx_result *result =
        warp_report(access->warp, access->in, lane, outcome, "a %u-byte %s %s at 0x%llx %s", size,
                    ptx_space_names[target->space], access->is_write ? "write" : "read",
                    (unsigned long long)address, how);
    if (result) {
        result->access.space = target->space;
        result->access.is_write = access->is_write;
        result->access.address = address;
        result->access.size = size;
        result->access.object_base = target->object.base;
        result->access.object_size = target->object.size;
        result->access.allocation = target->object.allocation;
        result->access.tensor = target->object.tensor;
        snprintf(result->access.object_name, sizeof result->access.object_name, "%s",
                 target->object.name ? target->object.name : "");
        ptx_report_source(result, source);
    }
    warp_halt(access->warp, 1U << lane);
}

static bool report_fault(const struct access *access, uint32_t lane, const struct target *target,
                         enum ptx_outcome outcome)
{
    if (!access->quiet)
        access_report(access, lane, target, shadow_source(access->base_shadow, lane), outcome);
    return false;
}

/* 0 for the block's own shared memory, and for an address that is in no block's. */
static uint32_t home_of(const struct machine *machine, const struct target *target)
{
    uint64_t home = shared_home(target->has_object ? target->object.base : target->address);
    bool exists = machine_cluster_size(machine) > 1 && home <= machine_cluster_size(machine);
    return target->space == PTX_SHARED && exists ? (uint32_t)home : 0;
}

/* All the memory behind the target: its allocation, or its whole space. */
static struct region backing_region(const struct access *access, const struct target *target)
{
    struct machine *machine = access->warp->machine;
    struct allocation *home = target->object.allocation;
    if (home)
        return (struct region){.low = home->base,
                               .size = home->size,
                               .bytes = home->bytes,
                               .known = home->known,
                               .allocation = home};
    if (target->space == PTX_SHARED) {
        uint32_t block = home_of(machine, target);
        struct scratch *shared =
            block ? cluster_shared_memory(machine, block - 1) : &machine->shared;
        struct region region = shared ? scratch_region(shared, false) : (struct region){0};
        region.low = shared_address_in(block, 0);
        region.is_remote = shared != &machine->shared;
        return region;
    }
    if (target->space == PTX_LOCAL)
        return scratch_region(&access->warp->local, true);
    if (target->space == PTX_PARAMETER && !access->is_write)
        return (struct region){.size = machine->kernel->parameters.bytes,
                               .bytes = machine->parameters};
    return (struct region){0};
}

static bool narrow_to_object(struct region *region, const struct object *object)
{
    region->start = object->base - region->low;
    if (region->start > region->size || object->size > region->size - region->start)
        return false;
    region->low = object->base;
    region->size = object->size;
    return true;
}

static bool is_untrusted(const struct access *access, const struct target *target)
{
    const struct machine *machine = access->warp->machine;
    if (!machine->checked || !machine->some_halted || access->read_only ||
        (target->space != PTX_GLOBAL && target->space != PTX_SHARED))
        return false;
    return access->polls || machine->block_spoiled ||
           map_get(&machine->doubted, doubt_key(machine, &target->object));
}

/* A pointer to the start of one allocation may really be the end of the one before. */
static void consider_previous(const struct access *access, uint32_t lane, struct target *target)
{
    const struct object *previous = &access->warp->machine->objects.items[target->object.before];
    if (!span_holds(previous->base, previous->size, access, target->address))
        return;
    warp_report(access->warp, access->in, lane, PTX_UNDECIDED,
                "a pointer to 0x%llx is both the end of one allocation and the start of the next; "
                "an access at 0x%llx is valid only if it came from the first",
                (unsigned long long)target->object.base, (unsigned long long)target->address);
    target->object = *previous;
}

/* An aligned vector load that starts in a tensor may end in its padding; kernels rely on that. */
static void allow_vector_tail(const struct access *access, struct object *object)
{
    if (access->is_write || !access->in || access->in->count < 2)
        return;
    uint64_t rounded = (object->size + access->size - 1) / access->size * access->size;
    if (rounded <= object->tensor->block_size)
        object->size = rounded;
}

/*
 * An atomic on one or two bytes is made of a load and an atomic on their whole word, and leaves
 * the rest as it was. It compares that rest with itself, so any value will do for the padding.
 */
static void allow_word_tail(const struct access *access, uint64_t address, struct object *object)
{
    uint64_t end = object->base + object->size;
    uint64_t spare = address + WORD_BYTES - end;
    if (access->size != WORD_BYTES || (access->is_write && access->in->run != ptx_run_atomic) ||
        address % WORD_BYTES || spare - 1 >= WORD_BYTES - 1 || object->allocation->freed ||
        object->size + spare > object->tensor->block_size ||
        machine_needs_order(access->warp->machine))
        return;
    allocation_set_known(object->allocation, end - object->allocation->base, spare, true);
    object->size += spare;
}

/* Widens the bounds for a read that ends in the padding; see overreads.c. */
static bool allow_overread(const struct access *access, uint64_t address, struct object *object)
{
    if (access->is_write || access->quiet ||
        span_holds(object->base, object->size, access, address) ||
        !span_holds(object->base, object->tensor->block_size, access, address))
        return false;
    object->size = object->tensor->block_size;
    return true;
}

static bool find_region(struct access *access, uint32_t lane, uint64_t address, uint32_t origin)
{
    struct target target = find_target(access, address, origin);
    if (target.object.before)
        consider_previous(access, lane, &target);
    struct region region = backing_region(access, &target);
    if (region.is_remote && !region.bytes) {
        if (!access->quiet)
            warp_give_up(access->warp, access->in, 1U << lane, PTX_TRAP,
                         "the kernel used the shared memory of a block that had exited");
        return false;
    }
    struct object bounds = target.object;
    if (bounds.tensor) {
        allow_vector_tail(access, &bounds);
        allow_word_tail(access, target.address, &bounds);
    }
    bool overreads = bounds.tensor && allow_overread(access, target.address, &bounds);
    bool located =
        target.has_object ? narrow_to_object(&region, &bounds) : !access->warp->machine->checked;
    if (!located || !span_holds(region.low, region.size, access, target.address))
        return report_fault(access, lane, &target, PTX_OUT_OF_BOUNDS);
    if ((region.allocation && region.allocation->freed) ||
        (bounds.tensor && bounds.tensor->state == BLOCK_FREED))
        return report_fault(access, lane, &target, PTX_USE_AFTER_FREE);
    if (address & (access->size - 1))
        return report_fault(access, lane, &target, PTX_MISALIGNED);
    region.low += address - target.address;
    region.untrusted = overreads || is_untrusted(access, &target);
    access->region = region;
    access->found_space = target.space;
    access->lane_is_alone = overreads;
    if (overreads)
        access_note_overread(access, lane, &target);
    return true;
}

/* The waiting lanes that have this origin and fit in the region. */
static uint32_t gather_group(struct access *access, uint32_t origin)
{
    const struct region region = access->region;
    const uint64_t *bases = access->bases;
    const struct shadow *shadow = access->base_shadow;
    const uint64_t displacement = access->displacement;
    const uint64_t address_mask = access->address_mask;
    const uint64_t misalignment = access->size - 1;
    const uint64_t lowest = region.low - access->used_from;
    const uint64_t room = region.size - (access->used_to - access->used_from);
    uint32_t group = access->waiting & (access->lane_is_alone ? 0 - access->waiting : ALL_LANES);
    EACH_LANE(lane, group) {
        uint64_t address = (bases[lane] + displacement) & address_mask;
        if (address - lowest > room || address & misalignment ||
            shadow_origin(shadow, lane) != origin)
            group &= ~(1U << lane);
        access->offsets[lane] =
            address - region.low + region.start + (uint64_t)lane * region.stride;
    }
    return group;
}

static void announce(const struct access *access)
{
    const struct region *region = &access->region;
    uint64_t offsets[WARP_SIZE];
    EACH_LANE(lane, access->group)
        offsets[lane] = access->offsets[lane] + access->used_from;
    struct touch touch = {.in = access->in,
                          .space = access->found_space,
                          .allocation = region->allocation,
                          .lanes = access->group,
                          .size = access->used_to - access->used_from,
                          .is_write = access->is_write,
                          .offsets = offsets};
    struct machine *machine = access->warp->machine;
    if (machine->share && region->allocation &&
        (access->is_write || (access->in && access->in->access.polls) ||
         ledger_lists(machine->share->ledger, region->low, region->size)))
        share_note(machine, &touch, region->low, region->size);
    if (machine->on_touch && !access->quiet)
        machine->on_touch(access->warp, &touch);
}

bool access_next_group(struct access *access)
{
    for (; access->waiting; access->waiting &= access->waiting - 1) {
        uint32_t lane = (uint32_t)__builtin_ctz(access->waiting);
        uint64_t address = (access->bases[lane] + access->displacement) & access->address_mask;
        uint32_t origin = shadow_origin(access->base_shadow, lane);
        if (find_region(access, lane, address, origin)) {
            access->group = gather_group(access, origin);
            access->waiting &= ~access->group;
            if (access->region.is_remote)
                return true;
            if (access->warp->machine->on_touch || access->warp->machine->share)
                announce(access);
            if (access->warp->machine->checker &&
                (!access->is_write || access->in->order & ORDER_ATOMIC))
                checks_general_read(access);
            return true;
        }
    }
    return false;
}

bool access_peek(struct warp *warp, uint32_t lane, uint64_t address, unsigned size, uint64_t *value)
{
    uint64_t bases[WARP_SIZE];
    bases[lane] = address;
    struct access access = {.warp = warp,
                            .space = SPACE_GENERIC,
                            .size = size,
                            .used_to = size,
                            .read_only = true,
                            .quiet = true,
                            .bases = bases,
                            .address_mask = UINT64_MAX,
                            .waiting = 1U << lane};
    if (!access_next_group(&access))
        return false;
    struct datum datum =
        region_read(warp->machine, &access.region, access.offsets[lane], size, false);
    *value = datum.bits;
    return !datum.unknown;
}
