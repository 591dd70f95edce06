/* Finds the first call that two versions answered differently. */
#include <stdio.h>

#include "replayer/bisect/parts.h"
#include "replayer/statuses.h"

static int compare_places(const void *left, const void *right)
{
    const struct answer *a = left;
    const struct answer *b = right;
    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    if (a->call != b->call)
        return a->call < b->call ? -1 : 1;
    return (int)a->kind - (int)b->kind;
}

void answers_add(struct trial *trial, const struct trace_process *process, uint64_t call,
                 enum answer_kind kind, const char *text)
{
    ARRAY_PUSH(&trial->answers, (struct answer){process->id, call, kind, must_format("%s", text)});
}

void answers_sort(struct trial *trial)
{
    if (trial->answers.count)
        qsort(trial->answers.items, trial->answers.count, sizeof(struct answer), compare_places);
}

bool answers_include(const struct trial *trial, enum answer_kind kind)
{
    ARRAY_EACH(answer, &trial->answers) {
        if (answer->kind == kind)
            return true;
    }
    return false;
}

static const struct answer *counterpart_in(const struct trial *trial, const struct answer *answer)
{
    return trial->answers.count ? bsearch(answer, trial->answers.items, trial->answers.count,
                                          sizeof *answer, compare_places)
                                : NULL;
}

static struct status_name as_status(const struct answer *answer)
{
    struct status_name name;
    snprintf(name.text, sizeof name.text, "%s", answer->text);
    return name;
}

/* Only whether a result is the job's counts: a wrong one may be garbage that never repeats. */
static bool agree(const struct answer *one, const struct answer *other)
{
    if (one->kind == ANSWER_STATUS)
        return statuses_mean_the_same(as_status(one), as_status(other));
    return one->kind == ANSWER_RESULT || strcmp(one->text, other->text) == 0;
}

/* What a version said at a call for which it has no such answer. False if it was not asked. */
static bool word_silence(const struct trace *trace, const struct trial *trial,
                         const struct answer *answer, char *text)
{
    for (enum answer_kind kind = 0; answer->kind <= ANSWER_ENDING && kind <= ANSWER_ENDING;
         kind++) {
        const struct answer *instead =
            counterpart_in(trial, &(struct answer){answer->process, answer->call, kind, NULL});
        if (instead)
            return snprintf(text, CHILD_TEXT_BYTES, "%s", instead->text);
    }
    const struct trace_process *process = trace_process(trace, answer->process);
    struct call call;
    if (answer->kind == ANSWER_CHOICE || !process ||
        !call_find(trace, process, answer->call, &call))
        return false;
    if (answer->kind == ANSWER_STATUS && !call_succeeded(&call))
        return false;
    return snprintf(text, CHILD_TEXT_BYTES, "%s",
                    answer->kind == ANSWER_RESULT   ? "the job's result"
                    : answer->kind == ANSWER_OUTPUT ? "the job's output"
                    : call_succeeded(&call)         ? call_status(&call).text
                                                    : "no failure");
}

/* The first answer of `one` that `other` does not share, and the words for the other's. */
static const struct answer *first_unshared(const struct trace *trace, const struct trial *one,
                                           const struct trial *other, enum answer_kind first,
                                           enum answer_kind last, char *others_text)
{
    ARRAY_EACH(answer, &one->answers) {
        if (answer->kind < first || answer->kind > last)
            continue;
        const struct answer *twin = counterpart_in(other, answer);
        if (twin)
            snprintf(others_text, CHILD_TEXT_BYTES, "%s", twin->text);
        if (twin ? !agree(answer, twin) : word_silence(trace, other, answer, others_text))
            return answer;
    }
    return NULL;
}

struct parting answers_compare(const struct trace *trace, const struct trial *older,
                               const struct trial *newer, enum answer_kind first,
                               enum answer_kind last)
{
    struct parting parting = {0};
    const struct answer *olders = first_unshared(trace, older, newer, first, last, parting.newer);
    const struct answer *newers = first_unshared(trace, newer, older, first, last, parting.older);
    bool is_olders = olders && (!newers || compare_places(olders, newers) <= 0);
    const struct answer *answer = is_olders ? olders : newers;
    if (!answer)
        return (struct parting){0};
    snprintf(is_olders ? parting.older : parting.newer, CHILD_TEXT_BYTES, "%s", answer->text);
    parting.process = answer->process;
    parting.call = answer->call;
    parting.kind = answer->kind;
    return parting;
}
