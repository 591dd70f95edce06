/* The LZ4 block format: runs of literals, each followed by a match in the output so far. */
#include "schema/image/formats.h"

enum {
    MORE_LENGTH = 15,
    SHORTEST_MATCH = 4,
};

static bool read_length(const uint8_t **at, const uint8_t *end, size_t *length)
{
    if (*length != MORE_LENGTH)
        return true;
    while (*at < end) {
        uint8_t more = *(*at)++;
        *length += more;
        if (more != UINT8_MAX)
            return true;
    }
    return false;
}

static void copy_match(uint8_t *to, size_t distance, size_t length)
{
    const uint8_t *from = to - distance;
    if (distance >= length) {
        memcpy(to, from, length);
        return;
    }
    for (size_t i = 0; i < length; i++)
        to[i] = from[i];
}

bool lz4_decode_block(const uint8_t *block, size_t size, uint8_t *output, size_t output_size)
{
    const uint8_t *at = block;
    const uint8_t *end = block + size;
    size_t done = 0;
    while (at < end && done < output_size) {
        size_t literals = *at >> 4;
        size_t match = *at++ & MORE_LENGTH;
        if (!read_length(&at, end, &literals) || literals > (size_t)(end - at) ||
            literals > output_size - done)
            return false;
        memcpy(output + done, at, literals);
        at += literals;
        done += literals;
        if (done == output_size || end - at < 2)
            break;
        size_t distance = little_endian(at, 2);
        at += 2;
        if (!read_length(&at, end, &match) || distance == 0 || distance > done ||
            match + SHORTEST_MATCH > output_size - done)
            return false;
        copy_match(output + done, distance, match + SHORTEST_MATCH);
        done += match + SHORTEST_MATCH;
    }
    return done == output_size;
}
