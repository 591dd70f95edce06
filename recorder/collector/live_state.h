/* What the steps of a fold share. */
#pragma once

#include "recorder/collector/live.h"
#include "schema/call.h"

/* What a call does to the objects that outlast it. */
enum effect {
    EFFECT_NONE, /* work, waits and questions */
    EFFECT_MAKES,
    EFFECT_DESTROYS,
    EFFECT_SETS,       /* an object that it is given */
    EFFECT_CONFIGURES, /* the process, a card or a kernel */
    EFFECT_SELECTS,    /* the thread's card */
    EFFECT_CAPTURES,   /* starts or ends a stream capture */
};

struct folding {
    struct fold *fold;
    /* The records as a reader would hold them, so that its decoder serves. */
    struct trace trace;
    struct trace_process process;
    bool *kept;             /* by event; a call's mark is at its entry */
    uint64_t earlier;       /* the calls that earlier folds dropped */
    uint32_t open_captures; /* at the end */
    bool lost_track;
};

static inline bool *folding_mark(struct folding *folding, const struct call *call)
{
    return &folding->kept[call->span.enter];
}

static inline void skip_numbers(struct cursor *body, unsigned count)
{
    for (; count && body->at < body->end; body->at++)
        count -= *body->at < 0x80;
}

/* lifetimes.c */

enum effect lifetime_effect(const struct api_function *row);

enum use {
    USE_NEEDS = 1 << 0,
    USE_MAKES = 1 << 1,
    USE_DESTROYS = 1 << 2,
    USE_CHANGES = 1 << 3,
    USE_FINDS = 1 << 4, /* gives out a handle that it did not make */
};

/* An object's key is its handle, or is derived from its address. */
struct object_use {
    uint64_t key;
    enum use use;
};

typedef ARRAY(struct object_use) object_uses;

/* Replaces the list's contents. */
void lifetime_list_uses(const struct call *call, object_uses *uses);

/* Equal for two calls if the later one undoes what the earlier one did to an object. */
uint64_t lifetime_setting_key(const struct call *call);

/* That key, if the function sets only its first argument and needs no other object; else 0. */
uint64_t lifetime_plain_setting_key(const struct api_function *row);

/* liveness.c */

/* Marks what must be kept. */
void liveness_mark(struct folding *folding);
