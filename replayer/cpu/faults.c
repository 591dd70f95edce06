/* Puts a kernel's fault into words: what happened, where, and where the bad value came from. */
#include <inttypes.h>
#include <stdio.h>

#include "replayer/cpu/cpu.h"
#include "replayer/cpu/ptx/checks/checks.h"

enum {
    NULL_PAGE_BYTES = 1 << 20,
    NEAR_END_BYTES = 64,
    MAX_ELEMENT_BYTES = 16,
};

/* One faulting launch. */
struct fault {
    struct cpu *cpu;
    const struct call *call;
    const struct launch *launch;
    const struct kernel_layout *layout;
    const struct ptx_result *result;
    struct finding *finding;
};

static struct buffer accessed_buffer(const struct ptx_result *result)
{
    if (!result->access.allocation)
        return (struct buffer){0};
    return (struct buffer){result->access.object_base, result->access.object_size,
                           result->outcome == PTX_USE_AFTER_FREE, result->access.allocation,
                           result->access.tensor};
}

/* ", the kernel's argument 2", when exactly one argument points into the buffer. */
static struct phrase argument_phrase(const struct fault *fault, struct buffer buffer)
{
    struct phrase phrase = {""};
    size_t matches = 0;
    for (size_t i = 0; i < fault->layout->count; i++) {
        struct kernel_parameter parameter = fault->layout->parameters[i];
        uint64_t word;
        if (parameter.size != sizeof word ||
            parameter.offset + sizeof word > fault->launch->parameter_bytes)
            continue;
        memcpy(&word, fault->launch->parameters + parameter.offset, sizeof word);
        if (buffer_holds(buffer, word, 1) && !matches++)
            snprintf(phrase.text, sizeof phrase.text, ", the kernel's argument %zu", i + 1);
    }
    return matches == 1 ? phrase : (struct phrase){""};
}

static void add_place(const struct fault *fault)
{
    const struct ptx_result *result = fault->result;
    struct finding *finding = fault->finding;
    const uint32_t *thread = result->thread;
    const uint32_t *block = result->block;
    char *place;
    if (result->place.file) {
        finding->file = must_format("%s", result->place.file);
        finding->line = result->place.line;
        place = must_format("%s:%u", basename(finding->file), finding->line);
    } else {
        place =
            must_format("PTX line %u (build with -lineinfo for the source line)", result->ptx_line);
    }
    finding_evidence(finding, "Thread (%u,%u,%u) of block (%u,%u,%u) did it, at %s.", thread[0],
                     thread[1], thread[2], block[0], block[1], block[2], place);
    free(place);
    ARRAY_PUSH(&finding->figures, (struct figure){"thread", 3, {thread[0], thread[1], thread[2]}});
    ARRAY_PUSH(&finding->figures, (struct figure){"block", 3, {block[0], block[1], block[2]}});
    finding_figure(finding, "ptx_line", result->ptx_line);
}

static struct phrase value_phrase(const struct ptx_result *result)
{
    struct phrase phrase;
    uint64_t value = result->source.value;
    unsigned size = result->source.size;
    if (result->source.is_float && (size == sizeof(float) || size == sizeof(double))) {
        struct value real = {.word = api_read_word(&value, KIND_REAL, size)};
        snprintf(phrase.text, sizeof phrase.text, "%g", value_real(&real));
    } else {
        snprintf(
            phrase.text, sizeof phrase.text, "%" PRId64,
            (int64_t)(size == sizeof(int32_t) ? api_read_word(&value, KIND_INT, size) : value));
    }
    return phrase;
}

/* Gives the call that wrote the value, or 0. */
static uint64_t add_source(const struct fault *fault, const char *what)
{
    const struct ptx_result *result = fault->result;
    struct buffer holder = memory_buffer_at(fault->cpu->memory, result->source.address);
    if (!result->source.present || !holder.allocation || !result->source.size)
        return 0;
    uint64_t element = (result->source.address - holder.base) / result->source.size;
    finding_evidence(fault->finding, "The %s came from the value %s: element %" PRIu64 " of %s%s.",
                     what, value_phrase(result).text, element,
                     cpu_buffer_phrase(fault->cpu, holder).text,
                     argument_phrase(fault, holder).text);
    finding_figure(fault->finding, "source_element", (int64_t)element);
    uint64_t writer =
        cpu_add_history(fault->cpu, fault->finding, result->source.address,
                        holder.tensor ? holder.tensor->made_after : holder.allocation->made_by,
                        fault->cpu->writes.count);
    if (writer)
        finding_figure(fault->finding, "source_call", (int64_t)writer);
    return writer;
}

