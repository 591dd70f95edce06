/*
 * Unwinding costs about a microsecond a frame. So a stack is unwound once, and where each of its
 * return addresses lay is kept. It has come again when they are all found in those places.
 */
#include "recorder/probe/native_stack.h"

#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/map.h"
#include "recorder/probe/frames.h"
#include "recorder/probe/loaded.h"
#include "recorder/probe/peek.h"

enum {
    MAX_FRAME_WORDS = 8192,
    MAX_KEPT = 4096,
    MAX_KEPT_AT_ONE_DEPTH = 256,
};

struct unwound {
    struct seen_stack stack;
    void *addresses[MAX_STACK_FRAMES];
};

struct kept {
    struct kept *next; /* with the same innermost frame address */
    size_t count;
    struct {
        void *const *slot;
        void *address;
    } returns[];
};

static struct memo {
    pthread_mutex_t lock;
    struct map by_depth;
    size_t count;
} memo = {.lock = PTHREAD_MUTEX_INITIALIZER};

struct owner {
    uintptr_t address, bias;
    char *path; /* empty for the program */
};

static int match_object(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    struct owner *owner = context;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            owner->address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            owner->bias = object->dlpi_addr;
            owner->path = strdup(object->dlpi_name);
            return 1;
        }
    }
    return 0;
}

/* The address is the call's own, just before the one that it returns to. */
static struct owner owner_of(void *return_address)
{
    struct owner owner = {.address = (uintptr_t)return_address - 1};
    dl_iterate_phdr(match_object, &owner);
    return owner;
}

static bool is_not_the_jobs(const char *path)
{
    static const char *const prefixes[] = {"libculprit", "libcupti.", "libcuda.so",
                                           "libcudart",  "libasan.",  "libc.so"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncmp(basename(path), prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

static bool describe(const struct seen_stack *stack, size_t index, struct frame_text *text)
{
    struct owner owner = owner_of(((const struct unwound *)stack)->addresses[index]);
    if (owner.path && !is_not_the_jobs(owner.path)) {
        char *real_path = realpath(owner.path[0] ? owner.path : "/proc/self/exe", NULL);
        *text = (struct frame_text){true, owner.address - owner.bias, NULL,
                                    real_path ? real_path : strdup(owner.path)};
    }
    free(owner.path);
    return text->file;
}

/* Goes outwards and stops at the first difference, so it reads only frames that are there. */
__attribute__((no_sanitize("address"))) static bool has_come_again(const struct kept *kept)
{
    for (size_t i = 0; i < kept->count; i++) {
        if (*(void *const volatile *)kept->returns[i].slot != kept->returns[i].address)
            return false;
    }
    return true;
}

static bool recall(void *const *depth, struct unwound *unwound, bool *has_room)
{
    size_t passed = 0;
    pthread_mutex_lock(&memo.lock);
    const struct kept *kept = map_get(&memo.by_depth, (uintptr_t)depth);
    *has_room = memo.count < MAX_KEPT;
    pthread_mutex_unlock(&memo.lock);
    for (; kept && !has_come_again(kept); passed++)
        kept = kept->next;
    *has_room &= passed < MAX_KEPT_AT_ONE_DEPTH;
    for (size_t i = 0; kept && i < kept->count; i++)
        unwound->addresses[unwound->stack.count++] = kept->returns[i].address;
    return kept;
}

/* NULL when the address is not saved as it is, as under a signal or with signed pointers. */
static void *const *find_slot(void *const *from, void *address)
{
    void *word;
    for (size_t i = 0; i < MAX_FRAME_WORDS && peek(&word, from + i, sizeof word); i++) {
        if (word == address)
            return from + i;
    }
    return NULL;
}

static bool keep(void *const *depth, const struct unwound *unwound)
{
    size_t count = unwound->stack.count;
    struct kept *kept = malloc(sizeof *kept + count * sizeof *kept->returns);
    void *const *slot = depth;
    for (size_t i = 0; kept && slot && i < count; i++) {
        kept->returns[i].slot = slot = find_slot(slot + 1, unwound->addresses[i]);
        kept->returns[i].address = unwound->addresses[i];
    }
    bool is_kept = false;
    pthread_mutex_lock(&memo.lock);
    if (kept && slot) {
        kept->count = count;
        kept->next = map_get(&memo.by_depth, (uintptr_t)depth);
        is_kept = map_put(&memo.by_depth, (uintptr_t)depth, kept);
    }
    /* Failures count too, so that the search ends where it never works. */
    memo.count++;
    pthread_mutex_unlock(&memo.lock);
    if (!is_kept)
        free(kept);
    return is_kept;
}

/* Gives the frames from this function's caller on. */
__attribute__((noinline)) static void unwind(struct unwound *unwound, void *first_return)
{
    void *all[MAX_STACK_FRAMES];
    int count = backtrace(all, MAX_STACK_FRAMES);
    int first = 0;
    while (first < count && all[first] != first_return)
        first++;
    while (first < count)
        unwound->addresses[unwound->stack.count++] = all[first++];
}

/* The search would find `unwound` itself if that lay above the frame address, as on AArch64. */
__attribute__((noinline)) uint64_t native_stack(uint64_t caller, uint64_t (*rather)(void))
{
    struct unwound unwound;
    void *const *depth = __builtin_frame_address(0);
    bool has_room;
    unwound.stack.count = 0;
    unwound.stack.describe = describe;
    if (!recall(depth, &unwound, &has_room)) {
        uint64_t other = rather ? rather() : 0;
        if (other)
            return other;
        unwind(&unwound, __builtin_return_address(0));
        if (has_room && unwound.stack.count && (uintptr_t)&unwound < (uintptr_t)depth)
            keep(depth, &unwound);
    }
    /* After a library is unloaded, another may come to the same addresses. */
    uint64_t loads = loaded_count() << 48;
    for (size_t i = 0; i < unwound.stack.count; i++)
        unwound.stack.keys[i] = (uintptr_t)unwound.addresses[i] ^ loads;
    return frames_store(&unwound.stack, caller);
}

bool native_stack_passes_through(const char *library)
{
    void *addresses[MAX_STACK_FRAMES];
    bool found = false;
    for (int i = backtrace(addresses, MAX_STACK_FRAMES); !found && i-- > 0;) {
        char *path = owner_of(addresses[i]).path;
        found = path && strstr(path, library);
        free(path);
    }
    return found;
}

void native_forget_after_fork(void)
{
    memo = (struct memo){.lock = PTHREAD_MUTEX_INITIALIZER};
}
