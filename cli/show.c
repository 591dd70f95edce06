#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#include "base/prefix.h"
#include "base/text.h"
#include "cli/call_printing.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/mark_printing.h"
#include "cli/stack_printing.h"
#include "cli/summary.h"
#include "replayer/wording.h"
#include "schema/failure.h"
#include "schema/imported.h"

static void json_facts(const char *name, const struct trace_fact *facts, size_t count)
{
    json_open(name, '{');
    for (size_t i = 0; i < count; i++)
        json_text(facts[i].name, facts[i].value);
    json_close('}');
}

static void json_error_output(const char *name, const struct trace_stderr *output)
{
    json_open(name, '{');
    json_text("tail", output->tail);
    json_text("exception", output->exception);
    json_text("assertion", output->assertion);
    json_close('}');
}

static void json_frames(const struct trace_process *process)
{
    json_open("frames", '{');
    MAP_EACH(entry, &process->frames) {
        const struct trace_frame *frame = entry->value;
        char id[24];
        snprintf(id, sizeof id, "%" PRIu64, frame->id);
        json_open(id, '{');
        json_frame_fields(frame);
        json_number_or_null("caller", frame->caller ? frame->caller->id : 0);
        json_close('}');
    }
    json_close('}');
}

static void json_process(const struct trace_process *process)
{
    json_open(NULL, '{');
    json_int("pid", process->pid);
    json_int("parent_pid", process->parent_pid);
    json_text("program", process->program);
    json_facts("environment", process->facts.items, process->facts.count);
    json_error_output("stderr", &process->error_output);
    json_frames(process);
    json_open("devices", '[');
    ARRAY_EACH(device, &process->devices) {
        json_open(NULL, '{');
        json_int("ordinal", device->ordinal);
        json_text("name", device->name);
        json_int("sm", device->sm);
        json_int("memory", device->memory);
        json_text("uuid", device->uuid);
        json_close('}');
    }
    json_close(']');
    json_close('}');
}

static void json_failure(const struct trace *trace, const struct trace_process *process,
                         const struct failure *failure)
{
    json_open(NULL, '{');
    json_int("pid", process->pid);
    json_text("device_error", status_name(trace, API_DRIVER, 0, failure->device_error).text);
    json_number_or_null("noticed_by", failure->noticed_by);
    json_open("suspects", '[');
    ARRAY_EACH(suspect, &failure->suspects)
        json_uint(NULL, *suspect);
    json_close(']');
    json_close('}');
}

static void print_failure(const struct trace *trace, const struct trace_process *process,
                          const struct failure *failure)
{
    print_safely(stdout, "Failure    %s, noticed by %s",
                 status_name(trace, API_DRIVER, 0, failure->device_error).text,
                 failure->noticed_by ? call_phrase(trace, process, failure->noticed_by).text
                                     : "no call of the job's");
    putchar('\n');
    ARRAY_EACH(suspect, &failure->suspects) {
        struct text text = {0};
        text_add(&text, "%s%s", call_phrase(trace, process, *suspect).text,
                 call_place_phrase(trace, process, *suspect).text);
        print_paragraph("  suspect  ", text.characters);
    }
}

static void each_failure(const struct trace *trace,
                         void (*show)(const struct trace *, const struct trace_process *,
                                      const struct failure *))
{
    ARRAY_EACH(process, &trace->processes) {
        struct failure failure;
        failure_find(trace, process, &failure);
        if (failure.device_error)
            show(trace, process, &failure);
        failure_free(&failure);
    }
}

static void json_trace(const struct trace *trace, const struct call_filter *filter)
{
    json_open(NULL, '{');
    json_bool("emulated", trace->emulated);
    json_bool("complete", trace->complete);
    json_text("imported", trace_imported(trace));
    json_int("format", trace->format);
    json_uint("call_count", count_calls(trace).calls);
    json_uint("dropped", count_calls(trace).dropped);
    json_facts("meta", trace->meta.items, trace->meta.count);
    json_open("processes", '[');
    ARRAY_EACH(process, &trace->processes)
        json_process(process);
    json_close(']');
    json_error_output("other_stderr", &trace->other_output);
    json_open("libraries", '[');
    ARRAY_EACH(library, &trace->libraries) {
        if (!library->loaded)
            continue;
        json_open(NULL, '{');
        json_int("pid", library->pid);
        json_text("path", library->path);
        json_text("real_path", library->real_path);
        json_close('}');
    }
    json_close(']');
    if (filter) {
        json_marks(trace);
        json_open("failures", '[');
        each_failure(trace, json_failure);
        json_close(']');
        json_open("calls", '[');
        list_calls(trace, filter, json_call, NULL);
        json_close(']');
    }
    json_close('}');
}

