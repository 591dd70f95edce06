/*
 * Keeps a trace within its budget. Records and memory come in here, and the oldest make room for
 * them, but for what live objects need (live.h) and what has been sealed.
 */
#pragma once

#include "base/array.h"
#include "recorder/collector/collector.h"
#include "recorder/session.h"
#include "schema/writer.h"

struct window;

/* A budget of 0 is the default. Checkpoints may take `share` of a process's time. */
struct window *window_open(struct writer *writer, struct session_header *header, uint64_t budget,
                           double share);

void window_set_budget(struct window *window, uint64_t budget);

/* Comes before each commit. */
void window_tend(struct window *window);

struct window_ending {
    uint64_t calls_dropped;
    bool device_failed;
};

struct window_ending window_sum_up(struct window *window);

/* Nothing is dropped after this. */
struct window_ending window_close(struct window *window);

/*
 * Takes whole records. Returns whether any of them tells of a failure. `is_behind` says that the
 * process will soon have to wait for the collector.
 */
bool window_add_records(struct window *window, int64_t process, const uint8_t *records, size_t size,
                        bool is_behind);

/* On standby the process's objects stay until window_forget_ended(), in case the job is over. */
void window_end_process(struct window *window, int64_t process);
void window_forget_ended(struct window *window);

/* Whether a chunk of that size may push something out, so earlier records must come first. */
bool window_is_tight(struct window *window, size_t size);

/* Saved memory on its way in. A zeroed one is ready. */
struct arrival {
    ARRAY(int64_t) chunks;
    uint64_t received, stored;
    bool holds_integers;
};

/* False if a payload of `total` bytes is not going to fit. */
bool window_add_chunk(struct window *window, struct arrival *arrival, uint64_t total,
                      const uint8_t *bytes, size_t size);

/* Either ends an arrival. */
void window_add_payload(struct window *window, struct arrival *arrival, int64_t process,
                        uint64_t payload);
void window_abandon(struct window *window, struct arrival *arrival);

/* A module's code, which stays until the module is unloaded. False if it does not fit. */
bool window_add_code(struct window *window, uint64_t payload, const uint8_t *bytes, size_t size);

/* Keeps what has been added so far from being pushed out; recording goes on in the rest. */
void window_seal(struct window *window, const char *reason);

/* Drops all calls, memory and seals, and keeps the live objects. */
void window_drop_calls(struct window *window);

/* Has each process take a checkpoint at its next chance, whatever the last ones cost. */
void window_ask_checkpoint(struct window *window);
