#include "cli/stack_printing.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/prefix.h"
#include "cli/json.h"
#include "replayer/wording.h"

enum {
    MAX_FUNCTION_BYTES = 120,
};

const char *from_here(const char *path)
{
    char *here = getcwd(NULL, 0);
    size_t length = here ? strlen(here) : 0;
    bool is_below = here && strncmp(path, here, length) == 0 && path[length] == '/';
    free(here);
    return is_below ? path + length + 1 : path;
}

/* A package's files go by their path within it. */
static const char *short_path(const char *path)
{
    const char *inside = strstr(path, "-packages/");
    return inside ? inside + strlen("-packages/") : from_here(path);
}

char *frame_words(const struct trace_frame *frame)
{
    char *function = demangled(frame->function);
    char *place = frame->line ? must_format("%s:%" PRIu32, short_path(frame->file), frame->line)
                  : frame->is_native
                      ? must_format("%s+0x%" PRIx64, basename(frame->object), frame->address)
                      : must_format("%s", short_path(frame->file));
    char *words = must_format("%s%s%.*s%s", place, *function ? " in " : "", MAX_FUNCTION_BYTES,
                              function, strlen(function) > MAX_FUNCTION_BYTES ? "..." : "");
    free(place);
    free(function);
    return words;
}

/* PyTorch's dispatch, which says nothing about the job. Autograd's node is the exception. */
static bool is_plumbing(const struct trace_frame *frame)
{
    if (!frame->is_native)
        return strstr(frame->file, "-packages/torch/");
    const char *name = basename(frame->object);
    bool is_node = strstr(frame->function, "8autograd") && strstr(frame->function, "5applyE");
    return !is_node && (has_prefix(name, "libtorch") || has_prefix(name, "libc10") ||
                        has_prefix(name, "libstdc++") || strcmp(frame->function, "_start") == 0);
}

void print_stack(const struct prose *prose, const char *label, int width,
                 const struct trace_frame *stack, bool is_brief)
{
    const struct trace_frame *own = stack_own_frame(stack);
    const struct trace_frame *callee = NULL;
    for (const struct trace_frame *frame = stack; frame; callee = frame, frame = frame->caller) {
        if (callee && callee->is_native && !frame->is_native) {
            prose->field(label, width, STYLE_FAINT,
                         "on autograd's thread, while the job waited at");
            label = "";
        }
        /* The innermost Python frame names the operator. */
        if (is_brief && frame != own && (callee || frame->is_native) &&
            (is_plumbing(frame) || stack_is_glue(stack, frame)))
            continue;
        char *words = frame_words(frame);
        prose->field(label, width, frame == own ? STYLE_PLAIN : STYLE_FAINT, words);
        label = "";
        free(words);
    }
}

void json_frame_fields(const struct trace_frame *frame)
{
    char *function = demangled(frame->function);
    json_text("language", frame->is_native ? "native" : "python");
    json_text("function", *function ? function : NULL);
    json_text("file", *frame->file ? frame->file : NULL);
    json_number_or_null("line", frame->line);
    if (frame->is_native) {
        json_text("object", frame->object);
        json_uint("address", frame->address);
    }
    free(function);
}

void json_stack(const char *name, const struct trace_frame *stack)
{
    json_open(name, '{');
    json_frame_fields(stack_own_frame(stack));
    json_bool("borrowed", stack_is_borrowed(stack));
    json_open("frames", '[');
    for (const struct trace_frame *frame = stack; frame; frame = frame->caller) {
        json_open(NULL, '{');
        json_frame_fields(frame);
        json_close('}');
    }
    json_close(']');
    json_close('}');
}
