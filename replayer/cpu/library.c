/* cuDNN and cuBLAS on the CPU device: judges each call, and computes what it leaves in memory. */
#include <inttypes.h>
#include <unistd.h>

#include "replayer/cpu/checks/inspection.h"
#include "replayer/cpu/graphs.h"
#include "replayer/cpu/library.h"
#include "replayer/cpu/operand_spans.h"
#include "schema/imported.h"

/* A larger operation has its buffers checked, but its results are left unknown. */
#define MAX_MULTIPLICATIONS 1e11
/* An operation cannot be interrupted, so at this pace it must fit the time that is left. */
#define MULTIPLICATIONS_PER_SECOND 1e9
/* Results from stand-in data are compared with nothing, so they are worth little time. */
#define MAX_STAND_IN_MULTIPLICATIONS 1e7

enum {
    /* An element in an array takes its value and its error; operations hold a few copies. */
    BYTES_PER_HELD_ELEMENT = 48,
    MAX_SLAB_ELEMENTS_PER_BYTE = 16, /* repeats, by strides of 0 or that overlap */
};

static bool blames_arguments(const struct call *call)
{
    struct status_name status = call_status(call);
    return strstr(status.text, "BAD_PARAM") || strstr(status.text, "NOT_SUPPORTED") ||
           strstr(status.text, "INVALID_VALUE") || strstr(status.text, "CUBLAS_STATUS_NOT_INIT") ||
           (strstr(status.text, "NOT_INITIALIZED") && !(call->row->flags & API_DEVICE));
}

/* A library need not notice such a mistake, so it is one whatever the call returned. */
static bool is_plain_mistake(const struct cpu *cpu)
{
    enum obstacle obstacle = cpu->model.reissue.obstacle;
    return obstacle == OBSTACLE_UNREADABLE ||
           (!cpu->lost_track &&
            (obstacle == OBSTACLE_DESTROYED || obstacle == OBSTACLE_OTHER_CLASS));
}

static void report_broken_rule(struct cpu *cpu, const struct call *call, const char *why)
{
    if (cpu_repeated(cpu, call, "bad-argument", 0))
        return;
    bool job_went_on = cpu->replay->last_library_work > call->number;
    struct finding *finding = report_finding(cpu->replay->report, call, "bad-argument",
                                             job_went_on ? CERTAINTY_POSSIBLE : CERTAINTY_LIKELY,
                                             "%s: %s.", call_name(call), why);
    finding_evidence(finding, "The log does not say what the call returned.");
    finding_fix(finding, "Correct this call's arguments; `culprit show` lists them.");
}

static void judge_refusal(struct cpu *cpu, const struct call *call)
{
    const struct model *model = &cpu->model;
    const char *why = model->why.characters;
    bool is_mistake = is_plain_mistake(cpu);
    bool breaks_rule =
        model->outcome == OUTCOME_BAD_ARGUMENT || model->outcome == OUTCOME_UNSUPPORTED;
    if (call_failed(call)) {
        bool is_stray = model->reissue.obstacle == OBSTACLE_NEVER_MADE && !cpu->lost_track;
        if (is_mistake || ((breaks_rule || is_stray) && blames_arguments(call)))
            cpu_refuse(cpu, call, "bad-argument", "%s", why);
    } else if (call->flags & CALL_NO_STATUS && model->outcome == OUTCOME_BAD_ARGUMENT) {
        report_broken_rule(cpu, call, why);
    } else if ((is_mistake &&
                (model->reissue.obstacle != OBSTACLE_UNREADABLE || !call->returned)) ||
               (breaks_rule && !call->returned)) {
        if (cpu_repeated(cpu, call, "bad-argument", 0))
            return;
        struct finding *finding = report_finding(cpu->replay->report, call, "bad-argument",
                                                 is_mistake ? CERTAINTY_PROVEN : CERTAINTY_LIKELY,
                                                 "%s: %s.", call_name(call), why);
        finding_evidence(finding,
                         call->returned ? "%s did not notice." : "The job ended inside %s.",
                         api_library_titles[call->row->library]);
        finding_fix(finding, model->reissue.obstacle == OBSTACLE_DESTROYED
                                 ? "Destroy it only after the last call that uses it."
                                 : "Correct this call's arguments; `culprit show` lists them.");
    } else if (call->row->flags & API_WORK) {
        report_unchecked(cpu->replay->report, call, "the CPU reference could not follow it: %s",
                         why);
    }
}

