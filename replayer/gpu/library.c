/* Reissues cuDNN calls on a real cuDNN, as their rows describe them, and compares what they give.
 */
#include <cudnn.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>

#include "replayer/gpu/gpu.h"
#include "replayer/wording.h"

/* Room for whatever a call may read or write through one host pointer. */
enum {
    CELL_BYTES = 2048
};

struct object {
    const char *class;
    uint64_t handle;
};

struct reissue {
    struct gpu *gpu;
    const struct call *call;
    struct api_frame frame;
    _Alignas(8) uint8_t cells[API_MAX_ARGUMENTS][CELL_BYTES];
};

/* The major version that the job used comes first. */
static void *open_system_cudnn(int64_t recorded)
{
    char name[32];
    snprintf(name, sizeof name, "libcudnn.so.%d",
             (int)(recorded / (recorded >= FIRST_CUDNN_9 ? 10000 : 1000)));
    void *library = dlopen(name, RTLD_LAZY);
    return library ? library : dlopen("libcudnn.so.9", RTLD_LAZY);
}

static bool open_cudnn(struct gpu *gpu)
{
    struct replay *replay = gpu->device.replay;
    struct child_outcome *outcome = gpu->outcome;
    const char *chosen = outcome->request.cudnn;
    if (gpu->cudnn_tried)
        return gpu->cudnn;
    gpu->cudnn_tried = true;
    gpu->cudnn =
        chosen[0] ? dlopen(chosen, RTLD_LAZY) : open_system_cudnn(replay->process->cudnn_version);
    size_t (*get_version)(void) = gpu->cudnn ? dlsym(gpu->cudnn, "cudnnGetVersion") : NULL;
    struct link_map *file;
    if (!get_version || dlinfo(gpu->cudnn, RTLD_DI_LINKMAP, &file) != 0) {
        report_unchecked(replay->report, NULL,
                         "no cuDNN call was replayed: %s; name a cuDNN's folder with --cudnn",
                         dlerror());
        outcome->inputs_missing = true;
        gpu->cudnn = NULL;
        return false;
    }
    snprintf(outcome->cudnn_path, sizeof outcome->cudnn_path, "%s", file->l_name);
    outcome->cudnn_version = (int64_t)get_version();
    return true;
}

static int check_part(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    struct gpu *gpu = context;
    const char *main = gpu->outcome->cudnn_path;
    const char *path = object->dlpi_name;
    size_t folder = (size_t)(basename(main) - main);
    if (strncmp(basename(path), "libcudnn_", strlen("libcudnn_")) == 0 &&
        strncmp(path, main, folder) != 0)
        report_unchecked(gpu->device.replay->report, NULL, "%s loaded a part from elsewhere, %s",
                         main, path);
    return 0;
}

void gpu_check_cudnn_parts(struct gpu *gpu)
{
    if (gpu->cudnn && gpu->outcome->request.cudnn[0])
        dl_iterate_phdr(check_part, gpu);
}

static bool pass_handle(struct reissue *reissue, const struct api_argument *argument,
                        uint64_t recorded, struct origin origin, uint64_t *word)
{
    const struct object *object = map_get(&reissue->gpu->handles, recorded);
    *word = 0;
    if (!recorded)
        return true;
    if (argument->role == ROLE_STREAM && origin.stream)
        *word = (uintptr_t)gpu_stream(reissue->gpu, origin.stream);
    else if (object && strcmp(object->class, argument->detail) == 0)
        *word = object->handle;
    else
        report_unchecked(reissue->gpu->device.replay->report, reissue->call,
                         "its %s was destroyed, or the replay never made it", argument->name);
    return *word;
}

static uint64_t pass_scalar(struct reissue *reissue, size_t position)
{
    const struct api_argument *argument = &reissue->call->row->arguments[position];
    const struct value *value = &reissue->call->values[position];
    uint8_t *cell = reissue->cells[position];
    float narrow = (float)value_real(value);
    if (map_get(&reissue->gpu->double_tensors, reissue->call->values[argument->linked].word))
        memcpy(cell, &value->word, sizeof value->word);
    else
        memcpy(cell, &narrow, sizeof narrow);
    return value->present ? (uintptr_t)cell : 0;
}

static bool build_frame(struct reissue *reissue, struct origin origin)
{
    const struct call *call = reissue->call;
    for (size_t i = 0; i < call->row->parameter_count; i++) {
        const struct api_argument *argument = &call->row->arguments[i];
        const struct value *value = &call->values[i];
        uint64_t *word = &reissue->frame.slots[argument->slot];
        uint8_t *cell = reissue->cells[i];
        memset(cell, 0, CELL_BYTES);
        if (argument->is_output) {
            bool was_null = value->bytes && !value->size && argument->link != LINK_ARRAY;
            *word = was_null ? 0 : (uintptr_t)cell;
        } else if (argument->link == LINK_ARRAY) {
            value_items(value, cell, API_MAX_ARRAY);
            *word = value->present ? (uintptr_t)cell : 0;
        } else if (argument->link == LINK_SCALAR) {
            *word = pass_scalar(reissue, i);
        } else if (argument->kind == KIND_HANDLE) {
            if (!pass_handle(reissue, argument, value->word, origin, word))
                return false;
        } else {
            *word = argument->kind == KIND_POINTER ? gpu_address(reissue->gpu, value->word)
                                                   : value->word;
        }
    }
    return true;
}

