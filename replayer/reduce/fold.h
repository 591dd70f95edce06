/* Replaces the calls before the guilty one with the memory that they left. */
#pragma once

#include "replayer/reduce/cut.h"
#include "replayer/reduce/rewrite.h"

/* It must not move while it is open. */
struct fold {
    struct moment moment;
    struct capture capture; /* wants what the later steps read */
    bool *has;              /* the steps that stay */
    uint32_t event;
};

/* Needs a guilty step. Close it either way. */
bool fold_open(struct fold *fold, struct cutter *cutter, struct error *error);
void fold_close(struct fold *fold);

/* Writes the captured memory as the inputs of that call. */
void fold_write(const struct fold *fold, struct rewrite *rewrite, uint64_t call);
