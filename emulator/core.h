/*
 * What the stand-in driver, which holds all the state, exports to the other stand-ins. No real
 * library has these names, so nothing that interposes CUDA sees the stand-ins call each other.
 */
#pragma once

#include <cupti_callbacks.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "emulator/driver_handlers.h"
#include "emulator/profile.h"

#define EXPORTED __attribute__((visibility("default")))

/* Returns the status of a step that failed. */
#define TRY(step)                                                                                  \
    do {                                                                                           \
        int failure = (int)(step);                                                                 \
        if (failure)                                                                               \
            return failure;                                                                        \
    } while (0)

enum entry_needs {
    NEEDS_NOTHING,
    NEEDS_DRIVER,
    NEEDS_CONTEXT,
};

/* An exported runtime or driver function. */
struct entry {
    const char *name;
    CUpti_CallbackDomain domain;
    CUpti_CallbackId callback_id;
    enum entry_needs needs;
    bool per_thread; /* stream 0 is the thread's own */
    bool allowed_in_callback;
};

struct call {
    const struct entry *entry;
    const void *caller;
    const void *parameters;
    const void *launched; /* the function, for a launch */
    const char *kernel_name;
    int status;
    void *result; /* where the function returns something other than `status` */

    struct call *outer;
    bool admitted, reported;
    uint32_t correlation_id;
    uint64_t correlation_data;
};

/*
 * These bracket every call and deliver its CUPTI callbacks. False means that the thread may not
 * make the call now; the status is then set, and emulator_leave is still due.
 */
EXPORTED bool emulator_enter(struct call *call);
EXPORTED void emulator_leave(struct call *call);

/* The driver's own entry points: the per-thread-stream variants inside a call that is one. */
EXPORTED const struct driver_entries *emulator_driver(void);
EXPORTED bool emulator_call_is_per_thread(void);

/* If the profile's text is wrong this says so once, and gives a machine with no card. */
EXPORTED const struct profile *emulator_profile(void);

/* Whether the profile's driver can serve a library built for that major version of CUDA. */
static inline bool emulator_driver_serves(int cuda_major)
{
    return emulator_profile()->cuda_version / 1000 >= cuda_major;
}

/* Prints "culprit: " and the line on standard error, unless it has printed that line before. */
EXPORTED __attribute__((format(printf, 1, 2))) void emulator_say(const char *format, ...);
EXPORTED void emulator_lacks(const char *function);

/* False when no context is current. A context that was reset or destroyed is not `active`. */
struct context_view {
    CUdevice device;
    bool primary, active;
};

EXPORTED bool emulator_current_context(struct context_view *view);

/* cuDeviceGetAttribute without its callbacks, for a valid device and attribute. */
EXPORTED int emulator_attribute(CUdevice device, CUdevice_attribute attribute);

/* The name behind a CUfunction or CUkernel; NULL for anything else. */
EXPORTED const char *emulator_kernel_name(const void *handle);

/* Whether the grid and the block are within the limits of every card. */
EXPORTED bool emulator_shape_fits(const unsigned grid[3], const unsigned block[3]);

/* Runs the current context's queued work, as a card would have by now. Not a synchronisation. */
EXPORTED void emulator_catch_up(void);

EXPORTED bool emulator_process_is_exiting(void);

/* Makes launches of the function run host code. A failure becomes the context's sticky error. */
typedef CUresult (*native_kernel)(const void *parameters);
EXPORTED void emulator_make_native(CUfunction function, native_kernel body);

/* Whether work issued to the stream goes into a graph. CUPTI hears nothing of this question. */
EXPORTED bool emulator_is_capturing(CUstream stream);

/* For native kernels: device memory as contiguous bytes, or NULL if any of it is unmapped. */
EXPORTED void *emulator_borrow(CUdeviceptr address, uint64_t size);
EXPORTED void emulator_give_back(void *bytes, CUdeviceptr address, uint64_t size, bool changed);

enum {
    CALLBACK_ID_LIMIT = 2048,
};

/* Filled in by the stand-in CUPTI. */
struct subscription {
    _Atomic(CUpti_CallbackFunc) callback;
    _Atomic(void *) userdata;
    atomic_bool enabled[CUPTI_CB_DOMAIN_SIZE][CALLBACK_ID_LIMIT];
};

EXPORTED struct subscription *emulator_subscription(void);

/* Tables of these end with a NULL name. Each library has its own `status_names`. */
struct constant {
    int value;
    const char *name;
};

extern const struct constant status_names[];

static inline const char *constant_name(const struct constant *table, int value)
{
    while (table->name && table->value != value)
        table++;
    return table->name;
}

/* Words for a driver or runtime status, which share their numbers; NULL for a rare one. */
EXPORTED const char *emulator_status_text(int status);