static void add_object(const struct fault *fault)
{
    const struct ptx_result *result = fault->result;
    struct buffer buffer = accessed_buffer(result);
    const struct allocation *allocation = buffer.allocation;
    int64_t offset = (int64_t)(result->access.address - result->access.object_base);
    finding_figure(fault->finding, "access_bytes", result->access.size);
    finding_figure(fault->finding, "address", (int64_t)result->access.address);
    if (!result->access.object_size)
        return;
    finding_figure(fault->finding, "buffer_bytes", (int64_t)result->access.object_size);
    finding_figure(fault->finding, "offset", offset);
    if (allocation && allocation->made_by && !buffer.tensor)
        finding_figure(fault->finding, "buffer_call", (int64_t)allocation->made_by);
    if (allocation)
        cpu_add_buffer_stacks(fault->cpu, fault->finding, buffer);
    struct phrase object =
        allocation ? cpu_buffer_phrase(fault->cpu, buffer)
                   : cpu_variable_phrase(result->access.object_name, result->access.object_size,
                                         result->access.space);
    finding_evidence(fault->finding, "The access is at byte offset %" PRId64 " of %s%s.", offset,
                     object.text, allocation ? argument_phrase(fault, buffer).text : "");
}

static const char *verb_of(const struct ptx_result *result)
{
    return result->access.is_free ? "freed" : result->access.is_write ? "wrote" : "read";
}

static bool is_through_null(const struct ptx_result *result)
{
    return result->access.space == PTX_GLOBAL && result->access.address < NULL_PAGE_BYTES;
}

static char *out_of_bounds_summary(const struct fault *fault)
{
    const struct ptx_result *result = fault->result;
    uint64_t size = result->access.object_size;
    uint64_t offset = result->access.address - result->access.object_base;
    if (!size)
        return must_format("%s address 0x%" PRIx64 ", %s", verb_of(result), result->access.address,
                           is_through_null(result) ? "through a null pointer"
                                                   : "which is in no allocation");
    char *where;
    if ((int64_t)offset < 0)
        where = must_format("at an address %" PRIu64 " bytes before the start", 0 - offset);
    else if (offset > size)
        where = must_format("at an address %" PRIu64 " bytes past the end", offset - size);
    else
        where = must_format("%s the end", offset == size ? "just past" : "across");
    bool is_buffer = result->access.allocation && !result->access.allocation->name;
    char *summary = must_format("%s %s of a %" PRIu64 "-byte %s%s", verb_of(result), where, size,
                                result->access.tensor ? "tensor"
                                : is_buffer           ? "buffer"
                                                      : ptx_space_names[result->access.space],
                                is_buffer ? "" : " variable");
    free(where);
    return summary;
}

static void add_landing(const struct fault *fault)
{
    const struct ptx_result *result = fault->result;
    struct buffer landing = memory_buffer_at(fault->cpu->memory, result->access.address);
    if (!landing.allocation || landing.allocation->freed)
        return;
    bool is_in_use = landing.tensor ? landing.tensor->state == BLOCK_LIVE &&
                                          buffer_holds(landing, result->access.address, 1)
                                    : landing.allocation != result->access.allocation;
    if (is_in_use && landing.base != result->access.object_base) {
        fault->finding->stacks[STACK_NEIGHBOUR] = cpu_allocation_stack(fault->cpu, landing);
        finding_evidence(fault->finding, "It lands inside %s, so a card would not notice.",
                         cpu_buffer_phrase(fault->cpu, landing).text);
    } else if (result->access.tensor) {
        finding_evidence(fault->finding, "It stays inside memory that PyTorch's allocator holds, "
                                         "so a card would not notice.");
    }
}

