/*
 * Operations among a warp's lanes. Each lane waits until the members that it names have arrived,
 * perhaps at another copy of the instruction or in another call.
 */
#include "replayer/cpu/ptx/checks/hooks.h"
#include "replayer/cpu/ptx/collectives.h"
#include "replayer/cpu/ptx/lanewise.h"
#include "replayer/cpu/ptx/machine.h"

struct meeting {
    const struct warp *warp;
    uint32_t present;
    struct datum values[WARP_SIZE];
};

struct outcome_pair {
    struct datum first, second;
    bool same_for_all;
};

static struct datum operand_of(const struct warp *warp, uint32_t lane, unsigned position)
{
    return frame_get(warp_position(warp, lane).frame, waiting_at(warp, lane)->operands[position],
                     lane);
}

static uint32_t members_of(const struct meeting *meeting, uint32_t lane)
{
    return meeting->warp->members[lane] & meeting->present;
}

/* For a result that depends on every member, including any that halted on the way. */
static struct datum from_all(const struct meeting *meeting, uint32_t lane, uint64_t bits)
{
    bool unknown = meeting->warp->members[lane] & meeting->warp->halted;
    EACH_LANE(member, members_of(meeting, lane))
        unknown |= meeting->values[member].unknown != 0;
    return (struct datum){.bits = bits, .unknown = unknown ? UINT64_MAX : 0};
}

static struct outcome_pair shuffle(const struct meeting *meeting, uint32_t lane)
{
    struct datum selector = operand_of(meeting->warp, lane, LANE_SELECTOR);
    struct datum segments = operand_of(meeting->warp, lane, SEGMENTS);
    if (selector.unknown % WARP_SIZE || segments.unknown)
        return (struct outcome_pair){.first.unknown = UINT64_MAX, .second.unknown = 1};
    int partner = shuffle_partner(waiting_at(meeting->warp, lane)->mode.variant, (int)lane,
                                  (uint32_t)selector.bits, (uint32_t)segments.bits);
    bool in_range = partner >= 0;
    int from = in_range ? partner : (int)lane;
    struct outcome_pair pair = {.first.unknown = UINT64_MAX, .second.bits = in_range};
    if (meeting->present >> from & 1)
        pair.first = meeting->values[from];
    else if (meeting->warp->machine->checker)
        checks_shuffle_from_absent(meeting->warp, lane);
    return pair;
}

static struct outcome_pair vote(const struct meeting *meeting, uint32_t lane)
{
    uint32_t members = members_of(meeting, lane);
    uint32_t ballot = 0;
    EACH_LANE(member, members)
        ballot |= (uint32_t)(meeting->values[member].bits & 1) << member;
    unsigned kind = waiting_at(meeting->warp, lane)->mode.variant;
    return (struct outcome_pair){from_all(meeting, lane, vote_answer(kind, ballot, members)),
                                 .same_for_all = true};
}

static struct outcome_pair match_any(const struct meeting *meeting, uint32_t lane)
{
    uint64_t mask = waiting_at(meeting->warp, lane)->mode.mask;
    uint32_t same = 0;
    EACH_LANE(member, members_of(meeting, lane))
        same |= (uint32_t) !((meeting->values[member].bits ^ meeting->values[lane].bits) & mask)
                << member;
    return (struct outcome_pair){.first = from_all(meeting, lane, same)};
}

static struct outcome_pair match_all(const struct meeting *meeting, uint32_t lane)
{
    uint32_t members = members_of(meeting, lane);
    bool all = match_any(meeting, lane).first.bits == members;
    return (struct outcome_pair){from_all(meeting, lane, all ? members : 0),
                                 from_all(meeting, lane, all), true};
}

