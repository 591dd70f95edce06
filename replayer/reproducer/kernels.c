/* Modules, each in a file of its own, and launches with their arguments spelt out. */
#include <inttypes.h>
#include <xxhash.h>

#include "replayer/reproducer/program.h"
#include "schema/image/image.h"
#include "schema/payload.h"

enum {
    LARGEST_DECIMAL = 1 << 24 /* a larger number may well be a float's bits */
};

struct layout {
    size_t count;
    struct kernel_parameter parameters[];
};

/* A recorded module, or an instance of one; see recorded_module(). */
struct module {
    const char *ending; /* of its file; NULL if its code is not in the trace */
    bool has_ptx_file;
    struct map layouts; /* by a digest of the kernel's name */
    uint64_t number;    /* 0 until it is loaded */
    struct map kernels; /* their numbers, likewise */
};

static uint64_t digest_of(const char *name)
{
    return XXH3_64bits(name, strlen(name));
}

static void keep_layout(void *context, const struct kernel_layout *found)
{
    struct module *module = context;
    size_t size = found->count * sizeof *found->parameters;
    struct layout *layout = must_alloc(1, sizeof *layout + size);
    layout->count = found->count;
    if (size)
        memcpy(layout->parameters, found->parameters, size);
    free(map_get(&module->layouts, digest_of(found->name)));
    map_put(&module->layouts, digest_of(found->name), layout);
}

/* The driver is given no length, so a text is written with the NUL that follows `bytes`. */
static void write_code(struct program *program, uint64_t id, const char *ending, const void *bytes,
                       size_t size)
{
    FILE *file =
        program_create_file(program, expression_of("code_%" PRIu64 ".%s", id, ending).text);
    if (file)
        fwrite(bytes, 1,
               size + (strcmp(ending, "ptx") == 0 && (!size || ((const char *)bytes)[size - 1])),
               file);
    program_close_file(program, file);
}

static void save_image(struct program *program, uint64_t id, const struct image *image,
                       const uint8_t *bytes, size_t size, struct module *module)
{
    struct error ignored;
    const struct image_entry *ptx = image_best_ptx(image, 0);
    bool is_fat = image->entries.count && image->entries.items[0].header;
    bool is_text = ptx && ptx->bytes == bytes;
    module->ending = is_fat ? "fatbin" : is_text ? "ptx" : "cubin";
    write_code(program, id, module->ending, bytes, size);
    image_each_kernel(image, keep_layout, module, &ignored);
    /* A fat binary falls back on its PTX by itself; a cubin compiled at run time cannot. */
    char *text = ptx && !is_fat && !is_text ? image_unpack(ptx, &size, &ignored) : NULL;
    if (text)
        write_code(program, id, "ptx", text, size);
    module->has_ptx_file = text;
    free(text);
}

static struct module *module_of(struct program *program, uint64_t instance)
{
    struct replay *replay = program->device.replay;
    struct module *module = map_get(&program->modules, instance);
    if (module)
        return module;
    map_put(&program->modules, instance, module = must_alloc(1, sizeof *module));
    uint8_t *bytes;
    size_t size;
    struct image image;
    struct error ignored;
    if (instance != recorded_module(instance))
        return module;
    enum payload_status status = payload_read_module(replay->trace, replay->process, instance,
                                                     &bytes, &size, &replay->error);
    replay->broken |= status == PAYLOAD_DAMAGED;
    if (status == PAYLOAD_READ && image_open(&image, bytes, size, &ignored)) {
        save_image(program, instance, &image, bytes, size, module);
        image_close(&image);
    }
    free(bytes);
    return module;
}

uint64_t program_module(struct program *program, const struct call *call, uint64_t instance)
{
    uint64_t id = recorded_module(instance);
    const struct module *file = module_of(program, id);
    struct module *module = module_of(program, instance);
    if (!file->ending) {
        source_omit(program, call, "its code is not in the trace");
    } else if (!module->number) {
        module->number = ++program->serial;
        source_declare(program, "CUmodule module_%" PRIu64, module->number);
        statement(program, call_failed(call) ? call : NULL,
                  "load_module(&module_%" PRIu64 ", \"code_%" PRIu64 ".%s\", %s)", module->number,
                  id, file->ending,
                  file->has_ptx_file ? expression_of("\"code_%" PRIu64 ".ptx\"", id).text : "NULL");
    }
    return module->number;
}

static uint64_t kernel_number(struct program *program, const struct call *call,
                              const struct launch *launch)
{
    struct module *module = module_of(program, launch->module);
    uint64_t number = (uintptr_t)map_get(&module->kernels, digest_of(launch->kernel));
    if (number)
        return number;
    number = ++program->serial;
    map_put(&module->kernels, digest_of(launch->kernel), (void *)number);
    source_declare(program, "CUfunction kernel_%" PRIu64, number);
    statement_begin(program, call_failed(call) ? call : NULL);
    statement_add(program, "DRIVER(cuModuleGetFunction)(&kernel_%" PRIu64 ", module_%" PRIu64 ", ",
                  number, module->number);
    statement_add_string(program, launch->kernel, strlen(launch->kernel));
    statement_add(program, ")");
    statement_end(program);
    return number;
}

