/*
 * A block's barriers. As on a card they count whole warps, and a warp arrives once all its live
 * lanes have. The operands are the result, the barrier, the thread count and the vote.
 */
#include "replayer/cpu/ptx/checks/hooks.h"
#include "replayer/cpu/ptx/decoder.h"
#include "replayer/cpu/ptx/machine.h"

enum {
    WAIT,
    ARRIVE,
    COUNT_VOTES,
    ALL_VOTES,
    ANY_VOTE,
};

static inline uint8_t name_barrier(struct warp *warp, const struct instruction *in, uint32_t lane)
{
    uint8_t number = frame_peek(warp->frame, in->operands[1], lane) % BARRIER_COUNT;
    warp->machine->barriers_in_use |= 1U << number;
    warp->machine->barriers[number].warps_expected =
        (uint32_t)frame_peek(warp->frame, in->operands[2], lane) / WARP_SIZE;
    return number;
}

void ptx_run_barrier(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    bool alike = lanes == warp->live && !in->operands[1].is_register &&
                 !in->operands[2].is_register && in->mode.variant < COUNT_VOTES;
    if (alike)
        memset(warp->barrier_of, name_barrier(warp, in, 0), sizeof warp->barrier_of);
    for (int i = 1; !alike && i <= 2; i++)
        lanes = warp_require_known(warp, in, lanes, in->operands[i],
                                   "a barrier depends on unknown bytes");
    EACH_LANE(lane, alike ? 0 : lanes) {
        warp->barrier_of[lane] = name_barrier(warp, in, lane);
        struct barrier *barrier = &warp->machine->barriers[warp->barrier_of[lane]];
        if (in->mode.variant >= COUNT_VOTES) {
            struct datum vote = frame_get(warp->frame, in->operands[3], lane);
            barrier->votes++;
            barrier->votes_for += vote.bits & 1;
            barrier->votes_unknown |= vote.unknown != 0;
        }
    }
    warp_suspend(warp, lanes);
    warp->at_barrier |= lanes;
}

static void release_warp(struct warp *warp, const struct barrier *barrier)
{
    EACH_LANE(lane, barrier->votes ? warp->at_barrier : 0) {
        const struct instruction *in = waiting_at(warp, lane);
        if (in->mode.variant < COUNT_VOTES)
            continue;
        struct datum tally = {.bits = barrier->votes_for};
        if (in->mode.variant != COUNT_VOTES)
            tally.bits =
                in->mode.variant == ALL_VOTES ? tally.bits == barrier->votes : !!tally.bits;
        if (barrier->votes_unknown || warp->machine->block_spoiled)
            tally.unknown = UINT64_MAX;
        frame_put(warp_position(warp, lane).frame, in->operands[0], lane, tally);
    }
    warp->ready |= warp->at_barrier;
    warp->at_barrier = 0;
    warp->counted_at_barrier = false;
}

static uint8_t awaited_barrier(const struct warp *warp)
{
    return warp->barrier_of[__builtin_ctz(warp->at_barrier)];
}

static void count_in(struct warp *warp)
{
    if (!warp->live || warp->at_barrier != warp->live || warp->counted_at_barrier)
        return;
    uint8_t number = awaited_barrier(warp);
    uint64_t differences = 0;
    for (int lane = 0; lane < WARP_SIZE; lane += 8)
        differences |= load_bytes(warp->barrier_of + lane, 8) ^ number * (UINT64_MAX / 255);
    EACH_LANE(lane, differences ? warp->live : 0) {
        if (warp->barrier_of[lane] != number)
            return;
    }
    struct barrier *barrier = &warp->machine->barriers[number];
    barrier->warps_arrived++;
    if (waiting_at(warp, (uint32_t)__builtin_ctz(warp->live))->mode.variant == ARRIVE) {
        release_warp(warp, barrier);
    } else {
        barrier->warps_waiting++;
        warp->counted_at_barrier = true;
    }
}

/* Warps that have exited are not waited for. */
static bool is_complete(const struct machine *machine, const struct barrier *barrier)
{
    return (barrier->warps_waiting && barrier->warps_waiting == machine->live_warps) ||
           (barrier->warps_expected && barrier->warps_arrived >= barrier->warps_expected);
}

void warp_settle_barriers(struct warp *warp)
{
    struct machine *machine = warp->machine;
    count_in(warp);
    EACH_LANE(number, machine->barriers_in_use) {
        struct barrier *barrier = &machine->barriers[number];
        if (!is_complete(machine, barrier))
            continue;
        if (machine->checker)
            checks_barrier_fills(machine, number);
        for (uint32_t i = 0; i < machine->warp_count; i++) {
            struct warp *other = &machine->warps[i];
            if (other->counted_at_barrier && awaited_barrier(other) == number)
                release_warp(other, barrier);
        }
        *barrier = (struct barrier){0};
    }
}

static void decode_barrier(struct decoder *decoder, const struct opcode *opcode)
{
    struct instruction in = decoder->blank;
    in.run = ptx_run_barrier;
    in.mode.variant = opcode->variant;
    decoder_take(decoder, "cta");
    bool aligned = decoder_take(decoder, "aligned") || strncmp(opcode->name, "bar.", 4) == 0;
    bool votes = opcode->variant >= COUNT_VOTES;
    if (votes) {
        decoder_take_type(decoder);
        in.operands[0] = decoder_read_output(decoder);
    }
    unsigned count = 0;
    while (count < 2U + votes && !ptx_at(&decoder->lexer, ";"))
        in.operands[++count] = decoder_read_input(decoder, &ptx_types[TYPE_U32]);
    if (votes && count == 2) {
        in.operands[3] = in.operands[2];
        in.operands[2] = (struct operand){0};
    }
    in.order = aligned && count == 1U + votes ? ORDER_ALIGNED : 0;
    decoder_emit(decoder, &in);
}

#define ROW(name, kind)                                                                            \
    {                                                                                              \
        name, .decode = decode_barrier, .variant = (kind)                                          \
    }

const struct opcode ptx_barrier_opcodes[] = {
    ROW("bar.sync", WAIT),
    ROW("bar.arrive", ARRIVE),
    ROW("bar.red.popc", COUNT_VOTES),
    ROW("bar.red.and", ALL_VOTES),
    ROW("bar.red.or", ANY_VOTE),
    ROW("barrier.sync", WAIT),
    ROW("barrier.arrive", ARRIVE),
    ROW("barrier.red.popc", COUNT_VOTES),
    ROW("barrier.red.and", ALL_VOTES),
    ROW("barrier.red.or", ANY_VOTE),
    {0},
};