static struct operand *operands_end(const struct operation *operation)
{
    return operation->operands.items + operation->operands.count;
}

static bool is_too_large(const struct operation *operation)
{
    uint64_t held = operation->scratch_elements;
    ARRAY_EACH(operand, &operation->operands) {
        const struct layout *layout = &operand->view.layout;
        uint64_t count = layout_count(layout);
        if (!operation->works_in_slabs || operand->use & USE_PRIVATE ||
            count / MAX_SLAB_ELEMENTS_PER_BYTE > layout_extent(layout))
            held = saturating_sum(held, count);
        else if (operand->use & USE_WRITE)
            held = saturating_sum(held, layout_extent(layout) / BYTES_PER_HELD_ELEMENT);
    }
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    return operation->multiplications > MAX_MULTIPLICATIONS ||
           held > memory / 2 / BYTES_PER_HELD_ELEMENT;
}

struct marking {
    struct allocation *allocation;
    bool known;
};

static void test_span(void *context, uint64_t address, uint64_t size)
{
    struct marking *marking = context;
    const struct allocation *home = marking->allocation;
    marking->known = marking->known && allocation_is_known(home, address - home->base, size);
}

static void mark_span(void *context, uint64_t address, uint64_t size)
{
    const struct marking *marking = context;
    allocation_set_known(marking->allocation, address - marking->allocation->base, size,
                         marking->known);
}

static bool is_known(const struct cpu *cpu, const struct operand *operand)
{
    uint64_t size = operand_bytes(operand);
    struct marking marking = {cpu_holder(cpu, operand->address, size), true};
    if (allocation_is_known(marking.allocation, operand->address - marking.allocation->base, size))
        return true;
    operand_each_span(operand, test_span, &marking);
    return marking.known;
}

/* Gives the operands from `first` on their memory. Returns whether all that they read is known. */
static bool bind(struct cpu *cpu, struct operation *operation, size_t first)
{
    bool known = true;
    for (struct operand *operand = operation->operands.items + first;
         first < operation->operands.count && operand < operands_end(operation); operand++) {
        if (!operand->address || !layout_count(&operand->view.layout))
            continue;
        if (operand->use & USE_PRIVATE) {
            known &= reserves_bind(cpu, operand);
            continue;
        }
        struct allocation *allocation = cpu_holder(cpu, operand->address, operand_bytes(operand));
        operand->view.bytes = allocation->bytes + (operand->address - allocation->base);
        known &= !(operand->use & USE_READ) || operand->use & USE_IGNORED || is_known(cpu, operand);
    }
    return known;
}

static bool bind_addresses(struct cpu *cpu, struct operation *operation)
{
    bool known = true;
    (void)bind(cpu, operation, 0);
    ARRAY_EACH(operand, &operation->operands)
        known &= !(operand->use & USE_ADDRESSES) || !operand->view.bytes || is_known(cpu, operand);
    return known;
}

static void note_output(struct cpu *cpu, const struct call *call, const struct operand *operand,
                        bool computed)
{
    uint64_t size = operand_bytes(operand);
    struct marking marking = {cpu_holder(cpu, operand->address, size),
                              computed && !(operand->use & (USE_UNKNOWN | USE_PRIVATE))};
    if (!size || !marking.allocation) {
        /* Its extent is wrong or is not known. */
        if (size || !operand->is_space)
            cpu_forget_at(cpu, operand->address);
        return;
    }
    operand_each_span(operand, mark_span, &marking);
    cpu_note_write(cpu, call, WRITE_LIBRARY, operand->address, size, 0);
}

