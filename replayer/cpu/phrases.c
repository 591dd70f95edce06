/* What findings of every kind say alike: of buffers, their history, and repeats. */
#include <inttypes.h>
#include <stdio.h>

#include "replayer/cpu/cpu.h"

enum {
    MAX_COPY_HOPS = 8
};

struct phrase cpu_call_phrase(const struct cpu *cpu, uint64_t number)
{
    return call_phrase(cpu->replay->trace, cpu->replay->process, number);
}

struct phrase cpu_work_phrase(const struct cpu *cpu, uint64_t number, uint64_t node)
{
    return work_phrase(cpu->replay->trace, cpu->replay->process, number, node);
}

struct phrase cpu_variable_phrase(const char *name, uint64_t size, enum ptx_space space)
{
    struct phrase phrase;
    char *plain = demangled(name);
    const char *last = strrchr(plain, ':');
    if (strncmp(name, "__local_depot", strlen("__local_depot")) == 0)
        snprintf(phrase.text, sizeof phrase.text, "its %" PRIu64 " bytes of local arrays", size);
    else
        snprintf(phrase.text, sizeof phrase.text, "the %" PRIu64 "-byte %s variable %s", size,
                 ptx_space_names[space], last ? last + 1 : plain);
    free(plain);
    return phrase;
}

bool buffer_is_on_kernel_heap(struct buffer buffer)
{
    return buffer.allocation && buffer.base > KERNEL_HEAP_START && !buffer.allocation->made_by;
}

struct phrase cpu_buffer_phrase(const struct cpu *cpu, struct buffer buffer)
{
    const struct allocation *allocation = buffer.allocation;
    if (allocation->name)
        return cpu_variable_phrase(allocation->name, allocation->size,
                                   allocation->kind == ALLOCATION_CONSTANT_VARIABLE ? PTX_CONSTANT
                                                                                    : PTX_GLOBAL);
    struct phrase phrase;
    if (buffer.tensor)
        snprintf(phrase.text, sizeof phrase.text, "the %" PRIu64 "-byte %s at 0x%" PRIx64,
                 buffer.size, buffer.tensor->is_exact ? "tensor" : "block of PyTorch's allocator",
                 buffer.base);
    else
        snprintf(phrase.text, sizeof phrase.text,
                 "the %" PRIu64 "-byte buffer at 0x%" PRIx64 " from %s", buffer.size, buffer.base,
                 buffer_is_on_kernel_heap(buffer) ? "a kernel's malloc"
                                                  : cpu_call_phrase(cpu, allocation->made_by).text);
    return phrase;
}

struct phrase cpu_freer_phrase(const struct cpu *cpu, struct buffer buffer)
{
    if (buffer_is_on_kernel_heap(buffer))
        return (struct phrase){"a kernel"};
    return buffer.tensor ? (struct phrase){"the job"}
                         : cpu_call_phrase(cpu, buffer.allocation->freed_by);
}

struct finding *cpu_repeated(struct cpu *cpu, const struct call *call, const char *kind,
                             uint32_t line)
{
    struct finding *same = NULL;
    char *kernel = kernel_of(call);
    ARRAY_EACH(each, &cpu->replay->report->findings) {
        struct finding *other = *each;
        if (other->pid == call->process->pid && other->line == line && other->function &&
            strcmp(other->kind, kind) == 0 && strcmp(other->function, call_name(call)) == 0 &&
            strcmp(other->kernel ? other->kernel : "", kernel ? kernel : "") == 0)
            same = other;
    }
    free(kernel);
    /* The launch that may have killed the job gets a finding of its own. */
    const struct failure *failure = &cpu->replay->failure;
    if (!same ||
        (failure_suspects(failure, call->number) && !failure_suspects(failure, same->call)))
        return NULL;
    same->repeats++;
    return same;
}

void cpu_add_thread_count(struct finding *finding, uint64_t threads, bool is_whole)
{
    finding_figure(finding, "threads", (int64_t)(threads ? threads : 1));
    if (threads > 1)
        finding_evidence(finding, "%s%" PRIu64 " threads of this launch have the same fault.",
                         is_whole ? "" : "At least ", threads);
}

uint64_t cpu_add_history(const struct cpu *cpu, struct finding *finding, uint64_t address,
                         uint64_t since, size_t write_count)
{
    static const char *const verbs[] = {[WRITE_UPLOAD] = "uploaded from the host",
                                        [WRITE_COPY] = "copied there",
                                        [WRITE_FILL] = "set",
                                        [WRITE_KERNEL] = "probably computed",
                                        [WRITE_LIBRARY] = "computed"};
    unsigned hops = 0;
    for (size_t i = write_count; i-- && hops < MAX_COPY_HOPS;) {
        const struct write *write = &cpu->writes.items[i];
        if (address - write->address >= write->size)
            continue;
        if (write->call < since)
            return 0;
        struct call writer;
        bool is_delivery =
            write->kind == WRITE_UPLOAD &&
            call_find(cpu->replay->trace, cpu->replay->process, write->call, &writer) &&
            writer.row->action == ACTION_COLLECTIVE;
        finding_evidence(finding, "%s was %s by %s.", hops ? "Before that, it" : "It",
                         is_delivery ? "delivered from other ranks" : verbs[write->kind],
                         cpu_work_phrase(cpu, write->call, write->node).text);
        finding->stacks[STACK_SOURCE] = stack_of_call(cpu->replay->trace, cpu->replay->process,
                                                      write->node ? write->node : write->call);
        if (write->kind != WRITE_COPY)
            return write->node ? write->node : write->call;
        address = write->source + (address - write->address);
        since = 0;
        hops++;
    }
    return 0;
}
