/* Frames and scratch memory. Both are reused, and their total is limited. */
#include "replayer/cpu/ptx/machine.h"

#define MAX_FOOTPRINT (UINT64_C(2) << 30)

enum {
    MAX_CALL_DEPTH = 1024,
};

static bool charge(struct machine *machine, uint64_t bytes)
{
    if (bytes > MAX_FOOTPRINT - machine->footprint)
        return false;
    machine->footprint += bytes;
    return true;
}

bool machine_is_nearly_full(const struct machine *machine)
{
    return machine->footprint > MAX_FOOTPRINT / 2;
}

void scratch_forget(struct scratch *scratch, size_t offset, size_t size)
{
    memset(scratch->known + offset / 8, 0, size / 8);
    if (scratch->has_known_bits)
        memset(scratch->known_bits + offset, 0, size);
}

void scratch_free(struct scratch *scratch)
{
    free(scratch->bytes);
    free(scratch->known);
    free(scratch->known_bits);
    free(scratch->notes);
    *scratch = (struct scratch){0};
}

static void spread(void *to, size_t to_size, const void *from, size_t from_size, uint32_t copies)
{
    for (size_t i = 0; from && i < copies; i++)
        memcpy((char *)to + i * to_size, (const char *)from + i * from_size, from_size);
}

bool scratch_reserve(struct machine *machine, struct scratch *scratch, uint32_t size,
                     uint32_t copies)
{
    if (size <= scratch->size)
        return true;
    size = (uint32_t)ptx_align(size + scratch->size / 2, 64);
    size_t total = (size_t)size * copies;
    size_t cost_per_byte = machine->checked ? 2 + sizeof(struct note) / 4 : 1;
    if (!charge(machine, (total - (size_t)scratch->size * copies) * cost_per_byte))
        return false;

    struct scratch larger = {.bytes = must_alloc(total, 1),
                             .size = size,
                             .is_noted = scratch->is_noted,
                             .has_known_bits = scratch->has_known_bits};
    spread(larger.bytes, size, scratch->bytes, scratch->size, copies);
    if (machine->checked) {
        larger.known = must_alloc(total / 8 + 8, 1);
        larger.known_bits = must_alloc(total, 1);
        spread(larger.known_bits, size, scratch->known_bits, scratch->size, copies);
        larger.notes = must_alloc(total / 4, sizeof *larger.notes);
        spread(larger.known, size / 8, scratch->known, scratch->size / 8, copies);
        spread(larger.notes, size / 4 * sizeof(struct note), scratch->notes,
               scratch->size / 4 * sizeof(struct note), copies);
    }
    scratch_free(scratch);
    *scratch = larger;
    return true;
}

static void make_spare(struct machine *machine, struct frame *frame)
{
    if (frame->function->is_kernel) {
        frame->next_spare = machine->spare_first_frame;
        machine->spare_first_frame = frame;
        return;
    }
    frame->next_spare = map_get(&machine->spare_frames, frame->function->number);
    ptx_remember(&machine->spare_frames, frame->function->number, frame);
}

static struct frame *take_frame(struct machine *machine, const struct function *function)
{
    struct frame *frame = machine->spare_first_frame;
    if (frame && function->is_kernel) {
        machine->spare_first_frame = frame->next_spare;
        return frame;
    }
    frame = map_remove(&machine->spare_frames, function->number);
    if (frame) {
        if (frame->next_spare)
            ptx_remember(&machine->spare_frames, function->number, frame->next_spare);
        return frame;
    }
    size_t register_bytes = sizeof(struct lanes) + (machine->checked ? sizeof(struct shadow) : 0);
    size_t form_count = function->register_count + function->constants.count;
    if (!charge(machine, sizeof *frame + function->register_count * register_bytes +
                             form_count * sizeof(struct form)))
        return NULL;
    frame = must_alloc(1, sizeof *frame);
    frame->function = function;
    frame->machine = machine;
    frame->rows = &machine->rows;
    frame->forms = must_alloc(form_count, sizeof *frame->forms);
    for (size_t i = 0; i < function->constants.count; i++)
        frame->forms[function->register_count + i] =
            form_uniform(function->constants.items[i].of[0]);
    frame->storage = must_alloc(function->register_count + 1, sizeof *frame->registers);
    frame->registers = (struct lanes *)(uintptr_t)ptx_align((uintptr_t)frame->storage, CACHE_LINE);
    if (machine->checked)
        frame->shadows = must_alloc(function->register_count, sizeof *frame->shadows);
    ARRAY_PUSH(&machine->frames, frame);
    return frame;
}

