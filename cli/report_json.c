#include "cli/json.h"
#include "cli/rank_printing.h"
#include "cli/report_names.h"
#include "cli/report_printing.h"
#include "cli/stack_printing.h"
#include "replayer/wording.h"
#include "schema/imported.h"

static void json_finding(const struct finding *finding)
{
    json_open(NULL, '{');
    json_text("kind", finding->kind);
    json_text("certainty", certainty_names[finding->certainty]);
    json_number_or_null("call", finding->call);
    json_text("function", finding->function);
    json_text("kernel", finding->kernel);
    json_text("file", finding->file);
    json_number_or_null("line", finding->line);
    json_text("summary", finding->summary);
    json_texts("evidence", finding->evidence.items, finding->evidence.count);
    json_text("fix", finding->fix ? finding->fix : "");
    json_number_or_null("pid", (uint64_t)finding->pid);
    if (finding->process_rank)
        json_int("rank", strtoll(finding->process_rank, NULL, 10));
    json_uint("count", finding->repeats + 1);
    if (finding->noticed_by) {
        json_open("noticed_by", '{');
        json_uint("call", finding->noticed_by);
        json_text("function", finding->noticing_function);
        json_close('}');
    }
    json_open("stacks", '{');
    for (size_t role = 0; role < STACK_ROLE_COUNT; role++) {
        if (finding->stacks[role])
            json_stack(stack_role_names[role].name, finding->stacks[role]);
    }
    json_close('}');
    ARRAY_EACH(figure, &finding->figures) {
        if (figure->count == 1) {
            json_int(figure->name, figure->values[0]);
            continue;
        }
        json_open(figure->name, '[');
        for (unsigned i = 0; i < figure->count; i++)
            json_int(NULL, figure->values[i]);
        json_close(']');
    }
    json_close('}');
}

static void json_cudnn(const struct report *report)
{
    json_open("cudnn", '{');
    json_text("path", report->cudnn_path);
    json_text("version", cudnn_version_phrase(report->cudnn_version).text);
    json_uint("calls_compared", report->cudnn_compared);
    json_open("differences", '[');
    ARRAY_EACH(difference, &report->differences) {
        json_open(NULL, '{');
        json_uint("call", difference->call);
        json_text("function", difference->function);
        json_text("recorded", difference->recorded);
        json_text("replayed", difference->replayed);
        json_close('}');
    }
    json_close(']');
    json_close('}');
}

static void json_substitutions(const struct report *report)
{
    json_open("substitutions", '[');
    ARRAY_EACH(substitution, &report->substitutions) {
        json_open(NULL, '{');
        json_uint("call", substitution->call);
        json_text("function", api_functions[substitution->function].symbol);
        json_text("kind", substitution_names[substitution->kind].name);
        json_text("recorded", substitution->recorded);
        json_text("replayed", substitution->replayed);
        json_uint("count", substitution->count);
        json_close('}');
    }
    json_close(']');
}

static void json_unreached(const struct report *report)
{
    json_open("not_reached", '[');
    ARRAY_EACH(unreached, &report->unreached) {
        json_open(NULL, '{');
        json_int("pid", unreached->pid);
        json_uint("first_call", unreached->first);
        json_uint("last_call", unreached->last);
        json_uint("calls", unreached->count);
        json_close('}');
    }
    json_close(']');
}

void json_report(const struct trace *trace, const struct report *report)
{
    json_open(NULL, '{');
    json_text("verdict", verdict_names[report_verdict(report)]);
    json_open("findings", '[');
    ARRAY_EACH(finding, &report->findings)
        json_finding(*finding);
    json_close(']');
    if (report->ranking)
        json_ranking(report->ranking);
    json_texts("unchecked", report->unchecked.items, report->unchecked.count);
    json_unreached(report);
    json_texts("notes", report->notes.items, report->notes.count);
    json_text("exception", last_words(trace, report)->exception);
    json_text("assertion", last_words(trace, report)->assertion);
    json_bool("emulated", trace->emulated);
    json_text("imported", trace_imported(trace));
    json_text("device", report->device);
    json_text("fallback_reason", report->fallback_reason);
    json_bool("reproduced", report->reproduced);
    json_bool("relocated", report->relocated);
    json_uint("calls_replayed", report->calls_replayed);
    json_uint("kernels_run", report->kernels_run);
    json_uint("snapshot_bytes_compared", report->bytes_compared);
    json_uint("snapshot_bytes_differing", report->bytes_differing);
    json_uint("substituted_bytes_differing", report->substituted_bytes_differing);
    json_uint("results_compared", report->results_compared);
    json_substitutions(report);
    if (report->cudnn_path)
        json_cudnn(report);
    json_close('}');
}
