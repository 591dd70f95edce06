/* Which records and arguments a redacted trace has. Saved data is replaced as it is read. */
#include "replayer/reduce/redact.h"
#include "schema/api/shapes.h"

enum {
    SHORTEST_TEXT = 10, /* in a kernel's parameters; numbers seldom look like so long a one */
};

static uint8_t *make_editable(struct redaction *redaction, struct value *value)
{
    free(redaction->edited);
    value->bytes = redaction->edited = must_copy(value->bytes, value->size);
    return redaction->edited;
}

/* The padding of a struct holds whatever was on the job's stack. */
static void blank_texts(uint8_t *bytes, size_t size)
{
    for (size_t at = 0, end; at < size; at = end + 1) {
        for (end = at; end < size && bytes[end] >= ' ' && bytes[end] <= '~';)
            end++;
        if (end - at >= SHORTEST_TEXT)
            memset(bytes + at, 0, end - at);
    }
}

/* Neighbours differ, so that each sequence still fits its input. */
static void replace_labels(uint8_t *bytes, size_t size)
{
    int32_t largest = 0;
    for (size_t at = 0; size - at >= sizeof largest; at += sizeof largest) {
        int32_t label = (int32_t)api_read_word(bytes + at, KIND_INT, sizeof label);
        largest = label > largest ? label : largest;
    }
    for (size_t at = 0; size - at >= sizeof largest; at += sizeof largest) {
        int32_t label = largest > 1 ? 1 + (int32_t)(at / sizeof label % 2) : largest;
        memcpy(bytes + at, &label, sizeof label);
    }
}

static void blank_host_words(uint8_t *bytes, size_t size)
{
    for (size_t at = 0; size - at >= sizeof(struct api_host_word);
         at += sizeof(struct api_host_word))
        memset(bytes + at + offsetof(struct api_host_word, bytes), 0, sizeof(uint64_t));
}

static bool names_code(const struct call *call, const struct api_argument *argument)
{
    enum api_action action = call->row->action;
    return argument->role == ROLE_NAME &&
           (action == ACTION_LAUNCH || action == ACTION_COPY || action == ACTION_FIND_KERNEL ||
            action == ACTION_LOCATE || call->row == &api_functions[API_UNLISTED] ||
            call->row->role_positions[ROLE_MODULE_ID] >= 0);
}

bool redact_argument(struct rewrite *rewrite, const struct call *call,
                     const struct api_argument *argument, struct value *value)
{
    struct redaction *redaction = (struct redaction *)rewrite;
    const struct finding *finding = redaction->result->goal.finding;
    if (!value->bytes || !value->size)
        return true;
    if (argument->kind == KIND_STRING)
        return names_code(call, argument);
    size_t prefix =
        argument->kind == KIND_TYPED && value->size >= API_SHAPE_BYTES ? API_SHAPE_BYTES : 0;
    enum api_kind kind = prefix ? value->bytes[0] : argument->kind;
    if (argument->rule == RULE_LABELS && finding && finding->call == call->number)
        redaction->result->kept_host_arrays = true;
    else if (argument->rule == RULE_LABELS)
        replace_labels(make_editable(redaction, value) + prefix, value->size - prefix);
    /* A graph's scalars, such as an epsilon, are passed from the host. */
    else if (argument->role == ROLE_HOST_MEMORY && !strstr(call->row->symbol, "Backend"))
        blank_host_words(make_editable(redaction, value), value->size);
    else if (kind == KIND_STRING || kind >= KIND_BYTES)
        blank_texts(make_editable(redaction, value) + prefix, value->size - prefix);
    return true;
}

/* The records that are copied by their numbers alone, without any text that follows those. */
static const struct {
    enum record_type type;
    uint8_t numbers;
    bool ends_in_text;
} numeric_records[] = {
    {RECORD_FINISHED, 1, false},     {RECORD_FAULT, 2, false},    {RECORD_GAP, 1, false},
    {RECORD_OPERATOR_END, 1, false}, {RECORD_UNSEEN, 1, false},   {RECORD_MARK, 4, true},
    {RECORD_HANG, 2, true},          {RECORD_CUT, 1, false},      {RECORD_RESUME, 1, false},
    {RECORD_CHECKPOINT, 1, false},   {RECORD_UNLOADED, 1, false},
};

void redact_event(struct rewrite *rewrite, const struct trace_event *event)
{
    const struct redaction *redaction = (struct redaction *)rewrite;
    const struct finding *finding = redaction->result->goal.finding;
    struct operator_call call;
    struct cursor body = event_body(event);
    if (event->type == RECORD_MEMORY && !snapshot_of(event).is_input &&
        !(rewrite->trace->exact && snapshot_of(event).call == finding->call))
        rewrite_input(rewrite, snapshot_of(event));
    else if (event->type == RECORD_ENTER || event->type == RECORD_EXIT ||
             event->type == RECORD_MEMORY || event->type == RECORD_VARIABLE ||
             (event->type >= RECORD_TENSOR && event->type <= RECORD_TENSOR_FREED) ||
             (event->type == RECORD_OPERATOR && operator_decode(body, &call)))
        rewrite_event(rewrite, event);
    for (size_t i = 0; i < COUNT_OF(numeric_records); i++) {
        uint64_t numbers[8] = {0};
        if (numeric_records[i].type != event->type)
            continue;
        for (size_t j = 0; j < numeric_records[i].numbers; j++)
            numbers[j] = take_number(&body);
        rewrite_numbers(rewrite, event->type, numbers,
                        numeric_records[i].numbers + numeric_records[i].ends_in_text);
    }
}
