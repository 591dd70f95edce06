/*
 * The stand-in cuDNN and cuBLAS. Each version's library only passes its calls on to here, where the
 * reference (replayer/cpu/reference) judges them and the stand-in driver runs their work.
 */
#pragma once

#include "emulator/core.h"
#include "replayer/cpu/reference/operation.h"

struct math_call {
    struct reference_caller caller;
    const struct api_function *function;
    const struct api_frame *frame;
    int major; /* of the library that the job called */
    struct operation *operation;
};

EXPORTED uint64_t emulator_math_call(unsigned row, int major, const struct api_frame *frame);

static inline uint64_t math_word(const struct math_call *call, enum api_role role)
{
    int position = call->function->role_positions[role];
    return position < 0 ? 0 : api_frame_word(call->frame, &call->function->arguments[position]);
}

/* cuDNN 9 renumbered its statuses and its versions. */
static inline bool is_old_cudnn(const struct math_call *call)
{
    return call->function->library == API_CUDNN && call->major < 9;
}

/* Explains a driver's failure. */
enum outcome math_driver_step(CUresult result);

/* handles.c: what a library's handle holds on its card. */

struct holdings {
    CUstream stream;
    CUdeviceptr scratch;
    CUmodule module;
    CUfunction kernel;
};

/* Like the runtime, these libraries take the primary context if the thread has none. */
CUresult math_ensure_context(const struct math_call *call);

CUresult holdings_take(struct holdings *holdings, const struct math_call *call);
void holdings_give_up(const struct holdings *holdings);

/* copies.c */

enum outcome math_copy(const struct math_call *call);

/* work.c */

CUresult work_load_kernel(struct holdings *holdings, enum api_library library);

/* Takes the operation over. */
CUresult work_launch(const struct holdings *holdings, CUstream stream, struct operation *operation);

/* versions.c: the release that each library plays. */

/* The major version of CUDA that it was built for. */
int versions_cuda_major(const struct math_call *call);

/* Answers a question about the library itself. False for any other call. */
bool versions_answer(const struct math_call *call, uint64_t *result);

/* statuses.c */

/* What a defect inside the library returns: MAPPING_ERROR. */
int status_of_defect(const struct math_call *call);

/* The status for an outcome. It also keeps the words, for cudnnGetLastErrorString. */
int status_of_outcome(const struct math_call *call, enum outcome outcome);

/* The answers of cudnnGetErrorString and its like, and of cudnnGetLastErrorString. */
uint64_t status_name(const struct math_call *call);
uint64_t status_last_words(const struct math_call *call);

/* support.c: fails work that this release of cuDNN could not do on the profile's machine. */
enum outcome support_check(const struct math_call *call);
