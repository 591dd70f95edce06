/* Reports uninitialised bytes that reach the host or a library, unless they look like padding. */
#include <inttypes.h>

#include "replayer/cpu/checks/state.h"

enum {
    MAX_HOLES = 4096,
    MAX_HOLES_PER_RECORD = 8,
    MAX_ALIGNMENT = 16,
    /* A struct has a hole at least this often; less often, if the hole is no whole word. */
    BYTES_PER_HOLE = 64,
    BYTES_PER_ODD_HOLE = 1024,
};

/* The uninitialised runs among some bytes, at their positions as if those were packed. */
struct holes {
    const struct allocation *allocation;
    ARRAY(struct range) found; /* each word is the run's address */
    uint64_t size;             /* of the bytes that were looked at */
};

static void find_holes(void *context, uint64_t address, uint64_t size)
{
    struct holes *holes = context;
    uint64_t start = address - holes->allocation->base;
    uint64_t at = start;
    struct range run;
    while (holes->found.count < MAX_HOLES &&
           allocation_find_unset(holes->allocation, at, start + size, &run)) {
        uint64_t position = holes->size + (run.base - start);
        struct range *last = holes->found.count ? ARRAY_LAST(&holes->found) : NULL;
        if (last && last->base + last->size == position)
            last->size += run.size;
        else
            ARRAY_PUSH(&holes->found,
                       (struct range){position, run.size, holes->allocation->base + run.base});
        at = run.base + run.size;
    }
    holes->size += holes->found.count < MAX_HOLES ? size : at - start;
}

/* Padding in a struct ends at a boundary that it is too short to span. */
static bool are_alignment(const struct holes *holes)
{
    uint64_t room = 0;
    ARRAY_EACH(hole, &holes->found) {
        uint64_t end = (hole->base + hole->size) | MAX_ALIGNMENT;
        if (hole->size >= (end & (0 - end)))
            return false;
        room += hole->size % sizeof(uint32_t) ? BYTES_PER_ODD_HOLE : BYTES_PER_HOLE;
    }
    return room >= holes->size;
}

static bool repeat_every(const struct holes *holes, size_t stride)
{
    const struct range *found = holes->found.items;
    size_t count = holes->found.count;
    uint64_t period = found[stride].base - found[0].base;
    for (size_t i = stride; i < count; i++) {
        if (found[i].base - found[i - stride].base != period ||
            found[i].size != found[i - stride].size)
            return false;
    }
    return found[0].base < period && holes->size - found[count - 1].base < 2 * period;
}

/* As in an array of structs, or in rows with a pitch. */
static bool are_regular(const struct holes *holes)
{
    for (size_t stride = 1; stride <= MAX_HOLES_PER_RECORD && 2 * stride <= holes->found.count;
         stride++) {
        if (repeat_every(holes, stride))
            return true;
    }
    return false;
}

const struct unset_story *unset_story_at(const struct cpu *cpu, uint64_t address)
{
    const struct allocation *allocation = cpu_holder(cpu, address, 1);
    const struct range *range =
        allocation ? ranges_at(&allocation->unset, address - allocation->base) : NULL;
    return range && range->word ? &cpu->inspection->unset_stories.items[range->word - 1] : NULL;
}

static void report_from_kernel(struct cpu *cpu, const struct call *call,
                               const struct unset_story *story, uint64_t address)
{
    struct replay *replay = cpu->replay;
    struct call launch;
    if (!graph_find_work(replay->trace, replay->process, story->call, story->node, &launch))
        return;
    if (cpu_repeated(cpu, &launch, "uninitialised-read", story->reader.place.line))
        return;
    struct finding *finding =
        report_finding(replay->report, &launch, "uninitialised-read", CERTAINTY_PROVEN,
                       "Kernel %s stored results that rest on an uninitialised value.",
                       kernel_phrase(&launch).text);
    finding_place_actor(finding, story->reader);
    if (story->read.size)
        finding_evidence(finding,
                         "It was read by %s, from byte offset %" PRId64
                         " of %s, which nothing had initialised.",
                         actor_phrase(story->reader).text, story->offset, story->object.text);
    else
        finding_evidence(finding, "It came from a shuffle with a lane that took no part, by %s.",
                         actor_phrase(story->reader).text);
    finding_evidence(finding, "The results reach %s%s, from %s.",
                     api_is_math(call->row->library) ? "" : "the host in ",
                     cpu_work_phrase(cpu, call->number, graph_node_number(call)).text,
                     finding_place_address(cpu, finding, address).text);
    finding_figure(finding, "other_call", (int64_t)call->number);
    finding_fix(finding, story->read.size
                             ? "Initialise the memory before the kernel reads it."
                             : "Shuffle only from lanes that are in the mask and have not exited.");
}

