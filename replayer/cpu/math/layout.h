/* Where a tensor's elements lie in memory. Any numbers are safe here: the counts saturate. */
#pragma once

#include "base/saturating.h"
#include "base/text.h"
#include "replayer/cpu/math/counts.h"
#include "replayer/cpu/math/elements.h"

enum {
    MAX_RANK = 12,
};

/* Strides are in elements of `type`, and are not negative. A zeroed layout has no elements. */
struct layout {
    enum element type;
    int rank;
    int64_t dims[MAX_RANK], strides[MAX_RANK];
    /*
     * Above 1, that many neighbours along `vector_axis` lie side by side, and the axis's stride
     * leads from one such vector to the next. Its dimension still counts single elements.
     */
    int64_t vector_count;
    int vector_axis;
};

/* The last axis is the innermost. */
struct layout layout_packed(enum element type, int rank, const int64_t *dims);
struct layout layout_of_elements(enum element type, uint64_t count);
struct layout layout_of_bytes(uint64_t size);

uint64_t layout_count(const struct layout *layout);

/* The bytes from the first element to the end of the last. */
uint64_t layout_extent(const struct layout *layout);

/* Whether the elements fill the extent, with no gaps. */
bool layout_is_dense(const struct layout *layout);

bool layouts_have_same_dims(const struct layout *left, const struct layout *right);

/* Whether both put the same elements in the same places. */
bool layouts_are_equal(const struct layout *left, const struct layout *right);

/* Whether it is as layout_packed() would make it. */
bool layout_is_row_major(const struct layout *layout);

/* Whether the ranks agree, and each dimension of `part` is 1 or that of `whole`. */
bool layout_broadcasts_to(const struct layout *part, const struct layout *whole);

/* In elements. */
int64_t layout_offset(const struct layout *layout, const int64_t *index);

/* `count` elements, `step` elements apart, that come `position`th and on in row-major order. */
struct run {
    int64_t offset, step;
    size_t count, position;
};

/* Visits every element once, in row-major order. Needs an extent that fits in memory. */
void layout_each_run(const struct layout *layout, void (*visit)(void *context, struct run run),
                     void *context);

/* "[20,16,1,50]" */
void describe_numbers(struct text *text, const int64_t *numbers, int count);

/* "fp16 [20,16,1,50] NCHW"; with the strides, where they follow no such name. */
void layout_describe(const struct layout *layout, struct text *text);
