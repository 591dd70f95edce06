#include "cli/bisect_printing.h"

#include <inttypes.h>

#include "cli/json.h"
#include "cli/report_printing.h"

enum {
    LABEL_COLUMNS = 12
};

/* A change's name, and those of its older and its newer side. */
static const struct naming {
    const char *result, *older, *newer;
} namings[] = {
    [CONCLUSION_UNDECIDED] = {"undecided", NULL, NULL},
    [CONCLUSION_BROKE] = {"broke", "last_good", "first_bad"},
    [CONCLUSION_FIXED] = {"fixed", "last_bad", "first_good"},
    [CONCLUSION_CHANGED] = {"changed", "last_unchanged", "first_changed"},
    [CONCLUSION_AGREE] = {"ends-agree", NULL, NULL},
};

static const char *const answer_names[ANSWER_END] = {"status", "result", "ending", "output",
                                                     "engine"};

static const char *standing_name(const struct bisection *bisection, const struct version *version)
{
    const struct trial *trial = &version->trial;
    if (trial->standing == STANDING_GOOD)
        return trial->untried && !bisection_found_a_change(bisection) ? "inconclusive" : "good";
    return trial->standing == STANDING_BAD       ? "bad"
           : trial->standing == STANDING_WAITING ? "waiting"
                                                 : "skipped";
}

static bool find_parting_call(const struct bisection *bisection, struct call *call)
{
    const struct trace_process *process =
        trace_process(bisection->trace, bisection->parting.process);
    return process && call_find(bisection->trace, process, bisection->parting.call, call);
}

/* Those between the two sides that gave no verdict, any of which may be the first to change. */
static bool is_in_the_gap(const struct bisection *bisection, const struct version *version)
{
    return bisection_found_a_change(bisection) && version > bisection->older &&
           version < bisection->newer;
}

static char *summary_of(const struct bisection *bisection)
{
    if (bisection->conclusion == CONCLUSION_UNDECIDED)
        return must_format(bisection->awaited ? "The bisection is not finished."
                                              : "Fewer than two versions could be judged.");
    struct phrase older = version_phrase(bisection, bisection->older);
    struct phrase newer = version_phrase(bisection, bisection->newer);
    const struct trial *trial = &bisection->older->trial;
    if (bisection->conclusion == CONCLUSION_BROKE)
        return must_format("The last good version is %s, and the first bad is %s.", older.text,
                           newer.text);
    if (bisection->conclusion == CONCLUSION_FIXED)
        return must_format("It was fixed: the last bad version is %s, and the first good is %s.",
                           older.text, newer.text);
    if (bisection->conclusion == CONCLUSION_CHANGED)
        return must_format("No version separates good from bad, but %s changed between %s and %s.",
                           bisection->parting.kind == ANSWER_CHOICE
                               ? "the chosen engine or workspace"
                               : "what a call gives",
                           older.text, newer.text);
    if (trial->standing == STANDING_GOOD && trial->untried)
        return must_format("The two ends agree: %s and %s add no fault, but the job's own failure, "
                           "in %s, was not tried on them.",
                           older.text, newer.text, trial->untried);
    return must_format("The two ends agree: %s and %s are both %s.", older.text, newer.text,
                       standing_name(bisection, bisection->older));
}

static void json_run(const struct bisection *bisection, const struct version *version)
{
    const struct trial *trial = &version->trial;
    bool is_bad = trial->standing == STANDING_BAD;
    json_open(NULL, '{');
    json_text("folder", version->folder);
    json_text("version", version->name);
    json_text("verdict", standing_name(bisection, version));
    json_text("reason", trial->reason);
    json_text("kind", is_bad ? trial->kind : NULL);
    json_number_or_null("call", is_bad ? trial->call : 0);
    json_uint("tries", version->tries);
    json_uint("faults", version->faults);
    json_bool("resumed", version->is_resumed);
    json_text("untried_failure", trial->untried);
    json_open("loaded", '[');
    ARRAY_EACH(file, &trial->files) {
        json_open(NULL, '{');
        json_text("path", file->path);
        json_text("build_id", file->build_id[0] ? file->build_id : NULL);
        json_close('}');
    }
    json_close(']');
    json_texts("unchecked", trial->unchecked.items, trial->unchecked.count);
    json_close('}');
}

static void json_sides(const struct bisection *bisection)
{
    for (enum conclusion each = CONCLUSION_BROKE; each <= CONCLUSION_CHANGED; each++) {
        json_text(namings[each].older,
                  each == bisection->conclusion ? bisection->older->folder : NULL);
        json_text(namings[each].newer,
                  each == bisection->conclusion ? bisection->newer->folder : NULL);
    }
    json_open("skipped_between", '[');
    ARRAY_EACH(version, &bisection->versions) {
        if (is_in_the_gap(bisection, version))
            json_text(NULL, version->folder);
    }
    json_close(']');
}