static bool is_all_hole(const struct holes *holes)
{
    return holes->found.items[0].size == holes->size;
}

/* `operand` is NULL for a copy to the host. */
static void report_holes(struct cpu *cpu, const struct call *call, const struct holes *holes,
                         const char *operand)
{
    const struct range *first = holes->found.items;
    const struct unset_story *story = unset_story_at(cpu, first->word);
    if (story) {
        report_from_kernel(cpu, call, story, first->word);
        return;
    }
    if (cpu_repeated(cpu, call, "uninitialised-read", 0))
        return;
    bool is_whole = is_all_hole(holes);
    struct finding *finding = report_finding(cpu->replay->report, call, "uninitialised-read",
                                             is_whole ? CERTAINTY_PROVEN : CERTAINTY_LIKELY,
                                             operand ? "%s was given uninitialised memory as %s."
                                                     : "%s brings uninitialised memory to the %s.",
                                             call_name(call), operand ? operand : "host");
    finding_evidence(finding, "Nothing had initialised the %" PRIu64 " bytes from %s.", first->size,
                     finding_place_address(cpu, finding, first->word).text);
    if (!is_whole)
        finding_evidence(finding, "Others of its bytes were written. It does no harm if these are "
                                  "never used.");
    finding_fix(finding, operand
                             ? "Fill that buffer before the call. An output is read too, unless "
                               "beta is 0."
                             : "Check that the grid covers every element, or copy only what "
                               "was written.");
}

void unset_check_download(struct cpu *cpu, const struct call *call,
                          const struct transfer_seen *transfer)
{
    const struct lines *lines = &transfer->lines;
    struct holes holes = {
        .allocation = cpu_holder(cpu, transfer->from, lines_extent(lines, lines->from_pitch))};
    if (!holes.allocation || !holes.allocation->unset.count)
        return;
    for (uint64_t i = 0; i < lines->count && holes.found.count < MAX_HOLES; i++)
        find_holes(&holes, transfer->from + i * lines->from_pitch, lines->width);
    if (holes.found.count &&
        (is_all_hole(&holes) || !(are_alignment(&holes) || are_regular(&holes))))
        report_holes(cpu, call, &holes, NULL);
    ARRAY_FREE(&holes.found);
}

void unset_check_operand(struct cpu *cpu, const struct call *call, const struct operand *operand)
{
    uint64_t size = operand_bytes(operand);
    struct holes holes = {.allocation = cpu_holder(cpu, operand->address, size)};
    if (!holes.allocation || !allocation_uninitialised(
                                 holes.allocation, operand->address - holes.allocation->base, size))
        return;
    operand_each_span(operand, find_holes, &holes);
    if (holes.found.count)
        report_holes(cpu, call, &holes, operand->name);
    ARRAY_FREE(&holes.found);
}

static uint64_t tell_story(struct cpu *cpu, const struct launch_seen *seen,
                           const struct ptx_touch *read)
{
    struct inspection *inspection = cpu->inspection;
    const struct unset_story *earlier =
        read->size && read->space == PTX_GLOBAL ? unset_story_at(cpu, read->address) : NULL;
    if (earlier)
        return (uint64_t)(earlier - inspection->unset_stories.items) + 1;
    if (!read->site.present)
        return 0;
    struct unset_story story = {.call = seen->origin.call->number,
                                .node = graph_node_number(seen->origin.call),
                                .reader = actor_of(seen->launch, read->site),
                                .read = *read};
    story.object = touch_object_phrase(cpu, read, &story.offset);
    ARRAY_PUSH(&inspection->unset_stories, story);
    return inspection->unset_stories.count;
}

/* After a race or a finding of its own, what the launch did not know is merely unknown. */
void unset_follow_launch(struct cpu *cpu, const struct launch_seen *seen)
{
    ARRAY_EACH(stores, &seen->checks->unknown_stores) {
        struct allocation *allocation = stores->allocation;
        uint64_t story = stores->unset.count ? tell_story(cpu, seen, &stores->read) : 0;
        ARRAY_EACH(range, &stores->unset) {
            if (seen->checks->concerns.count)
                ranges_cut(&allocation->unset, range->base, range->size);
            else if (allocation->kind != ALLOCATION_HOST_VISIBLE)
                allocation_mark_unset(allocation, range->base, range->size, story);
        }
        if (stores->from < stores->to)
            ranges_cut(&allocation->unset, stores->from, stores->to - stores->from);
    }
}
