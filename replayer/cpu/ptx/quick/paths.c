/* Chooses and runs quick paths, and holds those that suit any instruction of their kind. */
#include <fenv.h>

#include "replayer/cpu/ptx/quick/choice.h"
#include "replayer/cpu/ptx/quick/vectors.h"

const uint64_t *FOR_THIS_SET(widen)(const struct form *form, const struct lanes *data,
                                    const struct rows *rows, struct lanes *room)
{
    const uint64_t base = form->base;
    const uint64_t step = form->step;
    const uint64_t row_step = form->row_step;
    if (form->shape == SHAPE_WORDS) {
        ALL_OF(i)
            room->of[i] = data->words[i];
    } else if (form->shape == SHAPE_WIDE) {
        copy_vectors(room, data, sizeof *room);
    } else if (form->shape == SHAPE_MASK) {
        ALL_OF(i)
            room->of[i] = ((uint32_t)base & lane_bits[i]) != 0;
    } else if (step && !rows->last_row) {
        uint64_t value = base;
        for (uint32_t i = 0; i < WARP_SIZE; i++, value += step)
            room->of[i] = value;
    } else if (step | row_step) {
        ALL_OF(i)
            room->of[i] = base + step * rows->column[i] + row_step * rows->row[i];
    } else {
        ALL_OF(i)
            room->of[i] = base;
    }
    return room->of;
}

static void select_sources(struct frame *frame, const struct instruction *in)
{
    uint32_t firsts = mask_of(frame, in, 3);
    bool is_truth_value = !in->operands[1].is_register && !in->operands[2].is_register;
    for (uint32_t lane = 0; lane < WARP_SIZE; lane++) {
        unsigned from = is_truth_value ? 3 : 2 - (firsts >> lane & 1);
        sources_of(frame, in, 0)[lane] = form_of(frame, in, from)->sourced
                                             ? sources_of(frame, in, from)[lane]
                                             : (struct source){0};
    }
}

/* As in flow.c. */
bool FOR_THIS_SET(pass_sources)(struct frame *frame, const struct instruction *in)
{
    if (in->mode.type->class == CLASS_FLOAT)
        return false;
    if (in->flow == FLOW_SELECT) {
        select_sources(frame, in);
        return true;
    }
    const struct source *inputs[MAX_INPUTS];
    unsigned count = 0;
    for (unsigned i = 1; i <= MAX_INPUTS; i++) {
        if (form_of(frame, in, i)->sourced)
            inputs[count++] = sources_of(frame, in, i);
    }
    struct source *out = sources_of(frame, in, 0);
    if (count == 1) {
        copy_vectors(out, inputs[0], WARP_SIZE * sizeof *out);
        return true;
    }
    for (uint32_t lane = 0; lane < WARP_SIZE; lane++) {
        struct source best = {0};
        for (unsigned i = 0; i < count; i++) {
            if (inputs[i][lane].place && (!best.place || inputs[i][lane].value > best.value))
                best = inputs[i][lane];
        }
        out[lane] = best;
    }
    return true;
}

void FOR_THIS_SET(put_values)(struct frame *frame, const struct instruction *in, unsigned operand,
                              uint32_t lanes, struct marks marks, const uint64_t *values)
{
    unsigned bits = in->operands[operand].bits;
    enum form_shape shape = bits == 1 ? SHAPE_MASK : bits <= 32 ? SHAPE_WORDS : SHAPE_WIDE;
    struct form *form = mark(frame, in, operand, lanes, shape, marks);
    struct lanes *data = data_of(frame, in, operand);
    if (shape == SHAPE_MASK) {
        uint32_t mask = 0;
        ALL_OF(i)
            mask |= (0 - ((uint32_t)values[i] & 1)) & lane_bits[i];
        form->base = mask;
    } else if (shape == SHAPE_WORDS) {
        ALL_OF(i)
            data->words[i] = (uint32_t)values[i];
    } else {
        ALL_OF(i)
            data->of[i] = values[i];
    }
}

QUICK(any_arithmetic)
{
    struct marks marks;
    if (!begin(frame, in, lanes, MAX_INPUTS, in->flow, &marks))
        return false;
    uint64_t bases[MAX_INPUTS];
    bool is_watched = frame->machine->on_non_finite && in->operands[0].bits > 1 &&
                      in->mode.result_type->class == CLASS_FLOAT;
    bool is_uniform = !is_watched;
    for (unsigned i = 0; i < MAX_INPUTS; i++) {
        is_uniform &= form_is_uniform(form_of(frame, in, 1 + i));
        bases[i] = form_of(frame, in, 1 + i)->base;
    }
    if (is_uniform) {
        uint64_t value = compute_one(in, &in->mode, bases);
        return in->operands[0].bits == 1 ? put_mask(frame, in, lanes, marks, 0 - (value & 1))
                                         : put_affine(frame, in, lanes, marks, value, 0, 0);
    }
    if (frame->rows->is_block)
        return false;
    struct lanes rooms[MAX_INPUTS];
    struct lanes result = {0};
    const uint64_t *inputs[MAX_INPUTS];
    for (unsigned i = 0; i < MAX_INPUTS; i++)
        inputs[i] = wide_of(frame, in, 1 + i, &rooms[i]);
    in->compute(&in->mode, lanes, result.of, inputs);
    if (is_watched && lanes_not_finite(in->mode.result_type, result.of) & lanes)
        return false;
    FOR_THIS_SET(put_values)(frame, in, 0, lanes, marks, result.of);
    return true;
}

QUICK(any_rounded)
{
    fesetround(host_rounding(in->mode.rounding));
    bool done = any_arithmetic(frame, in, lanes);
    fesetround(FE_TONEAREST);
    return done;
}

