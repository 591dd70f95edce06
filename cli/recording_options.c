#include "cli/recording_options.h"

#include <inttypes.h>

#include "base/prefix.h"
#include "cli/commands.h"
#include "cli/job_search.h"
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

/* As a shell would need it, so that the words can be told apart. */
static void quote(FILE *stream, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./:=@_";
    bool needs_quotes = !*word || word[strspn(word, plain)];
    fputs(needs_quotes ? "'" : "", stream);
    for (; *word; word++) {
        if (*word == '\'')
            fputs("'\\''", stream);
        else
            fputc(*word, stream);
    }
    fputs(needs_quotes ? "'" : "", stream);
}

char *join_quoted(const char *const *words)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    for (size_t i = 0; stream && words[i]; i++) {
        fputs(i ? " " : "", stream);
        quote(stream, words[i]);
    }
    if (stream)
        fclose(stream);
    return text ? text : must_alloc(1, 1);
}

char *command_of(pid_t pid)
{
    size_t size = 0;
    char *text = read_process_file(pid, "cmdline", &size);
    ARRAY(const char *) words = {0};
    for (const char *at = text; at && at < text + size; at += strlen(at) + 1)
        ARRAY_PUSH(&words, at);
    ARRAY_PUSH(&words, NULL);
    char *command = join_quoted(words.items);
    ARRAY_FREE(&words);
    free(text);
    return command;
}

void announce_trace(const char *name, bool is_emulated, const struct collector_summary *summary,
                    bool job_failed)
{
    char *path = join_quoted((const char *[]){name, NULL});
    complain("recorded %" PRIu64 " call%s%s in %s", summary->calls, summary->calls == 1 ? "" : "s",
             is_emulated ? " on the emulator" : "", name);
    if (summary->calls_before_window)
        complain("%" PRIu64 " older calls were dropped to stay within the budget",
                 summary->calls_before_window);
    if (summary->dropped)
        complain("%" PRIu64
                 " records were dropped, because the trace could not be written fast enough",
                 summary->dropped);
    if (job_failed || summary->device_failed)
        complain("to find the cause, run: culprit explain %s", path);
    free(path);
}
