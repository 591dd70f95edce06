#include "importer/backend.h"

#include <cudnn.h>
#include <xxhash.h>

#include "base/prefix.h"
#include "importer/attributes.h"
#include "schema/api/shapes.h"

enum {
    MAX_ELEMENTS = 256,
    UNKNOWN = 1,           /* remembered in place of a handle */
    ELEMENTS_POSITION = 4, /* in cudnnBackendSetAttribute */
};

#define UID_PREFIX "Uid="

struct elements_to_set {
    uint64_t words[MAX_ELEMENTS];
    int count;
};

bool backend_is_descriptor(const struct field *field)
{
    return has_prefix(field->type, BACKEND_PREFIX);
}

bool backend_holds(const struct field *block, const struct field *field)
{
    if (block_is(block, "VARIANT_PACK"))
        return field_is_address(field) &&
               (has_prefix(field->name, UID_PREFIX) || strcmp(field->name, "Workspace") == 0);
    if (has_prefix(field->name, "CUDNN_"))
        return true;
    int64_t attribute = attribute_of(block, field);
    return attribute == CUDNN_ATTR_OPERATIONGRAPH_OPS ||
           (attribute != ATTRIBUTE_UNKNOWN && !field_named(block, field->name));
}

static void put_elements(struct log_call *call, int64_t type, const uint64_t *words, int count)
{
    struct api_shape shape = api_attribute_shape((uint64_t)type, count);
    uint8_t bytes[API_SHAPE_BYTES + MAX_ELEMENTS * sizeof *words] = {shape.kind, shape.width};
    for (size_t i = 0; i < (size_t)count; i++)
        api_write_word(bytes + API_SHAPE_BYTES + i * shape.width, shape.kind, shape.width,
                       words[i]);
    log_call_bytes(call, ELEMENTS_POSITION, bytes, API_SHAPE_BYTES + (size_t)count * shape.width);
}

static void set(struct output *output, uint64_t handle, int64_t name, int64_t type,
                const uint64_t *words, int count)
{
    uint64_t arguments[] = {handle, (uint64_t)name, (uint64_t)type, (uint64_t)count, 0};
    if (count)
        put_elements(output_stand_in(output, "cudnnBackendSetAttribute", arguments), type, words,
                     count);
}

static bool push(struct elements_to_set *elements, uint64_t word)
{
    if (elements->count == MAX_ELEMENTS)
        return false;
    elements->words[elements->count++] = word;
    return true;
}

static bool push_value(struct elements_to_set *elements, const struct field *field, int64_t type)
{
    int64_t integer;
    double real;
    if (type == CUDNN_TYPE_FLOAT || type == CUDNN_TYPE_DOUBLE)
        return field_real(field, &real) &&
               push(elements, api_read_word(&real, KIND_REAL, sizeof real));
    return field_integer(field, &integer) && push(elements, (uint64_t)integer);
}

void backend_put_elements(struct log_call *call, const struct field *root)
{
    struct elements_to_set elements = {.count = 0};
    int64_t type;
    int64_t count;
    if (!field_integer(field_named(root, "attributeType"), &type) ||
        !field_integer(field_named(root, "elementCount"), &count))
        return;
    struct api_shape shape = api_attribute_shape((uint64_t)type, count);
    FIELD_EACH(field, root) {
        if (field->name[0] == '[' && !push_value(&elements, field, type))
            return;
    }
    /* For a pointer, cuDNN prints where the array is. */
    if (shape.kind != KIND_HANDLE && shape.kind != KIND_POINTER && shape.count == elements.count &&
        elements.count)
        put_elements(call, type, elements.words, elements.count);
}

static uint64_t create(struct output *output, const char *type_name)
{
    int64_t type;
    if (!constant_named("cudnnBackendDescriptorType_t", type_name, &type))
        return 0;
    uint64_t handle = output_new_handle(output);
    output_stand_in(output, "cudnnBackendCreateDescriptor", (uint64_t[]){(uint64_t)type, handle});
    return handle;
}

static uint64_t finalized(struct output *output, const struct field *block);

/* cuDNN prints a place that was left empty as a descriptor of no dimensions. */
static bool is_unset(const struct field *field)
{
    int64_t number;
    if (!field->value)
        return field_integer(field_named(field, "nbDims"), &number) && number <= 0;
    return field_is_null(field) || strcmp(field->value, "[]") == 0 ||
           (strcmp(field->value, "-1") == 0 && strcmp(field->type, "int") == 0);
}

static bool set_field(struct output *output, uint64_t handle, int64_t name,
                      const struct field *field)
{
    struct elements_to_set elements;
    int64_t type = attribute_type_of(field);
    elements.count = 0;
    if (name == ATTRIBUTE_UNKNOWN || type == ATTRIBUTE_UNKNOWN)
        return false;
    if (!field->value) {
        if (!push(&elements, finalized(output, field)) || !elements.words[0])
            return false;
    } else if (field->value[0] == '[') {
        if ((elements.count = field_list(field, (int64_t *)elements.words, MAX_ELEMENTS)) < 0)
            return false;
    } else if (!push_value(&elements, field, type)) {
        return false;
    }
    set(output, handle, name, type, elements.words, elements.count);
    return true;
}

