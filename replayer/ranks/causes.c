#include "replayer/ranks/causes.h"

#include <ctype.h>
#include <stdio.h>

enum {
    MAX_LISTED_WAITERS = 4
};

static bool is_distressed(const struct party *party)
{
    return party->distress.text[0];
}

/* A wait that never ends is a hang on every rank but the one that is waited for. */
static bool is_echo(const struct party *party, const struct finding *finding)
{
    struct call call;
    bool in_nccl = party_find_call(party, finding->call, &call);
    if (in_nccl)
        call_to_outermost(&call);
    in_nccl = in_nccl && call.row->library == API_NCCL;
    if (finding_is(finding, "hang"))
        return finding->certainty != CERTAINTY_PROVEN &&
               (in_nccl ||
                (!finding->call && party->lanes.count && (party->awaited || !party->is_awaited)));
    return in_nccl && call_failed(&call) && status_may_be_an_echo(call.status);
}

static bool is_of(const struct party *party, const struct finding *finding)
{
    struct call call;
    return finding->pid == party->process->pid &&
           (!finding->call || party_find_call(party, finding->call, &call));
}

static void sort_out_findings(struct party *party)
{
    ARRAY_EACH(each, &party->node->report.findings) {
        struct finding *finding = *each;
        if (!is_of(party, finding))
            continue;
        party->has_device_error |= finding->noticed_by != 0 && !is_echo(party, finding);
        if (!is_echo(party, finding) && !party->finding)
            party->finding = finding;
        else if (is_echo(party, finding) && !is_distressed(party))
            snprintf(party->distress.text, sizeof party->distress.text,
                     "its card made no progress");
    }
}

static void drop_echoes(struct party *party, bool keeps_hangs)
{
    struct report *report = &party->node->report;
    for (size_t i = report->findings.count; i--;) {
        const struct finding *finding = report->findings.items[i];
        if (is_of(party, finding) && is_echo(party, finding) &&
            !(keeps_hangs && finding_is(finding, "hang")))
            report_drop_finding(report, i);
    }
}

static bool died(const struct party *party)
{
    return party->ending >= ENDING_KILLED;
}

static bool failed_by_itself(const struct party *party)
{
    const struct finding *finding = party->finding;
    if (finding && (party->has_device_error || finding_is(finding, "hang") ||
                    finding_is(finding, "collective-mismatch")))
        return true;
    /* With no words of its own, one that was waiting has most likely given up, or been killed. */
    return died(party) && !is_distressed(party) &&
           (party->exception || finding || !party->awaited || party->ending == ENDING_CRASH);
}

enum rank_state party_state(const struct party *party)
{
    if (failed_by_itself(party) || party->is_blamed)
        return RANK_STATE_FAILED;
    if (is_distressed(party) || (died(party) && party->awaited))
        return RANK_STATE_ECHO;
    if (party->finding)
        return RANK_STATE_FLAWED;
    return party->ending == ENDING_SUCCESS ? RANK_STATE_HEALTHY : RANK_STATE_STOPPED;
}

/* A kill that reaches the whole job finds some rank behind the others, which is no fault of its. */
static bool was_all_killed(const parties *all)
{
    ARRAY_EACH(party, all) {
        if (party->ending != ENDING_KILLED || is_distressed(party) || party->finding)
            return false;
    }
    return true;
}

static struct cause first_to_fail(parties *all)
{
    struct cause cause = {.basis = BASIS_ONLY_FAILURE};
    enum rank_basis basis;
    /* A launcher kills the ranks that do not stop when it asks. */
    bool counts_kills = !was_all_killed(all);
    ARRAY_EACH(party, all)
        counts_kills &=
            !failed_by_itself(party) || (party->ending == ENDING_KILLED && !party->finding);
    ARRAY_EACH(party, all) {
        if (!counts_kills && party->ending == ENDING_KILLED && !party->finding &&
            !is_distressed(party))
            party->ending = ENDING_STOPPED;
        if (failed_by_itself(party) &&
            (!cause.first || party_failed_before(party, cause.first, &basis)))
            cause.first = party;
    }
    ARRAY_EACH(party, all) {
        if (party == cause.first || !failed_by_itself(party))
            continue;
        party_failed_before(cause.first, party, &basis);
        cause.basis = basis > cause.basis ? basis : cause.basis;
    }
    return cause;
}

static struct phrase waiting_phrase(const struct party *party)
{
    struct phrase phrase;
    const struct trace *trace = party->node->trace;
    uint64_t call = party->waiting_step->call;
    snprintf(phrase.text, sizeof phrase.text, "%s waited for %s in %.120s%.120s",
             party_name(party).text, party_name(party->awaited).text,
             call_phrase(trace, party->process, call).text,
             call_place_phrase(trace, party->process, call).text);
    phrase.text[0] = (char)toupper((unsigned char)phrase.text[0]);
    return phrase;
}

