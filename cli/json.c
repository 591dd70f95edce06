#include "cli/json.h"

#include <inttypes.h>
#include <string.h>

#include "cli/terminal.h"

static unsigned depth;
static bool needs_comma, is_embedded;

void json_embed(bool embedded)
{
    is_embedded = embedded;
}

static void write_string(const char *text)
{
    const uint8_t *bytes = (const uint8_t *)text;
    putchar_unlocked('"');
    for (size_t at = 0, size = strlen(text); at < size;) {
        uint32_t character;
        size_t length = decode_character(bytes + at, size - at, &character);
        if (!length)
            fputs("\\ufffd", stdout);
        else if (is_control(character) || (is_embedded && character == '<'))
            printf("\\u%04x", character);
        else if (character == '"' || character == '\\')
            printf("\\%c", (char)character);
        else
            fwrite_unlocked(bytes + at, 1, length, stdout);
        at += length ? length : 1;
    }
    putchar_unlocked('"');
}

static void begin_value(const char *name)
{
    if (needs_comma)
        fputs(is_embedded ? "," : ", ", stdout);
    if (name) {
        write_string(name);
        fputs(": ", stdout);
    }
    needs_comma = true;
}

void json_open(const char *name, char bracket)
{
    begin_value(name);
    putchar(bracket);
    needs_comma = false;
    depth++;
}

void json_close(char bracket)
{
    putchar(bracket);
    needs_comma = --depth;
    if (!depth)
        putchar('\n');
}

void json_text(const char *name, const char *text)
{
    begin_value(name);
    if (text)
        write_string(text);
    else
        fputs("null", stdout);
}

void json_int(const char *name, int64_t number)
{
    begin_value(name);
    printf("%" PRId64, number);
}

void json_uint(const char *name, uint64_t number)
{
    begin_value(name);
    printf("%" PRIu64, number);
}

void json_number_or_null(const char *name, uint64_t number)
{
    if (number)
        json_uint(name, number);
    else
        json_text(name, NULL);
}

void json_bool(const char *name, bool value)
{
    json_literal(name, value ? "true" : "false");
}

void json_address(const char *name, uint64_t address)
{
    char text[24];
    snprintf(text, sizeof text, "0x%" PRIx64, address);
    json_text(name, text);
}

void json_texts(const char *name, char *const *items, size_t count)
{
    json_open(name, '[');
    for (size_t i = 0; i < count; i++)
        json_text(NULL, items[i]);
    json_close(']');
}

void json_literal(const char *name, const char *literal)
{
    begin_value(name);
    fputs(literal, stdout);
}
