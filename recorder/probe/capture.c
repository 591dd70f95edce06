#include "recorder/probe/capture.h"

#include <stdlib.h>

#include "recorder/probe/handles.h"
#include "recorder/probe/peek.h"

enum {
    DIM3_BYTES = 12,
    MAX_ELEMENT_BYTES = 48,
};

void capture_begin(struct capture *capture, const struct sighting *sighting, struct frame *frame)
{
    const struct api_function *function = sighting->function;
    capture->sighting = sighting;
    capture->function = function;
    capture->frame = frame;
    capture->succeeded = false;
    capture->bytes = capture->small;
    capture->size = 0;
    capture->capacity = sizeof capture->small;
    for (unsigned i = 0; i < function->argument_count; i++) {
        const struct api_argument *argument = &function->arguments[i];
        capture->words[i] = 0;
        if (!sighting->arguments || !argument->passed_width)
            continue;
        const uint8_t *at = (const uint8_t *)sighting->arguments +
                            (sighting->by_cupti ? argument->offset : argument->slot * 8U);
        capture->words[i] = argument->kind == KIND_DIM3
                                ? (uintptr_t)at
                                : api_read_word(at, argument->kind, argument->passed_width);
    }
}

void capture_end(struct capture *capture)
{
    if (capture->bytes != capture->small)
        free(capture->bytes);
}

/* Where an argument of that size can be put; NULL when memory has run out. */
static uint8_t *room_for(struct capture *capture, size_t size)
{
    size_t needed = capture->size + size + (size_t)2 * RECORD_MAX_NUMBER_BYTES;
    if (needed > capture->capacity) {
        uint8_t *larger = malloc(2 * needed);
        if (!larger)
            return NULL;
        memcpy(larger, capture->bytes, capture->size);
        capture_end(capture);
        capture->bytes = larger;
        capture->capacity = 2 * needed;
    }
    return capture->bytes + capture->size;
}

static void add_word(struct capture *capture, unsigned position, uint64_t word)
{
    uint8_t *at = room_for(capture, 0);
    if (at)
        capture->size += (size_t)(put_number_argument(at, position, word) - at);
}

static void add_bytes(struct capture *capture, unsigned position, const void *bytes, size_t size)
{
    uint8_t *at = room_for(capture, size);
    if (at)
        capture->size += (size_t)(put_bytes_argument(at, position, bytes, size) - at);
}

static bool read_pointed(uint64_t address, enum api_kind kind, unsigned width, uint64_t *word)
{
    uint64_t bytes;
    if (!peek(&bytes, (const void *)address, width))
        return false;
    *word = api_read_word(&bytes, kind, width);
    return true;
}

static uint64_t word_at(const struct capture *capture, unsigned position)
{
    const struct api_argument *argument = &capture->function->arguments[position];
    uint64_t word = capture->words[position];
    if (argument->is_output && !read_pointed(word, argument->kind, argument->width, &word))
        return 0;
    return word;
}

static void add_array(struct capture *capture, unsigned position)
{
    const struct api_argument *argument = &capture->function->arguments[position];
    int64_t count = (int64_t)word_at(capture, argument->linked);
    int64_t limit = (int64_t)word_at(capture, argument->limit);
    count = count < limit ? count : limit;
    count = count < API_MAX_ARRAY ? count : API_MAX_ARRAY;
    uint8_t items[API_MAX_ARRAY * MAX_ELEMENT_BYTES];
    size_t size = count > 0 ? (size_t)count * argument->width : 0;
    if (size <= sizeof items && peek(items, (const void *)capture->words[position], size))
        add_bytes(capture, position, items, size);
}

static void add_pointed(struct capture *capture, unsigned position, unsigned width)
{
    uint64_t word;
    if (read_pointed(capture->words[position], capture->function->arguments[position].kind, width,
                     &word))
        add_word(capture, position, word);
}

void capture_inputs(struct capture *capture)
{
    for (unsigned i = 0; capture->sighting->arguments && i < capture->function->parameter_count;
         i++) {
        const struct api_argument *argument = &capture->function->arguments[i];
        uint64_t word = capture->words[i];
        if (argument->is_output) {
            /* An empty string of bytes stands for a NULL that was passed in its place. */
            if (!word)
                add_bytes(capture, i, NULL, 0);
        } else if (argument->link == LINK_ARRAY) {
            add_array(capture, i);
        } else if (argument->link == LINK_SCALAR) {
            add_pointed(capture, i, handles_scalar_width(capture->words[argument->linked]));
        } else if (argument->kind == KIND_DIM3) {
            add_bytes(capture, i, (const void *)word, DIM3_BYTES);
        } else if (argument->kind == KIND_STRING) {
            char *text = peek_string((const char *)word);
            if (text)
                add_bytes(capture, i, text, strlen(text));
            free(text);
        } else {
            add_word(capture, i, word);
        }
    }
}

void capture_outputs(struct capture *capture)
{
    for (unsigned i = 0; i < capture->function->parameter_count; i++) {
        const struct api_argument *argument = &capture->function->arguments[i];
        if (!argument->is_output || !capture->words[i])
            continue;
        if (argument->link == LINK_ARRAY)
            add_array(capture, i);
        else
            add_pointed(capture, i, argument->width);
    }
}

bool capture_has(const struct capture *capture, enum api_role role)
{
    return capture->function->role_positions[role] >= 0;
}

uint64_t capture_word(const struct capture *capture, enum api_role role)
{
    int position = capture->function->role_positions[role];
    return position < 0 ? 0 : word_at(capture, (unsigned)position);
}

void capture_set_word(struct capture *capture, enum api_role role, uint64_t word)
{
    add_word(capture, (unsigned)capture->function->role_positions[role], word);
}

void capture_set_bytes(struct capture *capture, enum api_role role, const void *bytes, size_t size)
{
    add_bytes(capture, (unsigned)capture->function->role_positions[role], bytes, size);
}
