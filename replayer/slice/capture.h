/*
 * Some of a device's memory at one point of a replay. It is kept in a file, since it may be large,
 * and since a GPU's is read in another process.
 */
#pragma once

#include <stdio.h>

#include "replayer/slice/flow.h"

enum byte_state {
    BYTE_UNKNOWN,
    BYTE_KNOWN,
    BYTE_UNINITIALISED,
};

/* How a device gives its memory. Addresses are the recorded ones. */
struct memory_reader {
    bool (*find_variable)(struct memory_reader *reader, const struct flow_variable *variable,
                          uint64_t *address, uint64_t *size);
    /* At most CHUNK_BYTES of one buffer, and an enum byte_state for each. */
    void (*read)(struct memory_reader *reader, uint64_t address, size_t size, uint8_t *bytes,
                 uint8_t *states);
};

/* Bytes of one buffer that have one state. A variable's are at its slot in the flow. */
struct piece {
    uint64_t address, size;
    uint64_t state;
    uint64_t offset; /* in the file, for known bytes */
};

struct capture {
    FILE *file;
    ranges wanted;
    bool follows_pointers; /* so the buffers that those bytes point into are taken too */
    ARRAY(struct piece) pieces;
    bool is_taken;
};

/* The file has no name. Close the capture after a failure too. */
bool capture_open(struct capture *capture, struct error *error);
void capture_close(struct capture *capture);

void capture_want(struct capture *capture, uint64_t address, uint64_t size);

/* `flow` was surveyed up to the same point. Sets `is_taken` if the file could be written. */
void capture_take(struct capture *capture, const struct flow *flow, struct memory_reader *reader);

bool capture_read(const struct capture *capture, const struct piece *piece, uint64_t offset,
                  void *bytes, size_t size);

/* These pass the lists to another process that has the file, and back. */
bool capture_store(const struct capture *capture);
bool capture_load(struct capture *capture);
