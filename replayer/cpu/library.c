/* cuDNN on the CPU device: keeps descriptors, checks buffers against them, computes results. */
#include <inttypes.h>
#include <stdio.h>

#include "replayer/cpu/cpu.h"
#include "replayer/cpu/dnn/dnn.h"

/* A larger convolution has its buffers checked, but its output is left unknown. */
#define MAX_MULTIPLICATIONS 1e11

struct descriptor {
    const char *class; /* as the tables name it */
    bool doubtful;     /* cuDNN took a setting that the reference does not */
    struct dnn_tensor tensor;
    struct dnn_convolution convolution;
};

struct dnn_call {
    struct cpu *cpu;
    const struct call *call;
    struct descriptor *subject; /* the descriptor that it sets */
    struct error why;
};

static int number(const struct dnn_call *dnn, const char *name)
{
    return (int)call_named(dnn->call, name)->word;
}

struct numbers {
    int items[API_MAX_ARRAY];
};

static struct numbers array(const struct dnn_call *dnn, const char *name)
{
    struct numbers numbers;
    value_items(call_named(dnn->call, name), numbers.items, API_MAX_ARRAY);
    return numbers;
}

/* The arguments from the named one on, for calls that spell an array out. */
static struct numbers run_from(const struct dnn_call *dnn, const char *name)
{
    struct numbers numbers = {0};
    const struct call *call = dnn->call;
    size_t first = (size_t)(call_named(call, name) - call->values);
    for (size_t i = 0; i < API_MAX_ARRAY && first + i < call->row->parameter_count; i++)
        numbers.items[i] = (int)call->values[first + i].word;
    return numbers;
}

static cudnnStatus_t set_tensor_4d(struct dnn_call *dnn)
{
    return dnn_set_packed_tensor(&dnn->subject->tensor, number(dnn, "format"),
                                 number(dnn, "dataType"), 4, run_from(dnn, "n").items, &dnn->why);
}

static cudnnStatus_t set_tensor_4d_strided(struct dnn_call *dnn)
{
    return dnn_set_tensor(&dnn->subject->tensor, number(dnn, "dataType"), 4,
                          run_from(dnn, "n").items, run_from(dnn, "nStride").items, &dnn->why);
}

static cudnnStatus_t set_tensor_nd(struct dnn_call *dnn)
{
    return dnn_set_tensor(&dnn->subject->tensor, number(dnn, "dataType"), number(dnn, "nbDims"),
                          array(dnn, "dimA").items, array(dnn, "strideA").items, &dnn->why);
}

static cudnnStatus_t set_tensor_nd_packed(struct dnn_call *dnn)
{
    return dnn_set_packed_tensor(&dnn->subject->tensor, number(dnn, "format"),
                                 number(dnn, "dataType"), number(dnn, "nbDims"),
                                 array(dnn, "dimA").items, &dnn->why);
}

static cudnnStatus_t set_filter_4d(struct dnn_call *dnn)
{
    return dnn_set_filter(&dnn->subject->tensor, number(dnn, "format"), number(dnn, "dataType"), 4,
                          run_from(dnn, "k").items, &dnn->why);
}

static cudnnStatus_t set_filter_nd(struct dnn_call *dnn)
{
    return dnn_set_filter(&dnn->subject->tensor, number(dnn, "format"), number(dnn, "dataType"),
                          number(dnn, "nbDims"), array(dnn, "filterDimA").items, &dnn->why);
}

static cudnnStatus_t set_convolution_2d(struct dnn_call *dnn)
{
    return dnn_set_convolution(&dnn->subject->convolution, 2, run_from(dnn, "pad_h").items,
                               run_from(dnn, "u").items, run_from(dnn, "dilation_h").items,
                               number(dnn, "mode"), number(dnn, "computeType"), &dnn->why);
}

static cudnnStatus_t set_convolution_nd(struct dnn_call *dnn)
{
    return dnn_set_convolution(&dnn->subject->convolution, number(dnn, "arrayLength"),
                               array(dnn, "padA").items, array(dnn, "filterStrideA").items,
                               array(dnn, "dilationA").items, number(dnn, "mode"),
                               number(dnn, "computeType"), &dnn->why);
}

static cudnnStatus_t set_groups(struct dnn_call *dnn)
{
    int groups = number(dnn, "groupCount");
    if (groups < 1) {
        fail(&dnn->why, "groupCount is %d, and must be at least 1", groups);
        return CUDNN_STATUS_BAD_PARAM;
    }
    dnn->subject->convolution.groups = groups;
    return CUDNN_STATUS_SUCCESS;
}

