#include "replayer/slice/slice.h"

#include "schema/payload.h"

enum {
    /* Past this, a write no longer cuts holes into what is needed, so a step's cost is bounded. */
    MAX_NEEDED_RANGES = 4096,
    MAX_OPERATOR_NESTING = 4,
    DEPTH_FACTOR = 8,
    MAX_COUNTED_DEPTH = 64,
};

void slice_start(struct slice *slice, const struct flow *flow)
{
    *slice = (struct slice){.has = must_alloc(flow->steps.count, sizeof *slice->has)};
}

void slice_free(struct slice *slice)
{
    free(slice->has);
    ARRAY_FREE(&slice->needed);
}

void slice_seed(struct slice *slice, const struct flow *flow, size_t step)
{
    for (int i = 0; i <= MAX_OPERATOR_NESTING; i++) {
        slice->has[step] = true;
        if (!flow->steps.items[step].within)
            return;
        step = flow->steps.items[step].within - 1;
    }
}

int compare_call_numbers(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void slice_seed_calls(struct slice *slice, const struct flow *flow, const uint64_t *calls,
                      size_t count)
{
    for (size_t i = 0; count && i < flow->steps.count; i++) {
        const struct flow_step *step = &flow->steps.items[i];
        if (!step->is_input &&
            bsearch(&step->call, calls, count, sizeof *calls, compare_call_numbers))
            slice_seed(slice, flow, i);
    }
}

/* Declares `range` as each one of the set that overlaps. The loop must not add or remove any. */
#define EACH_OVERLAP(range, set, address, bytes)                                                   \
    for (struct range *range = ranges_overlapping(set, address, bytes);                            \
         range && range < (set)->items + (set)->count && range->base < (address) + (bytes);        \
         range++)

void slice_need(struct slice *slice, uint64_t address, uint64_t size, uint64_t depth)
{
    const struct range *first = ranges_at(&slice->needed, address);
    if (!size || (first && first->word >= depth && size <= first->base + first->size - address))
        return;
    EACH_OVERLAP(range, &slice->needed, address, size)
        depth = range->word > depth ? range->word : depth;
    ranges_cut(&slice->needed, address, size);
    ranges_add(&slice->needed, (struct range){address, size, depth});
}

/* Whether the step writes what is needed, and the greatest depth that is left there. */
static bool is_needed(const struct slice *slice, const struct flow *flow,
                      const struct flow_step *step, uint64_t *depth)
{
    bool found = false;
    EACH_ACCESS(access, flow, step) {
        if (!(access->use & FLOW_WRITES))
            continue;
        EACH_OVERLAP(range, &slice->needed, access->address, access->size) {
            *depth = range->word > *depth ? range->word : *depth;
            found = true;
        }
    }
    return found;
}

static void satisfy(struct slice *slice, const struct flow_access *access)
{
    if (slice->needed.count < MAX_NEEDED_RANGES)
        ranges_cut(&slice->needed, access->address, access->size);
}

static uint64_t shallower(uint64_t depth)
{
    return depth - (depth && depth != WHOLE_DEPTH);
}

static void take_step(struct slice *slice, const struct flow *flow, const struct flow_step *step,
                      uint64_t depth)
{
    bool is_void =
        step->kind == STEP_SNAPSHOT && !step->is_input && !payload_size(flow->trace, step->payload);
    EACH_ACCESS(access, flow, step) {
        if (access->use & FLOW_REPLACES && !is_void) {
            satisfy(slice, access);
        } else if (access->use & FLOW_WRITES && step_runs_kernels(step)) {
            EACH_OVERLAP(range, &slice->needed, access->address, access->size)
                range->word = shallower(range->word);
        }
    }
    EACH_ACCESS(access, flow, step) {
        if (access->use & FLOW_READS)
            slice_need(slice, access->address, access->size, depth);
    }
    slice->kernels += step_runs_kernels(step);
}

/* Step `last` is the last of its event's. */
static void complete_call(struct slice *slice, const struct flow *flow, size_t last)
{
    const struct flow_step *steps = flow->steps.items;
    size_t first = last;
    while (first && steps[first - 1].event == steps[last].event)
        first--;
    bool is_wanted = false;
    for (size_t i = first; first < last && !is_wanted && i <= last; i++)
        is_wanted = slice->has[i] || is_needed(slice, flow, &steps[i], &(uint64_t){0});
    for (size_t i = first; is_wanted && i <= last; i++)
        slice->has[i] = true;
}

void slice_extend(struct slice *slice, const struct flow *flow, size_t first, size_t end,
                  uint64_t depth)
{
    for (size_t i = end; i-- > first;) {
        const struct flow_step *step = &flow->steps.items[i];
        uint64_t left = 0;
        if (slice->takes_whole_calls && (i + 1 == end || step[1].event != step->event))
            complete_call(slice, flow, i);
        if (slice->has[i]) {
            take_step(slice, flow, step, depth);
        } else if (!is_needed(slice, flow, step, &left)) {
            continue;
        } else if (left || !step_runs_kernels(step)) {
            slice->has[i] = true;
            take_step(slice, flow, step, step_runs_kernels(step) ? shallower(left) : left);
        } else {
            /* What it writes will be unknown, whatever came before. */
            slice->is_shallow = true;
            EACH_ACCESS(access, flow, step) {
                if (access->use & FLOW_WRITES)
                    satisfy(slice, access);
            }
        }
    }
}

uint64_t slice_next_depth(uint64_t depth)
{
    return !depth ? 1 : depth < MAX_COUNTED_DEPTH ? depth * DEPTH_FACTOR : WHOLE_DEPTH;
}
