/* Streams one JSON value to standard output. `name` is NULL for an array's items. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Makes what follows short, and safe inside a page's script element. */
void json_embed(bool embedded);

/* `bracket` is one of { [ to open, and of } ] to close. */
void json_open(const char *name, char bracket);
void json_close(char bracket);

/* NULL gives null. Bytes that are not UTF-8 become U+FFFD. */
void json_text(const char *name, const char *text);
void json_int(const char *name, int64_t number);
void json_uint(const char *name, uint64_t number);
void json_number_or_null(const char *name, uint64_t number); /* null for 0 */
void json_bool(const char *name, bool value);

/* As text, since JavaScript's numbers have 53 bits. */
void json_address(const char *name, uint64_t address);
void json_texts(const char *name, char *const *items, size_t count);

/* A number that has already been formatted. */
void json_literal(const char *name, const char *literal);