static struct outcome_pair reduce(const struct meeting *meeting, uint32_t lane)
{
    const struct instruction *in = waiting_at(meeting->warp, lane);
    uint64_t total = meeting->values[lane].bits;
    EACH_LANE(member, members_of(meeting, lane) & ~(1U << lane))
        total = compute_one(in, &in->mode, (uint64_t[]){total, meeting->values[member].bits, 0, 0});
    return (struct outcome_pair){from_all(meeting, lane, total), .same_for_all = true};
}

static struct outcome_pair elect(const struct meeting *meeting, uint32_t lane)
{
    uint32_t leader = (uint32_t)__builtin_ctz(members_of(meeting, lane));
    return (struct outcome_pair){from_all(meeting, lane, leader),
                                 from_all(meeting, lane, lane == leader), false};
}

static bool can_complete(const struct warp *warp, uint32_t lane, bool all_at_one_place)
{
    uint32_t needed = warp->members[lane] & warp->live;
    if (needed & ~warp->at_collective)
        return false;
    const struct instruction *own = waiting_at(warp, lane);
    EACH_LANE(member, all_at_one_place ? 0 : needed) {
        const struct instruction *other = waiting_at(warp, member);
        if (other != own &&
            (other->collective != own->collective || warp->members[member] != warp->members[lane]))
            return false;
    }
    return true;
}

static void complete(struct warp *warp, uint32_t lanes)
{
    struct meeting meeting;
    meeting.warp = warp;
    meeting.present = warp->at_collective;
    EACH_LANE(lane, meeting.present)
        meeting.values[lane] = operand_of(warp, lane, VALUE);

    struct outcome_pair pair = {0};
    uint32_t previous = 0;
    EACH_LANE(lane, lanes) {
        const struct instruction *in = waiting_at(warp, lane);
        if (!in->collective)
            continue;
        if (!pair.same_for_all || in != waiting_at(warp, previous) ||
            warp->members[lane] != warp->members[previous])
            pair = in->collective(&meeting, lane);
        previous = lane;
        frame_put(warp_position(warp, lane).frame, in->operands[RESULT], lane, pair.first);
        if (in->operands[SECOND_RESULT].is_register)
            frame_put(warp_position(warp, lane).frame, in->operands[SECOND_RESULT], lane,
                      pair.second);
    }
}

void warp_settle_collectives(struct warp *warp)
{
    if (!warp->at_collective)
        return;
    const struct instruction *first =
        waiting_at(warp, (uint32_t)__builtin_ctz(warp->at_collective));
    bool all_at_one_place = true;
    EACH_LANE(lane, warp->at_collective)
        all_at_one_place &= waiting_at(warp, lane) == first;
    uint32_t lanes = 0;
    EACH_LANE(lane, warp->at_collective)
        lanes |= (uint32_t)can_complete(warp, lane, all_at_one_place) << lane;
    if (lanes && warp->machine->checker)
        checks_warp_operation(warp, lanes);
    if (lanes)
        complete(warp, lanes);
    warp->at_collective &= ~lanes;
    warp->ready |= lanes;
}

void ptx_run_collective(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    struct operand mask = in->operands[MEMBER_MASK];
    lanes = warp_require_known(warp, in, lanes, mask, "a warp mask depends on unknown bytes");
    if (warp->machine->checker)
        checks_warp_masks(warp, in, lanes);
    /* Before sm_70 there was no mask: the lanes that happened to run together took part. */
    EACH_LANE(lane, lanes)
        warp->members[lane] =
            mask.bits ? (uint32_t)frame_values(warp->frame, mask)[lane] | 1U << lane : lanes;
    warp_suspend(warp, lanes);
    warp->at_collective |= lanes;
    warp_settle_collectives(warp);
}

static void run_whole_warp_barrier(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    if (lanes != ALL_LANES)
        ptx_run_collective(warp, in, lanes);
    else if (warp->machine->on_meeting)
        warp->machine->on_meeting(warp, in, lanes);
}

