/* A module's top level. Bodies are only skipped here, since most are never launched. */
#include "replayer/cpu/ptx/program.h"

struct loader {
    struct ptx_module *module;
    struct ptx_lexer lexer;
    ptx_placer place;
    void *context;
    struct error *error;
};

struct variable *module_add_variable(struct ptx_module *module,
                                     const struct ptx_declaration *declaration,
                                     enum ptx_space space)
{
    struct variable *variable = must_alloc(1, sizeof *variable);
    *variable = (struct variable){
        .name = must_copy(declaration->name.text, declaration->name.size),
        .space = space,
        .number = (uint32_t)module->variables.count,
        .alignment = declaration->alignment,
        .size = declaration->size,
    };
    ARRAY_PUSH(&module->variables, variable);
    return variable;
}

const void *module_keep(struct ptx_module *module, const void *bytes, size_t size)
{
    module->decoded_bytes += size;
    ARRAY_PUSH(&module->copies, must_copy(bytes, size));
    return *ARRAY_LAST(&module->copies);
}

const char *module_keep_string(struct ptx_module *module, char *string)
{
    /* A launch that is repeated offers the same string again. */
    if (module->strings.count && strcmp(*ARRAY_LAST(&module->strings), string) == 0)
        free(string);
    else
        ARRAY_PUSH(&module->strings, string);
    return *ARRAY_LAST(&module->strings);
}

static bool malformed(struct loader *loader, const char *what)
{
    const struct ptx_token *token = &loader->lexer.token;
    return fail(loader->error, "PTX line %u: %s, at `%.*s`", token->line, what,
                (int)(token->size < 40 ? token->size : 40), token->text);
}

static void skip_parentheses(struct ptx_lexer *lexer)
{
    if (!ptx_at(lexer, "("))
        return;
    while (lexer->token.kind != PTX_TOKEN_END && !ptx_accept(lexer, ")"))
        ptx_next(lexer);
}

static struct function *declare_function(struct ptx_module *module, struct ptx_token name)
{
    const struct symbol *earlier = name_table_get(&module->names, &name, 0);
    if (earlier)
        return earlier->function;
    struct function *function = must_alloc(1, sizeof *function);
    function->name = must_copy(name.text, name.size);
    function->number = (uint32_t)module->functions.count;
    ARRAY_PUSH(&module->functions, function);
    name_table_put(&module->names,
                   (struct symbol){.name = name, .kind = SYMBOL_FUNCTION, .function = function});
    return function;
}

static uint32_t read_thread_count(struct ptx_lexer *lexer)
{
    uint64_t threads = 1;
    uint64_t extent = 0;
    while (ptx_read_integer(lexer, &extent)) {
        threads *= extent && extent < MAX_BLOCK_THREADS ? extent : MAX_BLOCK_THREADS;
        if (threads > MAX_BLOCK_THREADS)
            threads = MAX_BLOCK_THREADS;
        ptx_accept(lexer, ",");
    }
    return (uint32_t)threads;
}

static void read_cluster(struct ptx_lexer *lexer, uint32_t cluster[3])
{
    for (int axis = 0; axis < 3; axis++) {
        uint64_t extent = 1;
        if (axis == 0 || ptx_accept(lexer, ","))
            ptx_read_integer(lexer, &extent);
        cluster[axis] = extent < UINT32_MAX ? (uint32_t)extent : UINT32_MAX;
    }
}

/* Stops at the body, or at the semicolon of a declaration. */
static void read_tuning(struct ptx_lexer *lexer, struct ptx_kernel *kernel)
{
    kernel->max_threads = MAX_BLOCK_THREADS;
    while (lexer->token.kind != PTX_TOKEN_END && !ptx_at(lexer, "{") && !ptx_at(lexer, ";")) {
        if (ptx_accept(lexer, ".maxntid") || ptx_accept(lexer, ".reqntid"))
            kernel->max_threads = read_thread_count(lexer);
        else if (ptx_accept(lexer, ".reqnctapercluster"))
            read_cluster(lexer, kernel->required_cluster);
        else if (ptx_accept(lexer, ".pragma"))
            ptx_skip_statement(lexer);
        else
            ptx_next(lexer);
    }
}