static struct child_difference *add_difference(struct reissue *reissue)
{
    struct child_outcome *outcome = reissue->gpu->outcome;
    uint32_t at = outcome->difference_count;
    outcome->difference_count += at < CHILD_MAX_TEXTS;
    struct child_difference *difference = &outcome->differences[outcome->difference_count - 1];
    *difference = (struct child_difference){.call = reissue->call->number};
    return difference;
}

static void print_result(char *text, size_t size, const struct api_argument *argument,
                         const uint8_t *bytes, size_t count)
{
    bool is_array = argument->link == LINK_ARRAY;
    snprintf(text, size, "%s = %s", argument->name, is_array ? "[" : "");
    for (size_t i = 0; i < count; i++) {
        size_t used = strlen(text);
        snprintf(
            text + used, size - used, "%s%" PRId64 "%s", i ? ", " : "",
            (int64_t)api_read_word(bytes + i * argument->width, argument->kind, argument->width),
            is_array && i + 1 == count ? "]" : "");
    }
}

static void compare_results(struct reissue *reissue)
{
    const struct call *call = reissue->call;
    for (size_t i = 0; i < call->row->parameter_count; i++) {
        const struct api_argument *argument = &call->row->arguments[i];
        const struct value *value = &call->values[i];
        const uint8_t *recorded = value->bytes ? value->bytes : (const uint8_t *)&value->word;
        size_t size = value->bytes ? value->size : argument->width;
        if (!argument->is_output || argument->kind == KIND_HANDLE || !value->present ||
            argument->width > sizeof(uint64_t) || size > CELL_BYTES ||
            memcmp(recorded, reissue->cells[i], size) == 0)
            continue;
        struct child_difference *difference = add_difference(reissue);
        print_result(difference->recorded, sizeof difference->recorded, argument, recorded,
                     size / argument->width);
        print_result(difference->replayed, sizeof difference->replayed, argument, reissue->cells[i],
                     size / argument->width);
        return;
    }
}

static void compare(struct reissue *reissue, int64_t status)
{
    const struct call *call = reissue->call;
    struct child_outcome *outcome = reissue->gpu->outcome;
    struct status_name recorded = call_status(call);
    struct status_name replayed =
        status_name(call->trace, API_CUDNN, outcome->cudnn_version, status);
    size_t shorter = strnlen(recorded.text, strlen(replayed.text));
    outcome->cudnn_compared++;
    /* By name, since the numbers changed; cuDNN 9 adds words to a name for its sub-codes. */
    if (strncmp(recorded.text, replayed.text, shorter) != 0) {
        struct child_difference *difference = add_difference(reissue);
        difference->of_status = true;
        difference->failed = status;
        snprintf(difference->recorded, sizeof difference->recorded, "%s", recorded.text);
        snprintf(difference->replayed, sizeof difference->replayed, "%s", replayed.text);
    } else if (!status && !(call->row->flags & API_ADVICE)) {
        compare_results(reissue);
    }
}

static void follow_objects(struct reissue *reissue)
{
    const struct call *call = reissue->call;
    struct gpu *gpu = reissue->gpu;
    int made = call->row->role_positions[ROLE_NEW];
    if (made >= 0 && call->values[made].word) {
        struct object object = {call->row->arguments[made].detail,
                                api_read_word(reissue->cells[made], KIND_HANDLE, sizeof(void *))};
        free(map_remove(&gpu->handles, call->values[made].word));
        map_put(&gpu->handles, call->values[made].word, must_copy(&object, sizeof object));
    }
    if (call->row->role_positions[ROLE_GONE] >= 0)
        free(map_remove(&gpu->handles, call_word(call, ROLE_GONE)));
    if (call->row->role_positions[ROLE_ELEMENT] < 0)
        return;
    if (call_word(call, ROLE_ELEMENT) == CUDNN_DATA_DOUBLE)
        map_put(&gpu->double_tensors, call_word(call, ROLE_HANDLE), gpu);
    else
        map_remove(&gpu->double_tensors, call_word(call, ROLE_HANDLE));
}

void gpu_library(struct device *device, struct origin origin)
{
    static struct reissue reissue;
    struct gpu *gpu = (struct gpu *)device;
    const struct call *call = origin.call;
    unsigned flags = call->row->flags;
    gpu->outcome->current_call = call->number;
    if (flags & API_BY_NAME)
        report_unchecked(device->replay->report, call, "only its name and status were recorded");
    if (flags & API_DEVICE && !gpu->has_card)
        gpu->outcome->cudnn_skipped++;
    if (flags & (API_BY_NAME | API_VALUE) || (flags & API_DEVICE && !gpu->has_card) ||
        !open_cudnn(gpu))
        return;
    void *function = dlsym(gpu->cudnn, call->row->symbol);
    if (!function) {
        report_unchecked(device->replay->report, call, "cuDNN %s has no such function",
                         cudnn_version_phrase(gpu->outcome->cudnn_version).text);
        return;
    }
    reissue.gpu = gpu;
    reissue.call = call;
    if (!build_frame(&reissue, origin))
        return;
    if (flags & API_WORK)
        gpu_before_work(gpu, call);
    if (device->replay->stopped)
        return;
    int32_t status = (int32_t)api_invoke(function, &reissue.frame);
    if (flags & API_WORK)
        gpu_after_work(gpu, call);
    /* cuDNN only passes on a fault of the device, and that is the result then. */
    if (status && flags & API_DEVICE)
        gpu_check(gpu, "wait for the device", gpu->driver.cuCtxSynchronize());
    if (device->replay->stopped)
        return;
    compare(&reissue, status);
    if (!status)
        follow_objects(&reissue);
}
