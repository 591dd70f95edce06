#include "importer/arguments.h"

#include <strings.h>

#include "base/prefix.h"
#include "importer/backend.h"
#include "importer/descriptors.h"
#include "schema/api/shapes.h"

enum {
    MAX_LIST = 4096,
    MAX_MATCHED = 2 * API_MAX_ARGUMENTS, /* fields; only an attribute's elements come after more */
};

static bool is_real(const struct field *field)
{
    return strcmp(field->type, "float") == 0 || strcmp(field->type, "double") == 0;
}

static bool is_scalar(const struct field *field)
{
    return has_prefix(field->type, "CUDNN_DATA_");
}

static bool is_plain_integer(const struct field *field)
{
    return !is_real(field) && !field_is_address(field) && strncasecmp(field->type, "cud", 3) != 0;
}

static bool fits_handle(const struct api_argument *argument, const struct field *field)
{
    if (strcmp(argument->detail, "backend") == 0)
        return backend_is_descriptor(field) || strcmp(field->type, "cudnnBackendDescriptor_t") == 0;
    if (strcmp(argument->detail, "cudnn") == 0)
        return strcmp(field->type, "cudnnHandle_t") == 0;
    const char *class = descriptor_class_of(field);
    return class && strcmp(class, argument->detail) == 0;
}

static bool fits(const struct api_argument *argument, const struct field *field, bool has_its_name)
{
    /* The log gives no results, and does not say which object or stream a call is about. */
    if (argument->is_output || argument->role == ROLE_GONE || argument->role == ROLE_STREAM ||
        field->name[0] == '[')
        return false;
    if (argument->kind == KIND_HANDLE)
        return !api_is_host_memory(argument) && fits_handle(argument, field);
    if (!field->value)
        return false;
    if (api_is_host_memory(argument) && has_its_name && field_is_null(field))
        return true;
    if (argument->link == LINK_TYPED)
        return (argument->rule == RULE_SCALAR || argument->rule == RULE_ELEMENT) &&
               is_scalar(field);
    if (api_is_host_memory(argument) || field->value[0] == '[')
        return api_is_host_memory(argument) && field->value[0] == '[' &&
               argument->kind <= KIND_UINT;
    switch (argument->kind) {
    case KIND_POINTER:
        return has_its_name ? field_is_address(field) : strcmp(field->type, "dev") == 0;
    case KIND_ENUM:
        return strcmp(field->type, argument->detail) == 0 || (has_its_name && !is_real(field));
    case KIND_REAL:
        return is_real(field);
    default:
        return argument->kind <= KIND_UINT && is_plain_integer(field);
    }
}

struct leftovers {
    const struct field *fields[MAX_MATCHED];
    size_t count;
};

static void match_by_name(struct arguments *arguments, struct leftovers *left, unsigned position)
{
    const struct api_argument *argument = &arguments->row->arguments[position];
    for (size_t i = 0; i < left->count && !arguments->fields[position]; i++) {
        const struct field *field = left->fields[i];
        if (field && strcasecmp(field->name, argument->name) == 0 && fits(argument, field, true)) {
            arguments->fields[position] = field;
            left->fields[i] = NULL;
        }
    }
}

static void match_by_order(struct arguments *arguments, struct leftovers *left, unsigned position,
                           bool lacks_end)
{
    const struct api_argument *parameters = arguments->row->arguments;
    const struct field **first = NULL;
    size_t candidates = 0;
    size_t places = 0;
    for (size_t i = left->count; i--;) {
        if (left->fields[i] && fits(&parameters[position], left->fields[i], false)) {
            first = &left->fields[i];
            candidates++;
        }
    }
    for (unsigned i = 0; first && i < arguments->row->parameter_count; i++)
        places += !arguments->fields[i] && fits(&parameters[i], *first, false);
    if (first && (candidates == places || (lacks_end && candidates < places))) {
        arguments->fields[position] = *first;
        *first = NULL;
    }
}

void arguments_match(struct arguments *arguments, const struct api_function *row,
                     const struct field *block, bool lacks_end)
{
    struct leftovers left;
    left.count = 0;
    *arguments = (struct arguments){.row = row};
    FIELD_EACH(field, block) {
        if (left.count < MAX_MATCHED)
            left.fields[left.count++] = field;
    }
    for (unsigned i = 0; i < row->parameter_count; i++)
        match_by_name(arguments, &left, i);
    for (unsigned i = 0; i < row->parameter_count; i++) {
        if (!arguments->fields[i])
            match_by_order(arguments, &left, i, lacks_end);
    }
}

static bool put_list(struct log_call *call, unsigned position, const struct field *field)
{
    const struct api_argument *argument = &call->row->arguments[position];
    int64_t numbers[MAX_LIST];
    uint8_t bytes[sizeof numbers];
    int count = field_list(field, numbers, argument->link == LINK_ARRAY ? API_MAX_ARRAY : MAX_LIST);
    if (count < 0)
        return false;
    for (size_t i = 0; i < (size_t)count; i++)
        memcpy(bytes + i * argument->width, &numbers[i], argument->width);
    log_call_bytes(call, position, bytes, (size_t)count * argument->width);
    return true;
}

static bool put_scalar(struct log_call *call, unsigned position, const struct field *field)
{
    bool is_double = strcmp(field->type, "CUDNN_DATA_DOUBLE") == 0;
    uint8_t bytes[API_SHAPE_BYTES + sizeof(double)] = {KIND_REAL, is_double ? 8 : 4};
    double value;
    if (!field_real(field, &value) || (call->row->arguments[position].rule == RULE_ELEMENT &&
                                       !is_double && strcmp(field->type, "CUDNN_DATA_FLOAT") != 0))
        return false;
    api_write_word(bytes + API_SHAPE_BYTES, KIND_REAL, bytes[1],
                   api_read_word(&value, KIND_REAL, sizeof value));
    log_call_bytes(call, position, bytes, API_SHAPE_BYTES + bytes[1]);
    return true;
}

static bool put_field(struct log_call *call, unsigned position, const struct field *field)
{
    const struct api_argument *argument = &call->row->arguments[position];
    int64_t integer = 0;
    double real;
    if (field_is_null(field) && (argument->kind == KIND_HANDLE || api_is_host_memory(argument))) {
        log_call_number(call, position, 0);
        return true;
    }
    if (api_is_host_memory(argument))
        return (argument->link == LINK_TYPED ? put_scalar : put_list)(call, position, field);
    if (argument->kind == KIND_REAL && field_real(field, &real))
        memcpy(&integer, &real, sizeof integer);
    else if (argument->kind == KIND_REAL || argument->kind == KIND_HANDLE ||
             !field_integer(field, &integer))
        return false;
    log_call_number(call, position, (uint64_t)integer);
    return true;
}

bool arguments_put(const struct arguments *arguments, struct log_call *call)
{
    bool is_whole = true;
    for (unsigned i = 0; i < arguments->row->parameter_count; i++) {
        if (arguments->handles[i])
            log_call_number(call, i, arguments->handles[i]);
        else if (!arguments->row->arguments[i].is_output)
            is_whole &= arguments->fields[i] && put_field(call, i, arguments->fields[i]);
    }
    return is_whole;
}
