/* Turns each call into its footprint, and hands that to the checks. */
#include "replayer/cpu/checks/state.h"
#include "schema/imported.h"

enum {
    MAX_NOTED_RANGES = 256, /* of a kernel's writes, for tracing a bad value back */
};

/* What goes unseen may initialise memory, or wait for a stream. */
static bool sees_all_calls(const struct replay *replay)
{
    static const char *const unseen[] = {"libcufft.so", "libcusparse.so", "libcusolver.so",
                                         "libcurand.so", "libnccl.so"};
    const struct trace_process *process = replay->process;
    const char *cupti = trace_fact(process, "cupti");
    const char *taps = trace_meta(replay->trace, "taps");
    if (cupti && strcmp(cupti, "live") == 0)
        return true;
    for (size_t i = 0; i < COUNT_OF(unseen); i++) {
        if (trace_loaded(replay->trace, process, unseen[i]))
            return false;
    }
    return !trace_fact(process, "cuda_bypassed") && !trace_fact(process, "cudnn_bypassed") &&
           !trace_fact(process, "cublas_bypassed") && !(taps && strcmp(taps, "cupti") == 0);
}

void inspect_begin(struct device *device)
{
    struct cpu *cpu = (struct cpu *)device;
    /* A log has neither the job's data nor its waits. */
    if (process_is_imported(cpu->replay->process))
        return;
    cpu->inspection = must_alloc(1, sizeof *cpu->inspection);
    cpu->inspection->sees_all_calls = sees_all_calls(cpu->replay);
    cpu->inspection->order = stream_order_new();
}

void inspect_end(struct cpu *cpu)
{
    if (cpu->inspection)
        lineage_end(cpu);
}

void inspection_free(struct inspection *inspection)
{
    if (!inspection)
        return;
    stream_order_free(inspection->order);
    lineage_free(inspection->lineage);
    ARRAY_FREE(&inspection->unset_stories);
    free(inspection);
}

void inspect_forget(struct cpu *cpu)
{
    if (!cpu->inspection)
        return;
    stream_order_free(cpu->inspection->order);
    cpu->inspection->order = stream_order_new();
    lineage_follow_unseen(cpu);
}

/* It may tell the host that its stream has got so far. */
void inspect_host_function(struct device *device, struct origin origin)
{
    struct cpu *cpu = (struct cpu *)device;
    if (cpu->inspection && origin.stream)
        stream_order_finish_stream(cpu->inspection->order, origin.stream);
}

static void queue_whole(struct cpu *cpu, struct origin origin, enum work_kind kind,
                        uint64_t address, uint64_t size)
{
    struct work work = {.origin = origin, .kind = kind};
    footprint_add(&work.footprint, FOOTPRINT_WRITE, address, size);
    stream_order_queue(cpu, &work);
}

static void leave_unset(struct cpu *cpu, uint64_t address, uint64_t size)
{
    struct allocation *allocation = cpu_holder(cpu, address, size);
    lineage_drop(cpu, address, size);
    if (allocation && allocation->kind == ALLOCATION_DEVICE && cpu->inspection->sees_all_calls)
        allocation_mark_unset(allocation, address - allocation->base, size, 0);
}

void inspect_allocation(struct cpu *cpu, struct origin origin, uint64_t address, uint64_t size)
{
    if (!cpu->inspection)
        return;
    leave_unset(cpu, address, size);
    if (origin.call->row->flags & API_ASYNC)
        queue_whole(cpu, origin, WORK_ALLOCATION, address, size);
}

void inspect_release(struct cpu *cpu, struct origin origin, uint64_t address, uint64_t size)
{
    if (!cpu->inspection)
        return;
    const struct allocation *allocation = cpu_holder(cpu, address, size);
    lineage_note_freed(cpu, address, size);
    if (origin.call->row->flags & API_ASYNC) {
        queue_whole(cpu, origin, WORK_FREE, address, size);
    } else if (origin.call->row->action != ACTION_ALLOCATE && allocation) {
        stream_order_finish_card(cpu->inspection->order, origin.card);
        stream_order_finish_card(cpu->inspection->order, allocation->card);
    }
}

/* make_graphed_callables warms up on empty tensors, and throws the results away. */
static bool is_for_warming_up(const struct cpu *cpu, const struct tensor_block *block)
{
    const struct trace_frame *frame = stack_find(cpu->replay->process, block->made_at);
    /* Without stacks, any tensor of a job that captures may be one of them. */
    if (!frame || (!frame->file[0] && !frame->is_native))
        return cpu->replay->has_captures;
    return strstr(frame->file, "torch/cuda/graphs.py");
}

