#include "schema/trace.h"

#include <xxhash.h>

#include "base/prefix.h"
#include "schema/format.h"
#include "schema/query.h"
#include "schema/stack.h"

static int index_of(const char *const *names, int count, sqlite3_stmt *row, int column)
{
    const char *name = (const char *)sqlite3_column_text(row, column);
    for (int i = 0; name && i < count; i++) {
        if (strcmp(names[i], name) == 0)
            return i;
    }
    return -1;
}

static uint64_t constant_key(const char *type, int64_t value)
{
    return XXH3_64bits_withSeed(type, strlen(type), (uint64_t)value);
}

/* Each reader takes one row, and returns whether it made sense. */

static bool read_meta(struct trace *trace, sqlite3_stmt *row)
{
    ARRAY_PUSH(&trace->meta, (struct trace_fact){query_text(row, 0), query_text(row, 1)});
    return true;
}

static bool read_process(struct trace *trace, sqlite3_stmt *row)
{
    int64_t id = sqlite3_column_int64(row, 0);
    if (id != (int64_t)trace->processes.count + 1)
        return false;
    ARRAY_PUSH(&trace->processes, (struct trace_process){
                                      .id = id,
                                      .pid = sqlite3_column_int64(row, 1),
                                      .parent_pid = sqlite3_column_int64(row, 2),
                                      .program = query_text(row, 3),
                                      .call_count = sqlite3_column_int64(row, 4),
                                      .dropped = sqlite3_column_int64(row, 5),
                                      .block_count = sqlite3_column_int64(row, 6),
                                  });
    return true;
}

static bool read_fact(struct trace *trace, sqlite3_stmt *row)
{
    struct trace_process *process = trace_process(trace, sqlite3_column_int64(row, 0));
    if (!process)
        return false;
    ARRAY_PUSH(&process->facts, (struct trace_fact){query_text(row, 1), query_text(row, 2)});
    if (strcmp(ARRAY_LAST(&process->facts)->name, "cudnn_version") == 0)
        process->cudnn_version = sqlite3_column_int64(row, 2);
    return true;
}

static bool read_device(struct trace *trace, sqlite3_stmt *row)
{
    struct trace_process *process = trace_process(trace, sqlite3_column_int64(row, 0));
    if (!process)
        return false;
    ARRAY_PUSH(&process->devices, (struct trace_device){
                                      .ordinal = sqlite3_column_int64(row, 1),
                                      .name = query_text(row, 2),
                                      .sm = sqlite3_column_int64(row, 3),
                                      .memory = sqlite3_column_int64(row, 4),
                                      .uuid = query_text(row, 5),
                                  });
    return true;
}

static bool read_module(struct trace *trace, sqlite3_stmt *row)
{
    struct trace_process *process = trace_process(trace, sqlite3_column_int64(row, 0));
    uintptr_t payload = (uintptr_t)sqlite3_column_int64(row, 2);
    return process && payload &&
           map_put(&process->modules, (uint64_t)sqlite3_column_int64(row, 1), (void *)payload);
}

/* Callers come first, so there can be no cycle. */
static bool read_frame(struct trace *trace, sqlite3_stmt *row)
{
    struct trace_process *process = trace_process(trace, sqlite3_column_int64(row, 0));
    uint64_t id = (uint64_t)sqlite3_column_int64(row, 1);
    if (!process || map_get(&process->frames, id))
        return false;
    const struct trace_frame *caller = stack_find(process, (uint64_t)sqlite3_column_int64(row, 2));
    caller = caller && caller->depth + 1 < MAX_STACK_DEPTH ? caller : NULL;
    struct trace_frame *frame = must_alloc(1, sizeof *frame);
    *frame = (struct trace_frame){
        .id = id,
        .caller = caller,
        .depth = caller ? caller->depth + 1 : 0,
        .function = query_text(row, 3),
        .file = query_text(row, 4),
        .line = (uint32_t)sqlite3_column_int64(row, 5),
        .object = query_text(row, 6),
        .address = (uint64_t)sqlite3_column_int64(row, 7),
    };
    frame->is_native = frame->object[0];
    return map_put(&process->frames, id, frame);
}

static char *text_or_null(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? NULL : query_text(row, column);
}

static void free_error_output(struct trace_stderr *output)
{
    free(output->tail);
    free(output->exception);
    free(output->assertion);
}

static bool read_error_output(struct trace *trace, sqlite3_stmt *row)
{
    int64_t id = sqlite3_column_int64(row, 0);
    struct trace_process *process = trace_process(trace, id);
    if (id && !process)
        return false;
    struct trace_stderr *output = process ? &process->error_output : &trace->other_output;
    free_error_output(output);
    *output = (struct trace_stderr){query_text(row, 1), text_or_null(row, 2), text_or_null(row, 3)};
    return true;
}

static bool read_library(struct trace *trace, sqlite3_stmt *row)
{
    ARRAY_PUSH(&trace->libraries, (struct trace_library){
                                      .pid = sqlite3_column_int64(row, 0),
                                      .path = query_text(row, 1),
                                      .loaded = sqlite3_column_int(row, 2),
                                      .real_path = query_text(row, 3),
                                  });
    return true;
}