void print_bisection_json(const struct bisection *bisection)
{
    const struct parting *parting = &bisection->parting;
    struct call call;
    bool has_call = find_parting_call(bisection, &call);
    char *summary = summary_of(bisection);
    json_open(NULL, '{');
    json_text("result", namings[bisection->conclusion].result);
    json_text("summary", summary);
    json_sides(bisection);
    json_number_or_null("call", parting->call);
    json_text("function", has_call ? call_name(&call) : NULL);
    json_number_or_null("pid", has_call ? (uint64_t)call.process->pid : 0);
    json_text("differs_in", parting->older[0] ? answer_names[parting->kind] : NULL);
    json_text("older", parting->older[0] ? parting->older : NULL);
    json_text("newer", parting->newer[0] ? parting->newer : NULL);
    json_text("waits_for", bisection->awaited ? bisection->awaited->folder : NULL);
    json_text("state", bisection->state_path);
    json_text("device", bisection->on_gpu ? "gpu" : "cpu");
    json_bool("emulated", bisection->trace->emulated);
    json_open("runs", '[');
    ARRAY_EACH(version, &bisection->versions) {
        if (version->trial.standing)
            json_run(bisection, version);
    }
    json_close(']');
    json_texts("notes", bisection->notes.items, bisection->notes.count);
    json_close('}');
    free(summary);
}

PRINTF_LIKE(2) static void print_field(const char *label, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = must_vformat(format, arguments);
    va_end(arguments);
    terminal_prose.field(label, LABEL_COLUMNS, STYLE_PLAIN, text);
    free(text);
}

static void print_parting(const struct bisection *bisection)
{
    const struct parting *parting = &bisection->parting;
    struct call call;
    if (find_parting_call(bisection, &call))
        print_field("call", "%" PRIu64 ", %s%s", call.number, call_name(&call),
                    call_place_phrase(call.trace, call.process, call.number).text);
    if (parting->older[0]) {
        print_field("before", "%s", parting->older);
        print_field("after", "%s", parting->newer);
    }
    ARRAY_EACH(version, &bisection->versions) {
        if (is_in_the_gap(bisection, version))
            print_field("unsure", "%s lies between them, and was not judged",
                        version_phrase(bisection, version).text);
    }
}

static void print_versions(const struct bisection *bisection)
{
    size_t untried = 0;
    terminal_prose.heading("Versions");
    ARRAY_EACH(version, &bisection->versions) {
        untried += !version->trial.standing;
        if (!version->trial.standing)
            continue;
        print_field(version->name ? version->name : "unknown", "%s, in %s%s",
                    standing_name(bisection, version), version->folder,
                    version->is_resumed ? " (from the state)" : "");
        if (version->tries > 1)
            print_field("", "%u of %u runs had a fault", version->faults, version->tries);
        if (version->trial.reason)
            print_field("", "%s", version->trial.reason);
    }
    if (untried)
        print_field("others", "%zu not tried", untried);
}

static void print_side(const struct bisection *bisection, const struct version *version)
{
    char *heading = must_format("Loaded with %s", version_phrase(bisection, version).text);
    terminal_prose.heading(heading);
    free(heading);
    ARRAY_EACH(file, &version->trial.files) {
        char *text = must_format("%s%s%.12s", file->path, file->build_id[0] ? ", build " : "",
                                 file->build_id);
        terminal_prose.item(text);
        free(text);
    }
}

static void print_next_step(const struct bisection *bisection)
{
    char *text =
        must_format("Install %s with its kernel module on a machine with a GPU, and run the same "
                    "command there.%s%s%s",
                    version_phrase(bisection, bisection->awaited).text,
                    bisection->state_path ? " What is known so far is in " : "",
                    bisection->state_path ? bisection->state_path : "",
                    bisection->state_path ? ", which must go wherever the trace goes." : "");
    terminal_prose.heading("Next");
    terminal_prose.paragraph(text);
    free(text);
}

void print_bisection(const struct bisection *bisection)
{
    char *summary = summary_of(bisection);
    print_paragraph("", summary);
    free(summary);
    print_parting(bisection);
    print_versions(bisection);
    if (bisection->older) {
        print_side(bisection, bisection->older);
        print_side(bisection, bisection->newer);
        const struct version *better =
            bisection->conclusion == CONCLUSION_FIXED ? bisection->newer : bisection->older;
        print_list(&terminal_prose, "Not checked", &better->trial.unchecked);
    }
    print_list(&terminal_prose, "Notes", &bisection->notes);
    if (bisection->awaited)
        print_next_step(bisection);
}
