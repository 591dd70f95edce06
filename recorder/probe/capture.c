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
    capture->size = capture->packed_size = 0;
    capture->capacity = sizeof capture->small;
}

void capture_end(struct capture *capture)
{
    if (capture->bytes != capture->small)
        free(capture->bytes);
}

static bool grow(struct capture *capture, size_t capacity)
{
    uint8_t *larger = malloc(capacity);
    if (!larger)
        return false;
    memcpy(larger, capture->bytes, capture->size);
    capture_end(capture);
    capture->bytes = larger;
    capture->capacity = capacity;
    return true;
}

/* Where an argument of that size can be put; NULL when memory has run out. */
static inline uint8_t *room_for(struct capture *capture, size_t size)
{
    size_t needed = capture->size + size + (size_t)2 * RECORD_MAX_NUMBER_BYTES;
    return needed <= capture->capacity || grow(capture, 2 * needed) ? capture->bytes + capture->size
                                                                    : NULL;
}

static inline void add_word(struct capture *capture, unsigned position, uint64_t word)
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
    uint64_t word = capture_passed(capture, position);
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
    if (size <= sizeof items && peek(items, (const void *)capture_passed(capture, position), size))
        add_bytes(capture, position, items, size);
}

static void add_pointed(struct capture *capture, unsigned position, unsigned width)
{
    uint64_t word;
    if (read_pointed(capture_passed(capture, position), capture->function->arguments[position].kind,
                     width, &word))
        add_word(capture, position, word);
}

void capture_inputs(struct capture *capture)
{
    for (unsigned i = 0; capture->sighting->arguments && i < capture->function->parameter_count;
         i++) {
        const struct api_argument *argument = &capture->function->arguments[i];
        uint64_t word = capture_passed(capture, i);
        if (argument->is_output) {
            /* An empty string of bytes stands for a NULL that was passed in its place. */
            if (!word)
                add_bytes(capture, i, NULL, 0);
        } else if (argument->link == LINK_ARRAY) {
            add_array(capture, i);
        } else if (argument->link == LINK_SCALAR) {
            add_pointed(capture, i,
                        handles_scalar_width(capture_passed(capture, argument->linked)));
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
        if (!argument->is_output || !capture_passed(capture, i))
            continue;
        if (argument->link == LINK_ARRAY)
            add_array(capture, i);
        else
            add_pointed(capture, i, argument->width);
    }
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
    size_t before = capture->size;
    add_bytes(capture, (unsigned)capture->function->role_positions[role], bytes, size);
    if (role == ROLE_PACKED && capture->size > before) {
        capture->packed_at = capture->size - size;
        capture->packed_size = size;
    }
}
