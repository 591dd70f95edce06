#include "cli/report_names.h"

const char *const verdict_names[] = {
    [VERDICT_CLEAN] = "clean",
    [VERDICT_FAULT] = "fault",
    [VERDICT_INCONCLUSIVE] = "inconclusive",
};

const char *const certainty_names[] = {"proven", "likely", "possible"};

const struct report_name stack_role_names[STACK_ROLE_COUNT] = {
    [STACK_CALL] = {"call", "the call"},      [STACK_NODE] = {"node", "the node"},
    [STACK_SOURCE] = {"source", "the value"}, [STACK_ALLOCATION] = {"allocation", "allocated"},
    [STACK_FREE] = {"free", "freed"},         [STACK_NEIGHBOUR] = {"neighbour", "neighbour"},
    [STACK_NOTICE] = {"notice", "noticed"},
};

const struct report_name substitution_names[SUBSTITUTED_END] = {
    [SUBSTITUTED_ALGORITHM] = {"algorithm", "is not available here, so the replay used"},
    [SUBSTITUTED_ENGINE] = {"engine", "is not available here, so the replay used"},
    [SUBSTITUTED_WORKSPACE] = {"workspace", "of workspace are too few here, so the replay gave it"},
    [SUBSTITUTED_RESERVE] = {"reserve-space",
                             "of reserve space are too few here, so the replay gave it"},
};

const char *device_words(const char *device)
{
    return strcmp(device, "gpu") == 0 ? "GPU" : "CPU";
}

const struct trace_stderr *last_words(const struct trace *trace, const struct report *report)
{
    int64_t pid = report->findings.count ? report->findings.items[0]->pid : 0;
    const struct trace_stderr *found = NULL;
    ARRAY_EACH(process, &trace->processes) {
        const struct trace_stderr *output = &process->error_output;
        if ((output->exception || output->assertion) && (!found || process->pid == pid))
            found = output;
    }
    return found ? found : &trace->other_output;
}
