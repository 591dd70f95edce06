#include "schema/image/ptx_lexer.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_name_part(char c)
{
    return is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || c == '$';
}

static bool starts(const char *at, const char *end, const char pair[2])
{
    return end - at >= 2 && at[0] == pair[0] && at[1] == pair[1];
}

/* Returns `at` itself when no comment starts there. */
static const char *skip_comment(const char *at, const char *end, uint32_t *line)
{
    if (starts(at, end, "//")) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        return newline ? newline : end;
    }
    if (!starts(at, end, "/*"))
        return at;
    for (at += 2; at < end && !starts(at, end, "*/"); at++)
        *line += *at == '\n';
    return at < end ? at + 2 : end;
}

static const char *skip_blanks(const char *at, const char *end, uint32_t *line)
{
    while (at < end) {
        if ((unsigned char)*at <= ' ') {
            *line += *at++ == '\n';
            continue;
        }
        const char *after = skip_comment(at, end, line);
        if (after == at)
            break;
        at = after;
    }
    return at;
}

static const char *skip_name(const char *at, const char *end)
{
    while (at < end && is_name_part(*at))
        at++;
    return at;
}

static const char *skip_string(const char *at, const char *end)
{
    for (at++; at < end && *at != '\n'; at++) {
        if (*at == '"')
            return at + 1;
        at += starts(at, end, "\\\"") || starts(at, end, "\\\\");
    }
    return at;
}

static const char *skip_number(const char *at, const char *end)
{
    const char *start = at;
    while (at < end && (is_digit(*at) || *at == '.'))
        at++;
    bool signed_exponent = end - at >= 2 && (*at | 0x20) == 'e' && (at[1] == '-' || at[1] == '+');
    return skip_name(at > start && signed_exponent ? at + 2 : at, end);
}

static void scan(struct ptx_lexer *lexer, const char *at)
{
    struct ptx_token *token = &lexer->token;
    const char *end = lexer->end;
    token->text = at = skip_blanks(at, end, &token->line);
    if (at == end) {
        token->kind = PTX_TOKEN_END;
    } else if (is_digit(*at)) {
        token->kind = PTX_TOKEN_NUMBER;
        at = skip_number(at, end);
    } else if (is_name_part(*at) || *at == '%') {
        token->kind = PTX_TOKEN_NAME;
        at = skip_name(at + 1, end);
    } else if (*at == '.') {
        token->kind = PTX_TOKEN_DIRECTIVE;
        at = skip_name(at + 1, end);
        while (starts(at, end, "::"))
            at = skip_name(at + 2, end);
    } else if (*at == '"') {
        token->kind = PTX_TOKEN_STRING;
        at = skip_string(at, end);
    } else {
        token->kind = PTX_TOKEN_MARK;
        at++;
    }
    token->size = (size_t)(at - token->text);
}

struct ptx_lexer ptx_lexer_start(const char *text, size_t size)
{
    struct ptx_lexer lexer = {.token.line = 1, .end = text + size};
    scan(&lexer, text);
    return lexer;
}

struct ptx_token ptx_next(struct ptx_lexer *lexer)
{
    struct ptx_token token = lexer->token;
    scan(lexer, token.text + token.size);
    return token;
}

static bool parse_digits(const char *text, int base, uint64_t *value)
{
    char *rest = NULL;
    errno = 0;
    *value = strtoull(text, &rest, base);
    return errno == 0 && rest != text && (*rest == '\0' || strcmp(rest, "U") == 0);
}

/* The job's locale may spell the decimal point differently. */
static bool parse_decimal(const char *text, uint64_t *bits)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    char *rest = NULL;
    double value = strtod_l(text, &rest, plain);
    freelocale(plain);
    memcpy(bits, &value, sizeof value);
    return *rest == '\0';
}

static bool parse_number(const struct ptx_token *token, struct ptx_number *number)
{
    char text[96];
    if (token->kind != PTX_TOKEN_NUMBER || token->size >= sizeof text)
        return false;
    memcpy(text, token->text, token->size);
    text[token->size] = '\0';
    int prefix = text[0] == '0' ? text[1] | 0x20 : 0;
    number->kind = prefix == 'f' ? PTX_FLOAT32 : prefix == 'd' ? PTX_FLOAT64 : PTX_INTEGER;
    if (prefix == 'f' || prefix == 'd' || prefix == 'x')
        return parse_digits(text + 2, 16, &number->bits);
    if (prefix == 'b')
        return parse_digits(text + 2, 2, &number->bits);
    if (!strpbrk(text, ".eE"))
        return parse_digits(text, 0, &number->bits);
    number->kind = PTX_FLOAT64;
    return parse_decimal(text, &number->bits);
}

bool ptx_read_number(struct ptx_lexer *lexer, struct ptx_number *number)
{
    bool negative = ptx_accept(lexer, "-");
    if (!parse_number(&lexer->token, number))
        return false;
    ptx_next(lexer);
    if (negative && number->kind == PTX_INTEGER)
        number->bits = 0 - number->bits;
    else if (negative)
        number->bits ^= UINT64_C(1) << (number->kind == PTX_FLOAT32 ? 31 : 63);
    return true;
}

bool ptx_read_integer(struct ptx_lexer *lexer, uint64_t *value)
{
    struct ptx_number number;
    if (!ptx_read_number(lexer, &number) || number.kind != PTX_INTEGER)
        return false;
    *value = number.bits;
    return true;
}

/* Bodies are most of a module, so this looks at characters rather than tokens. */
bool ptx_skip_braces(struct ptx_lexer *lexer)
{
    const char *at = lexer->token.text;
    size_t depth = 0;
    while (at < lexer->end) {
        const char *after = at;
        if (*at == '/')
            after = skip_comment(at, lexer->end, &lexer->token.line);
        else if (*at == '"')
            after = skip_string(at, lexer->end);
        if (after != at) {
            at = after;
            continue;
        }
        lexer->token.line += *at == '\n';
        depth += *at == '{';
        if (*at++ == '}' && --depth == 0) {
            scan(lexer, at);
            return true;
        }
    }
    scan(lexer, at);
    return false;
}

bool ptx_skip_statement(struct ptx_lexer *lexer)
{
    while (lexer->token.kind != PTX_TOKEN_END) {
        if (ptx_accept(lexer, ";"))
            return true;
        ptx_next(lexer);
    }
    return false;
}
