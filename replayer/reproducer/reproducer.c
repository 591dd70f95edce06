#include "replayer/reproducer/reproducer.h"

#include <inttypes.h>

#include "replayer/engine.h"
#include "replayer/reproducer/program.h"

static void order(struct device *device, struct origin origin, enum ordering ordering,
                  uint64_t handle)
{
    struct program *program = program_of(device);
    const struct call *call = origin.call;
    source_introduce(program, call);
    struct expression event = {"NULL"};
    if (ordering != ORDER_FINISH_STREAM && ordering != ORDER_FINISH_DEVICE)
        event = program_event(program, origin, handle, ordering == ORDER_RECORD_EVENT);
    struct expression stream = program_stream(program, origin);
    if (ordering == ORDER_RECORD_EVENT)
        statement(program, call, "DRIVER(cuEventRecord)(%s, %s)", event.text, stream.text);
    else if (ordering == ORDER_WAIT_EVENT)
        statement(program, call, "DRIVER(cuStreamWaitEvent)(%s, %s, 0)", stream.text, event.text);
    else if (ordering == ORDER_FINISH_EVENT)
        statement(program, call, "DRIVER(cuEventSynchronize)(%s)", event.text);
    else if (ordering == ORDER_FINISH_STREAM)
        statement(program, call, "DRIVER(cuStreamSynchronize)(%s)", stream.text);
    else
        statement(program, call, "DRIVER(cuCtxSynchronize)()");
}

/* The runtime and the driver number their limits alike. */
static void set_limit(struct device *device, struct origin origin, uint64_t limit, uint64_t value)
{
    struct program *program = program_of(device);
    source_introduce(program, origin.call);
    program_use_card(program, origin.card);
    statement(program, origin.call, "DRIVER(cuCtxSetLimit)(%d, %" PRIu64 "U)", (int)limit, value);
}

static void lose_track(struct device *device)
{
    program_of(device)->has_lost_track = true;
}

static bool find_call(const struct program *program, uint64_t number, struct call *call)
{
    const struct replay *replay = program->device.replay;
    return number && call_find(replay->trace, replay->process, number, call);
}

/* The engine passes on no failed allocation, so the replay stops before one that is the cause. */
static bool find_failed_allocation(const struct program *program, struct call *call)
{
    return program->cause && find_call(program, program->cause->call, call) && call_failed(call) &&
           !(call->row->flags & API_PINNED) && call_word(call, ROLE_BYTES) &&
           (call->row->action == ACTION_ALLOCATE || call->row->action == ACTION_MAKE_PHYSICAL);
}

/* The engine also stops before the call that reported the device's failure. */
static void end(struct device *device)
{
    struct program *program = program_of(device);
    struct origin origin = {.card = program->card};
    struct call call;
    origin.call = &call;
    if (find_failed_allocation(program, &call)) {
        source_introduce(program, &call);
        program_use_card(program, origin.card);
        statement(program, &call, "allocate(room(sizeof(void *)), %" PRIu64 "U, 0)",
                  call_word(&call, ROLE_BYTES));
    } else if (!program->has_noticer &&
               find_call(program, device->replay->failure.noticed_by, &call)) {
        if (call.row->action == ACTION_LIBRARY)
            program_library(device, origin);
        else
            order(device, origin, ORDER_FINISH_DEVICE, 0);
    }
    if (!program->has_cause && program->cause && find_call(program, program->cause->call, &call))
        source_omit(program, &call, "it is the cause, but the program cannot make it");
}

static const struct device_operations operations = {
    .allocate = program_allocate,
    .release = program_release,
    .locate = program_locate,
    .copy = program_copy,
    .fill = program_fill,
    .launch = program_launch,
    .order = order,
    .set_limit = set_limit,
    .library = program_library,
    .keep = program_keep,
    .restore = program_restore,
    .lose_track = lose_track,
    .end = end,
};

/* That of the cause, or else the one with the most calls. */
static const struct trace_process *choose_process(const struct trace *trace,
                                                  const struct finding *cause)
{
    const struct trace_process *chosen = NULL;
    ARRAY_EACH(process, &trace->processes) {
        uint64_t call = cause ? (cause->call ? cause->call : cause->noticed_by) : 0;
        if (call && process->pid == cause->pid && call_index(process, call) != SIZE_MAX)
            return process;
        if (process->calls.count > (chosen ? chosen->calls.count : 0))
            chosen = process;
    }
    return chosen;
}

static void write_opening(struct program *program)
{
    const struct replay *replay = program->device.replay;
    struct call call;
    for (size_t i = 0; i < replay->process->calls.count; i++) {
        if (call_decode(replay->trace, replay->process, i, &call) &&
            call.row->action == ACTION_LIBRARY && !call.parent)
            program->uses[call.row->library] = true;
    }
    fputs("/*\n * A CUDA job's calls, in the order that it made them. Each has its number in the "
          "trace.\n"
          " * README.txt says how to build this, and what went wrong.\n */\n"
          "#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n",
          program->source);
    if (program->uses[API_CUDNN])
        fputs("#define USES_CUDNN\n#include <cudnn.h>\n", program->source);
    if (program->uses[API_CUBLAS] || program->uses[API_CUBLASLT])
        fputs("#define USES_CUBLAS\n#include <cublasLt.h>\n#include <cublas_v2.h>\n",
              program->source);
    fputs("\n#include \"support.h\"\n\n", program->source);
}

static void free_program(struct program *program)
{
    struct map *plain[] = {&program->cards,      &program->streams,       &program->host_visible,
                           &program->host_cells, &program->placed_arenas, &program->guilty,
                           &program->prototypes, &program->captured};
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        map_free(plain[i], NULL);
    map_free(&program->events, free);
    map_free(&program->objects, free);
    program_free_modules(program);
    reissuer_free(&program->reissuer);
    ARRAY_FREE(&program->buffers);
}

static void write_files(struct program *program, const struct report *verdict)
{
    struct replay *replay = program->device.replay;
    struct call failed;
    program->source = program_create_file(program, "repro.c");
    program->data = program_create_file(program, "data.bin");
    if (find_failed_allocation(program, &failed))
        replay->until = failed.span.enter;
    if (!program->write_error) {
        write_opening(program);
        replay_run(replay, &program->device);
        source_write_main(program);
        report_sort(replay->report);
        program_write_companions(program, verdict);
    }
    program_close_file(program, program->source);
    data_close(program);
}

bool reproducer_write(const struct trace *trace, const struct report *verdict, const char *folder,
                      struct report *omissions, struct error *error)
{
    const struct finding *cause = verdict->findings.count ? verdict->findings.items[0] : NULL;
    const struct trace_process *process = choose_process(trace, cause);
    if (!process)
        return fail(error, "%s has no calls to make a program of", trace->path);
    ARRAY_EACH(other, &trace->processes) {
        if (other != process && other->calls.count)
            report_unchecked(omissions, NULL, "the job's other processes; this is process %" PRId64,
                             process->pid);
    }
    struct replay replay;
    replay_prepare(&replay, trace, process, omissions);
    struct program program = {{&operations, &replay}, .folder = folder, .cause = cause};
    for (size_t i = 0; cause && i < verdict->findings.count; i++) {
        struct finding *finding = verdict->findings.items[i];
        if (!i || finding->rank != RANK_ASIDE)
            map_put(&program.guilty, finding->call, finding);
    }
    write_files(&program, verdict);
    bool ok = replay.broken ? fail(error, "%s", replay.error.text)
                            : !program.write_error || fail(error, "cannot write the program: %s",
                                                           strerror(program.write_error));
    free_program(&program);
    replay_free(&replay);
    return ok;
}
