/* Which rows and columns of the plain tables a redacted trace has. */
#include <ctype.h>
#include <inttypes.h>
#include <xxhash.h>

#include "base/text.h"
#include "replayer/reduce/redact.h"
#include "schema/cards.h"
#include "schema/cuda_libraries.h"

enum treatment {
    AS_NUMBER,
    AS_TEXT, /* culprit's own words, or NVIDIA's */
    AS_PATH,
    AS_SYMBOL,
    AS_PACKAGE,
    AS_CARD_ID,
    AS_VERSION,
};

/* Each list has a space before and after each name. A column that is in none is NULL. */
static const struct {
    const char *table;
    enum treatment treatment;
    const char *columns;
} columns[] = {
    {"devices", AS_NUMBER, " process ordinal sm memory "},
    {"devices", AS_TEXT, " name "},
    {"devices", AS_CARD_ID, " uuid "},
    {"libraries", AS_NUMBER, " pid loaded "},
    {"libraries", AS_PATH, " path real_path "},
    {"files", AS_PATH, " path real_path soname "},
    {"files", AS_TEXT, " architectures place "},
    {"files", AS_VERSION, " version "},
    {"files", AS_PACKAGE, " package build_id "},
    {"searches", AS_NUMBER, " id pid "},
    {"searches", AS_PATH, " name requester path "},
    {"searches", AS_TEXT, " rule "},
    {"unresolved", AS_NUMBER, " pid "},
    {"unresolved", AS_SYMBOL, " symbol "},
    {"unresolved", AS_PATH, " needer library provider "},
    {"failures", AS_NUMBER, " process call "},
    {"failures", AS_TEXT, " function status device_error "},
    {"suspects", AS_NUMBER, " process call "},
    {"suspects", AS_TEXT, " function kernel "},
};

/* The tables of names and values. A name that is in no list has no row. */
static const struct {
    const char *table;
    enum treatment treatment;
    const char *names;
} keys[] = {
    {"meta", AS_NUMBER,
     " complete emulated exit_code signal processes_not_recorded processes_still_running "
     "minimized attached calls_only detached job_pid outside standby window_dropped_calls "
     "window_dropped_code window_dropped_payloads "},
    {"meta", AS_TEXT, " culprit_version emulator_profile imported machine taps "},
    {"meta", AS_VERSION, " kernel "},
    {"environment", AS_NUMBER,
     " cublas_bypassed cublas_version cuda_bypassed cudnn_bypassed cudnn_runtime_version "
     "cudnn_version cupti_version driver_version exit_code forked free_bytes_at_failure imported "
     "launch_blocking nccl_bypassed nccl_version python_unknown rank ranks runtime_version "
     "snapshots_missed uploads_left_out "},
    {"environment", AS_TEXT,
     " " CARD_DESCRIPTION " cupti streams_report tensor_bounds torch_operators "},
    {"environment", AS_VERSION, " python_version "},
    {"settings", AS_NUMBER, " jit_cache_free_bytes jit_cache_writable "},
    {"settings", AS_TEXT, " jit_cache_file_system "},
    {"settings", AS_PATH, " jit_cache "},
    {"settings", AS_VERSION, " kernel_module "},
};

static bool is_listed(const char *list, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = list; length && !strchr(name, ' ') && (at = strstr(at + 1, name));) {
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    }
    return false;
}

static const char *text_of(const struct row *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row->source, column);
    return text ? text : "";
}

static size_t alias_of(struct redaction *redaction, enum alias kind, const char *text, size_t size)
{
    struct map *aliases = &redaction->aliases[kind];
    uint64_t key = XXH3_64bits(text, size);
    if (!map_get(aliases, key))
        map_put(aliases, key, (void *)(aliases->count + 1));
    return (uintptr_t)map_get(aliases, key);
}

/* The length of its leading digits and dots. */
static size_t version_length(const char *text)
{
    return strspn(text, "0123456789.");
}

/* NVIDIA's and PyTorch's libraries, by their own names, with nothing after a version. */
static bool is_public_file(const char *name)
{
    static const char others[] =
        " libc10_cuda libc10 libtorch_cuda libtorch_cpu libtorch libtorch_cuda_linalg libc libm "
        "libz libdl librt libpthread libstdc++ libgcc_s libtensorflow_framework librmm "
        "libonnxruntime_providers_cuda xla_cuda_plugin ";
    size_t stem = stem_length(name);
    char *bare = must_copy(name, stem);
    bool is_public = (is_cuda_library(name) || is_listed(others, bare)) && name[stem] &&
                     !name[stem + 3 + version_length(name + stem + 3)];
    free(bare);
    return is_public;
}

