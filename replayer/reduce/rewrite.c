#include "replayer/reduce/rewrite.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "schema/payload.h"
#include "schema/query.h"

enum {
    BLOCK_BYTES = 1 << 20,
    COMMIT_BYTES = 32 << 20, /* the writer holds what is not committed in memory */
    MAX_BODY_BYTES = (1 << 24) - 1,
};

static bool read_number(void *number, sqlite3_stmt *row, struct error *error)
{
    (void)error;
    *(uint64_t *)number = (uint64_t)sqlite3_column_int64(row, 0);
    return true;
}

void rewrite_open(struct rewrite *rewrite, const struct trace *trace, const char *path,
                  const struct rewrite_rules *rules)
{
    static const struct rewrite_rules as_they_are;
    rules = rules ? rules : &as_they_are;
    *rewrite = (struct rewrite){.trace = trace, .rules = rules, .path = must_format("%s", path)};
    unlink(path);
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || close(file) != 0)
        fail(&rewrite->error, "cannot write %s: %s", path, strerror(errno));
    else if (query_each(trace, "SELECT max(id) FROM payloads", 0, read_number,
                        &rewrite->last_payload, &rewrite->error))
        rewrite->writer = writer_create(path, &rewrite->error);
    /* A record may name a later payload that never arrived. */
    rewrite->last_payload = (rewrite->last_payload & (UINT64_MAX >> 2)) + UINT32_MAX;
    rewrite->failed = !rewrite->writer;
    ARRAY_EACH(process, &trace->processes) {
        if (!rewrite->failed)
            writer_add_process(rewrite->writer, process->id, process->pid, process->parent_pid,
                               rules->drops_programs ? "" : process->program);
    }
}

static void count_bytes(struct rewrite *rewrite, size_t size)
{
    rewrite->uncommitted_bytes += size;
    if (rewrite->uncommitted_bytes < COMMIT_BYTES || rewrite->failed)
        return;
    rewrite->uncommitted_bytes = 0;
    rewrite->failed = !writer_commit(rewrite->writer, &rewrite->error);
}

struct storing {
    struct rewrite *rewrite;
    ARRAY(int64_t) chunks;
};

static void store_chunk(void *context, uint64_t offset, const uint8_t *bytes, size_t size)
{
    (void)offset;
    struct storing *storing = context;
    ARRAY_PUSH(&storing->chunks, writer_add_chunk(storing->rewrite->writer, bytes, size));
    count_bytes(storing->rewrite, size);
}

static void finish_payload(struct storing *storing, uint64_t payload, uint64_t size)
{
    if (!storing->rewrite->failed && size)
        writer_add_payload(storing->rewrite->writer, (int64_t)payload, (int64_t)size,
                           storing->chunks.items, storing->chunks.count);
    ARRAY_FREE(&storing->chunks);
}

static void copy_payload(struct rewrite *rewrite, uint64_t payload)
{
    if (rewrite->failed || !payload || map_get(&rewrite->payloads, payload) ||
        (rewrite->rules->takes_payload && !rewrite->rules->takes_payload(rewrite, payload)))
        return;
    map_put(&rewrite->payloads, payload, rewrite);
    struct storing storing = {rewrite, {0}};
    uint64_t size = payload_size(rewrite->trace, payload);
    rewrite->failed |= payload_visit(rewrite->trace, payload, size, store_chunk, &storing,
                                     &rewrite->error) == PAYLOAD_DAMAGED;
    finish_payload(&storing, payload, size);
}

uint64_t rewrite_new_payload(struct rewrite *rewrite, uint64_t size, payload_source source,
                             void *context)
{
    struct storing storing = {rewrite, {0}};
    uint8_t *bytes = must_alloc(size < CHUNK_BYTES ? size : CHUNK_BYTES, 1);
    for (uint64_t at = 0; at < size && !rewrite->failed; at += CHUNK_BYTES) {
        size_t part = size - at < CHUNK_BYTES ? size - at : CHUNK_BYTES;
        if (source(context, at, bytes, part))
            store_chunk(&storing, at, bytes, part);
        else
            rewrite->failed = !fail(&rewrite->error, "cannot read a temporary file");
    }
    free(bytes);
    finish_payload(&storing, ++rewrite->last_payload, size);
    map_put(&rewrite->payloads, rewrite->last_payload, rewrite);
    return rewrite->last_payload;
}

