#include <stdio.h>

#include "replayer/bisect/parts.h"
#include "schema/imported.h"

void bisector_tell(const struct bisector *bisector, const char *format, ...)
{
    FORMAT_INTO(text, format);
    bisector->options->tell(text);
    free(text);
}

void bisector_note(const struct bisector *bisector, const char *format, ...)
{
    FORMAT_INTO(text, format);
    ARRAY_PUSH(&bisector->result->notes, text);
}

static bool choose_fixed_library(struct bisector *bisector)
{
    const char *folder = bisector->options->fixed_folder;
    struct child_request *request = &bisector->request;
    if (!folder)
        return true;
    return bisector->options->axis == AXIS_CUDNN
               ? find_library_in(folder, "libcuda.so", request->driver, sizeof request->driver,
                                 bisector->error)
               : find_library_in(folder, "libcudnn.so", request->cudnn, sizeof request->cudnn,
                                 bisector->error);
}

static bool gather_versions(struct bisector *bisector)
{
    struct bisection *result = bisector->result;
    ARRAY_EACH(folder, &bisector->options->folders) {
        ARRAY_PUSH(&result->versions, (struct version){.folder = must_format("%s", *folder)});
        if (!version_identify(bisector, ARRAY_LAST(&result->versions)))
            return false;
    }
    return !bisector->options->range || wheels_list(bisector);
}

/* One choice serves all versions, since a verdict without a GPU covers less than one with it. */
static bool choose_device(struct bisector *bisector)
{
    struct bisection *result = bisector->result;
    result->on_gpu = !bisector->options->on_cpu_only;
    if (bisector->options->axis == AXIS_DRIVER || !result->on_gpu)
        return true;
    struct child_request request = bisector->request;
    request.task = CHILD_LOOK_FOR_GPU;
    /* A folder may bring its own driver, as it may to `replay`. */
    if (result->versions.count && result->versions.items[0].library)
        snprintf(request.cudnn, sizeof request.cudnn, "%s", result->versions.items[0].library);
    struct child_outcome *outcome =
        child_run(&request, bisector->options->timeout_seconds, bisector->error);
    if (!outcome)
        return false;
    const char *problem = outcome->problem[0] ? outcome->problem : "the driver crashed or hung";
    result->on_gpu = outcome->state == CHILD_FINISHED;
    bool ok = result->on_gpu || !bisector->options->on_gpu_only ||
              fail(bisector->error, "cannot bisect on a GPU: %s", problem);
    if (!result->on_gpu)
        bisector_note(bisector, "Only the cuDNN calls that need no device were run, because %s.",
                      problem);
    free(outcome);
    return ok;
}

static void note_doubts(const struct bisector *bisector)
{
    const struct bisection *result = bisector->result;
    const struct version *older = result->older;
    const struct version *newer = result->newer;
    if (!older)
        return;
    if (older->trial.machine && newer->trial.machine &&
        strcmp(older->trial.machine, newer->trial.machine) != 0)
        bisector_note(bisector,
                      "More than the version differed: one ran with %s, the other with %s.",
                      older->trial.machine, newer->trial.machine);
    if (result->conclusion != CONCLUSION_AGREE && older->order == newer->order)
        bisector_note(bisector, "The two are the same release, so their order is the one given.");
    unsigned tries = 0;
    unsigned faults = 0;
    ARRAY_EACH(version, &result->versions) {
        tries += version->faults ? version->tries : 0;
        faults += version->faults;
    }
    if (faults == tries)
        return;
    double missed = 1;
    for (unsigned i = 0; i < bisector->options->repeat; i++)
        missed *= 1 - (double)faults / tries;
    bisector_note(bisector,
                  "The fault is flaky: it showed in %u of the %u runs on bad versions. At that "
                  "rate, a bad version passes for good %.2g%% of the time; a larger --repeat "
                  "lowers that.",
                  faults, tries, 100 * missed);
}

bool bisect(const struct trace *trace, const struct bisect_options *options,
            struct bisection *bisection, struct error *error)
{
    *bisection = (struct bisection){.trace = trace, .options = options};
    struct bisector bisector = {bisection, trace, options, .error = error};
    snprintf(bisector.request.trace, sizeof bisector.request.trace, "%s", trace->path);
    bool ok = choose_fixed_library(&bisector) &&
              (!options->card_file || read_card_description(options->card_file, bisector.card,
                                                            sizeof bisector.card, error)) &&
              gather_versions(&bisector) && choose_device(&bisector) && trials_prepare(&bisector) &&
              state_open(&bisector);
    if (ok) {
        versions_sort(bisection);
        ok = search(&bisector);
    }
    if (ok)
        note_doubts(&bisector);
    if (trace_imported(trace))
        bisector_note(&bisector, "This trace was imported from %s. Its data is a seeded stand-in.",
                      trace_imported(trace));
    if (trace->emulated)
        bisector_note(&bisector, "This trace was recorded on the emulator, not on a GPU.");
    state_close(&bisector, ok && !bisection->awaited);
    wheels_free(bisector.wheels);
    ARRAY_EACH(refusals, &bisector.refusals)
        map_free(refusals, free);
    ARRAY_FREE(&bisector.refusals);
    return ok;
}

void bisection_free(struct bisection *bisection)
{
    ARRAY_EACH(version, &bisection->versions)
        version_free(version);
    ARRAY_FREE(&bisection->versions);
    ARRAY_EACH(note, &bisection->notes)
        free(*note);
    ARRAY_FREE(&bisection->notes);
    free(bisection->state_path);
}
