/* Says who held the memory of a card that was full: this process, its fellows, or strangers. */
#include <inttypes.h>

#include "replayer/explain/deeper.h"
#include "replayer/explain/inventory.h"
#include "replayer/statuses.h"
#include "schema/cards.h"

enum {
    MAX_NAMED = 16,
    MAX_LARGEST = 3,
    MAX_USERS = 256,
    STARVING_BYTES = 64 << 20, /* with less free, a library may fail in any way */
};

/* A context and the libraries' code take up to about this, besides what the job allocates. */
#define MAX_OVERHEAD_BYTES (UINT64_C(3) << 30)

/* A process that NVML listed. */
struct user {
    int64_t pid;
    uint64_t bytes;
    char name[32]; /* empty if the recorder could not see it */
    bool is_job;
};

struct census {
    struct finding *finding;
    const struct call *call;
    const struct trace_device *card;
    ARRAY(struct user) users;
    uint64_t own, fellows, strangers;
    size_t sharers; /* the job's processes on the card */
};

static void read_users(struct census *census)
{
    const char *line =
        trace_meta(census->call->trace, card_key(census->card->uuid, CARD_USERS).text);
    while (line && *line && census->users.count < MAX_USERS) {
        char *end;
        struct user user = {.pid = strtoll(line, &end, 10)};
        user.bytes = strtoull(end, &end, 10);
        end += *end == ' ';
        size_t length = strcspn(end, "\n");
        snprintf(user.name, sizeof user.name, "%.*s", (int)length, end);
        ARRAY_PUSH(&census->users, user);
        line = end + length + (end[length] != '\0');
    }
}

/* In a container NVML gives the host's pids, so the job's processes are known only by size. */
static bool claim_user(struct census *census, int64_t pid, uint64_t bytes)
{
    struct user *best = NULL;
    ARRAY_EACH(user, &census->users) {
        if (user->pid == pid)
            return user->is_job = true;
        if (!*user->name && !user->is_job && user->bytes >= bytes &&
            user->bytes - bytes < MAX_OVERHEAD_BYTES && (!best || user->bytes < best->bytes))
            best = user;
    }
    return best && (best->is_job = true);
}

static struct phrase process_phrase(const struct trace_process *process)
{
    struct phrase phrase;
    const char *rank = trace_fact(process, "rank");
    if (rank)
        snprintf(phrase.text, sizeof phrase.text, "Rank %s", rank);
    else
        snprintf(phrase.text, sizeof phrase.text, "The job's process %" PRId64, process->pid);
    return phrase;
}

static void add_largest(struct census *census, const struct inventory *inventory)
{
    const struct call *call = census->call;
    const struct possession *largest[MAX_LARGEST] = {0};
    ARRAY_EACH(range, &inventory->memory) {
        const struct possession *next = &inventory->all.items[range->word];
        for (size_t i = 0; next && i < MAX_LARGEST && next->card == (uint64_t)census->card->ordinal;
             i++) {
            const struct possession *held = largest[i];
            if (!held || next->bytes > held->bytes) {
                largest[i] = next;
                next = held;
            }
        }
    }
    for (size_t i = 0; i < MAX_LARGEST && largest[i]; i++)
        finding_evidence(census->finding, "Of that, %s is from %s%s.",
                         size_phrase(largest[i]->bytes).text,
                         call_phrase(call->trace, call->process, largest[i]->call).text,
                         call_place_phrase(call->trace, call->process, largest[i]->call).text);
    if (largest[0])
        census->finding->stacks[STACK_ALLOCATION] =
            stack_of_call(call->trace, call->process, largest[0]->call);
}

static void count_own(struct census *census, const struct inventory *inventory)
{
    const struct trace_process *process = census->call->process;
    census->own = inventory_bytes_on(inventory, (uint64_t)census->card->ordinal);
    census->sharers++;
    claim_user(census, process->pid, census->own);
    finding_evidence(census->finding, "%s had allocated %s on device %" PRId64 " (%s, %s).",
                     census->call->trace->processes.count > 1 ? process_phrase(process).text
                                                              : "The job",
                     size_phrase(census->own).text, census->card->ordinal, census->card->name,
                     size_phrase((uint64_t)census->card->memory).text);
    /* A framework's tensors say more than the blocks that they are cut from. */
    if (!finding_find_figure(census->finding, "tensor_bytes"))
        add_largest(census, inventory);
}

/* Each process numbers its cards in its own way, so they are matched by UUID. */
static void count_fellow(struct census *census, const struct trace_process *process, bool is_named)
{
    struct inventory inventory;
    inventory_take(&inventory, census->call->trace, process, census->call->number);
    bool lived_on =
        trace_fact(process, "rank") ||
        (process->calls.count && ARRAY_LAST(&process->calls)->number > census->call->number);
    ARRAY_EACH(ordinal, &inventory.cards) {
        const struct trace_device *card = card_of_process(process, *ordinal);
        uint64_t bytes = inventory_bytes_on(&inventory, *ordinal);
        bool shares = card && strcmp(card->uuid, census->card->uuid) == 0;
        bool is_listed = shares && claim_user(census, process->pid, bytes);
        if (!card || (!lived_on && !is_listed))
            continue;
        census->sharers += shares;
        census->fellows += shares ? bytes : 0;
        if (is_named)
            finding_evidence(census->finding, "%s had allocated %s on its device %" PRIu64 ", %s.",
                             process_phrase(process).text, size_phrase(bytes).text, *ordinal,
                             shares ? "the same card" : "another card");
    }
    inventory_free(&inventory);
    ARRAY_EACH(user, &census->users)
        user->is_job |= user->pid == process->pid;
}

