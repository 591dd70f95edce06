/* The collector that a job starts when it has the variables of `env`. */
#include <dirent.h>
#include <unistd.h>

#include "cli/budget.h"
#include "cli/commands.h"
#include "cli/processes.h"
#include "cli/recording_options.h"
#include "emulator/profile.h"
#include "recorder/session.h"

/* Holding its files would keep its pipes open, and its folder busy. */
static bool let_go_of_the_job(void)
{
    DIR *files = opendir("/proc/self/fd");
    for (const struct dirent *entry; files && (entry = readdir(files));) {
        int file = (int)strtol(entry->d_name, NULL, 10);
        if (file > STDERR_FILENO && file != dirfd(files))
            close(file);
    }
    return files && closedir(files) == 0 && chdir("/") == 0;
}

int standby_collector_main(const char *first_process)
{
    pid_t first = (pid_t)strtol(first_process, NULL, 10);
    const char *taps = getenv(TAPS_VARIABLE);
    const char *profile = getenv(PROFILE_VARIABLE);
    struct job job = {.emulator_profile = profile};
    struct error error;
    if (first <= 0 || !let_go_of_the_job() || !job_prepare(&job, &error))
        return EXIT_UNUSABLE;
    collector_serve(first, &(struct collector_options){.command = command_of(first),
                                                       .emulator_profile = profile,
                                                       .taps = taps ? taps : "both",
                                                       .nvml = job.nvml,
                                                       .standby = true,
                                                       .budget = DEFAULT_BUDGET,
                                                       .checkpoint_share = DEFAULT_CHECKPOINT_SHARE,
                                                       .watchdog_ms = DEFAULT_WATCHDOG_MS});
}
