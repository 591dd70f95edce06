#include "cli/recording_options.h"

#include <stdlib.h>

#include "base/prefix.h"
#include "emulator/profile.h"

enum {
    MAX_SECONDS = 2000000 /* whose milliseconds fit an int */
};

bool choose_device(struct job *job, const char *word, struct error *error)
{
    struct profile profile;
    job->emulator_profile = NULL;
    if (strcmp(word, "gpu") == 0)
        return true;
    if (strcmp(word, "cpu") != 0 && !has_prefix(word, "cpu:"))
        return fail(error, "--device takes gpu, cpu or cpu:PROFILE, not %s", word);
    job->emulator_profile = word[strlen("cpu")] ? word + strlen("cpu:") : "";
    if (!profile_parse(job->emulator_profile, &profile, error))
        return false;
    if (profile.cupti_only)
        job->taps = "cupti";
    return true;
}

bool choose_taps(struct job *job, const char *word, struct error *error)
{
    job->taps = word;
    return strcmp(word, "both") == 0 || strcmp(word, "cupti") == 0 ||
           strcmp(word, "interpose") == 0 ||
           fail(error, "--taps takes both, cupti or interpose, not %s", word);
}

bool take_seconds(const char *option, const char *word, uint64_t *milliseconds, struct error *error)
{
    char *end;
    double seconds = strtod(word, &end);
    if (end == word || *end || !(seconds >= 0 && seconds <= MAX_SECONDS))
        return fail(error, "%s takes a number of seconds from 0 to %d, not %s", option, MAX_SECONDS,
                    word);
    *milliseconds = seconds > 0 && seconds < 0.001 ? 1 : (uint64_t)(seconds * 1000);
    return true;
}
