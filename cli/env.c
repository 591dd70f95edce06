/* Prints the variables that put a job on standby. */
#include <unistd.h>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/recording_options.h"
#include "cli/shell_words.h"
#include "emulator/profile.h"
#include "recorder/rendezvous.h"
#include "recorder/session.h"

/* Of this process's own variables, only those stay that the recorder adds to or yields to. */
static void keep_only_the_jobs_variables(const struct job *job, const char *program)
{
    static const char *const kept[] = {"LD_PRELOAD", "LD_AUDIT", "ASAN_OPTIONS",
                                       "CUDA_INJECTION64_PATH"};
    char *values[COUNT_OF(kept)];
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        values[i] = getenv(kept[i]) ? must_format("%s", getenv(kept[i])) : NULL;
    clearenv();
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        if (values[i])
            setenv(kept[i], values[i], 1);
        free(values[i]);
    }
    job_set_variables(job, job->folder);
    setenv(STANDBY_VARIABLE, program, 1);
    if (job->emulator_profile)
        setenv(PROFILE_VARIABLE, job->emulator_profile, 1);
}

static void print_variable(const char *variable, int format)
{
    const char *value = strchr(variable, '=') + 1;
    char *name = must_copy(variable, (size_t)(value - 1 - variable));
    char *quoted = join_quoted((const char *[]){value, NULL});
    if (format == 'j')
        json_text(name, value);
    else if (format == 'p')
        puts(variable);
    else
        printf("export %s=%s\n", name, quoted);
    free(quoted);
    free(name);
}

static int print_variables(const struct job *job, int format)
{
    if (job->folder_file >= 0)
        return complain("the loader cannot preload from %s; install culprit where the path has no "
                        "space, colon, semicolon or dollar sign",
                        job->folder);
    char *program = realpath("/proc/self/exe", NULL);
    if (!program)
        return complain("cannot find culprit's own path in /proc");
    keep_only_the_jobs_variables(job, program);
    free(program);
    if (format == 'j')
        json_open(NULL, '{');
    for (char **variable = environ; *variable; variable++)
        print_variable(*variable, format);
    if (format == 'j')
        json_close('}');
    return EXIT_CLEAN;
}

static int run(int count, char **words)
{
    static const struct option options[] = {{"device", required_argument, NULL, 'd'},
                                            {"taps", required_argument, NULL, 't'},
                                            {"plain", no_argument, NULL, 'p'},
                                            {"json", no_argument, NULL, 'j'},
                                            {0}};
    struct job job = {.taps = "both"};
    struct error error;
    int format = 0;
    for (int option; (option = next_option(count, words, "", options)) != -1;) {
        if ((option == 'd' && !choose_device(&job, optarg, &error)) ||
            (option == 't' && !choose_taps(&job, optarg, &error)))
            return usage_error("%s", error.text);
        if (option == 'p' || option == 'j')
            format = option;
    }
    if (optind != count)
        return usage_error("env takes no arguments, only options");
    int code =
        job_prepare(&job, &error) ? print_variables(&job, format) : complain("%s", error.text);
    job_free(&job);
    return code;
}

const struct command env_command = {
    .name = "env",
    .purpose = "Print the variables that let `attach` record a job later",
    .usage = "[--device gpu|cpu[:PROFILE]] [--taps WHICH] [--plain | --json]",
    .help = "A job that starts with them is on standby, as under `record --standby`:\n"
            "  eval \"$(culprit env)\"; srun python train.py\n\n"
            "  --device, --taps  as for `record`\n"
            "  --plain           print NAME=VALUE with no quotes, as for docker's --env-file\n"
            "  --json            print one JSON object, as for a Jupyter kernel's \"env\"\n",
    .run = run,
};
