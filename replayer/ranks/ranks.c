#include <inttypes.h>

#include "base/text.h"
#include "replayer/ranks/causes.h"

enum {
    MAX_NAMED_RANKS = 8,
    MAX_PARTIES_OF_NODE = 1024, /* each is compared with each other */
    MAX_RANKS = 1 << 20,
};

/* A launcher has no rank, and a data loader or a compiler only inherits one. */
static bool is_helper(const struct party *party, const parties *of_node)
{
    ARRAY_EACH(other, of_node) {
        if (other->rank >= 0 && !party->seats.count &&
            (party->rank < 0 ||
             (party->rank == other->rank && party->process->parent_pid == other->process->pid)))
            return true;
    }
    return false;
}

static parties survey_all(struct node *nodes, size_t count)
{
    parties all = {0};
    for (struct node *node = nodes; node < nodes + count; node++) {
        parties of_node = {0};
        ARRAY_EACH(process, &node->trace->processes) {
            struct party party;
            if (of_node.count < MAX_PARTIES_OF_NODE && party_survey(&party, node, process))
                ARRAY_PUSH(&of_node, party);
        }
        ARRAY_EACH(party, &of_node) {
            if ((party->rank >= 0 || count > 1) && !is_helper(party, &of_node))
                ARRAY_PUSH(&all, *party);
            else
                party_free(party);
        }
        ARRAY_FREE(&of_node);
    }
    return all;
}

static int64_t count_expected(const parties *all)
{
    int64_t most = 0;
    ARRAY_EACH(party, all) {
        int64_t ranks = trace_fact_number(party->process, "ranks", 0);
        most = ranks > most ? ranks : most;
    }
    return most < MAX_RANKS ? most : MAX_RANKS;
}

/* Without a launcher's count, each communicator's ranks are counted. */
static bool lacks_members(const parties *all)
{
    ARRAY_EACH(party, all) {
        ARRAY_EACH(seat, &party->seats) {
            int found = 0;
            ARRAY_EACH(other, all) {
                int lanes = 0;
                bool sits = false;
                ARRAY_EACH(lane, &other->lanes)
                    lanes += lane->group == seat->group && lane->peer < 0;
                ARRAY_EACH(theirs, &other->seats)
                    sits |= theirs->group == seat->group;
                found += lanes ? lanes : sits;
            }
            if (found < seat->ranks)
                return true;
        }
    }
    return false;
}

/* Empty if every rank is there. */
static struct text name_missing(const parties *all)
{
    struct text text = {0};
    struct map present = {0};
    int64_t expected = count_expected(all);
    int64_t missing = 0;
    ARRAY_EACH(party, all)
        map_put(&present, (uint64_t)party->rank, party);
    for (int64_t rank = 0; rank < expected; rank++) {
        if (!map_get(&present, (uint64_t)rank) && missing++ < MAX_NAMED_RANKS)
            text_add(&text, "%s%" PRId64, missing > 1 ? ", " : "rank ", rank);
    }
    if (missing > MAX_NAMED_RANKS)
        text_add(&text, " and %" PRId64 " more", missing - MAX_NAMED_RANKS);
    if (!expected && lacks_members(all))
        text_add(&text, "some of the job's ranks");
    map_free(&present, NULL);
    return text;
}

static char *describe(const struct party *party)
{
    struct text text = {0};
    const struct finding *finding = party->finding;
    enum rank_state state = party_state(party);
    if (finding)
        text_add(&text, "%s; ", finding->kind);
    if (party->awaited && state != RANK_STATE_FAILED && state != RANK_STATE_HEALTHY)
        text_add(&text, "waited for %s in %s; ", party_name(party->awaited).text,
                 call_phrase(party->node->trace, party->process, party->waiting_step->call).text);
    if (state == RANK_STATE_ECHO && party->distress.text[0])
        text_add(&text, "%s; ", party->distress.text);
    text_add(&text, "%s", party->ending_words.text);
    if (party->exception)
        text_add(&text, ": %.200s", party->exception);
    return must_format("%s", text.characters);
}

static int compare_accounts(const void *left, const void *right)
{
    const struct rank_account *a = left;
    const struct rank_account *b = right;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    if (a->node != b->node)
        return a->node < b->node ? -1 : 1;
    return (a->process > b->process) - (a->process < b->process);
}

