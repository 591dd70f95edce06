#include "recorder/probe/facts.h"

#include <stdio.h>
#include <stdlib.h>

#include "recorder/load_log.h"
#include "recorder/probe/card_description.h"
#include "recorder/probe/channel.h"
#include "recorder/probe/driver.h"
#include "recorder/probe/interpose.h"
#include "recorder/probe/progress.h"
#include "recorder/probe/ranks.h"

static struct noted {
    atomic_bool libraries[API_LIBRARY_COUNT], cublas, driver, devices, card;
} noted;

static bool is_first(atomic_bool *flag)
{
    return !atomic_load_explicit(flag, memory_order_relaxed) && !atomic_exchange(flag, true);
}

/* No query here starts a device or touches the job's last error. */
static void note_library(enum api_library library, void *neighbour)
{
    if (library == API_CUDNN) {
        size_t (*get_version)(void) = find_beside(neighbour, "cudnnGetVersion");
        if (get_version)
            channel_send_number("cudnn_version", get_version());
        get_version = find_beside(neighbour, "cudnnGetCudartVersion");
        if (get_version)
            channel_send_number("cudnn_runtime_version", get_version());
    } else if (library == API_CUBLAS || library == API_CUBLASLT) {
        size_t (*get_version)(void) = find_beside(neighbour, "cublasLtGetVersion");
        if (get_version && is_first(&noted.cublas))
            channel_send_number("cublas_version", get_version());
    } else if (library == API_RUNTIME || library == API_NCCL) {
        bool is_nccl = library == API_NCCL;
        int (*get_version)(int *) =
            find_beside(neighbour, is_nccl ? "ncclGetVersion" : "cudaRuntimeGetVersion");
        int version;
        if (get_version && get_version(&version) == 0)
            channel_send_number(is_nccl ? "nccl_version" : "runtime_version", (uint64_t)version);
    }
}

static void note_device(int ordinal)
{
    CUdevice device;
    if (driver()->cuDeviceGet(&device, ordinal) != CUDA_SUCCESS)
        return;
    char name[256] = "";
    char uuid_text[2 * sizeof(CUuuid) + 1] = "";
    CUuuid uuid;
    int major = 0;
    int minor = 0;
    size_t memory = 0;
    driver()->cuDeviceGetName(name, sizeof name - 1, device);
    driver()->cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    driver()->cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    driver()->cuDeviceTotalMem(&memory, device);
    if (driver()->cuDeviceGetUuid(&uuid, device) == CUDA_SUCCESS) {
        for (size_t i = 0; i < sizeof uuid; i++)
            snprintf(uuid_text + 2 * i, 3, "%02x", (unsigned char)uuid.bytes[i]);
    }
    channel_send_device((uint64_t)ordinal, (uint64_t)major * 10 + (uint64_t)minor, memory, name,
                        uuid_text);
}

/* Scripts often set CUDA's variables themselves. The loader's were read when the process started.
 */
static void note_variables(void)
{
    const char *reference = getenv(LOADS_VARIABLE);
    for (size_t i = 0; reference && i < LISTED_VARIABLE_COUNT; i++) {
        const char *value = getenv(listed_variables[i]);
        if (value && strncmp(listed_variables[i], "LD_", strlen("LD_")) != 0)
            load_log_write(reference, LOG_VARIABLE, listed_variables[i], "=", value);
    }
}

/* Before the job has started the driver, the count is refused and is asked for again later. */
static void note_driver(void *unused)
{
    (void)unused;
    int number;
    if (is_first(&noted.driver) && driver()->cuDriverGetVersion(&number) == CUDA_SUCCESS)
        channel_send_number("driver_version", (uint64_t)number);
    if (driver()->cuDeviceGetCount(&number) != CUDA_SUCCESS || !is_first(&noted.devices))
        return;
    for (int i = 0; i < number; i++)
        note_device(i);
    const char *blocking = getenv("CUDA_LAUNCH_BLOCKING");
    if (blocking && strtol(blocking, NULL, 10))
        channel_send_number("launch_blocking", 1);
    ranks_note_place();
    note_variables();
}

static void note_free_memory(void)
{
    size_t free_bytes;
    size_t total_bytes;
    if (driver()->cuMemGetInfo(&free_bytes, &total_bytes) == CUDA_SUCCESS)
        channel_send_number("free_bytes_at_failure", free_bytes);
}

void facts_on_exit(const struct capture *capture)
{
    const struct api_function *function = capture->function;
    const struct sighting *sighting = capture->sighting;
    if (sighting->target && is_first(&noted.libraries[function->library]))
        note_library(function->library, sighting->target);
    if (api_is_math(function->library) && !(function->flags & API_DEVICE))
        return;

    if (!noted.devices && driver()) {
        if (!sighting->by_cupti)
            note_driver(NULL);
        else if (driver_run_aside(note_driver, NULL) == ASIDE_TIMED_OUT)
            noted.devices = true;
    }
    if (function->library == API_CUDNN && capture->succeeded && driver() && is_first(&noted.card))
        card_description_send();
    bool takes_memory = function->action == ACTION_ALLOCATE ||
                        function->action == ACTION_MAKE_PHYSICAL || api_is_math(function->library);
    if (takes_memory && !capture->succeeded && !sighting->by_cupti && driver() &&
        !progress_is_capturing())
        note_free_memory();
}

void facts_forget_after_fork(void)
{
    noted = (struct noted){0};
}
