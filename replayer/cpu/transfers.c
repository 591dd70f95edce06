/* Copies and fills, each held to the buffer that it starts in. */
#include <inttypes.h>
#include <unistd.h>

#include "replayer/cpu/checks/inspection.h"
#include "schema/imported.h"
#include "schema/payload.h"

enum {
    MAX_STAND_IN_BYTES = 1 << 20, /* the CPU computes only small calls from stand-in data */
};

struct span {
    struct allocation *allocation; /* NULL when the range is not all in one */
    uint64_t address, offset;
    bool has_changed;
};

static void report_bad_range(struct cpu *cpu, const struct call *call, uint64_t address,
                             uint64_t size, bool is_write)
{
    struct report *report = cpu->replay->report;
    struct buffer buffer = memory_buffer_at(cpu->memory, address);
    const char *verb = is_write ? "writes" : "reads";
    const char *kind = is_write ? "out-of-bounds-write" : "out-of-bounds-read";
    if (!buffer.allocation || (buffer.allocation->freed && cpu->lost_track)) {
        if (!call_failed(call))
            report_unchecked(report, call, "it %s memory that no recorded call allocated", verb);
        else if (!cpu->lost_track)
            cpu_refuse(cpu, call, "bad-argument", "0x%" PRIx64 " is not device memory", address);
        return;
    }
    char *reason;
    if (buffer.freed) {
        kind = "use-after-free";
        reason =
            must_format("it %s %s, which %s had freed", verb, cpu_buffer_phrase(cpu, buffer).text,
                        cpu_freer_phrase(cpu, buffer).text);
    } else {
        uint64_t offset = address - buffer.base;
        reason = must_format(
            "it %s %" PRIu64 " bytes at offset %" PRIu64 " of %s, %" PRIu64 " bytes past its end",
            verb, size, offset, cpu_buffer_phrase(cpu, buffer).text, size - (buffer.size - offset));
    }
    if (call_failed(call)) {
        cpu_refuse(cpu, call, kind, "%s", reason);
    } else if (!cpu_repeated(cpu, call, kind, 0)) {
        struct finding *finding =
            report_finding(report, call, kind, CERTAINTY_PROVEN, "%s: %s", call_name(call), reason);
        finding->is_write = is_write;
        cpu_add_buffer_stacks(cpu, finding, buffer);
        finding_fix(finding, "Check this call's pointer and size against the allocation.");
    }
    free(reason);
}

static struct span find_span(struct cpu *cpu, const struct call *call, struct place place,
                             uint64_t size, bool is_write)
{
    uint64_t address = place.address;
    if (place.variable) {
        const struct cpu_module *module = cpu_module(cpu, place.module);
        uint64_t base;
        uint64_t variable_size;
        /* Without PTX no kernel of that module runs here, and each of them says so. */
        if (!module->ptx || !ptx_variable(module->ptx, place.variable, &base, &variable_size))
            return (struct span){0};
        if (place.address >= variable_size) {
            cpu_refuse(cpu, call, "bad-argument", "its offset is past the end of the variable");
            return (struct span){0};
        }
        address += base;
    }
    cpu_settle_tensors(cpu, call);
    struct buffer buffer = memory_buffer_at(cpu->memory, address);
    struct allocation *allocation =
        !buffer.freed && buffer_holds(buffer, address, size) ? buffer.allocation : NULL;
    /* Pages are taken only when they are written, so a huge buffer is fine until then. */
    bool too_large =
        is_write && size / (uint64_t)sysconf(_SC_PAGESIZE) > (uint64_t)sysconf(_SC_PHYS_PAGES) / 2;
    if (allocation && !too_large)
        return (struct span){allocation, address, address - allocation->base, false};
    if (allocation)
        report_unchecked(cpu->replay->report, call,
                         "it writes %s, more than half of this machine's memory",
                         size_phrase(size).text);
    else
        report_bad_range(cpu, call, address, size, is_write);
    allocation = cpu_holder(cpu, address, 1);
    if (allocation && is_write && !call_failed(call))
        cpu_forget(allocation);
    return (struct span){0};
}

