/* Prints text that may have come from a stranger's trace, so that it stays text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Control characters, newlines among them, and bytes that are not UTF-8 come out as \xNN. */
__attribute__((format(printf, 2, 3))) void print_safely(FILE *stream, const char *format, ...);

/* The same on standard output, with a newline. On a terminal it is wrapped under `lead`. */
void print_paragraph(const char *lead, const char *text);

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_FAINT,
    STYLE_BAD,
    STYLE_GOOD,
    STYLE_DOUBTFUL,
};

/* Does nothing unless standard output is a terminal that wants colour. */
void set_style(enum style style);

/* The length of the UTF-8 character at `text`, or 0 if there is none. */
size_t decode_character(const uint8_t *text, size_t size, uint32_t *character);

/* Whether a character steers a terminal or the direction of text. */
bool is_control(uint32_t character);
