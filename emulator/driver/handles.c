#include "emulator/driver/handles.h"

#include <stdlib.h>

#include "base/map.h"
#include "emulator/core.h"

static struct map live[HANDLE_KINDS];

void handle_add(enum handle_kind kind, void *object)
{
    if (!map_put(&live[kind], (uintptr_t)object, object)) {
        emulator_say("the emulator ran out of host memory");
        abort();
    }
}

void handle_remove(enum handle_kind kind, const void *object)
{
    map_remove(&live[kind], (uintptr_t)object);
}

void *handle_find(enum handle_kind kind, const void *handle)
{
    return map_get(&live[kind], (uintptr_t)handle);
}
