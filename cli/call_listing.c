#include "cli/call_listing.h"

#include <fnmatch.h>
#include <stdio.h>

#include "replayer/cpu/model.h"
#include "schema/failure.h"

struct follower {
    const struct trace_process *process;
    size_t next;
    struct streams streams;
    struct failure failure;
    struct model model;
};

static bool is_modelled(const struct call *call)
{
    return call->row->action == ACTION_LIBRARY && !(call->flags & CALL_INNER) &&
           !(call->row->flags & (API_BY_NAME | API_VALUE));
}

static const struct stream *follow_streams(struct streams *streams, const struct call *call)
{
    enum api_action action = call->row->action;
    const struct stream *dropped = action == ACTION_DROP_STREAM
                                       ? map_get(&streams->by_handle, call_word(call, ROLE_GONE))
                                       : NULL;
    streams_follow(streams, call);
    if (action == ACTION_MAKE_STREAM)
        return map_get(&streams->by_handle, call_word(call, ROLE_NEW));
    bool has_stream = api_runs_kernels(call->row) || action == ACTION_COPY ||
                      action == ACTION_FILL || call_value(call, ROLE_STREAM)->present;
    return has_stream ? streams_of_call(streams, call) : dropped;
}

static bool passes(const struct call_filter *filter, const struct follower *follower,
                   const struct listed_call *listed)
{
    const struct call *call = listed->call;
    bool is_named = !filter->functions.count;
    ARRAY_EACH(pattern, &filter->functions)
        is_named |= fnmatch(*pattern, call_name(call), 0) == 0;
    bool went_wrong =
        call_failed(call) || !call->returned || failure_suspects(&follower->failure, call->number);
    return is_named && call->number >= filter->first && (went_wrong || !filter->only_failed) &&
           (!filter->by_thread || call->thread == filter->thread) &&
           (!filter->by_stream || (listed->stream && listed->stream->handle == filter->stream));
}

static void add_meaning(struct listed_call *listed, const char *name, const struct text *text)
{
    ARRAY_EACH(meaning, &listed->meanings) {
        if (strcmp(meaning->name, name) == 0)
            return;
    }
    ARRAY_PUSH(&listed->meanings,
               (struct meaning){must_format("%s", name), must_format("%s", text->characters)});
}

/* A descriptor goes by the name of the memory that it describes, where the call has any. */
static const char *name_for(const struct api_function *row, size_t position)
{
    for (size_t i = 0; i < row->parameter_count; i++) {
        if (row->arguments[i].link >= LINK_READS && row->arguments[i].linked == position)
            return row->arguments[i].name;
    }
    return row->arguments[position].name;
}

static void resolve(const struct model *model, struct listed_call *listed)
{
    const struct call *call = listed->call;
    for (size_t i = 0; model->operation && i < model->operation->operands.count; i++) {
        const struct operand *operand = &model->operation->operands.items[i];
        struct text text = {0};
        layout_describe(&operand->view.layout, &text);
        if (!operand->is_space && operand->view.layout.rank)
            add_meaning(listed, operand->name, &text);
    }
    /* One attribute of many says little about the whole. */
    if (call->row->role_positions[ROLE_NAME] >= 0)
        return;
    for (size_t i = 0; i < call->row->parameter_count; i++) {
        const struct api_argument *argument = &call->row->arguments[i];
        struct text text = {0};
        if (argument->kind == KIND_HANDLE && argument->role != ROLE_STREAM &&
            model_describe(model, call->values[i].word, &text))
            add_meaning(listed, name_for(call->row, i), &text);
    }
}

/* Each process's calls are in order already, and their numbers give one order across them. */
static struct follower *next_follower(struct follower *followers, size_t count)
{
    struct follower *first = NULL;
    uint64_t lowest = UINT64_MAX;
    for (struct follower *each = followers; each < followers + count; each++) {
        if (each->next < each->process->calls.count &&
            each->process->calls.items[each->next].number <= lowest) {
            lowest = each->process->calls.items[each->next].number;
            first = each;
        }
    }
    return first;
}

void list_calls(const struct trace *trace, const struct call_filter *filter,
                void (*show)(const struct listed_call *listed), void *context)
{
    size_t count = trace->processes.count;
    struct follower *followers = must_alloc(count, sizeof *followers);
    for (size_t i = 0; i < count; i++) {
        followers[i].process = &trace->processes.items[i];
        model_start(&followers[i].model);
        if (filter->only_failed)
            failure_find(trace, followers[i].process, &followers[i].failure);
    }
    struct call call;
    for (struct follower *follower;
         (follower = next_follower(followers, count)) && !ferror(stdout);) {
        call_decode(trace, follower->process, follower->next++, &call);
        if (filter->last && call.number > filter->last)
            break;
        struct listed_call listed = {
            &call, follow_streams(&follower->streams, &call), {0}, context};
        if (is_modelled(&call))
            model_follow(&follower->model, &call, 0);
        if (!passes(filter, follower, &listed))
            continue;
        if (is_modelled(&call))
            resolve(&follower->model, &listed);
        show(&listed);
        ARRAY_EACH(meaning, &listed.meanings) {
            free(meaning->name);
            free(meaning->text);
        }
        ARRAY_FREE(&listed.meanings);
    }
    for (size_t i = 0; i < count; i++) {
        streams_free(&followers[i].streams);
        failure_free(&followers[i].failure);
        model_free(&followers[i].model);
    }
    free(followers);
}
