/* Names the launch that failed when replay could not, from where and how the device stopped. */
#include <ctype.h>
#include <cuda.h>
#include <inttypes.h>

#include "replayer/explain/rules.h"
#include "schema/graphs.h"

enum {
    MAX_NAMED_SUSPECTS = 8
};

/* FILE:LINE: FUNCTION: block: [0,0,0], thread: [2,0,0] Assertion `CONDITION` failed. */
struct assertion {
    char *file, *function, *condition;
    uint32_t line, block[3], thread[3];
};

enum resemblance {
    IMPOSSIBLE, /* the launch has no such thread */
    NO_SIGN,
    SAME_FILE,
    SAME_FUNCTION,
};

static void read_triple(const char *text, uint32_t *numbers)
{
    char *end = strchr(text, '[');
    for (int i = 0; i < 3 && end && *end; i++)
        numbers[i] = (uint32_t)strtoul(end + 1, &end, 10);
}

/* The name before the parameters, which is all that some builds print. */
static char *bare_function(const char *start, const char *end)
{
    const char *parameters = memchr(start, '(', (size_t)(end - start));
    const char *name = end = parameters ? parameters : end;
    while (name > start && (isalnum((unsigned char)name[-1]) || name[-1] == '_'))
        name--;
    return must_copy(name, (size_t)(end - name));
}

static bool read_assertion(const char *text, struct assertion *assertion)
{
    static const char opening[] = "] Assertion `";
    const char *colon = text ? strchr(text, ':') : NULL;
    while (colon && !isdigit((unsigned char)colon[1]))
        colon = strchr(colon + 1, ':');
    const char *block = colon ? strstr(colon, ": block: [") : NULL;
    const char *thread = block ? strstr(block, "thread: [") : NULL;
    const char *condition = thread ? strstr(thread, opening) : NULL;
    if (!condition)
        return false;
    condition += strlen(opening);
    const char *end = strrchr(condition, '`');
    assertion->file = must_copy(text, (size_t)(colon - text));
    assertion->line = (uint32_t)strtoul(colon + 1, NULL, 10);
    assertion->function = bare_function(colon, block);
    assertion->condition =
        must_copy(condition, end ? (size_t)(end - condition) : strlen(condition));
    read_triple(block, assertion->block);
    read_triple(thread, assertion->thread);
    return true;
}

static bool has_index(const struct value *shape, const uint32_t *index)
{
    uint32_t sizes[3];
    return value_items(shape, sizes, 3) != 3 ||
           (index[0] < sizes[0] && index[1] < sizes[1] && index[2] < sizes[2]);
}

/* A mangled name spells each part after its length, and an anonymous namespace after its file. */
static enum resemblance resemblance_of(const struct call *call, const struct assertion *assertion)
{
    if (!assertion->file)
        return NO_SIGN;
    if (!has_index(call_value(call, ROLE_GRID), assertion->block) ||
        !has_index(call_value(call, ROLE_BLOCK), assertion->thread))
        return IMPOSSIBLE;
    const char *file_name = basename(assertion->file);
    char *kernel = call->row->action == ACTION_LAUNCH ? call_text(call, ROLE_NAME) : NULL;
    char *function = must_format("%zu%s", strlen(assertion->function), assertion->function);
    char *file =
        must_format("_%zu_%.*s_cu_", strlen(file_name), (int)strcspn(file_name, "."), file_name);
    enum resemblance resemblance = NO_SIGN;
    if (kernel && *assertion->function &&
        (strstr(kernel, function) || strcmp(kernel, assertion->function) == 0))
        resemblance = SAME_FUNCTION;
    else if (kernel && strstr(kernel, file))
        resemblance = SAME_FILE;
    free(file);
    free(function);
    free(kernel);
    return resemblance;
}

/* The suspects that fit the evidence best. */
struct shortlist {
    call_numbers calls;
    enum resemblance resemblance;
    bool is_one_call; /* of the job's, which may have made several launches */
    bool has_front;
};

static struct shortlist make_shortlist(const struct replay *replay,
                                       const struct assertion *assertion)
{
    struct shortlist list = {0};
    struct call call;
    struct call stand_in;
    uint64_t last_root = 0;
    ARRAY_EACH(suspect, &replay->failure.suspects) {
        call_find(replay->trace, replay->process, *suspect, &call);
        bool is_delegated = call.flags & CALL_DELEGATED && call_find_stand_in(&call, &stand_in);
        enum resemblance resemblance = resemblance_of(is_delegated ? &stand_in : &call, assertion);
        if (resemblance < list.resemblance)
            continue;
        if (resemblance > list.resemblance)
            list.calls.count = list.has_front = 0;
        call_to_outermost(&call);
        list.resemblance = resemblance;
        list.is_one_call = !list.calls.count || (list.is_one_call && last_root == call.number);
        list.has_front |= *suspect == replay->failure.stopped_at;
        last_root = call.number;
        ARRAY_PUSH(&list.calls, *suspect);
    }
    return list;
}