static void set_descriptor(struct dnn_call *dnn, cudnnStatus_t (*set)(struct dnn_call *))
{
    struct descriptor *kept = map_get(&dnn->cpu->descriptors, call_word(dnn->call, ROLE_HANDLE));
    if (!kept)
        return;
    struct descriptor changed = *kept;
    dnn->subject = &changed;
    bool accepted = set(dnn) == CUDNN_STATUS_SUCCESS;
    changed.doubtful = !accepted || (set == set_groups && kept->doubtful);
    if (call_succeeded(dnn->call))
        *kept = changed;
    else if (!accepted)
        cpu_refuse(dnn->cpu, dnn->call, "bad-argument", "%s", dnn->why.text);
}

static struct descriptor *descriptor_at(const struct dnn_call *dnn, size_t position)
{
    struct descriptor *descriptor =
        map_get(&dnn->cpu->descriptors, dnn->call->values[position].word);
    const char *class = dnn->call->row->arguments[position].detail;
    return descriptor && strcmp(descriptor->class, class) == 0 ? descriptor : NULL;
}

static struct descriptor *descriptor_named(const struct dnn_call *dnn, const char *name)
{
    return descriptor_at(dnn, (size_t)(call_named(dnn->call, name) - dnn->call->values));
}

/* Whether every handle that the call uses is live and is understood. */
static bool check_handles(struct dnn_call *dnn)
{
    const struct call *call = dnn->call;
    for (size_t i = 0; i < call->row->parameter_count; i++) {
        const struct api_argument *argument = &call->row->arguments[i];
        if (argument->kind != KIND_HANDLE || argument->is_output || argument->role == ROLE_STREAM)
            continue;
        const struct descriptor *descriptor = descriptor_at(dnn, i);
        if (!descriptor && call_failed(call))
            cpu_refuse(dnn->cpu, call, "bad-argument", "%s is null, destroyed or was never created",
                       argument->name);
        else if (!descriptor)
            report_unchecked(dnn->cpu->replay->report, call,
                             "its %s was destroyed, or no recorded call made it", argument->name);
        else if (descriptor->doubtful)
            report_unchecked(dnn->cpu->replay->report, call,
                             "its %s has a form that the CPU reference lacks", argument->name);
        if (!descriptor || descriptor->doubtful)
            return false;
    }
    return true;
}

static struct phrase shape_phrase(const struct dnn_call *dnn, const struct dnn_tensor *tensor)
{
    struct phrase phrase = {""};
    for (int i = 0; i < tensor->rank; i++) {
        size_t used = strlen(phrase.text);
        snprintf(phrase.text + used, sizeof phrase.text - used, "%s%d", i ? "," : "[",
                 tensor->dims[i]);
    }
    const char *type = trace_constant(dnn->call->trace, "cudnnDataType_t", tensor->type);
    size_t used = strlen(phrase.text);
    snprintf(phrase.text + used, sizeof phrase.text - used, "] of %s", type ? type : "elements");
    return phrase;
}

