/* What PTX text says without its bodies: the target, and the kernels' signatures. */
#include "schema/image/formats.h"
#include "schema/image/ptx_declaration.h"

static bool parse_architecture(const struct ptx_token *token, struct image_entry *entry)
{
    const char *end = token->text + token->size;
    const char *at = memchr(token->text, '_', token->size);
    if (!at || end - at > 6)
        return false;
    unsigned sm = 0;
    for (at++; at < end && *at >= '0' && *at <= '9'; at++)
        sm = sm * 10 + (unsigned)(*at - '0');
    entry->sm = sm;
    if (at < end && (*at == 'a' || *at == 'f'))
        entry->suffix = *at;
    return sm != 0;
}

bool ptx_text_read_target(struct image_entry *entry, struct error *error)
{
    struct ptx_lexer lexer = ptx_lexer_start((const char *)entry->bytes, entry->size);
    if (!ptx_accept(&lexer, ".version"))
        return fail(error, "the image is not a fat binary, a cubin or PTX");
    ptx_next(&lexer);
    if (ptx_accept(&lexer, ".target")) {
        do {
            struct ptx_token token = ptx_next(&lexer);
            if (parse_architecture(&token, entry))
                return true;
        } while (ptx_accept(&lexer, ","));
    }
    return fail(error, "the PTX names no target architecture");
}

static bool visit_signature(struct ptx_lexer *lexer, kernel_visitor visit, void *context,
                            struct error *error)
{
    struct ptx_token token = ptx_next(lexer);
    char *name = must_copy(token.text, token.size);
    struct ptx_parameter_list list = {0};
    bool ok = token.kind == PTX_TOKEN_NAME && ptx_read_kernel_parameters(lexer, &list);
    if (!ok)
        fail(error, "PTX line %u: the kernel's parameters are malformed or too large", token.line);
    else if (!ptx_at(lexer, ";"))
        visit(context, &(struct kernel_layout){name, list.parameters.items, list.parameters.count});
    ARRAY_FREE(&list.parameters);
    free(name);
    return ok;
}

bool ptx_text_each_kernel(const char *text, size_t size, kernel_visitor visit, void *context,
                          struct error *error)
{
    struct ptx_lexer lexer = ptx_lexer_start(text, size);
    while (lexer.token.kind != PTX_TOKEN_END) {
        if (ptx_accept(&lexer, ".entry")) {
            if (!visit_signature(&lexer, visit, context, error))
                return false;
        } else if (!ptx_at(&lexer, "{")) {
            ptx_next(&lexer);
        } else if (!ptx_skip_braces(&lexer)) {
            return fail(error, "the PTX ends inside a function");
        }
    }
    return true;
}
