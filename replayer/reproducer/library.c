/* Writes a cuDNN or cuBLAS call from its row, with the arguments that a replay would pass. */
#include <inttypes.h>
#include <math.h>

#include "replayer/cpu/reference/names.h"
#include "replayer/reproducer/program.h"
#include "replayer/reproducer/signatures.h"
#include "schema/api/shapes.h"
#include "schema/imported.h"

enum {
    MAX_SPELT_BYTES = 2048, /* longer arrays of numbers go to data.bin */
    STORAGE_WORDS = 512,    /* for a descriptor in the caller's memory */
};

struct object {
    struct expression name, type;
};

/* One argument of the call that is being written. */
struct passing {
    struct program *program;
    const struct reissue *reissue;
    const struct api_argument *argument;
    const struct value *value;
    const struct cell *cell;
    const char *type;
    const char *after; /* the comma or the bracket */
};

static int compare_symbol(const void *symbol, const void *signature)
{
    return strcmp(symbol, ((const struct signature *)signature)->symbol);
}

/* Without its star, and without const. */
static struct expression pointee_of(const char *type)
{
    type += strncmp(type, "const ", strlen("const ")) == 0 && !strstr(type, "**") ? strlen("const ")
                                                                                  : 0;
    return expression_of("%.*s", (int)strlen(type) - (type[strlen(type) - 1] == '*'), type);
}

static struct api_shape shape_of(const struct passing *passing)
{
    const struct api_argument *argument = passing->argument;
    const struct call *call = passing->reissue->call;
    if (argument->link != LINK_TYPED)
        return (struct api_shape){argument->kind, argument->width, true, 1, argument->detail};
    if (!api_shape_is_stateless(argument))
        return (struct api_shape){KIND_POINTER, sizeof(uint64_t), true, 1, ""};
    int64_t words[2] = {1, 1};
    for (size_t i = 0; i < 2; i++) {
        uint8_t position = i ? argument->limit : argument->linked;
        if (position != API_NO_ARGUMENT)
            words[i] =
                (int64_t)api_frame_word(&passing->reissue->frame, &call->row->arguments[position]);
    }
    return api_shape_of(call->row, argument, words[0], words[1]);
}

/* By this build's name for it, never the trace's. */
static struct expression enum_expression(const char *type, int value)
{
    const char *name = enum_value_find(type, value);
    return name ? expression_of("%s", name) : expression_of("%d", value);
}

static struct expression real_expression(uint64_t word, unsigned width)
{
    double real = value_real(&(struct value){.word = word});
    if (!isfinite(real))
        return expression_of("%s%s", signbit(real) ? "-" : "", isnan(real) ? "NAN" : "INFINITY");
    /* The shortest that gives the same number back. */
    struct expression text;
    for (int digits = 6; digits <= 17; digits++) {
        text = expression_of("%.*g", digits, real);
        if (width == sizeof(float) ? strtof(text.text, NULL) == (float)real
                                   : strtod(text.text, NULL) == real)
            break;
    }
    return expression_of("%s%s%s", text.text, strpbrk(text.text, ".e") ? "" : ".0",
                         width == sizeof(float) ? "f" : "");
}

static struct expression pointer_expression(const struct program *program, uint64_t address)
{
    uint64_t cell = (uintptr_t)map_get(&program->host_cells, address);
    return cell && !program_buffer_at(program, address)
               ? expression_of("(void *)host_%" PRIu64, cell)
               : program_pointer(program, address);
}

static struct expression handle_expression(const struct program *program, uint64_t handle,
                                           const char *type)
{
    const struct object *object = map_get(&program->objects, handle);
    if (!object)
        return expression_of("NULL");
    bool fits = strncmp(type, "void", strlen("void")) == 0 || strstr(type, object->type.text);
    return expression_of("%s%s", fits ? "" : "(void *)", object->name.text);
}

