/* Puts saved memory in place, and compares it with what the CPU computed. */
#include "replayer/cpu/library.h"
#include "schema/payload.h"

struct restoring {
    struct report *report;
    struct allocation *allocation;
    bool compare; /* and leave uninitialised what is: the card's bytes there mean nothing */
    uint64_t start;
};

static void restore_chunk(void *context, uint64_t offset, const uint8_t *bytes, size_t size)
{
    struct restoring *restoring = context;
    struct allocation *allocation = restoring->allocation;
    offset += restoring->start;
    bool all_known = allocation_is_known(allocation, offset, size);
    if (restoring->compare && all_known && memcmp(allocation->bytes + offset, bytes, size) == 0) {
        restoring->report->bytes_compared += size;
        return;
    }
    for (size_t i = 0; restoring->compare && i < size; i++) {
        if (all_known || allocation_is_known(allocation, offset + i, 1)) {
            restoring->report->bytes_compared++;
            restoring->report->bytes_differing += allocation->bytes[offset + i] != bytes[i];
        }
    }
    memcpy(allocation->bytes + offset, bytes, size);
    struct range unset;
    uint64_t end = offset + size;
    while (restoring->compare && allocation_find_unset(allocation, offset, end, &unset)) {
        allocation_set_known(allocation, offset, unset.base - offset, true);
        offset = unset.base + unset.size;
    }
    allocation_set_known(allocation, offset, end - offset, true);
}

void cpu_restore(struct device *device, const struct snapshot *snapshot)
{
    struct cpu *cpu = (struct cpu *)device;
    struct replay *replay = cpu->replay;
    struct restoring restoring = {
        replay->report, cpu_holder(cpu, snapshot->address, snapshot->size), !snapshot->is_input, 0};
    if (!restoring.allocation)
        return;
    restoring.start = snapshot->address - restoring.allocation->base;
    enum payload_status status = payload_visit(replay->trace, snapshot->payload, snapshot->size,
                                               restore_chunk, &restoring, &replay->error);
    replay->broken |= status == PAYLOAD_DAMAGED;
    if (status == PAYLOAD_ABSENT && snapshot->is_input)
        allocation_set_known(restoring.allocation, restoring.start, snapshot->size, false);
    if (status != PAYLOAD_READ)
        return;
    restoring.allocation->holds_own_results = false;
    if (!snapshot->is_input)
        results_compare(cpu, snapshot->call, restoring.allocation);
}
