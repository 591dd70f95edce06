/* The rules that read a replayed process, and add findings or limits to its report. */
#pragma once

#include "replayer/device.h"
#include "replayer/gpu/child.h"
#include "replayer/wording.h"

/* Of a runtime or driver call; the libraries above them number their statuses otherwise. */
static inline bool has_cuda_status(const struct call *call, int64_t status)
{
    return !api_is_math(call->function->library) && call->status == status;
}

/* Such as cudnnCreate. */
static inline bool starts_a_library(const struct call *call)
{
    return call->row->flags & API_DEVICE && call->row->role_positions[ROLE_NEW] == 0;
}

/* coverage.c: what the recording itself could not see. */
void explain_trace_coverage(const struct trace *trace, struct report *report);
void explain_process_coverage(const struct replay *replay);

/* damaged.c: parts of the file that could not be read. */
void explain_damage(const struct trace *trace, struct report *report);

/* omissions.c: standby, pauses, --calls-only, and a job that was only seen from outside. */
void explain_omissions(const struct trace *trace, struct report *report);

/* hang.c: what the watchdog saw. It may take up a finding from `first_finding` on. */
void explain_hang(const struct replay *replay, size_t first_finding);

/* environment.c */

/* Gives a finding when the machine, not the call, is why it failed; else NULL. */
struct finding *explain_environment(const struct replay *replay, const struct call *call);

/* Says why a job left no calls, if so. A checkup reports a missing driver that did no harm, too. */
void explain_silence(const struct trace *trace, struct report *report, bool is_checkup);

/* tensor_cache.c: adds what PyTorch's allocator held to a finding that the card was full. */
void finding_add_tensor_cache(const struct replay *replay, struct finding *finding,
                              const struct call *failed);

/* failed_calls.c: calls that failed by themselves. `refusals` is the CPU device's. */
void explain_failed_calls(const struct replay *replay, const struct map *refusals);

/* broken_capture.c */

/* Gives a finding when the call broke a rule of stream capture; else NULL. */
struct finding *explain_broken_capture(const struct replay *replay, const struct call *call);
bool call_found_capture_ruined(const struct call *call);

/* shortcut.c: false when the failed calls alone show the cause. */
bool explain_needs_memory(const struct replay *replay);

/* device_failure.c */

/* Ties the job's sticky error to a finding from `first_finding` on, or else names its suspects. */
void explain_device_failure(const struct replay *replay, size_t first_finding);

/* The kind, summary and fix that a sticky status alone allows. */
struct finding *report_device_error(const struct replay *replay, const struct call *call,
                                    int64_t status, enum certainty certainty);

/* Says which call only passed the error on. */
void finding_add_noticer(const struct replay *replay, struct finding *finding);

typedef ARRAY(uint64_t) call_numbers;

/*
 * graph_work.c: the calls that set up the kernel and library nodes of a launch's graph, for the
 * caller to free. Empty unless all of its nodes are known.
 */
call_numbers graph_work_list(const struct call *launch);

/* suspects.c */

/* The finding for a sticky error that replay did not account for. */
struct finding *explain_suspects(const struct replay *replay);

/* Lists the first of the calls as unfinished, and counts the rest. */
void finding_add_suspects(const struct replay *replay, struct finding *finding,
                          const uint64_t *calls, size_t count);

/* reissued.c: what a replay on NVIDIA's libraries showed. */
void explain_reissued(const struct replay *replay, const struct child_outcome *outcome);