/* What the block's last tensor left in it is of no more use to this one than fresh memory. */
void inspect_tensor_made(struct cpu *cpu, const struct tensor_block *block)
{
    struct allocation *allocation = cpu_holder(cpu, block->base, block->block_size);
    if (!cpu->inspection || !allocation)
        return;
    lineage_drop(cpu, block->base, block->block_size);
    if (!cpu->inspection->sees_all_calls || allocation->kind != ALLOCATION_DEVICE)
        return;
    allocation_set_known(allocation, block->base - allocation->base, block->block_size, false);
    if (is_for_warming_up(cpu, block))
        ranges_cut(&allocation->unset, block->base - allocation->base, block->block_size);
    else
        leave_unset(cpu, block->base, block->block_size);
}

void inspect_tensor_freed(struct cpu *cpu, const struct tensor_block *block)
{
    if (cpu->inspection)
        lineage_note_freed(cpu, block->base, block->block_size);
}

static void add_lines(struct footprint *footprint, unsigned use, uint64_t address,
                      const struct lines *lines, uint64_t pitch)
{
    uint64_t line = 0;
    for (; address && line < lines->count && line < MAX_FOOTPRINT_RANGES && pitch > lines->width;
         line++)
        footprint_add(footprint, use, address + line * pitch, lines->width);
    if (address && line < lines->count)
        (line ? footprint_add_roughly : footprint_add)(footprint, use, address + line * pitch,
                                                       lines_extent(lines, pitch) - line * pitch);
}

static bool is_host_memory(const struct cpu *cpu, uint64_t address)
{
    const struct allocation *allocation = cpu_holder(cpu, address, 1);
    return !allocation || allocation->kind == ALLOCATION_HOST_VISIBLE;
}

/*
 * A small upload from pageable memory may return before it lands, but jobs rely on its landing
 * first, and it nearly always does. Fills and copies within the device do not wait.
 */
static bool host_waits(const struct cpu *cpu, const struct call *call,
                       const struct transfer_seen *transfer)
{
    if (call->row->action == ACTION_FILL)
        return !(call->row->flags & API_ASYNC) && is_host_memory(cpu, transfer->to);
    if (call->row->action != ACTION_COPY)
        return false;
    return !transfer->to ||
           (!(call->row->flags & API_ASYNC) &&
            (is_host_memory(cpu, transfer->from) || is_host_memory(cpu, transfer->to)));
}

void inspect_transfer(struct cpu *cpu, struct origin origin, const struct transfer_seen *transfer)
{
    if (!cpu->inspection)
        return;
    const struct lines *lines = &transfer->lines;
    struct work work = {.origin = origin,
                        .kind = transfer->changed_nothing ? WORK_REPEAT : WORK_ACCESS};
    add_lines(&work.footprint, FOOTPRINT_READ, transfer->from, lines, lines->from_pitch);
    add_lines(&work.footprint, FOOTPRINT_WRITE, transfer->to, lines, lines->to_pitch);
    bool to_host =
        transfer->to_host && transfer->from && origin.call->row->action != ACTION_COLLECTIVE;
    lineage_follow_transfer(cpu, &work, to_host);
    size_t findings = cpu->replay->report->findings.count;
    stream_order_queue(cpu, &work);
    if (to_host && findings == cpu->replay->report->findings.count)
        unset_check_download(cpu, origin.call, transfer);
    if (host_waits(cpu, origin.call, transfer) && origin.stream)
        stream_order_finish_stream(cpu->inspection->order, origin.stream);
}

/* Replaces the spans that the device noted for the launch with the bytes that it really wrote. */
static void refine_writes(struct cpu *cpu, const struct work *work, size_t first)
{
    const struct footprint *footprint = &work->footprint;
    const ranges *plain = &footprint->exact[FOOTPRINT_WRITE];
    const ranges *careful = &footprint->exact[FOOTPRINT_WRITE | FOOTPRINT_CAREFUL];
    if (plain->count + careful->count > MAX_NOTED_RANGES ||
        work->launch->checks->unknown_stores.count || work->launch->checks->gave_up_on_races)
        return;
    cpu->writes.count = first;
    for (const ranges *set = plain; set; set = set == plain ? careful : NULL) {
        ARRAY_EACH(range, set)
            ARRAY_PUSH(&cpu->writes,
                       (struct write){WRITE_LIBRARY, work->origin.call->number, range->base,
                                      range->size, 0, graph_node_number(work->origin.call)});
    }
}

