#include "cli/call_printing.h"

#include <inttypes.h>

#include "cli/json.h"
#include "cli/stack_printing.h"
#include "cli/terminal.h"
#include "cli/value_printing.h"
#include "schema/imported.h"

enum {
    MAX_SHOWN_DEPTH = 8,
    CALL_COLUMN = 29,
};

bool is_shown(const struct call *call, const struct trace_argument *argument)
{
    return call->values[argument->position].present && call->function->name[0];
}

unsigned depth_of(const struct call *call)
{
    struct call outer;
    unsigned depth = 0;
    for (uint64_t parent = call->parent; parent && depth < MAX_SHOWN_DEPTH; depth++)
        parent = call_find(call->trace, call->process, parent, &outer) ? outer.parent : 0;
    return depth;
}

/* A call with no row has the flag during any capture, since its stream is not known. */
static bool is_captured(const struct call *call)
{
    return call->flags & CALL_CAPTURING && !call->parent && call->row->action != ACTION_UNSUPPORTED;
}

void print_call(const struct listed_call *listed)
{
    const struct call *call = listed->call;
    set_style(call_failed(call) || !call->returned          ? STYLE_BAD
              : call->parent || call->flags & CALL_STAND_IN ? STYLE_FAINT
                                                            : STYLE_PLAIN);
    print_safely(stdout, "%7" PRIu64 " %7" PRIu64 " %11.6f  %*s%s(", call->number, call->thread,
                 (double)call->start_ns / 1e9, 2 * (int)depth_of(call), "", call_name(call));
    const char *separator = "";
    for (unsigned i = 0; i < call->function->argument_count; i++) {
        const struct trace_argument *argument = &call->function->arguments[i];
        if (!is_shown(call, argument))
            continue;
        char *text = render_argument(call, argument, false).text;
        print_safely(stdout, "%s%s=%s", separator, argument->name, text);
        free(text);
        separator = ", ";
    }
    print_safely(stdout, "%s) = %s", call->row->flags & API_BY_NAME ? "..." : "",
                 call_status(call).text);
    if (call->flags & CALL_STAND_IN)
        fputs("  (stand-in)", stdout);
    if (is_captured(call))
        fputs("  (captured)", stdout);
    set_style(STYLE_PLAIN);
    putchar('\n');
    ARRAY_EACH(meaning, &listed->meanings) {
        print_safely(stdout, "%*s%s: %s", CALL_COLUMN + 4, "", meaning->name, meaning->text);
        putchar('\n');
    }
}

void print_call_with_stack(const struct listed_call *listed)
{
    print_call(listed);
    print_stack(&terminal_prose, "", CALL_COLUMN + 4,
                stack_find(listed->call->process, listed->call->span.stack), false);
}

void json_call(const struct listed_call *listed)
{
    const struct call *call = listed->call;
    json_open(NULL, '{');
    json_uint("call", call->number);
    json_text("function", call_name(call));
    json_open("args", '{');
    for (unsigned i = 0; i < call->function->argument_count; i++) {
        const struct trace_argument *argument = &call->function->arguments[i];
        if (!is_shown(call, argument))
            continue;
        struct rendering rendering = render_argument(call, argument, true);
        (rendering.is_literal ? json_literal : json_text)(argument->name, rendering.text);
        free(rendering.text);
    }
    json_close('}');
    json_open("descriptors", '{');
    ARRAY_EACH(meaning, &listed->meanings)
        json_text(meaning->name, meaning->text);
    json_close('}');
    struct status_name status = call_status(call);
    json_text("status", call->returned && !(call->flags & CALL_NO_STATUS) ? status.text : NULL);
    if (process_is_imported(call->process))
        json_bool("stand_in", call->flags & CALL_STAND_IN);
    if (is_captured(call))
        json_bool("captured", true);
    json_int("pid", call->process->pid);
    json_uint("thread", call->thread);
    if (listed->stream)
        json_address("stream", listed->stream->handle);
    else
        json_text("stream", NULL);
    json_uint("start_ns", call->start_ns);
    json_number_or_null("end_ns", call->returned ? call->end_ns : 0);
    json_number_or_null("parent", call->parent);
    json_number_or_null("stack",
                        stack_find(call->process, call->span.stack) ? call->span.stack : 0);
    json_uint("depth", depth_of(call));
    json_text("tap", call->flags & CALL_BY_CUPTI          ? "cupti"
                     : process_is_imported(call->process) ? "log"
                                                          : "interpose");
    json_close('}');
}
