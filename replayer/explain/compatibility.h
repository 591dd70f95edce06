/* Which cards, drivers, CUDA and cuDNN releases go together. What the tables lack is unknown. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* "9.10.2.21" as 9010002, to compare; 0 for a text with no number. */
int64_t version_order(const char *text);

/* Whether the ending of a libcuda.so's name is a release. WSL's, 1.1, is none. */
static inline bool is_driver_release(const char *text)
{
    return version_order(text) >= version_order("100");
}

struct cudnn_support {
    int64_t first, last;          /* releases, as version_order() gives them */
    int64_t oldest_sm, newest_sm; /* the latter is 0 where newer cards run its PTX */
    const char *last_release;     /* as people name it */
};

/* NULL for a release that the table lacks. */
const struct cudnn_support *cudnn_support_of(int64_t release);

/* The newest releases that run on that card, or NULL. */
const struct cudnn_support *cudnn_newest_for(int64_t sm);

/* "Ampere", or NULL. */
const char *architecture_name(int64_t sm);

/* CUDA versions are as the runtime gives them: 12080 for 12.8. This gives NULL for unknown. */
const char *oldest_driver_for(int64_t runtime);
bool driver_is_too_old(int64_t driver_cuda, int64_t runtime);
