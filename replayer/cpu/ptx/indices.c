/*
 * Runs the index arithmetic that plan.c took from the head of a kernel. Most of it is affine over
 * a whole block, so it is done once, as for a warp with the block's shape, and then only shifted to
 * each warp's first thread. The rest is done for each warp as it starts.
 */
#include "replayer/cpu/ptx/machine.h"

/* Whether every warp is a rectangle of the block, in the rows that the machine gives it. */
static bool warps_are_rectangles(const struct machine *machine)
{
    const uint32_t *block = machine->launch->block;
    if (block[1] * block[2] == 1 || block[0] % WARP_SIZE == 0)
        return true;
    return machine->rows.last_row && (block[2] == 1 || block[0] * block[1] % WARP_SIZE == 0);
}

static bool compute_for_block(struct frame *frame, const struct index_step *step)
{
    const struct instruction *in = &step->in;
    struct form *result = &frame->forms[in->forms[0]];
    if (!step->reads_thread_index)
        return in->quick(frame, in, ALL_LANES) &&
               (result->shape == SHAPE_AFFINE || result->shape == SHAPE_MASK);
    unsigned axis = in->special.axis;
    bool varies = frame->machine->launch->block[axis] > 1;
    *result = (struct form){0, varies && axis == 0, varies && axis == 1, .set = ALL_LANES};
    return axis < 2 || !varies;
}

/* A predicate gets no steps, so that shifting leaves it as it is. */
static void keep_form(struct form *kept, const struct form *form)
{
    bool is_affine = form->shape == SHAPE_AFFINE;
    *kept = (struct form){
        form->base,  is_affine ? form->step : 0, is_affine ? form->row_step : 0, ALL_LANES,
        form->shape, .origin = form->origin};
}

/* Borrows the frame of the block's first warp. */
OUT_OF_LINE static void start_block(struct block_indices *indices, struct frame *frame)
{
    const struct machine *machine = frame->machine;
    const struct function *function = frame->function;
    const uint32_t *block = machine->launch->block;
    const bool is_worthwhile = machine->warp_count > 1 && warps_are_rectangles(machine);
    indices->rows.last_column = block[0] - 1;
    indices->rows.last_row = block[1] - 1;
    indices->rows.is_block = true;
    indices->by_warp = 0;
    indices->shifted = function->indices_read;
    frame->rows = &indices->rows;
    for (size_t i = 0; i < function->indices.count; i++) {
        const struct index_step *step = &function->indices.items[i];
        if (is_worthwhile && !(step->inputs & indices->by_warp) && compute_for_block(frame, step)) {
            keep_form(&indices->forms[i], &frame->forms[step->in.forms[0]]);
        } else {
            indices->by_warp |= 1U << i;
            indices->shifted |= step->inputs;
        }
    }
    indices->shifted &= ~indices->by_warp;
    frame->rows = &machine->rows;
}

void warp_compute_indices(struct warp *warp)
{
    struct machine *machine = warp->machine;
    struct block_indices *indices = &machine->indices;
    struct frame *frame = warp->frame;
    const struct index_step *steps = frame->function->indices.items;
    if (!warp->first_thread)
        start_block(indices, frame);
    const uint64_t column = machine->thread_index[0][warp->first_thread];
    const uint64_t row = machine->thread_index[1][warp->first_thread];
    const bool has_rows = machine->rows.last_row;
    EACH_LANE(i, indices->shifted) {
        const struct form whole = indices->forms[i];
        struct form *own = &frame->forms[steps[i].in.forms[0]];
        *own = whole;
        own->base = whole.base + column * whole.step + row * whole.row_step;
        own->row_step = has_rows ? whole.row_step : 0;
    }
    EACH_LANE(i, indices->by_warp) {
        if (!warp_run_quickly(warp, &steps[i].in, warp->live, false))
            steps[i].in.run(warp, &steps[i].in, warp->live);
    }
}
