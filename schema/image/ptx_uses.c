/* Spreads each pointer's origin through the registers, whatever the order of the instructions. */
#include "schema/image/ptx_uses.h"

#include "schema/image/formats.h"
#include "schema/image/ptx_declaration.h"

enum {
    MAX_ROUNDS = 64,
    MAX_NAMES = 64,   /* in one instruction */
    WIDEST_LOAD = 32, /* bytes */
    MAX_MOVES = 8,
};

/* A register, a parameter or a variable. */
struct node {
    uint64_t origins;
    unsigned definitions;
    const struct node *moved_from;
    bool is_parameter;
    uint64_t offset;
};

struct edge {
    const struct node *from;
    struct node *to;
    uint64_t passes;
    bool loads_parameter;
    uint64_t offset, size;
};

struct use {
    const struct node *address;
    bool reads, writes, is_global;
};

struct analysis {
    const struct ptx_index *index;
    struct ptx_uses *uses;
    struct map nodes;
    struct node scratch; /* all of local and shared memory */
    ARRAY(struct edge) edges;
    ARRAY(struct use) accesses;
    bool gave_up;
};

struct statement {
    struct ptx_token opcode;
    bool is_global, is_scratch, is_parameter, is_real, is_vector, is_opaque, stores;
    size_t count;
    struct name {
        struct ptx_token token;
        unsigned operand;
        bool is_address;
    } names[MAX_NAMES];
    uint64_t displacement;
};

static uint64_t key_of(const struct ptx_token *token)
{
    return name_hash(token->text, token->size);
}

/* `words` has a space before and after each. */
static bool is_among(const struct ptx_token *token, const char *words)
{
    for (const char *at = words; (at = strchr(at, ' ')) && at[1]; at++) {
        if (strncmp(at + 1, token->text, token->size) == 0 && strlen(at + 1) > token->size &&
            at[1 + token->size] == ' ')
            return true;
    }
    return false;
}

static struct node *node_of(struct analysis *analysis, const struct ptx_token *name)
{
    struct node *node = map_get(&analysis->nodes, key_of(name));
    if (node)
        return node;
    node = must_alloc(1, sizeof *node);
    map_put(&analysis->nodes, key_of(name), node);
    if (map_get(&analysis->index->variables, key_of(name))) {
        node->origins = PTX_FROM_VARIABLE;
        ARRAY_PUSH(&analysis->uses->variables, *name);
    }
    return node;
}

static uint64_t words_of(uint64_t offset, uint64_t size)
{
    uint64_t origins = 0;
    for (uint64_t at = 0; at < size && origins != PTX_FROM_PARAMETERS; at += sizeof(uint32_t))
        origins |= ptx_from_parameter(offset + at);
    return origins;
}

static bool read_parameters(struct analysis *analysis, struct ptx_lexer *lexer)
{
    struct ptx_lexer names = *lexer;
    struct ptx_parameter_list list = {0};
    bool ok = ptx_read_kernel_parameters(lexer, &list);
    for (size_t i = 0; ok && i < list.parameters.count && names.token.text < lexer->token.text;) {
        struct ptx_token token = ptx_next(&names);
        if (token.kind != PTX_TOKEN_NAME)
            continue;
        struct kernel_parameter parameter = list.parameters.items[i++];
        *node_of(analysis, &token) =
            (struct node){words_of(parameter.offset, parameter.size), .is_parameter = true,
                          .offset = parameter.offset};
    }
    ARRAY_FREE(&list.parameters);
    return ok;
}

static void read_statement(struct analysis *analysis, struct ptx_lexer *lexer, struct statement *in)
{
    while (lexer->token.kind == PTX_TOKEN_DIRECTIVE) {
        struct ptx_token word = ptx_next(lexer);
        in->is_global |= ptx_token_begins(&word, ".global") || ptx_token_is(&word, ".const");
        in->is_scratch |= ptx_token_begins(&word, ".shared") || ptx_token_begins(&word, ".local");
        in->is_parameter |= ptx_token_begins(&word, ".param");
        in->is_real |= is_among(&word, " .f32 .f64 ");
        in->is_vector |= is_among(&word, " .v2 .v4 .v8 .b128 ");
        in->is_opaque |= is_among(&word, " .bulk .tensor ");
        in->stores |= ptx_token_is(&word, ".store");
    }
    unsigned operand = 0;
    for (int nesting = 0, brackets = 0; !ptx_accept(lexer, ";");) {
        if (lexer->token.kind == PTX_TOKEN_END) {
            analysis->gave_up = true;
            return;
        }
        if (brackets && ptx_read_integer(lexer, &in->displacement))
            continue;
        nesting += ptx_at(lexer, "{") - ptx_at(lexer, "}");
        brackets += ptx_at(lexer, "[") - ptx_at(lexer, "]");
        operand += !nesting && !brackets && ptx_at(lexer, ",");
        struct ptx_token token = ptx_next(lexer);
        if (token.kind == PTX_TOKEN_NAME && in->count < MAX_NAMES)
            in->names[in->count++] = (struct name){token, operand, brackets != 0};
    }
}

