/* Branches, and the ways in which a thread ends. */
#include "replayer/cpu/ptx/decoder.h"
#include "replayer/cpu/ptx/machine.h"

void ptx_run_branch(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    warp_jump(warp, in, lanes, in->branch.first);
}

static void run_indexed_branch(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    const uint64_t *indices = frame_values(warp->frame, in->operands[0]);
    lanes =
        warp_require_known(warp, in, lanes, in->operands[0], "a branch depends on unknown bytes");
    while (lanes) {
        uint32_t index = (uint32_t)indices[__builtin_ctz(lanes)];
        uint32_t together = 0;
        EACH_LANE(lane, lanes)
            together |= (uint32_t)((uint32_t)indices[lane] == index) << lane;
        if (index < in->branch.count)
            warp_jump(warp, in, together, in->branch.first + index);
        else
            warp_give_up(warp, in, together, PTX_TRAP, "a branch index is outside its table");
        lanes &= ~together;
    }
}

void ptx_run_exit(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    (void)in;
    if (lanes == warp->live && !warp->frame->caller) {
        warp_retire_whole(warp);
        return;
    }
    warp_suspend(warp, lanes);
    warp_retire(warp, lanes);
}

static void run_trap(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    EACH_LANE(lane, lanes) {
        struct ptx_result *result = warp_report(warp, in, lane, PTX_TRAP, "the kernel ran a trap");
        if (result && warp->branch_sourced >> lane & 1)
            ptx_report_source(result, warp->branch_sources[lane]);
    }
    warp_halt(warp, lanes);
}

void ptx_run_problem(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    warp_give_up(warp, in, lanes, PTX_UNSUPPORTED, in->problem);
}

/* A loop that sleeps is waiting for another thread. */
static void run_sleep(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    (void)in;
    warp_note_poll(warp, lanes, 0);
}

static struct instruction ending(struct decoder *decoder, run_function *run)
{
    struct instruction in = decoder->blank;
    decoder_take(decoder, "uni");
    in.run = run;
    in.ends_flow = true;
    return in;
}

static void decode_branch(struct decoder *decoder, const struct opcode *opcode)
{
    (void)opcode;
    struct instruction in = ending(decoder, ptx_run_branch);
    in.branches = true;
    in.branch.first = (uint32_t)decoder->function->targets.count;
    in.branch.count = 1;
    decoder_read_label(decoder);
    decoder_emit(decoder, &in);
}

static void decode_indexed_branch(struct decoder *decoder, const struct opcode *opcode)
{
    (void)opcode;
    struct instruction in = ending(decoder, run_indexed_branch);
    in.branches = true;
    in.operands[0] = decoder_read_input(decoder, &ptx_types[TYPE_U32]);
    struct label_use use = {ptx_next(&decoder->lexer), decoder->scope,
                            (uint32_t)decoder->function->code.count, true};
    ARRAY_PUSH(&decoder->label_uses, use);
    decoder_emit(decoder, &in);
}

enum {
    END_CALL,
    END_THREAD,
    END_KERNEL,
};

static void decode_end(struct decoder *decoder, const struct opcode *opcode)
{
    static run_function *const runs[] = {ptx_run_return, ptx_run_exit, run_trap};
    bool leaves_kernel = opcode->variant == END_CALL && decoder->function->is_kernel;
    struct instruction in = ending(decoder, runs[leaves_kernel ? END_THREAD : opcode->variant]);
    decoder_emit(decoder, &in);
}

static void decode_sleep(struct decoder *decoder, const struct opcode *opcode)
{
    (void)opcode;
    struct instruction in = decoder->blank;
    in.run = run_sleep;
    decoder_read_input(decoder, decoder_take_type(decoder));
    decoder_emit(decoder, &in);
}

const struct opcode ptx_control_opcodes[] = {
    {"bra", .decode = decode_branch},
    {"brx.idx", .decode = decode_indexed_branch},
    {"ret", .decode = decode_end, .variant = END_CALL},
    {"exit", .decode = decode_end, .variant = END_THREAD},
    {"trap", .decode = decode_end, .variant = END_KERNEL},
    {"brkpt", .decode = decode_end, .variant = END_KERNEL},
    {"nanosleep", .decode = decode_sleep},
    {0},
};
