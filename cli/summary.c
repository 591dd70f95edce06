#include "cli/summary.h"

#include <inttypes.h>

#include "base/prefix.h"
#include "replayer/wording.h"
#include "schema/imported.h"

enum {
    SHOWN_STDERR_LINES = 10
};

struct totals count_calls(const struct trace *trace)
{
    struct totals totals = {0};
    ARRAY_EACH(process, &trace->processes) {
        totals.calls += (uint64_t)process->call_count;
        totals.dropped += (uint64_t)process->dropped;
    }
    return totals;
}

__attribute__((format(printf, 3, 4))) static void
print_field(const struct prose *prose, const char *label, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = must_vformat(format, arguments);
    va_end(arguments);
    prose->fact(label, text);
    free(text);
}

/* Of a line that a progress bar kept rewriting, only the last state. */
static void print_error_output(const struct prose *prose, const struct trace_stderr *output)
{
    if (output->assertion)
        print_field(prose, "  assertion", "%s", output->assertion);
    if (output->exception)
        print_field(prose, "  exception", "%s", output->exception);
    const char *start = output->tail ? output->tail + strlen(output->tail) : NULL;
    for (unsigned lines = 0; start && start > output->tail; start--) {
        if (start[-1] == '\n' && lines++ == SHOWN_STDERR_LINES)
            break;
    }
    for (const char *label = "  stderr"; start && *start; label = "") {
        size_t length = strcspn(start, "\n");
        const char *restart = length ? memrchr(start, '\r', length - 1) : NULL;
        const char *shown = restart ? restart + 1 : start;
        print_field(prose, label, "%.*s", (int)strcspn(shown, "\r\n"), shown);
        start += length + (start[length] != '\0');
    }
}

static void print_process(const struct prose *prose, const struct trace *trace,
                          const struct trace_process *process)
{
    static const struct {
        const char *label, *fact;
        struct phrase (*word)(int64_t version);
    } versions[] = {
        {"  driver", "driver_version", cuda_version_phrase},
        {"  runtime", "runtime_version", cuda_version_phrase},
        {"  cuDNN", "cudnn_version", cudnn_version_phrase},
        {"  cuBLAS", "cublas_version", cudnn_version_phrase},
    };
    const char *cupti = trace_fact(process, "cupti");
    print_field(prose, "Process", "%" PRId64 ", %s", process->pid, process->program);
    if (trace_fact(process, "rank"))
        print_field(prose, "  rank", "%s", trace_fact(process, "rank"));
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        const char *version = trace_fact(process, versions[i].fact);
        if (version)
            print_field(prose, versions[i].label, "%s",
                        versions[i].word(strtoll(version, NULL, 10)).text);
    }
    if (process_is_imported(process) && !trace_imported(trace))
        print_field(prose, "  imported",
                    "from cuDNN's own log; these calls' buffers and data are stand-ins");
    if (!process_is_imported(process))
        print_field(prose, "  CUPTI", "%s", cupti ? cupti : "not started");
    if (trace_fact(process, "checkpoints") && trace_fact(process, "checkpoint_ns"))
        print_field(prose, "  saved", "%s checkpoints, in %.3f s",
                    trace_fact(process, "checkpoints"),
                    strtod(trace_fact(process, "checkpoint_ns"), NULL) / 1e9);
    if (trace_fact(process, "uploads_left_out"))
        print_field(prose, "  not saved", "%s large uploads, to keep up with the job",
                    trace_fact(process, "uploads_left_out"));
    if (trace_fact(process, "tensor_bounds"))
        print_field(prose, "  tensors", "%s", trace_fact(process, "tensor_bounds"));
    ARRAY_EACH(device, &process->devices)
        print_field(prose, "  device", "%" PRId64 ": %s, sm_%" PRId64 ", %s", device->ordinal,
                    device->name, device->sm, size_phrase((uint64_t)device->memory).text);
    ARRAY_EACH(library, &trace->libraries) {
        if (library->loaded && library->pid == process->pid &&
            has_prefix(basename(library->path), "libcu") && !strstr(library->path, "libculprit"))
            print_field(prose, "  library", "%s", library->real_path);
    }
    print_error_output(prose, &process->error_output);
}

static void print_omissions(const struct prose *prose, const struct trace *trace)
{
    if (trace_meta(trace, "outside"))
        print_field(prose, "Outside", "the job had no recorder in it, so no call was seen");
    if (trace_meta(trace, "standby"))
        print_field(prose, "Standby", "throughout, so only the job's objects were kept");
    if (trace_meta(trace, "attached"))
        print_field(prose, "Attached", "at %.3f s",
                    (double)trace_meta_number(trace, "attached") / 1e9);
    if (trace_meta(trace, "detached"))
        print_field(prose, "Detached", "at %.3f s",
                    (double)trace_meta_number(trace, "detached") / 1e9);
    if (trace_meta_number(trace, "calls_only"))
        print_field(prose, "Data", "none; the recording holds calls only");
}

static void print_window(const struct prose *prose, const struct trace *trace)
{
    int64_t calls = trace_meta_number(trace, "window_dropped_calls");
    int64_t payloads = trace_meta_number(trace, "window_dropped_payloads");
    struct phrase budget = size_phrase((uint64_t)trace_meta_number(trace, "budget"));
    if (calls)
        print_field(prose, "Window", "%" PRId64 " more calls were dropped to fit %s", calls,
                    budget.text);
    if (payloads)
        print_field(prose, calls ? "" : "Window", "%" PRId64 " buffers did not fit %s", payloads,
                    budget.text);
    for (const char *line = trace_meta(trace, "sealed"); line && *line;) {
        size_t length = strcspn(line, "\n");
        print_field(prose, "Sealed", "%.*s", (int)length, line);
        line += length + (line[length] != '\0');
    }
}

void print_summary(const struct prose *prose, const struct trace *trace)
{
    const char *command = trace_meta(trace, "command");
    struct totals totals = count_calls(trace);
    if (trace_imported(trace))
        print_field(prose, "Imported", "from %s; its buffers and their data are stand-ins",
                    trace_imported(trace));
    else
        print_field(prose, "Command", "%s", command ? command : "");
    if (trace->emulated)
        print_field(prose, "Emulated", "recorded on the emulator, not on a GPU");
    if (!trace->complete)
        print_field(prose, "Unfinished", "the recording was cut off, or is still going on");
    print_omissions(prose, trace);
    if (trace_meta(trace, "signal"))
        print_field(prose, "Ended", "by signal %s", trace_meta(trace, "signal"));
    if (trace_meta(trace, "exit_code"))
        print_field(prose, "Ended", "with exit code %s", trace_meta(trace, "exit_code"));
    print_field(prose, "Calls", "%" PRIu64, totals.calls);
    print_window(prose, trace);
    if (totals.dropped)
        print_field(prose, "Dropped", "%" PRIu64 " records", totals.dropped);
    ARRAY_EACH(process, &trace->processes)
        print_process(prose, trace, process);
    if (trace->other_output.tail)
        print_field(prose, "Others", "processes that had made no CUDA call");
    print_error_output(prose, &trace->other_output);
}
