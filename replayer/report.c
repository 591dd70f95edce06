#include "replayer/report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "replayer/wording.h"

enum {
    MAX_LISTED = 50
};

static void add_node(struct finding *finding, const struct call *node)
{
    struct call maker;
    if (!call_find(node->trace, node->process, node->span.number, &maker))
        return;
    call_take_identity(&maker);
    finding_evidence(finding, "It is a node of the graph, %s call %" PRIu64 " (%s)%s.",
                     maker.flags & CALL_CAPTURING ? "captured from" : "set up by", maker.number,
                     call_name(&maker),
                     call_place_phrase(node->trace, node->process, maker.number).text);
    finding->stacks[STACK_NODE] = stack_of_call(node->trace, node->process, maker.number);
    finding_figure(finding, "node_call", (int64_t)maker.number);
}

struct finding *report_finding(struct report *report, const struct call *call, const char *kind,
                               enum certainty certainty, const char *summary_format, ...)
{
    FORMAT_INTO(summary, summary_format);
    struct finding *finding = must_alloc(1, sizeof *finding);
    *finding = (struct finding){
        .kind = kind, .certainty = certainty, .rank = RANK_CAUSE, .summary = summary};
    if (call) {
        finding_set_process(finding, call->process);
        finding->call = call->number;
        finding->function = must_format("%s", call_name(call));
        finding->kernel = kernel_of(call);
        finding->stacks[STACK_CALL] = stack_of_call(call->trace, call->process, call->number);
        if (call->flags & CALL_IN_GRAPH)
            add_node(finding, call);
    }
    ARRAY_PUSH(&report->findings, finding);
    return finding;
}

void finding_evidence(struct finding *finding, const char *format, ...)
{
    FORMAT_INTO(text, format);
    ARRAY_PUSH(&finding->evidence, text);
}

void finding_fix(struct finding *finding, const char *format, ...)
{
    FORMAT_INTO(text, format);
    free(finding->fix);
    finding->fix = text;
}

void finding_figure(struct finding *finding, const char *name, int64_t value)
{
    ARRAY_PUSH(&finding->figures, (struct figure){name, 1, {value}});
}

static bool is_listed(const texts *list, const char *ending)
{
    size_t size = strlen(ending);
    ARRAY_EACH(each, list) {
        size_t length = strlen(*each);
        if (length >= size && strcmp(*each + length - size, ending) == 0)
            return true;
    }
    return false;
}

void report_unchecked(struct report *report, const struct call *call, const char *format, ...)
{
    FORMAT_INTO(text, format);
    char *ending = call ? must_format("(%s): %s", call_name(call), text) : must_format("%s", text);
    if (!is_listed(&report->unchecked, ending)) {
        if (report->unchecked.count == MAX_LISTED)
            report->unchecked_left_out++;
        else if (call)
            ARRAY_PUSH(&report->unchecked,
                       must_format("call %" PRIu64 " %s", call->number, ending));
        else
            ARRAY_PUSH(&report->unchecked, must_format("%s", ending));
    }
    free(ending);
    free(text);
}

void report_note(struct report *report, const char *format, ...)
{
    FORMAT_INTO(text, format);
    if (report->notes.count < MAX_LISTED && !is_listed(&report->notes, text))
        ARRAY_PUSH(&report->notes, text);
    else
        free(text);
}

void finding_set_process(struct finding *finding, const struct trace_process *process)
{
    finding->pid = process->pid;
    finding->process_rank = trace_fact(process, "rank");
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = *(struct finding *const *)left;
    const struct finding *b = *(struct finding *const *)right;
    if (a->rank != b->rank)
        return (int)a->rank - (int)b->rank;
    uint64_t a_call = a->call ? a->call : a->noticed_by;
    uint64_t b_call = b->call ? b->call : b->noticed_by;
    if (a_call != b_call)
        return a_call < b_call ? -1 : 1;
    return (int)a->certainty - (int)b->certainty;
}

void report_sort(struct report *report)
{
    if (report->findings.count)
        qsort(report->findings.items, report->findings.count, sizeof *report->findings.items,
              compare_findings);
    if (report->unchecked_left_out)
        ARRAY_PUSH(&report->unchecked, must_format("and %zu more", report->unchecked_left_out));
    report->unchecked_left_out = 0;
}

const struct figure *finding_find_figure(const struct finding *finding, const char *name)
{
    ARRAY_EACH(figure, &finding->figures) {
        if (strcmp(figure->name, name) == 0)
            return figure;
    }
    return NULL;
}

enum verdict report_verdict(const struct report *report)
{
    if (report->findings.count)
        return VERDICT_FAULT;
    return report->unchecked.count ? VERDICT_INCONCLUSIVE : VERDICT_CLEAN;
}

static void free_texts(texts *list)
{
    ARRAY_EACH(each, list)
        free(*each);
    ARRAY_FREE(list);
}

static void finding_free(struct finding *finding)
{
    free(finding->function);
    free(finding->kernel);
    free(finding->file);
    free(finding->summary);
    free(finding->fix);
    free(finding->noticing_function);
    free_texts(&finding->evidence);
    ARRAY_FREE(&finding->figures);
    free(finding);
}

void report_drop_finding(struct report *report, size_t index)
{
    struct finding **at = &report->findings.items[index];
    finding_free(*at);
    memmove(at, at + 1, (--report->findings.count - index) * sizeof(struct finding *));
}

void report_free(struct report *report)
{
    ARRAY_EACH(finding, &report->findings)
        finding_free(*finding);
    ARRAY_EACH(difference, &report->differences) {
        free(difference->function);
        free(difference->recorded);
        free(difference->replayed);
    }
    ARRAY_FREE(&report->findings);
    ARRAY_FREE(&report->differences);
    ARRAY_FREE(&report->unreached);
    ARRAY_FREE(&report->substitutions);
    free_texts(&report->unchecked);
    free_texts(&report->notes);
    free(report->fallback_reason);
    free(report->cudnn_path);
}
