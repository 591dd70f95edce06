#include "recorder/collector/failures.h"

#include "schema/failure.h"

static void add_device_failure(const struct trace *trace, const struct trace_process *process,
                               const struct failure *failure, struct writer *writer)
{
    struct call call;
    bool noticed = call_find(trace, process, failure->noticed_by, &call);
    struct status_name status = noticed ? call_status(&call) : (struct status_name){""};
    struct status_name cause = status_name(trace, API_DRIVER, 0, failure->device_error);
    writer_add_failure(writer, process->id, (int64_t)failure->noticed_by,
                       noticed ? call_name(&call) : "", status.text, cause.text);
    ARRAY_EACH(suspect, &failure->suspects) {
        if (!call_find(trace, process, *suspect, &call))
            continue;
        char *kernel = call.row->action == ACTION_LAUNCH ? call_text(&call, ROLE_NAME) : NULL;
        writer_add_suspect(writer, process->id, (int64_t)call.number, call_name(&call), kernel);
        free(kernel);
    }
}

static void add_first_failed_call(const struct trace *trace, const struct trace_process *process,
                                  struct writer *writer)
{
    struct call call;
    for (size_t i = 0; i < process->calls.count; i++) {
        if (call_decode(trace, process, i, &call) && !call.parent && call_failed(&call)) {
            struct status_name status = call_status(&call);
            writer_add_failure(writer, process->id, (int64_t)call.number, call_name(&call),
                               status.text, NULL);
            return;
        }
    }
}

bool failures_summarise(const char *path, struct writer *writer)
{
    /* The tables are a convenience: culprit's own commands work these out from the calls. */
    struct error ignored;
    struct trace *trace = trace_open(path, &ignored);
    if (!trace)
        return false;
    bool device_failed = false;
    if (trace_load_calls(trace, &ignored)) {
        ARRAY_EACH(process, &trace->processes) {
            struct failure failure;
            failure_find(trace, process, &failure);
            if (failure.device_error)
                add_device_failure(trace, process, &failure, writer);
            else
                add_first_failed_call(trace, process, writer);
            device_failed |= failure.device_error != 0;
            failure_free(&failure);
        }
    }
    trace_close(trace);
    return device_failed;
}
