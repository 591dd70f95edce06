/*
 * The log in which the job's processes say what their loader did. An entry is a kind, a space, the
 * pid, a space, a text and a NUL.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "recorder/probe/shared_file.h"

enum load_entry {
    LOG_PROGRAM = 'P',    /* the process's first entry: its executable */
    LOG_STARTED_AS = 'X', /* the path that it was started by */
    LOG_VARIABLE = 'V',   /* NAME=VALUE */
    LOG_LOADED = 'L',
    LOG_SEARCH = 'S',    /* for this name; what follows belongs to it */
    LOG_REQUESTER = 'R', /* the file that asked */
    LOG_RULE = 'W',      /* which list of folders the next path came from */
    LOG_FOUND = 'F',
};

enum {
    LOAD_ENTRY_BYTES = 8 * PATH_MAX
};

/* The only variables that reach a trace. No prefixes, since CUDA_TOKEN could hold a secret. */
static const char *const listed_variables[] = {
    "LD_LIBRARY_PATH",
    "CONDA_PREFIX",
    "CUBLAS_WORKSPACE_CONFIG",
    "CUDA_CACHE_DISABLE",
    "CUDA_CACHE_MAXSIZE",
    "CUDA_CACHE_PATH",
    "CUDA_DEVICE_MAX_CONNECTIONS",
    "CUDA_DEVICE_ORDER",
    "CUDA_DISABLE_PTX_JIT",
    "CUDA_FORCE_PTX_JIT",
    "CUDA_HOME",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_MODULE_LOADING",
    "CUDA_PATH",
    "CUDA_VISIBLE_DEVICES",
    "CUDNN_FORWARD_COMPAT_DISABLE",
    "CUDNN_LIB_CONFIG",
    "HOME",
    "LD_PRELOAD",
    "NVIDIA_DRIVER_CAPABILITIES",
    "NVIDIA_TF32_OVERRIDE",
    "NVIDIA_VISIBLE_DEVICES",
    "PYTHONPATH",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "TF_FORCE_GPU_ALLOW_GROWTH",
    "TORCH_CUDNN_V8_API_DISABLED",
    "VIRTUAL_ENV",
};

#define LISTED_VARIABLE_COUNT (sizeof listed_variables / sizeof listed_variables[0])

/*
 * The text is the three parts joined. One write for each entry, so that those of different
 * processes do not mix. Callers take turns, since a thread's stack may be too small for the buffer.
 */
static inline void load_log_write(const char *reference, enum load_entry kind, const char *first,
                                  const char *second, const char *third)
{
    static char entry[LOAD_ENTRY_BYTES];
    int length =
        snprintf(entry, sizeof entry, "%c %d %s%s%s", kind, (int)getpid(), first, second, third);
    int file = length > 0 && (size_t)length < sizeof entry
                   ? open_shared_file(reference, O_WRONLY | O_APPEND)
                   : -1;
    if (file >= 0) {
        syscall(SYS_write, file, entry, (size_t)length + 1);
        close(file);
    }
}
