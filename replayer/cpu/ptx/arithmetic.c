/* Runs the instructions that compute one register from others. */
#include <fenv.h>

#include "replayer/cpu/ptx/checks/hooks.h"
#include "replayer/cpu/ptx/decoder.h"
#include "replayer/cpu/ptx/machine.h"

static void copy_lanes(uint64_t *to, const uint64_t *from, uint32_t lanes)
{
    if (lanes == ALL_LANES) {
        memcpy(to, from, sizeof(struct lanes));
        return;
    }
    EACH_LANE(lane, lanes)
        to[lane] = from[lane];
}

void ptx_run_arithmetic(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    struct frame *frame = warp->frame;
    const uint64_t *inputs[MAX_INPUTS];
    for (int i = 0; i < MAX_INPUTS; i++)
        inputs[i] = frame_values(frame, in->operands[1 + i]);
    uint64_t *result = frame_values(frame, in->operands[0]);
    if (!frame->shadows) {
        in->compute(&in->mode, lanes, result, inputs);
        return;
    }

    bool is_watched = warp->machine->on_non_finite && in->mode.result_type->class == CLASS_FLOAT;
    uint32_t tracked = is_watched ? lanes : 0;
    for (int i = 1; i <= in->count; i++) {
        const struct shadow *shadow = frame_shadow(frame, in->operands[i]);
        tracked |= shadow ? shadow->unknown | shadow->pointers | shadow->sourced : 0;
    }
    if (!(tracked & lanes)) {
        in->compute(&in->mode, lanes, result, inputs);
        shadow_clear(&frame->shadows[in->operands[0].index], lanes);
        return;
    }
    struct lanes computed = {0};
    in->compute(&in->mode, lanes, computed.of, inputs);
    if (is_watched)
        warp->machine->on_non_finite(warp, in, lanes, computed.of);
    warp_propagate(warp, in, lanes, computed.of);
    copy_lanes(result, computed.of, lanes);
}

void ptx_run_rounded(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    fesetround(host_rounding(in->mode.rounding));
    ptx_run_arithmetic(warp, in, lanes);
    fesetround(FE_TONEAREST);
}

void frame_fill(struct frame *frame, struct operand operand, uint32_t lanes, uint64_t value,
                uint32_t origin)
{
    uint64_t *values = frame_values(frame, operand);
    struct shadow *shadow = frame_shadow(frame, operand);
    if (lanes == ALL_LANES) {
        for (int lane = 0; lane < WARP_SIZE; lane++)
            values[lane] = value;
    } else {
        EACH_LANE(lane, lanes)
            values[lane] = value;
    }
    if (!shadow)
        return;
    shadow_clear(shadow, lanes);
    if (origin == ORIGIN_NONE)
        return;
    shadow->pointers |= lanes;
    EACH_LANE(lane, lanes)
        shadow->origins[lane] = origin;
}
