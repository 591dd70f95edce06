#include "cli/mark_printing.h"

#include <inttypes.h>

#include "cli/json.h"
#include "cli/terminal.h"
#include "schema/marks.h"

struct interleaving {
    trace_marks marks;
    size_t next;
    const struct call_filter *filter;
    void (*print)(const struct listed_call *listed);
};

void json_marks(const struct trace *trace)
{
    trace_marks marks = marks_collect(trace);
    json_open("marks", '[');
    ARRAY_EACH(mark, &marks) {
        json_open(NULL, '{');
        json_text("kind", mark_kind_names[mark->kind]);
        json_text("text", mark->text);
        json_uint("after_call", mark->after_call);
        json_int("pid", mark->pid);
        json_uint("thread", mark->thread);
        json_uint("time_ns", mark->time_ns);
        json_close('}');
    }
    json_close(']');
    marks_free(&marks);
}

static void print_marks_before(struct interleaving *state, uint64_t call)
{
    const struct call_filter *filter = state->filter;
    for (; state->next < state->marks.count && state->marks.items[state->next].after_call < call;
         state->next++) {
        const struct trace_mark *mark = &state->marks.items[state->next];
        if (mark->after_call + 1 < filter->first ||
            (filter->by_thread && mark->thread != filter->thread))
            continue;
        print_safely(stdout, "%7s %7" PRIu64 " %11.6f  -- %s%s%s", "", mark->thread,
                     (double)mark->time_ns / 1e9, mark_kind_names[mark->kind],
                     *mark->text ? ": " : "", mark->text);
        putchar('\n');
    }
}

static void print_in_turn(const struct listed_call *listed)
{
    struct interleaving *state = listed->context;
    print_marks_before(state, listed->call->number);
    state->print(listed);
}

void print_calls_and_marks(const struct trace *trace, const struct call_filter *filter,
                           void (*print)(const struct listed_call *listed))
{
    struct interleaving state = {marks_collect(trace), 0, filter, print};
    list_calls(trace, filter, print_in_turn, &state);
    print_marks_before(&state, filter->last ? filter->last : UINT64_MAX);
    marks_free(&state.marks);
}
