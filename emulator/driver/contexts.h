/* Contexts, and each thread's stack of them. */
#pragma once

#include "base/array.h"
#include "emulator/driver/devices.h"

/* Never freed, as another thread may still have it current. */
struct context {
    uint32_t id;
    struct device *device;
    bool primary;
    atomic_bool active;
    CUresult fault; /* sticky */
    unsigned flags;
    size_t limits[CU_LIMIT_MAX];
    CUfunc_cache cache_config;
    ARRAY(struct context *) peers;
    ARRAY(struct stream *) streams;
    ARRAY(struct event *) events;
    ARRAY(struct module *) modules;
};

/* NULL if there is none. Needs no lock. */
struct context *context_current(void);

/* Why the context, which may be NULL, cannot take work; CUDA_SUCCESS if it can. */
CUresult context_health(const struct context *context);

/* NULL names the current one. */
CUresult context_find(CUcontext handle, struct context **context);

void context_default_settings(struct context *context);
