#include "importer/lines.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/prefix.h"

enum {
    READ_BYTES = 64 << 10,
    ESCAPE = 0x1b,
};

struct reader {
    bool (*take)(void *context, struct line line);
    void *context;
    char *text;
    size_t length;
    uint64_t number;
    bool is_plain, stopped;
};

/* The length of a colour code or another terminal command at `at`, or 0. */
static size_t command_length(const char *at)
{
    static const char *const openings[] = {"\x1b[", "^[[", "\\x1b[", "\\033[", "\\u001b[", "␛["};
    for (size_t i = 0; i < COUNT_OF(openings); i++) {
        size_t length = strlen(openings[i]);
        if (strncmp(at, openings[i], length) == 0) {
            length += strspn(at + length, "0123456789;?");
            return length + (isalpha((unsigned char)at[length]) != 0);
        }
    }
    return 0;
}

static size_t clean(char *text)
{
    static const struct {
        const char *from, *to;
    } spellings[] = {{"\xef\xbb\xbf", ""}, {"\xe2\x80\x8b", ""}, {"\xc2\xa0", " "}, {"\t", " "},
                     {"“", "\""},          {"”", "\""},          {"&quot;", "\""},  {"&gt;", ">"},
                     {"&lt;", "<"},        {"&amp;", "&"},       {"\\\"", "\""},    {"\\_", "_"}};
    char *out = text;
    for (const char *at = text; *at;) {
        bool is_special = *at & 0x80 || strchr("\x1b\\^&\t", *at);
        size_t skipped = is_special ? command_length(at) : 0;
        for (size_t i = 0; is_special && !skipped && i < COUNT_OF(spellings); i++) {
            if (has_prefix(at, spellings[i].from)) {
                skipped = strlen(spellings[i].from);
                out = mempcpy(out, spellings[i].to, strlen(spellings[i].to));
            }
        }
        if (!skipped)
            *out++ = *at++;
        at += skipped;
    }
    *out = '\0';
    return (size_t)(out - text);
}

static void pass_on(struct reader *reader, char *text, size_t length)
{
    while (length && text[length - 1] == ' ')
        length--;
    text[length] = '\0';
    if (length && !reader->stopped)
        reader->stopped =
            !reader->take(reader->context, (struct line){text, length, reader->number});
}

/* A whole log may lie in one string, as in JSON or in a Python exception's repr. */
static bool is_quoted_log(const char *text)
{
    return strstr(text, "\\n") &&
           (strcasestr(text, "CuDNN (v") || strstr(text, "cuDNN error") ||
            strstr(text, "ConvolutionParams") || strstr(text, "\"context\""));
}

static void end_line(struct reader *reader)
{
    char *text = reader->text;
    text[reader->length] = '\0';
    char *end = text + (reader->is_plain ? reader->length : clean(text));
    if (!reader->is_plain && is_quoted_log(text)) {
        for (char *cut; (cut = memmem(text, (size_t)(end - text), "\\n", 2)); text = cut + 2) {
            bool has_return = cut - text >= 2 && memcmp(cut - 2, "\\r", 2) == 0;
            pass_on(reader, text, (size_t)(cut - text) - (has_return ? 2 : 0));
        }
    }
    pass_on(reader, text, (size_t)(end - text));
    reader->length = 0;
    reader->is_plain = true;
}

static inline void take_byte(struct reader *reader, uint8_t byte)
{
    if (byte == '\n' || byte == '\r' || reader->length == MAX_LINE_BYTES) {
        end_line(reader);
        reader->number += byte == '\n';
    }
    if (byte < ' ' && byte != '\t' && byte != ESCAPE)
        return;
    if (byte < ' ' || byte >= 0x80 || byte == '\\' || byte == '^' || byte == '&')
        reader->is_plain = false;
    reader->text[reader->length++] = (char)byte;
}

/* Nothing that matters is outside the first plane. */
static void take_wide(struct reader *reader, unsigned unit)
{
    if (unit >= 0x800) {
        take_byte(reader, (uint8_t)(0xe0 | unit >> 12));
        take_byte(reader, 0x80 | (unit >> 6 & 0x3f));
    } else if (unit >= 0x80) {
        take_byte(reader, (uint8_t)(0xc0 | unit >> 6));
    }
    take_byte(reader, (uint8_t)(unit < 0x80 ? unit : 0x80 | (unit & 0x3f)));
}

