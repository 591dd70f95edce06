/* Reads from a call's row which objects it makes, changes, needs and destroys. */
#include <xxhash.h>

#include "recorder/collector/live_state.h"
#include "schema/api/shapes.h"
#include "schema/operator.h"

/* Keeps these apart from handles, and from one another. */
#define ALLOCATION_KEY(address) ((address) ^ UINT64_C(0xa) << 60)
#define VARIABLE_KEY(address) ((address) ^ UINT64_C(0xb) << 60)
#define PHYSICAL_KEY(handle) ((handle) ^ UINT64_C(0xc) << 60)
#define MODULE_KEY(handle) ((handle) ^ UINT64_C(0xd) << 60)

static bool has_role(const struct api_function *row, enum api_role role)
{
    return row->role_positions[role] >= 0;
}

static bool is_noted(const struct api_argument *argument)
{
    return argument->notes & (NOTE_SETS | NOTE_AMENDS);
}

static bool may_be_filled_in(const struct api_argument *argument)
{
    return argument->is_output && argument->link == LINK_TYPED && api_shape_is_stateless(argument);
}

/* A library's handle has modes, which calls with no results set. Gives its position, or -1. */
static int implied_target(const struct api_function *row)
{
    int first = -1;
    if (row->action != ACTION_LIBRARY || row->flags & (API_WORK | API_ADVICE))
        return -1;
    for (int i = row->parameter_count; i--;) {
        const struct api_argument *argument = &row->arguments[i];
        if (argument->is_output || is_noted(argument) || argument->role == ROLE_NEW ||
            argument->role == ROLE_GONE)
            return -1;
        first = argument->kind == KIND_HANDLE ? i : first;
    }
    return has_role(row, ROLE_HANDLE) ? row->role_positions[ROLE_HANDLE] : first;
}

static enum effect effect_by_arguments(const struct api_function *row)
{
    if (has_role(row, ROLE_NEW))
        return EFFECT_MAKES;
    if (has_role(row, ROLE_GONE))
        return EFFECT_DESTROYS;
    bool has_results = false;
    for (unsigned i = 0; i < row->parameter_count; i++) {
        const struct api_argument *argument = &row->arguments[i];
        bool finds = argument->is_output && argument->kind == KIND_HANDLE &&
                     row->action != ACTION_QUERY && row->action != ACTION_LIBRARY;
        if (is_noted(argument) || may_be_filled_in(argument) || finds)
            return EFFECT_SETS;
        has_results |= argument->is_output;
    }
    if (implied_target(row) >= 0)
        return EFFECT_SETS;
    bool is_transient = api_is_math(row->library) || api_runs_kernels(row) || has_results ||
                        row->flags & (API_ASYNC | API_ECHO) || has_role(row, ROLE_STREAM) ||
                        has_role(row, ROLE_EVENT) || has_role(row, ROLE_TO);
    return is_transient ? EFFECT_NONE : EFFECT_CONFIGURES;
}

enum effect lifetime_effect(const struct api_function *row)
{
    switch (row->action) {
    case ACTION_ALLOCATE:
    case ACTION_MAKE_PHYSICAL:
    case ACTION_LOCATE:
        return EFFECT_MAKES;
    case ACTION_RELEASE:
    case ACTION_UNLOAD:
        return EFFECT_DESTROYS;
    case ACTION_SELECT_DEVICE:
    case ACTION_SELECT_CONTEXT:
    case ACTION_POP_CONTEXT:
        return EFFECT_SELECTS;
    case ACTION_BEGIN_CAPTURE:
    case ACTION_END_CAPTURE:
        return EFFECT_CAPTURES;
    case ACTION_MAP_HOST:
        return EFFECT_CONFIGURES;
    case ACTION_FIND_KERNEL: /* a launch names its kernel and its module itself */
    case ACTION_ALIAS:
    case ACTION_UNSUPPORTED:
    case ACTION_COPY:
    case ACTION_FINISH:
        return EFFECT_NONE;
    default:
        return effect_by_arguments(row);
    }
}

static enum use use_of(const struct call *call, int position)
{
    const struct api_argument *argument = &call->row->arguments[position];
    if (argument->role == ROLE_NEW)
        return USE_MAKES;
    if (argument->role == ROLE_GONE)
        return USE_DESTROYS;
    if (is_noted(argument) || may_be_filled_in(argument))
        return USE_CHANGES;
    if (argument->is_output)
        return USE_FINDS;
    return position == implied_target(call->row) ? USE_CHANGES : USE_NEEDS;
}

static void add_use(object_uses *uses, uint64_t key, enum use use)
{
    if (key)
        ARRAY_PUSH(uses, (struct object_use){key, use});
}

static bool is_typed_handle(const struct call *call, const struct api_argument *argument)
{
    return argument->link == LINK_TYPED && api_shape_is_stateless(argument) &&
           argument->linked != API_NO_ARGUMENT &&
           api_shape_of(call->row, argument, (int64_t)call->values[argument->linked].word, 1)
                   .kind == KIND_HANDLE;
}

static void add_handles(const struct call *call, int position, object_uses *uses)
{
    const struct api_argument *argument = &call->row->arguments[position];
    const struct value *value = &call->values[position];
    bool is_handle = argument->kind == KIND_HANDLE || argument->role == ROLE_NEW ||
                     argument->role == ROLE_GONE || is_noted(argument);
    if (value->bytes) {
        struct elements elements = value_elements(value, argument->kind, argument->width);
        for (size_t i = 0; elements.kind == KIND_HANDLE && i < elements.count; i++)
            add_use(uses, elements_word(elements, i), use_of(call, position));
    } else if (is_handle || is_typed_handle(call, argument)) {
        add_use(uses, value->word, use_of(call, position));
    }
}

