#include "schema/image/ptx_outline.h"

#include "schema/image/formats.h"
#include "schema/image/ptx_lexer.h"

static bool at_definition(const struct ptx_lexer *lexer)
{
    static const char *const starts[] = {".visible", ".weak",   ".extern", ".common", ".entry",
                                         ".func",    ".global", ".const",  ".shared"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (ptx_at(lexer, starts[i]))
            return true;
    }
    return false;
}

/* Stops after the name, which is the first that is not in parentheses. */
static struct ptx_token read_name(struct ptx_lexer *lexer, bool *is_function)
{
    for (int depth = 0; lexer->token.kind != PTX_TOKEN_END;) {
        *is_function |= ptx_at(lexer, ".entry") || ptx_at(lexer, ".func");
        depth += ptx_at(lexer, "(") - ptx_at(lexer, ")");
        struct ptx_token token = ptx_next(lexer);
        if (token.kind == PTX_TOKEN_NAME && !depth)
            return token;
    }
    return lexer->token;
}

static void skip_definition(struct ptx_lexer *lexer)
{
    while (lexer->token.kind != PTX_TOKEN_END && !ptx_at(lexer, ";") && !ptx_at(lexer, "{")) {
        if (ptx_accept(lexer, ".pragma"))
            ptx_skip_statement(lexer);
        else
            ptx_next(lexer);
    }
    if (ptx_at(lexer, "{"))
        ptx_skip_braces(lexer);
    ptx_accept(lexer, ";");
}

static void read_definition(struct ptx_outline *outline, struct ptx_lexer *lexer,
                            struct ptx_piece *piece)
{
    bool is_function = false;
    struct ptx_token name = read_name(lexer, &is_function);
    skip_definition(lexer);
    /* The compiler's own variables hold the texts of assertions, and are many. */
    piece->always_needed =
        !is_function && !ptx_token_begins(&name, "$") && !ptx_token_begins(&name, "__unnamed_");
    uint64_t key = name_hash(name.text, name.size);
    piece->namesake = (uintptr_t)map_get(&outline->last_named, key);
    if (!map_put(&outline->last_named, key, (void *)(outline->pieces.count + 1)))
        piece->always_needed = true;
}

static void skip_directives(struct ptx_lexer *lexer)
{
    while (lexer->token.kind != PTX_TOKEN_END && !at_definition(lexer)) {
        if (ptx_at(lexer, "{"))
            ptx_skip_braces(lexer);
        else
            ptx_next(lexer);
    }
}

void ptx_outline_read(struct ptx_outline *outline, const char *text, size_t size)
{
    /* Debugging information names labels inside every function. */
    static const char debugging[] = ".debug_info";
    bool is_indivisible = memmem(text, size, debugging, strlen(debugging));
    *outline = (struct ptx_outline){0};
    struct ptx_lexer lexer = ptx_lexer_start(text, size);
    while (lexer.token.kind != PTX_TOKEN_END) {
        struct ptx_piece piece = {.offset = (size_t)(lexer.token.text - text),
                                  .line = lexer.token.line,
                                  .always_needed = true};
        if (at_definition(&lexer))
            read_definition(outline, &lexer, &piece);
        else
            skip_directives(&lexer);
        piece.always_needed |= is_indivisible;
        piece.size = (size_t)(lexer.token.text - text) - piece.offset;
        ARRAY_PUSH(&outline->pieces, piece);
    }
}

void ptx_outline_free(struct ptx_outline *outline)
{
    ARRAY_FREE(&outline->pieces);
    map_free(&outline->last_named, NULL);
}

struct picking {
    struct ptx_outline *outline;
    ARRAY(const struct ptx_piece *) unread;
};

static void pick(struct picking *picking, struct ptx_piece *piece)
{
    if (!piece->picked)
        ARRAY_PUSH(&picking->unread, piece);
    piece->picked = true;
}

static void pick_named(struct picking *picking, const char *name, size_t size)
{
    struct ptx_piece *pieces = picking->outline->pieces.items;
    size_t number = (uintptr_t)map_get(&picking->outline->last_named, name_hash(name, size));
    for (; number; number = pieces[number - 1].namesake)
        pick(picking, &pieces[number - 1]);
}

void ptx_outline_pick(struct ptx_outline *outline, const char *text, const char *kernel,
                      ptx_piece_visitor visit, void *context)
{
    struct picking picking = {outline, {0}};
    ARRAY_EACH(piece, &outline->pieces) {
        if (piece->always_needed)
            pick(&picking, piece);
    }
    if (kernel)
        pick_named(&picking, kernel, strlen(kernel));
    while (picking.unread.count) {
        const struct ptx_piece *piece = picking.unread.items[--picking.unread.count];
        visit(context, piece);
        struct ptx_lexer lexer = ptx_lexer_start(text + piece->offset, piece->size);
        while (lexer.token.kind != PTX_TOKEN_END) {
            struct ptx_token token = ptx_next(&lexer);
            if (token.kind == PTX_TOKEN_NAME)
                pick_named(&picking, token.text, token.size);
        }
    }
    ARRAY_FREE(&picking.unread);
}
