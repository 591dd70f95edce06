#include "emulator/math/calls.h"
#include "replayer/cpu/reference/vendor.h"

struct release {
    int parts[3]; /* by libraryPropertyType */
    size_t cudart;
};

/* The newest is the headers'. Each older major version plays its last release. */
static struct release release_of(const struct math_call *call)
{
    static const struct release cudnn[] = {
        {{7, 6, 5}, 10020},
        {{8, 9, 7}, 12020},
        {{CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL}, CUDA_VERSION},
    };
    static const struct release cublas[] = {
        {{11, 11, 3}, 11080},
        {{12, 9, 1}, 12090},
        {{CUBLAS_VER_MAJOR, CUBLAS_VER_MINOR, CUBLAS_VER_PATCH}, CUDA_VERSION},
    };
    const struct release *releases = call->function->library == API_CUDNN ? cudnn : cublas;
    return releases[call->major - releases->parts[MAJOR_VERSION]];
}

int versions_cuda_major(const struct math_call *call)
{
    return (int)release_of(call).cudart / 1000;
}

static uint64_t get_version(const struct math_call *call)
{
    struct release release = release_of(call);
    int version = release.parts[0] * (is_old_cudnn(call) ? 1000 : 10000) + release.parts[1] * 100 +
                  release.parts[2];
    return (uint64_t)version;
}

static uint64_t store_number(const struct math_call *call, bool is_valid, int number)
{
    int *result = (int *)call->frame->slots[1];
    if (!result || !is_valid)
        return (uint64_t)status_of_outcome(
            call, BAD_ARGUMENT("the type is wrong, or the result is NULL"));
    *result = number;
    return 0;
}

static uint64_t store_version(const struct math_call *call)
{
    return store_number(call, true, (int)get_version(call));
}

static uint64_t get_property(const struct math_call *call)
{
    unsigned type = (unsigned)call->frame->slots[0];
    return store_number(call, type <= PATCH_LEVEL, release_of(call).parts[type % 3]);
}

static uint64_t get_cudart_version(const struct math_call *call)
{
    return release_of(call).cudart;
}

static uint64_t get_max_device_version(const struct math_call *call)
{
    return is_old_cudnn(call) ? 900 : CUDNN_MAX_DEVICE_VERSION;
}

static const struct question {
    const char *ending; /* of its symbol */
    uint64_t (*answer)(const struct math_call *call);
} questions[] = {
    {"GetVersion", get_version},
    {"GetVersion_v2", store_version},
    {"GetProperty", get_property},
    {"GetCudartVersion", get_cudart_version},
    {"GetMaxDeviceVersion", get_max_device_version},
    {"GetErrorString", status_name},
    {"GetStatusName", status_name},
    {"GetStatusString", status_name},
    {"GetLastErrorString", status_last_words},
};

bool versions_answer(const struct math_call *call, uint64_t *result)
{
    const char *ending = strstr(call->function->symbol, "Get");
    for (size_t i = 0; ending && i < COUNT_OF(questions); i++) {
        if (strcmp(ending, questions[i].ending) == 0) {
            *result = questions[i].answer(call);
            return true;
        }
    }
    return false;
}