static void add_edge(struct analysis *analysis, const struct node *from, struct node *to,
                     uint64_t passes)
{
    ARRAY_PUSH(&analysis->edges, (struct edge){.from = from, .to = to, .passes = passes});
}

static void take_call(struct analysis *analysis, const struct statement *in)
{
    bool is_harmless = false;
    for (const struct name *name = in->names; name < in->names + in->count; name++)
        is_harmless |= is_among(&name->token, " __assertfail vprintf ") ||
                       ptx_token_begins(&name->token, "__internal_") ||
                       ptx_token_begins(&name->token, "__cuda_sm");
    analysis->gave_up |= !is_harmless;
}

static void take_access(struct analysis *analysis, const struct statement *in,
                        const struct node *address)
{
    const struct ptx_token *opcode = &in->opcode;
    bool is_outside = in->is_global || !(in->is_scratch || in->is_parameter);
    bool only_writes = ptx_token_is(opcode, "st") || in->stores;
    bool only_reads = !in->stores && is_among(opcode, " ld ldu ldmatrix prefetch cp wmma ");
    analysis->gave_up |= in->is_opaque || is_among(opcode, " tex tld4 suld sust sured tensormap ");
    if (is_outside)
        ARRAY_PUSH(&analysis->accesses, (struct use){address, !only_writes, !only_reads,
                                                     in->is_global && !in->is_scratch});
    if (in->is_global && in->is_scratch)
        analysis->scratch.origins |= PTX_FROM_MEMORY;
    for (const struct name *name = in->names; name < in->names + in->count; name++) {
        if (name->is_address)
            continue;
        struct node *value = node_of(analysis, &name->token);
        if (name->operand) {
            if (!in->is_global && !in->is_parameter)
                add_edge(analysis, value, &analysis->scratch, UINT64_MAX);
            continue;
        }
        value->definitions++;
        if (in->is_parameter)
            ARRAY_PUSH(&analysis->edges,
                       (struct edge){address, value, UINT64_MAX, true, in->displacement,
                                     in->is_vector ? WIDEST_LOAD : 1});
        else if (!in->is_global)
            add_edge(analysis, &analysis->scratch, value, UINT64_MAX);
        /* A generic load may also read a parameter whose address was taken. */
        if (is_outside && !in->is_real)
            value->origins |= PTX_FROM_MEMORY;
    }
}

/* A loaded number that is widened or scaled is an index, and no pointer. */
static void take_arithmetic(struct analysis *analysis, const struct statement *in)
{
    bool keeps_pointers =
        is_among(&in->opcode, " mov add sub cvta selp slct and or xor shfl min max ");
    bool adds_last = ptx_token_is(&in->opcode, "mad");
    for (const struct name *to = in->names; to < in->names + in->count && !to->operand; to++) {
        struct node *node = node_of(analysis, &to->token);
        node->definitions++;
        if (in->count == 2 && ptx_token_is(&in->opcode, "mov"))
            node->moved_from = node_of(analysis, &in->names[1].token);
        for (const struct name *from = to + 1; from < in->names + in->count; from++) {
            if (from->operand)
                add_edge(analysis, node_of(analysis, &from->token), node,
                         keeps_pointers || (adds_last && from->operand == 3) ? UINT64_MAX
                                                                             : ~PTX_FROM_MEMORY);
        }
    }
}

static void take_statement(struct analysis *analysis, const struct statement *in)
{
    bool has_address = false;
    for (const struct name *name = in->names; name < in->names + in->count; name++) {
        if (name->is_address)
            take_access(analysis, in, node_of(analysis, &name->token));
        has_address |= name->is_address;
    }
    if (ptx_token_is(&in->opcode, "call"))
        take_call(analysis, in);
    else if (!has_address && !is_among(&in->opcode, " setp bra mma wmma wgmma "))
        take_arithmetic(analysis, in);
}

