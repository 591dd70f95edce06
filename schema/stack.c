#include "schema/stack.h"

#include "base/prefix.h"

enum {
    MAX_GLUE_FRAMES = 16,
    INDUCTOR_HASH_LENGTH = 52,
};

static const char *const headers[] = {"/usr/include/",  "/include/c++/",    "/include/crt/",
                                      "/cuda_runtime",  "/include/thrust/", "/include/cub/",
                                      "/include/cccl/", "tmpxft_",          NULL};

const struct trace_frame *stack_find(const struct trace_process *process, uint64_t id)
{
    return id ? map_get(&process->frames, id) : NULL;
}

const struct trace_frame *stack_of_call(const struct trace *trace,
                                        const struct trace_process *process, uint64_t number)
{
    struct call call;
    if (!call_find(trace, process, number, &call))
        return NULL;
    call_to_outermost(&call);
    return stack_find(process, call.span.stack);
}

static bool contains_any(const char *text, const char *const *parts)
{
    while (*parts && !strstr(text, *parts))
        parts++;
    return *parts;
}

/* A stub's name holds that of the host function that stands for its kernel. */
bool stack_is_glue(const struct trace_frame *stack, const struct trace_frame *frame)
{
    static const char *const glue[] = {"__device_stub", "16cudaLaunchKernel",
                                       "cudaLaunchKernel_helper", NULL};
    if (!frame->is_native || !frame->function[0])
        return false;
    for (unsigned i = 0; i < MAX_GLUE_FRAMES && stack != frame; i++, stack = stack->caller) {
        const char *stub = strstr(stack->function, glue[0]);
        if (stub && strstr(stub + strlen(glue[0]), frame->function))
            return true;
    }
    return contains_any(frame->function, glue) ||
           (strstr(frame->file, "/cuda_runtime") && strstr(frame->function, "cuda"));
}

/* torch.compile names the modules that it writes by a hash, and runs their launchers from text. */
static bool is_generated(const struct trace_frame *frame)
{
    const char *slash = strrchr(frame->file, '/');
    if (!slash)
        return strcmp(frame->file, "<string>") == 0 && strcmp(frame->function, "launcher") == 0;
    size_t hash_length = strspn(slash + 1, "abcdefghijklmnopqrstuvwxyz234567");
    return hash_length == INDUCTOR_HASH_LENGTH && strcmp(slash + 1 + hash_length, ".py") == 0;
}

/* Higher is likelier to be the job's own. */
static int ownership(const struct trace_frame *frame)
{
    static const char *const installed[] = {"-packages/", "/lib/python3", "/lib64/python3",
                                            "<frozen ", NULL};
    if (!frame->is_native && !contains_any(frame->file, installed) && !is_generated(frame))
        return 6;
    /* A job may itself be an installed package. */
    if (!frame->is_native)
        return strstr(frame->file, "-packages/") && !strstr(frame->file, "/torch/") ? 5 : 4;
    if (frame->line && !contains_any(frame->file, headers))
        return 3;
    /* The static runtime's functions are in the job's own file. */
    static const char *const libraries[] = {"/libtorch", "/libc10",    "/libcu",
                                            "/libnccl",  "/libstdc++", NULL};
    bool is_runtime = contains_any(frame->object, libraries) ||
                      has_prefix(frame->function, "cuda") || strstr(frame->function, "cudart") ||
                      strstr(frame->function, "__cuda");
    return frame->function[0] && !is_runtime ? 2 : 1;
}

const struct trace_frame *stack_own_frame(const struct trace_frame *stack)
{
    const struct trace_frame *best = stack;
    int most = 0;
    for (const struct trace_frame *frame = stack; frame; frame = frame->caller) {
        if (ownership(frame) > most && !stack_is_glue(stack, frame)) {
            best = frame;
            most = ownership(frame);
        }
    }
    return best;
}

bool stack_is_borrowed(const struct trace_frame *stack)
{
    for (const struct trace_frame *frame = stack; frame && stack->is_native;
         frame = frame->caller) {
        if (!frame->is_native)
            return true;
    }
    return false;
}
