/* Reads what a process did with NCCL. */
#include <inttypes.h>
#include <stdio.h>

#include "replayer/ranks/party.h"

enum {
    FIRST_OWN_OPERATION = 5, /* ncclRedOp_t's from here on differ between ranks */
    MAX_LANES = 1 << 16,
};

struct survey {
    struct party *party;
    struct map lanes, seats; /* places from 1, by a hash of what tells them apart */
    uint64_t opening_group;  /* of a communicator that the end of a group of calls will make */
};

static struct seat *seat_of(struct survey *survey, uint64_t group)
{
    uintptr_t place = (uintptr_t)map_get(&survey->seats, group);
    if (!place) {
        ARRAY_PUSH(&survey->party->seats, (struct seat){.group = group});
        map_put(&survey->seats, group, (void *)(place = survey->party->seats.count));
    }
    return &survey->party->seats.items[place - 1];
}

static struct lane *lane_of(struct survey *survey, struct lane wanted)
{
    uint64_t key = (wanted.group * 0x9e3779b97f4a7c15U + (uint32_t)wanted.rank) * 0x100000001b3U +
                   2 * (uint64_t)(uint32_t)wanted.peer + wanted.sends;
    uintptr_t place = (uintptr_t)map_get(&survey->lanes, key);
    if (!place && survey->party->lanes.count < MAX_LANES) {
        ARRAY_PUSH(&survey->party->lanes, wanted);
        map_put(&survey->lanes, key, (void *)(place = survey->party->lanes.count));
    }
    return place ? &survey->party->lanes.items[place - 1] : NULL;
}

static void take_step(struct survey *survey, const struct call *call)
{
    uint64_t operation = call_word(call, ROLE_VALUE);
    struct step step = {.sequence = call_word(call, ROLE_SEQUENCE),
                        .call = call->number,
                        .kind = collective_kind_of(call->row),
                        .peer = (int)call_word(call, ROLE_PEER),
                        .count = call_word(call, ROLE_COUNT),
                        .type = call_word(call, ROLE_ELEMENT),
                        .operation = operation < FIRST_OWN_OPERATION ? operation : 0};
    struct lane wanted = {.group = call_word(call, ROLE_GROUP),
                          .rank = (int)call_word(call, ROLE_RANK),
                          .ranks = (int)call_word(call, ROLE_RANKS),
                          .peer = collective_is_pairwise(step.kind) ? step.peer : -1,
                          .sends = step.kind == COLLECTIVE_SEND};
    if (!wanted.group || !step.sequence || wanted.rank < 0 || wanted.rank >= wanted.ranks)
        return;
    struct seat *seat = seat_of(survey, wanted.group);
    seat->rank = wanted.rank;
    seat->ranks = wanted.ranks;
    seat->is_spoiled |= call_failed(call) && !status_may_be_an_echo(call->status);
    struct lane *lane = seat->is_spoiled ? NULL : lane_of(survey, wanted);
    if (lane && (!lane->steps.count || ARRAY_LAST(&lane->steps)->sequence < step.sequence))
        ARRAY_PUSH(&lane->steps, step);
    if (lane)
        lane->is_current = true;
}

static void take_making(struct survey *survey, const struct call *call)
{
    struct seat *seat = seat_of(survey, call_word(call, ROLE_GROUP));
    seat->is_whole = true;
    if (call_value(call, ROLE_RANK)->present) {
        seat->rank = (int)call_word(call, ROLE_RANK);
        seat->ranks = (int)call_word(call, ROLE_RANKS);
    }
    if (call_word(call, ROLE_FLAGS))
        survey->opening_group = seat->group;
    else if (call_succeeded(call))
        seat->joined_ns = call->end_ns;
}

static void note_distress(struct party *party, const struct call *call, int64_t status)
{
    if (!party->distress.text[0] && status_may_be_an_echo(status))
        snprintf(party->distress.text, sizeof party->distress.text, "%s gave %s", call_name(call),
                 status_name(call->trace, API_NCCL, 0, status).text);
}

static void take_call(struct survey *survey, const struct call *call)
{
    enum api_action action = call->row->action;
    if (call_failed(call))
        note_distress(survey->party, call, call->status);
    if (strcmp(call->row->symbol, "ncclCommGetAsyncError") == 0)
        note_distress(survey->party, call, (int64_t)call_word(call, ROLE_VALUE));
    if (action == ACTION_COLLECTIVE) {
        take_step(survey, call);
    } else if (action == ACTION_COMMUNICATOR && call->row->role_positions[ROLE_NEW] >= 0) {
        if (call_word(call, ROLE_GROUP))
            take_making(survey, call);
    } else if (action == ACTION_COMMUNICATOR && survey->opening_group &&
               !call_word(call, ROLE_FLAGS)) {
        seat_of(survey, survey->opening_group)->joined_ns = call_succeeded(call) ? call->end_ns : 0;
        survey->opening_group = 0;
    }
}

static void lose_sight(struct party *party)
{
    ARRAY_EACH(lane, &party->lanes)
        lane->is_current = false;
    ARRAY_EACH(seat, &party->seats)
        seat->is_whole = false;
}

static int64_t rank_of(const struct party *party)
{
    const struct seat *widest = NULL;
    ARRAY_EACH(seat, &party->seats) {
        if (seat->ranks > (widest ? widest->ranks : 0))
            widest = seat;
    }
    return trace_fact_number(party->process, "rank", widest ? widest->rank : -1);
}

bool party_survey(struct party *party, struct node *node, const struct trace_process *process)
{
    *party = (struct party){.node = node, .process = process};
    if (!process->calls.count)
        return false;
    struct survey survey = {.party = party};
    struct call call;
    ARRAY_EACH(event, &process->events) {
        if (event->type == RECORD_GAP || event->type == RECORD_UNSEEN ||
            event->type == RECORD_RESUME)
            lose_sight(party);
        party->has_device_error |= event->type == RECORD_FAULT;
        if (event->type != RECORD_ENTER || !call_decode(node->trace, process, event->call, &call) ||
            call.parent)
            continue;
        party->last_call = call.number;
        if (api_runs_kernels(call.row) || call.row->action == ACTION_COPY ||
            call.row->action == ACTION_FILL || call.row->action == ACTION_ALLOCATE)
            party->last_work = call.number;
        if (call.row->library == API_NCCL)
            take_call(&survey, &call);
    }
    map_free(&survey.lanes, NULL);
    map_free(&survey.seats, NULL);
    party->rank = rank_of(party);
    party_read_ending(party);
    return true;
}

void party_free(struct party *party)
{
    ARRAY_EACH(lane, &party->lanes)
        ARRAY_FREE(&lane->steps);
    ARRAY_FREE(&party->lanes);
    ARRAY_FREE(&party->seats);
}

bool party_find_call(const struct party *party, uint64_t number, struct call *call)
{
    return call_find(party->node->trace, party->process, number, call);
}

struct rank_name rank_name(const struct rank_account *account)
{
    struct rank_name name;
    snprintf(name.text, sizeof name.text, "%s %" PRId64, account->rank < 0 ? "process" : "rank",
             account->rank < 0 ? account->process->pid : account->rank);
    return name;
}

struct rank_name party_name(const struct party *party)
{
    return rank_name(&(struct rank_account){.process = party->process, .rank = party->rank});
}