static bool compute(struct cpu *cpu, const struct call *call, struct operation *operation)
{
    struct report *report = cpu->replay->report;
    if (!operation->run) {
        if (!operation->unknown_because)
            report_unchecked(report, call,
                             "its buffers were checked, but the CPU has no reference "
                             "for its results, so they are unknown%s%s",
                             operation->lacking_because ? ": " : "",
                             operation->lacking_because ? operation->lacking_because : "");
        return false;
    }
    if (operation->unknown_because)
        return false;
    if (process_is_imported(call->process) &&
        operation->multiplications > MAX_STAND_IN_MULTIPLICATIONS)
        return false;
    if (is_too_large(operation)) {
        if (cpu->replay->trace->exact)
            report_unchecked(report, call,
                             "it is too large for the CPU, so its results were not compared");
        return false;
    }
    if (!bind(cpu, operation, 0))
        return false;
    if (cpu->replay->watch && operation->multiplications / MULTIPLICATIONS_PER_SECOND >
                                  watch_seconds_left(cpu->replay->watch) + 1) {
        report_unchecked(report, call,
                         "its buffers were checked, but there was no time to compute its results");
        return false;
    }
    bool is_compared = results_prepare(cpu, call, operation);
    operation->run(operation);
    if (is_compared) {
        results_expect(cpu, call, operation);
        results_compare_host(cpu, call, &operation->host_result);
    }
    if (is_compared && operation->caveat)
        report_unchecked(report, call, "not all of its results could be compared: %s",
                         operation->caveat);
    return !operation->unknown_because;
}

/* Returns whether it is known which memory the call wrote. */
static bool do_work(struct cpu *cpu, struct origin origin, struct operation *operation)
{
    const struct call *call = origin.call;
    size_t first_found = operation->operands.count;
    bool usable = operands_check(cpu, origin, operation, 0);
    if (call_failed(call))
        return true;
    if (operation->expand) {
        if (!usable || !bind_addresses(cpu, operation)) {
            if (usable)
                report_unchecked(cpu->replay->report, call,
                                 "the pointers to its buffers are in memory that is not known");
            return false;
        }
        operation->expand(operation);
        usable = operands_check(cpu, origin, operation, first_found);
    }
    if (usable)
        inspect_inputs(cpu, origin, operation);
    bool computed = usable && compute(cpu, call, operation);
    ARRAY_EACH(operand, &operation->operands) {
        if (operand->use & USE_WRITE)
            note_output(cpu, call, operand, computed);
    }
    reserves_settle(cpu, operation, computed);
    if (usable)
        inspect_outputs(cpu, origin, operation);
    if (!computed)
        inspect_unseen_work(cpu, origin);
    return true;
}

/* Without an operation, only the row can say where the call wrote. */
static bool forget_outputs(struct cpu *cpu, const struct call *call)
{
    bool names_any = false;
    for (size_t i = 0; i < call->row->parameter_count; i++) {
        if (call->row->arguments[i].link != LINK_WRITES)
            continue;
        struct buffer buffer = memory_buffer_at(cpu->memory, call->values[i].word);
        names_any = true;
        if (buffer.allocation && !buffer.allocation->freed) {
            cpu_forget_at(cpu, call->values[i].word);
            cpu_note_write(cpu, call, WRITE_LIBRARY, buffer.base, buffer.size, 0);
        }
    }
    /* A cuBLASLt descriptor can name further outputs. */
    return names_any && call->row->library != API_CUBLASLT;
}

struct operation *cpu_library_follow(struct cpu *cpu, struct origin origin)
{
    model_follow(&cpu->model, origin.call, origin.card);
    if (cpu->model.outcome)
        judge_refusal(cpu, origin.call);
    return cpu->model.operation;
}

void cpu_library(struct device *device, struct origin origin)
{
    struct cpu *cpu = (struct cpu *)device;
    const struct call *call = origin.call;
    if (call->row->flags & (API_BY_NAME | API_VALUE))
        return;
    bool is_node = call->flags & CALL_IN_GRAPH;
    struct operation *operation =
        is_node ? cpu_kept_operation(cpu, call) : cpu_library_follow(cpu, origin);
    bool was_followed = is_node ? cpu_kept_was_followed(cpu, call) : !cpu->model.outcome;
    bool is_accounted_for = operation
                                ? do_work(cpu, origin, operation)
                                : was_followed || call_failed(call) ||
                                      !(call->row->flags & API_WORK) || forget_outputs(cpu, call);
    if (!is_accounted_for)
        cpu_forget_all(cpu);
    if (!operation && call->row->flags & API_WORK && !call_failed(call))
        inspect_unseen_work(cpu, origin);
    if (!call_failed(call))
        inspect_library_waits(cpu, origin, operation);
}
