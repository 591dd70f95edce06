/* Allocations, copies and fills. Each buffer is allocated alone, so a checker knows its bounds. */
#include <inttypes.h>

#include "replayer/reproducer/program.h"
#include "schema/imported.h"

enum {
    MAX_FAILED_COPY_BYTES = 1 << 30 /* of host memory, for a copy that was refused */
};

static uint64_t allocate(struct program *program, const struct call *call, uint64_t card,
                         uint64_t address, uint64_t size)
{
    program_use_card(program, card);
    uint64_t number = program_place(program, address, size);
    statement(program, call, "allocate(&buffer_%" PRIu64 ", %" PRIu64 ", 0x%" PRIx64 ")", number,
              size, address);
    return number;
}

/* A log gives no buffer's bounds or lifetime, and may name one before its stand-in is allocated. */
bool program_provide_arena(struct program *program, uint64_t card, uint64_t address)
{
    const struct replay *replay = program->device.replay;
    const struct range *arena = ranges_at(
        process_is_imported(replay->process) ? &replay->footprint : &replay->arenas, address);
    const struct range *placed = ranges_at(&program->buffers, address);
    if (arena && !(placed && map_get(&program->placed_arenas, placed->word)))
        map_put(&program->placed_arenas, allocate(program, NULL, card, arena->base, arena->size),
                program);
    return arena;
}

void program_allocate(struct device *device, struct origin origin, uint64_t address, uint64_t size,
                      bool host_visible)
{
    struct program *program = program_of(device);
    source_introduce(program, origin.call);
    if ((origin.call->row->flags & API_MAPPED || process_is_imported(origin.call->process)) &&
        program_provide_arena(program, origin.card, address))
        return;
    if (host_visible)
        source_comment(program, "In the job, this was pinned or managed memory.");
    uint64_t number = allocate(program, origin.call, origin.card, address, size);
    if (host_visible)
        map_put(&program->host_visible, number, program);
}

void program_release(struct device *device, struct origin origin, uint64_t address, uint64_t size)
{
    (void)size;
    struct program *program = program_of(device);
    const struct range *buffer = ranges_at(&program->buffers, address);
    if (buffer && map_get(&program->placed_arenas, buffer->word))
        return;
    source_introduce(program, origin.call);
    program_use_card(program, origin.card);
    statement(program, origin.call, "DRIVER(cuMemFree)(WORD(%s))",
              program_pointer(program, address).text);
}

static void find_variable(struct program *program, const char *target, uint64_t module,
                          const char *name, uint64_t recorded)
{
    statement_begin(program, NULL);
    statement_add(program, "find_variable(&%s, module_%" PRIu64 ", ", target, module);
    statement_add_string(program, name, strlen(name));
    statement_add(program, ", 0x%" PRIx64 ")", recorded);
    statement_end(program);
}

void program_locate(struct device *device, struct origin origin,
                    const struct located_variable *variable)
{
    struct program *program = program_of(device);
    source_introduce(program, origin.call);
    program_use_card(program, origin.card);
    uint64_t module = program_module(program, origin.call, variable->module);
    if (!module)
        return;
    uint64_t size = range_is_plausible(variable->address, variable->size) ? variable->size : 1;
    uint64_t number = program_place(program, variable->address, size);
    find_variable(program, expression_of("buffer_%" PRIu64, number).text, module, variable->name,
                  variable->address);
}

/* Its text is empty if the variable's code is not in the trace. */
static struct expression pointer_to(struct program *program, const struct call *call,
                                    struct place place)
{
    if (!place.variable)
        return program_pointer(program, place.address);
    uint64_t module = program_module(program, call, place.module);
    if (!module)
        return (struct expression){""};
    struct expression name = expression_of("variable_%" PRIu64, ++program->serial);
    source_declare(program, "void *%s", name.text);
    find_variable(program, name.text, module, place.variable, 0);
    return place.address ? expression_of("AT(%s, %" PRIu64 ")", name.text, place.address) : name;
}

static struct expression saved_bytes(struct saved saved, uint64_t size, uint64_t address)
{
    if (saved.period < size)
        return expression_of("repeated(%" PRIu64 ", %" PRIu64 ", %" PRIu64 ")", saved.offset,
                             saved.period, size);
    if (!saved.has_pointers)
        return expression_of("saved(%" PRIu64 ")", saved.offset);
    return expression_of("saved_with_pointers(%" PRIu64 ", %" PRIu64 ", %" PRIu64 ")", saved.offset,
                         size, (0 - address) % sizeof(uint64_t));
}

static bool is_host_visible(const struct program *program, struct place place)
{
    const struct range *buffer =
        place.variable ? NULL : ranges_at(&program->buffers, place.address);
    return buffer && map_get(&program->host_visible, buffer->word);
}