static uint8_t *make_room(struct rewrite *rewrite, size_t size)
{
    if (rewrite->block.capacity - rewrite->block.count < size) {
        rewrite->block.capacity = 2 * (rewrite->block.count + size);
        rewrite->block.items = must_realloc(rewrite->block.items, rewrite->block.capacity, 1);
    }
    return rewrite->block.items + rewrite->block.count;
}

static void add_number(struct rewrite *rewrite, uint64_t number)
{
    uint8_t *at = make_room(rewrite, RECORD_MAX_NUMBER_BYTES);
    rewrite->block.count += (size_t)(put_number(at, number) - at);
}

static void add_bytes(struct rewrite *rewrite, const void *bytes, size_t size)
{
    if (size)
        memcpy(make_room(rewrite, size), bytes, size);
    rewrite->block.count += size;
}

static void flush_block(struct rewrite *rewrite)
{
    if (rewrite->block.count && !rewrite->failed)
        writer_add_block(rewrite->writer, rewrite->process->id, rewrite->block.items,
                         rewrite->block.count);
    count_bytes(rewrite, rewrite->block.count);
    rewrite->block.count = 0;
}

/* Gives the record's start. */
static size_t begin_record(struct rewrite *rewrite)
{
    if (rewrite->block.count >= BLOCK_BYTES)
        flush_block(rewrite);
    add_bytes(rewrite, &(uint32_t){0}, RECORD_HEADER_BYTES);
    return rewrite->block.count - RECORD_HEADER_BYTES;
}

static void end_record(struct rewrite *rewrite, unsigned type, size_t start)
{
    size_t size = rewrite->block.count - start - RECORD_HEADER_BYTES;
    uint32_t header = record_header(type, size);
    memcpy(rewrite->block.items + start, &header, sizeof header);
    if (size > MAX_BODY_BYTES)
        rewrite->failed = !damaged(rewrite->trace, &rewrite->error, "a record is too long");
}

void rewrite_numbers(struct rewrite *rewrite, enum record_type type, const uint64_t *numbers,
                     size_t count)
{
    size_t start = begin_record(rewrite);
    for (size_t i = 0; i < count; i++)
        add_number(rewrite, numbers[i]);
    end_record(rewrite, type, start);
}

/* Gives the stack's id in the new trace. */
static uint64_t keep_stack(struct rewrite *rewrite, uint64_t stack)
{
    const struct trace_frame *frame =
        rewrite->rules->drops_stacks ? NULL : stack_find(rewrite->process, stack);
    if (!frame)
        return 0;
    for (; frame && !rewrite->failed && !map_get(&rewrite->frames, frame->id);
         frame = frame->caller) {
        struct frame_row row = {.id = (int64_t)frame->id,
                                .caller = frame->caller ? (int64_t)frame->caller->id : 0,
                                .object = frame->is_native ? "?" : NULL};
        if (!rewrite->rules->blanks_frames)
            row = (struct frame_row){
                row.id,          row.caller,  frame->line,  (int64_t)frame->address,
                frame->function, frame->file, frame->object};
        map_put(&rewrite->frames, frame->id, rewrite);
        writer_add_frame(rewrite->writer, rewrite->process->id, &row);
    }
    return stack;
}

static void add_argument(struct rewrite *rewrite, const struct api_function *row, unsigned position,
                         const struct value *value)
{
    add_number(rewrite, position << 1 | (value->bytes != NULL));
    add_number(rewrite, value->bytes ? value->size : value->word);
    if (value->bytes)
        add_bytes(rewrite, value->bytes, value->size);
    else if (row->arguments[position].kind == KIND_PAYLOAD)
        copy_payload(rewrite, value->word);
    else if (row->arguments[position].role == ROLE_MODULE_ID)
        map_put(&rewrite->modules, value->word, rewrite);
}

