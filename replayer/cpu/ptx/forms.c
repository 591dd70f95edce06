/* Converts registers between their compact forms and the general one. */
#include "replayer/cpu/ptx/machine.h"

void rows_set_up(struct rows *rows, uint32_t block_width)
{
    bool divides = block_width > 1 && WARP_SIZE % block_width == 0;
    rows->shift = (uint32_t)__builtin_ctz(divides ? block_width : WARP_SIZE);
    rows->last_column = (1U << rows->shift) - 1;
    rows->last_row = (WARP_SIZE - 1U) >> rows->shift;
    for (uint32_t lane = 0; lane < WARP_SIZE; lane++) {
        rows->column[lane] = lane & rows->last_column;
        rows->row[lane] = lane >> rows->shift;
    }
}

bool form_fit(struct form *form, const struct rows *rows, const uint64_t *values, uint32_t lanes,
              unsigned bits)
{
    uint32_t second_row = (rows->last_column + 1) % WARP_SIZE;
    form->shape = SHAPE_AFFINE;
    form->base = values[lanes ? __builtin_ctz(lanes) : 0];
    form->step = (lanes & 3) == 3 ? values[1] - values[0] : 0;
    form->row_step = lanes & lanes >> second_row & 1 ? values[second_row] - values[0] : 0;
    EACH_LANE(lane, lanes) {
        if ((form_lane(form, NULL, rows, lane) ^ values[lane]) & low_bits(bits))
            return false;
    }
    return true;
}

static void spread_values(const struct form *form, struct lanes *data, const struct rows *rows)
{
    if (form->shape == SHAPE_WORDS) {
        const struct lanes narrow = *data;
        for (uint32_t lane = 0; lane < WARP_SIZE; lane++)
            data->of[lane] = narrow.words[lane];
    } else if (form_is_uniform(form)) {
        for (uint32_t lane = 0; lane < WARP_SIZE; lane++)
            data->of[lane] = form->base;
    } else if (form->shape == SHAPE_AFFINE || form->shape == SHAPE_MASK) {
        for (uint32_t lane = 0; lane < WARP_SIZE; lane++)
            data->of[lane] = form_lane(form, NULL, rows, lane);
    }
}

void frame_spread(const struct frame *frame, uint32_t index)
{
    const struct form form = frame->forms[index];
    frame->forms[index] = (struct form){.shape = SHAPE_SPREAD};
    spread_values(&form, &frame->registers[index], frame->rows);
    if (!frame->shadows)
        return;
    struct shadow *shadow = &frame->shadows[index];
    shadow_clear(shadow, ALL_LANES);
    shadow->unknown = shadow->unset = ~form.set;
    EACH_LANE(lane, form.sourced ? form.set : 0)
        shadow->sourced |= (uint32_t)(shadow->sources[lane].place != 0) << lane;
    if (!form.origin)
        return;
    shadow->pointers = form.set;
    for (uint32_t lane = 0; lane < WARP_SIZE; lane++)
        shadow->origins[lane] = form.origin;
}

static bool tighten_shadow(struct form *form, struct shadow *shadow)
{
    form->set &= ~(shadow->unset & shadow->unknown);
    uint32_t pointers = shadow->pointers & form->set;
    if (shadow->unknown & form->set || (pointers && pointers != form->set))
        return false;
    uint32_t origin = pointers ? shadow->origins[__builtin_ctz(pointers)] : ORIGIN_NONE;
    EACH_LANE(lane, pointers) {
        if (shadow->origins[lane] != origin)
            return false;
    }
    form->origin = (uint16_t)origin;
    form->sourced = shadow->sourced & form->set;
    EACH_LANE(lane, form->sourced ? ~shadow->sourced : 0)
        shadow->sources[lane] = (struct source){0};
    return origin <= UINT16_MAX;
}

bool frame_tighten(const struct frame *frame, struct operand operand)
{
    if (!operand.is_register || frame->forms[operand.index].shape != SHAPE_SPREAD)
        return true;
    /* The frame's next warp needs it too, perhaps in lanes that this one lacks. */
    if (operand.is_fixed) {
        frame->forms[operand.index] = frame->machine->first_forms[operand.index];
        return true;
    }
    struct form form = {.set = operand.is_brief ? frame->warp->active : frame->lanes};
    if (frame->shadows && !tighten_shadow(&form, &frame->shadows[operand.index]))
        return false;
    struct lanes *data = &frame->registers[operand.index];
    if (operand.bits == 1) {
        form.shape = SHAPE_MASK;
        for (uint32_t lane = 0; lane < WARP_SIZE; lane++)
            form.base |= (data->of[lane] & 1) << lane;
    } else if (!form_fit(&form, frame->rows, data->of, form.set, operand.bits)) {
        form.shape = SHAPE_WIDE;
    }
    frame->forms[operand.index] = form;
    return true;
}
