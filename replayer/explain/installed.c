#include "replayer/explain/installed.h"

#include <driver_types.h>
#include <inttypes.h>

#include "replayer/engine.h"
#include "replayer/explain/inquiry.h"

enum {
    MAX_PROCESSES = 256 /* that are looked at */
};

typedef struct finding *(*rule)(struct inquiry *inquiry);

/* In each list, the first that applies is the finding. */
static const rule driver_rules[] = {driver_halves_differ, driver_too_old, NULL};
static const rule part_rules[] = {missing_library, unresolved_symbol, mixed_cudnn, NULL};
static const rule library_rules[] = {mixed_cudnn, cudnn_lacks_card, unusable_jit_cache, NULL};
static const rule job_rules[] = {
    missing_library, unresolved_symbol, mixed_cudnn,     shadowed_cudnn,     driver_halves_differ,
    driver_too_old,  cudnn_lacks_card,  file_lacks_card, unusable_jit_cache, NULL};

static struct finding *apply(const rule *rules, struct inquiry *inquiry)
{
    struct finding *finding = NULL;
    for (; *rules && !finding; rules++)
        finding = (*rules)(inquiry);
    return finding;
}

static struct finding *apply_to_call(const rule *rules, const struct replay *replay,
                                     const struct call *call)
{
    struct inquiry inquiry;
    inquiry_open(&inquiry, replay->trace, replay->report);
    inquiry.call = call;
    inquiry_focus(&inquiry, replay->process->pid);
    struct finding *finding = apply(rules, &inquiry);
    inquiry_close(&inquiry);
    return finding;
}

/* A job that succeeds may have failed thousands of queries, none worth reading the tables for. */
static bool is_only_a_query(const struct replay *replay, const struct call *call)
{
    return replay->job_succeeded && !api_is_math(call->function->library) &&
           replay->process->devices.count && call->status != cudaErrorInsufficientDriver &&
           call->status != cudaErrorUnsupportedPtxVersion;
}

/* These statuses are about cuDNN's files, whatever else is wrong with the machine. */
struct finding *explain_by_cudnn_parts(const struct replay *replay, const struct call *call)
{
    struct status_name status = call_status(call);
    return strstr(status.text, "SUBLIBRARY") || strstr(status.text, "VERSION_MISMATCH")
               ? apply_to_call(part_rules, replay, call)
               : NULL;
}

struct finding *explain_by_driver(const struct replay *replay, const struct call *call)
{
    return is_only_a_query(replay, call) ? NULL : apply_to_call(driver_rules, replay, call);
}

struct finding *explain_by_libraries(const struct replay *replay, const struct call *call)
{
    return api_is_math(call->function->library) ? apply_to_call(library_rules, replay, call) : NULL;
}

/* The rules give one fault once, however many calls or processes show it. */
static void drop_if_repeated(struct report *report)
{
    struct finding *last = *ARRAY_LAST(&report->findings);
    for (size_t i = 0; i + 1 < report->findings.count; i++) {
        if (strcmp(report->findings.items[i]->summary, last->summary) == 0) {
            report_drop_finding(report, report->findings.count - 1);
            return;
        }
    }
}

static void examine_process(struct inquiry *inquiry)
{
    ARRAY_EACH(finding, &inquiry->report->findings) {
        if ((*finding)->pid == inquiry->pid && (*finding)->kernel &&
            finding_is(*finding, "unsupported-arch"))
            finding_add_files_without_code(inquiry, *finding);
    }
    if (apply(job_rules, inquiry))
        drop_if_repeated(inquiry->report);
}

static void examine_job(struct inquiry *inquiry)
{
    struct map seen = {0};
    ARRAY_EACH(library, &inquiry->trace->libraries) {
        if (seen.count == MAX_PROCESSES || map_get(&seen, (uint64_t)library->pid))
            continue;
        map_put(&seen, (uint64_t)library->pid, inquiry);
        inquiry_focus(inquiry, library->pid);
        examine_process(inquiry);
    }
    map_free(&seen, NULL);
}

static void list_what_was_seen(struct inquiry *inquiry)
{
    const char *module = installation_setting(&inquiry->installation, 0, "kernel_module");
    bool has_cards = false;
    if (module)
        report_note(inquiry->report, "The driver's kernel module is %s.", module);
    ARRAY_EACH(process, &inquiry->trace->processes) {
        has_cards |= process->devices.count > 0;
        ARRAY_EACH(card, &process->devices)
            report_note(inquiry->report, "Card %" PRId64 " is the %s, sm_%" PRId64 ".",
                        card->ordinal, card->name, card->sm);
    }
    ARRAY_EACH(file, &inquiry->installation.files) {
        if (!file->place[0] || is_named(file->path, "libcudnn.so"))
            report_note(inquiry->report, "%s %s.", file->place[0] ? "Did not load" : "Loaded",
                        file_words(inquiry, file->path).characters);
    }
    if (!has_cards)
        report_unchecked(inquiry->report, NULL,
                         "no card was seen, so nothing was checked against a card or a driver");
}

void explain_installation(const struct trace *trace, struct report *report)
{
    struct inquiry inquiry;
    inquiry_open(&inquiry, trace, report);
    inquiry.is_checkup = trace_meta(trace, "outside");
    examine_job(&inquiry);
    if (inquiry.is_checkup)
        list_what_was_seen(&inquiry);
    inquiry_close(&inquiry);
}

/* Only a process's first failure: later ones may be its echoes. */
static void check_calls(const struct trace *trace, const struct trace_process *process,
                        struct report *report)
{
    struct replay replay;
    struct call call;
    replay_prepare(&replay, trace, process, report);
    for (size_t i = 0; !replay.failure.device_error && i < process->calls.count; i++) {
        if (!call_decode(trace, process, i, &call) || call.parent || !call_failed(&call) ||
            replay_was_a_probe(&replay, &call))
            continue;
        struct finding *finding = explain_environment(&replay, &call);
        if (finding) {
            finding_evidence(finding, "%s returned %s.", call_name(&call), call_status(&call).text);
            drop_if_repeated(report);
        } else {
            report_unchecked(report, &call, "it failed with %s, for a reason that was not found",
                             call_status(&call).text);
        }
        break;
    }
    replay_free(&replay);
}

void check_installation(const struct trace *trace, struct report *report)
{
    struct inquiry inquiry;
    ARRAY_EACH(process, &trace->processes)
        check_calls(trace, process, report);
    explain_silence(trace, report, true);
    inquiry_open(&inquiry, trace, report);
    inquiry.is_checkup = true;
    examine_job(&inquiry);
    list_what_was_seen(&inquiry);
    if (job_failed(&inquiry) && !report->findings.count)
        report_unchecked(
            report, NULL,
            "why the command failed; `culprit record` and `culprit explain` look further");
    inquiry_close(&inquiry);
    report_sort(report);
}