static void give_accounts(const parties *all, struct cause cause, struct ranking *ranking)
{
    ARRAY_EACH(party, all) {
        ARRAY_PUSH(&ranking->accounts,
                   (struct rank_account){party->node, party->process, party->rank,
                                         trace_meta(party->node->trace, "host"), party_state(party),
                                         describe(party)});
    }
    if (all->count)
        qsort(ranking->accounts.items, all->count, sizeof(struct rank_account), compare_accounts);
    ARRAY_EACH(account, &ranking->accounts) {
        if (cause.first && !cause.is_doubtful && account->process == cause.first->process)
            ranking->first = account;
    }
    ranking->basis = cause.basis;
}

/* The first rank's findings lead, in their own order. */
static void put_first(struct report *report, const struct party *first)
{
    struct finding **findings = report->findings.items;
    size_t placed = 0;
    for (size_t i = 0; i < report->findings.count; i++) {
        struct finding *finding = findings[i];
        if (finding->pid && finding->pid != first->process->pid)
            continue;
        memmove(findings + placed + 1, findings + placed, (i - placed) * sizeof(struct finding *));
        findings[placed++] = finding;
    }
}

/* Ranks run the same code, so they tend to have the same faults. */
static bool count_as_repeat(struct report *report, const struct finding *finding)
{
    ARRAY_EACH(each, &report->findings) {
        if (finding_is(*each, finding->kind) && (*each)->line == finding->line && finding->file &&
            (*each)->file && strcmp((*each)->file, finding->file) == 0) {
            (*each)->repeats += finding->repeats + 1;
            return true;
        }
    }
    return false;
}

static void absorb(struct report *whole, struct node *node)
{
    struct report *part = &node->report;
    size_t kept = 0;
    ARRAY_EACH(each, &part->findings) {
        if (count_as_repeat(whole, *each)) {
            part->findings.items[kept++] = *each;
            continue;
        }
        finding_evidence(*each, "This is in %s.", node->trace->path);
        ARRAY_PUSH(&whole->findings, *each);
    }
    part->findings.count = kept;
    ARRAY_EACH(text, &part->unchecked)
        report_unchecked(whole, NULL, "in %s, %s", node->trace->path, *text);
    whole->calls_replayed += part->calls_replayed;
    whole->kernels_run += part->kernels_run;
    whole->bytes_compared += part->bytes_compared;
    whole->bytes_differing += part->bytes_differing;
    whole->results_compared += part->results_compared;
    if (node->trace->emulated)
        report_note(whole, "This trace was recorded on the emulator, not on a GPU.");
}

static struct node *choose_lead(struct node *nodes, size_t count, struct cause cause)
{
    for (size_t i = 0; !cause.first && i < count; i++) {
        if (nodes[i].report.findings.count)
            return &nodes[i];
    }
    return cause.first ? cause.first->node : nodes;
}

static void list_doubts(struct report *report, const parties *all, struct cause cause,
                        const struct text *missing)
{
    ARRAY_EACH(party, all) {
        if (cause.is_explained || party_state(party) != RANK_STATE_ECHO)
            continue;
        if (missing->length)
            report_unchecked(
                report, NULL,
                "%s may only have met the failure of another (%s), and no trace was given of "
                "%s; give `culprit explain` the traces of all ranks",
                party_name(party).text, party->distress.text, missing->characters);
        else
            report_unchecked(report, NULL,
                             "%s lost touch with the others (%s), and no rank failed or fell "
                             "behind first; suspect the network",
                             party_name(party).text, party->distress.text);
        return;
    }
    if (missing->length && all->count > 1)
        report_note(report, "No trace was given of %s.", missing->characters);
}

struct node *ranks_judge(struct node *nodes, size_t count, struct ranking *ranking)
{
    *ranking = (struct ranking){0};
    parties all = survey_all(nodes, count);
    struct text missing = name_missing(&all);
    struct cause cause = find_cause(&all, !missing.length);
    struct node *lead = choose_lead(nodes, count, cause);
    give_accounts(&all, cause, ranking);
    if (cause.first)
        put_first(&lead->report, cause.first);
    for (struct node *node = nodes; node < nodes + count; node++) {
        if (node != lead)
            absorb(&lead->report, node);
    }
    list_doubts(&lead->report, &all, cause, &missing);
    if (lead->report.unchecked_left_out)
        ARRAY_PUSH(&lead->report.unchecked,
                   must_format("and %zu more", lead->report.unchecked_left_out));
    if (all.count > 1 || count > 1)
        lead->report.ranking = ranking;
    ARRAY_EACH(party, &all)
        party_free(party);
    ARRAY_FREE(&all);
    return lead;
}

void ranking_free(struct ranking *ranking)
{
    ARRAY_EACH(account, &ranking->accounts)
        free(account->words);
    ARRAY_FREE(&ranking->accounts);
}
