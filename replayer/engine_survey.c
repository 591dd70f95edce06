/* What must be known of a whole process before any of it is replayed. */
#include "replayer/engine_state.h"
#include "replayer/statuses.h"

bool call_is_replayed(const struct call *call)
{
    return !(call->flags & (CALL_INNER | CALL_DELEGATED));
}

/* One of a card's several contexts takes only its own objects with it, and which is not known. */
bool call_resets_card(const struct call *call)
{
    return call->row->action == ACTION_RESET && call_is_replayed(call) && call_succeeded(call) &&
           !call_value(call, ROLE_CONTEXT)->present;
}

void setting_follow(struct setting *setting, const struct call *call)
{
    streams_follow(&setting->streams, call);
    if (call_resets_card(call))
        setting->resets[streams_device_of_call(&setting->streams, call) % MAX_CARDS]++;
}

uint64_t setting_module(struct setting *setting, const struct call *call)
{
    uint64_t card = streams_device_of_call(&setting->streams, call) % MAX_CARDS;
    return recorded_module(call_word(call, ROLE_MODULE_ID)) | card << 32 |
           (uint64_t)setting->resets[card] << 40;
}

static bool locates_variable(const struct call *call)
{
    return call->row->action == ACTION_LOCATE && call_is_replayed(call) && call_succeeded(call) &&
           call_value(call, ROLE_NAME)->bytes && call_word(call, ROLE_MODULE_ID) &&
           range_is_plausible(call_word(call, ROLE_ADDRESS), 1);
}

const struct located_variable *setting_variable(const struct replay *replay,
                                                struct setting *setting, const struct call *call)
{
    ARRAY_EACH(variable, &replay->variables) {
        if (variable->address == call_word(call, ROLE_ADDRESS) &&
            variable->module == setting_module(setting, call))
            return variable;
    }
    return NULL;
}

static void note_host_addresses(struct replay *replay, const struct call *call)
{
    const struct value *words = call_value(call, ROLE_HOST_MEMORY);
    struct api_host_word word;
    for (size_t at = 0; words->size - at >= sizeof word; at += sizeof word) {
        memcpy(&word, words->bytes + at, sizeof word);
        map_put(&replay->host_addresses, word.address, replay);
    }
}

static bool shares_memory(const struct call *call)
{
    return !api_is_math(call->row->library) &&
           (strstr(call_name(call), "EnablePeerAccess") || strstr(call_name(call), "SetAccess"));
}

/* `makers` has the call that made each handle, doubled, plus 1 once it has been mapped. */
static void note_mapping(struct replay *replay, struct map *makers, const struct call *call)
{
    bool maps = call->row->action == ACTION_ALLOCATE && call->row->flags & API_MAPPED;
    if ((!maps && call->row->action != ACTION_MAKE_PHYSICAL) || !call_is_replayed(call) ||
        !call_succeeded(call))
        return;
    uint64_t handle = call_word(call, ROLE_VALUE);
    uintptr_t known = maps ? (uintptr_t)map_get(makers, handle) : call->number * 2;
    if (known & 1)
        map_put(&replay->remapped, known / 2, replay);
    if (known)
        map_put(makers, handle, (void *)(known | maps));
}

void replay_prepare(struct replay *replay, const struct trace *trace,
                    const struct trace_process *process, struct report *report)
{
    *replay =
        (struct replay){.trace = trace, .process = process, .report = report, .until = NO_EVENT};
    const char *exit_code = trace_meta(trace, "exit_code");
    replay->job_succeeded = exit_code && strcmp(exit_code, "0") == 0;
    failure_find(trace, process, &replay->failure);
    struct setting setting = {0};
    struct map makers = {0};
    struct call call;
    ARRAY_EACH(event, &process->events) {
        if (event->type != RECORD_EXIT || !call_decode(trace, process, event->call, &call))
            continue;
        setting_follow(&setting, &call);
        note_host_addresses(replay, &call);
        note_mapping(replay, &makers, &call);
        if (call.row->flags & API_WORK && !call.parent)
            replay->last_library_work = call.number;
        replay->has_peers |= shares_memory(&call);
        replay->has_captures |= call.row->action == ACTION_BEGIN_CAPTURE;
        uint64_t address = call_word(&call, ROLE_ADDRESS);
        uint64_t size = call_word(&call, ROLE_BYTES);
        if ((call.row->action == ACTION_ALLOCATE || call.row->action == ACTION_ADD_NODE) &&
            call_is_replayed(&call) && call_succeeded(&call) && range_is_plausible(address, size)) {
            ranges_merge(&replay->footprint, address, size);
            if (call.row->flags & API_MAPPED)
                ranges_merge(&replay->arenas, address, size);
        }
        if (locates_variable(&call) && !setting_variable(replay, &setting, &call))
            ARRAY_PUSH(&replay->variables,
                       (struct located_variable){setting_module(&setting, &call), address, size,
                                                 call_text(&call, ROLE_NAME)});
    }
    streams_free(&setting.streams);
    map_free(&makers, NULL);
}

bool replay_was_a_probe(const struct replay *replay, const struct call *failed)
{
    enum meaning meaning = status_meaning(call_status(failed));
    /* As when an engine's kernel does not compile. */
    bool broke_down = failed->row->flags & API_FINALIZES && meaning == MEANING_INTERNAL_ERROR;
    return api_is_math(failed->row->library) && failed->row->flags & (API_ADVICE | API_FINALIZES) &&
           (replay->job_succeeded || replay->last_library_work > failed->number) &&
           (meaning == MEANING_NOT_SUPPORTED || broke_down);
}

void replay_free(struct replay *replay)
{
    ARRAY_EACH(variable, &replay->variables)
        free(variable->name);
    ARRAY_FREE(&replay->variables);
    ARRAY_FREE(&replay->footprint);
    ARRAY_FREE(&replay->arenas);
    map_free(&replay->remapped, NULL);
    map_free(&replay->host_addresses, NULL);
    failure_free(&replay->failure);
}