static bool read_function(struct loader *loader, bool is_kernel)
{
    struct ptx_lexer *lexer = &loader->lexer;
    struct ptx_lexer signature = *lexer;
    if (!is_kernel)
        skip_parentheses(lexer);
    if (lexer->token.kind != PTX_TOKEN_NAME)
        return malformed(loader, "a function has no name");
    struct function *function = declare_function(loader->module, ptx_next(lexer));
    if (!function)
        return malformed(loader, "a function has the name of a variable");

    struct ptx_kernel kernel = {.module = loader->module, .function = function};
    bool ok = !is_kernel || ptx_read_kernel_parameters(lexer, &kernel.parameters) ||
              malformed(loader, "a kernel's parameters are malformed or too large");
    read_tuning(lexer, &kernel);
    if (!ok || ptx_accept(lexer, ";")) {
        ARRAY_FREE(&kernel.parameters.parameters);
        return ok;
    }
    if (function->has_body || !ptx_skip_braces(lexer)) {
        ARRAY_FREE(&kernel.parameters.parameters);
        return fail(loader->error, "PTX line %u: %s is cut short or defined twice",
                    signature.token.line, function->name);
    }
    function->has_body = true;
    function->is_kernel = is_kernel;
    function->signature = signature;
    if (is_kernel)
        function->kernel = must_copy(&kernel, sizeof kernel);
    return true;
}

static struct function *read_function_name(struct loader *loader)
{
    struct ptx_token name = ptx_next(&loader->lexer);
    const struct symbol *symbol = name_table_get(&loader->module->names, &name, 0);
    return symbol ? symbol->function : NULL;
}

static bool read_alias(struct loader *loader)
{
    struct function *alias = read_function_name(loader);
    struct function *original = ptx_accept(&loader->lexer, ",") ? read_function_name(loader) : NULL;
    if (!alias || !original || !ptx_accept(&loader->lexer, ";"))
        return malformed(loader, "an alias is malformed");
    alias->alias_of = original;
    return true;
}

static bool read_variable(struct loader *loader, enum ptx_space space, bool is_external)
{
    return module_read_variable(loader->module, &loader->lexer, space, is_external, loader->place,
                                loader->context, loader->error);
}

static bool read_definition(struct loader *loader)
{
    struct ptx_lexer *lexer = &loader->lexer;
    bool is_external = ptx_accept(lexer, ".extern");
    if (ptx_at(lexer, ".visible") || ptx_at(lexer, ".weak") || ptx_at(lexer, ".common"))
        ptx_next(lexer);
    if (ptx_accept(lexer, ".entry"))
        return read_function(loader, true);
    if (ptx_accept(lexer, ".func"))
        return read_function(loader, false);
    if (ptx_accept(lexer, ".global"))
        return read_variable(loader, PTX_GLOBAL, is_external);
    if (ptx_accept(lexer, ".const"))
        return read_variable(loader, PTX_CONSTANT, is_external);
    if (ptx_accept(lexer, ".shared"))
        return read_variable(loader, PTX_SHARED, is_external);
    return malformed(loader, "a declaration was expected");
}

