/* What the files of the inspection share. */
#pragma once

#include "replayer/cpu/checks/inspection.h"
#include "replayer/cpu/operand_spans.h"

/* A thread at an instruction, as a finding names it. */
struct actor {
    bool present;
    struct ptx_place place;
    uint32_t ptx_line;
    uint32_t block[3], thread[3];
};

enum work_kind {
    WORK_ACCESS,
    WORK_REPEAT, /* writes what was there already */
    WORK_ALLOCATION,
    WORK_FREE,
};

struct work {
    struct origin origin;
    enum work_kind kind;
    struct footprint footprint;
    const struct launch_seen *launch; /* or NULL */
};

/* How uninitialised bytes got into an allocation, if a kernel put them there. */
struct unset_story {
    uint64_t call, node;
    struct actor reader;
    struct ptx_touch read;
    struct phrase object;
    int64_t offset;
};

struct inspection {
    bool sees_all_calls;
    struct stream_order *order;
    ARRAY(struct unset_story) unset_stories;
    struct lineage *lineage;
    oddities odd_inputs; /* of the current library call */
};

/* kernel_findings.c */

struct actor actor_of(const struct launch *launch, struct ptx_site site);

/* "thread (1,0,0) of block (0,0,0), at job.cu:12" */
struct phrase actor_phrase(struct actor actor);

/* Gives the finding its source line, thread and block. */
void finding_place_actor(struct finding *finding, struct actor actor);

/* "byte 8 of the 64-byte buffer ...". Gives the finding the address's figures and stacks too. */
struct phrase finding_place_address(const struct cpu *cpu, struct finding *finding,
                                    uint64_t address);

/* The buffer or variable, and where in it the access is. */
struct phrase touch_object_phrase(const struct cpu *cpu, const struct ptx_touch *touch,
                                  int64_t *offset);

/* Takes a finding's certainty down if it rests on PTX that may not be the job's own. */
void finding_mind_code(struct cpu *cpu, struct finding *finding, const struct launch *launch);

bool report_concerns(struct cpu *cpu, const struct launch_seen *seen);

/* hangs.c */

bool report_hang(struct cpu *cpu, const struct launch_seen *seen);

/* stream_order.c */

struct stream_order *stream_order_new(void);
void stream_order_free(struct stream_order *order);

/* Holds the work to all that may run beside it, and takes its footprint over. */
void stream_order_queue(struct cpu *cpu, struct work *work);
void stream_order_finish_stream(struct stream_order *order, const struct stream *stream);
void stream_order_finish_card(struct stream_order *order, uint64_t card);

/* stream_races.c */

enum {
    MAX_KEPT_ACTORS = 8,
};

/* Work that the host has not waited for. */
struct pending {
    uint64_t time, call, node;
    enum work_kind kind;
    enum stream_kind stream_kind;
    uint64_t stream_handle, card;
    struct footprint footprint;
    uint64_t lowest, highest; /* of the addresses in it */
    /* Who touched the first byte of some of its ranges. */
    ARRAY(struct kept_actor {
        uint64_t address;
        bool is_write;
        struct actor actor;
    })
    actors;
};

/* Takes the work's footprint over. */
struct pending pending_of(struct work *work);
void pending_free(struct pending *pending);

/* For two that nothing orders. Returns whether they race. */
bool judge_unordered(struct cpu *cpu, const struct pending *earlier, const struct pending *later,
                     const struct work *work);

/* uninitialised.c */

void unset_follow_launch(struct cpu *cpu, const struct launch_seen *seen);
void unset_check_download(struct cpu *cpu, const struct call *call,
                          const struct transfer_seen *transfer);
void unset_check_operand(struct cpu *cpu, const struct call *call, const struct operand *operand);

/* The story of the uninitialised byte at that address, or NULL if nothing ever wrote it. */
const struct unset_story *unset_story_at(const struct cpu *cpu, uint64_t address);

/* lineage.c: follows NaN and infinity from the call that made them. */

void lineage_follow_launch(struct cpu *cpu, const struct work *work);
void lineage_follow_transfer(struct cpu *cpu, const struct work *work, bool to_host);
void lineage_follow_library(struct cpu *cpu, const struct work *work,
                            const struct operation *operation);
void lineage_follow_unseen(struct cpu *cpu);
void lineage_note_freed(struct cpu *cpu, uint64_t address, uint64_t size);
void lineage_drop(struct cpu *cpu, uint64_t address, uint64_t size);
void lineage_end(struct cpu *cpu);
void lineage_free(struct lineage *lineage);

/* Which of NaN and the infinities an operand's known elements hold, and where the first is. */
oddities operand_oddities(const struct cpu *cpu, const struct operand *operand, uint64_t *first);