static void report_deadlock(struct party *member)
{
    struct call call;
    bool has_call = party_find_call(member, member->waiting_step->call, &call);
    struct finding *finding =
        report_finding(&member->node->report, has_call ? &call : NULL, "collective-mismatch",
                       CERTAINTY_LIKELY, "The ranks wait for one another in a circle.");
    const struct party *party = member;
    do {
        finding_evidence(finding, "%s.", waiting_phrase(party).text);
        party = party->awaited;
    } while (party != member);
    finding_fix(finding, "Make the ranks issue these calls in one order, or put a send and its "
                         "receipt between ncclGroupStart and ncclGroupEnd.");
}

/* Follows the waits from a rank in trouble. Gives NULL where they lead nowhere or in a circle. */
static struct party *find_awaited(parties *all, bool *is_deadlock)
{
    ARRAY_EACH(start, all) {
        if (!start->awaited || !(is_distressed(start) || start->ending >= ENDING_CRASH))
            continue;
        struct party *party = start;
        for (size_t hops = 0; party->awaited && hops < all->count; hops++)
            party = party->awaited;
        *is_deadlock = party->awaited;
        if (*is_deadlock) {
            report_deadlock(party);
            return NULL;
        }
        /* One that is in trouble too was held up by a rank that these traces do not show. */
        if (!is_distressed(party))
            return party;
    }
    return NULL;
}

static void report_loss(const parties *all, struct party *lost)
{
    struct call call;
    bool is_gone = died(lost) || lost->ending == ENDING_SUCCESS;
    struct rank_name name = party_name(lost);
    name.text[0] = (char)toupper((unsigned char)name.text[0]);
    struct finding *finding = lost->finding = report_finding(
        &lost->node->report, NULL, is_gone ? "rank-lost" : "rank-stalled",
        lost->node->trace->complete ? CERTAINTY_LIKELY : CERTAINTY_POSSIBLE, "%s %s%s%s", name.text,
        is_gone ? lost->ending_words.text : "never made a call that the others waited for",
        lost->exception ? ": "
        : is_gone       ? " while the others needed it."
                        : ".",
        lost->exception ? lost->exception : "");
    finding_set_process(finding, lost->process);
    if (party_find_call(lost, lost->last_work, &call))
        finding_evidence(finding, "Its last work was %s%s%s.",
                         call_phrase(call.trace, call.process, call.number).text,
                         call_place_phrase(call.trace, call.process, call.number).text,
                         call.returned ? "" : ", which never returned");
    size_t listed = 0;
    ARRAY_EACH(party, all) {
        if (party->awaited == lost && listed++ < MAX_LISTED_WAITERS)
            finding_evidence(finding, "%s.", waiting_phrase(party).text);
    }
    if (!is_gone)
        finding_evidence(finding, "It %s.", lost->ending_words.text);
    finding_fix(finding, "%s",
                lost->ending == ENDING_KILLED
                    ? "Look for the kernel's out-of-memory killer in that node's log (dmesg)."
                : died(lost) ? "No fault was found in its CUDA calls: look at that rank's own "
                               "error, not at the others'."
                             : "Look at what that rank's host code did after that, such "
                               "as a branch that skips the collective or a loader that blocks.");
}

static bool has_victims(const parties *all)
{
    ARRAY_EACH(party, all) {
        if (party_state(party) == RANK_STATE_ECHO || party_state(party) == RANK_STATE_STOPPED)
            return true;
    }
    return false;
}

/* Where no trace shows the cause, an error of the system or a hang is all that there is to say. */
static void report_unexplained(struct party *party, bool is_all_here)
{
    struct report *report = &party->node->report;
    if (!is_all_here) {
        drop_echoes(party, true);
        return;
    }
    ARRAY_EACH(each, &report->findings) {
        if (is_of(party, *each) && is_echo(party, *each))
            finding_fix(*each, "No rank failed or fell behind first, so suspect the network or "
                               "NCCL's setup: run again with NCCL_DEBUG=WARN.");
    }
}

struct cause find_cause(parties *all, bool is_all_here)
{
    bool blames_one = parties_check_agreement(all);
    parties_find_waits(all);
    ARRAY_EACH(party, all) {
        if (party->awaited)
            party->awaited->is_awaited = true;
    }
    ARRAY_EACH(party, all) {
        if (party == all->items || party->node != party[-1].node)
            report_sort(&party->node->report);
        sort_out_findings(party);
    }
    struct cause cause = first_to_fail(all);
    bool is_deadlock = false;
    if (!cause.first) {
        cause = (struct cause){.first = find_awaited(all, &is_deadlock), .basis = BASIS_AWAITED};
        if (cause.first)
            cause.first->is_blamed = true;
    }
    if (cause.first && !cause.first->finding && has_victims(all))
        report_loss(all, cause.first);
    ARRAY_EACH(party, all) {
        if (cause.first || is_deadlock)
            drop_echoes(party, false);
        else
            report_unexplained(party, is_all_here);
    }
    cause.is_explained = cause.first || is_deadlock;
    cause.is_doubtful = !blames_one && cause.first && cause.first->finding &&
                        finding_is(cause.first->finding, "collective-mismatch");
    return cause;
}
