#include "recorder/probe/collectives.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <stdlib.h>

#include "recorder/probe/channel.h"
#include "recorder/probe/checkpoints.h"
#include "recorder/probe/communicators.h"
#include "recorder/probe/ration.h"
#include "recorder/probe/staging.h"
#include "schema/api/collectives.h"
#include "schema/cuda_libraries.h"

enum {
    /* Indices, lengths and flags are small, so these are always saved. */
    SMALL_BYTES = 64 << 10,
    /* Larger deliveries are rationed, which keeps their cost to about 2% of run time. */
    STOCK_BYTES = 64 << 20,
    NS_FOR_A_BYTE = 125,
    MAX_FRAMES = 128,
};

struct delivery {
    CUstream stream;
    uint64_t address, size, payload;
};

static _Thread_local struct {
    unsigned depth; /* of groups */
    bool holds_any, was_examined;
    struct delivery *due;
    size_t due_count;
} this_thread;

static struct collectives {
    atomic_bool is_used, any_was_issued;
    atomic_int holders;
    struct ration ration;
} collectives;

static bool is_affordable(uint64_t size)
{
    if (size > STAGING_MAX_DELIVERY_BYTES)
        return false;
    if (size <= SMALL_BYTES || channel_is_exact())
        return true;
    /* One that is larger than a checkpoint would push more out of the budget than it is worth. */
    return size <= channel_checkpoint_plan()->bytes &&
           ration_take(&collectives.ration, size, STOCK_BYTES, NS_FOR_A_BYTE);
}

static void plan_saving(struct capture *capture, const struct transfer *transfer)
{
    if (!transfer->received_bytes || transfer->is_own_data || !channel_saves_data() ||
        capture->frame->is_left_out || capture->frame->flags & CALL_CAPTURING ||
        !is_affordable(transfer->received_bytes))
        return;
    struct delivery *due = realloc(this_thread.due, (this_thread.due_count + 1) * sizeof *due);
    if (!due)
        return;
    this_thread.due = due;
    capture->frame->payload = channel_new_payload();
    due[this_thread.due_count++] = (struct delivery){
        driver_stream_of(capture), transfer->to, transfer->received_bytes, capture->frame->payload};
    capture_set_word(capture, ROLE_DATA, capture->frame->payload);
}

static void end_batch(bool was_queued)
{
    for (size_t i = 0; was_queued && i < this_thread.due_count; i++) {
        const struct delivery *due = &this_thread.due[i];
        staging_save_delivery(due->stream, due->address, due->size, due->payload);
        checkpoints_count_input(due->address, due->size);
    }
    free(this_thread.due);
    this_thread.due = NULL;
    this_thread.due_count = 0;
    collectives.holders -= this_thread.holds_any;
    this_thread.holds_any = false;
}

void collectives_on_enter(struct capture *capture)
{
    collectives.is_used = collectives.any_was_issued = true;
    if (this_thread.depth && !this_thread.holds_any) {
        this_thread.holds_any = true;
        collectives.holders++;
    }
    capture_set_word(capture, ROLE_FLAGS, this_thread.depth);
    struct membership member = communicators_count(capture);
    if (!member.ranks)
        return;
    capture_set_word(capture, ROLE_GROUP, member.group);
    capture_set_word(capture, ROLE_RANK, (uint64_t)member.rank);
    capture_set_word(capture, ROLE_RANKS, (uint64_t)member.ranks);
    capture_set_word(capture, ROLE_DEVICE, (uint64_t)member.device);
    capture_set_word(capture, ROLE_SEQUENCE, member.sequence);
    struct transfer transfer =
        transfer_of(capture->function, member.rank, member.ranks, capture_word_of, capture);
    plan_saving(capture, &transfer);
}

/* A communicator that does not block has queued nothing yet, and says so by its status. */
void collectives_on_exit(struct capture *capture)
{
    if (!this_thread.depth)
        end_batch(capture->succeeded);
    else if (!capture->succeeded && capture->frame->payload)
        this_thread.due_count--;
}

static bool is_call_of(const struct capture *capture, const char *prefix)
{
    return strncmp(capture->function->symbol, prefix, strlen(prefix)) == 0;
}

void collectives_on_control_enter(struct capture *capture)
{
    collectives.is_used = true;
    if (is_call_of(capture, "ncclGroupStart"))
        this_thread.depth++;
    else if (is_call_of(capture, "ncclGroup") && this_thread.depth)
        this_thread.depth--;
    capture_set_word(capture, ROLE_FLAGS, this_thread.depth);
    communicators_on_enter(capture);
}

void collectives_on_control_exit(struct capture *capture)
{
    bool ends_group = is_call_of(capture, "ncclGroupEnd");
    if (this_thread.depth)
        return;
    end_batch(ends_group && capture->succeeded);
    if (!ends_group && !capture_has(capture, ROLE_NEW))
        return;
    if (capture->succeeded)
        communicators_settle();
    /* This may wait for the device, so it must come before any collective. */
    if (!collectives.any_was_issued && !channel_is_calls_only())
        staging_prepare_deliveries();
}

bool collectives_holds_back(const struct capture *capture)
{
    return capture->function->action == ACTION_COLLECTIVE && this_thread.depth;
}

bool collectives_are_held(void)
{
    return collectives.holders;
}

static bool only_starts_threads(const char *path)
{
    return is_named(path, "libc.so") || is_named(path, "libpthread") ||
           is_named(path, "libstdc++") || is_named(path, "libasan");
}

bool collectives_own_this_thread(void)
{
    if (!collectives.is_used || this_thread.was_examined)
        return false;
    this_thread.was_examined = true;
    void *frames[MAX_FRAMES];
    int count = backtrace(frames, MAX_FRAMES);
    Dl_info info;
    while (count && count < MAX_FRAMES && dladdr(frames[--count], &info)) {
        if (!only_starts_threads(info.dli_fname))
            return is_named(info.dli_fname, "libnccl");
    }
    return false;
}

void collectives_forget_after_fork(void)
{
    memset(&this_thread, 0, sizeof this_thread);
    collectives = (struct collectives){0};
    communicators_forget_after_fork();
}
