/* Turns copies and fills into operations. A device gets a copy's layers and a fill's lines apart.
 */
#include "replayer/engine_state.h"

enum {
    MAX_PIECES = 1 << 22
};

struct box call_box(const struct call *call)
{
    return box_of(call->row, call_word_of, call);
}

static struct place place_of(struct engine *engine, const struct call *call, enum api_role role,
                             const char *variable)
{
    if (!call_value(call, role)->present)
        return (struct place){true, call_word(call, ROLE_OFFSET),
                              setting_module(&engine->setting, call), variable};
    uint64_t address = call_word(call, role);
    return (struct place){ranges_at(&engine->live, address) ||
                              ranges_at(&engine->variables, address) ||
                              call_says_on_device(call, role),
                          address, 0, NULL};
}

/* Of a call that failed, the first and the last piece show what was wrong. */
static uint64_t next_piece(const struct engine *engine, const struct call *call, uint64_t piece,
                           uint64_t count)
{
    if (engine->replay->broken || engine->replay->stopped)
        return count;
    return call_failed(call) && piece + 1 < count ? count - 1 : piece + 1;
}

static void copy_layers(struct engine *engine, struct origin origin, struct copy whole,
                        const struct box *box)
{
    for (uint64_t i = 0; i < box->layers; i = next_piece(engine, origin.call, i, box->layers)) {
        struct copy layer = whole;
        uint64_t bytes = box->lines.count * box->lines.width;
        layer.to.address += i * box->to_step;
        layer.from.address += i * box->from_step;
        layer.lines.bytes_before = i * bytes;
        layer.lines.bytes_after = (box->layers - 1 - i) * bytes;
        OPERATE(engine, copy, engine->device, origin, &layer);
    }
}

void engine_copy_saved(struct engine *engine, struct origin origin, uint64_t payload)
{
    const struct call *call = origin.call;
    bool has_symbol = call->row->role_positions[ROLE_SYMBOL] >= 0;
    char *variable = call_text(call, ROLE_NAME);
    struct box box = call_box(call);
    struct copy copy = {.to = place_of(engine, call, ROLE_TO, variable),
                        .from = place_of(engine, call, ROLE_FROM, variable),
                        .lines = box.lines,
                        .payload = payload};
    if (has_symbol && !variable)
        engine_cannot_replay(engine, call, "the variable that it copies is not known");
    else if (!has_symbol &&
             !(call_value(call, ROLE_TO)->present && call_value(call, ROLE_FROM)->present))
        engine_cannot_replay(engine, call, "it copies a CUDA array, which is not replayed");
    else if (copy.lines.flaw && !call_failed(call))
        engine_cannot_replay(engine, call, copy.lines.flaw);
    else if (box.layers > MAX_PIECES && !call_failed(call))
        engine_cannot_replay(engine, call, "it has too many layers");
    else if ((copy.lines.width || copy.lines.flaw) && (copy.to.on_device || copy.from.on_device))
        copy_layers(engine, origin, copy, &box);
    free(variable);
}

void engine_copy(struct engine *engine, struct origin origin)
{
    engine_copy_saved(engine, origin, call_word(origin.call, ROLE_DATA));
}

void engine_fill(struct engine *engine, struct origin origin)
{
    const struct call *call = origin.call;
    struct box box = call_box(call);
    const struct lines *lines = &box.lines;
    uint64_t count = box.layers * lines->count;
    unsigned width = (unsigned)box_element_bytes(call->row, call_word_of, call);
    if (lines->flaw || (count > MAX_PIECES && !call_failed(call))) {
        engine_cannot_replay(engine, call, lines->flaw ? lines->flaw : "it has too many lines");
        return;
    }
    for (uint64_t i = 0; lines->width >= width && i < count;
         i = next_piece(engine, call, i, count)) {
        struct fill fill = {.address = call_word(call, ROLE_TO) + i / lines->count * box.to_step +
                                       i % lines->count * lines->to_pitch,
                            .count = lines->width / width,
                            .value = (uint32_t)call_word(call, ROLE_VALUE),
                            .width = width};
        OPERATE(engine, fill, engine->device, origin, &fill);
    }
}
