/*
 * A thread's frames cannot change while it is inside a CUDA call, so no GIL is needed. But at exit
 * the main thread frees the frames of all others. So only the main thread reads directly, once a
 * walk has shown the layout to be right; any other read goes through the kernel and cannot fault.
 */
#include "recorder/probe/python_stack.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "recorder/probe/calls.h"
#include "recorder/probe/frames.h"
#include "recorder/probe/peek.h"
#include "recorder/probe/python_layout.h"
#include "recorder/probe/python_lines.h"
#include "recorder/session.h"

enum {
    PAGE = 4096,
    WINDOW_BYTES = PAGE,
    RECENT_CODES = 1024,
    TRUST_NS = 4000000,
    CODE_BYTES = 160,
    CODE_BATCH = 16,
    CODE_IS_FUNCTION = 1,
    FIRST_OWNER_NOT_PYTHON = 3,
    REFERENCE_TAGS = 3,
    MAX_TEXT_LENGTH = 4096,
    MAX_LINE_TABLE_BYTES = 1 << 22,
    /* In bytes and strings, after the header. */
    BYTES_DATA = 16,
    TEXT_FLAGS = 16,
    TEXT_KIND = 7,
    TEXT_IS_COMPACT = 8,
    TEXT_IS_ASCII = 16,
};

struct walk {
    struct seen_stack stack;
    const struct python *python;
    bool is_direct;
    uint64_t period; /* of TRUST_NS */
    struct {
        uint64_t code, position;
        uint32_t copy;
    } frames[MAX_STACK_FRAMES];
    /* Callers' frames mostly lie just below, so one read serves several. */
    uint64_t window_start, window_end;
    uint8_t window[WINDOW_BYTES];
};

static atomic_bool layout_is_proven;

/*
 * Reading through the kernel is dear, so a function's code is read once in a period. That is only
 * if it ran in the period before too: a short-lived one's address is soon used again.
 */
static struct recent_code {
    _Atomic uint64_t identity, check; /* a pair that two threads wrote at once fails its check */
    _Atomic uint64_t last_read;       /* as `check`, but also while it is not trusted */
} recent_codes[RECENT_CODES];

static uint64_t field(const uint8_t *bytes, unsigned offset, unsigned size)
{
    uint64_t value = 0;
    memcpy(&value, bytes + offset, size);
    return value;
}

/* 0 where it cannot be read. */
static uint64_t peek_field(uint64_t address, unsigned size)
{
    uint64_t value = 0;
    return peek_ordinary(&value, (const void *)address, size) ? value : 0;
}

static const uint8_t *view(struct walk *walk, uint64_t address, size_t size)
{
    if (walk->is_direct)
        return (const uint8_t *)address;
    if (address < walk->window_start || address + size > walk->window_end) {
        size_t below = address % PAGE < WINDOW_BYTES - size ? address % PAGE : WINDOW_BYTES - size;
        walk->window_end = 0;
        if (!peek_ordinary(walk->window, (const void *)(address - below), below + size))
            return NULL;
        walk->window_start = address - below;
        walk->window_end = address + size;
    }
    return walk->window + (address - walk->window_start);
}

static uint64_t follow(struct walk *walk, uint64_t object, unsigned offset)
{
    const uint8_t *bytes = object ? view(walk, object + offset, sizeof object) : NULL;
    return bytes ? field(bytes, 0, sizeof object) : 0;
}

static bool list_frames(struct walk *walk, void *thread)
{
    const struct python_layout *layout = &walk->python->layout;
    bool is_old = layout->minor < 11;
    size_t frame_bytes = is_old ? layout->frame_position + 4U : layout->frame_owner + 1U;
    uint64_t frame = follow(walk, (uintptr_t)thread, layout->thread_frame);
    if (layout->minor == 11 || layout->minor == 12)
        frame = follow(walk, frame, layout->record_frame);
    for (size_t steps = 0;
         frame && walk->stack.count < MAX_STACK_FRAMES && steps < 2 * MAX_STACK_FRAMES; steps++) {
        const uint8_t *bytes = view(walk, frame, frame_bytes);
        if (!bytes)
            return false;
        frame = field(bytes, layout->frame_caller, 8);
        if (!is_old && bytes[layout->frame_owner] >= FIRST_OWNER_NOT_PYTHON)
            continue;
        size_t at = walk->stack.count++;
        walk->frames[at].code = field(bytes, layout->frame_code, 8) & ~(uint64_t)REFERENCE_TAGS;
        walk->frames[at].position = is_old ? field(bytes, layout->frame_position, 4)
                                           : field(bytes, layout->frame_position, 8);
        walk->frames[at].copy =
            layout->frame_copy ? (uint32_t)field(bytes, layout->frame_copy, 4) : 0;
    }
    return true;
}

