/* What the recording itself could not see. */
#include <inttypes.h>

#include "replayer/explain/rules.h"

static void list_what_the_budget_cost(const struct trace *trace, struct report *report)
{
    int64_t calls = trace_meta_number(trace, "window_dropped_calls");
    if (calls)
        report_unchecked(report, NULL,
                         "%" PRId64 " calls were dropped to keep the trace within its budget",
                         calls);
    if (trace_meta_number(trace, "window_dropped_payloads"))
        report_note(report, "Some memory did not fit the trace's budget, and counts as unknown; a "
                            "larger --budget keeps more.");
    if (trace_meta_number(trace, "window_dropped_code"))
        report_note(report, "Some of the job's code did not fit the trace's budget; record with a "
                            "larger --budget.");
}

void explain_trace_coverage(const struct trace *trace, struct report *report)
{
    int64_t signal = trace_meta_number(trace, "signal");
    int64_t exit_code = trace_meta_number(trace, "exit_code");
    const char *cut_short = trace_meta(trace, "cut_short");
    if (cut_short)
        report_unchecked(report, NULL, "the recording stopped before the job did (%s)", cut_short);
    else if (!trace->complete)
        report_unchecked(report, NULL,
                         "the recording is unfinished, so its last calls may be missing");
    list_what_the_budget_cost(trace, report);
    if (trace_meta(trace, "processes_still_running"))
        report_unchecked(report, NULL, "some of the job's processes outlived the recording");
    if (trace_meta(trace, "processes_not_recorded"))
        report_unchecked(report, NULL, "some of the job's processes could not be recorded");
    if (report->findings.count)
        return;
    if (signal)
        report_unchecked(report, NULL,
                         "the job was ended by signal %" PRId64
                         ", and no recorded call accounts for it",
                         signal);
    else if (exit_code)
        report_note(report, "The job exited with code %" PRId64 ".", exit_code);
}

static void list_unreturned_calls(const struct replay *replay)
{
    struct call call;
    for (size_t i = 0; i < replay->process->calls.count; i++) {
        if (replay->process->calls.items[i].exit == NO_EVENT &&
            call_decode(replay->trace, replay->process, i, &call) && !call.parent)
            report_unchecked(replay->report, &call, "the trace ends before it returns");
    }
}

/* A pool hides an overrun from one of its buffers into the next. */
static void list_unknown_bounds(const struct replay *replay)
{
    const char *bounds = trace_fact(replay->process, "tensor_bounds");
    bool has_pytorch = bounds || trace_loaded(replay->trace, replay->process, "libc10_cuda");
    bool were_followed =
        bounds && (strcmp(bounds, "live") == 0 || strcmp(bounds, "no tensors") == 0);
    if (has_pytorch && !were_followed && replay->footprint.count)
        report_unchecked(replay->report, NULL,
                         "the bounds of PyTorch's tensors were %s, so accesses were held only to "
                         "the allocations that the tensors are cut from",
                         bounds ? bounds : "not recorded");
}

static void note_other_pools(const struct replay *replay)
{
    static const struct {
        const char *library, *name;
    } pools[] = {{"libtensorflow_framework", "TensorFlow"},
                 {"xla_cuda_plugin", "JAX"},
                 {"libonnxruntime_providers_cuda", "ONNX Runtime"},
                 {"librmm", "RMM"},
                 {"pinned_memory.cpython", "CuPy"}};
    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        if (trace_loaded(replay->trace, replay->process, pools[i].library))
            report_note(
                replay->report,
                "%s cuts its arrays from a pool of its own. An overrun that stays inside one "
                "of the pool's allocations is not seen.",
                pools[i].name);
    }
}

static void list_unrecorded_copies(const struct replay *replay)
{
    static const struct {
        const char *fact, *name;
    } libraries[] = {
        {"cudnn_bypassed", "cuDNN"}, {"cublas_bypassed", "cuBLAS"}, {"nccl_bypassed", "NCCL"}};
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        if (trace_fact(replay->process, libraries[i].fact))
            report_unchecked(replay->report, NULL,
                             "the job used more copies of %s than are recorded", libraries[i].name);
    }
}

void explain_process_coverage(const struct replay *replay)
{
    static const char *const unsupported[] = {"libcufft.so", "libcusparse.so", "libcusolver.so",
                                              "libcurand.so"};
    const struct trace_process *process = replay->process;
    const char *cupti = trace_fact(process, "cupti");
    bool cupti_was_live = cupti && strcmp(cupti, "live") == 0;
    const char *taps = trace_meta(replay->trace, "taps");
    list_unreturned_calls(replay);
    list_unknown_bounds(replay);
    note_other_pools(replay);
    if (trace_fact(process, "python_unknown"))
        report_note(replay->report, "The job's version of Python is not one whose frames culprit "
                                    "can read, so its stacks are native ones.");
    list_unrecorded_copies(replay);
    if (trace_fact(process, "snapshots_missed"))
        report_note(replay->report, "Some snapshots were not taken, because the device did not "
                                    "answer in time or another thread was using it.");
    /* Without a driver that started, there was no device work to miss. */
    if (cupti_was_live || !process->devices.count)
        return;
    cupti = cupti ? cupti : "not started";
    if (trace_fact(process, "cuda_bypassed") || (taps && strcmp(taps, "cupti") == 0))
        report_unchecked(
            replay->report, NULL,
            "the job can reach the driver in ways that only CUPTI sees, and CUPTI was %s", cupti);
    for (size_t i = 0; i < COUNT_OF(unsupported); i++) {
        if (trace_loaded(replay->trace, process, unsupported[i]))
            report_unchecked(replay->report, NULL, "only CUPTI sees what %s does, and CUPTI was %s",
                             unsupported[i], cupti);
    }
}
