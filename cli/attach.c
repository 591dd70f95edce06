#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/prefix.h"
#include "cli/announcement.h"
#include "cli/budget.h"
#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/job_search.h"
#include "cli/json.h"
#include "cli/processes.h"
#include "cli/recording_options.h"
#include "cli/trace_name.h"
#include "cli/verdict.h"
#include "emulator/profile.h"
#include "recorder/collector/outside.h"

struct request {
    pid_t pid;
    const char *path;
    uint64_t duration_ms; /* 0 for no limit */
    bool as_json;
    struct control_request control;
};

static bool put_in_place(struct request *request, struct destination *destination)
{
    struct error error;
    char *kept = NULL;
    bool ok = destination_commit(destination, true, &kept, &error);
    if (!ok)
        complain("%s; the trace is in %s", error.text, destination->working_path);
    if (destination->was_displaced)
        request->path = destination->path;
    if (kept)
        complain("the file that was there is kept as %s", kept);
    free(kept);
    return ok;
}

/* A shell starts a background command with SIGINT ignored, but a blocked signal still arrives. */
static int catch_signals(void)
{
    static const int caught[] = {SIGHUP, SIGINT, SIGTERM};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(caught); i++)
        sigaddset(&signals, caught[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

static bool stay_attached(const struct request *request, int connection, int signals,
                          struct control_reply *reply)
{
    struct pollfd files[] = {{connection, POLLIN, 0}, {signals, POLLIN, 0}};
    while (poll(files, COUNT_OF(files), request->duration_ms ? (int)request->duration_ms : -1) <
               0 &&
           errno == EINTR)
        continue;
    shutdown(connection, SHUT_WR);
    return control_await(connection, reply, CONTROL_PATIENCE_SECONDS);
}

static void report_ending(const struct request *request, const struct control_reply *reply)
{
    struct collector_summary summary = {.calls = reply->calls,
                                        .dropped = reply->dropped,
                                        .calls_before_window = reply->calls_before_window};
    complain(reply->job_has_ended ? "process %d has ended" : "detached; process %d goes on",
             (int)request->pid);
    announce_trace(request->path, reply->is_emulated, &summary, reply->has_failed);
    if (!request->as_json)
        return;
    json_open(NULL, '{');
    json_text("trace", request->path);
    json_uint("calls", reply->calls);
    json_uint("dropped", reply->dropped);
    json_bool("ended", reply->job_has_ended);
    json_close('}');
}

static int record_job(struct request *request, int connection, struct destination *destination)
{
    struct control_reply reply;
    int signals = catch_signals();
    request->control.verb = CONTROL_ATTACH;
    request->control.pid = request->pid;
    bool is_answered = realpath(destination->working_path, request->control.path) &&
                       control_ask(connection, &request->control, &reply, CONTROL_PATIENCE_SECONDS);
    if (!is_answered || !reply.ok) {
        destination_abandon(destination);
        return complain("cannot attach to process %d: %s", (int)request->pid,
                        is_answered ? reply.error : "its collector did not answer");
    }
    complain("attached to process %d; Ctrl-C detaches and leaves it running", (int)request->pid);
    struct text others = list_other_jobs(request->pid, reply.session);
    if (others.length)
        complain("these processes under it are jobs of their own, and each needs its own attach:%s",
                 others.characters);
    is_answered = stay_attached(request, connection, signals, &reply);
    if (!is_answered || !reply.ok)
        return complain("the recording failed: %s; what was saved is in %s",
                        is_answered ? reply.error : "the collector died or hangs",
                        destination->working_path);
    if (!put_in_place(request, destination))
        return EXIT_UNUSABLE;
    report_ending(request, &reply);
    return EXIT_CLEAN;
}

/* NULL unless the process has the emulator's driver in it; else for the caller to free. */
static char *emulator_profile_of(pid_t pid)
{
    static const char prefix[] = PROFILE_VARIABLE "=";
    if (is_in_another_container(pid) || !process_find_mapping(pid, "/emulator/libcuda.so", NULL))
        return NULL;
    size_t size = 0;
    char *text = read_process_file(pid, "environ", &size);
    const char *profile = "";
    for (const char *at = text; at && at < text + size; at += strlen(at) + 1)
        profile = has_prefix(at, prefix) ? at + strlen(prefix) : profile;
    char *copy = must_format("%s", profile);
    free(text);
    return copy;
}

static bool save_from_outside(pid_t pid, const char *path, struct error *error)
{
    pid_t *family = list_family(pid);
    char *profile = NULL;
    for (const pid_t *member = family; *member && !profile; member++)
        profile = emulator_profile_of(*member);
    struct job job = {.emulator_profile = profile};
    char *command = command_of(pid);
    char *restart = must_format("culprit record --standby -- %s", command);
    bool ok =
        job_prepare(&job, error) &&
        outside_save(&(struct outside_options){path, command, restart, profile, job.nvml, family},
                     error);
    job_free(&job);
    free(restart);
    free(command);
    free(profile);
    free(family);
    return ok;
}

static int look_from_outside(struct request *request, struct destination *destination)
{
    struct error error;
    if (!save_from_outside(request->pid, destination->working_path, &error)) {
        destination_abandon(destination);
        return complain("cannot write the trace to %s: %s", request->path, error.text);
    }
    if (!put_in_place(request, destination))
        return EXIT_UNUSABLE;
    if (process_find_mapping(request->pid, PROBE_FILE_NAME, NULL))
        complain("process %d has the recorder in it, but its collector has ended or is in another "
                 "container; if it is, attach from there",
                 (int)request->pid);
    complain("process %d cannot be recorded; its libraries, cards and memory are saved in %s",
             (int)request->pid, request->path);
    complain("to record its calls, restart it under `culprit record --standby`, or with the "
             "variables that `culprit env` prints");
    char *words[] = {destination->path};
    optind = 0;
    int code =
        deliver_verdict(1, words, &(struct replay_options){.target = TARGET_CPU}, request->as_json);
    return code == EXIT_UNUSABLE ? code : EXIT_CLEAN;
}

/* A collector takes one request on each connection. */
static bool ask_about(pid_t pid, struct control_reply *reply, bool *is_answered)
{
    int connection = connect_to_job(pid);
    if (connection < 0)
        return false;
    *is_answered = control_ask(connection, &(struct control_request){.verb = CONTROL_DESCRIBE},
                               reply, CONTROL_PATIENCE_SECONDS);
    close(connection);
    return true;
}

static int attach(struct request request)
{
    struct control_reply job = {0};
    struct error error;
    bool is_answered = false;
    bool has_collector = ask_about(request.pid, &job, &is_answered);
    if (has_collector && !is_answered)
        return complain("the collector of process %d did not answer; it may be stopped, or from "
                        "another version of culprit",
                        (int)request.pid);
    if (has_collector && !job.is_on_standby)
        return complain("process %d is already being recorded, to %s; `culprit seal %d` keeps "
                        "what it has just done",
                        (int)request.pid, job.path, (int)request.pid);
    char *maps = read_process_file(request.pid, "maps", NULL);
    bool is_readable = maps;
    free(maps);
    if (!has_collector && !is_readable)
        return complain("permission denied: process %d does not let others read it",
                        (int)request.pid);
    char *path =
        !request.path && job.path[0]
            ? must_format("%s", job.path)
            : trace_name_expand(request.path ? request.path : trace_name_default(), &error);
    if (!path)
        return complain("%s", error.text);
    request.path = path;
    struct destination destination = {0};
    int connection = has_collector ? connect_to_job(request.pid) : -1;
    int code = !destination_open(&destination, request.path, &error) ? complain("%s", error.text)
               : has_collector ? record_job(&request, connection, &destination)
                               : look_from_outside(&request, &destination);
    destination_free(&destination);
    free(path);
    return code;
}

static int run(int count, char **words)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        {"for", required_argument, NULL, 'f'},
        {"watchdog", required_argument, NULL, 'g'},
        {"calls-only", no_argument, NULL, 'c'},
        {"budget", required_argument, NULL, 'b'},
        {"json", no_argument, NULL, 'j'},
        {0},
    };
    struct request request = {.control.watchdog_ms = -1};
    struct error error;
    for (int option; (option = next_option(count, words, "o:", options)) != -1;) {
        uint64_t watchdog_ms = 0;
        if ((option == 'b' && !budget_parse(optarg, &request.control.budget, &error)) ||
            (option == 'f' && !take_seconds("--for", optarg, &request.duration_ms, &error)) ||
            (option == 'g' && !take_seconds("--watchdog", optarg, &watchdog_ms, &error)))
            return usage_error("%s", error.text);
        if (option == 'g')
            request.control.watchdog_ms = (int64_t)watchdog_ms;
        if (option == 'o')
            request.path = optarg;
        request.control.calls_only |= option == 'c';
        request.as_json |= option == 'j';
    }
    if (count - optind != 1)
        return usage_error("attach takes one process id");
    return take_own_process(words[optind], &request.pid, &error) ? attach(request)
                                                                 : complain("%s", error.text);
}

const struct command attach_command = {
    .name = "attach",
    .purpose = "Start recording a job that is running",
    .usage = "PID [-o TRACE] [--for SECONDS] [--budget SIZE] [--calls-only] [--json]",
    .help =
        "The job must have been started by `record --standby`, or with the variables of\n"
        "`culprit env`. It is recorded until it ends or until Ctrl-C, which leaves it running.\n"
        "Of any other job, only the libraries, cards and memory use are saved and explained.\n\n"
        "  -o TRACE             where to write (default: as given to record, or job.culprit)\n"
        "  --budget SIZE        the most that the trace may take, as for record\n"
        "  --for SECONDS        detach after this long\n" CALLS_ONLY_HELP WATCHDOG_HELP
        "  --json               print one JSON object\n",
    .run = run,
};