/* Gives how many instructions there are. */
static size_t read_body(struct analysis *analysis, struct ptx_lexer *lexer)
{
    size_t count = 0;
    for (int depth = 1; depth && !analysis->gave_up;) {
        depth += ptx_at(lexer, "{") - ptx_at(lexer, "}");
        struct ptx_token token = ptx_next(lexer);
        analysis->gave_up = token.kind == PTX_TOKEN_END;
        if (ptx_token_is(&token, "@")) {
            ptx_accept(lexer, "!");
            ptx_next(lexer);
        } else if (ptx_token_is(&token, ".loc")) {
            while (lexer->token.kind != PTX_TOKEN_END && lexer->token.line == token.line)
                ptx_next(lexer);
        } else if (token.kind == PTX_TOKEN_DIRECTIVE) {
            ptx_skip_statement(lexer);
        } else if (token.kind == PTX_TOKEN_NAME && !ptx_accept(lexer, ":")) {
            struct statement in = {.opcode = token};
            read_statement(analysis, lexer, &in);
            take_statement(analysis, &in);
            count++;
        }
    }
    return count;
}

/* A load at a fixed distance from a parameter's start gives only those words. */
static uint64_t origins_along(const struct edge *edge)
{
    const struct node *base = edge->from;
    for (int i = 0; edge->loads_parameter && i < MAX_MOVES; i++) {
        if (base->is_parameter)
            return words_of(base->offset + edge->offset, edge->size);
        if (base->definitions != 1 || !base->moved_from)
            break;
        base = base->moved_from;
    }
    return edge->from->origins & edge->passes;
}

static bool spread(struct analysis *analysis)
{
    bool changed = false;
    ARRAY_EACH(edge, &analysis->edges) {
        uint64_t gained = origins_along(edge) & ~edge->to->origins;
        edge->to->origins |= gained;
        changed |= gained != 0;
    }
    return changed;
}

bool ptx_find_uses(const struct ptx_index *index, const char *kernel, struct ptx_uses *uses)
{
    *uses = (struct ptx_uses){0};
    const struct ptx_lexer *start = map_get(&index->kernels, name_hash(kernel, strlen(kernel)));
    if (!start)
        return false;
    struct analysis analysis = {.index = index, .uses = uses};
    struct ptx_lexer lexer = *start;
    analysis.gave_up = !read_parameters(&analysis, &lexer);
    while (lexer.token.kind != PTX_TOKEN_END && !ptx_accept(&lexer, "{"))
        ptx_next(&lexer);
    size_t instructions = read_body(&analysis, &lexer);
    for (int round = 0; !analysis.gave_up && spread(&analysis); round++)
        analysis.gave_up = round == MAX_ROUNDS;
    ARRAY_EACH(use, &analysis.accesses) {
        uint64_t origins = use->address->origins;
        origins = origins || !use->is_global ? origins : PTX_FROM_MEMORY;
        uses->reads |= use->reads ? origins : 0;
        uses->writes |= use->writes ? origins : 0;
    }
    if (analysis.gave_up)
        uses->reads = uses->writes = UINT64_MAX;
    map_free(&analysis.nodes, free);
    ARRAY_FREE(&analysis.edges);
    ARRAY_FREE(&analysis.accesses);
    return analysis.gave_up || instructions > 1;
}

void ptx_index_read(struct ptx_index *index, const char *text, size_t size)
{
    *index = (struct ptx_index){0};
    struct ptx_lexer lexer = ptx_lexer_start(text, size);
    while (lexer.token.kind != PTX_TOKEN_END) {
        if (ptx_at(&lexer, "{")) {
            ptx_skip_braces(&lexer);
            continue;
        }
        struct ptx_token token = ptx_next(&lexer);
        struct ptx_declaration declaration;
        if (ptx_token_is(&token, ".entry")) {
            token = ptx_next(&lexer);
            free(map_remove(&index->kernels, key_of(&token)));
            map_put(&index->kernels, key_of(&token), must_copy(&lexer, sizeof lexer));
        } else if (is_among(&token, " .global .const ")) {
            if (ptx_accept(&lexer, ".attribute")) {
                while (lexer.token.kind != PTX_TOKEN_END && !ptx_accept(&lexer, ")"))
                    ptx_next(&lexer);
            }
            if (ptx_read_attributes(&lexer, &declaration) && !ptx_token_begins(&lexer.token, "$") &&
                !ptx_token_begins(&lexer.token, "__unnamed") &&
                !ptx_token_begins(&lexer.token, "__cudart"))
                map_put(&index->variables, key_of(&lexer.token), index);
        }
    }
}

void ptx_index_free(struct ptx_index *index)
{
    map_free(&index->kernels, free);
    map_free(&index->variables, NULL);
}
