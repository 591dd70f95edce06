/*
 * The way to the collector: a ring for calls and one for bulk. When a ring is full, a writer waits
 * for a bounded time and then drops; nothing here ever fails the job.
 */
#pragma once

#include "recorder/session.h"

/* Joins the session at first use. False when there is none, or it has ended. */
bool channel_open(void);
void channel_forget_after_fork(void);

/* Whether it is open already, and neither on standby nor paused. */
bool channel_is_recording(void);

/*
 * Adds to the tail of the process's standard error, or before it has joined to the one that such
 * processes share. Takes no lock, and keeps errno.
 */
void channel_keep_stderr(const void *bytes, size_t size);

/* The rest need an open channel. */

bool channel_is_exact(void);
uint64_t channel_time(uint64_t monotonic_ns);
uint64_t channel_last_call(void);
struct device_progress *channel_progress(void);
const struct checkpoint_plan *channel_checkpoint_plan(void);

/* Why work is not being recorded; UNSEEN_END while it is. */
enum unseen_reason channel_unseen_reason(void);

/* False in standby, in a pause and under --calls-only; channel_send_part() then sends nothing. */
bool channel_saves_data(void);
bool channel_is_calls_only(void);

/* Pauses nest. These give whether this one was the outermost. */
bool channel_pause(void);
bool channel_resume(void);

/* Waits, for a bounded time, until the collector has sealed the window. */
void channel_ask_for_seal(void);

struct call_opening {
    unsigned function, flags, thread;
    uint64_t parent, now_ns;
};

/*
 * Numbers a call and writes its entry, with the arguments as given. A vital record makes or
 * destroys an object, and may use room that is kept from the others. Gives 0 if it was dropped.
 */
uint64_t channel_enter(const struct call_opening *opening, const uint8_t *arguments, size_t size,
                       bool vital);
void channel_exit(uint64_t status, uint64_t call, uint64_t now_ns, const uint8_t *arguments,
                  size_t size);
void channel_write(enum record_type type, const uint8_t *body, size_t size, bool vital);
void channel_write_numbers(enum record_type type, const uint64_t *numbers, size_t count);

uint64_t channel_new_payload(void);

/* Sends the job's bytes from an offset that is a multiple of CHUNK_BYTES, in order. */
bool channel_send_part(uint64_t payload, uint64_t total, uint64_t offset, const void *bytes,
                       size_t size);

static inline bool channel_send(uint64_t payload, const void *bytes, size_t size)
{
    return channel_send_part(payload, size, 0, bytes, size);
}

bool channel_send_module(uint64_t module, const void *image, size_t size);
bool channel_send_frame(uint64_t frame, uint64_t caller, bool is_native, uint64_t place,
                        const char *function, const char *file);
void channel_send_fact(const char *name, const char *value);
void channel_send_number(const char *name, uint64_t value);
void channel_send_device(uint64_t ordinal, uint64_t sm, uint64_t memory, const char *name,
                         const char *uuid);

/*
 * Asks about a kernel, so that images are parsed outside the job. One caller at a time; the answer
 * lasts until the next question, and is NULL when none came.
 */
const struct answer *channel_ask(enum message_type question, uint64_t module, const char *kernel);
