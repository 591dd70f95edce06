/* Turns a call's arguments into a record, as its table row describes them. */
#pragma once

#include <stdlib.h>

#include "recorder/probe/calls.h"

/* A call while the probe works on its entry or its exit. */
struct capture {
    const struct sighting *sighting;
    const struct api_function *function;
    struct frame *frame;
    uint64_t result;
    bool succeeded;

    /* The record so far. It moves to the heap when it outgrows `small`. */
    uint8_t *bytes;
    size_t size, capacity;
    uint8_t small[512];
    size_t packed_at, packed_size; /* a launch's parameters, in the record */
};

static inline void capture_begin(struct capture *capture, const struct sighting *sighting,
                                 struct frame *frame)
{
    capture->sighting = sighting;
    capture->function = sighting->function;
    capture->frame = frame;
    capture->succeeded = false;
    capture->bytes = capture->small;
    capture->size = capture->packed_size = 0;
    capture->capacity = sizeof capture->small;
}

static inline void capture_end(struct capture *capture)
{
    if (capture->bytes != capture->small)
        free(capture->bytes);
}

/* An argument as it was passed; for a struct or an output, that is its address. */
static inline uint64_t capture_passed(const struct capture *capture, unsigned position)
{
    const struct sighting *sighting = capture->sighting;
    const struct api_argument *argument = &capture->function->arguments[position];
    if (!sighting->arguments || !argument->passed_width)
        return 0;
    const uint8_t *at = (const uint8_t *)sighting->arguments +
                        (sighting->by_cupti ? argument->offset : argument->slot * 8U);
    /* With a width that is known here, these two take an instruction each. */
    if (argument->passed_width == sizeof(uint64_t))
        return api_read_word(at, argument->kind, sizeof(uint64_t));
    if (argument->passed_width == sizeof(uint32_t))
        return api_read_word(at, argument->kind, sizeof(uint32_t));
    if (argument->passed_width < sizeof(uint64_t))
        return api_read_word(at, argument->kind, argument->passed_width);
#ifdef __aarch64__
    if (argument->kind == KIND_BYTES && !sighting->by_cupti)
        return api_read_word(at, KIND_POINTER, sizeof(uint64_t));
#endif
    return (uintptr_t)at;
}

void capture_inputs(struct capture *capture);
void capture_outputs(struct capture *capture);

static inline bool capture_has(const struct capture *capture, enum api_role role)
{
    return capture->function->role_positions[role] >= 0;
}

/* An output, or a field of a struct. */
uint64_t capture_fetch_word(const struct capture *capture, unsigned position);

/* The value there or in that role, or 0. An output may be asked for only after success. */
static inline uint64_t capture_word_at(const struct capture *capture, unsigned position)
{
    const struct api_function *function = capture->function;
    return position < function->parameter_count && !function->arguments[position].is_output
               ? capture_passed(capture, position)
               : capture_fetch_word(capture, position);
}

static inline uint64_t capture_word(const struct capture *capture, enum api_role role)
{
    int position = capture->function->role_positions[role];
    return position < 0 ? 0 : capture_word_at(capture, (unsigned)position);
}

/* The same, in the form that box_of() and transfer_of() take. */
static inline uint64_t capture_word_of(const void *capture, enum api_role role)
{
    return capture_word(capture, role);
}

/* These add a value in a role that the row has. */
void capture_set_word(struct capture *capture, enum api_role role, uint64_t word);
void capture_set_bytes(struct capture *capture, enum api_role role, const void *bytes, size_t size);
