/*
 * Follows how far the device has got. After each launch the stream writes the call's number to a
 * page of the probe's, which can still be read after a fault has ruined the context.
 */
#pragma once

#include "recorder/probe/driver.h"

void progress_on_enter(struct capture *capture);
void progress_on_exit(struct capture *capture);

bool progress_is_capturing(void);

/* For a call that has returned. A capture also ends with an error, when it was invalidated. */
bool progress_ends_capture(const struct capture *capture);

/* Whether the probe may queue work of its own on a stream. Not for use inside a callback. */
bool progress_may_use(CUstream stream);

/* Whether a wait for the device, from inside that call, would break no capture. */
bool progress_may_wait(const struct capture *capture);

/*
 * Maps that much memory at first use, and lets every card write to it. That may wait for the
 * device, so it belongs after an allocation, which may wait already; a launch must not.
 */
void progress_share_with_device(_Atomic(void *) *memory, size_t size);

/* Whether work that has not been waited for may write to pinned memory. */
bool progress_host_memory_may_change(void);

/* Records that the context was found ruined after that call. */
void progress_report_fault(uint64_t call, CUresult status);

void progress_forget_after_fork(void);