static uint64_t read_field(const struct walk *walk, uint64_t address, unsigned size)
{
    return walk->is_direct ? field((const uint8_t *)address, 0, size) : peek_field(address, size);
}

/* Before code objects had versions, only contents tell one from the last at its address. */
static uint64_t mix_contents(const struct walk *walk, uint64_t key, const uint8_t *code)
{
    const struct python *python = walk->python;
    uint64_t file = field(code, python->layout.code_file, 8) + python->header_bytes;
    uint64_t lines = field(code, python->layout.code_lines, 8) + python->header_bytes;
    uint64_t length = read_field(walk, file, 8);
    uint64_t flags = read_field(walk, file + TEXT_FLAGS, 4) >> python->layout.text_flags_shift;
    unsigned ending = length < 8 ? (unsigned)length : 8;
    if (flags & TEXT_IS_COMPACT && flags & TEXT_IS_ASCII)
        key = frames_mix(
            key, read_field(walk, file + python->layout.ascii_text + length - ending, ending));
    key = frames_mix(key, length);
    length = read_field(walk, lines, 8);
    return frames_mix(frames_mix(key, length),
                      read_field(walk, lines + BYTES_DATA, length < 8 ? (unsigned)length : 8));
}

/* What tells a code object from others, at its address too; 0 if it is none. */
static uint64_t identify(const struct walk *walk, const uint8_t *object, bool *is_function)
{
    const struct python *python = walk->python;
    const struct python_layout *layout = &python->layout;
    if (!object || field(object, python->header_bytes - 8, 8) != python->code_type)
        return 0;
    const uint8_t *code = object + python->header_bytes;
    uint64_t first_line = field(code, layout->code_first_line, 4);
    uint64_t key = frames_mix(frames_mix(first_line, field(code, layout->code_name, 8)),
                              field(code, layout->code_file, 8));
    key = frames_mix(key, field(code, layout->code_lines, 8));
    *is_function = field(code, layout->code_flags, 4) & CODE_IS_FUNCTION;
    if (layout->code_version)
        key = frames_mix(key, field(code, layout->code_version, 4));
    else if (walk->is_direct || !*is_function)
        key = mix_contents(walk, key, code);
    return key | 1;
}

static struct recent_code *recent_slot(uint64_t code)
{
    return &recent_codes[frames_mix(1, code) % RECENT_CODES];
}

static uint64_t recall_identity(const struct walk *walk, size_t index)
{
    uint64_t code = walk->frames[index].code;
    const struct recent_code *recent = recent_slot(code);
    uint64_t identity = recent->identity;
    return (recent->check ^ identity) == frames_mix(walk->period, code) ? identity : 0;
}

static void remember_identity(uint64_t code, uint64_t identity, uint64_t period)
{
    struct recent_code *recent = recent_slot(code);
    uint64_t check = identity ^ frames_mix(period, code);
    if (recent->last_read == (identity ^ frames_mix(period - 1, code))) {
        recent->identity = identity;
        recent->check = check;
    }
    recent->last_read = check;
}

/* Code that is no function may be what exec() was given, whose address is soon used again. */
static bool read_identities(struct walk *walk, const size_t *indices, size_t count)
{
    uint8_t copies[CODE_BATCH][CODE_BYTES];
    struct iovec to[CODE_BATCH] = {0};
    struct iovec from[CODE_BATCH] = {0};
    size_t size = walk->python->header_bytes + walk->python->layout.code_lines + 8U;
    for (size_t i = 0; i < count; i++) {
        to[i] = (struct iovec){copies[i], size};
        from[i] = (struct iovec){(void *)walk->frames[indices[i]].code, size};
    }
    if (!peek_many(to, from, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        bool is_function;
        uint64_t identity = walk->stack.keys[indices[i]] = identify(walk, copies[i], &is_function);
        if (!identity)
            return false;
        if (is_function)
            remember_identity(walk->frames[indices[i]].code, identity, walk->period);
    }
    return true;
}

static bool set_keys(struct walk *walk)
{
    uint64_t *keys = walk->stack.keys;
    size_t unread[CODE_BATCH];
    size_t count = 0;
    bool is_function;
    walk->period = walk->is_direct ? 0 : monotonic_ns() / TRUST_NS;
    for (size_t i = 0; i < walk->stack.count; i++) {
        keys[i] = walk->is_direct
                      ? identify(walk, (const uint8_t *)walk->frames[i].code, &is_function)
                      : recall_identity(walk, i);
        if (!keys[i])
            unread[count++] = i;
        if (count == CODE_BATCH || (count && i + 1 == walk->stack.count)) {
            if (!read_identities(walk, unread, count))
                return false;
            count = 0;
        }
    }
    for (size_t i = 0; i < walk->stack.count; i++)
        keys[i] = frames_mix(frames_mix(keys[i], walk->frames[i].code), walk->frames[i].position);
    return true;
}

static char *put_utf8(char *at, uint32_t character)
{
    /* Python holds a byte of a file name that is not UTF-8 as a lone surrogate. */
    if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
        *at++ = (char)character;
        return at;
    }
    unsigned extra = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *at++ = (char)(0xff00 >> (extra + 1) | character >> 6 * extra);
    while (extra--)
        *at++ = (char)(0x80 | (character >> 6 * extra & 63));
    return at;
}

