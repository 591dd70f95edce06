#include "replayer/reduce/fold.h"

#include "replayer/until.h"

enum {
    /* A buffer that this few copies and fills made keeps those calls, and is not folded. */
    MAX_PLAIN_WRITERS = 2,
    MAX_TRACED_BUFFERS = 32,
    SPARE_COPY_BYTES = 4096,
};

/* Whether the step is the job's own short way to put those bytes there. */
static bool is_plain_writer(const struct flow *flow, const struct flow_step *step,
                            struct range range)
{
    uint64_t size = 0;
    EACH_ACCESS(access, flow, step)
        size = access->size > size ? access->size : size;
    return !step->is_input && !step->node_call &&
           (step->kind == STEP_FILL ||
            (step->kind == STEP_COPY && size <= 2 * range.size + SPARE_COPY_BYTES));
}

/* Adds the steps that wrote the range, if they are few and plain, and says whether it did. */
static bool keep_plain_writers(struct fold *fold, const struct flow *flow, size_t end,
                               struct range range)
{
    struct slice slice;
    slice_start(&slice, flow);
    slice.takes_whole_calls = true;
    slice_need(&slice, range.base, range.size, 0);
    slice_extend(&slice, flow, 0, end, 0);
    size_t writers = 0;
    bool are_plain = !slice.is_shallow;
    for (size_t i = 0; are_plain && i < end; i++) {
        const struct flow_step *step = &flow->steps.items[i];
        if (slice.has[i] && step->kind != STEP_ALLOCATE)
            are_plain = is_plain_writer(flow, step, range) && ++writers <= MAX_PLAIN_WRITERS;
    }
    for (size_t i = 0; are_plain && i < end; i++)
        fold->has[i] |= slice.has[i];
    slice_free(&slice);
    return are_plain;
}

/* Gives the event at which the seeds, or the operators that they are part of, begin. */
static uint32_t find_fold_event(const struct cutter *cutter, const bool *has)
{
    const struct flow *flow = &cutter->whole.flow;
    uint32_t event = event_before_call(cutter->goal->process, cutter->seeds.items[0]);
    for (size_t i = 0; i < flow->steps.count; i++) {
        if (has[i] && flow->steps.items[i].event < event)
            return flow->steps.items[i].event;
    }
    return event;
}

/* Only the buffers that the steps name, where one of them may read anywhere. */
static void want_named_buffers(struct fold *fold, const struct flow *flow, size_t first)
{
    for (size_t i = first; i < flow->steps.count; i++) {
        EACH_ACCESS(access, flow, &flow->steps.items[i]) {
            if (fold->has[i] && access->use & FLOW_READS && access->size != FLOW_EVERYTHING)
                capture_want(&fold->capture, access->address, access->size);
        }
    }
}

bool fold_open(struct fold *fold, struct cutter *cutter, struct error *error)
{
    const struct flow *flow = &cutter->whole.flow;
    struct slice slice;
    *fold = (struct fold){0};
    if (!capture_open(&fold->capture, error))
        return false;
    cutter_seed_slice(cutter, &slice);
    fold->event = find_fold_event(cutter, slice.has);
    size_t first = cutter->node_call ? cutter->guilty_step : flow_step_at(flow, fold->event);
    slice_extend(&slice, flow, first, flow->steps.count, WHOLE_DEPTH);
    fold->has = slice.has;
    bool reads_anywhere = ranges_at(&slice.needed, 0);
    fold->capture.follows_pointers =
        reads_anywhere ||
        (flow->steps.items[cutter->guilty_step].is_opaque && !goal_is_shown(cutter->goal));
    if (fold->capture.follows_pointers)
        want_named_buffers(fold, flow, first);
    for (size_t i = 0; !reads_anywhere && i < slice.needed.count; i++) {
        struct range range = slice.needed.items[i];
        bool may_keep = i < MAX_TRACED_BUFFERS &&
                        (!fold->capture.follows_pointers || range.base >= FLOW_VARIABLES);
        if (!may_keep || !keep_plain_writers(fold, flow, first, range))
            capture_want(&fold->capture, range.base, range.size);
    }
    ARRAY_FREE(&slice.needed);
    /* A node's inputs are taken part of the way through its graph's launch. */
    uint32_t until = cutter->node_call ? flow->steps.items[first].event + 1 : fold->event;
    bool ok = moment_open(&fold->moment, cutter->trace, cutter->goal->process, until, 0,
                          cutter->whole.options, error);
    if (cutter->node_call)
        flow_end_before(&fold->moment.flow, first);
    return ok;
}

void fold_close(struct fold *fold)
{
    moment_close(&fold->moment);
    capture_close(&fold->capture);
    free(fold->has);
}

struct piece_source {
    const struct capture *capture;
    const struct piece *piece;
};

static bool read_piece(void *context, uint64_t offset, uint8_t *bytes, size_t size)
{
    const struct piece_source *source = context;
    return capture_read(source->capture, source->piece, offset, bytes, size);
}

static uint64_t store_piece(struct rewrite *rewrite, const struct capture *capture,
                            const struct piece *piece)
{
    return piece->state == BYTE_KNOWN ? rewrite_new_payload(rewrite, piece->size, read_piece,
                                                            &(struct piece_source){capture, piece})
                                      : 0;
}

/* A variable has no fixed address, so it is saved by name: whole, or else as unknown. */
static void write_variable(struct rewrite *rewrite, const struct fold *fold,
                           const struct piece *first, uint64_t call)
{
    const struct flow_variable *variable = flow_variable_at(&fold->moment.flow, first->address);
    const struct piece *last = first;
    while (last < ARRAY_LAST(&fold->capture.pieces) &&
           last[1].address == last->address + last->size)
        last++;
    const uint8_t *name = (const uint8_t *)variable->name;
    rewrite_variable(rewrite,
                     (struct saved_variable){
                         .call = call,
                         .module = recorded_module(variable->module),
                         .size = last->address + last->size - first->address,
                         .payload = first == last ? store_piece(rewrite, &fold->capture, first) : 0,
                         .name = {name, name + strlen(variable->name), false},
                     });
}

void fold_write(const struct fold *fold, struct rewrite *rewrite, uint64_t call)
{
    ARRAY_EACH(piece, &fold->capture.pieces) {
        if (piece->address >= FLOW_VARIABLES && piece->address % FLOW_SLOT_BYTES == 0)
            write_variable(rewrite, fold, piece, call);
        else if (piece->address < FLOW_VARIABLES && piece->state != BYTE_UNINITIALISED)
            rewrite_input(rewrite,
                          (struct snapshot){call, piece->address, piece->size,
                                            store_piece(rewrite, &fold->capture, piece), true});
    }
}