static bool read_directive(struct loader *loader)
{
    struct ptx_lexer *lexer = &loader->lexer;
    if (ptx_accept(lexer, ".version") || ptx_accept(lexer, ".target")) {
        do {
            struct ptx_token word = ptx_next(lexer);
            loader->module->runs_in_step |= word.size == strlen("sm_70") &&
                                            strncmp(word.text, "sm_", 3) == 0 && word.text[3] < '7';
        } while (ptx_accept(lexer, ","));
        return true;
    }
    if (ptx_accept(lexer, ".address_size"))
        return ptx_accept(lexer, "64") || malformed(loader, "only 64-bit addresses are supported");
    if (ptx_accept(lexer, ".file"))
        return module_read_file(loader->module, lexer) || malformed(loader, "a bad .file");
    if (ptx_accept(lexer, ".section")) {
        while (lexer->token.kind == PTX_TOKEN_DIRECTIVE || lexer->token.kind == PTX_TOKEN_NAME)
            ptx_next(lexer);
        return (ptx_at(lexer, "{") && ptx_skip_braces(lexer)) ||
               malformed(loader, "a bad .section");
    }
    if (ptx_accept(lexer, ".pragma"))
        return ptx_skip_statement(lexer) || malformed(loader, "a bad .pragma");
    if (ptx_accept(lexer, ".alias"))
        return read_alias(loader);
    return ptx_accept(lexer, ";") || read_definition(loader);
}

struct ptx_module *ptx_load(char *text, size_t size, ptx_placer place, void *context,
                            struct error *error)
{
    struct ptx_module *module = must_alloc(1, sizeof *module);
    module->text = text;
    struct loader loader = {module, ptx_lexer_start(text, size), place, context, error};
    bool ok = ptx_at(&loader.lexer, ".version") || malformed(&loader, ".version was expected");
    while (ok && loader.lexer.token.kind != PTX_TOKEN_END)
        ok = read_directive(&loader);
    if (ok)
        return module;
    ptx_unload(module);
    return NULL;
}

static void free_function(struct function *function)
{
    if (function->kernel) {
        ARRAY_FREE(&function->kernel->parameters.parameters);
        map_free(&function->kernel->shared, free);
        free(function->kernel);
    }
    ARRAY_FREE(&function->code);
    ARRAY_FREE(&function->fixed);
    ARRAY_FREE(&function->indices);
    ARRAY_FREE(&function->lasting);
    ARRAY_FREE(&function->constants);
    ARRAY_FREE(&function->targets);
    ARRAY_FREE(&function->slots);
    ARRAY_FREE(&function->own_variables);
    ARRAY_FREE(&function->shared_variables);
    ARRAY_FREE(&function->callees);
    free(function->name);
    free(function);
}

void ptx_unload(struct ptx_module *module)
{
    if (!module)
        return;
    ARRAY_EACH(function, &module->functions)
        free_function(*function);
    ARRAY_EACH(variable, &module->variables) {
        free((*variable)->name);
        free(*variable);
    }
    ARRAY_EACH(copy, &module->copies)
        free(*copy);
    ARRAY_FREE(&module->copies);
    ARRAY_EACH(string, &module->strings)
        free(*string);
    MAP_EACH(entry, &module->files)
        free(((struct source_file *)entry->value)->path);
    map_free(&module->files, free);
    ARRAY_FREE(&module->functions);
    ARRAY_FREE(&module->variables);
    ARRAY_FREE(&module->strings);
    name_table_free(&module->names);
    free(module->text);
    free(module);
}

static const struct symbol *find_symbol(const struct ptx_module *module, const char *name)
{
    return name_table_get(&module->names, &(struct ptx_token){.text = name, .size = strlen(name)},
                          0);
}

bool ptx_variable(const struct ptx_module *module, const char *name, uint64_t *address,
                  uint64_t *size)
{
    const struct symbol *symbol = find_symbol(module, name);
    const struct variable *variable = symbol ? symbol->variable : NULL;
    if (!variable || variable->is_external || variable->space == PTX_SHARED)
        return false;
    *address = variable->address;
    *size = variable->size;
    return true;
}

struct ptx_kernel *ptx_find_kernel(struct ptx_module *module, const char *name)
{
    const struct symbol *symbol = find_symbol(module, name);
    return symbol && symbol->function ? symbol->function->kernel : NULL;
}
