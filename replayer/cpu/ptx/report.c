/* Chooses which outcome a launch reports, and stops the threads that cannot go on. */
#include <stdarg.h>
#include <stdio.h>

#include "replayer/cpu/ptx/checks/hooks.h"

/* Others may spin for ever on a thread that has halted. */
#define STEPS_AFTER_FAULT (UINT64_C(1) << 21)
#define STEPS_AFTER_HALT (UINT64_C(1) << 26)

const char *const ptx_space_names[] = {
    [PTX_GLOBAL] = "global",     [PTX_SHARED] = "shared",       [PTX_LOCAL] = "local",
    [PTX_CONSTANT] = "constant", [PTX_PARAMETER] = "parameter",
};

static bool comes_first(const struct machine *machine, enum ptx_outcome outcome, uint32_t thread)
{
    enum ptx_outcome earlier = machine->result->outcome;
    if (earlier == PTX_FINISHED)
        return true;
    if (outcome_is_fault(outcome) != outcome_is_fault(earlier))
        return outcome_is_fault(outcome);
    /* Getting stuck, or stopping in a spoiled block, often only follows from an earlier halt. */
    return outcome != PTX_STUCK && (outcome_is_fault(outcome) || !machine->block_spoiled) &&
           machine->reported_block == machine->block_number && thread < machine->reported_thread;
}

static bool is_users(struct source_line place)
{
    return place.file && !place.file->is_toolkit;
}

/* Without optimisation, toolkit functions are called rather than inlined. */
static struct ptx_place find_place(const struct frame *frame, const struct instruction *in)
{
    struct source_line place = in->place;
    for (; !is_users(place) && frame && frame->caller; frame = frame->caller) {
        if (is_users(frame->call->place))
            place = frame->call->place;
    }
    return place.file ? (struct ptx_place){place.file->path, place.line} : (struct ptx_place){0};
}

static void copy_statement(char *to, size_t size, const char *text)
{
    size_t length = 0;
    for (; *text && *text != ';' && length + 1 < size; text++) {
        if ((unsigned char)*text > ' ')
            to[length++] = *text;
        else if (length && to[length - 1] != ' ')
            to[length++] = ' ';
    }
    to[length] = '\0';
}

struct ptx_result *warp_report(struct warp *warp, const struct instruction *in, uint32_t lane,
                               enum ptx_outcome outcome, const char *format, ...)
{
    struct machine *machine = warp->machine;
    uint32_t thread = warp->first_thread + lane;
    bool counts_on =
        machine->checker && outcome_is_fault(outcome) && checks_count_fault(warp, in, outcome);
    if (!comes_first(machine, outcome, thread))
        return NULL;
    machine->reported_block = machine->block_number;
    machine->reported_thread = thread;

    struct ptx_result *result = machine->result;
    *result = (struct ptx_result){
        .outcome = outcome, .place = find_place(warp->frame, in), .ptx_line = in->ptx_line};
    for (int axis = 0; axis < 3; axis++) {
        result->block[axis] = machine->block[axis];
        result->thread[axis] = machine->thread_index[axis][thread];
    }
    copy_statement(result->instruction, sizeof result->instruction, in->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result->detail, sizeof result->detail, format, arguments);
    va_end(arguments);

    /* After a fault the block runs on, since a lower-numbered thread may have one too. */
    machine->launch_ends |= (outcome_is_fault(outcome) && !counts_on) || !machine->checked;
    machine->block_ends |= !outcome_is_fault(outcome) && !machine->checked;
    return result;
}

void ptx_report_source(struct ptx_result *result, struct source source)
{
    result->source.present = source.place != 0;
    result->source.address = source.place >> 8;
    result->source.size = (source.place & 0xff) >> 1;
    result->source.is_float = source.place & SOURCE_IS_FLOAT;
    result->source.value = source.value;
}

void machine_limit_steps(struct machine *machine)
{
    uint64_t limit = machine->step_limit;
    if (outcome_is_fault(machine->result->outcome))
        limit = machine->steps + STEPS_AFTER_FAULT;
    else if (!machine->launch->step_limit)
        limit = machine->steps + STEPS_AFTER_HALT;
    if (limit < machine->step_limit)
        machine->step_limit = limit;
}

void machine_heed_interrupt(struct machine *machine)
{
    const _Atomic bool *interrupt = machine->launch->interrupt;
    if (!interrupt || !*interrupt)
        return;
    machine->block_ends = machine->launch_ends = true;
    if (!outcome_is_fault(machine->result->outcome))
        *machine->result = (struct ptx_result){PTX_INTERRUPTED, .detail = "time ran out"};
}

void warp_halt(struct warp *warp, uint32_t lanes)
{
    warp_park(warp, lanes, warp->frame, warp->next);
    warp->ready &= ~lanes;
    warp->halted |= lanes;
    warp->machine->some_halted = true;
    machine_limit_steps(warp->machine);
}

void warp_give_up(struct warp *warp, const struct instruction *in, uint32_t lanes,
                  enum ptx_outcome outcome, const char *reason)
{
    if (outcome == PTX_UNDECIDED && warp->machine->checker)
        checks_unknown_decides(warp, in, lanes);
    warp_report(warp, in, (uint32_t)__builtin_ctz(lanes), outcome, "%s", reason);
    warp_halt(warp, lanes);
}

uint32_t warp_require_known(struct warp *warp, const struct instruction *in, uint32_t lanes,
                            struct operand operand, const char *reason)
{
    uint32_t unknown = lanes & frame_unknown_lanes(warp->frame, operand);
    if (unknown)
        warp_give_up(warp, in, unknown, PTX_UNDECIDED, reason);
    return lanes & ~unknown;
}
