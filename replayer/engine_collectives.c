/*
 * Replays NCCL's calls for one rank alone. A collective becomes two copies: one that reads what the
 * rank sends, and one that writes what it was delivered, if that was saved.
 */
#include "replayer/engine_state.h"
#include "schema/api/collectives.h"

static void move(struct engine *engine, struct origin origin, struct place to, struct place from,
                 uint64_t size, uint64_t payload)
{
    struct copy copy = {.to = to, .from = from, .payload = payload};
    copy.lines = (struct lines){.count = 1, .width = size, .to_pitch = size, .from_pitch = size};
    if (size)
        OPERATE(engine, copy, engine->device, origin, &copy);
}

static void exchange(struct engine *engine, struct origin origin)
{
    const struct call *call = origin.call;
    struct transfer transfer = transfer_of(call->row, (int)call_word(call, ROLE_RANK),
                                           (int)call_word(call, ROLE_RANKS), call_word_of, call);
    struct place elsewhere = {0};
    struct place from = {.on_device = true, .address = transfer.from};
    struct place to = {.on_device = true, .address = transfer.to};
    if (transfer.flaw) {
        engine_cannot_replay(engine, call, transfer.flaw);
    } else if (transfer.is_own_data && transfer.to != transfer.from) {
        move(engine, origin, to, from, transfer.sent_bytes, 0);
    } else {
        move(engine, origin, elsewhere, from, transfer.sent_bytes, 0);
        if (!transfer.is_own_data)
            move(engine, origin, to, elsewhere, transfer.received_bytes,
                 call_word(call, ROLE_DATA));
    }
}

void engine_collective(struct engine *engine, struct origin origin)
{
    const struct call *call = origin.call;
    if (call_word(call, ROLE_FLAGS) && !call_failed(call) && !(call->flags & CALL_IN_GRAPH))
        ARRAY_PUSH(&engine->held, (struct held_collective){call->number, call->thread, origin});
    else
        exchange(engine, origin);
}

void engine_end_group(struct engine *engine, struct origin origin)
{
    const struct call *end = origin.call;
    if (call_word(end, ROLE_FLAGS))
        return;
    size_t kept = 0;
    struct call call;
    ARRAY_EACH(held, &engine->held) {
        if (held->thread != end->thread) {
            engine->held.items[kept++] = *held;
        } else if (strcmp(end->row->symbol, "ncclGroupEnd") == 0 &&
                   call_find(end->trace, end->process, held->call, &call)) {
            /* A group that is refused fails as a whole. */
            call.status = call_failed(end) ? end->status : call.status;
            held->origin.call = &call;
            exchange(engine, held->origin);
        }
    }
    engine->held.count = kept;
}
