#include "importer/calls.h"

#include "importer/arguments.h"
#include "importer/backend.h"
#include "importer/buffers.h"
#include "importer/descriptors.h"

static const struct api_function *cudnn_row(const char *symbol)
{
    const struct api_function *row = api_find(symbol);
    return row && row->library == API_CUDNN && !(row->flags & API_BY_NAME) ? row : NULL;
}

static bool holds(const struct field *block, const struct field *field)
{
    return backend_is_descriptor(block) ? backend_holds(block, field)
                                        : descriptor_holds(block, field);
}

/* cuDNN 9 gives some results in a second entry. */
static void take_status(struct output *output, const struct api_function *row,
                        const struct field *field)
{
    struct log_call *call = output_latest(output, row);
    int64_t status;
    if (!field_integer(field, &status))
        return;
    if (!call || !(call->flags & CALL_NO_STATUS)) {
        if (!status)
            return;
        call = output_call(output, row, 0);
    }
    call->status = status;
    call->flags &= ~(unsigned)CALL_NO_STATUS;
}

static void find_handles(struct output *output, struct arguments *arguments)
{
    const struct api_function *row = arguments->row;
    for (unsigned i = 0; i < row->parameter_count; i++) {
        const struct api_argument *argument = &row->arguments[i];
        const struct field *field = arguments->fields[i];
        if (argument->kind != KIND_HANDLE || (field && field_is_null(field)))
            continue;
        if (strcmp(argument->detail, "backend") == 0) {
            if (field)
                arguments->handles[i] = backend_argument(output, row, argument, field);
        } else if (argument->notes & (NOTE_SETS | NOTE_AMENDS)) {
            arguments->handles[i] = descriptor_scratch(output, argument->detail);
        } else if (field) {
            arguments->handles[i] = strcmp(argument->detail, "cudnn") == 0
                                        ? output_cudnn_handle(output)
                                        : descriptor_rebuild(output, field);
        }
    }
}

struct log_call *calls_take_entry(struct output *output, struct entry *entry)
{
    const struct field *root = entry->fields;
    const struct api_function *row = cudnn_row(root->name);
    /* The others are cuDNN's own, or change nothing. */
    if (!row || row->action != ACTION_LIBRARY || !output_enter(output, entry))
        return NULL;
    entry_nest(entry, holds);
    const struct field *status = field_named(root, "status");
    if (status && strcmp(status->type, "cudnnStatus_t") == 0) {
        take_status(output, row, status);
        return NULL;
    }
    struct arguments arguments;
    arguments_match(&arguments, row, root, entry->lacks_end);
    find_handles(output, &arguments);
    if (row->flags & API_WORK)
        buffers_provide(output, &arguments);
    struct log_call *call =
        output_call(output, row, entry->is_stand_in ? CALL_STAND_IN : CALL_NO_STATUS);
    arguments_put(&arguments, call);
    if (strcmp(row->symbol, "cudnnBackendSetAttribute") == 0)
        backend_put_elements(call, root);
    return call;
}

/* cuDNN prints a traceback that was left over under whichever call comes next. */
static bool can_be_wrong(const struct api_function *row)
{
    for (unsigned i = 0; i < row->parameter_count; i++) {
        const struct api_argument *argument = &row->arguments[i];
        bool is_handle = strcmp(argument->detail, "cudnn") == 0;
        if (argument->is_output ? is_handle : !is_handle && argument->role != ROLE_GONE)
            return true;
    }
    return false;
}

void calls_take_traceback(struct output *output, const struct entry *entry,
                          const struct traceback *traceback)
{
    const char *function = entry->fields[0].name;
    const struct api_function *row = cudnn_row(function);
    int64_t status;
    if (!traceback->status[0] || !output_enter(output, entry))
        return;
    struct log_call *call = row ? output_latest(output, row) : NULL;
    bool has_status = call && !(call->flags & CALL_NO_STATUS);
    if (!row || row->action != ACTION_LIBRARY || !can_be_wrong(row) ||
        (has_status && !call->status) ||
        !constant_named(status_type_of(output->process), traceback->status, &status)) {
        output_loose_failure(output, entry->line, "%s%s%s%s: %s", traceback->status,
                             *function ? ", printed under " : "", function,
                             *function ? ", which need not have caused it" : "",
                             traceback->reasons.characters);
        return;
    }
    if (!call || call->has_traceback)
        call = output_call(output, row, CALL_NO_STATUS);
    if (call->flags & CALL_NO_STATUS)
        log_call_set_status(call, traceback->status);
    call->has_traceback = true;
    if (traceback->reasons.length)
        call->message = must_format("%s", traceback->reasons.characters);
}
