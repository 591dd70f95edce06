/* Source lines, from .file and .loc. */
#include <fnmatch.h>

#include "replayer/cpu/ptx/decoder.h"

/* Where toolkits and system compilers keep headers, and names that only a toolkit uses. */
static const char *const toolkit_paths[] = {
    "*/targets/*-linux/include/*",
    "*/cuda/include/*",
    "*/cuda/bin/../*include/*",
    "*/cuda-[0-9]*/include/*",
    "*/site-packages/nvidia/*/include/*",
    "/usr/include/*",
    "/usr/lib/gcc/*",
    "*/include/c++/*",
    "*/include/cccl/*",
    "*/include/crt/*",
    "*/include/cooperative_groups*",
    "*/include/cuda_[bf][fp][0-9]*",
    "*/sm_[0-9][0-9]_*.h*",
    "*/device_atomic_functions.h*",
};

static bool is_toolkit_path(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(toolkit_paths); i++) {
        if (fnmatch(toolkit_paths[i], path, 0) == 0)
            return true;
    }
    return false;
}

bool module_read_file(struct ptx_module *module, struct ptx_lexer *lexer)
{
    uint64_t number = 0;
    if (!ptx_read_integer(lexer, &number) || lexer->token.kind != PTX_TOKEN_STRING ||
        lexer->token.size < 2)
        return false;
    struct ptx_token path = ptx_next(lexer);
    /* A timestamp and a size may follow. */
    while (ptx_accept(lexer, ","))
        ptx_next(lexer);
    if (map_get(&module->files, number))
        return true;
    struct source_file *file = must_alloc(1, sizeof *file);
    file->path = must_copy(path.text + 1, path.size - 2);
    file->is_toolkit = is_toolkit_path(file->path);
    ptx_remember(&module->files, number, file);
    return true;
}

static bool read_position(struct decoder *decoder, struct source_line *place, uint64_t *key)
{
    uint64_t file = 0;
    uint64_t line = 0;
    uint64_t column = 0;
    if (!ptx_read_integer(&decoder->lexer, &file) || !ptx_read_integer(&decoder->lexer, &line) ||
        !ptx_read_integer(&decoder->lexer, &column))
        return false;
    *place = (struct source_line){map_get(&decoder->module->files, file), (uint32_t)line};
    *key = file << 48 ^ line << 16 ^ column;
    return true;
}

static bool is_users_line(struct source_line place)
{
    return place.file && !place.file->is_toolkit && place.line;
}

/* Inlining is a chain: each link names the position of an earlier .loc. */
bool decoder_read_location(struct decoder *decoder)
{
    struct ptx_lexer *lexer = &decoder->lexer;
    struct source_line place;
    uint64_t key = 0;
    if (!read_position(decoder, &place, &key))
        return false;
    while (ptx_accept(lexer, ",")) {
        struct source_line caller;
        uint64_t caller_key = 0;
        if (ptx_accept(lexer, "function_name")) {
            do
                ptx_next(lexer);
            while (ptx_accept(lexer, "+"));
        } else if (!ptx_accept(lexer, "inlined_at") ||
                   !read_position(decoder, &caller, &caller_key)) {
            return false;
        } else if (!is_users_line(place)) {
            const struct source_line *outer = map_get(&decoder->inlined_lines, caller_key);
            if (is_users_line(caller) || outer)
                place = is_users_line(caller) ? caller : *outer;
        }
    }
    /* Line 0 marks code that the compiler merged or moved; the line before is the best guess. */
    if (place.line == 0)
        place = decoder->blank.place;
    free(map_remove(&decoder->inlined_lines, key));
    ptx_remember(&decoder->inlined_lines, key, must_copy(&place, sizeof place));
    decoder->blank.place = place;
    return true;
}
