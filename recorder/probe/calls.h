/* What both taps feed: the entry and the exit of a call. */
#pragma once

#include <errno.h>

#include "schema/api/api.h"
#include "schema/record.h"

/* A call as a tap sees it. */
struct sighting {
    const struct api_function *function;
    const void *arguments; /* a frame's slots, or CUPTI's struct; NULL when they are not known */
    bool by_cupti;
    void *target;       /* interposed: the real function */
    const char *name;   /* CUPTI: the function's name */
    const char *kernel; /* CUPTI: the launched kernel's name */
    void *context;      /* CUPTI: the current context */
};

/* A call that has been entered on this thread. */
struct frame {
    const struct api_function *function;
    uint64_t number;  /* 0 if it leaves no record */
    unsigned flags;   /* enum call_flag */
    bool cupti_seen;  /* an interposed call that CUPTI has reported too */
    bool in_library;  /* it is, or is inside, a cuDNN or cuBLAS call */
    bool counted;     /* as work in progress, for snapshots */
    bool save_source; /* a copy whose host bytes are to be saved when it returns */
    bool is_left_out; /* in standby or in a pause */
    bool has_outputs;
    uint64_t payload;
    struct waiter *waiter;
    struct thread *thread;
};

/* NULL when the call is not followed; call_exit() is then not called. */
struct frame *call_enter(const struct sighting *sighting);
/* The same, for an interposed call whose signature has SIGNATURE_ON_HOST; it only saves time. */
struct frame *call_enter_on_host(const struct sighting *sighting);
void call_exit(struct frame *frame, const struct sighting *sighting, uint64_t result);

/* The innermost entered call of that function on this thread, or NULL. */
struct frame *calls_entered(const struct api_function *function);

bool calls_on_main_thread(void);

/* Whether this thread is inside a cuDNN or cuBLAS call, the job's or the probe's own. */
bool calls_is_in_library(void);

/* Records that the job can reach a library by a way that interposition does not cover. */
void calls_note_unseen(enum api_library library);

/* Brackets the probe's own work: its CUDA calls are not recorded, and errno is kept. */
struct guard {
    struct thread *thread;
    bool was_held;
    int saved_errno;
};

struct guard guard_enter(void);
void guard_leave(struct guard guard);
bool guard_is_held(void);
