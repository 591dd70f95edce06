#include <sys/wait.h>
#include <unistd.h>

#include "cli/announcement.h"
#include "cli/budget.h"
#include "cli/commands.h"
#include "cli/cudnn_log.h"
#include "cli/destination.h"
#include "cli/job.h"
#include "cli/recording_options.h"
#include "cli/shell_words.h"
#include "cli/trace_name.h"
#include "schema/storage.h"

struct request {
    char *path;
    bool exact, whole_code, reads_cudnn_log, calls_only, standby, has_named_trace;
    uint64_t watchdog_ms;
    uint64_t budget;
    double checkpoint_share;
    struct job job;
};

static void finish(struct request *request, struct collector *collector,
                   struct destination *destination, int wait_status)
{
    struct collector_summary summary;
    struct error error;
    char *kept = NULL;
    bool is_complete = collector_finish(collector, wait_status, &summary, &error);
    if (request->standby && !summary.was_rescued) {
        if (collector->rescue_path)
            destination_abandon(destination);
        if (is_complete && !summary.was_attached)
            complain("nobody attached, so there is no trace");
        return;
    }
    if (!is_complete && !collector->is_stalled)
        storage_close_off(destination->working_path, error.text, wait_status);
    if (!is_complete || !destination_commit(destination, wait_status != 0, &kept, &error)) {
        complain("the recording failed: %s; what was saved is in %s", error.text,
                 destination->working_path);
        return;
    }
    if (destination->was_displaced) {
        complain("another recording has taken %s; put %%r or %%h in the name", request->path);
        free(request->path);
        request->path = must_format("%s", destination->path);
    }
    announce_trace(request->path, request->job.emulator_profile, &summary, wait_status != 0);
    if (kept)
        complain("the file that was there is kept as %s", kept);
    free(kept);
}

static bool start_collector(struct request *request, const char *path, struct collector *collector)
{
    struct job *job = &request->job;
    struct error error;
    char *command = join_quoted((const char *const *)job->command);
    struct collector_options options = {.path = path,
                                        .command = command,
                                        .emulator_profile = job->emulator_profile,
                                        .taps = job->taps,
                                        .exact = request->exact,
                                        .calls_only = request->calls_only,
                                        .standby = request->standby,
                                        .watchdog_ms = request->watchdog_ms,
                                        .whole_code = request->whole_code,
                                        .budget = request->budget,
                                        .checkpoint_share = request->checkpoint_share,
                                        .nvml = job->nvml};
    char *log_folder = request->reads_cudnn_log ? cudnn_log_begin(path, &error) : NULL;
    options.append = log_folder ? cudnn_log_append : NULL;
    options.append_source = log_folder;
    bool collecting =
        (log_folder || !request->reads_cudnn_log) && collector_start(collector, &options, &error);
    if (log_folder && !collecting)
        rmdir(log_folder);
    free(log_folder);
    free(command);
    if (!collecting)
        complain("cannot record to %s: %s", request->path, error.text);
    return collecting;
}

static bool start_collector_at(struct request *request, struct destination *destination,
                               struct collector *collector)
{
    bool collecting = start_collector(request, destination->working_path, collector);
    if (!collecting)
        destination_abandon(destination);
    return collecting;
}

/* The failure may not come back, so a trace in the wrong place is better than none. */
static bool start_collector_elsewhere(struct request *request, struct destination *destination,
                                      struct collector *collector)
{
    struct error ignored;
    char *folder = storage_make_private_folder();
    if (!folder)
        return false;
    char *path = must_format("%s/%s", folder, basename(request->path));
    free(request->path);
    request->path = path;
    destination_free(destination);
    bool collecting = destination_open(destination, path, &ignored) &&
                      start_collector_at(request, destination, collector);
    if (collecting)
        complain("recording to %s instead", path);
    else
        rmdir(folder);
    free(folder);
    return collecting;
}

