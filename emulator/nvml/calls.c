/* A stand-in NVML for the collector. It reports on the profile's `machine=FILE`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "emulator/machine.h"
#include "schema/api/nvml.h"

#define DECLARE(name, ...) __attribute__((visibility("default"))) int name(__VA_ARGS__);
NVML_FUNCTIONS(DECLARE)
NVML_SURVEY_FUNCTIONS(DECLARE)

static struct profile profile;
static struct machine machine;

/* A device is the address of its entry, which says whether its events are wanted. */
static bool watched[PROFILE_MAX_CARDS];
static uint32_t events_taken;

static unsigned card_of(void *device)
{
    return (unsigned)((bool *)device - watched);
}

int nvmlInit_v2(void)
{
    struct error ignored;
    const char *text = getenv(PROFILE_VARIABLE);
    bool is_there = text && profile_parse(text, &profile, &ignored) && profile.machine[0] &&
                    machine_open(&machine, profile.machine);
    return is_there ? 0 : NVML_ERROR_DRIVER_NOT_LOADED;
}

int nvmlSystemGetCudaDriverVersion(int *version)
{
    *version = profile.cuda_version;
    return 0;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = profile.count;
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device)
{
    if (index >= profile.count)
        return NVML_ERROR_NOT_FOUND;
    *device = &watched[index];
    return 0;
}

int nvmlDeviceGetName(void *device, char *name, unsigned size)
{
    (void)device;
    snprintf(name, size, "%s", profile.card_name);
    return 0;
}

/* The driver's: "culprit-emu", the architecture and the card's number. */
int nvmlDeviceGetUUID(void *device, char *uuid, unsigned size)
{
    snprintf(uuid, size, "GPU-63756c70-7269-742d-656d-75000000%02x%02x", profile.sm,
             card_of(device));
    return 0;
}

int nvmlDeviceGetCudaComputeCapability(void *device, int *major, int *minor)
{
    (void)device;
    *major = (int)profile.sm / 10;
    *minor = (int)profile.sm % 10;
    return 0;
}

int nvmlDeviceGetMemoryInfo(void *device, struct nvml_memory *memory)
{
    uint64_t used = machine_used_by_others(&machine, card_of(device));
    *memory = (struct nvml_memory){profile.memory_bytes, profile.memory_bytes - used, used};
    return 0;
}

/* An emulated card's UUID ends in its number. */
int nvmlDeviceGetHandleByUUID(const char *uuid, void **device)
{
    size_t length = strlen("GPU-00000000-0000-0000-0000-000000000000");
    unsigned long card = strlen(uuid) == length ? strtoul(uuid + length - 2, NULL, 16) : ~0UL;
    if (card >= profile.count)
        return NVML_ERROR_NOT_FOUND;
    *device = &watched[card];
    return 0;
}

int nvmlDeviceGetComputeRunningProcesses(void *device, unsigned *count,
                                         struct nvml_process *processes)
{
    unsigned room = *count;
    *count = 0;
    for (unsigned seat = 0; seat < MACHINE_SEATS; seat++) {
        uint64_t bytes = machine.state->used_bytes[seat][card_of(device)];
        pid_t pid = bytes ? machine_occupant(&machine, seat) : 0;
        if (pid && (*count)++ < room)
            processes[*count - 1] = (struct nvml_process){(unsigned)pid, bytes};
    }
    return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : 0;
}

int nvmlDeviceGetTotalEccErrors(void *device, int type, int counter, uint64_t *count)
{
    (void)counter;
    *count =
        type == NVML_ERRORS_UNCORRECTED ? machine.state->uncorrected_errors[card_of(device)] : 0;
    return 0;
}

int nvmlEventSetCreate(void **set)
{
    events_taken = machine.state->event_count;
    *set = &events_taken;
    return 0;
}

int nvmlDeviceRegisterEvents(void *device, uint64_t types, void *set)
{
    (void)set;
    *(bool *)device = types & NVML_EVENT_XID;
    machine.state->watched[card_of(device)] = true;
    return 0;
}

int nvmlEventSetWait(void *set, struct nvml_event *event, unsigned milliseconds)
{
    uint32_t *taken = set;
    if (*taken == machine.state->event_count)
        usleep(milliseconds * 1000);
    while (*taken < machine.state->event_count) {
        struct machine_event next = machine.state->events[(*taken)++ % MACHINE_EVENTS];
        if (next.card < PROFILE_MAX_CARDS && watched[next.card]) {
            *event = (struct nvml_event){&watched[next.card], NVML_EVENT_XID, next.xid, {0}};
            return 0;
        }
    }
    return NVML_ERROR_TIMEOUT;
}
