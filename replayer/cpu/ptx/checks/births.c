/*
 * Finds the instruction that made a NaN or an infinity which the kernel then stored. Many are made
 * and dropped again, as in 1 / (1 + exp(-x)).
 */
#include "replayer/cpu/ptx/checks/checker.h"
#include "replayer/cpu/ptx/lanewise.h"

enum {
    LOG_ENDING = 6 /* instructions */
};

struct birth {
    const struct instruction *in, *users;
    uint64_t inputs[3];
    uint32_t thread;
    oddities made;
};

struct births {
    bool came_second; /* the block had been given such a value before it made one */
    struct birth first;
    struct birth of_thread[];
};

static enum element element_of(const struct type *type)
{
    if (type->class != CLASS_FLOAT)
        return ELEMENT_NONE;
    if (type->bits == 16)
        return type->exponent_bits == ptx_types[TYPE_F16].exponent_bits ? ELEMENT_F16
                                                                        : ELEMENT_BF16;
    return type->bits == 32 ? ELEMENT_F32 : type->bits == 64 ? ELEMENT_F64 : ELEMENT_NONE;
}

static oddities oddities_in(const struct type *type, uint64_t bits)
{
    enum element element = element_of(type);
    oddities found = 0;
    for (unsigned part = 0; element && part < type->parts; part++)
        found |= oddity_of(element, bits >> part * type->bits);
    return found;
}

static bool is_infinity(const struct warp *warp, const struct instruction *in, unsigned operand,
                        uint32_t lane)
{
    return oddities_in(in->mode.type, frame_values(warp->frame, in->operands[operand])[lane]) &
           ODD_ABOVE;
}

/* The toolkit's log ends in fma(x, inf, inf) and a selection of infinity for x == 0. */
static bool ends_logarithm(const struct warp *warp, const struct instruction *in, uint32_t lane)
{
    const struct function *function = warp->frame->function;
    if (in->flow != FLOW_SELECT || in < function->code.items ||
        in >= function->code.items + function->code.count)
        return false;
    for (const struct instruction *at = in; at > function->code.items && in - at < LOG_ENDING;) {
        at--;
        if (strncmp(at->text, "fma", 3) == 0 && at->operands[2].index == at->operands[3].index &&
            (at->operands[2].is_register || is_infinity(warp, at, 2, lane)))
            return true;
    }
    return false;
}

/*
 * Whether the result is worse than the inputs. Maths functions make their NaN and their positive
 * infinity from constants. Other constants are limits or masks.
 */
static bool is_birth(const struct warp *warp, const struct instruction *in, uint32_t lane,
                     oddities result, oddities *given)
{
    if (result & ODD_ABOVE && ends_logarithm(warp, in, lane))
        return true;
    for (unsigned i = 1; i <= in->count; i++) {
        struct operand input = in->operands[i];
        oddities own =
            input.bits > 1 ? oddities_in(in->mode.type, frame_values(warp->frame, input)[lane]) : 0;
        if (!input.is_register)
            own &= in->flow == FLOW_SELECT ? ~ODD_NAN : in->count == 2 ? ODD_BELOW : ~0U;
        *given |= own;
    }
    /* The logarithm of 0 looks like a mask until its sign is changed. */
    bool was_mask = !(*given & ~ODD_BELOW) && result & ODD_ABOVE;
    return in->flow != FLOW_COPY && (result & ODD_NAN ? !(*given & ODD_NAN) : !*given || was_mask);
}

static void note_birth(struct warp *warp, const struct instruction *in, uint32_t lane,
                       oddities given, oddities made)
{
    struct births *births = warp->machine->block_watch->births;
    struct birth *own = &births->of_thread[warp->first_thread + lane];
    /* What comes of the thread's own infinity has that as its cause. */
    if (own->in && given && (made & ODD_NAN || own->made & given))
        return;
    *own = (struct birth){
        in, users_instruction(warp->frame, in), {0}, warp->first_thread + lane, made};
    for (unsigned i = 0; i < in->count && i < COUNT_OF(own->inputs); i++)
        own->inputs[i] = frame_values(warp->frame, in->operands[1 + i])[lane];
    if (!births->first.in)
        births->first = *own;
}

void checks_float_result(struct warp *warp, const struct instruction *in, uint32_t lanes,
                         const uint64_t *result)
{
    struct machine *machine = warp->machine;
    const struct type *type = in->mode.result_type;
    if (!element_of(type) || in->operands[0].bits < type->bits || in->flow == FLOW_COPY)
        return;
    lanes &= lanes_not_finite(type, result);
    for (unsigned i = 1; lanes && i <= in->count; i++)
        lanes &= ~frame_unknown_lanes(warp->frame, in->operands[i]);
    if (!lanes)
        return;
    struct block_watch *block = block_watch_of(machine);
    if (!block->births)
        block->births =
            must_alloc(1, sizeof(struct births) + machine->thread_count * sizeof(struct birth));
    EACH_LANE(lane, lanes) {
        oddities made = oddities_in(type, result[lane]);
        oddities given = 0;
        machine->checker->own.computed |= made;
        if (is_birth(warp, in, lane, made, &given))
            note_birth(warp, in, lane, given, made);
        else if (!block->births->first.in && given & ~ODD_BELOW)
            block->births->came_second = true;
    }
}

static void blame(struct machine *machine, const struct birth *birth, uint64_t address,
                  oddities stored)
{
    const struct instruction *in = birth->in;
    struct ptx_birth *found = &machine->checker->own.birth;
    *found = (struct ptx_birth){.site = site_of(machine, in, birth->users, birth->thread),
                                .instruction = in->text,
                                .address = address,
                                .stored = stored};
    if (in->mode.type->class != CLASS_FLOAT || in->mode.type->parts > 1 || in->flow == FLOW_SELECT)
        return;
    for (; found->input_count < in->count && found->input_count < COUNT_OF(found->inputs);
         found->input_count++)
        found->inputs[found->input_count] =
            real_from_bits(in->mode.type, birth->inputs[found->input_count], false);
}

void births_watch_store(struct warp *warp, const struct touch *touch)
{
    struct machine *machine = warp->machine;
    const struct births *births = machine->block_watch->births;
    const struct instruction *in = touch->in;
    if (!births->first.in || machine->checker->own.birth.site.present || !(in->order & ORDER_PLAIN))
        return;
    const struct operand *inputs = in->operands + 1 + (in->order & ORDER_ATOMIC ? in->count : 0);
    unsigned size = type_bytes(in->mode.type);
    for (size_t i = 0; i < in->count && size <= sizeof(uint64_t); i++) {
        const uint64_t *values = frame_values(warp->frame, inputs[i]);
        EACH_LANE(lane, touch->lanes & ~frame_unknown_lanes(warp->frame, inputs[i])) {
            const struct birth *own = &births->of_thread[warp->first_thread + lane];
            oddities sought = machine->checker->own.computed;
            sought &= own->in ? ~0U : births->came_second ? 0 : ~ODD_BELOW;
            struct sighting sighting;
            if (oddity_find((const uint8_t *)&values[lane], size, 0, sought, &sighting)) {
                blame(machine, own->in ? own : &births->first,
                      touch->allocation->base + touch_offset(touch, lane) + i * size +
                          sighting.address,
                      sighting.what);
                return;
            }
        }
    }
}
