/* Records a command or a short tour of the libraries, and applies the installation's rules. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/files.h"
#include "cli/commands.h"
#include "cli/job.h"
#include "cli/verdict.h"
#include "replayer/explain/installed.h"

#define DRIVER "libcuda.so.1"

static void *open_first(const char *const *names)
{
    void *library = NULL;
    for (; *names && !library; names++)
        library = dlopen(*names, RTLD_NOW);
    return library;
}

/* The results are in the trace. */
static void call_with(void *library, const char *name, void *argument)
{
    int (*function)(void *) = library ? dlsym(library, name) : NULL;
    if (function)
        function(argument);
}

/* Does what a job does first. */
static int tour(bool cards_only)
{
    static const char *const runtimes[] = {"libcudart.so", "libcudart.so.13", "libcudart.so.12",
                                           "libcudart.so.11.0", NULL};
    static const char *const cudnns[] = {"libcudnn.so.9", "libcudnn.so.8", "libcudnn.so.7", NULL};
    static const char *const checks[] = {"cudnnOpsVersionCheck", "cudnnCnnVersionCheck",
                                         "cudnnAdvVersionCheck", "cudnnOpsInferVersionCheck",
                                         "cudnnCnnInferVersionCheck"};
    int count = 0;
    void *handle = NULL;
    void *driver = dlopen(DRIVER, RTLD_NOW);
    call_with(driver, "cuInit", NULL);
    call_with(driver, "cuDeviceGetCount", &count);
    if (cards_only)
        return 0;
    call_with(open_first(runtimes), "cudaGetDeviceCount", &count);
    void *cudnn = open_first(cudnns);
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        call_with(cudnn, checks[i], NULL);
    call_with(cudnn, "cudnnCreate", &handle);
    return 0;
}

/* The command's output goes to standard error, to keep the report apart. */
static bool run_aside(struct job *job, struct collector *collector, char **command, int *status,
                      struct error *error)
{
    int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    job->command = command;
    bool started = job_start(job, collector, error);
    dup2(output, STDOUT_FILENO);
    close(output);
    if (started) {
        collector_watch(collector, job->pid);
        *status = job_wait(job);
        sigprocmask(SIG_SETMASK, &job->mask_before, NULL);
    }
    return started;
}

static bool observe(char **command, const char *path, struct error *error)
{
    char *self = realpath("/proc/self/exe", NULL);
    char *whole_tour[] = {self, "doctor", "--tour=all", NULL};
    char *card_tour[] = {self, "doctor", "--tour=cards", NULL};
    struct job job = {.taps = "both"};
    struct collector collector;
    struct collector_summary summary;
    struct collector_options options = {.path = path, .command = "doctor", .taps = job.taps};
    struct error late_error;
    int status = 0;
    int ignored;
    bool collecting = job_prepare(&job, error) && collector_start(&collector, &options, error);
    bool ok = collecting &&
              run_aside(&job, &collector, command[0] ? command : whole_tour, &status, error);
    /* A command that only imports never asks for the cards. */
    if (ok && command[0] && dlopen(DRIVER, RTLD_LAZY))
        ok = run_aside(&job, &collector, card_tour, &ignored, error);
    if (collecting && !collector_finish(&collector, status, &summary, &late_error) && ok)
        ok = fail(error, "%s", late_error.text);
    job_free(&job);
    free(self);
    return ok;
}

static int diagnose(char **command, const char *path, bool as_json)
{
    struct error error;
    struct report report = {0};
    struct trace *trace = observe(command, path, &error) ? trace_open(path, &error) : NULL;
    unlink(path);
    bool ok = trace && trace_load_calls(trace, &error);
    if (ok)
        check_installation(trace, &report);
    /* The tour's stacks are culprit's own. */
    for (size_t i = 0; !command[0] && i < report.findings.count; i++)
        report.findings.items[i]->stacks[STACK_CALL] = NULL;
    int code = ok ? print_verdict(trace, &report, as_json) : complain("%s", error.text);
    report_free(&report);
    if (trace)
        trace_close(trace);
    return code;
}

static int run(int count, char **words)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'}, {"tour", required_argument, NULL, 't'}, {0}};
    bool as_json = false;
    for (int option; (option = next_option(count, words, "+", options)) != -1;) {
        if (option == 't')
            return tour(strcmp(optarg, "cards") == 0);
        as_json |= option == 'j';
    }
    char *path = must_format("%s/culprit-doctor-XXXXXX", temporary_folder());
    int file = mkostemp(path, O_CLOEXEC);
    int code = file < 0 ? complain("cannot create %s: %s", path, strerror(errno))
                        : (close(file), diagnose(words + optind, path, as_json));
    free(path);
    return code;
}

const struct command doctor_command = {
    .name = "doctor",
    .purpose = "Check this machine's CUDA installation, or what a command really loads",
    .usage = "[--json] [-- COMMAND...]",
    .help =
        "With no command, it starts the driver, the runtime and the cuDNN that the loader finds.\n"
        "A command is run to its end, and its output goes to standard error:\n"
        "  culprit doctor -- python -c 'import torch'\n\n"
        "  --json  print one JSON object\n\n" VERDICT_EXIT_HELP,
    .run = run,
};