/* Which byte of a pair is the high one in UTF-16; -1 for other text. */
static int high_byte_of(const uint8_t *bytes, size_t size)
{
    size_t zeros[2] = {0};
    if (size >= 2 && bytes[0] + bytes[1] == 0xff + 0xfe)
        return bytes[0] == 0xff;
    for (size_t i = 0; i < size; i++)
        zeros[i % 2] += !bytes[i];
    for (int high = 0; high < 2; high++) {
        if (zeros[high] > size / 4 && zeros[!high] < size / 16)
            return high;
    }
    return -1;
}

static bool is_packed(const uint8_t *bytes, size_t size)
{
    static const char *const marks[] = {"\x1f\x8b\x08", "PK\x03", "\x28\xb5\x2f", "\xfd\x37z"};
    for (size_t i = 0; size >= 3 && i < COUNT_OF(marks); i++) {
        if (memcmp(bytes, marks[i], 3) == 0)
            return true;
    }
    return false;
}

bool lines_read(FILE *file, bool (*take)(void *context, struct line line), void *context,
                struct error *error)
{
    uint8_t bytes[READ_BYTES];
    size_t size = fread(bytes, 1, sizeof bytes, file);
    if (is_packed(bytes, size))
        return fail(error, "it is compressed; unpack it first");
    struct reader reader = {take, context, must_alloc(MAX_LINE_BYTES + 1, 1), 0, 1, true, false};
    int high = high_byte_of(bytes, size);
    for (; size && !reader.stopped; size = fread(bytes, 1, sizeof bytes, file)) {
        for (size_t i = 0; high < 0 && i < size; i++)
            take_byte(&reader, bytes[i]);
        for (size_t i = 0; high >= 0 && i + 1 < size; i += 2)
            take_wide(&reader, (unsigned)bytes[i + (size_t)high] << 8 | bytes[i + !high]);
    }
    int cause = errno;
    end_line(&reader);
    free(reader.text);
    return !ferror(file) || fail(error, "%s", strerror(cause));
}

/* The digits after `lead`, which may be a list, if one of `closers` follows them. */
static const char *numbered(const char *at, const char *lead, const char *closers)
{
    if (!has_prefix(at, lead))
        return NULL;
    at += strlen(lead);
    size_t length = strspn(at, "0123456789,");
    return length && at[length] && strchr(closers, at[length]) ? at + length : NULL;
}

static unsigned speaker_numbered(const char *end, const char *start)
{
    while (end > start && isdigit((unsigned char)end[-1]))
        end--;
    return (unsigned)(strtoul(end, NULL, 10) % MAX_SPEAKERS);
}

unsigned line_speaker(struct line line, const char *end)
{
    const char *start = line.text + strspn(line.text, " >#/");
    const char *found = numbered(start, "", ":"); /* Slurm's, unless it is a time */
    if (found && found < end && found[1] == ' ')
        return speaker_numbered(found, start);
    for (const char *at = start; at < end; at++) {
        if (*at == '[' &&
            ((found = numbered(at, "[rank", "]")) || (found = numbered(at, "[default", "]")) ||
             (at == start && (found = numbered(at, "[", "]")))))
            return speaker_numbered(found, start);
        if (*at == '(' && at == start && (found = strchr(at, ')')) && found < end &&
            memmem(at, (size_t)(found - at), "pid=", 4))
            return speaker_numbered(found, start);
    }
    size_t name = strcspn(start, " :|");
    const char *bar = start + name + strspn(start + name, " ");
    bool is_named = bar < end && *bar == '|' && bar[1] != '|' && isalpha((unsigned char)*start);
    unsigned hash = 0;
    for (size_t i = 0; is_named && i < name; i++)
        hash = hash * 31 + (uint8_t)start[i];
    return hash % MAX_SPEAKERS;
}

bool line_is_ellipsis(struct line line)
{
    static const char *const marks[] = {"...", "…", "snip", "truncated", "omitted"};
    const char *text = line.text + strspn(line.text, " >#/[(<-");
    bool is_bare = !text[strspn(text, ".… ])>-")];
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (strcasestr(text, marks[i]) && (is_bare || i >= 2))
            return true;
    }
    return strstr(line.text, "[...]");
}