/* An index that wrapped at 32 bits falls short of its element by a multiple of 2^32 elements. */
static bool add_overflow(const struct fault *fault)
{
    const struct ptx_result *result = fault->result;
    int64_t offset = (int64_t)(result->access.address - result->access.object_base);
    for (int64_t width = 1; offset < 0 && width <= MAX_ELEMENT_BYTES; width *= 2) {
        int64_t index = offset / width;
        uint64_t meant = (uint64_t)offset + ((uint64_t)width << 32);
        if (width < result->access.size || index < INT32_MIN || meant >= result->access.object_size)
            continue;
        finding_evidence(fault->finding,
                         "This looks like an overflow of a 32-bit index: %" PRId64
                         " is what %" PRIu64 " wraps to, and that element is in the buffer.",
                         index, meant / (uint64_t)width);
        finding_fix(fault->finding, "Compute the index in 64 bits, as size_t or int64_t.");
        return true;
    }
    return false;
}

static void explain_out_of_bounds(const struct fault *fault)
{
    const struct ptx_result *result = fault->result;
    struct finding *finding = fault->finding;
    finding->through_null = is_through_null(result);
    add_object(fault);
    if (result->access.space == PTX_GLOBAL)
        add_landing(fault);
    uint64_t writer = add_source(fault, "address");
    if (add_overflow(fault))
        return;
    if (writer)
        finding_fix(
            finding,
            "Correct the value that %s supplies, or check it in the kernel before it is used.",
            cpu_call_phrase(fault->cpu, writer).text);
    else if (result->access.object_size)
        finding_fix(finding, "Check the index and the bounds test on that line against the size "
                             "of the buffer and of the grid.");
    else
        finding_fix(finding, "Check that the pointer was allocated, with success, on the device.");
}

static char *misaligned_summary(const struct fault *fault)
{
    const struct ptx_result *result = fault->result;
    return must_format("%s %u bytes at 0x%" PRIx64 ", which is not a multiple of %u",
                       verb_of(result), result->access.size, result->access.address,
                       result->access.size);
}

static void explain_misaligned(const struct fault *fault)
{
    add_object(fault);
    add_source(fault, "address");
    finding_fix(fault->finding, "Align the pointer to %u bytes, or use a narrower access.",
                fault->result->access.size);
}

static char *use_after_free_summary(const struct fault *fault)
{
    return must_format("%s a buffer that had been freed", verb_of(fault->result));
}

static void explain_use_after_free(const struct fault *fault)
{
    struct buffer buffer = accessed_buffer(fault->result);
    if (buffer.allocation && fault->result->access.is_free) {
        finding_evidence(fault->finding, "It is %s.", cpu_buffer_phrase(fault->cpu, buffer).text);
        finding_fix(fault->finding, "Let only one thread free it, once.");
        return;
    }
    add_object(fault);
    if (buffer.allocation)
        finding_evidence(fault->finding, "It was freed by %s.",
                         cpu_freer_phrase(fault->cpu, buffer).text);
    finding_fix(fault->finding,
                buffer.tensor
                    ? "Keep a reference to the tensor until the launch; its data_ptr() is none."
                : buffer_is_on_kernel_heap(buffer)
                    ? "Free the buffer only after every thread has finished with it."
                    : "Free the buffer only after the last launch that uses it.");
}

static char *assertion_summary(const struct fault *fault)
{
    if (fault->result->outcome == PTX_TRAP)
        return must_format("stopped itself with a trap");
    return must_format("failed the assertion `%s`", fault->result->detail);
}

static void explain_assertion(const struct fault *fault)
{
    uint64_t writer = add_source(fault, "condition");
    struct buffer holder = memory_buffer_at(fault->cpu->memory, fault->result->source.address);
    if (fault->result->source.present && holder.allocation)
        cpu_add_buffer_stacks(fault->cpu, fault->finding, holder);
    if (writer)
        finding_fix(fault->finding, "Correct the value that %s supplies.",
                    cpu_call_phrase(fault->cpu, writer).text);
    else
        finding_fix(fault->finding, "Correct the kernel's input, or the condition on that line.");
}

