/*
 * The memory that the collector shares with every process of a job. It is one anonymous file,
 * which the processes open through /proc, so nothing is left behind however the job ends.
 */
#pragma once

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "schema/image/image.h"
#include "schema/record.h"

/* Each holds "PATH NAME": where to open the file, and what that link must point to. */
#define SESSION_VARIABLE "CULPRIT_SESSION"
#define LOADS_VARIABLE "CULPRIT_LOADS"

#define TAPS_VARIABLE "CULPRIT_TAPS"   /* cupti or interpose, to use only one */
#define CUPTI_VARIABLE "CULPRIT_CUPTI" /* the CUPTI library to load */
#define PATIENCE_VARIABLE "CULPRIT_PATIENCE_MS"
#define WITHOUT_VARIABLE "CULPRIT_WITHOUT" /* any of tensors, stacks, stderr and marks */

enum {
    SESSION_LAYOUT = 3,
    SESSION_SLOTS = 256,          /* processes that record at one time */
    SESSION_ALIGNMENT = 64 << 10, /* of each part in the file: the largest page size */
    CALL_RING_BYTES = 4 << 20,
    BULK_RING_BYTES = 16 << 20,
    RING_PARTS = 8, /* each end of a ring wakes the other once for each */
    STDERR_TAIL_BYTES = 32 << 10,
    SESSION_WAITERS = 64, /* threads of a process whose waits the watchdog sees */
    STREAM_MARKS = 1024,  /* streams that share one only hide each other's progress */
};

/* The records of the bulk ring. The collector acts on them; they are not stored as they are. */
enum message_type {
    MESSAGE_PIECE = 1,      /* payload, its size, this piece's offset, the bytes */
    MESSAGE_MODULE = 2,     /* module, the payload that is about to follow */
    MESSAGE_FACT = 3,       /* name, value */
    MESSAGE_DEVICE = 4,     /* ordinal, sm, memory, name, UUID */
    MESSAGE_ASK_LAYOUT = 5, /* question, module, kernel */
    MESSAGE_ASK_IMAGE = 6,  /* question, 0, kernel */
    MESSAGE_FRAME = 7, /* frame, caller, whether it is native, line or address, function, file */
};

/* Counts of bytes ever written and read. The head moves only past whole records. */
struct ring {
    _Alignas(64) _Atomic uint64_t head;
    _Alignas(64) _Atomic uint64_t tail;
    _Atomic uint32_t drains; /* a futex for a writer that waits for room */
};

/* A ring that is never drained, only overwritten. */
struct stderr_tail {
    _Atomic uint64_t written;
    char bytes[STDERR_TAIL_BYTES];
};

struct answer {
    _Atomic uint32_t question; /* a futex, set last */
    uint32_t found;
    uint64_t address; /* of a fat binary in the job's program, as linked */
    uint32_t count;
    struct kernel_parameter parameters[IMAGE_MAX_PARAMETERS];
};

/* A thread that is waiting for the device. */
struct waiter {
    _Alignas(64) _Atomic uint64_t since_ns; /* 0 for none */
    _Atomic uint64_t call;                  /* 0 if it is not recorded */
    _Atomic uint32_t function;
};

struct device_progress {
    /* Pages that the cards write to: the low half of the last call that each stream finished. */
    _Atomic uint32_t marks[SESSION_ALIGNMENT / sizeof(uint32_t)];
    struct waiter waiters[SESSION_WAITERS];
    struct waiter poller; /* the first of an unbroken run of queries that said "not ready" */
    _Atomic uint64_t last_poll_ns;
};

struct slot {
    struct device_progress progress;          /* first, to start a page */
    _Atomic uint32_t seals_asked, seals_done; /* the second is a futex */
    _Atomic uint32_t ready;
    int32_t parent_pid;
    uint64_t joined_ns;
    _Atomic uint64_t unmarked_drops; /* records lost since the last gap record */
    char program[4096];
    struct ring calls, bulk;
    struct answer answer;
    struct stderr_tail stderr_tail;
    uint8_t call_bytes[CALL_RING_BYTES];
    uint8_t bulk_bytes[BULK_RING_BYTES];
};

/* What the collector needs of each process's checkpoints. */
struct checkpoint_plan {
    _Atomic uint32_t share_ppm;          /* of its time; 0 for no checkpoints */
    _Atomic uint32_t rounds;             /* when it moves, one is wanted */
    _Atomic uint32_t demands;            /* the same, whatever it costs */
    _Atomic uint64_t calls, input_bytes; /* one is needed after so many of either */
    _Atomic uint64_t bytes;              /* the most that one may hold */
    _Atomic uint64_t room;               /* the process's part of the window, in bytes */
};

struct session_header {
    uint32_t layout;
    uint32_t slot_count;
    uint32_t exact, whole_code;
    uint32_t calls_only;
    _Atomic uint32_t standby;
    uint64_t start_ns;
    _Atomic uint32_t closed;
    _Atomic uint32_t turned_away;            /* processes that found no free slot */
    _Atomic int32_t owners[SESSION_SLOTS];   /* pids; 0 for a free slot */
    _Alignas(64) _Atomic uint32_t doorbell;  /* a futex that wakes the collector */
    _Alignas(64) _Atomic uint32_t heartbeat; /* moves whenever the collector gets on */
    _Alignas(64) struct checkpoint_plan checkpoints;
    _Alignas(64) _Atomic uint64_t last_call, last_payload;
    _Alignas(64) struct stderr_tail stderr_tail; /* of the processes that have no slot */
};

/* The file is the header and then the slots, each of which a process maps alone. */
static inline size_t slot_offset(size_t index)
{
    return SESSION_ALIGNMENT +
           index * (sizeof(struct slot) / SESSION_ALIGNMENT + 1) * SESSION_ALIGNMENT;
}

_Static_assert(ATOMIC_LONG_LOCK_FREE == 2, "the atomics must work between processes");
_Static_assert(sizeof(struct session_header) <= SESSION_ALIGNMENT, "the slots follow it");
_Static_assert(sizeof(struct ring) == 128, "the head and the tail have a cache line each");

static inline uint64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Not a cancellation point, unlike the sleeps of libc. */
static inline void futex_wait(_Atomic uint32_t *word, uint32_t seen, long milliseconds)
{
    struct timespec limit = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    syscall(SYS_futex, word, FUTEX_WAIT, seen, &limit, NULL, 0);
}

static inline void futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

static inline void futex_signal(_Atomic uint32_t *word)
{
    atomic_fetch_add(word, 1);
    futex_wake(word);
}
