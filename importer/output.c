#include "importer/output.h"

#include <inttypes.h>

enum {
    BLOCK_BYTES = 64 << 10,
    COMMIT_BYTES = 8 << 20,
    MAX_REMEMBERED = 1 << 18,
    MAX_MESSAGE_BYTES = 1024,
    HANDLE_STEP = 0x10,
    FIRST_HANDLE = 0x1000,
};

static uint8_t *make_room(byte_array *array, size_t size)
{
    if (array->capacity - array->count < size) {
        array->capacity = array->count + size + array->capacity / 2;
        array->items = must_realloc(array->items, array->capacity, 1);
    }
    return array->items + array->count;
}

static void write_block(struct output *output, struct log_process *process)
{
    struct error error;
    if (process->block.count)
        writer_add_block(output->writer, process->id, process->block.items, process->block.count);
    output->uncommitted += process->block.count;
    process->block.count = 0;
    /* The writer holds what is not committed in memory, and keeps a failure for the end. */
    if (output->uncommitted > COMMIT_BYTES && writer_commit(output->writer, &error))
        output->uncommitted = 0;
}

static void add_record(byte_array *block, unsigned type, const uint64_t *numbers, size_t count,
                       const byte_array *arguments)
{
    uint8_t *start =
        make_room(block, RECORD_HEADER_BYTES + count * RECORD_MAX_NUMBER_BYTES + arguments->count);
    uint8_t *at = start + RECORD_HEADER_BYTES;
    for (size_t i = 0; i < count; i++)
        at = put_number(at, numbers[i]);
    if (arguments->count)
        at = mempcpy(at, arguments->items, arguments->count);
    uint32_t header = record_header(type, (size_t)(at - start) - RECORD_HEADER_BYTES);
    memcpy(start, &header, sizeof header);
    block->count += (size_t)(at - start);
}

static void note_failure(struct output *output, const struct log_call *call)
{
    output->summary->failures++;
    for (unsigned i = 0; i < api_constant_count && !call->process->has_failure; i++) {
        const struct api_constant *constant = &api_constants[i];
        if (constant->value != call->status ||
            strcmp(constant->type, status_type_of(call->process)) != 0)
            continue;
        writer_add_failure(output->writer, call->process->id, (int64_t)call->number,
                           call->row->symbol, constant->name, NULL);
        call->process->has_failure = true;
    }
}

static void write_call(struct output *output, struct log_call *call)
{
    if (!call->row)
        return;
    int message = call->row->role_positions[ROLE_MESSAGE];
    if (call->message && message >= 0)
        log_call_bytes(call, (unsigned)message, call->message, strlen(call->message));
    if (call->status)
        note_failure(output, call);
    uint64_t entry[] = {(uint64_t)(call->row - api_functions),
                        call->number,
                        0,
                        call->flags,
                        call->thread,
                        call->time};
    uint64_t exit[] = {(uint64_t)call->status, call->number, call->time};
    add_record(&call->process->block, RECORD_ENTER, entry, COUNT_OF(entry), &call->inputs);
    add_record(&call->process->block, RECORD_EXIT, exit, COUNT_OF(exit), &call->outputs);
    if (call->process->block.count >= BLOCK_BYTES)
        write_block(output, call->process);
    free(call->message);
    ARRAY_FREE(&call->inputs);
    ARRAY_FREE(&call->outputs);
    call->row = NULL;
}

bool output_enter(struct output *output, const struct entry *entry)
{
    struct log_process *process = map_get(&output->processes, (uint64_t)entry->pid);
    if (!process && output->processes.count == MAX_PROCESSES) {
        output_gap(output, entry->line,
                   "the log has more than %d processes, so this entry is left out", MAX_PROCESSES);
        return false;
    }
    if (!process) {
        process = must_alloc(1, sizeof *process);
        process->id = (int64_t)(output->used.process + output->processes.count) + 1;
        map_put(&output->processes, (uint64_t)entry->pid, process);
        writer_add_process(output->writer, process->id, entry->pid, 0, "from the log");
        writer_add_fact(output->writer, process->id, IMPORTED_FROM, "1");
    }
    if (entry->version && !process->version) {
        char version[32];
        snprintf(version, sizeof version, "%" PRId64, process->version = entry->version);
        writer_add_fact(output->writer, process->id, "cudnn_version", version);
    }
    if (!output->first_microseconds)
        output->first_microseconds = entry->microseconds;
    output->process = process;
    output->thread = (uint64_t)entry->thread;
    output->line = entry->line;
    if (entry->microseconds >= output->first_microseconds)
        output->time = (uint64_t)(entry->microseconds - output->first_microseconds) * 1000;
    return true;
}