static struct expression word_expression(const struct program *program, struct api_shape shape,
                                         uint64_t word, const char *type)
{
    switch (shape.kind) {
    case KIND_HANDLE:
        return handle_expression(program, word, type);
    case KIND_POINTER:
        return pointer_expression(program, word);
    case KIND_ENUM:
        return enum_expression(shape.detail, (int)word);
    case KIND_REAL:
        return real_expression(word, shape.width);
    case KIND_INT:
        return (int64_t)word == INT64_MIN ? expression_of("INT64_MIN")
                                          : expression_of("%" PRId64, (int64_t)word);
    default:
        return expression_of(word <= UINT32_MAX ? "%" PRIu64 : "0x%" PRIx64, word);
    }
}

static struct expression element_type(struct api_shape shape)
{
    if (shape.kind == KIND_HANDLE || shape.kind == KIND_POINTER)
        return expression_of("void *");
    if (shape.kind == KIND_REAL)
        return expression_of(shape.width == sizeof(float) ? "float" : "double");
    if (shape.kind != KIND_UINT && shape.width == sizeof(int))
        return expression_of("int");
    return expression_of("%sint%u_t", shape.kind == KIND_UINT ? "u" : "", 8U * shape.width);
}

static struct elements elements_of(const struct passing *passing)
{
    const struct api_argument *argument = passing->argument;
    struct elements elements = value_elements(passing->value, argument->kind, argument->width);
    /* The cell has them too, with each handle in its place. */
    elements.bytes = passing->cell->bytes;
    if (elements.kind == KIND_BYTES && elements.count % sizeof(uint64_t) == 0)
        return (struct elements){KIND_UINT, sizeof(uint64_t), elements.count / sizeof(uint64_t),
                                 elements.bytes};
    bool is_number = elements.kind == KIND_INT || elements.kind == KIND_ENUM ||
                     (elements.kind == KIND_REAL && elements.width >= sizeof(float));
    bool is_address = (elements.kind == KIND_POINTER || elements.kind == KIND_HANDLE) &&
                      elements.width == sizeof(uint64_t);
    if (!is_number && !is_address && !(elements.kind == KIND_STRING && elements.width == 1))
        elements.kind = KIND_UINT;
    return elements;
}

static void add_input(const struct passing *passing)
{
    struct program *program = passing->program;
    struct elements elements = elements_of(passing);
    struct api_shape shape = {elements.kind, (uint8_t)elements.width,
                              .detail = shape_of(passing).detail};
    struct expression type = element_type(shape);
    size_t size = elements.count * elements.width;
    if (size > MAX_SPELT_BYTES && shape.kind != KIND_POINTER && shape.kind != KIND_HANDLE) {
        statement_add(program, "(void *)saved(%" PRIu64 ")%s",
                      data_save_bytes(program, elements.bytes, size), passing->after);
        return;
    }
    struct expression wanted = pointee_of(passing->type);
    bool fits = strcmp(wanted.text, "void") == 0 || strcmp(wanted.text, type.text) == 0;
    if (shape.kind == KIND_STRING) {
        statement_add(program, "%s", fits ? "" : "(void *)");
        statement_add_string(program, (const char *)elements.bytes, size);
        statement_add(program, "%s", passing->after);
        return;
    }
    size_t count = elements.count ? elements.count : 1;
    for (size_t i = 0; i < count; i++) {
        struct expression opening =
            expression_of(count == 1 ? "%s&(%s){" : "%s(%s[]){", fits ? "" : "(void *)", type.text);
        statement_add(
            program, "%s%s%s%s", i ? "" : opening.text,
            word_expression(program, shape, elements.count ? elements_word(elements, i) : 0, "void")
                .text,
            i + 1 < count ? ", " : "}", i + 1 < count ? "" : passing->after);
    }
}

static void add_output(const struct passing *passing)
{
    const struct api_argument *argument = passing->argument;
    const struct call *call = passing->reissue->call;
    struct api_shape shape = shape_of(passing);
    bool is_number = shape.kind == KIND_INT || shape.kind == KIND_UINT || shape.kind == KIND_ENUM;
    if (argument->link == LINK_NONE && is_number && passing->value->present &&
        !passing->value->bytes && call_succeeded(call) && !(call->row->flags & API_ADVICE) &&
        !process_is_imported(call->process))
        statement_add(passing->program, "EXPECT(%s, %s, %s)%s", pointee_of(passing->type).text,
                      argument->name,
                      word_expression(passing->program, shape, passing->value->word, "").text,
                      passing->after);
    else
        statement_add(passing->program, "room(%zu)%s", passing->cell->size, passing->after);
}