static void write_chunk(void *context, uint64_t offset, const uint8_t *bytes, size_t size)
{
    struct span *span = context;
    uint8_t *place = span->allocation->bytes + span->offset + offset;
    span->has_changed = span->has_changed ||
                        !allocation_is_known(span->allocation, span->offset + offset, size) ||
                        memcmp(place, bytes, size) != 0;
    memcpy(place, bytes, size);
}

/* Returns whether it is known to have written only what was there already. */
static bool move_lines(struct cpu *cpu, const struct call *call, const struct copy *copy,
                       struct span from, struct span to)
{
    struct replay *replay = cpu->replay;
    const struct lines *lines = &copy->lines;
    uint64_t extent = lines_extent(lines, lines->to_pitch);
    if (call->flags & CALL_STAND_IN && extent > MAX_STAND_IN_BYTES) {
        cpu_forget_at(cpu, to.address);
        return false;
    }
    if (!copy->payload && from.allocation && from.allocation->kind != ALLOCATION_HOST_VISIBLE) {
        for (uint64_t i = 0; i < lines->count; i++)
            allocation_copy(to.allocation, to.offset + i * lines->to_pitch, from.allocation,
                            from.offset + i * lines->from_pitch, lines->width);
        cpu_note_write(cpu, call, WRITE_COPY, to.address, extent, from.address);
        return false;
    }
    enum payload_status status =
        payload_visit_lines(replay->trace, copy->payload, lines, write_chunk, &to, &replay->error);
    replay->broken |= status == PAYLOAD_DAMAGED;
    for (uint64_t i = 0; i < lines->count; i++)
        allocation_set_known(to.allocation, to.offset + i * lines->to_pitch, lines->width,
                             status == PAYLOAD_READ);
    cpu_note_write(cpu, call, WRITE_UPLOAD, to.address, extent, 0);
    return status == PAYLOAD_READ && !to.has_changed;
}

void cpu_copy(struct device *device, struct origin origin, const struct copy *copy)
{
    struct cpu *cpu = (struct cpu *)device;
    const struct call *call = origin.call;
    const struct lines *lines = &copy->lines;
    uint64_t extent = lines_extent(lines, lines->to_pitch);
    struct span from = {0};
    struct span to = {0};
    if (lines->flaw) {
        cpu_refuse(cpu, call, "bad-argument", "%s", lines->flaw);
        return;
    }
    if (copy->from.on_device)
        from = find_span(cpu, call, copy->from, lines_extent(lines, lines->from_pitch), false);
    if (copy->to.on_device)
        to = find_span(cpu, call, copy->to, extent, true);
    if (call_failed(call))
        return;
    struct transfer_seen seen = {.from = from.address, .to = to.address, .lines = *lines};
    seen.to_host =
        !copy->to.on_device || (to.allocation && to.allocation->kind == ALLOCATION_HOST_VISIBLE);
    seen.changed_nothing = to.allocation && move_lines(cpu, call, copy, from, to);
    inspect_transfer(cpu, origin, &seen);
}

static bool repeats(const uint8_t *bytes, const struct fill *fill)
{
    return memcmp(bytes, &fill->value, fill->width) == 0 &&
           memcmp(bytes, bytes + fill->width, (fill->count - 1) * fill->width) == 0;
}

void cpu_fill(struct device *device, struct origin origin, const struct fill *fill)
{
    struct cpu *cpu = (struct cpu *)device;
    uint64_t size = fill->count * fill->width;
    struct span to =
        find_span(cpu, origin.call, (struct place){true, fill->address, 0, NULL}, size, true);
    if (!to.allocation || call_failed(origin.call))
        return;
    uint8_t *bytes = to.allocation->bytes + to.offset;
    struct transfer_seen seen = {
        .to = to.address,
        .lines = {.count = 1, .width = size, .to_pitch = size, .from_pitch = size},
        .changed_nothing =
            allocation_is_known(to.allocation, to.offset, size) && repeats(bytes, fill)};
    if (fill->width == 1)
        memset(bytes, (int)fill->value, size);
    for (uint64_t at = 0; fill->width > 1 && at < size; at += fill->width)
        memcpy(bytes + at, &fill->value, fill->width);
    allocation_set_known(to.allocation, to.offset, size, true);
    cpu_note_write(cpu, origin.call, WRITE_FILL, to.address, size, 0);
    inspect_transfer(cpu, origin, &seen);
}
