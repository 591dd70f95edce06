#include "emulator/math/calls.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/map.h"
#include "replayer/cpu/reference/objects.h"

/* Never held over a driver call, whose callbacks may wait for another thread. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map holdings_by_handle;

enum outcome math_driver_step(CUresult result)
{
    if (!result)
        return OUTCOME_DONE;
    const char *text = emulator_status_text(result);
    reference_explain(0, "CUDA error %d: %s", result, text ? text : "see cuGetErrorName");
    return OUTCOME_DEVICE_FAILED;
}

/* A real library would crash on a device's address, and that is no help to anyone here. */
static bool read_host(struct reference_caller *caller, uint64_t address, void *bytes, size_t size)
{
    (void)caller;
    struct iovec to = {bytes, size};
    struct iovec from = {(void *)address, size};
    if (syscall(SYS_process_vm_readv, getpid(), &to, 1, &from, 1, 0) == (long)size)
        return true;
    if (errno == EFAULT)
        return false;
    memcpy(bytes, (const void *)address, size);
    return true;
}

static enum outcome submit(struct reference_caller *caller, struct operation *operation)
{
    ((struct math_call *)caller)->operation = operation;
    return OUTCOME_DONE;
}

static bool is_library_handle(const struct api_function *function, enum api_role role)
{
    return function->flags & API_DEVICE && function->role_positions[role] == 0 &&
           function->parameter_count == 1;
}

static bool asks_for_stream(const struct api_function *function)
{
    return function->parameter_count == 2 && function->arguments[1].is_output &&
           strcmp(function->arguments[1].detail, "stream") == 0;
}

/* Makes the call, and keeps `holdings` in step with its handle's. */
static enum outcome consult_reference(struct math_call *call, struct holdings *holdings)
{
    const struct api_function *function = call->function;
    uint64_t handle = math_word(call, ROLE_HANDLE) | math_word(call, ROLE_GONE);
    struct holdings *kept = map_get(&holdings_by_handle, handle);
    if (kept)
        *holdings = *kept;
    if (kept && asks_for_stream(function) && call->frame->slots[1]) {
        *(CUstream *)call->frame->slots[1] = kept->stream;
        return OUTCOME_DONE;
    }
    CHECK(reference_call(&call->caller, function, call->frame));
    const uint64_t *made = (const uint64_t *)math_word(call, ROLE_NEW);
    if (made && is_library_handle(function, ROLE_NEW))
        map_put(&holdings_by_handle, *made, must_copy(holdings, sizeof *holdings));
    else if (is_library_handle(function, ROLE_GONE))
        free(map_remove(&holdings_by_handle, handle));
    else if (kept && function->flags & API_BINDS_STREAM)
        kept->stream = (CUstream)math_word(call, ROLE_STREAM);
    return OUTCOME_DONE;
}

static enum outcome use_device(struct math_call *call, const struct holdings *holdings)
{
    const struct api_function *function = call->function;
    CUstream stream = function->role_positions[ROLE_STREAM] >= 0
                          ? (CUstream)math_word(call, ROLE_STREAM)
                          : holdings->stream;
    CHECK(math_driver_step(math_ensure_context(call)));
    CHECK(support_check(call));
    emulator_catch_up();
    struct operation *operation = call->operation;
    bool waits = function->flags & API_WAITS || (operation && operation->host_result.destination);
    call->operation = NULL;
    if (operation && !operation->run && !(function->flags & API_WAITS))
        emulator_say("the emulator does not compute %s, and fills its outputs with NaN%s%s",
                     function->symbol, operation->lacking_because ? ": " : "",
                     operation->lacking_because ? operation->lacking_because : "");
    if (operation)
        CHECK(math_driver_step(work_launch(holdings, stream, operation)));
    /* A real search times its candidates, so it waits and meets any earlier fault. */
    if (waits)
        CHECK(math_driver_step(emulator_driver()->cuStreamSynchronize(stream)));
    return OUTCOME_DONE;
}

static enum outcome perform(struct math_call *call)
{
    const struct api_function *function = call->function;
    struct holdings holdings = {0};
    bool creates = is_library_handle(function, ROLE_NEW) && math_word(call, ROLE_NEW);
    if (creates) {
        *(void **)math_word(call, ROLE_NEW) = NULL;
        CHECK(math_driver_step(holdings_take(&holdings, call)));
    }
    pthread_mutex_lock(&lock);
    enum outcome outcome = consult_reference(call, &holdings);
    pthread_mutex_unlock(&lock);
    if (outcome == OUTCOME_LACKING)
        emulator_say("the emulator does not support this call of %s: %s", function->symbol,
                     reference_failure()->why.text);
    if (outcome ? creates : is_library_handle(function, ROLE_GONE))
        holdings_give_up(&holdings);
    CHECK(outcome);
    return call->operation || function->flags & API_WAITS ? use_device(call, &holdings)
                                                          : OUTCOME_DONE;
}

uint64_t emulator_math_call(unsigned row, int major, const struct api_frame *frame)
{
    struct math_call call = {
        {.read_host = read_host, .submit = submit}, &api_functions[row], frame, major, NULL};
    call.caller.lacking = emulator_profile()->lacking;
    call.caller.doubles_spaces = emulator_profile()->doubles_spaces;
    uint64_t result;
    if (versions_answer(&call, &result))
        return result;
    if (strcmp(call.function->symbol, emulator_profile()->defect) == 0)
        return (uint64_t)status_of_defect(&call);
    enum outcome outcome;
    if (call.function->action == ACTION_LIBRARY) {
        outcome = perform(&call);
    } else if (call.function->action == ACTION_COPY) {
        outcome = math_copy(&call);
    } else {
        emulator_lacks(call.function->symbol);
        outcome = LACKING("the emulator does not support %s", call.function->symbol);
    }
    if (call.operation)
        operation_free(call.operation);
    return (uint64_t)status_of_outcome(&call, outcome);
}