/* The nodes of a graph that fit the evidence best. */
static call_numbers shortlist_nodes(const struct call *launch, const struct assertion *assertion)
{
    call_numbers nodes = graph_work_list(launch);
    enum resemblance best = NO_SIGN;
    size_t kept = 0;
    struct call call;
    ARRAY_EACH(node, &nodes) {
        graph_find_work(launch->trace, launch->process, launch->number, *node, &call);
        enum resemblance resemblance = resemblance_of(&call, assertion);
        if (resemblance < best)
            continue;
        kept = resemblance > best ? 0 : kept;
        best = resemblance;
        nodes.items[kept++] = *node;
    }
    nodes.count = kept;
    return nodes;
}

static void add_nodes(struct finding *finding, const struct replay *replay,
                      const call_numbers *nodes)
{
    if (nodes->count == 1) {
        finding_evidence(finding, "No other kernel of the graph fits.");
        return;
    }
    for (size_t i = 0; i < nodes->count && i < MAX_NAMED_SUSPECTS; i++)
        finding_evidence(finding, "Suspect: the graph's node from %s%s.",
                         call_phrase(replay->trace, replay->process, nodes->items[i]).text,
                         call_place_phrase(replay->trace, replay->process, nodes->items[i]).text);
    if (nodes->count > MAX_NAMED_SUSPECTS)
        finding_evidence(finding, "So are %zu more; `culprit replay --on gpu` runs each alone.",
                         nodes->count - MAX_NAMED_SUSPECTS);
}

static void add_assertion(struct finding *finding, const struct assertion *assertion)
{
    const uint32_t *thread = assertion->thread;
    const uint32_t *block = assertion->block;
    finding->file = must_format("%s", assertion->file);
    finding->line = assertion->line;
    finding_evidence(
        finding,
        "The device printed that thread (%u,%u,%u) of block (%u,%u,%u) failed `%s`, at %s:%u.",
        thread[0], thread[1], thread[2], block[0], block[1], block[2], assertion->condition,
        basename(assertion->file), assertion->line);
}

static void add_grounds(struct finding *finding, const struct replay *replay,
                        const struct shortlist *list)
{
    size_t unfinished = replay->failure.suspects.count;
    if (list->is_one_call && list->calls.count == unfinished)
        finding_evidence(finding,
                         "It was the only work that had not finished when the device failed.");
    else if (list->has_front)
        finding_evidence(finding,
                         "Its stream had finished all the work before it, and never got past it.");
    if (list->resemblance >= SAME_FILE)
        finding_evidence(finding, "The kernel's name has the assertion's %s in it.",
                         list->resemblance == SAME_FILE ? "file" : "function");
    else if (list->calls.count < unfinished && !list->has_front)
        finding_evidence(finding, "No other unfinished launch has such a thread.");
}

void finding_add_suspects(const struct replay *replay, struct finding *finding,
                          const uint64_t *calls, size_t count)
{
    for (size_t i = 0; i < count && i < MAX_NAMED_SUSPECTS; i++)
        finding_evidence(finding, "Suspect: %s had not finished%s.",
                         call_phrase(replay->trace, replay->process, calls[i]).text,
                         call_place_phrase(replay->trace, replay->process, calls[i]).text);
    if (count > MAX_NAMED_SUSPECTS)
        finding_evidence(finding, "Nor had %zu later calls.", count - MAX_NAMED_SUSPECTS);
}

struct finding *explain_suspects(const struct replay *replay)
{
    const struct failure *failure = &replay->failure;
    struct assertion assertion = {0};
    if (failure->device_error == CUDA_ERROR_ASSERT)
        read_assertion(replay->process->error_output.assertion, &assertion);
    struct shortlist list = make_shortlist(replay, &assertion);
    struct call call;
    /* With several suspects left, none of them is accused. */
    bool named = (list.is_one_call || list.has_front) && list.resemblance != IMPOSSIBLE &&
                 !failure->has_unseen_work &&
                 call_find(replay->trace, replay->process, list.calls.items[0], &call);
    call_numbers nodes = {0};
    if (named && call.row->action == ACTION_LAUNCH_GRAPH)
        nodes = shortlist_nodes(&call, &assertion);
    if (nodes.count == 1)
        graph_find_work(replay->trace, replay->process, call.number, nodes.items[0], &call);
    struct finding *finding =
        report_device_error(replay, named ? &call : NULL, failure->device_error,
                            named ? CERTAINTY_LIKELY : CERTAINTY_POSSIBLE);
    finding_set_process(finding, replay->process);
    if (assertion.file)
        add_assertion(finding, &assertion);
    if (named)
        add_grounds(finding, replay, &list);
    else
        finding_add_suspects(replay, finding, list.calls.items, list.calls.count);
    add_nodes(finding, replay, &nodes);
    if (failure->has_unseen_work)
        finding_evidence(finding,
                         "Work that is not in the trace, from a pause, from standby or from "
                         "before the window, may not have finished either.");
    finding_evidence(finding, "Replay on the CPU did not find the faulting instruction.");
    finding_fix(finding,
                "%sRecord again with --exact, which pins the failing launch and saves its inputs, "
                "from a build with PTX and -lineinfo.",
                assertion.file ? "Check the kernel's inputs against that condition. " : "");
    ARRAY_FREE(&list.calls);
    ARRAY_FREE(&nodes);
    free(assertion.file);
    free(assertion.function);
    free(assertion.condition);
    return finding;
}