/* The job runs whatever becomes of its recording, unless the trace's name makes no sense. */
static int record(struct request *request, struct destination *destination)
{
    struct job *job = &request->job;
    struct collector collector;
    struct collector_summary unused;
    struct error error;
    struct error ignored;
    bool collecting;
    if (request->standby) {
        collecting =
            start_collector(request, request->has_named_trace ? request->path : NULL, &collector);
    } else {
        bool is_open = destination_open(destination, request->path, &error);
        if (!is_open)
            complain("%s", error.text);
        if (!is_open && !destination->is_unwritable)
            return EXIT_UNUSABLE;
        collecting = (is_open && start_collector_at(request, destination, &collector)) ||
                     start_collector_elsewhere(request, destination, &collector);
    }
    if (!collecting)
        complain("the job runs without being recorded");
    if (!job_start(job, collecting ? &collector : NULL, &error)) {
        if (collecting)
            collector_finish(&collector, 0, &unused, &ignored);
        if (collecting && !request->standby)
            destination_abandon(destination);
        return complain("%s", error.text);
    }
    if (collecting)
        collector_watch(&collector, job->pid);
    /* The job's exit code matters more than a message that nobody reads. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    job->hidden_trace = collecting && destination->replaces ? destination->working_path : NULL;
    int status = job_wait(job);
    if (collecting && request->standby && (status || request->has_named_trace) &&
        destination_open(destination, request->path, &ignored))
        collector.rescue_path = destination->working_path;
    if (collecting)
        finish(request, &collector, destination, status);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static int run(int count, char **words)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        {"device", required_argument, NULL, 'd'},
        {"exact", no_argument, NULL, 'e'},
        {"whole-code", no_argument, NULL, 'w'},
        {"cudnn-log", no_argument, NULL, 'l'},
        {"taps", required_argument, NULL, 't'},
        {"budget", required_argument, NULL, 'b'},
        {"standby", no_argument, NULL, 's'},
        {"calls-only", no_argument, NULL, 'c'},
        {"watchdog", required_argument, NULL, 'g'},
        {"ptx-from", required_argument, NULL, 'p'},
        {"checkpoint-share", required_argument, NULL, 'k'},
        {0},
    };
    struct request request = {.budget = DEFAULT_BUDGET,
                              .checkpoint_share = DEFAULT_CHECKPOINT_SHARE,
                              .watchdog_ms = DEFAULT_WATCHDOG_MS,
                              .job.taps = "both"};
    const char *pattern = trace_name_default();
    const char *ptx_from = NULL;
    struct error error;
    for (int option; (option = next_option(count, words, "+o:", options)) != -1;) {
        if ((option == 'b' && !budget_parse(optarg, &request.budget, &error)) ||
            (option == 'g' && !take_seconds("--watchdog", optarg, &request.watchdog_ms, &error)) ||
            (option == 'd' && !choose_device(&request.job, optarg, &error)) ||
            (option == 't' && !choose_taps(&request.job, optarg, &error)) ||
            (option == 'k' && !budget_parse_share(optarg, &request.checkpoint_share, &error)))
            return usage_error("%s", error.text);
        if (option == 'o')
            pattern = optarg;
        if (option == 'p')
            ptx_from = optarg;
        request.reads_cudnn_log |= option == 'l';
        request.standby |= option == 's';
        request.calls_only |= option == 'c';
        request.has_named_trace |= option == 'o';
        request.exact |= option == 'e';
        request.whole_code |= option == 'w';
    }
    if (optind == count)
        return usage_error("record needs a command to run, after --");
    if (request.standby && request.reads_cudnn_log)
        return usage_error(
            "--cudnn-log cannot be turned on later, so it does not go with --standby");
    if (ptx_from && !request.job.emulator_profile)
        return usage_error("--ptx-from is for the emulator, so it needs --device cpu");
    if (ptx_from && !offer_ptx(ptx_from))
        return EXIT_UNUSABLE;
    request.job.command = words + optind;

    struct destination destination = {0};
    bool ready =
        job_prepare(&request.job, &error) && (request.path = trace_name_expand(pattern, &error));
    int code = ready ? record(&request, &destination) : complain("%s", error.text);
    destination_free(&destination);
    job_free(&request.job);
    free(request.path);
    return code;
}

const struct command record_command = {
    .name = "record",
    .purpose = "Run a job, and record its CUDA and cuDNN calls",
    .usage = "[-o TRACE] [--device gpu|cpu[:PROFILE]] [--exact] [--budget SIZE] [--standby] -- "
             "COMMAND...",
    .help =
        "  -o TRACE             where to write the trace (default job.culprit). %r stands for\n"
        "                       the rank, %h for the host and %q{NAME} for a variable\n"
        "  --device gpu         use this machine's own CUDA libraries (the default)\n"
        "  --device cpu[:CARD]  run on the emulator, with no GPU. CARD is t4, rtx2070, rtx3070,\n"
        "                       gtx1080, a100, h100, b200 or rtx5090, and then any settings:\n"
        "                       cpu:t4,memory=2G,count=4,driver=440.33\n"
        "  --ptx-from FILE      on the emulator, take missing PTX from this other build\n"
        "  --budget SIZE        the most that the trace may take, like 512M (default 1G). The\n"
        "                       oldest calls and memory make room for new ones\n"
        "  --checkpoint-share P the percentage of the job's time for saving device memory\n"
        "                       (default 2); 0 saves none\n"
        "  --exact              wait for each launch and save device memory after it; slow\n"
        "  --standby            keep only the job's objects, until `culprit "
        "attach`\n" CALLS_ONLY_HELP WATCHDOG_HELP
        "  --whole-code         keep large modules whole, to replay on another kind of card\n"
        "  --cudnn-log          read a statically linked cuDNN's calls from its own log; slow\n"
        "  --taps interpose     leave CUPTI to a profiler\n"
        "  --taps cupti         see runtime and driver calls through CUPTI alone\n\n"
        "Exits with the job's code, 128 + N after signal N, or 2 if the job was not started.\n",
    .run = run,
};
