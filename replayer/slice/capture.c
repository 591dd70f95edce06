#include "replayer/slice/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

enum {
    MAX_LISTED = 1 << 26
};

/* The file's last bytes. The lists come before it. */
struct trailer {
    uint64_t wanted, pieces, follows_pointers, is_taken;
};

bool capture_open(struct capture *capture, struct error *error)
{
    char *path = must_format("%s/culprit-XXXXXX", temporary_folder());
    int file = mkstemp(path);
    *capture = (struct capture){.file = file < 0 ? NULL : fdopen(file, "w+")};
    if (capture->file)
        unlink(path);
    else
        fail(error, "cannot make the temporary file %s: %s", path, strerror(errno));
    free(path);
    return capture->file;
}

void capture_close(struct capture *capture)
{
    if (capture->file)
        fclose(capture->file);
    ARRAY_FREE(&capture->wanted);
    ARRAY_FREE(&capture->pieces);
    capture->file = NULL;
}

/* Unlike ranges_merge(), it keeps apart ranges that only touch, as two variables' slots do. */
void capture_want(struct capture *capture, uint64_t address, uint64_t size)
{
    uint64_t end = address + size;
    for (struct range *other;
         (other = ranges_overlapping(&capture->wanted, address, end - address));) {
        end = other->base + other->size > end ? other->base + other->size : end;
        address = other->base < address ? other->base : address;
        ranges_remove(&capture->wanted, other);
    }
    ranges_add(&capture->wanted, (struct range){address, end - address, 0});
}

struct taking {
    struct capture *capture;
    const struct flow *flow;
    struct memory_reader *reader;
    ARRAY(struct range) pending;
    ranges reached;
    uint64_t written;
    uint8_t bytes[CHUNK_BYTES], states[CHUNK_BYTES];
};

static void follow_pointers(struct taking *taking, uint64_t address, const uint8_t *bytes,
                            size_t size)
{
    for (size_t at = -address % sizeof(uint64_t); at + sizeof(uint64_t) <= size;
         at += sizeof(uint64_t)) {
        uint64_t word = api_read_word(bytes + at, KIND_POINTER, sizeof word);
        struct range buffer = word > UINT32_MAX && range_is_plausible(word, 1)
                                  ? flow_buffer_at(taking->flow, word)
                                  : (struct range){0};
        if (buffer.size && !ranges_overlapping(&taking->reached, buffer.base, buffer.size)) {
            ranges_add(&taking->reached, buffer);
            ARRAY_PUSH(&taking->pending, buffer);
        }
    }
}

/* `listed` is where the pieces say that the bytes are. */
static void take_buffer(struct taking *taking, uint64_t address, uint64_t size, uint64_t listed)
{
    struct capture *capture = taking->capture;
    size_t first = capture->pieces.count;
    for (uint64_t done = 0; done < size && !ferror(capture->file); done += CHUNK_BYTES) {
        size_t part = size - done < CHUNK_BYTES ? size - done : CHUNK_BYTES;
        taking->reader->read(taking->reader, address + done, part, taking->bytes, taking->states);
        for (size_t at = 0, end; at < part; at = end) {
            uint8_t state = taking->states[at];
            end = memcmp(taking->states + at, taking->states + at + 1, part - at - 1) ? at : part;
            while (end < part && taking->states[end] == state)
                end++;
            if (capture->pieces.count > first && ARRAY_LAST(&capture->pieces)->state == state)
                ARRAY_LAST(&capture->pieces)->size += end - at;
            else
                ARRAY_PUSH(&capture->pieces,
                           (struct piece){listed + done + at, end - at, state, taking->written});
            if (state != BYTE_KNOWN)
                continue;
            taking->written += fwrite(taking->bytes + at, 1, end - at, capture->file);
            if (capture->follows_pointers)
                follow_pointers(taking, address + done + at, taking->bytes + at, end - at);
        }
    }
}