QUICK(thread_index)
{
    const struct warp *warp = frame->warp;
    const struct machine *machine = warp->machine;
    const struct form *form =
        &machine->thread_forms[in->special.axis][warp->first_thread / WARP_SIZE];
    if (form->shape == SHAPE_AFFINE)
        return put_affine(frame, in, lanes, (struct marks){0}, form->base, form->step,
                          form->row_step);
    const uint16_t *indices = machine->thread_index[in->special.axis] + warp->first_thread;
    uint32_t *out = put_words(frame, in, lanes, (struct marks){0});
    ALL_OF(i)
        out[i] = indices[i];
    return true;
}

QUICK(block_index)
{
    return put_affine(frame, in, lanes, (struct marks){0}, frame->machine->block[in->special.axis],
                      0, 0);
}

QUICK(lane_index)
{
    const struct rows *rows = frame->rows;
    return put_affine(frame, in, lanes, (struct marks){0}, 0, 1,
                      rows->last_row ? rows->last_column + 1 : 0);
}

QUICK(variable_address)
{
    struct machine *machine = frame->machine;
    const struct variable *variable = in->address.variable;
    uint32_t origin = machine->checked ? machine_variable_origin(machine, frame, variable) : 0;
    uint64_t address = machine_variable_address(machine, frame, variable) + in->address.offset;
    return origin <= UINT16_MAX &&
           put_affine(frame, in, lanes, (struct marks){.origin = (uint16_t)origin}, address, 0, 0);
}

static quick_function *choose(const struct instruction *in)
{
    if (in->run == ptx_run_special)
        return is_named(in, "%tid")      ? thread_index
               : is_named(in, "%ctaid")  ? block_index
               : is_named(in, "%laneid") ? lane_index
                                         : NULL;
    if (in->run == ptx_run_address)
        return variable_address;
    if (in->run == ptx_run_collective)
        return FOR_THIS_SET(quick_collective)(in);
    if (in->run == ptx_run_load)
        return FOR_THIS_SET(quick_load)(in);
    if (in->run == ptx_run_store)
        return FOR_THIS_SET(quick_store)(in);
    if (in->run != ptx_run_arithmetic && in->run != ptx_run_rounded)
        return NULL;
    quick_function *path = FOR_THIS_SET(quick_float)(in);
    if (!path && in->run == ptx_run_arithmetic)
        path = FOR_THIS_SET(quick_integer)(in);
    return path ? path : in->run == ptx_run_rounded ? any_rounded : any_arithmetic;
}

/* A result's lanes that take no part in an instruction. */
struct bystanders {
    struct form form;
    struct lanes values;
    struct source sources[WARP_SIZE];
};

static void put_back(struct frame *frame, const struct instruction *in, unsigned operand,
                     struct bystanders *old)
{
    const struct form new = *form_of(frame, in, operand);
    const uint32_t kept = old->form.set;
    if (new.origin != old->form.origin) {
        EACH_LANE(lane, kept) {
            struct datum datum = {.bits = old->values.of[lane], .origin = old->form.origin};
            datum.source = old->form.sourced ? old->sources[lane] : datum.source;
            frame_put(frame, in->operands[operand], lane, datum);
        }
        return;
    }
    struct lanes room;
    const uint64_t *values = wide_of(frame, in, operand, &room);
    ALL_OF(i)
        old->values.of[i] = kept & lane_bits[i] ? old->values.of[i] : values[i];
    struct marks marks = {new.sourced || old->form.sourced, new.origin};
    EACH_LANE(lane, marks.sourced ? kept | (new.sourced ? 0 : new.set) : 0)
        sources_of(frame, in, operand)[lane] =
            old->form.sourced && kept >> lane & 1 ? old->sources[lane] : (struct source){0};
    FOR_THIS_SET(put_values)(frame, in, operand, new.set | kept, marks, old->values.of);
}

static bool run_beside_others(struct frame *frame, const struct instruction *in, uint32_t lanes)
{
    struct bystanders olds[MAX_OPERANDS];
    const unsigned end = in->first_result + in->result_count;
    for (unsigned i = in->first_result; i < end; i++) {
        const struct form *form = form_of(frame, in, i);
        if (form->shape == SHAPE_SPREAD && !frame_tighten(frame, in->operands[i]))
            return false;
        olds[i].form = *form;
        if (!(olds[i].form.set &= frame->lanes & ~lanes))
            continue;
        FOR_THIS_SET(widen)(form, data_of(frame, in, i), frame->rows, &olds[i].values);
        if (form->sourced)
            memcpy(olds[i].sources, sources_of(frame, in, i), sizeof olds[i].sources);
    }
    if (!in->quick(frame, in, lanes))
        return false;
    for (unsigned i = in->first_result; i < end; i++) {
        if (olds[i].form.set && form_of(frame, in, i)->set == lanes)
            put_back(frame, in, i, &olds[i]);
    }
    return true;
}

static bool run(struct frame *frame, const struct instruction *in, uint32_t lanes)
{
    return lanes == frame->lanes || in->overwrites ? in->quick(frame, in, lanes)
                                                   : run_beside_others(frame, in, lanes);
}

static const struct instruction *stream(struct frame *frame, const struct instruction *in,
                                        uint32_t lanes, bool *declined)
{
    if (lanes == frame->lanes) {
        while (in->quick(frame, in, lanes)) {
            if (!(++in)->follows)
                return in;
        }
    } else {
        while (run(frame, in, lanes)) {
            if (!(++in)->follows)
                return in;
        }
    }
    *declined = true;
    return in;
}

const struct quick_paths FOR_THIS_SET(quick_paths) = {choose, stream, run};