/* The new trace describes its calls by this build's rows, so an argument that they lack is lost. */
static void copy_arguments(struct rewrite *rewrite, const struct call *call, struct cursor body)
{
    while (cursor_size(body)) {
        uint64_t key = take_number(&body);
        struct cursor bytes = key & 1 ? take_bytes(&body) : (struct cursor){0};
        struct value value = {true, (uint32_t)cursor_size(bytes), key & 1 ? 0 : take_number(&body),
                              bytes.at};
        unsigned position = call->function->arguments[key >> 1].position;
        if (position < call->row->argument_count &&
            (!rewrite->rules->edit_argument ||
             rewrite->rules->edit_argument(rewrite, call, &call->row->arguments[position], &value)))
            add_argument(rewrite, call->row, position, &value);
    }
}

static void copy_call(struct rewrite *rewrite, const struct trace_event *event)
{
    enum {
        ENTRY_NUMBERS = 6,
        EXIT_NUMBERS = 3
    };
    struct call call;
    struct cursor body = event_body(event);
    bool is_entry = event->type == RECORD_ENTER;
    call_decode(rewrite->trace, rewrite->process, event->call, &call);
    size_t start = begin_record(rewrite);
    for (int i = 0; i < (is_entry ? ENTRY_NUMBERS : EXIT_NUMBERS); i++) {
        uint64_t number = take_number(&body);
        add_number(rewrite, is_entry && !i ? (uint64_t)(call.row - api_functions) : number);
    }
    const char *name = call.function->name;
    if (is_entry && call.row == &api_functions[API_UNLISTED] && *name)
        add_argument(rewrite, call.row, (unsigned)call.row->role_positions[ROLE_NAME],
                     &(struct value){true, (uint32_t)strlen(name), 0, (const uint8_t *)name});
    copy_arguments(rewrite, &call, body);
    end_record(rewrite, event->type, start);
    map_put(&rewrite->calls, call.number, rewrite);
    if (is_entry && keep_stack(rewrite, call.span.stack))
        rewrite_numbers(rewrite, RECORD_STACK, (uint64_t[]){call.number, call.span.stack}, 2);
}

struct saved_variable saved_variable_of(const struct trace_event *event)
{
    struct cursor body = event_body(event);
    struct saved_variable variable = {.call = take_number(&body)};
    variable.module = take_number(&body);
    variable.size = take_number(&body);
    variable.payload = take_number(&body);
    variable.name = take_bytes(&body);
    return variable;
}

void rewrite_variable(struct rewrite *rewrite, struct saved_variable variable)
{
    uint64_t numbers[] = {variable.call, variable.module, variable.size, variable.payload,
                          cursor_size(variable.name)};
    copy_payload(rewrite, variable.payload);
    map_put(&rewrite->modules, variable.module, rewrite);
    size_t start = begin_record(rewrite);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        add_number(rewrite, numbers[i]);
    add_bytes(rewrite, variable.name.at, cursor_size(variable.name));
    end_record(rewrite, RECORD_VARIABLE, start);
}

/* `moment` is an enum memory_moment. */
static void copy_snapshot(struct rewrite *rewrite, struct snapshot snapshot, uint64_t moment)
{
    uint64_t numbers[] = {snapshot.call, moment, snapshot.address, snapshot.size, snapshot.payload};
    copy_payload(rewrite, snapshot.payload);
    rewrite_numbers(rewrite, RECORD_MEMORY, numbers, COUNT_OF(numbers));
}

void rewrite_input(struct rewrite *rewrite, struct snapshot snapshot)
{
    copy_snapshot(rewrite, snapshot, MEMORY_BEFORE_CALL);
}

static void copy_tensor(struct rewrite *rewrite, const struct trace_event *event)
{
    struct cursor body = event_body(event);
    uint64_t numbers[3];
    size_t count = event->type == RECORD_TENSOR ? 3 : 2;
    for (size_t i = 0; i < count; i++)
        numbers[i] = take_number(&body);
    if (event->type != RECORD_TENSOR_SIZE)
        numbers[count - 1] = keep_stack(rewrite, numbers[count - 1]);
    rewrite_numbers(rewrite, event->type, numbers, count);
}