static struct expression word_expression(const struct program *program, uint64_t word, size_t width)
{
    if (width == sizeof word && program_buffer_at(program, word))
        return expression_of("WORD(%s)", program_pointer(program, word).text);
    return expression_of(word <= LARGEST_DECIMAL ? "%" PRIu64 : "0x%" PRIx64, word);
}

static uint64_t word_at(const uint8_t *bytes, size_t size, size_t at, size_t width)
{
    uint64_t word = 0;
    memcpy(&word, bytes + at, size - at < width ? size - at : width);
    return word;
}

/* A pointer to a copy of those bytes. A struct comes as words, less the zeros at its end. */
static void add_argument(struct program *program, const uint8_t *bytes, size_t size,
                         const char *after)
{
    bool is_number = size == 1 || size == 2 || size == 4 || size == 8;
    size_t width = is_number ? size : sizeof(uint64_t);
    uint64_t first = word_at(bytes, size, 0, width);
    if (size == sizeof first && program_buffer_at(program, first)) {
        statement_add(program, "&(void *){%s}%s", program_pointer(program, first).text, after);
    } else if (is_number) {
        statement_add(program, "&(uint%zu_t){%s}%s", 8 * size,
                      word_expression(program, first, size).text, after);
    } else {
        size_t count = size ? (size + width - 1) / width : 1;
        statement_add(program, "(uint64_t[%zu]){", count);
        while (count > 1 && !word_at(bytes, size, (count - 1) * width, width))
            count--;
        for (size_t i = 0; i < count; i++)
            statement_add(
                program, "%s%s%s",
                word_expression(program, word_at(bytes, size, i * width, width), width).text,
                i + 1 < count ? ", " : "}", i + 1 < count ? "" : after);
    }
}

static bool fits(const struct layout *layout, size_t size)
{
    size_t end = 0;
    for (size_t i = 0; layout && i < layout->count; i++) {
        if (layout->parameters[i].offset < end)
            return false;
        end = (size_t)layout->parameters[i].offset + layout->parameters[i].size;
    }
    return layout && layout->count && end <= size;
}

static void add_arguments(struct program *program, const struct launch *launch)
{
    const struct layout *layout = map_get(
        &module_of(program, recorded_module(launch->module))->layouts, digest_of(launch->kernel));
    if (!launch->parameter_bytes) {
        statement_add(program, "NO_ARGUMENTS)");
    } else if (!fits(layout, launch->parameter_bytes)) {
        statement_break(program);
        statement_add(program, "PACKED(%zu, ", launch->parameter_bytes);
        add_argument(program, launch->parameters, launch->parameter_bytes, "))");
    } else {
        statement_break(program);
        statement_add(program, "ARGUMENTS(");
        for (size_t i = 0; i < layout->count; i++)
            add_argument(program, launch->parameters + layout->parameters[i].offset,
                         layout->parameters[i].size, i + 1 < layout->count ? ", " : "))");
    }
}

void program_launch(struct device *device, struct origin origin, const struct launch *launch)
{
    struct program *program = program_of(device);
    const struct call *call = origin.call;
    source_introduce(program, call);
    struct expression stream = program_stream(program, origin);
    if (!program_module(program, call, launch->module))
        return;
    uint64_t kernel = kernel_number(program, call, launch);
    const uint32_t *cluster = launch->cluster;
    if (launch->cooperative)
        source_line(program, "next_launch.is_cooperative = 1;");
    if (cluster[0])
        source_line(program, "set_cluster(%" PRIu32 ", %" PRIu32 ", %" PRIu32 ");", cluster[0],
                    cluster[1], cluster[2]);
    statement_begin(program, call);
    statement_add(program, "launch(kernel_%" PRIu64 ", ", kernel);
    for (int i = 0; i < 2; i++) {
        const uint32_t *dims = i ? launch->block : launch->grid;
        statement_add(program, "DIMS(%" PRIu32 ", %" PRIu32 ", %" PRIu32 "), ", dims[0], dims[1],
                      dims[2]);
    }
    statement_add(program, "%" PRIu32 ", %s, ", launch->shared_bytes, stream.text);
    add_arguments(program, launch);
    statement_end(program);
    program->last_work = call->number;
}

static void free_module(void *value)
{
    struct module *module = value;
    map_free(&module->layouts, free);
    map_free(&module->kernels, NULL);
    free(module);
}

void program_free_modules(struct program *program)
{
    map_free(&program->modules, free_module);
}