/* For the caller to free; NULL if it cannot be read. */
static char *read_text(const struct python *python, uint64_t object)
{
    const struct python_layout *layout = &python->layout;
    uint64_t body = object + python->header_bytes;
    uint64_t length = peek_field(body, 8);
    uint64_t flags = peek_field(body + TEXT_FLAGS, 4) >> layout->text_flags_shift;
    unsigned width = flags & TEXT_KIND;
    if (!width || width > 4 || length > MAX_TEXT_LENGTH)
        return NULL;
    uint64_t data = body + (flags & TEXT_IS_ASCII ? layout->ascii_text : layout->other_text);
    if (!(flags & TEXT_IS_COMPACT))
        data = peek_field(body + layout->other_text, 8);
    uint8_t *units = malloc(length * width + 1);
    char *text = units && peek_ordinary(units, (const void *)data, length * width)
                     ? malloc(4 * length + 1)
                     : NULL;
    char *end = text;
    for (size_t i = 0; text && i < length; i++)
        end = put_utf8(end, (uint32_t)field(units + i * width, 0, width));
    if (text)
        *end = '\0';
    free(units);
    return text;
}

static uint64_t byte_offset(const struct walk *walk, size_t index, uint64_t code)
{
    const struct python_layout *layout = &walk->python->layout;
    uint64_t position = walk->frames[index].position;
    uint64_t start = code + layout->code_start;
    if (layout->minor < 11)
        return layout->minor == 9 ? position : 2 * position;
    /* Without the GIL, each thread may run its own copy of the bytecode. */
    if (walk->frames[index].copy)
        start = peek_field(peek_field(code + layout->code_copies, 8) +
                               8 * (1 + (uint64_t)walk->frames[index].copy),
                           8);
    return position - start;
}

static uint32_t read_line(const struct walk *walk, size_t index, uint64_t code)
{
    const struct python_layout *layout = &walk->python->layout;
    uint64_t lines = peek_field(code + layout->code_lines, 8) + walk->python->header_bytes;
    uint64_t size = peek_field(lines, 8);
    uint8_t *table = size <= MAX_LINE_TABLE_BYTES ? malloc(size + 1) : NULL;
    uint32_t line = 0;
    if (table && peek_ordinary(table, (const void *)(lines + BYTES_DATA), size))
        line = python_line(layout->minor, (struct cursor){table, table + size, false},
                           (int32_t)peek_field(code + layout->code_first_line, 4),
                           byte_offset(walk, index, code));
    free(table);
    return line;
}

static bool describe(const struct seen_stack *stack, size_t index, struct frame_text *text)
{
    const struct walk *walk = (const struct walk *)stack;
    const struct python *python = walk->python;
    uint64_t code = walk->frames[index].code + python->header_bytes;
    text->function = read_text(python, peek_field(code + python->layout.code_name, 8));
    text->file = read_text(python, peek_field(code + python->layout.code_file, 8));
    text->place = read_line(walk, index, code);
    /* The interpreter has a frame of its own around __init__, which tracebacks hide too. */
    return text->function && text->file && (text->place || strcmp(text->file, "__init__") != 0);
}

static bool take(struct walk *walk, void *thread, bool is_direct)
{
    walk->stack.count = 0;
    walk->stack.describe = describe;
    walk->python = python_find();
    walk->is_direct = is_direct;
    walk->window_start = walk->window_end = 0;
    return list_frames(walk, thread) && walk->stack.count && set_keys(walk);
}

void *python_this_thread(void)
{
    const struct python *python = python_find();
    return python && python->is_initialized() ? python->this_thread() : NULL;
}

uint64_t python_own_stack(void *thread)
{
    struct walk walk;
    if (!take(&walk, thread, layout_is_proven && calls_on_main_thread()))
        return 0;
    if (!walk.is_direct && !layout_is_proven)
        layout_is_proven = true;
    return frames_store(&walk.stack, 0);
}

uint64_t python_stack_in_backward(void *thread)
{
    struct walk walk;
    struct frame_text top = {0};
    bool is_waiting = take(&walk, thread, false) && describe(&walk.stack, 0, &top) &&
                      strstr(top.file, "torch/autograd/") &&
                      (strstr(top.function, "backward") || strcmp(top.function, "grad") == 0);
    free(top.function);
    free(top.file);
    return is_waiting ? frames_store(&walk.stack, 0) : 0;
}