void lifetime_list_uses(const struct call *call, object_uses *uses)
{
    enum api_action action = call->row->action;
    uint64_t address = call_word(call, ROLE_ADDRESS);
    uses->count = 0;
    if (action == ACTION_LOAD || action == ACTION_UNLOAD) {
        add_use(uses, MODULE_KEY(call_word(call, action == ACTION_LOAD ? ROLE_NEW : ROLE_MODULE)),
                action == ACTION_LOAD ? USE_MAKES : USE_DESTROYS);
        return;
    }
    if (address && (action == ACTION_ALLOCATE || action == ACTION_RELEASE))
        add_use(uses, ALLOCATION_KEY(address), action == ACTION_RELEASE ? USE_DESTROYS : USE_MAKES);
    if (action == ACTION_LOCATE)
        add_use(uses, VARIABLE_KEY(address), USE_MAKES);
    if (action == ACTION_MAKE_PHYSICAL ||
        (action == ACTION_ALLOCATE && call->row->flags & API_MAPPED))
        add_use(uses, PHYSICAL_KEY(call_word(call, ROLE_VALUE)),
                action == ACTION_ALLOCATE ? USE_NEEDS : USE_MAKES);
    for (int i = 0; i < call->row->parameter_count; i++)
        add_handles(call, i, uses);
}

/* A library's attribute has a name or a label. Elsewhere a setting is about its handles. */
static bool tells_settings_apart(const struct api_function *row,
                                 const struct api_argument *argument)
{
    if (argument->is_output || argument->role == ROLE_VALUE)
        return false;
    if (!api_is_math(row->library))
        return argument->kind == KIND_HANDLE
                   ? strcmp(argument->detail, "graph") != 0
                   : argument->kind == KIND_ENUM || lifetime_effect(row) == EFFECT_CONFIGURES;
    for (unsigned i = 0; i < row->parameter_count; i++) {
        const struct api_argument *other = &row->arguments[i];
        if ((other->rule == RULE_FUSED_CONSTANT || other->rule == RULE_FUSED_VARIANT) &&
            &row->arguments[other->linked] == argument)
            return true;
    }
    return false;
}

static uint64_t function_key(const struct api_function *row)
{
    return (uint64_t)(row - api_functions) << 32;
}

uint64_t lifetime_plain_setting_key(const struct api_function *row)
{
    bool is_plain = row->action == ACTION_LIBRARY && api_is_math(row->library) &&
                    lifetime_effect(row) == EFFECT_SETS && !has_role(row, ROLE_NAME);
    for (unsigned i = 0; is_plain && i < row->parameter_count; i++) {
        const struct api_argument *argument = &row->arguments[i];
        is_plain = !argument->is_output && argument->link != LINK_TYPED &&
                   (i ? argument->kind != KIND_HANDLE && !is_noted(argument)
                      : is_noted(argument) && argument->link == LINK_NONE);
    }
    return is_plain ? function_key(row) : 0;
}

uint64_t lifetime_setting_key(const struct call *call)
{
    const struct api_function *row = call->row;
    uint64_t key = function_key(row) ^ call_word(call, ROLE_NAME);
    bool has_labels = !api_is_math(row->library) || has_role(row, ROLE_VALUE) ||
                      row->arguments[row->parameter_count - 1].link == LINK_TYPED;
    for (unsigned i = 0; has_labels && i < row->parameter_count; i++) {
        const struct value *value = &call->values[i];
        if (tells_settings_apart(row, &row->arguments[i]))
            key = value->bytes ? XXH3_64bits_withSeed(value->bytes, value->size, key)
                               : XXH3_64bits_withSeed(&value->word, sizeof value->word, key);
    }
    return key;
}

bool function_takes_payloads(uint64_t id)
{
    static uint8_t *answers; /* by function: 1 for no, 2 for yes */
    if (id >= api_function_count)
        return false;
    answers = answers ? answers : must_alloc(api_function_count, 1);
    if (!answers[id]) {
        answers[id] = 1;
        for (unsigned i = 0; i < api_functions[id].argument_count; i++)
            answers[id] = api_functions[id].arguments[i].kind == KIND_PAYLOAD ? 2 : answers[id];
    }
    return answers[id] == 2;
}

static void each_argument_payload(struct cursor body, payload_taker take, void *context)
{
    uint64_t id = take_number(&body);
    if (!function_takes_payloads(id))
        return;
    const struct api_function *row = &api_functions[id];
    for (skip_numbers(&body, 5); body.at < body.end;) {
        uint64_t key = take_number(&body);
        uint64_t number = take_number(&body);
        if (key & 1)
            take_span(&body, number);
        else if (key >> 1 < row->argument_count && row->arguments[key >> 1].kind == KIND_PAYLOAD)
            take(context, number);
    }
}

void record_each_payload(unsigned type, struct cursor body, payload_taker take, void *context)
{
    if (type == RECORD_ENTER) {
        each_argument_payload(body, take, context);
    } else if (type == RECORD_MEMORY || type == RECORD_VARIABLE) {
        skip_numbers(&body, type == RECORD_MEMORY ? 4 : 3);
        take(context, take_number(&body));
    } else if (type == RECORD_OPERATOR) {
        struct operator_call call;
        bool is_whole = operator_decode(body, &call);
        for (size_t i = 0; is_whole && i < call.count; i++)
            take(context, call.tensors[i].payload);
    }
}