/* Once for each kind of field. A block's own fields have said why it failed. */
static void report_unreadable(struct output *output, const struct field *block,
                              const struct field *field)
{
    uint64_t key = field_kind_hash(block, field);
    if (output_recall(output, key) ||
        (!field->value && field->size && attribute_of(block, field) >= 0))
        return;
    output_remember(output, key, UNKNOWN);
    output_gap(output, output->line,
               "`%s` of a %s cannot be read from `%s`, so that descriptor is unknown", field->name,
               block->type, field->value ? field->value : field->type);
}

static bool set_fields(struct output *output, uint64_t handle, const struct field *block)
{
    struct elements_to_set operations = {.count = 0};
    FIELD_EACH(field, block) {
        int64_t name = attribute_of(block, field);
        if (name == CUDNN_ATTR_OPERATIONGRAPH_OPS) {
            uint64_t operation = finalized(output, field);
            if (!operation || !push(&operations, operation))
                return false;
        } else if (name != ATTRIBUTE_IGNORED && !has_prefix(field->name, "CUDNN_") &&
                   !is_unset(field) && !set_field(output, handle, name, field)) {
            report_unreadable(output, block, field);
            return false;
        }
    }
    set(output, handle, CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
        operations.words, operations.count);
    return true;
}

static bool set_pack(struct output *output, uint64_t handle, const struct field *block)
{
    struct elements_to_set uids = {.count = 0};
    struct elements_to_set pointers = {.count = 0};
    FIELD_EACH(field, block) {
        if (has_prefix(field->name, UID_PREFIX) &&
            !(push(&uids, strtoull(field->name + strlen(UID_PREFIX), NULL, 10)) &&
              push_value(&pointers, field, CUDNN_TYPE_VOID_PTR)))
            return false;
    }
    /* cuDNN 8 may print none. Replay then finds a workspace by itself. */
    int64_t workspace;
    bool has_workspace = field_integer(field_named(block, "Workspace"), &workspace);
    set(output, handle, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, uids.words,
        uids.count);
    set(output, handle, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers.words,
        pointers.count);
    set(output, handle, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
        (const uint64_t *)&workspace, has_workspace);
    return true;
}

/* A configuration's knobs are printed in its engine; -1 leaves one to cuDNN. */
static void set_knobs(struct output *output, uint64_t handle, const struct field *block)
{
    struct elements_to_set choices = {.count = 0};
    for (const struct field *field = block; field <= block + block->size; field++) {
        int64_t type;
        int64_t value;
        if (!has_prefix(field->name, KNOB_PREFIX) || !field_integer(field, &value) || value < 0 ||
            !constant_named(NULL, field->name, &type))
            continue;
        uint64_t choice = create(output, BACKEND_PREFIX "KNOB_CHOICE_DESCRIPTOR");
        set(output, choice, CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE,
            (const uint64_t *)&type, 1);
        set(output, choice, CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64,
            (const uint64_t *)&value, 1);
        output_stand_in(output, "cudnnBackendFinalize", &choice);
        push(&choices, choice);
    }
    set(output, handle, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_TYPE_BACKEND_DESCRIPTOR,
        choices.words, choices.count);
}

/* Not finalized yet. Some versions print a block with nothing in it. */
static uint64_t make(struct output *output, const struct field *block)
{
    uint64_t handle = block->size && !block->is_cut ? create(output, block->type) : 0;
    bool is_graph = block_is(block, "OPERATIONGRAPH");
    if (!handle ||
        !(block_is(block, "VARIANT_PACK") ? set_pack : set_fields)(output, handle, block))
        return 0;
    if (is_graph || block_is(block, "EXECUTION_PLAN"))
        set(output, handle,
            is_graph ? CUDNN_ATTR_OPERATIONGRAPH_HANDLE : CUDNN_ATTR_EXECUTION_PLAN_HANDLE,
            CUDNN_TYPE_HANDLE, (uint64_t[]){output_cudnn_handle(output)}, 1);
    if (block_is(block, "ENGINECFG"))
        set_knobs(output, handle, block);
    return handle;
}

static uint64_t finalized(struct output *output, const struct field *block)
{
    if (block->is_cut || !backend_is_descriptor(block))
        return 0;
    uint64_t key = field_hash(block);
    uint64_t handle = output_recall(output, key);
    if (!handle) {
        if ((handle = make(output, block)))
            output_stand_in(output, "cudnnBackendFinalize", &handle);
        output_remember(output, key, handle ? handle : UNKNOWN);
    }
    return handle == UNKNOWN ? 0 : handle;
}

static uint64_t scratch(struct output *output, const struct field *block)
{
    uint64_t key = XXH3_64bits(block->type, strlen(block->type));
    uint64_t handle = output_recall(output, key);
    if (!handle && (handle = create(output, block->type)))
        output_remember(output, key, handle);
    return handle;
}

uint64_t backend_argument(struct output *output, const struct api_function *row,
                          const struct api_argument *argument, const struct field *block)
{
    if (!backend_is_descriptor(block))
        return 0;
    if (row->flags & API_FINALIZES)
        return make(output, block);
    if (argument->notes & NOTE_AMENDS)
        return scratch(output, block);
    return row->flags & API_WORK ? finalized(output, block) : 0;
}