static bool read_function(struct trace *trace, sqlite3_stmt *row)
{
    uint64_t id = (uint64_t)sqlite3_column_int64(row, 0);
    const char *symbol = (const char *)sqlite3_column_text(row, 1);
    if (id >= TRACE_MAX_FUNCTIONS || !symbol || map_get(&trace->functions, id))
        return false;
    const struct api_function *found = api_find(symbol);
    int library = index_of(api_library_names, API_LIBRARY_COUNT, row, 3);
    struct trace_function *function = must_alloc(1, sizeof *function);
    function->name = query_text(row, 2);
    function->library = library < 0 ? API_LIBRARY_COUNT : (enum api_library)library;
    function->row = found ? found : &api_functions[API_UNLISTED];
    return map_put(&trace->functions, id, function);
}

static bool read_argument(struct trace *trace, sqlite3_stmt *row)
{
    struct trace_function *function =
        map_get(&trace->functions, (uint64_t)sqlite3_column_int64(row, 0));
    if (!function || function->argument_count == API_MAX_ARGUMENTS ||
        sqlite3_column_int64(row, 1) != function->argument_count)
        return false;
    int kind = index_of(api_kind_names, KIND_END, row, 3);
    function->arguments[function->argument_count++] = (struct trace_argument){
        .name = query_text(row, 2),
        .kind = kind < 0 ? KIND_BYTES : (enum api_kind)kind,
        .type = query_text(row, 4),
    };
    return true;
}

static bool read_constant(struct trace *trace, sqlite3_stmt *row)
{
    struct trace_constant *constant = must_alloc(1, sizeof *constant);
    constant->type = query_text(row, 0);
    constant->value = sqlite3_column_int64(row, 1);
    constant->name = query_text(row, 2);
    uint64_t key = constant_key(constant->type, constant->value);
    constant->next = map_get(&trace->constants, key);
    return map_put(&trace->constants, key, constant);
}

static const struct table {
    const char *name, *sql;
    bool (*read)(struct trace *trace, sqlite3_stmt *row);
    bool is_optional; /* the first recorders did not write it */
} tables[] = {
    {"meta", "SELECT name, value FROM meta", read_meta, false},
    {"processes",
     "SELECT id, pid, parent_pid, program, calls, dropped, blocks FROM processes ORDER BY id",
     read_process, false},
    {"environment", "SELECT process, name, value FROM environment", read_fact, false},
    {"devices", "SELECT process, ordinal, name, sm, memory, uuid FROM devices", read_device, false},
    {"modules", "SELECT process, id, payload FROM modules", read_module, false},
    {"frames",
     "SELECT process, id, caller, function, file, line, object, address FROM frames ORDER BY 1, 2",
     read_frame, true},
    {"error_output", "SELECT process, tail, exception, assertion FROM error_output",
     read_error_output, true},
    {"libraries", "SELECT pid, path, loaded, real_path FROM libraries ORDER BY rowid", read_library,
     false},
    {"functions", "SELECT id, symbol, name, library FROM functions", read_function, false},
    {"arguments", "SELECT function, position, name, kind, type FROM arguments ORDER BY 1, 2",
     read_argument, false},
    {"constants", "SELECT type, value, name FROM constants", read_constant, false},
};

struct table_reading {
    struct trace *trace;
    const struct table *table;
    size_t rows, bytes;
};

static bool read_row(void *context, sqlite3_stmt *row, struct error *error)
{
    struct table_reading *reading = context;
    const char *name = reading->table->name;
    if (++reading->rows > TRACE_MAX_ROWS)
        return fail(error, "%s is too large: its table %s passes the limit of %d rows",
                    reading->trace->path, name, TRACE_MAX_ROWS);
    for (int column = 0; column < sqlite3_column_count(row); column++) {
        if (sqlite3_column_type(row, column) != SQLITE_INTEGER)
            reading->bytes += (size_t)sqlite3_column_bytes(row, column);
    }
    if (reading->bytes > TRACE_MAX_TABLE_BYTES)
        return fail(error, "%s is too large: its table %s passes the limit of %d MiB",
                    reading->trace->path, name, TRACE_MAX_TABLE_BYTES >> 20);
    return reading->table->read(reading->trace, row) ||
           damaged(reading->trace, error, "row %zu of its table %s is wrong", reading->rows, name);
}

/* Puts each argument at its position in the row, and those that the row lacks after them. */
static void tie_to_row(struct trace_function *function)
{
    /* Recorded by name alone, by a build that had no row for it. */
    if (function->row->parameter_count && !function->argument_count)
        function->row = &api_functions[API_UNLISTED];
    const struct api_function *row = function->row;
    unsigned spare = row->argument_count;
    for (unsigned i = 0; i < function->argument_count; i++) {
        struct trace_argument *argument = &function->arguments[i];
        unsigned at = 0;
        while (at < row->argument_count && (strcmp(row->arguments[at].name, argument->name) != 0 ||
                                            row->arguments[at].kind != argument->kind))
            at++;
        argument->position = (uint8_t)(at < row->argument_count ? at : spare++);
    }
}

