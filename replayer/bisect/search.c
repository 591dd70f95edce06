/*
 * The search. It asks in turn where versions part in their verdict, in their answers and in their
 * choice of engines, and goes on to the next question only when the two ends agree.
 */
#include "replayer/bisect/parts.h"

enum question {
    QUESTION_FAULT,
    QUESTION_ANSWERS,
    QUESTION_CHOICES,
};

static bool has_run(const struct version *version)
{
    enum standing standing = version->trial.standing;
    return standing == STANDING_GOOD || standing == STANDING_BAD || standing == STANDING_UNCLEAR;
}

static bool needs_runs(const struct bisector *bisector, const struct version *version)
{
    if (!version->library && !version->is_wheel)
        return false;
    /* A hang is not waited for twice. */
    bool hung = version->trial.kind && strcmp(version->trial.kind, "hang") == 0;
    return !version->trial.standing ||
           (has_run(version) && !hung && version->tries < bisector->options->repeat);
}

static bool is_open(const struct bisector *bisector, const struct version *version,
                    enum question question)
{
    if (question != QUESTION_CHOICES)
        return needs_runs(bisector, version);
    return version->order >= FIRST_TO_PLAN_WITHOUT_A_CARD && !version->is_planned &&
           (needs_runs(bisector, version) ||
            (has_run(version) && (version->library || version->is_wheel)));
}

static bool is_answered(const struct bisector *bisector, const struct version *version,
                        enum question question)
{
    if (!has_run(version) || is_open(bisector, version, question))
        return false;
    if (question == QUESTION_FAULT)
        return version->trial.standing != STANDING_UNCLEAR;
    return question == QUESTION_ANSWERS || answers_include(&version->trial, ANSWER_CHOICE);
}

static struct parting parting_of(const struct bisector *bisector, const struct version *older,
                                 const struct version *newer, enum question question)
{
    return answers_compare(bisector->trace, &older->trial, &newer->trial,
                           question == QUESTION_CHOICES ? ANSWER_CHOICE : ANSWER_STATUS,
                           question == QUESTION_FAULT     ? ANSWER_ENDING
                           : question == QUESTION_ANSWERS ? ANSWER_OUTPUT
                                                          : ANSWER_CHOICE);
}

static bool differ(const struct bisector *bisector, const struct version *older,
                   const struct version *newer, enum question question)
{
    return question == QUESTION_FAULT ? older->trial.standing != newer->trial.standing
                                      : parting_of(bisector, older, newer, question).call != 0;
}

static void tell_standing(const struct bisector *bisector, const struct version *version)
{
    enum standing standing = version->trial.standing;
    bisector_tell(bisector, "%s is %s", version_phrase(bisector->result, version).text,
                  standing == STANDING_GOOD      ? "good"
                  : standing == STANDING_BAD     ? "bad"
                  : standing == STANDING_WAITING ? "waiting"
                                                 : "skipped");
}

static bool run_once(struct bisector *bisector, struct version *version)
{
    struct trial trial = {0};
    bisector_tell(bisector, "replaying on %s, run %u of %u",
                  version_phrase(bisector->result, version).text, version->tries + 1,
                  bisector->options->repeat);
    bool ok = trial_run(bisector, version, &trial);
    version->tries++;
    version->faults += trial.standing == STANDING_BAD;
    if (version->tries == 1 ||
        (trial.standing != STANDING_GOOD && version->trial.standing != STANDING_BAD)) {
        trial_free(&version->trial);
        version->trial = trial;
        version->is_planned = false;
    } else {
        trial_free(&trial);
    }
    return ok && state_save(bisector, version);
}

static bool try_version(struct bisector *bisector, struct version *version, enum question question)
{
    if (version->is_wheel && !version->library)
        wheels_fetch(bisector, version);
    bool was_open = needs_runs(bisector, version);
    while (needs_runs(bisector, version)) {
        if (!run_once(bisector, version))
            return false;
    }
    if (was_open || !has_run(version))
        tell_standing(bisector, version);
    if (question != QUESTION_CHOICES || !has_run(version))
        return true;
    bisector_tell(bisector, "asking %s for its choice of engines",
                  version_phrase(bisector->result, version).text);
    version->is_planned = true;
    return choices_ask(bisector, version) && state_save(bisector, version);
}

/* What is known so far. All are NULL when nothing is, and `after` is until two differ. */
struct survey {
    struct version *first, *last;
    struct version *before, *after;
};

static struct survey survey_of(const struct bisector *bisector, enum question question)
{
    struct survey survey = {0};
    ARRAY_EACH(version, &bisector->result->versions) {
        if (!is_answered(bisector, version, question))
            continue;
        survey.first = survey.first ? survey.first : version;
        survey.last = version;
        if (!survey.after && differ(bisector, survey.first, version, question))
            survey.after = version;
        else if (!survey.after)
            survey.before = version;
    }
    return survey;
}

typedef bool (*version_test)(const struct bisector *, const struct version *, enum question);

/* The middle one of those from `from` up to `to` that pass the test. */
static struct version *middle(const struct bisector *bisector, struct version *from,
                              const struct version *to, version_test test, enum question question)
{
    size_t count = 0;
    for (const struct version *version = from; version < to; version++)
        count += test(bisector, version, question);
    count /= 2;
    for (; from < to; from++) {
        if (test(bisector, from, question) && !count--)
            return from;
    }
    return NULL;
}

