/* The state of the collector's process, for the files that make up its loop. */
#pragma once

#include "recorder/collector/collector.h"
#include "recorder/collector/inventory.h"
#include "recorder/collector/source.h"
#include "recorder/rendezvous.h"

/* What `record` tells the collector. */
struct news {
    pid_t job;
    bool ended;
    int wait_status;
    char rescue_path[PATH_MAX]; /* for a job that was on standby throughout; may be empty */
};

/* What the collector says when it is ready, and again when it is done. */
struct reply {
    bool ok;
    struct collector_summary summary;
    struct error error;
};

struct control {
    int listener;
    int attacher; /* -1 while nobody is attached */
    pid_t attached_pid;
    bool was_attached;
    uint64_t watchdog_ns, next_fold_ns;
    char path[PATH_MAX]; /* of the trace that is being written; empty on standby */
};

struct collection {
    const struct collector_options *options;
    struct job_name name;
    int session_file, socket;
    struct session_header *header; /* the start of the whole mapped file */
    size_t slot_count;
    struct writer *writer;
    struct window *window; /* NULL once the last call is in */
    struct loads loads;
    struct source *sources[SESSION_SLOTS];
    int64_t processes;
    struct error_output error_output; /* of processes without a source */
    struct news news;
    bool orphaned, any_failure;
    struct reply reply;
    struct control control;
};

/* collection.c */

/* Makes this process the collector. The shared files must be there. */
_Noreturn void collection_run(struct collection *collection);

/* The text by which a process of the job opens one of those. */
void collection_name_file(const struct collection *collection, pid_t collector, int file,
                          char reference[REFERENCE_BYTES]);

void collection_note_start(struct writer *writer, const struct collector_options *options);

/* Takes in all that the job has sent, and commits it. */
bool collection_catch_up(struct collection *collection);

/* Adds what is known only at the end, and marks the trace complete. */
bool collection_complete(struct collection *collection, struct window_ending ending);

/* control.c: requests from outside and from the job, signals, and the watchdog. */
bool control_listen(struct collection *collection);
void control_take_signals(void);
void control_serve(struct collection *collection);
void control_watch(struct collection *collection);
void control_stop(struct collection *collection);

/* attachment.c: moves between standby, where the trace is a private file, and recording. */
bool attachment_begin(struct collection *collection, const struct control_request *request,
                      struct error *error);
void attachment_end(struct collection *collection);

/* On standby, folds what has come in into the live objects now and then. */
void attachment_keep_table(struct collection *collection);

/* These come before and after the trace is completed at the job's end. */
void attachment_rescue(struct collection *collection);
void attachment_report(struct collection *collection, bool ok, bool job_has_ended);