static void report_buffer(struct dnn_call *dnn, size_t position, uint64_t needed,
                          const struct descriptor *descriptor)
{
    struct cpu *cpu = dnn->cpu;
    struct replay *replay = cpu->replay;
    const struct call *call = dnn->call;
    const struct api_argument *argument = &call->row->arguments[position];
    const char *measure = call->row->arguments[argument->linked].name;
    uint64_t address = call->values[position].word;
    const struct allocation *allocation = memory_at(cpu->memory, address);
    bool in_doubt = !allocation || (allocation->freed && cpu->lost_track);
    if (in_doubt && call_failed(call) && !cpu->lost_track) {
        cpu_refuse(cpu, call, "bad-argument", "%s is not device memory", argument->name);
        return;
    }
    if (in_doubt && (cpu->lost_track || !failure_suspects(&replay->failure, call->number))) {
        report_unchecked(replay->report, call, "no recorded call allocated its %s", argument->name);
        return;
    }
    const char *kind = argument->link == LINK_WRITES ? "out-of-bounds-write" : "out-of-bounds-read";
    kind = in_doubt ? "bad-argument" : allocation->freed ? "use-after-free" : kind;
    if (call_failed(call) || cpu_repeated(cpu, call, kind, 0))
        return;

    struct finding *finding;
    if (in_doubt) {
        finding = report_finding(replay->report, call, kind, CERTAINTY_LIKELY,
                                 "%s was given %s = 0x%" PRIx64 ", which is not device memory.",
                                 call_name(call), argument->name, address);
        finding_fix(finding, "Pass memory from cudaMalloc as %s.", argument->name);
    } else if (allocation->freed) {
        finding =
            report_finding(replay->report, call, kind, CERTAINTY_PROVEN,
                           "%s was given a freed buffer as %s.", call_name(call), argument->name);
        finding_evidence(finding, "%s is %s, which %s freed.", argument->name,
                         cpu_buffer_phrase(cpu, allocation).text,
                         call_phrase(replay->trace, replay->process, allocation->freed_by).text);
        finding_fix(finding, "Free the buffer only after the last call that uses it.");
    } else {
        uint64_t offset = address - allocation->base;
        finding = report_finding(replay->report, call, kind, CERTAINTY_PROVEN,
                                 "%s was given too small a buffer as %s: %s needs %" PRIu64
                                 " bytes, and %" PRIu64 " are there.",
                                 call_name(call), argument->name, measure, needed,
                                 allocation->size - offset);
        if (descriptor)
            finding_evidence(finding, "%s is %s.", measure,
                             shape_phrase(dnn, &descriptor->tensor).text);
        finding_evidence(finding,
                         "%s is at byte offset %" PRIu64 " of %s, so it runs %" PRIu64
                         " bytes past the end.",
                         argument->name, offset, cpu_buffer_phrase(cpu, allocation).text,
                         needed - (allocation->size - offset));
        finding_figure(finding, "buffer_bytes", (int64_t)allocation->size);
        finding_figure(finding, "needed_bytes", (int64_t)needed);
        finding_fix(finding, "Allocate %" PRIu64 " bytes for %s, or correct %s.", needed,
                    argument->name, measure);
    }
    finding->is_write = argument->link == LINK_WRITES;
}

struct buffer {
    struct allocation *allocation; /* NULL for no bytes, or where they do not fit */
    uint64_t offset, size;
};

/* Holds each device pointer to the extent that its row names. Returns whether all fit. */
static bool check_buffers(struct dnn_call *dnn, struct buffer *buffers)
{
    const struct call *call = dnn->call;
    bool all_fit = true;
    for (size_t i = 0; i < call->row->parameter_count; i++) {
        const struct api_argument *argument = &call->row->arguments[i];
        if (argument->link != LINK_READS && argument->link != LINK_WRITES)
            continue;
        bool described = call->row->arguments[argument->linked].kind == KIND_HANDLE;
        const struct descriptor *descriptor =
            described ? descriptor_at(dnn, argument->linked) : NULL;
        uint64_t size =
            descriptor ? dnn_extent(&descriptor->tensor) : call->values[argument->linked].word;
        uint64_t address = call->values[i].word;
        struct allocation *allocation = size ? cpu_holder(dnn->cpu, address, size) : NULL;
        buffers[i] = (struct buffer){allocation, allocation ? address - allocation->base : 0, size};
        if (size && !allocation) {
            report_buffer(dnn, i, size, descriptor);
            all_fit = false;
        }
    }
    return all_fit;
}

static bool is_known(const struct buffer *buffer)
{
    return buffer->allocation &&
           allocation_is_known(buffer->allocation, buffer->offset, buffer->size);
}

static const struct buffer *buffer_named(const struct dnn_call *dnn, const struct buffer *buffers,
                                         const char *name)
{
    return &buffers[call_named(dnn->call, name) - dnn->call->values];
}