static void take_range(struct taking *taking, struct range range)
{
    const struct flow_variable *variable = flow_variable_at(taking->flow, range.base);
    const ranges *live = &taking->flow->live;
    uint64_t address;
    uint64_t size;
    if (variable && taking->reader->find_variable(taking->reader, variable, &address, &size))
        take_buffer(taking, address, size, range.base - range.base % FLOW_SLOT_BYTES);
    uint64_t end = range.base + range.size;
    for (const struct range *each = ranges_overlapping(live, range.base, range.size);
         each && each < live->items + live->count && each->base < end; each++) {
        address = each->base > range.base ? each->base : range.base;
        size = (each->base + each->size < end ? each->base + each->size : end) - address;
        take_buffer(taking, address, size, address);
    }
}

void capture_take(struct capture *capture, const struct flow *flow, struct memory_reader *reader)
{
    struct taking *taking = must_alloc(1, sizeof *taking);
    taking->capture = capture;
    taking->flow = flow;
    taking->reader = reader;
    capture->pieces.count = 0;
    rewind(capture->file);
    ARRAY_EACH(range, &capture->wanted) {
        ranges_add(&taking->reached, *range);
        ARRAY_PUSH(&taking->pending, *range);
    }
    for (size_t i = 0; i < taking->pending.count; i++)
        take_range(taking, taking->pending.items[i]);
    capture->is_taken = fflush(capture->file) == 0 && !ferror(capture->file);
    ARRAY_FREE(&taking->pending);
    ARRAY_FREE(&taking->reached);
    free(taking);
}

static bool read_at(const struct capture *capture, void *bytes, size_t size, uint64_t offset)
{
    return !size || pread(fileno(capture->file), bytes, size, (off_t)offset) == (ssize_t)size;
}

bool capture_read(const struct capture *capture, const struct piece *piece, uint64_t offset,
                  void *bytes, size_t size)
{
    return read_at(capture, bytes, size, piece->offset + offset);
}

bool capture_store(const struct capture *capture)
{
    struct trailer trailer = {capture->wanted.count, capture->pieces.count,
                              capture->follows_pointers, capture->is_taken};
    fseeko(capture->file, 0, SEEK_END);
    if (trailer.wanted)
        fwrite(capture->wanted.items, sizeof(struct range), trailer.wanted, capture->file);
    if (trailer.pieces)
        fwrite(capture->pieces.items, sizeof(struct piece), trailer.pieces, capture->file);
    fwrite(&trailer, sizeof trailer, 1, capture->file);
    return fflush(capture->file) == 0 && !ferror(capture->file);
}

bool capture_load(struct capture *capture)
{
    struct stat status;
    struct trailer trailer;
    if (fstat(fileno(capture->file), &status) != 0 ||
        !read_at(capture, &trailer, sizeof trailer, (uint64_t)status.st_size - sizeof trailer) ||
        trailer.wanted > MAX_LISTED || trailer.pieces > MAX_LISTED)
        return false;
    size_t wanted_bytes = trailer.wanted * sizeof(struct range);
    size_t piece_bytes = trailer.pieces * sizeof(struct piece);
    uint64_t pieces_at = (uint64_t)status.st_size - sizeof trailer - piece_bytes;
    capture->wanted.items = must_realloc(capture->wanted.items, wanted_bytes + 1, 1);
    capture->pieces.items = must_realloc(capture->pieces.items, piece_bytes + 1, 1);
    capture->wanted.count = capture->wanted.capacity = trailer.wanted;
    capture->pieces.count = capture->pieces.capacity = trailer.pieces;
    capture->follows_pointers = trailer.follows_pointers;
    capture->is_taken = trailer.is_taken;
    return read_at(capture, capture->wanted.items, wanted_bytes, pieces_at - wanted_bytes) &&
           read_at(capture, capture->pieces.items, piece_bytes, pieces_at);
}
