#include "cli/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/alloc.h"

enum {
    NARROWEST = 40,
    WIDEST = 100,
};

size_t decode_character(const uint8_t *text, size_t size, uint32_t *character)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *character = text[0];
    if (text[0] < 0x80)
        return 1;
    size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    if (text[0] < 0xc0 || text[0] > 0xf4 || length > size)
        return 0;
    *character &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *character = *character << 6 | (text[i] & 0x3f);
    }
    bool is_surrogate = *character >= 0xd800 && *character <= 0xdfff;
    return *character < least[length] || *character > 0x10ffff || is_surrogate ? 0 : length;
}

bool is_control(uint32_t character)
{
    return character < 0x20 || (character >= 0x7f && character < 0xa0) ||
           (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

static void write_safely(FILE *stream, const char *text, size_t size)
{
    const uint8_t *bytes = (const uint8_t *)text;
    for (size_t at = 0; at < size;) {
        uint32_t character;
        size_t length = decode_character(bytes + at, size - at, &character);
        if (length && !is_control(character)) {
            fwrite_unlocked(bytes + at, 1, length, stream);
            at += length;
        } else {
            fprintf(stream, "\\x%02x", bytes[at++]);
        }
    }
}

void print_safely(FILE *stream, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = must_vformat(format, arguments);
    va_end(arguments);
    write_safely(stream, text, strlen(text));
    free(text);
}

void print_paragraph(const char *lead, const char *text)
{
    struct winsize window;
    size_t room = SIZE_MAX;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col >= NARROWEST)
        room = (window.ws_col < WIDEST ? window.ws_col : WIDEST) - strlen(lead);
    write_safely(stdout, lead, strlen(lead));
    for (size_t line = 0; strlen(text) > room; text += line + 1) {
        for (line = room; line && text[line] != ' ';)
            line--;
        if (!line)
            break;
        write_safely(stdout, text, line);
        printf("\n%*s", (int)strlen(lead), "");
    }
    write_safely(stdout, text, strlen(text));
    putchar('\n');
}

static bool wants_colour(void)
{
    const char *refusal = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(refusal && refusal[0]) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

void set_style(enum style style)
{
    static const char *const codes[] = {"0", "1", "2", "1;31", "1;32", "1;33"};
    static int colour = -1;
    if (colour < 0)
        colour = wants_colour();
    if (colour)
        printf("\033[%sm", codes[style]);
}
