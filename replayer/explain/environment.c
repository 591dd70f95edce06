/* Calls that failed because of the machine, and jobs that left no call at all. */
#include <driver_types.h>

#include "replayer/explain/installed.h"
#include "replayer/explain/rules.h"
#include "schema/cuda_libraries.h"

enum {
    CUDNN_START_BYTES = 256 << 20, /* with less than this free, cuDNN may fail to start */
};

#define DRIVER_FIX                                                                                 \
    "Install NVIDIA's driver, or start the container with its GPUs (docker run --gpus all). To "   \
    "debug without a GPU, record with --device cpu."

static struct finding *no_driver(const struct replay *replay, const struct call *call)
{
    const struct trace_library *driver = trace_loaded(replay->trace, replay->process, "libcuda.so");
    bool is_stub = driver && (has_cuda_status(call, cudaErrorStubLibrary) ||
                              strstr(driver->real_path, "/stubs/"));
    if ((driver && !is_stub) || replay->process->devices.count ||
        !(is_stub || has_cuda_status(call, cudaErrorInsufficientDriver) || starts_a_library(call)))
        return NULL;
    bool loads_were_seen = trace_loaded(replay->trace, replay->process, "");
    struct finding *finding = report_finding(replay->report, call, "no-driver",
                                             loads_were_seen ? CERTAINTY_PROVEN : CERTAINTY_LIKELY,
                                             "The job found no NVIDIA driver.");
    if (is_stub) {
        finding_evidence(finding, "It loaded %s, the toolkit's link stub, which is not a driver.",
                         driver->path);
        finding_fix(finding,
                    "Take the stubs folder off LD_LIBRARY_PATH, and install NVIDIA's driver.");
    } else {
        finding_evidence(finding, "libcuda.so.1, the driver's library, was never loaded.");
        finding_fix(finding, DRIVER_FIX);
    }
    return finding;
}

static struct finding *no_device(const struct replay *replay, const struct call *call)
{
    bool said_so = has_cuda_status(call, cudaErrorNoDevice);
    if (!said_so && (!starts_a_library(call) || replay->process->devices.count))
        return NULL;
    struct finding *finding = report_finding(replay->report, call, "no-device",
                                             said_so ? CERTAINTY_PROVEN : CERTAINTY_LIKELY,
                                             "The driver was loaded, but it gave the job no GPU.");
    finding_fix(finding, "Check nvidia-smi, CUDA_VISIBLE_DEVICES and the container's GPU flags.");
    return finding;
}

static struct finding *out_of_memory(const struct replay *replay, const struct call *call)
{
    int64_t free_bytes = trace_fact_number(replay->process, "free_bytes_at_failure", -1);
    bool said_so = has_cuda_status(call, cudaErrorMemoryAllocation);
    if (!said_so && (!starts_a_library(call) || free_bytes < 0 || free_bytes >= CUDNN_START_BYTES))
        return NULL;
    struct finding *finding = report_finding(
        replay->report, call, "out-of-memory", said_so ? CERTAINTY_PROVEN : CERTAINTY_LIKELY,
        "The %s ran out of memory.", call->row->flags & API_PINNED ? "host" : "GPU");
    if (call_value(call, ROLE_BYTES)->present)
        finding_evidence(finding, "The job asked for %s.",
                         size_phrase(call_word(call, ROLE_BYTES)).text);
    if (free_bytes >= 0 && replay->process->devices.count == 1)
        finding_evidence(finding, "At the job's last such failure, %s of the card's %s was free.",
                         size_phrase((uint64_t)free_bytes).text,
                         size_phrase((uint64_t)replay->process->devices.items[0].memory).text);
    finding_fix(finding,
                "Free buffers that are no longer needed, use a smaller batch, or stop other "
                "processes on the card.");
    if (!(call->row->flags & API_PINNED))
        finding_add_tensor_cache(replay, finding, call);
    return finding;
}

static const struct rule {
    struct finding *(*apply)(const struct replay *replay, const struct call *call);
    enum rank rank;
} rules[] = {
    {explain_by_cudnn_parts, RANK_ENVIRONMENT},
    {no_driver, RANK_ENVIRONMENT},
    {explain_by_driver, RANK_ENVIRONMENT},
    {no_device, RANK_ENVIRONMENT},
    {out_of_memory, RANK_CAUSE},
    {explain_by_libraries, RANK_ENVIRONMENT},
};

struct finding *explain_environment(const struct replay *replay, const struct call *call)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        struct finding *finding = rules[i].apply(replay, call);
        if (finding) {
            finding->rank = rules[i].rank;
            return finding;
        }
    }
    return NULL;
}

/* cuBLASLt looks for the driver when it is loaded, whether or not the job will want a card. */
static bool needed_a_driver(const struct trace *trace)
{
    const struct trace_stderr *output = &trace->other_output;
    if (output->exception)
        return strcasestr(output->exception, "cuda") || strcasestr(output->exception, "driver");
    return !trace_loaded(trace, NULL, "libcudart");
}

void explain_silence(const struct trace *trace, struct report *report, bool is_checkup)
{
    ARRAY_EACH(process, &trace->processes) {
        if (process->calls.count)
            return;
    }
    bool sought_driver = false;
    ARRAY_EACH(library, &trace->libraries)
        sought_driver |= !library->loaded && is_named(library->path, "libcuda.so");
    bool has_driver = trace_loaded(trace, NULL, "libcuda.so");
    if (has_driver && !trace_loaded(trace, NULL, "libcudart"))
        report_note(report, trace->emulated
                                ? "If the job has nvcc's default, static runtime, the emulator "
                                  "cannot run it; rebuild it with `nvcc -cudart shared`."
                                : "Only CUPTI sees the calls of a static runtime, and it needs a "
                                  "working GPU; `culprit show` says whether it started.");
    if (!sought_driver || has_driver || !(is_checkup || needed_a_driver(trace))) {
        report_unchecked(report, NULL, "the trace holds no CUDA calls");
        return;
    }
    struct finding *finding =
        report_finding(report, NULL, "no-driver",
                       trace_meta_number(trace, "exit_code") ? CERTAINTY_PROVEN : CERTAINTY_LIKELY,
                       "The job found no NVIDIA driver.");
    finding_evidence(finding,
                     "It looked for libcuda.so.1, the driver's library, and could not load it.");
    finding_fix(finding, DRIVER_FIX);
}