/* Gives the output if it is now known, or NULL. */
static const struct buffer *convolve_forward(struct dnn_call *dnn, const struct buffer *buffers,
                                             bool may_run)
{
    const struct call *call = dnn->call;
    const struct value *alpha = call_named(call, "alpha");
    const struct value *beta = call_named(call, "beta");
    struct dnn_forward forward = {&descriptor_named(dnn, "xDesc")->tensor,
                                  &descriptor_named(dnn, "wDesc")->tensor,
                                  &descriptor_named(dnn, "yDesc")->tensor,
                                  &descriptor_named(dnn, "convDesc")->convolution,
                                  value_real(alpha),
                                  value_real(beta)};
    cudnnStatus_t status = dnn_forward_check(&forward, &dnn->why);
    if (status && call_failed(call) && strstr(call_status(call).text, "BAD_PARAM"))
        cpu_refuse(dnn->cpu, call, "bad-argument", "%s", dnn->why.text);
    else if (status && !call_failed(call))
        report_unchecked(dnn->cpu->replay->report, call, "the CPU has no reference for it: %s",
                         dnn->why.text);
    const struct buffer *x = buffer_named(dnn, buffers, "x");
    const struct buffer *w = buffer_named(dnn, buffers, "w");
    const struct buffer *y = buffer_named(dnn, buffers, "y");
    bool overwrites = forward.beta == 0 && dnn_is_dense(forward.y);
    if (status || !may_run || !alpha->present || !beta->present || !y->allocation || !is_known(x) ||
        !is_known(w) || (double)dnn_forward_work(&forward) > MAX_MULTIPLICATIONS ||
        (!overwrites && !is_known(y)))
        return NULL;
    dnn_forward_run(&forward, x->allocation->bytes + x->offset, w->allocation->bytes + w->offset,
                    y->allocation->bytes + y->offset);
    return y;
}

typedef const struct buffer *(*computation)(struct dnn_call *, const struct buffer *, bool may_run);

static void do_work(struct dnn_call *dnn, computation compute)
{
    const struct call *call = dnn->call;
    struct buffer buffers[API_MAX_ARGUMENTS] = {0};
    const struct buffer *output = NULL;
    if (check_handles(dnn)) {
        bool all_fit = check_buffers(dnn, buffers);
        output = compute(dnn, buffers, all_fit && !call_failed(call));
    }
    for (size_t i = 0; !call_failed(call) && i < call->row->parameter_count; i++) {
        struct buffer *buffer = &buffers[i];
        uint64_t address = call->values[i].word;
        struct allocation *whole = cpu_holder(dnn->cpu, address, 1);
        if (call->row->arguments[i].link != LINK_WRITES || !whole)
            continue;
        if (buffer->allocation) {
            allocation_set_known(whole, buffer->offset, buffer->size, buffer == output);
            cpu_note_write(dnn->cpu, call, WRITE_KERNEL, address, buffer->size, 0);
        } else {
            cpu_forget(whole);
        }
    }
}

static const struct operation {
    const char *symbol;
    cudnnStatus_t (*set)(struct dnn_call *dnn);
    computation compute;
} operations[] = {
    {"cudnnSetTensor4dDescriptor", set_tensor_4d, NULL},
    {"cudnnSetTensor4dDescriptorEx", set_tensor_4d_strided, NULL},
    {"cudnnSetTensorNdDescriptor", set_tensor_nd, NULL},
    {"cudnnSetTensorNdDescriptorEx", set_tensor_nd_packed, NULL},
    {"cudnnSetFilter4dDescriptor", set_filter_4d, NULL},
    {"cudnnSetFilterNdDescriptor", set_filter_nd, NULL},
    {"cudnnSetConvolution2dDescriptor", set_convolution_2d, NULL},
    {"cudnnSetConvolutionNdDescriptor", set_convolution_nd, NULL},
    {"cudnnSetConvolutionGroupCount", set_groups, NULL},
    {"cudnnConvolutionForward", NULL, convolve_forward},
};

static void follow_lifetime(struct cpu *cpu, const struct call *call)
{
    int made = call->row->role_positions[ROLE_NEW];
    if (made >= 0 && call->values[made].word) {
        struct descriptor *descriptor = must_alloc(1, sizeof *descriptor);
        descriptor->class = call->row->arguments[made].detail;
        descriptor->convolution.groups = 1;
        free(map_remove(&cpu->descriptors, call->values[made].word));
        map_put(&cpu->descriptors, call->values[made].word, descriptor);
    }
    if (call->row->role_positions[ROLE_GONE] >= 0)
        free(map_remove(&cpu->descriptors, call_word(call, ROLE_GONE)));
}

void cpu_library(struct device *device, struct origin origin)
{
    struct dnn_call dnn = {.cpu = (struct cpu *)device, .call = origin.call};
    if (call_failed(dnn.call) && !(dnn.call->row->flags & API_WORK))
        check_handles(&dnn);
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        const struct operation *operation = &operations[i];
        if (strcmp(operation->symbol, dnn.call->row->symbol) != 0)
            continue;
        if (operation->set)
            set_descriptor(&dnn, operation->set);
        else
            do_work(&dnn, operation->compute);
    }
    if (call_succeeded(dnn.call))
        follow_lifetime(dnn.cpu, dnn.call);
}
