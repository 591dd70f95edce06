/* What `record` asked for. Read once, since a job may clear its environment later. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct settings {
    char session[192];
    char cupti_path[4096];
    char collector_program[4096]; /* for a job on standby that has no session yet */
    bool use_cupti;
    bool interpose_cuda; /* cuDNN and cuBLAS are always interposed */
    bool with_tensors, with_stacks, with_stderr, with_marks;
    uint64_t patience_ns; /* the longest wait for a collector that is not getting on */
};

const struct settings *settings(void);