static void keep_object(struct program *program, uint64_t handle, struct object object)
{
    free(map_get(&program->objects, handle));
    map_put(&program->objects, handle, must_copy(&object, sizeof object));
}

/* The reissuer is told that the call gave a serial number, by which the name is found again. */
static void add_new(const struct passing *passing)
{
    struct program *program = passing->program;
    const struct cell *cell = passing->cell;
    struct expression name =
        expression_of("%s_%" PRIu64, passing->argument->detail, ++program->serial);
    struct expression type = pointee_of(passing->type);
    size_t count = cell->size / sizeof(uint64_t);
    if (!passing->argument->is_output) {
        source_declare(program, "uint64_t %s[%d]", name.text, STORAGE_WORDS);
        keep_object(program, (uintptr_t)cell->bytes, (struct object){name, {"storage"}});
        statement_add(program, "(void *)%s%s", name.text, passing->after);
        return;
    }
    source_declare(program, count > 1 ? "%s %s[%zu]" : "%s %s", type.text, name.text, count);
    for (size_t i = 0; i < count; i++) {
        uint64_t handle = i ? ++program->serial : program->serial;
        memcpy(cell->bytes + i * sizeof handle, &handle, sizeof handle);
        keep_object(
            program, handle,
            (struct object){count > 1 ? expression_of("%s[%zu]", name.text, i) : name, type});
    }
    statement_add(program, "%s%s%s", count > 1 ? "" : "&", name.text, passing->after);
}

static void add_argument(const struct passing *passing, const char *stream)
{
    const struct api_argument *argument = passing->argument;
    struct api_shape shape = shape_of(passing);
    uint64_t word = api_frame_word(&passing->reissue->frame, argument);
    if (passing->cell->bytes && argument->role == ROLE_NEW) {
        add_new(passing);
    } else if (passing->cell->bytes) {
        (argument->is_output && !api_shape_is_filled_in(argument, &shape) ? add_output
                                                                          : add_input)(passing);
    } else if (argument->role == ROLE_STREAM) {
        statement_add(passing->program, "%s%s", stream, passing->after);
    } else if (strcmp(passing->type, "cudnnAlgorithm_t") == 0) {
        statement_add(passing->program, "(cudnnAlgorithm_t){{%d}}%s", (int)word, passing->after);
    } else {
        if (api_is_host_memory(argument) && !(argument->link == LINK_TYPED && shape.is_direct))
            shape.kind = KIND_POINTER;
        statement_add(passing->program, "%s%s",
                      word_expression(passing->program, shape, word, passing->type).text,
                      passing->after);
    }
}

/* A scalar that is passed by value lies in the host's memory, among pointers to the card's. */
static void fill_host_cells(struct program *program, const struct call *call)
{
    const struct value *words = call_value(call, ROLE_HOST_MEMORY);
    struct api_host_word word;
    for (size_t at = 0; words->size - at >= sizeof word; at += sizeof word) {
        memcpy(&word, words->bytes + at, sizeof word);
        uint64_t cell = (uintptr_t)map_get(&program->host_cells, word.address);
        if (cell)
            source_line(program, "host_%" PRIu64 "[0] = 0x%" PRIx64 ";", cell,
                        api_read_word(word.bytes, KIND_UINT, sizeof word.bytes));
    }
}

static uint64_t note_address(struct reissuer *reissuer, uint64_t recorded)
{
    struct program *program =
        (struct program *)((char *)reissuer - offsetof(struct program, reissuer));
    if (map_get(&program->device.replay->host_addresses, recorded) &&
        !map_get(&program->host_cells, recorded)) {
        map_put(&program->host_cells, recorded, (void *)++program->serial);
        source_declare(program, "uint64_t host_%" PRIu64 "[2]", program->serial);
    }
    if (!program_buffer_at(program, recorded) ||
        process_is_imported(program->device.replay->process))
        program_provide_arena(program, program->card, recorded);
    return recorded;
}

