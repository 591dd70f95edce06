/* What the rules about the installation read, and the words that they share. */
#pragma once

#include "base/text.h"
#include "replayer/explain/compatibility.h"
#include "replayer/explain/rules.h"
#include "schema/installation.h"

struct inquiry {
    const struct trace *trace;
    struct report *report;
    struct installation installation;
    bool is_checkup;         /* for `doctor`: what would fail counts too */
    const struct call *call; /* the one that failed; NULL when the job as a whole is looked at */
    /* The process in view. */
    int64_t pid;
    const struct trace_process *process; /* NULL if it made no call */
    const struct trace_process *machine; /* the one that knows the cards and the driver, or NULL */
    ARRAY(const struct installed_file *) loaded;
};

/* inquiry.c */

void inquiry_open(struct inquiry *inquiry, const struct trace *trace, struct report *report);
void inquiry_focus(struct inquiry *inquiry, int64_t pid);
void inquiry_close(struct inquiry *inquiry);

/* The process's loaded file whose name starts so, or NULL. */
const struct installed_file *inquiry_loaded(const struct inquiry *inquiry, const char *prefix);

/* The process's; empty if it has none. */
const char *inquiry_setting(const struct inquiry *inquiry, const char *name);

bool job_failed(const struct inquiry *inquiry);
bool job_aborted(const struct inquiry *inquiry);

/* Whether an exception holds the words; for NULL, whether there was one. */
bool job_raised(const struct inquiry *inquiry, const char *words);
bool job_printed(const struct inquiry *inquiry, const char *words);

/* Whether a finding already accounts for the job's failure. A missing driver may be an aside. */
bool job_is_explained(const struct inquiry *inquiry);
bool job_has_finding(const struct inquiry *inquiry, const char *kind);

/* Whether the failed call is that library's, and it did not simply decline its arguments. */
bool library_broke(const struct inquiry *inquiry, enum api_library library);
bool call_returned(const struct inquiry *inquiry, int64_t cuda_status);

/* A finding about the machine, for the process and the call in view. */
PRINTF_LIKE(4)
struct finding *inquiry_finding(const struct inquiry *inquiry, const char *kind,
                                enum certainty certainty, const char *summary_format, ...);

/* "PATH, a link to REAL (version 9.1.0, from pip NAME VERSION)". */
struct text file_words(const struct inquiry *inquiry, const char *path);
struct text folder_words(const char *path);

/* Says why the loader took that file. */
void finding_add_choice(const struct inquiry *inquiry, struct finding *finding, const char *path);

/* Rules out the other copies of that library. */
void finding_add_unloaded(const struct inquiry *inquiry, struct finding *finding, const char *name);

/* The rules. Each gives its finding, or NULL. */

/* loader_faults.c */
struct finding *unresolved_symbol(struct inquiry *inquiry);
struct finding *missing_library(struct inquiry *inquiry);

/* cudnn_copies.c */
struct finding *mixed_cudnn(struct inquiry *inquiry);
struct finding *shadowed_cudnn(struct inquiry *inquiry);

/* Lists cuDNN's parts and gives a fix, if they differ in version. */
void finding_add_cudnn_parts(const struct inquiry *inquiry, struct finding *finding);

/* card_support.c */
struct finding *cudnn_lacks_card(struct inquiry *inquiry);
struct finding *file_lacks_card(struct inquiry *inquiry);

/* Names the loaded files that have no code for the card. */
void finding_add_files_without_code(const struct inquiry *inquiry, struct finding *finding);

/* driver_support.c */
struct finding *driver_halves_differ(struct inquiry *inquiry);
struct finding *driver_too_old(struct inquiry *inquiry);
struct finding *unusable_jit_cache(struct inquiry *inquiry);
