/* What the files of a bisection share. */
#pragma once

#include "replayer/bisect/bisect.h"

/* A bisection under way. */
struct bisector {
    struct bisection *result;
    const struct trace *trace;
    const struct bisect_options *options;
    struct child_request request; /* all but the library that is being varied */
    char card[sizeof((struct child_request){0}.card_description)]; /* the user's, or empty */
    ARRAY(struct map) refusals; /* the CPU device's, for each process */
    struct wheels *wheels;
    struct state *state;
    struct error *error;
};

/* The first cuDNN whose heuristics work from a card's description, as a version's `order`. */
enum {
    FIRST_TO_PLAN_WITHOUT_A_CARD = 9010000
};

/* bisect.c */

PRINTF_LIKE(2) void bisector_tell(const struct bisector *bisector, const char *format, ...);
PRINTF_LIKE(2) void bisector_note(const struct bisector *bisector, const char *format, ...);

/* versions.c */

/* Finds the folder's library, and asks it which version it is. False on bad input. */
bool version_identify(struct bisector *bisector, struct version *version);

/* A hash of the file's contents; 0 if it cannot be read. */
uint64_t file_digest(const char *path);
void versions_sort(struct bisection *bisection);
void version_free(struct version *version);

/* trial.c */

/* These are false on bad input. */
bool trials_prepare(struct bisector *bisector);
bool trial_run(struct bisector *bisector, const struct version *version, struct trial *trial);

/* Runs one process on the version. The outcome is for the caller to free; NULL on bad input. */
struct child_outcome *trial_run_child(const struct bisector *bisector, struct child_request request,
                                      const struct version *version,
                                      const struct trace_process *process);

/* Gives the verdict, unless there is one that outweighs it. */
PRINTF_LIKE(3)
void trial_settle(struct trial *trial, enum standing standing, const char *format, ...);
void trial_free(struct trial *trial);

/* choices.c */

/* Whether cuDNN is what varies, and the job has any of its graphs. */
bool choices_can_be_asked(const struct bisector *bisector);

/* Adds the version's ANSWER_CHOICEs to its trial. False on bad input. */
bool choices_ask(struct bisector *bisector, struct version *version);

/* loaded.c */

/* Lists the child's files, and sets the trial aside if the version did not load whole and alone. */
void loaded_check(const struct bisector *bisector, const struct child_outcome *outcome,
                  struct trial *trial);

/* "crashed (Aborted)", for a child that did not finish. */
struct phrase ending_phrase(const struct child_outcome *outcome);

/* answers.c */

void answers_add(struct trial *trial, const struct trace_process *process, uint64_t call,
                 enum answer_kind kind, const char *text);
void answers_sort(struct trial *trial);
bool answers_include(const struct trial *trial, enum answer_kind kind);

/* Compares the answers of the kinds from `first` to `last`. */
struct parting answers_compare(const struct trace *trace, const struct trial *older,
                               const struct trial *newer, enum answer_kind first,
                               enum answer_kind last);

/* search.c */

/* Tries versions until there is a conclusion. False on bad input. */
bool search(struct bisector *bisector);

/* state.c */

/* Gives the versions what earlier runs found. False if a state that the user named is unusable. */
bool state_open(struct bisector *bisector);
bool state_save(struct bisector *bisector, const struct version *version);
void state_close(struct bisector *bisector, bool is_finished);

/* wheels.c */

/* Adds a version for each of NVIDIA's wheels in the range. */
bool wheels_list(struct bisector *bisector);

/* Puts the wheel in the version's folder, unless it is there; or else sets the version aside. */
void wheels_fetch(struct bisector *bisector, struct version *version);
void wheels_free(struct wheels *wheels);

/* pip.c */

/* Runs pip, and gives its output for the caller to free; NULL if it failed. */
char *pip_run(const char *const *arguments, const char *scratch_folder, struct error *error);