static void print_trace(const struct trace *trace, const struct call_filter *filter,
                        bool with_stacks)
{
    print_summary(&terminal_prose, trace);
    if (!filter)
        return;
    each_failure(trace, print_failure);
    printf("\n%7s %7s %11s\n", "call", "thread", "seconds");
    print_calls_and_marks(trace, filter, with_stacks ? print_call_with_stack : print_call);
}

/* Decimal, or hexadecimal after 0x. Moves `text` past it. */
static bool take_integer(const char **text, uint64_t *number)
{
    char *end;
    if (!isdigit((unsigned char)**text))
        return false;
    errno = 0;
    *number = strtoull(*text, &end, strncasecmp(*text, "0x", 2) == 0 ? 16 : 10);
    *text = end;
    return !errno;
}

static bool parse_integer(const char *text, uint64_t *number)
{
    return take_integer(&text, number) && !*text;
}

/* 7, 7..9, 7.. or ..9; a dash serves as the dots do. */
static bool parse_range(const char *text, struct call_filter *filter)
{
    filter->first = filter->last = 0;
    if (isdigit((unsigned char)*text) && !take_integer(&text, &filter->first))
        return false;
    if (!*text)
        return (filter->last = filter->first) > 0;
    size_t mark = has_prefix(text, "..") ? 2 : *text == '-';
    return mark && (!text[mark] || (parse_integer(text + mark, &filter->last) && filter->last &&
                                    filter->last >= filter->first));
}

/* Gives what the option takes, if its value is not that; else NULL. */
static const char *add_to_filter(struct call_filter *filter, int option, const char *value)
{
    filter->only_failed |= option == 'x';
    filter->by_thread |= option == 't';
    filter->by_stream |= option == 'q';
    if (option == 'f')
        ARRAY_PUSH(&filter->functions, value);
    if (option == 't' && !parse_integer(value, &filter->thread))
        return "--thread takes a thread's number";
    if (option == 'q' &&
        !parse_integer(strcmp(value, "default") == 0 ? "0" : value, &filter->stream))
        return "--stream takes a handle such as 0x55d0c8a0, or 0 for the default streams";
    if (option == 'r' && !parse_range(value, filter))
        return "--range takes call numbers such as 7, 7..9, 7.. or ..9";
    return NULL;
}

static int show(int count, char **words, struct call_filter *filter)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'},
                                            {"summary", no_argument, NULL, 's'},
                                            {"function", required_argument, NULL, 'f'},
                                            {"thread", required_argument, NULL, 't'},
                                            {"stream", required_argument, NULL, 'q'},
                                            {"range", required_argument, NULL, 'r'},
                                            {"failed", no_argument, NULL, 'x'},
                                            {"stacks", no_argument, NULL, 'k'},
                                            {0}};
    bool as_json = false;
    bool with_calls = true;
    bool with_stacks = false;
    for (int option; (option = next_option(count, words, "", options)) != -1;) {
        as_json |= option == 'j';
        with_calls &= option != 's';
        with_stacks |= option == 'k';
        const char *wanted = add_to_filter(filter, option, optarg);
        if (wanted)
            return usage_error("%s, not %s", wanted, optarg);
    }
    struct trace *trace =
        open_named_trace(count, words, OPEN_DESPITE_DAMAGE | (with_calls ? OPEN_CALLS : 0));
    if (!trace)
        return EXIT_UNUSABLE;
    if (as_json)
        json_trace(trace, with_calls ? filter : NULL);
    else
        print_trace(trace, with_calls ? filter : NULL, with_stacks);
    trace_close(trace);
    return EXIT_CLEAN;
}

static int run(int count, char **words)
{
    struct call_filter filter = {0};
    int code = show(count, words, &filter);
    ARRAY_FREE(&filter.functions);
    return code;
}

const struct command show_command = {
    .name = "show",
    .purpose = "List a trace's environment and calls",
    .usage = "TRACE [FILTER...] [--stacks] [--summary] [--json]",
    .help = "A call made inside another one is indented under it, and so are a library call's\n"
            "descriptors. With filters, a call must pass all of them.\n\n"
            "  --function PATTERN  such as 'cudnn*Forward'; may be repeated\n"
            "  --thread NUMBER     the calls of that thread\n"
            "  --stream HANDLE     the calls on that stream; 0 is the default streams\n"
            "  --range FIRST..LAST call numbers; either end may be left out\n"
            "  --failed            calls that failed or never returned, and the suspects\n"
            "  --stacks            print under a call where the job made it\n"
            "  --summary           leave the calls out, and do not read them\n"
            "  --json              print one JSON object\n",
    .run = run,
};
