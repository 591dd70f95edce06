#include "recorder/probe/interpose.h"

#include <dlfcn.h>
#include <driver_types.h>
#include <errno.h>

#include "recorder/probe/calls.h"
#include "recorder/probe/loaded.h"
#include "recorder/probe/older_forms.h"
#include "recorder/probe/parts.h"
#include "recorder/probe/setters.h"
#include "recorder/probe/settings.h"
#include "recorder/probe/slots.h"
#include "recorder/probe/stubs.h"
#include "recorder/probe/watched.h"

/* The handle is never closed, so that a stub's target cannot be unloaded under it. */
static void *pin_library_of(void *address)
{
    Dl_info info;
    return dladdr(address, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

void *find_beside(void *neighbour, const char *symbol)
{
    void *library = pin_library_of(neighbour);
    void *found = library ? dlsym(library, symbol) : NULL;
    if (library)
        dlclose(library);
    dlerror();
    return found;
}

static bool is_nvidias(const char *path)
{
    return strstr(path, "libcud") || strstr(path, "libcublas") || strstr(path, "libcupti") ||
           strstr(path, "libnvrtc");
}

static bool is_of_parts(size_t stub)
{
    size_t index = stub % STUBS_PER_FUNCTION;
    return index >= FIRST_STUB_OF_PARTS && index < STUBS_BY_LINKING &&
           api_functions[stub / STUBS_PER_FUNCTION].library == API_CUDNN;
}

static void *find_version(const char *name_part, const char *symbol, const char *version)
{
    if (version && strstr(version, "libcudnn_"))
        return parts_find(symbol, version);
    void *next = loaded_look_up(RTLD_NEXT, symbol, version);
    return next ? next : loaded_find(name_part, symbol, version);
}

void *find_target(const char *name_part, const char *symbol, const char *version)
{
    struct guard guard = guard_enter();
    /* Another interposer after this one has no versions, and only dlsym finds it. */
    void *target = dlsym(RTLD_NEXT, symbol);
    Dl_info info;
    if (!target || (version && dladdr(target, &info) && is_nvidias(info.dli_fname))) {
        void *exact = find_version(name_part, symbol, version);
        target = exact ? exact : target;
    }
    if (!target && version)
        target = loaded_find(name_part, symbol, NULL);
    if (target)
        pin_library_of(target);
    dlerror();
    guard_leave(guard);
    return target;
}

static void *bind_stub(size_t stub)
{
    const struct api_function *function = &api_functions[stub / STUBS_PER_FUNCTION];
    const char *version = stub_versions[function->library][stub % STUBS_PER_FUNCTION];
    void *target =
        find_target(function->library == API_NCCL ? "libnccl" : "libcu", function->symbol, version);
    stub_targets[stub] = target;
    return target;
}

__attribute__((always_inline)) static inline uint64_t
call_through(size_t stub, const struct api_frame *frame, const void *caller, uint64_t signature,
             uint64_t (*invoke)(void *, const struct api_frame *))
{
    const struct api_function *function = &api_functions[stub / STUBS_PER_FUNCTION];
    void *target = stub_targets[stub];
    if (!target && !(target = bind_stub(stub)))
        return cudaErrorSharedObjectSymbolNotFound;
    if (api_is_math(function->library) ? is_of_parts(stub) && parts_made_the_call(caller)
                                       : !settings()->interpose_cuda)
        return invoke(target, frame);

    struct sighting sighting = {.function = function, .arguments = frame->slots, .target = target};
    struct newer_arguments room;
    if (function->flags & API_REVISED && older_forms_has(target))
        older_forms_revise(&sighting, &room);
    struct frame *entered =
        signature & SIGNATURE_ON_HOST ? call_enter_on_host(&sighting) : call_enter(&sighting);
    uint64_t result = invoke(target, frame);
    if (!entered)
        return result;
    if (signature & SIGNATURE_SETTER && !is_of_parts(stub))
        setters_take_over(stub, entered);
    call_exit(entered, &sighting, result);
    return result;
}

static inline uint64_t invoke_briefly(void *target, const struct api_frame *frame)
{
    return invoke_with_slots(target, frame->slots);
}

/* Every stub jumps here, with the caller's arguments still in place. */
__attribute__((used)) uint64_t probe_enter_stub(EIGHT_SLOTS(a), EIGHT_SLOTS(b), EIGHT_SLOTS(c),
                                                EIGHT_SLOTS(d), EIGHT_SLOTS(e), double r0,
                                                double r1, double r2, double r3, double r4,
                                                double r5, double r6, double stub_bits)
{
    uint64_t stub;
    memcpy(&stub, &stub_bits, sizeof stub);
    uint64_t signature = signature_of(&api_functions[stub / STUBS_PER_FUNCTION]);
    if (signature & SIGNATURE_BRIEF) {
        struct api_frame brief;
        memcpy(brief.slots, (uint64_t[]){EIGHT(a), EIGHT(b)}, BRIEF_SLOTS * sizeof(uint64_t));
        return call_through(stub, &brief, __builtin_return_address(0), signature, invoke_briefly);
    }
    struct api_frame frame = {{EIGHT(a), EIGHT(b), EIGHT(c), EIGHT(d), EIGHT(e)},
                              {r0, r1, r2, r3, r4, r5, r6}};
    return call_through(stub, &frame, __builtin_return_address(0), signature, api_invoke);
}

void *stub_to_hand_out(const char *symbol, void *address)
{
    const struct api_function *function = api_find(symbol);
    if (!function || !address)
        return address;
    size_t first = (size_t)(function - api_functions) * STUBS_PER_FUNCTION;
    for (size_t stub = first + STUBS_BY_LINKING; stub < first + STUBS_PER_FUNCTION; stub++) {
        void *taken = NULL;
        if (atomic_compare_exchange_strong(&stub_targets[stub], &taken, address) ||
            taken == address)
            return (void *)(probe_stubs + stub * STUB_BYTES);
    }
    calls_note_unseen(function->library);
    return address;
}

void *probe_filter_binding(const char *symbol, void *address)
{
    if (!symbol)
        loaded_note_load();
    if (!symbol || guard_is_held())
        return address;
    void *wrapper = watched_to_hand_out(symbol, address);
    return wrapper ? wrapper : stub_to_hand_out(symbol, address);
}
