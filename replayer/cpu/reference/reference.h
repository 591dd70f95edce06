/*
 * culprit's own cuDNN and cuBLAS. The emulator calls it with a job's arguments, and CPU replay and
 * `show` with a trace's. Each function is `reference_NAME`, with NVIDIA's parameters, and declared
 * in the generated handlers.h. It checks its arguments, and keeps a descriptor or submits an
 * operation (operation.h), one at most. Callers take turns; only an operation runs on another
 * thread.
 *
 * No argument is trusted, but before a handler runs:
 * - each handle is live and of its class, or is NULL and `optional` in its row;
 * - each output, scalar and array is readable, or is NULL and `optional`;
 * - a `list` has as many items as its count says; an `array` has API_MAX_ARRAY at most.
 * A device pointer is only ever a number. Memory whose length follows from a handle's state (CTC's
 * labels, cuBLAS's alpha) is read with reference_read_host(), unless it is a cuDNN scalar.
 */
#pragma once

#include "base/error.h"
#include "replayer/cpu/math/layout.h"
#include "schema/api/api.h"

enum outcome {
    OUTCOME_DONE,
    OUTCOME_BAD_ARGUMENT, /* BAD_PARAM, or cuBLAS's INVALID_VALUE */
    OUTCOME_UNSUPPORTED,  /* NVIDIA's library would answer NOT_SUPPORTED */
    OUTCOME_LACKING,      /* it may well be valid, but the reference cannot do it */
    OUTCOME_DEVICE_FAILED,
};

/* Why this thread's last call did not succeed. */
struct reference_failure {
    struct error why;
    int status; /* cuDNN 9's or cuBLAS's, where the outcome's own would be too coarse; else 0 */
};

struct reference_failure *reference_failure(void);

/* Keeps the words, which name the argument and the rule. */
__attribute__((format(printf, 2, 3))) void reference_explain(int status, const char *format, ...);

#define BAD_ARGUMENT(...) (reference_explain(0, __VA_ARGS__), OUTCOME_BAD_ARGUMENT)
#define UNSUPPORTED(...) (reference_explain(0, __VA_ARGS__), OUTCOME_UNSUPPORTED)
#define LACKING(...) (reference_explain(0, __VA_ARGS__), OUTCOME_LACKING)

/* Returns the outcome of a step that did not succeed. */
#define CHECK(step)                                                                                \
    do {                                                                                           \
        enum outcome step_outcome = (step);                                                        \
        if (step_outcome)                                                                          \
            return step_outcome;                                                                   \
    } while (0)

#define REQUIRE(condition, ...) CHECK((condition) ? OUTCOME_DONE : BAD_ARGUMENT(__VA_ARGS__))

/* The same, with a status such as CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED. */
#define REQUIRE_AS(status, condition, ...)                                                         \
    CHECK((condition) ? OUTCOME_DONE                                                               \
                      : (reference_explain(status, __VA_ARGS__), OUTCOME_BAD_ARGUMENT))

/* A limit that may differ by card or version, so it gives way to a recorded success. */
#define REQUIRE_SUPPORT(condition, ...)                                                            \
    CHECK((condition) || reference_recorded() == RECORDED_SUCCESS ? OUTCOME_DONE                   \
                                                                  : UNSUPPORTED(__VA_ARGS__))

/* A rule that only some versions have. The emulator keeps it; a recorded success overrules it. */
#define REQUIRE_IN_SOME_VERSIONS(condition, ...)                                                   \
    REQUIRE((condition) || reference_recorded() == RECORDED_SUCCESS, __VA_ARGS__)

/* A limit that only some versions have: it explains a recorded failure, and refuses nothing. */
#define EXPLAIN_FAILURE(condition, ...)                                                            \
    REQUIRE_SUPPORT((condition) || reference_recorded() == RECORDED_NOTHING, __VA_ARGS__)

#define REQUIRE_ENUM(argument, last)                                                               \
    REQUIRE((unsigned)(argument) <= (unsigned)(last), "%s is %d, which is not one of its values",  \
            #argument, (int)(argument))

#define REQUIRE_POSITIVE(argument)                                                                 \
    REQUIRE((argument) > 0, "%s is %d, and must be positive", #argument, (int)(argument))

/* Sets an output that may be NULL. */
#define GIVE(output, value) ((output) ? (void)(*(output) = (value)) : (void)0)

/*
 * What the real library did with this call. On replay, each output holds the recorded result when
 * the handler starts: that is how the reference learns what only the real library knows.
 */
enum recorded {
    RECORDED_NOTHING, /* this is the emulator, and the reference decides */
    RECORDED_SUCCESS,
    RECORDED_FAILURE,
};

enum recorded reference_recorded(void);

/* Where NVIDIA does not define the result, the emulator gives a likely one; replay judges none. */
static inline bool may_guess(void)
{
    return reference_recorded() == RECORDED_NOTHING;
}

/* Whether the emulated card has the algorithm or the engine of that number. On replay, it has. */
bool reference_offers(int64_t number);

/* Reads through a pointer that may or may not be to the host's memory, such as cuBLAS's alpha. */
bool reference_read_host(const void *pointer, void *bytes, size_t size);

struct operation;

/* Whoever calls the reference. It is the first member of the caller's own state. */
struct reference_caller {
    enum recorded recorded;
    uint64_t lacking; /* a bit for each algorithm and engine that the emulated card lacks */
    bool doubles_spaces;
    struct map *sizes; /* see sizes.h; NULL in the emulator */
    bool (*read_host)(struct reference_caller *caller, uint64_t address, void *bytes, size_t size);
    /* Takes the operation over. */
    enum outcome (*submit)(struct reference_caller *caller, struct operation *operation);
};

struct reference_caller *reference_caller(void);

/* Without a handler, a row that only makes or destroys an object still works; others lack. */
enum outcome reference_call(struct reference_caller *caller, const struct api_function *function,
                            const struct api_frame *frame);
