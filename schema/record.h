/*
 * The records that the probe writes and that a trace's blocks hold (docs/trace-format.md).
 * A record is a 32-bit header, its type over a 24-bit length, and a body of LEB128 numbers and
 * counted byte strings. Needs only libc.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "traces are little-endian");

enum {
    RECORD_HEADER_BYTES = 4,
    RECORD_MAX_NUMBER_BYTES = 10,
    MARK_MAX_BYTES = 1024,
    CHUNK_BYTES = 256 << 10, /* memory is stored in pieces of this size */
};

enum record_type {
    RECORD_ENTER = 1,        /* function, call, parent, flags, thread, time, arguments */
    RECORD_EXIT = 2,         /* status, call, time, arguments */
    RECORD_MEMORY = 3,       /* call, whether it is an input of that call, address, size, payload */
    RECORD_FINISHED = 4,     /* a call whose work the device has finished */
    RECORD_FAULT = 5,        /* the call after which the probe found the context ruined, status */
    RECORD_GAP = 6,          /* how many records were dropped here */
    RECORD_TENSOR = 7,       /* a block of a framework's allocator: address, size, stack */
    RECORD_TENSOR_SIZE = 8,  /* that block's address, the size that was asked for */
    RECORD_TENSOR_FREED = 9, /* its address, stack */
    RECORD_STACK = 10,       /* call, stack */
    RECORD_OPERATOR = 16,    /* see operator.h */
    RECORD_OPERATOR_END = 17, /* its serial number */
    RECORD_CUT = 24,          /* how many calls were dropped; those that are still needed follow */
    RECORD_RESUME = 25,       /* ends those; whether some objects may be missing among them */
    RECORD_CHECKPOINT = 26,   /* the call before whose work the device was idle; memory follows */
    RECORD_VARIABLE = 27,     /* in a checkpoint: call, module, size, payload, name */
    RECORD_UNLOADED = 28,     /* a module that no later call uses */
    RECORD_MARK = 40,         /* enum mark_kind, the call before it, thread, time, text */
    RECORD_UNSEEN = 41,       /* enum unseen_reason */
    RECORD_HANG = 42,         /* the waiting call or 0, milliseconds without progress, its name */
};

enum mark_kind {
    MARK_TEXT,
    MARK_PAUSE,
    MARK_RESUME,
    MARK_SEAL,
    MARK_KIND_COUNT,
};

/* Work was left out from here on, or up to here. */
enum unseen_reason {
    UNSEEN_END,
    UNSEEN_PAUSED,
    UNSEEN_STANDBY,
};

enum call_flag {
    CALL_INNER = 1 << 0,     /* part of its parent's work, so not replayed */
    CALL_DELEGATED = 1 << 1, /* could not be captured; its children stand for it */
    CALL_CAPTURING = 1 << 2, /* issued to a capturing stream, so added to a graph and not run */
    CALL_BY_CUPTI = 1 << 3,  /* seen by CUPTI alone */
    CALL_IN_GRAPH = 1 << 12, /* never in a trace; see graph_node_call() */
};

/* When the bytes of a RECORD_MEMORY were read. */
enum memory_moment {
    MEMORY_AFTER_CALL,
    MEMORY_BEFORE_CALL,
    /* The packed lines of a copy node's source, in the host's memory. */
    MEMORY_BEFORE_GRAPH,
    MEMORY_AFTER_GRAPH,
};

static inline uint8_t *put_number(uint8_t *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at++ = (uint8_t)number;
    return at;
}

/* The same with no loop. It needs room for RECORD_MAX_NUMBER_BYTES, and may write past its end. */
static inline uint8_t *put_number_loosely(uint8_t *at, uint64_t number)
{
    if (number < 0x80) {
        *at = (uint8_t)number;
        return at + 1;
    }
    if (number >> 56)
        return put_number(at, number);
    unsigned last = (unsigned)(63 - __builtin_clzll(number)) * 37 >> 8; /* divided by 7 */
    number = (number & 0xfffffff) | (number & 0xfffffff0000000) << 4;
    number = (number & 0x3fff00003fff) | (number & 0xfffc0000fffc000) << 2;
    number = (number & 0x7f007f007f007f) | (number & 0x3f803f803f803f80) << 1;
    number |= 0x8080808080808080 >> (64 - 8 * last);
    memcpy(at, &number, sizeof number);
    return at + last + 1;
}

static inline uint8_t *put_bytes(uint8_t *at, const void *bytes, size_t size)
{
    at = put_number(at, size);
    if (bytes)
        memcpy(at, bytes, size);
    return at + size;
}

/* An argument is a key, its position and whether bytes follow, and then its value. */
static inline uint8_t *put_number_argument(uint8_t *at, unsigned position, uint64_t number)
{
    return put_number(put_number(at, position << 1), number);
}

static inline uint8_t *put_bytes_argument(uint8_t *at, unsigned position, const void *bytes,
                                          size_t size)
{
    return put_bytes(put_number(at, position << 1 | 1), bytes, size);
}

static inline uint32_t record_header(unsigned type, size_t body_size)
{
    return (uint32_t)(type << 24 | body_size);
}

/* Reads never pass `end`; one that would sets `broken` and gives zero. */
struct cursor {
    const uint8_t *at, *end;
    bool broken;
};

static inline uint64_t take_number(struct cursor *cursor)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    *cursor = (struct cursor){cursor->end, cursor->end, true};
    return 0;
}

static inline struct cursor take_span(struct cursor *cursor, uint64_t size)
{
    if (cursor->broken || size > (uint64_t)(cursor->end - cursor->at))
        return *cursor = (struct cursor){cursor->end, cursor->end, true};
    cursor->at += size;
    return (struct cursor){cursor->at - size, cursor->at, false};
}

static inline struct cursor take_bytes(struct cursor *cursor)
{
    return take_span(cursor, take_number(cursor));
}

static inline size_t cursor_size(struct cursor cursor)
{
    return (size_t)(cursor.end - cursor.at);
}

/* Gives the next record's type and body; 0 at the end, or where the bytes are broken. */
static inline unsigned take_record(struct cursor *cursor, struct cursor *body)
{
    uint32_t header = 0;
    if (cursor->at == cursor->end)
        return 0;
    struct cursor bytes = take_span(cursor, sizeof header);
    if (bytes.broken)
        return 0;
    memcpy(&header, bytes.at, sizeof header);
    *body = take_span(cursor, header & 0xffffff);
    cursor->broken |= header >> 24 == 0;
    return cursor->broken ? 0 : header >> 24;
}
