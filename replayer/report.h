/*
 * What a replay or an explanation concludes. Its texts quote the trace, so they may hold any bytes;
 * whoever prints them makes them safe.
 */
#pragma once

#include "schema/stack.h"

enum verdict {
    VERDICT_CLEAN,
    VERDICT_FAULT,
    VERDICT_INCONCLUSIVE,
};

enum certainty {
    CERTAINTY_PROVEN,
    CERTAINTY_LIKELY,
    CERTAINTY_POSSIBLE,
};

/* How near a finding is to the root cause. Within a rank, the earlier call comes first. */
enum rank {
    RANK_ENVIRONMENT,
    RANK_CAUSE,
    RANK_ASIDE, /* a fault, but not one that can have led to the job's failure */
};

typedef ARRAY(char *) texts;

/* A figure for scripts, beside the words. */
struct figure {
    const char *name;
    unsigned count; /* 1, or 3 for a thread or a block */
    int64_t values[3];
};

/* The places in the job's code that a finding can point to. */
enum stack_role {
    STACK_CALL,
    STACK_NODE,       /* of the call that put the work in a graph */
    STACK_SOURCE,     /* of the call that wrote the bad value */
    STACK_ALLOCATION, /* of the buffer that was misused */
    STACK_FREE,
    STACK_NEIGHBOUR, /* where the buffer that a stray access reached was allocated */
    STACK_NOTICE,    /* of the call that reported the error */
    STACK_ROLE_COUNT,
};

struct finding {
    const char *kind;
    enum certainty certainty;
    enum rank rank;
    int64_t pid;
    const char *process_rank; /* in a distributed job; the trace owns it */
    uint64_t call;            /* 0 when it is about no one call */
    char *function, *kernel, *file;
    uint32_t line;
    char *summary, *fix;
    texts evidence;
    ARRAY(struct figure) figures;
    uint64_t repeats;  /* later calls with the same fault at the same place */
    bool is_write;     /* so it may have changed what later calls saw */
    bool through_null; /* a kernel's access, by a null pointer */
    uint64_t noticed_by;
    char *noticing_function;
    const struct trace_frame *stacks[STACK_ROLE_COUNT]; /* NULL where there is none */
};

/* A library call that came out differently on replay. */
struct difference {
    uint64_t call;
    char *function, *recorded, *replayed;
    bool failed; /* on replay */
};

enum substitution_kind {
    SUBSTITUTED_ALGORITHM,
    SUBSTITUTED_ENGINE,
    SUBSTITUTED_WORKSPACE,
    SUBSTITUTED_RESERVE,
    SUBSTITUTED_END,
};

/* What a library call was given on replay in place of the job's, which would not do there. */
struct substitution {
    enum substitution_kind kind;
    uint32_t function;    /* in api_functions */
    uint64_t call, count; /* the first of the calls with this very change, and how many there are */
    char recorded[256], replayed[256];
};

/* Of a process's calls from `first` to `last`, `count` were not replayed, for lack of time or need.
 */
struct unreached {
    int64_t pid;
    uint64_t first, last, count;
};

struct report {
    ARRAY(struct finding *) findings;
    texts unchecked, notes;
    size_t unchecked_left_out;
    const struct ranking *ranking; /* of a distributed job, or NULL; see ranks/ranks.h */
    ARRAY(struct unreached) unreached;

    const char *device; /* "cpu" or "gpu"; NULL for a job that was only seen from outside */
    char *fallback_reason;
    bool reproduced; /* the job's own failure came back */
    bool relocated;  /* memory could not be put at the recorded addresses */
    uint64_t calls_replayed, kernels_run;
    uint64_t kernels_borrowed;                /* those that ran on another build's PTX */
    uint64_t bytes_compared, bytes_differing; /* against the trace's snapshots */
    uint64_t substituted_bytes_differing;     /* counted apart, since those need not match */
    uint64_t results_compared;                /* library calls' outputs, against the reference */

    /* The real cuDNN that was used, if `cudnn_path` is set. */
    char *cudnn_path;
    int64_t cudnn_version;
    uint64_t cudnn_compared;
    ARRAY(struct difference) differences;
    ARRAY(struct substitution) substitutions;
};

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Declares `text` as what the function's last arguments format to, for it to free. */
#define FORMAT_INTO(text, format)                                                                  \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    char *text = must_vformat(format, arguments);                                                  \
    va_end(arguments)

/* The report owns the finding. `call` may be NULL; it gives its stack, and a launch its kernel. */
PRINTF_LIKE(5)
struct finding *report_finding(struct report *report, const struct call *call, const char *kind,
                               enum certainty certainty, const char *summary_format, ...);
PRINTF_LIKE(2) void finding_evidence(struct finding *finding, const char *format, ...);
PRINTF_LIKE(2) void finding_fix(struct finding *finding, const char *format, ...);
void finding_set_process(struct finding *finding, const struct trace_process *process);
void finding_figure(struct finding *finding, const char *name, int64_t value);

static inline bool finding_is(const struct finding *finding, const char *kind)
{
    return strcmp(finding->kind, kind) == 0;
}

/* NULL if it has none of that name. */
const struct figure *finding_find_figure(const struct finding *finding, const char *name);

/* With a call, the text follows its number and name, and the same text is listed only once. */
PRINTF_LIKE(3)
void report_unchecked(struct report *report, const struct call *call, const char *format, ...);
PRINTF_LIKE(2) void report_note(struct report *report, const char *format, ...);

static inline bool report_ran_on(const struct report *report, const char *device)
{
    return report->device && strcmp(report->device, device) == 0;
}

/* Frees the finding at that index. The others keep their order. */
void report_drop_finding(struct report *report, size_t index);

/* Puts the root cause first. */
void report_sort(struct report *report);
enum verdict report_verdict(const struct report *report);
void report_free(struct report *report);
