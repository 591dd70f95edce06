/* Asks a cuDNN which engines and workspaces its heuristics choose for the job's graphs. */
#include <stdio.h>

#include "replayer/bisect/parts.h"
#include "schema/cards.h"

static bool has_graphs(const struct trace *trace, const struct trace_process *process)
{
    struct call call;
    for (size_t i = 0; i < process->calls.count; i++) {
        if (call_decode(trace, process, i, &call) && call.row->flags & API_FINALIZES)
            return true;
    }
    return false;
}

bool choices_can_be_asked(const struct bisector *bisector)
{
    ARRAY_EACH(process, &bisector->trace->processes) {
        if (bisector->options->axis == AXIS_CUDNN && has_graphs(bisector->trace, process))
            return true;
    }
    return false;
}

static void take_choices(const struct bisector *bisector, const struct trace_process *process,
                         const struct child_outcome *outcome, struct version *version)
{
    struct trial *trial = &version->trial;
    struct trial loading = {.files = trial->files};
    loaded_check(bisector, outcome, &loading);
    trial->files = loading.files;
    size_t before = trial->answers.count;
    for (size_t i = 0; !loading.reason && i < outcome->answer_count; i++) {
        const struct child_answer *answer = &outcome->answers[i];
        if (answer->kind == ANSWER_CHOICE)
            answers_add(trial, process, answer->call, ANSWER_CHOICE, answer->text);
    }
    if (!loading.reason && outcome->state != CHILD_FINISHED)
        answers_add(trial, process, outcome->current_call, ANSWER_CHOICE,
                    ending_phrase(outcome).text);
    if (trial->answers.count == before && (loading.reason || outcome->unchecked_count))
        bisector_note(bisector, "%s gave no choice of engines: %s.",
                      version_phrase(bisector->result, version).text,
                      loading.reason ? loading.reason : outcome->unchecked[0]);
    free(loading.reason);
}

/* A run of its own, so that what these questions do to a library is never taken for a fault. */
bool choices_ask(struct bisector *bisector, struct version *version)
{
    struct child_request request = bisector->request;
    request.task = CHILD_REPLAY_LIBRARY;
    request.wants_choices = true;
    ARRAY_EACH(process, &bisector->trace->processes) {
        const char *card =
            bisector->card[0] ? bisector->card : trace_fact(process, CARD_DESCRIPTION);
        if (!has_graphs(bisector->trace, process))
            continue;
        snprintf(request.card_description, sizeof request.card_description, "%s", card ? card : "");
        struct child_outcome *outcome = trial_run_child(bisector, request, version, process);
        if (!outcome)
            return false;
        take_choices(bisector, process, outcome, version);
        free(outcome);
    }
    answers_sort(&version->trial);
    return true;
}