void rewrite_event(struct rewrite *rewrite, const struct trace_event *event)
{
    struct operator_call call;
    struct cursor body = event_body(event);
    if (event->type == RECORD_ENTER || event->type == RECORD_EXIT) {
        copy_call(rewrite, event);
    } else if (event->type == RECORD_MEMORY) {
        take_number(&body);
        copy_snapshot(rewrite, snapshot_of(event), take_number(&body));
    } else if (event->type == RECORD_VARIABLE) {
        rewrite_variable(rewrite, saved_variable_of(event));
    } else if (event->type >= RECORD_TENSOR && event->type <= RECORD_TENSOR_FREED) {
        copy_tensor(rewrite, event);
    } else {
        bool is_operator = event->type == RECORD_OPERATOR && operator_decode(body, &call);
        for (size_t i = 0; is_operator && i < call.count; i++)
            copy_payload(rewrite, call.tensors[i].payload);
        size_t start = begin_record(rewrite);
        add_bytes(rewrite, event->body, event->size);
        end_record(rewrite, event->type, start);
    }
}

static bool copy_excerpt(void *context, sqlite3_stmt *row, struct error *error)
{
    (void)error;
    struct rewrite *rewrite = context;
    copy_payload(rewrite, (uint64_t)sqlite3_column_int64(row, 1));
    writer_add_excerpt(rewrite->writer, sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1));
    return !rewrite->failed;
}

static bool read_from(void *image, uint64_t offset, uint8_t *bytes, size_t size)
{
    memcpy(bytes, (const uint8_t *)image + offset, size);
    return true;
}

/* Gives its payload, or 0. */
static uint64_t copy_image(struct rewrite *rewrite, uint64_t module)
{
    uint64_t payload = (uintptr_t)map_get(&rewrite->process->modules, module);
    if (!rewrite->rules->edit_image) {
        copy_payload(rewrite, payload);
        rewrite->failed |=
            query_has_table(rewrite->trace, "excerpts") &&
            !query_each(rewrite->trace, "SELECT image, payload FROM excerpts WHERE image = ?",
                        (int64_t)payload, copy_excerpt, rewrite, &rewrite->error);
        return payload;
    }
    uint8_t *image;
    size_t size;
    rewrite->failed |= payload_read_module(rewrite->trace, rewrite->process, module, &image, &size,
                                           &rewrite->error) == PAYLOAD_DAMAGED;
    image = image ? rewrite->rules->edit_image(rewrite, image, &size) : NULL;
    payload = image ? rewrite_new_payload(rewrite, size, read_from, image) : 0;
    free(image);
    return payload;
}

void rewrite_process(struct rewrite *rewrite, const struct trace_process *process)
{
    flush_block(rewrite);
    MAP_EACH(entry, &rewrite->modules) {
        uint64_t payload = rewrite->failed ? 0 : copy_image(rewrite, entry->key);
        if (payload)
            writer_add_module(rewrite->writer, rewrite->process->id, (int64_t)entry->key,
                              (int64_t)payload);
    }
    map_free(&rewrite->modules, NULL);
    map_free(&rewrite->frames, NULL);
    rewrite->process = process;
}

bool rewrite_close(struct rewrite *rewrite, const struct trace_fact *marks, size_t mark_count,
                   struct error *error)
{
    rewrite_process(rewrite, NULL);
    bool ok = !rewrite->failed && writer_commit(rewrite->writer, &rewrite->error);
    if (rewrite->writer)
        writer_close(rewrite->writer);
    ok = ok && rewrite_tables(rewrite, marks, mark_count);
    if (!ok)
        *error = rewrite->error;
    map_free(&rewrite->payloads, NULL);
    map_free(&rewrite->calls, NULL);
    ARRAY_FREE(&rewrite->block);
    free(rewrite->path);
    return ok;
}
