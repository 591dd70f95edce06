/* Finding the driver's functions by name, and turning away those who want its private tables. */
#include <dlfcn.h>
#include <fnmatch.h>

#include "emulator/driver/calls.h"

CUresult emulate_cuGetProcAddress_v2(const char *symbol, void **function, int version,
                                     cuuint64_t flags, CUdriverProcAddressQueryResult *outcome)
{
    if (!symbol || !function || flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ||
        version > emulator_profile()->cuda_version)
        return CUDA_ERROR_INVALID_VALUE;
    CUdriverProcAddressQueryResult found = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    *function = NULL;
    for (const struct revision *each = revisions; each->name && !*function; each++) {
        if (strcmp(each->name, symbol) != 0)
            continue;
        found = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
        if (each->version <= version) {
            bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
            *function = per_thread ? each->per_thread : each->legacy;
            found = CU_GET_PROC_ADDRESS_SUCCESS;
        }
    }
    if (outcome)
        *outcome = found;
    return CUDA_SUCCESS;
}

CUresult emulate_cuGetProcAddress(const char *symbol, void **function, int version,
                                  cuuint64_t flags)
{
    TRY(emulate_cuGetProcAddress_v2(symbol, function, version, flags, NULL));
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

static bool is_one_of(const char *file, const char *patterns)
{
    return !fnmatch(patterns, file, FNM_EXTMATCH);
}

/* Only NVIDIA's own code asks: a static runtime, in the job or in one of NVIDIA's libraries. */
CUresult emulate_cuGetExportTable(const void **table, const CUuuid *id)
{
    (void)id;
    Dl_info asker;
    const char *file = dladdr(call_in_progress()->caller, &asker) ? basename(asker.dli_fname) : "";
    if (is_one_of(file, "lib@(cublas|cudnn|cudss|cufft|cufile|curand|cusolver|cusparse|cutensor|"
                        "nccl|npp|nvjpeg)*.so*"))
        emulator_say("%s cannot run on the emulator, which has no stand-in for it", file);
    else if (is_one_of(file, "libcudart.so*"))
        emulator_say("NVIDIA's own %s was loaded, and cannot run on the emulator. Start the job "
                     "with `culprit record --device cpu`.",
                     file);
    else if (!is_one_of(file, "lib@(nvrtc|nvJitLink|cupti)*.so*")) /* these carry on without */
        emulator_say("%s has the static CUDA runtime, which cannot run on the emulator. Rebuild "
                     "it with `nvcc -cudart shared`.",
                     *file ? file : "the job");
    if (table)
        *table = NULL;
    return CUDA_ERROR_NOT_SUPPORTED;
}
