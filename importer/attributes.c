#include "importer/attributes.h"

#include <ctype.h>
#include <cudnn.h>

#include "base/alloc.h"
#include "base/prefix.h"
#include "schema/api/shapes.h"

enum {
    NAME_BYTES = 128,
    CACHED = 1024,
};

/* Fields that are not called after their attributes. NULL is ignored. */
static const struct {
    const char *kind, *field, *attribute;
} aliases[] = {
    {"TENSOR", "type", "DATA_TYPE"},
    {"TENSOR", "nbDims", NULL},
    {"TENSOR", "dimA", "DIMENSIONS"},
    {"TENSOR", "strideA", "STRIDES"},
    {"TENSOR", "uid", "UNIQUE_ID"},
    {"TENSOR", "alignmentInBytes", "BYTE_ALIGNMENT"},
    {"TENSOR", "isByVal", "IS_BY_VALUE"},
    {"CONVOLUTION", "computeType", "COMP_TYPE"},
    {"CONVOLUTION", "mode", "CONV_MODE"},
    {"CONVOLUTION", "nbDims", "SPATIAL_DIMS"},
    {"CONVOLUTION", "upperPadA", "POST_PADDINGS"},
    {"CONVOLUTION", "lowerPadA", "PRE_PADDINGS"},
    {"CONVOLUTION", "strideA", "FILTER_STRIDES"},
    {"CONVOLUTION", "dilationA", "DILATIONS"},
    {"POINTWISE", "nanOpt", "NAN_PROPAGATION"},
    {"MATMUL", "mathPrec", "COMP_TYPE"},
    {"REDUCTION", "mathPrec", "COMP_TYPE"},
    {"REDUCTION", "reduceOp", "OPERATOR"},
    {"OPERATION_MATMUL", "matmulDesc", "DESC"},
    {"OPERATION_REDUCTION", "reduceDesc", "DESC"},
    {"ENGINEHEUR", "opGraph", "OPERATION_GRAPH"},
    {"ENGINEHEUR", "heurMode", "MODE"},
    {"ENGINE", "opGraph", "OPERATION_GRAPH"},
    {"ENGINE", "engine_id", "GLOBAL_INDEX"},
    {"ENGINE", "knobDesc", NULL},
    {"ENGINE", "numericalNotes", NULL},
    {"ENGINE", "behaviorNotes", NULL},
    {"ENGINE", "deviceProp", NULL},
    {"EXECUTION_PLAN", "engcfg", "ENGINE_CONFIG"},
};

bool block_is(const struct field *block, const char *kind)
{
    size_t length = strlen(kind);
    const char *rest = block->type + strlen(BACKEND_PREFIX);
    return has_prefix(block->type, BACKEND_PREFIX) && strncmp(rest, kind, length) == 0 &&
           strcmp(rest + length, "_DESCRIPTOR") == 0;
}

/* Spells "xDesc", "X" and "XDESC" alike, and "BACKWARD" and "BWD" too. */
static void squash(char *out, const char *name)
{
    static const struct {
        const char *from, *to;
    } words[] = {
        {"descriptor", ""}, {"desc", ""}, {"backward", "bwd"}, {"forward", "fwd"}, {"_", ""}};
    out += strlen(out);
    for (const char *end = name + strnlen(name, NAME_BYTES / 2 - 1); name < end;) {
        size_t i = 0;
        while (i < COUNT_OF(words) && strncasecmp(name, words[i].from, strlen(words[i].from)) != 0)
            i++;
        if (i < COUNT_OF(words)) {
            out = stpcpy(out, words[i].to);
            name += strlen(words[i].from);
        } else {
            *out++ = (char)tolower((unsigned char)*name++);
        }
    }
    *out = '\0';
}

static int64_t search(const struct field *block, const char *name)
{
    char wanted[NAME_BYTES] = "";
    for (size_t i = 0; i < COUNT_OF(aliases); i++) {
        if (strcmp(name, aliases[i].field) == 0 && block_is(block, aliases[i].kind)) {
            if (!(name = aliases[i].attribute))
                return ATTRIBUTE_IGNORED;
            break;
        }
    }
    squash(wanted, block->type + strlen(BACKEND_PREFIX));
    squash(wanted, name);
    for (unsigned i = 0; i < api_constant_count; i++) {
        char each[NAME_BYTES] = "";
        if (strcmp(api_constants[i].type, "cudnnBackendAttributeName_t") != 0)
            continue;
        squash(each, api_constants[i].name + strlen("CUDNN_ATTR_"));
        if (strcmp(each, wanted) == 0)
            return api_constants[i].value;
    }
    return ATTRIBUTE_UNKNOWN;
}

int64_t attribute_of(const struct field *block, const struct field *field)
{
    static struct {
        uint64_t key;
        int64_t attribute;
    } cache[CACHED];
    if (block_is(block, "OPERATIONGRAPH") && strstr(field->type, BACKEND_PREFIX "OPERATION_"))
        return CUDNN_ATTR_OPERATIONGRAPH_OPS;
    uint64_t key = field_kind_hash(block, field);
    if (cache[key % CACHED].key != key) {
        cache[key % CACHED].key = key;
        cache[key % CACHED].attribute = search(block, field->name);
    }
    return cache[key % CACHED].attribute;
}

int64_t attribute_type_of(const struct field *field)
{
    static const struct {
        const char *name;
        int64_t type;
    } plain[] = {{"int", CUDNN_TYPE_INT64},
                 {"int64_t", CUDNN_TYPE_INT64},
                 {"bool", CUDNN_TYPE_BOOLEAN},
                 {"float", CUDNN_TYPE_FLOAT},
                 {"double", CUDNN_TYPE_DOUBLE}};
    if (!field->value)
        return CUDNN_TYPE_BACKEND_DESCRIPTOR;
    for (size_t i = 0; i < COUNT_OF(plain); i++) {
        if (strcmp(field->type, plain[i].name) == 0)
            return plain[i].type;
    }
    for (int64_t type = 0; *field->type && type <= CUDNN_TYPE_RNG_DISTRIBUTION; type++) {
        struct api_shape shape = api_attribute_shape((uint64_t)type, 1);
        if (shape.kind == KIND_ENUM && strcmp(shape.detail, field->type) == 0)
            return type;
    }
    return ATTRIBUTE_UNKNOWN;
}