/*
 * Among those beyond `known` in one direction: the outermost, or the middle of those before one
 * that was skipped. Past a wheel that lacks a call, others are not worth their download.
 */
static struct version *outward(const struct bisector *bisector, struct version *known, int step,
                               enum question question)
{
    struct version *begin = bisector->result->versions.items;
    ptrdiff_t count = (ptrdiff_t)bisector->result->versions.count;
    struct version *outermost = NULL;
    bool is_past_a_gap = false;
    for (ptrdiff_t i = known - begin + step; i >= 0 && i < count; i += step) {
        struct version *version = begin + i;
        if (is_open(bisector, version, question)) {
            outermost = is_past_a_gap && version->is_wheel ? outermost : version;
        } else if (version->tries) {
            if (outermost)
                return step > 0 ? middle(bisector, known, version, is_open, question)
                                : middle(bisector, version, known, is_open, question);
            is_past_a_gap |= version->trial.standing != STANDING_UNUSABLE;
        }
    }
    return outermost;
}

static struct version *next_version(const struct bisector *bisector, enum question question)
{
    struct survey survey = survey_of(bisector, question);
    if (survey.after)
        return middle(bisector, survey.before, survey.after, is_open, question);
    if (survey.first) {
        struct version *newer = outward(bisector, survey.last, 1, question);
        return newer ? newer : outward(bisector, survey.first, -1, question);
    }
    /* The oldest first. If that is skipped, the newest is likelier to run than the next oldest. */
    struct version *oldest = NULL;
    struct version *newest = NULL;
    bool any_tried = false;
    ARRAY_EACH(version, &bisector->result->versions) {
        any_tried |= !oldest && version->tries && question != QUESTION_CHOICES;
        newest = is_open(bisector, version, question) ? version : newest;
        oldest = oldest ? oldest : newest;
    }
    return any_tried ? newest : oldest;
}

static bool is_waiting(const struct bisector *bisector, const struct version *version,
                       enum question question)
{
    (void)bisector;
    (void)question;
    return version->trial.standing == STANDING_WAITING;
}

static const struct version *awaited_driver(const struct bisector *bisector, struct survey survey)
{
    if (survey.after)
        return middle(bisector, survey.before, survey.after, is_waiting, QUESTION_FAULT);
    const struct version *found = NULL;
    ARRAY_EACH(version, &bisector->result->versions) {
        if (version->trial.standing != STANDING_WAITING)
            continue;
        if (!survey.first || version < survey.first)
            return version;
        found = version > survey.last ? version : found;
    }
    return found;
}

static void conclude(const struct bisector *bisector, struct survey survey, enum question question)
{
    struct bisection *result = bisector->result;
    result->older = survey.before;
    result->newer = survey.after;
    result->parting = parting_of(bisector, survey.before, survey.after, question);
    if (question != QUESTION_FAULT) {
        result->conclusion = CONCLUSION_CHANGED;
        return;
    }
    bool broke = survey.after->trial.standing == STANDING_BAD;
    const struct trial *bad = broke ? &survey.after->trial : &survey.before->trial;
    result->conclusion = broke ? CONCLUSION_BROKE : CONCLUSION_FIXED;
    if (!result->parting.call)
        result->parting = (struct parting){.process = bad->process, .call = bad->call};
}

static bool ask(struct bisector *bisector, enum question question, struct survey *survey)
{
    for (struct version *version; (version = next_version(bisector, question));) {
        if (!try_version(bisector, version, question))
            return false;
    }
    *survey = survey_of(bisector, question);
    if (survey->after)
        conclude(bisector, *survey, question);
    return true;
}

static void note_same_choices(const struct bisector *bisector, struct survey survey)
{
    if (survey.first == survey.last)
        bisector_note(bisector,
                      "Engines and workspaces were not compared. That takes a plan, a card's "
                      "description (the trace's, or --card), and two versions from 9.10 on.");
    else
        bisector_note(bisector,
                      "In %s and %s, the heuristics choose the same engines and workspaces.",
                      survey.first->name, survey.last->name);
}

bool search(struct bisector *bisector)
{
    struct bisection *result = bisector->result;
    enum question last = choices_can_be_asked(bisector) ? QUESTION_CHOICES : QUESTION_ANSWERS;
    struct survey verdicts = {0};
    struct survey survey = {0};
    for (enum question question = 0; question <= last && !survey.after && !result->awaited;
         question++) {
        /* A later question may come upon a version whose verdict is not that of the ends. */
        if (!ask(bisector, question, &survey) || !ask(bisector, QUESTION_FAULT, &verdicts))
            return false;
        result->awaited = awaited_driver(bisector, verdicts);
        if (verdicts.after)
            return true;
    }
    if (survey.after || result->awaited)
        return true;
    if (last == QUESTION_CHOICES)
        note_same_choices(bisector, survey);
    if (verdicts.first != verdicts.last) {
        result->conclusion = CONCLUSION_AGREE;
        result->older = verdicts.first;
        result->newer = verdicts.last;
    }
    return true;
}