static bool may_signal_host(const struct cpu *cpu, const struct footprint *footprint)
{
    for (unsigned use = FOOTPRINT_WRITE; use < FOOTPRINT_USES; use += FOOTPRINT_CAREFUL) {
        ARRAY_EACH(range, &footprint->exact[use]) {
            if (is_host_memory(cpu, range->base) &&
                (use & FOOTPRINT_CAREFUL || range->size <= sizeof(uint64_t)))
                return true;
        }
    }
    return false;
}

bool inspect_launch(struct cpu *cpu, const struct launch_seen *seen)
{
    if (!cpu->inspection)
        return false;
    struct work work = {.origin = seen->origin, .launch = seen};
    ptx_checks_footprint(seen->checks, &work.footprint);
    size_t first = cpu->writes.count;
    while (first && cpu->writes.items[first - 1].kind == WRITE_KERNEL &&
           cpu->writes.items[first - 1].call == seen->origin.call->number &&
           cpu->writes.items[first - 1].node == graph_node_number(seen->origin.call))
        first--;
    refine_writes(cpu, &work, first);

    bool signals = may_signal_host(cpu, &work.footprint);
    lineage_follow_launch(cpu, &work);
    stream_order_queue(cpu, &work);
    if (signals && seen->origin.stream)
        stream_order_finish_stream(cpu->inspection->order, seen->origin.stream);
    bool is_accounted_for = report_concerns(cpu, seen) || report_hang(cpu, seen);
    unset_follow_launch(cpu, seen);
    return is_accounted_for;
}

void inspect_unseen_work(struct cpu *cpu, struct origin origin)
{
    if (!cpu->inspection)
        return;
    stream_order_queue(cpu, &(struct work){.origin = origin});
    lineage_follow_unseen(cpu);
}

void inspect_unseen_pointers(struct cpu *cpu, struct buffer buffer)
{
    const struct allocation *allocation = buffer.allocation;
    uint64_t offset = buffer.base - allocation->base;
    const struct range *unset = ranges_at(&allocation->unset, offset);
    if (!cpu->inspection || (unset && unset->base + unset->size >= offset + buffer.size) ||
        allocation_is_known(allocation, offset, buffer.size))
        return;
    for (size_t i = 0; i < memory_count(cpu->memory); i++)
        memory_item(cpu->memory, i)->unset.count = 0;
}

static bool is_needed_input(const struct operand *operand)
{
    return operand->use & USE_READ && !(operand->use & (USE_IGNORED | USE_PRIVATE)) &&
           !operand->is_space;
}

void inspect_inputs(struct cpu *cpu, struct origin origin, const struct operation *operation)
{
    if (!cpu->inspection)
        return;
    cpu->inspection->odd_inputs = 0;
    ARRAY_EACH(operand, &operation->operands) {
        if (!is_needed_input(operand))
            continue;
        unset_check_operand(cpu, origin.call, operand);
        cpu->inspection->odd_inputs |= operand_oddities(cpu, operand, &(uint64_t){0});
    }
}

struct operand_use {
    struct footprint *footprint;
    unsigned use;
};

static void add_span(void *context, uint64_t address, uint64_t size)
{
    const struct operand_use *adding = context;
    footprint_add(adding->footprint, adding->use, address, size);
}

void inspect_outputs(struct cpu *cpu, struct origin origin, const struct operation *operation)
{
    if (!cpu->inspection)
        return;
    struct work work = {.origin = origin};
    ARRAY_EACH(operand, &operation->operands) {
        if (operand->is_space && !operand->needed)
            continue;
        if (operand->use & USE_READ)
            operand_each_span(operand, add_span,
                              &(struct operand_use){&work.footprint, FOOTPRINT_READ});
        if (operand->use & USE_WRITE)
            operand_each_span(operand, add_span,
                              &(struct operand_use){&work.footprint, FOOTPRINT_WRITE});
    }
    lineage_follow_library(cpu, &work, operation);
    stream_order_queue(cpu, &work);
}

/* Searches time their candidates, and destroying a handle waits for the device. */
void inspect_library_waits(struct cpu *cpu, struct origin origin, const struct operation *operation)
{
    const struct api_function *row = origin.call->row;
    if (!cpu->inspection)
        return;
    if (row->flags & API_WAITS || (row->flags & API_DEVICE && row->role_positions[ROLE_GONE] >= 0))
        stream_order_finish_card(cpu->inspection->order, origin.card);
    else if (operation && operation->host_result.layout.rank && origin.stream)
        stream_order_finish_stream(cpu->inspection->order, origin.stream);
}