static void write_prototype(struct program *program, const struct signature *signature)
{
    struct text types = {0};
    for (const char *const *type = signature->types; *type; type++)
        text_add(&types, "%s%s", types.length ? ", " : "", *type);
    fprintf(program->source, "cublasStatus_t %s(%s);\n", signature->symbol, types.characters);
    map_put(&program->prototypes, (uintptr_t)signature, program);
}

static void write_call(struct program *program, struct origin origin, const struct reissue *reissue,
                       const struct signature *signature)
{
    const struct call *call = origin.call;
    struct expression stream = {"NULL"};
    source_introduce(program, call);
    if (call_word(call, ROLE_STREAM))
        stream = program_stream(program, origin);
    if (call->row->flags & API_DEVICE)
        program_use_card(program, origin.card);
    if (signature->is_hidden_from_c && !map_get(&program->prototypes, (uintptr_t)signature))
        write_prototype(program, signature);
    fill_host_cells(program, call);
    bool is_captured =
        call->flags & CALL_CAPTURING && call->row->flags & API_WORK && !call_failed(call);
    if (is_captured) {
        stream = program_stream(program, origin);
        statement(program, NULL, "begin_capture(%s)", stream.text);
    }
    statement_begin(program, call);
    statement_add(program, "%s(%s", call->row->symbol, call->row->parameter_count ? "" : ")");
    for (size_t i = 0; i < call->row->parameter_count; i++)
        add_argument(&(struct passing){program, reissue, &call->row->arguments[i], &call->values[i],
                                       &reissue->cells[i], signature->types[i],
                                       i + 1 < call->row->parameter_count ? ", " : ")"},
                     stream.text);
    statement_end(program);
    if (is_captured) {
        source_declare(program, "CUgraphExec graph_%" PRIu64, call->span.number);
        statement(program, NULL, "end_capture(&graph_%" PRIu64 ", %s)", call->span.number,
                  stream.text);
        map_put(&program->captured, call->span.number, program);
    } else if (call->row->flags & API_WORK) {
        program->last_work = call->number;
    }
}

/* What kept a call from being captured was noted then. */
static void run_captured(struct program *program, struct origin origin)
{
    const struct call *call = origin.call;
    if (!map_get(&program->captured, call->span.number))
        return;
    source_introduce(program, call);
    struct expression stream = program_stream(program, origin);
    statement(program, call, "DRIVER(cuGraphLaunch)(graph_%" PRIu64 ", %s)", call->span.number,
              stream.text);
    program->last_work = call->number;
}

/* A library call becomes a graph of its own, which outlives its descriptors as the job's did. */
void program_keep(struct device *device, struct origin origin)
{
    if (origin.call->row->action == ACTION_LIBRARY)
        program_library(device, origin);
}

void program_library(struct device *device, struct origin origin)
{
    struct program *program = program_of(device);
    const struct call *call = origin.call;
    const struct signature *signature =
        bsearch(call->row->symbol, signatures, signature_count, sizeof *signatures, compare_symbol);
    if (!signature || call->row->flags & (API_BY_NAME | API_VALUE))
        return;
    if (call->flags & CALL_IN_GRAPH) {
        run_captured(program, origin);
        return;
    }
    struct reissue reissue;
    program->reissuer.device_address = note_address;
    bool is_ready = reissue_begin(&reissue, &program->reissuer, call, 0);
    /* A log does not say which descriptor a call destroys or asks about. */
    bool matters =
        !process_is_imported(call->process) || call->row->flags & API_WORK || call_failed(call);
    if (is_ready) {
        write_call(program, origin, &reissue, signature);
    } else if (matters) {
        struct text why = {0};
        reissue_describe_obstacle(&reissue, &why);
        source_omit(program, call, "its %s", why.characters);
    }
    reissue_end(&reissue, is_ready && call_succeeded(call), origin.card);
}
