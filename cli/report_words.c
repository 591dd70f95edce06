#include <inttypes.h>

#include "base/text.h"
#include "cli/rank_printing.h"
#include "cli/report_names.h"
#include "cli/report_printing.h"
#include "cli/stack_printing.h"
#include "replayer/wording.h"

enum {
    FIELD_COLUMN = 10,
    STACK_COLUMN = 13,
};

void print_list(const struct prose *prose, const char *heading, const texts *list)
{
    if (list->count)
        prose->heading(heading);
    ARRAY_EACH(text, list)
        prose->item(*text);
}

static void print_substitutions(const struct prose *prose, const struct report *report)
{
    if (report->substitutions.count)
        prose->heading("Substituted");
    ARRAY_EACH(each, &report->substitutions) {
        struct text text = {0};
        text_add(&text, "call %" PRIu64 " (%s)", each->call, api_functions[each->function].symbol);
        if (each->count > 1)
            text_add(&text, ", and %" PRIu64 " more like it", each->count - 1);
        text_add(&text, ": %s %s %s", each->recorded, substitution_names[each->kind].words,
                 each->replayed);
        prose->item(text.characters);
    }
}

static void print_stacks(const struct prose *prose, const struct finding *finding)
{
    bool has_heading = false;
    for (size_t role = 0; role < STACK_ROLE_COUNT; role++) {
        const struct trace_frame *stack = finding->stacks[role];
        if (!stack || (role == STACK_ALLOCATION && stack == finding->stacks[STACK_SOURCE]))
            continue;
        if (!has_heading)
            prose->heading("Where");
        has_heading = true;
        print_stack(prose, stack_role_names[role].words, STACK_COLUMN, stack, true);
    }
}

/* Frees the text. */
static void print_field(const struct prose *prose, const char *label, char *text)
{
    prose->field(label, FIELD_COLUMN, STYLE_PLAIN, text);
    free(text);
}

static char *call_words(const struct trace *trace, const struct finding *finding)
{
    struct text text = {0};
    text_add(&text, "%" PRIu64 ", %s", finding->call, finding->function);
    if (trace->processes.count > 1)
        text_add(&text, ", in process %" PRId64, finding->pid);
    if (finding->process_rank)
        text_add(&text, ", rank %s", finding->process_rank);
    if (finding->repeats)
        text_add(&text, ", and %" PRIu64 " more like it", finding->repeats);
    return must_format("%s", text.characters);
}

static void print_finding(const struct prose *prose, const struct trace *trace,
                          const struct finding *finding, bool is_first)
{
    struct text kind = {0}, certainty = {0};
    text_add(&kind, "%s: %s", is_first ? "Cause" : "Also", finding->kind);
    text_add(&certainty, " (%s)", certainty_names[finding->certainty]);
    prose->title(is_first ? STYLE_BAD : STYLE_DOUBTFUL, kind.characters, certainty.characters,
                 is_first);
    prose->paragraph(finding->summary);
    if (finding->kernel)
        print_field(prose, "kernel", must_format("%s", finding->kernel));
    if (finding->file)
        print_field(prose, "source", must_format("%s:%u", from_here(finding->file), finding->line));
    if (finding->stacks[STACK_CALL])
        print_field(prose, "at", frame_words(stack_own_frame(finding->stacks[STACK_CALL])));
    if (finding->call)
        print_field(prose, "call", call_words(trace, finding));
    print_list(prose, "Evidence", &finding->evidence);
    print_stacks(prose, finding);
    if (finding->fix) {
        prose->heading("Fix");
        prose->paragraph(finding->fix);
    }
}

static void print_no_finding(const struct prose *prose, const struct report *report)
{
    bool clean = report_verdict(report) == VERDICT_CLEAN;
    struct text rest = {0};
    if (!report->device)
        text_add(&rest, ": no fault was found in the installation%s.",
                 clean ? "" : ", but not everything could be checked");
    else
        text_add(&rest,
                 ": replay on the %s found no fault%s (calls: %" PRIu64 ", kernels: %" PRIu64 ").",
                 device_words(report->device), clean ? "" : ", but could not check everything",
                 report->calls_replayed, report->kernels_run);
    prose->title(clean ? STYLE_GOOD : STYLE_DOUBTFUL, clean ? "Clean" : "Inconclusive",
                 rest.characters, true);
}

void print_report(const struct prose *prose, const struct trace *trace, struct report *report)
{
    if (!report->findings.count)
        print_no_finding(prose, report);
    ARRAY_EACH(finding, &report->findings)
        print_finding(prose, trace, *finding, finding == report->findings.items);
    if (report->ranking) {
        print_first_failure(prose, report->ranking);
        print_ranks(prose, report->ranking);
    }
    if (report->cudnn_path)
        report_note(report, "Compared %" PRIu64 " calls with cuDNN %s (%s): %zu differ.",
                    report->cudnn_compared, cudnn_version_phrase(report->cudnn_version).text,
                    report->cudnn_path, report->differences.count);
    if (report->results_compared)
        report_note(report, "Compared %" PRIu64 " outputs of library calls with the reference.",
                    report->results_compared);
    if (report->bytes_compared)
        report_note(report, "Compared %s with the job's snapshots: %" PRIu64 " bytes differ.",
                    size_phrase(report->bytes_compared).text, report->bytes_differing);
    if (report->substituted_bytes_differing)
        report_note(report,
                    "After substituted calls, whose results need not match, %" PRIu64
                    " more differ.",
                    report->substituted_bytes_differing);
    if (trace->emulated)
        report_note(report, "This trace was recorded on the emulator, not on a GPU.");
    const struct trace_stderr *output = last_words(trace, report);
    if (output->assertion || output->exception)
        prose->heading("The job printed");
    if (output->assertion)
        prose->item(output->assertion);
    if (output->exception)
        prose->item(output->exception);
    print_substitutions(prose, report);
    print_list(prose, "Not checked", &report->unchecked);
    print_list(prose, "Notes", &report->notes);
}