static const struct rule {
    const char *read_kind, *write_kind;
    char *(*summarise)(const struct fault *fault);
    void (*explain)(const struct fault *fault);
} rules[] = {
    [PTX_OUT_OF_BOUNDS] = {"out-of-bounds-read", "out-of-bounds-write", out_of_bounds_summary,
                           explain_out_of_bounds},
    [PTX_MISALIGNED] = {"misaligned", "misaligned", misaligned_summary, explain_misaligned},
    [PTX_USE_AFTER_FREE] = {"use-after-free", "use-after-free", use_after_free_summary,
                            explain_use_after_free},
    [PTX_ASSERTION] = {"assertion", "assertion", assertion_summary, explain_assertion},
    [PTX_TRAP] = {"assertion", "assertion", assertion_summary, explain_assertion},
};

/* Whether the address could be memory that the trace does not know of, such as the host's. */
static bool rests_on_missing_memory(const struct cpu *cpu, const struct ptx_result *result)
{
    if (result->outcome == PTX_USE_AFTER_FREE)
        return cpu->lost_track && !result->access.tensor;
    return result->outcome == PTX_OUT_OF_BOUNDS && result->access.space == PTX_GLOBAL &&
           !result->access.object_size && !is_through_null(result);
}

/* For 1-based indices or a halo, hosts pass a pointer that lies before the buffer that is meant. */
static bool may_be_offset_on_purpose(const struct fault *fault)
{
    const struct ptx_result *result = fault->result;
    const struct memory *memory = fault->cpu->memory;
    const struct allocation *own = result->access.allocation;
    const struct allocation *reached =
        cpu_holder(fault->cpu, result->access.address, result->access.size);
    if (result->outcome != PTX_OUT_OF_BOUNDS || result->access.tensor || !own || own->is_arena ||
        !reached || reached->base <= own->base ||
        reached != memory_item(memory, memory_seek(memory, own->base + own->size)))
        return false;
    bool at_start = false;
    bool inside = false;
    bool near_end = false;
    for (size_t at = 0; fault->launch->parameter_bytes - at >= sizeof(uint64_t);
         at += sizeof(uint64_t)) {
        uint64_t offset =
            api_read_word(fault->launch->parameters + at, KIND_POINTER, 8) - own->base;
        at_start |= offset == 0;
        inside |= offset && offset <= own->size && own->base + offset != reached->base;
        near_end |= offset && offset < own->size && own->size - offset <= NEAR_END_BYTES;
    }
    return near_end || (inside && !at_start);
}

void cpu_report_fault(struct cpu *cpu, const struct call *call, const struct launch *launch,
                      const struct kernel_layout *layout, const struct ptx_result *result,
                      const struct ptx_checks *checks)
{
    struct replay *replay = cpu->replay;
    const struct rule *rule = &rules[result->outcome];
    const char *kind = result->access.is_write ? rule->write_kind : rule->read_kind;
    bool is_suspect = failure_suspects(&replay->failure, call->number);

    if (rests_on_missing_memory(cpu, result) && (!is_suspect || cpu->lost_track)) {
        report_unchecked(replay->report, call,
                         "kernel %s uses memory that no recorded call allocated",
                         kernel_phrase(call).text);
        return;
    }
    struct fault fault = {cpu, call, launch, layout, result, NULL};
    if (may_be_offset_on_purpose(&fault)) {
        report_unchecked(replay->report, call,
                         "kernel %s reaches one buffer through a pointer into the buffer before "
                         "it: either an overrun, or a pointer that the host moved back on purpose",
                         kernel_phrase(call).text);
        return;
    }
    if (cpu_repeated(cpu, call, kind, result->place.file ? result->place.line : 0))
        return;

    char *summary = rule->summarise(&fault);
    fault.finding = report_finding(replay->report, call, kind, CERTAINTY_PROVEN, "Kernel %s %s.",
                                   kernel_phrase(call).text, summary);
    free(summary);
    fault.finding->is_write = result->access.is_write;
    add_place(&fault);
    rule->explain(&fault);
    cpu_add_thread_count(fault.finding, checks->faulting_threads, !checks->stopped_counting);
    if (cpu_module(cpu, launch->module)->is_for_newer_card && !is_suspect) {
        fault.finding->certainty = CERTAINTY_LIKELY;
        finding_evidence(
            fault.finding,
            "The only PTX is for a newer card, and may differ from the code that ran.");
    }
    /* It may also have computed what this kernel read. */
    if (replay->report->kernels_borrowed) {
        fault.finding->certainty = CERTAINTY_LIKELY;
        finding_evidence(fault.finding, "This rests on PTX that was borrowed from another build.");
    }
}