void decoder_emit_warp_barrier(struct decoder *decoder)
{
    struct instruction in = decoder->blank;
    in.run = run_whole_warp_barrier;
    in.operands[MEMBER_MASK] = decoder_constant(decoder, ALL_LANES);
    decoder_emit(decoder, &in);
}

static void run_active_mask(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    struct datum mask = {.bits = lanes, .unknown = warp->halted};
    EACH_LANE(lane, lanes)
        frame_put(warp->frame, in->operands[RESULT], lane, mask);
}

static void finish_collective(struct decoder *decoder, struct instruction *in,
                              collective_function *collective, unsigned inputs)
{
    in->run = ptx_run_collective;
    in->collective = collective;
    if (collective)
        in->operands[RESULT] = decoder_read_output(decoder);
    if (ptx_accept(&decoder->lexer, "|"))
        in->operands[SECOND_RESULT] = decoder_read_output(decoder);
    for (unsigned i = 0; i < inputs; i++)
        in->operands[VALUE + i] = decoder_read_input(decoder, in->mode.type);
    if (decoder_take(decoder, "sync"))
        in->operands[MEMBER_MASK] = decoder_read_input(decoder, &ptx_types[TYPE_U32]);
    decoder_emit(decoder, in);
}

static void decode_choice(struct decoder *decoder, const struct opcode *opcode,
                          collective_function *collective, const char *kinds)
{
    struct instruction in = decoder_operation_of(decoder, opcode, decoder_take_type(decoder));
    int kind = decoder_take_choice(decoder, kinds);
    if (kind < 0)
        decoder_reject(decoder, NULL);
    in.mode.variant = (uint8_t)kind;
    finish_collective(decoder, &in, collective, opcode->inputs);
}

static void decode_shuffle(struct decoder *decoder, const struct opcode *opcode)
{
    decode_choice(decoder, opcode, shuffle, "up down bfly idx");
}

static void decode_vote(struct decoder *decoder, const struct opcode *opcode)
{
    decode_choice(decoder, opcode, vote, "all any uni ballot");
}

static void decode_match(struct decoder *decoder, const struct opcode *opcode)
{
    struct instruction in = decoder_operation_of(decoder, opcode, decoder_take_type(decoder));
    finish_collective(decoder, &in, opcode->variant ? match_all : match_any, 1);
}

static void decode_reduce(struct decoder *decoder, const struct opcode *opcode)
{
    (void)opcode;
    static const char *const names[] = {"", "add", "min", "max", "and", "or", "xor"};
    const char *name = names[1 + decoder_take_choice(decoder, "add min max and or xor")];
    struct instruction in = decoder_operation(decoder, name, decoder_take_type(decoder));
    finish_collective(decoder, &in, reduce, 1);
}

static void decode_elect(struct decoder *decoder, const struct opcode *opcode)
{
    struct instruction in = decoder_operation_of(decoder, opcode, &ptx_types[TYPE_U32]);
    finish_collective(decoder, &in, elect, 0);
}

static void decode_warp_barrier(struct decoder *decoder, const struct opcode *opcode)
{
    struct instruction in = decoder_operation_of(decoder, opcode, &ptx_types[TYPE_U32]);
    finish_collective(decoder, &in, NULL, 0);
}

static void decode_active_mask(struct decoder *decoder, const struct opcode *opcode)
{
    struct instruction in = decoder_operation_of(decoder, opcode, decoder_take_type(decoder));
    in.run = run_active_mask;
    decoder_finish_arithmetic(decoder, &in);
}

const struct opcode ptx_warp_opcodes[] = {
    {"shfl", .decode = decode_shuffle, .inputs = 3},
    {"vote", .decode = decode_vote, .inputs = 1},
    {"match.any", .decode = decode_match},
    {"match.all", .decode = decode_match, .variant = true},
    {"redux", .decode = decode_reduce},
    {"elect", .decode = decode_elect},
    {"bar.warp", .decode = decode_warp_barrier},
    {"activemask", .decode = decode_active_mask},
    {0},
};
