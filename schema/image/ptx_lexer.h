/* Splits PTX text into tokens. It never reads outside the text, which needs no NUL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum ptx_token_kind {
    PTX_TOKEN_END,
    PTX_TOKEN_NAME,      /* ld, %r1, $L__BB0_1 */
    PTX_TOKEN_DIRECTIVE, /* .reg, .u32, .L2::128B */
    PTX_TOKEN_NUMBER,
    PTX_TOKEN_STRING, /* with its quotes */
    PTX_TOKEN_MARK,   /* any other single character */
};

struct ptx_token {
    enum ptx_token_kind kind;
    uint32_t line;
    const char *text;
    size_t size;
};

/* A copy is a bookmark. */
struct ptx_lexer {
    struct ptx_token token; /* the next one to be consumed */
    const char *end;
};

struct ptx_number {
    enum {
        PTX_INTEGER,
        PTX_FLOAT32,
        PTX_FLOAT64,
    } kind;
    uint64_t bits;
};

struct ptx_lexer ptx_lexer_start(const char *text, size_t size);

/* Consumes the current token and returns it. */
struct ptx_token ptx_next(struct ptx_lexer *lexer);

static inline bool ptx_token_is(const struct ptx_token *token, const char *text)
{
    return token->size == strlen(text) && memcmp(token->text, text, token->size) == 0;
}

static inline bool ptx_token_begins(const struct ptx_token *token, const char *prefix)
{
    return token->size >= strlen(prefix) && memcmp(token->text, prefix, strlen(prefix)) == 0;
}

static inline bool ptx_at(const struct ptx_lexer *lexer, const char *text)
{
    return ptx_token_is(&lexer->token, text);
}

/* Consumes the current token if it is that text. */
static inline bool ptx_accept(struct ptx_lexer *lexer, const char *text)
{
    if (!ptx_at(lexer, text))
        return false;
    ptx_next(lexer);
    return true;
}

/* These read a literal with an optional minus sign. */
bool ptx_read_number(struct ptx_lexer *lexer, struct ptx_number *number);
bool ptx_read_integer(struct ptx_lexer *lexer, uint64_t *value);

/* From an opening brace to just after its partner. False when the text ends first. */
bool ptx_skip_braces(struct ptx_lexer *lexer);

/* To just after the next semicolon. False when the text ends first. */
bool ptx_skip_statement(struct ptx_lexer *lexer);