static void forget_contents(struct warp *warp, struct frame *frame)
{
    const struct function *function = frame->function;
    ARRAY_EACH(index, &function->lasting)
        frame->forms[*index] = (struct form){0};
    EACH_LANE(lane, function->frame_bytes && warp->local.known ? frame->lanes : 0)
        scratch_forget(&warp->local, (size_t)lane * warp->local.size + frame->base,
                       function->frame_bytes);
}

static void set_fixed(struct warp *warp, struct frame *frame)
{
    struct machine *machine = warp->machine;
    size_t size = frame->function->register_count * sizeof *frame->forms;
    frame->has_fixed = true;
    if (!machine->first_forms) {
        machine->first_forms = must_alloc(size, 1);
        warp->frame = frame;
        ARRAY_EACH(in, &frame->function->fixed) {
            in->run(warp, in, ALL_LANES);
            for (unsigned i = 0; i < in->result_count; i++) {
                struct operand result = in->operands[in->first_result + i];
                struct datum datum = frame_get(frame, result, 0);
                machine->first_forms[result.index] = form_uniform(datum.bits);
                machine->first_forms[result.index].origin = (uint16_t)datum.origin;
            }
        }
    }
    memcpy(frame->forms, machine->first_forms, size);
}

struct frame *frame_enter(struct warp *warp, const struct function *function, struct frame *caller,
                          uint32_t lanes)
{
    struct machine *machine = warp->machine;
    uint32_t depth = caller ? caller->depth + 1 : 0;
    uint64_t base = caller ? caller->base + caller->function->frame_bytes : SCRATCH_MARGIN;
    base = ptx_align(base, function->frame_alignment);
    uint64_t top = base + function->frame_bytes;
    if (depth > MAX_CALL_DEPTH || top > SCRATCH_MARGIN + MAX_LOCAL_BYTES)
        return NULL;
    if (function->frame_bytes &&
        !scratch_reserve(machine, &warp->local, (uint32_t)top + SCRATCH_MARGIN, WARP_SIZE))
        return NULL;
    struct frame *frame = take_frame(machine, function);
    if (!frame)
        return NULL;
    frame->caller = caller;
    frame->lanes = lanes;
    frame->depth = depth;
    frame->base = (uint32_t)base;
    frame->warp = warp;
    if (function->fixed.count && !frame->has_fixed)
        set_fixed(warp, frame);
    forget_contents(warp, frame);
    return frame;
}

void frame_leave(struct machine *machine, struct frame *frame, uint32_t lanes)
{
    frame->lanes &= ~lanes;
    if (!frame->lanes)
        make_spare(machine, frame);
}

void machine_reclaim_frames(struct machine *machine)
{
    ARRAY_EACH(frame, &machine->frames) {
        uintptr_t distance = (uintptr_t)(*frame)->warp - (uintptr_t)machine->warps;
        if ((*frame)->lanes && distance < machine->warp_count * sizeof(struct warp))
            frame_leave(machine, *frame, ALL_LANES);
    }
}

void machine_free_frames(struct machine *machine)
{
    ARRAY_EACH(frame, &machine->frames) {
        free((*frame)->storage);
        free((*frame)->forms);
        free((*frame)->shadows);
        free(*frame);
    }
    ARRAY_FREE(&machine->frames);
    map_free(&machine->spare_frames, NULL);
    free(machine->first_forms);
}