static void add_path(struct redaction *redaction, struct text *text, const char *path)
{
    const char *name = basename(path);
    if (name != path)
        text_add(text, "/folder%zu/",
                 alias_of(redaction, ALIAS_FOLDER, path, (size_t)(name - path)));
    if (is_public_file(name))
        text_add(text, "%s", name);
    else if (*name)
        text_add(text, "file%zu", alias_of(redaction, ALIAS_FILE, name, strlen(name)));
}

static void add_card_id(struct redaction *redaction, struct text *text, const char *id, size_t size)
{
    text_add(text, "%032zu", alias_of(redaction, ALIAS_CARD, id, size));
}

static void bind_text(const struct row *row, int column, const struct text *text)
{
    sqlite3_bind_text(row->insertion, column + 1, text->characters, -1, SQLITE_TRANSIENT);
}

static void treat(struct redaction *redaction, const struct row *row, int column,
                  enum treatment treatment)
{
    struct text text = {0};
    if (sqlite3_column_type(row->source, column) == SQLITE_NULL)
        return;
    const char *value = text_of(row, column);
    switch (treatment) {
    case AS_NUMBER:
        sqlite3_bind_int64(row->insertion, column + 1, sqlite3_column_int64(row->source, column));
        return;
    case AS_TEXT:
        row_copy_column(row, column);
        return;
    case AS_PATH:
        add_path(redaction, &text, value);
        break;
    case AS_SYMBOL:
        text_add(&text, "%s", strncmp(value, "_Z", 2) == 0 ? "a C++ symbol" : value);
        break;
    case AS_PACKAGE:
        if (!is_public_file(basename(text_of(row, 0))) || !is_cuda_library(text_of(row, 0)) ||
            (strchr(value, ' ') && !strstr(value, " nvidia-") && !strstr(value, " cud") &&
             !strstr(value, " libcu")))
            return;
        text_add(&text, "%s", value);
        break;
    case AS_CARD_ID:
        add_card_id(redaction, &text, value, strlen(value));
        break;
    case AS_VERSION:
        text_add(&text, "%.*s", (int)version_length(value), value);
        break;
    }
    bind_text(row, column, &text);
}

/* card.UUID.TOPIC: each line keeps its leading numbers, and loses any process's name. */
static bool treat_card_news(struct redaction *redaction, const struct row *row)
{
    const char *id = text_of(row, 0) + strlen(CARD_KEY_PREFIX);
    const char *topic = strchr(id, '.');
    struct text text = {0};
    if (!topic || !is_listed(" xids ecc users ", topic + 1))
        return false;
    text_add(&text, CARD_KEY_PREFIX);
    add_card_id(redaction, &text, id, (size_t)(topic - id));
    text_add(&text, "%s", topic);
    bind_text(row, 0, &text);
    text = (struct text){0};
    for (const char *line = text_of(row, 1); *line;) {
        char *end;
        uint64_t first = strtoull(line, &end, 10);
        text_add(&text, "%" PRIu64 " %" PRIu64 "\n", first, (uint64_t)strtoull(end, NULL, 10));
        line += strcspn(line, "\n");
        line += *line != '\0';
    }
    bind_text(row, 1, &text);
    return true;
}

/* A name and a value are its last two columns, after any number that says whose they are. */
static bool treat_pair(struct redaction *redaction, const struct row *row)
{
    int name = sqlite3_column_count(row->source) - 2;
    if (strcmp(row->table, "meta") == 0 &&
        strncmp(text_of(row, name), CARD_KEY_PREFIX, strlen(CARD_KEY_PREFIX)) == 0)
        return treat_card_news(redaction, row);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (strcmp(keys[i].table, row->table) != 0 || !is_listed(keys[i].names, text_of(row, name)))
            continue;
        if (name)
            treat(redaction, row, 0, AS_NUMBER);
        sqlite3_bind_text(row->insertion, name + 1, text_of(row, name), -1, SQLITE_TRANSIENT);
        treat(redaction, row, name + 1, keys[i].treatment);
        return true;
    }
    return false;
}

bool redact_row(struct rewrite *rewrite, const struct row *row)
{
    struct redaction *redaction = (struct redaction *)rewrite;
    bool is_known = false;
    /* A job's own libraries, and the folders that it searched, say nothing about CUDA. */
    if (strcmp(row->table, "libraries") == 0 && !is_public_file(basename(text_of(row, 1))))
        return false;
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        if (strcmp(columns[i].table, row->table) != 0)
            continue;
        is_known = true;
        for (int column = 0; column < sqlite3_column_count(row->source); column++) {
            if (is_listed(columns[i].columns, sqlite3_column_name(row->source, column)))
                treat(redaction, row, column, columns[i].treatment);
        }
    }
    return is_known || treat_pair(redaction, row);
}