/* `function` is one of support.h's. */
static void transfer(struct program *program, const struct call *call, const char *function,
                     struct expression to, struct expression from, struct lines lines,
                     const char *stream)
{
    if (lines.count == 1)
        statement(program, call, "%s(%s, %s, %" PRIu64 ", %s)", function, to.text, from.text,
                  lines.width, stream);
    else
        statement(program, call,
                  "by_lines(%s, %s, %" PRIu64 ", %s, %" PRIu64 ", %" PRIu64 ", %" PRIu64 ", %s)",
                  function, to.text, lines.to_pitch, from.text, lines.from_pitch, lines.width,
                  lines.count, stream);
}

static void upload(struct program *program, const struct call *call, const struct copy *copy,
                   struct expression to, const char *stream)
{
    struct lines lines = copy->lines;
    uint64_t size = lines.bytes_before + lines.count * lines.width + lines.bytes_after;
    bool is_async = call->row->flags & API_ASYNC;
    const char *function = is_async ? "upload_async" : "upload";
    lines.from_pitch = lines.width;
    /* A copy's layers come one by one, and share its payload. */
    uint64_t start = copy->to.address - lines.bytes_before;
    if (!lines.bytes_before)
        program->has_upload =
            data_save_payload(program, copy->payload, size, start, &program->upload);
    if (program->has_upload) {
        struct expression from = saved_bytes(program->upload, size, start);
        if (lines.bytes_before)
            from = expression_of("AT(%s, %" PRIu64 ")", from.text, lines.bytes_before);
        transfer(program, call, function, to, from, lines, stream);
    } else if (call_failed(call) && size <= MAX_FAILED_COPY_BYTES) {
        transfer(program, call, function, to, expression_of("room(%" PRIu64 ")", size), lines,
                 stream);
    } else if (!is_async || !program->device.replay->failure.device_error) {
        /* After a fault no stream goes on, so an unsaved asynchronous copy was never made. */
        source_omit(program, call, "the bytes that it sent are not in the trace");
    }
}

void program_copy(struct device *device, struct origin origin, const struct copy *copy)
{
    struct program *program = program_of(device);
    const struct call *call = origin.call;
    /* Nobody reads the result here; what matters is that the job waited for it. */
    if (copy->lines.flaw ||
        (!copy->to.on_device && call->row->flags & API_ASYNC && !call_failed(call)))
        return;
    source_introduce(program, call);
    struct expression stream = program_stream(program, origin);
    bool from_host = !copy->from.on_device ||
                     (copy->to.on_device && copy->payload && is_host_visible(program, copy->from));
    struct expression to =
        copy->to.on_device ? pointer_to(program, call, copy->to) : expression_of("NULL");
    struct expression from =
        from_host ? expression_of("NULL") : pointer_to(program, call, copy->from);
    if (!to.text[0] || !from.text[0])
        return;
    if (from_host)
        upload(program, call, copy, to, stream.text);
    else if (copy->to.on_device)
        transfer(program, call, "copy", to, from, copy->lines, stream.text);
    else
        statement(program, call, "download(%s, %" PRIu64 ", %s)", from.text,
                  lines_extent(&copy->lines, copy->lines.from_pitch), stream.text);
    program->last_work = call->number;
}

void program_fill(struct device *device, struct origin origin, const struct fill *fill)
{
    struct program *program = program_of(device);
    source_introduce(program, origin.call);
    struct expression stream = program_stream(program, origin);
    unsigned bits = fill->width == 1 ? 8 : fill->width == 2 ? 16 : 32;
    statement(program, origin.call,
              "DRIVER(cuMemsetD%uAsync)(WORD(%s), 0x%" PRIx32 ", %" PRIu64 ", %s)", bits,
              program_pointer(program, fill->address).text, fill->value & UINT32_MAX >> (32 - bits),
              fill->count, stream.text);
    program->last_work = origin.call->number;
}

/* What the program has itself computed is not restored, which would only make it larger. */
void program_restore(struct device *device, const struct snapshot *snapshot)
{
    struct program *program = program_of(device);
    struct saved saved;
    if (!snapshot->is_input && program->last_work && !program->has_lost_track)
        return;
    if (!data_save_payload(program, snapshot->payload, snapshot->size, snapshot->address, &saved)) {
        report_unchecked(device->replay->report, NULL,
                         "some of the job's memory is not in the trace");
        return;
    }
    source_comment(program, "Memory as it was at call %" PRIu64 ".", snapshot->call);
    statement(program, NULL, "restore(%s, %s, %" PRIu64 ")",
              program_pointer(program, snapshot->address).text,
              saved_bytes(saved, snapshot->size, snapshot->address).text, snapshot->size);
}