struct trace *trace_open(const char *path, struct error *error)
{
    struct trace *trace = must_alloc(1, sizeof *trace);
    trace->path = must_format("%s", path);
    trace->damage = must_alloc(1, sizeof *trace->damage);
    bool ok = query_open(trace, error);
    for (size_t i = 0; ok && i < COUNT_OF(tables); i++) {
        struct table_reading reading = {trace, &tables[i], 0, 0};
        if (!tables[i].is_optional || query_has_table(trace, tables[i].name))
            ok = query_each(trace, tables[i].sql, 0, read_row, &reading, error);
    }
    if (!ok) {
        trace_close(trace);
        return NULL;
    }
    MAP_EACH(entry, &trace->functions)
        tie_to_row(entry->value);
    trace->complete = trace_meta_number(trace, "complete");
    trace->emulated = trace_meta_number(trace, "emulated");
    trace->exact = trace_meta_number(trace, "exact");
    return trace;
}

static void free_facts(struct trace_fact *facts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(facts[i].name);
        free(facts[i].value);
    }
    free(facts);
}

static void free_function(void *value)
{
    struct trace_function *function = value;
    for (unsigned i = 0; i < function->argument_count; i++) {
        free(function->arguments[i].name);
        free(function->arguments[i].type);
    }
    free(function->name);
    free(function);
}

static void free_frame(void *value)
{
    struct trace_frame *frame = value;
    free(frame->function);
    free(frame->file);
    free(frame->object);
    free(frame);
}

static void free_constants(void *first)
{
    for (struct trace_constant *constant = first, *next; constant; constant = next) {
        next = constant->next;
        free(constant->type);
        free(constant->name);
        free(constant);
    }
}

void trace_close(struct trace *trace)
{
    ARRAY_EACH(process, &trace->processes) {
        ARRAY_EACH(device, &process->devices) {
            free(device->name);
            free(device->uuid);
        }
        free_facts(process->facts.items, process->facts.count);
        map_free(&process->modules, NULL);
        map_free(&process->frames, free_frame);
        free_error_output(&process->error_output);
        ARRAY_FREE(&process->devices);
        ARRAY_FREE(&process->events);
        ARRAY_FREE(&process->calls);
        free(process->program);
    }
    ARRAY_EACH(library, &trace->libraries) {
        free(library->path);
        free(library->real_path);
    }
    ARRAY_EACH(block, &trace->blocks)
        free(*block);
    free_facts(trace->meta.items, trace->meta.count);
    free_error_output(&trace->other_output);
    map_free(&trace->functions, free_function);
    map_free(&trace->constants, free_constants);
    ARRAY_FREE(&trace->processes);
    ARRAY_FREE(&trace->libraries);
    ARRAY_FREE(&trace->blocks);
    damage_free(trace->damage);
    sqlite3_close(trace->database);
    free(trace->path);
    free(trace);
}

static const char *find_fact(const struct trace_fact *facts, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(facts[i].name, name) == 0)
            return facts[i].value;
    }
    return NULL;
}

const char *trace_meta(const struct trace *trace, const char *name)
{
    return find_fact(trace->meta.items, trace->meta.count, name);
}

int64_t trace_meta_number(const struct trace *trace, const char *name)
{
    const char *value = trace_meta(trace, name);
    return value ? strtoll(value, NULL, 10) : 0;
}

int64_t trace_fact_number(const struct trace_process *process, const char *name, int64_t if_absent)
{
    const char *value = trace_fact(process, name);
    return value ? strtoll(value, NULL, 10) : if_absent;
}

const char *trace_fact(const struct trace_process *process, const char *name)
{
    return find_fact(process->facts.items, process->facts.count, name);
}

const char *trace_constant(const struct trace *trace, const char *type, int64_t value)
{
    const struct trace_constant *constant = map_get(&trace->constants, constant_key(type, value));
    while (constant && (constant->value != value || strcmp(constant->type, type) != 0))
        constant = constant->next;
    return constant ? constant->name : NULL;
}

struct trace_process *trace_process(const struct trace *trace, int64_t id)
{
    return id >= 1 && (uint64_t)id <= trace->processes.count ? &trace->processes.items[id - 1]
                                                             : NULL;
}

const struct trace_library *trace_loaded(const struct trace *trace,
                                         const struct trace_process *process, const char *prefix)
{
    const struct trace_library *inherited = NULL;
    ARRAY_EACH(library, &trace->libraries) {
        if (!library->loaded || !has_prefix(basename(library->path), prefix))
            continue;
        if (!process || library->pid == process->pid)
            return library;
        /* A forked child has its parent's libraries without loading them. */
        if (library->pid == process->parent_pid && trace_fact(process, "forked"))
            inherited = library;
    }
    return inherited;
}
