/*
 * The way into the driver. One lock guards all its state: handlers run with it held, and let go
 * of it only around code that is not theirs (callbacks, host functions, the injected library).
 */
#pragma once

#include <pthread.h>

#include "emulator/core.h"

extern pthread_mutex_t driver_lock;

/* For the generated entry points. */
bool driver_call_begin(struct call *call);
CUresult driver_call_end(struct call *call);
CUresult driver_lacks(const char *name);
int driver_call_lacking(const char *name, CUpti_CallbackId callback_id);

extern const struct driver_entries legacy_entries, per_thread_entries;

/* Sorted by name, newest version first; ends with a NULL name. */
struct revision {
    const char *name;
    int version;
    void *legacy, *per_thread;
};

extern const struct revision revisions[];

/* The innermost call on this thread. */
const struct call *call_in_progress(void);

/* Counts the calls made so far, by all threads. */
uint64_t calls_made(void);

/* Marks this thread as one that runs a host function, which may make no CUDA call. */
void calls_forbid_on_this_thread(void);

/* Delivers a callback of CUPTI's resource domain. Lets go of the lock meanwhile. */
void report_resource(CUpti_CallbackIdResource what, CUcontext context, CUstream stream);

/* CUDA_SUCCESS once cuInit has succeeded in this process. */
CUresult driver_readiness(void);