void output_finish(struct output *output)
{
    for (uint64_t i = 1; i <= HELD_CALLS; i++)
        write_call(output, &output->held[(output->call_count + i) % HELD_CALLS]);
    MAP_EACH(entry, &output->processes) {
        struct log_process *process = entry->value;
        write_block(output, process);
        ARRAY_FREE(&process->block);
        ARRAY_FREE(&process->buffers);
    }
    map_free(&output->processes, free);
    map_free(&output->made, NULL);
    map_free(&output->payloads, NULL);
}

struct log_call *output_call(struct output *output, const struct api_function *row, unsigned flags)
{
    struct log_call *call = &output->held[++output->call_count % HELD_CALLS];
    write_call(output, call);
    *call = (struct log_call){.row = row,
                              .process = output->process,
                              .number = output->used.call + output->call_count,
                              .thread = output->thread,
                              .time = output->time,
                              .flags = flags};
    if (flags & CALL_STAND_IN)
        output->summary->stand_ins++;
    else
        output->summary->calls++;
    return call;
}

struct log_call *output_stand_in(struct output *output, const char *symbol, const uint64_t *words)
{
    struct log_call *call = output_call(output, api_find(symbol), CALL_STAND_IN);
    for (unsigned i = 0; i < call->row->parameter_count; i++) {
        if (call->row->arguments[i].link != LINK_TYPED)
            log_call_number(call, i, words[i]);
    }
    return call;
}

struct log_call *output_latest(struct output *output, const struct api_function *row)
{
    for (uint64_t i = 0; i < HELD_CALLS && i < output->call_count; i++) {
        struct log_call *call = &output->held[(output->call_count - i) % HELD_CALLS];
        if (call->row == row && call->process == output->process &&
            call->thread == output->thread && !(call->flags & CALL_STAND_IN))
            return call;
    }
    return NULL;
}

static byte_array *side_of(struct log_call *call, unsigned position)
{
    const struct api_argument *argument = &call->row->arguments[position];
    return argument->is_output || argument->role == ROLE_MESSAGE ? &call->outputs : &call->inputs;
}

void log_call_number(struct log_call *call, unsigned position, uint64_t number)
{
    byte_array *side = side_of(call, position);
    uint8_t *at = make_room(side, (size_t)8 * RECORD_MAX_NUMBER_BYTES);
    side->count += (size_t)(put_number_argument(at, position, number) - at);
}

void log_call_bytes(struct log_call *call, unsigned position, const void *bytes, size_t size)
{
    byte_array *side = side_of(call, position);
    uint8_t *at = make_room(side, (size_t)2 * RECORD_MAX_NUMBER_BYTES + size);
    side->count += (size_t)(put_bytes_argument(at, position, bytes, size) - at);
}

bool log_call_set_status(struct log_call *call, const char *name)
{
    if (call->row->flags & API_VALUE ||
        !constant_named(status_type_of(call->process), name, &call->status))
        return false;
    call->flags &= ~(unsigned)CALL_NO_STATUS;
    return true;
}

uint64_t output_new_handle(struct output *output)
{
    return FIRST_HANDLE + output->handle_count++ * HANDLE_STEP;
}

uint64_t output_cudnn_handle(struct output *output)
{
    if (!output->process->handle) {
        output->process->handle = output_new_handle(output);
        output_stand_in(output, "cudnnCreate", &output->process->handle);
    }
    return output->process->handle;
}

uint64_t output_recall(struct output *output, uint64_t key)
{
    return (uintptr_t)map_get(&output->made, key * MAX_PROCESSES + (uint64_t)output->process->id);
}

void output_remember(struct output *output, uint64_t key, uint64_t handle)
{
    if (output->made.count == MAX_REMEMBERED)
        map_free(&output->made, NULL);
    map_put(&output->made, key * MAX_PROCESSES + (uint64_t)output->process->id, (void *)handle);
}

static char *at_line(uint64_t line, const char *format, va_list arguments)
{
    char what[MAX_MESSAGE_BYTES];
    vsnprintf(what, sizeof what, format, arguments);
    return must_format("line %" PRIu64 ": %s", line, what);
}

void output_gap(struct output *output, uint64_t line, const char *format, ...)
{
    struct import_summary *summary = output->summary;
    if (summary->gap_count++ >= IMPORT_LISTED_GAPS)
        return;
    va_list arguments;
    va_start(arguments, format);
    summary->gaps[summary->gap_count - 1] = at_line(line, format, arguments);
    va_end(arguments);
}

void output_loose_failure(struct output *output, uint64_t line, const char *format, ...)
{
    output->summary->failures++;
    if (output->has_loose_failure)
        return;
    va_list arguments;
    va_start(arguments, format);
    char *text = at_line(line, format, arguments);
    va_end(arguments);
    writer_set_text(output->writer, IMPORTED_FAILURE, text);
    output->has_loose_failure = true;
    free(text);
}

void output_name_format(struct output *output, const char *name)
{
    struct text *formats = &output->summary->formats;
    if (!strstr(formats->characters, name))
        text_add(formats, "%s%s", formats->length ? " and " : "", name);
}