static void count_strangers(struct census *census)
{
    size_t named = 0;
    ARRAY_EACH(user, &census->users) {
        if (user->is_job)
            continue;
        census->strangers += user->bytes;
        if (named++ < MAX_NAMED)
            finding_evidence(census->finding,
                             "Process %" PRId64
                             " (%s), which is not part of the job, held %s there.",
                             user->pid, *user->name ? user->name : "not visible from the job",
                             size_phrase(user->bytes).text);
    }
    if (!trace_meta(census->call->trace, card_key(census->card->uuid, CARD_USERS).text))
        return;
    finding_figure(census->finding, "other_process_bytes", (int64_t)census->strangers);
    if (!named)
        finding_evidence(census->finding, "No process outside the job was computing on the card.");
}

static void name_the_holder(const struct census *census)
{
    struct finding *finding = census->finding;
    uint64_t memory = (uint64_t)census->card->memory;
    uint64_t wanted = call_word(census->call, ROLE_BYTES);
    /* Nobody else is to blame for what an empty card would have refused. */
    if (wanted > memory || census->own > memory - wanted)
        return;
    if (census->strangers > census->own && census->strangers >= census->fellows) {
        finding_recast(finding, "out-of-memory", finding->certainty,
                       "The GPU ran out of memory, because other processes held %s of its %s.",
                       size_phrase(census->strangers).text, size_phrase(memory).text);
        finding_fix(finding, "Stop those processes if they are left over (nvidia-smi lists them), "
                             "or choose another card with CUDA_VISIBLE_DEVICES.");
    } else if (census->sharers > 1 && census->fellows >= census->own / 2 && census->fellows) {
        finding_recast(finding, "out-of-memory", finding->certainty,
                       "The GPU ran out of memory, because %zu of the job's processes used the "
                       "same card.",
                       census->sharers);
        finding_fix(finding,
                    "Give each process its own card before its first CUDA call, as with "
                    "torch.cuda.set_device(LOCAL_RANK), or run fewer of them on this one.");
    }
}

/* A library that allocates inside a call says so, or only that the call broke down. */
static bool library_starved(const struct call *call, const struct trace_device *card)
{
    int64_t free_bytes = trace_fact_number(call->process, "free_bytes_at_failure", -1);
    struct status_name status = call_status(call);
    if (status_meaning(status) == MEANING_NO_MEMORY)
        return !strstr(status.text, "HOST") && free_bytes < card->memory / 2;
    return free_bytes >= 0 && free_bytes < STARVING_BYTES && free_bytes < card->memory / 16;
}

bool rule_full_card(struct report *report, struct finding *finding, const struct call *call)
{
    bool said_so = finding_is(finding, "out-of-memory");
    bool may_starve = finding_is(finding, "call-failed") && call->row->flags & API_DEVICE;
    if ((!said_so && !may_starve) || call->row->flags & API_PINNED)
        return said_so;
    struct census census = {.finding = finding, .call = call, .card = card_of_call(call)};
    if (!census.card || (!said_so && !library_starved(call, census.card)))
        return said_so;
    if (!said_so) {
        finding_recast(finding, "out-of-memory", CERTAINTY_LIKELY,
                       "The GPU had too little free memory for %s's own needs.",
                       api_library_titles[call->row->library]);
        finding_fix(finding, "Leave more of the card free: use a smaller batch, or release cached "
                             "memory before this call.");
    }
    int64_t free_bytes = trace_fact_number(call->process, "free_bytes_at_failure", -1);
    if (free_bytes >= 0)
        finding_figure(finding, "free_bytes", free_bytes);
    if (free_bytes >= 0 && (!said_so || call->process->devices.count > 1))
        finding_evidence(finding, "At the job's last such failure, %s was free.",
                         size_phrase((uint64_t)free_bytes).text);
    if (finding == report->findings.items[0] && finding->process_rank)
        finding_evidence(finding, "Rank %s failed first.", finding->process_rank);

    struct inventory inventory;
    size_t fellows = 0;
    read_users(&census);
    inventory_take(&inventory, call->trace, call->process, call->number);
    count_own(&census, &inventory);
    inventory_free(&inventory);
    ARRAY_EACH(process, &call->trace->processes) {
        if (process != call->process)
            count_fellow(&census, process, fellows++ < MAX_NAMED);
    }
    count_strangers(&census);
    finding_figure(finding, "allocated_bytes", (int64_t)census.own);
    name_the_holder(&census);
    ARRAY_FREE(&census.users);
    return true;
}
