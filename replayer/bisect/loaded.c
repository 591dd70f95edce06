/* Checks that a replay found all the chosen version's files that it needed, and no other's. */
#include <stdio.h>

#include "replayer/bisect/parts.h"
#include "schema/cuda_libraries.h"

struct phrase ending_phrase(const struct child_outcome *outcome)
{
    struct phrase phrase = {"ended the process"};
    if (outcome->timed_out)
        phrase = (struct phrase){"ran out of time"};
    else if (outcome->signal)
        snprintf(phrase.text, sizeof phrase.text, "crashed (%s)", strsignal(outcome->signal));
    return phrase;
}

static char *real_folder(const char *path)
{
    char *folder = must_format("%.*s.", (int)(basename(path) - path), path);
    char *real = realpath(folder, NULL);
    if (!real)
        return folder;
    free(folder);
    return real;
}

/* Beside any main library, since the chosen one may be a wrapper that loads a real one. */
static bool lies_beside(const struct child_outcome *outcome, const char *part, const char *main)
{
    char *folder = real_folder(part);
    bool found = false;
    for (size_t i = 0; !found && i < outcome->file_count; i++) {
        char *other = real_folder(outcome->files[i].path);
        found = is_named(outcome->files[i].path, main) && strcmp(folder, other) == 0;
        free(other);
    }
    free(folder);
    return found;
}

static bool is_foreign(enum axis axis, const struct child_outcome *outcome, const char *path)
{
    if (axis == AXIS_CUDNN)
        return is_named(path, "libcudnn_") && !lies_beside(outcome, path, "libcudnn.so");
    bool compiles = is_named(path, "libnvidia-ptxjitcompiler") || is_named(path, "libnvidia-nvvm");
    if (!compiles || lies_beside(outcome, path, "libcuda.so"))
        return false;
    /* The driver's files all end in its release, and the system's may be of the same one. */
    char *real = realpath(path, NULL);
    char *driver = realpath(outcome->request.driver, NULL);
    bool differs =
        !real || !driver ||
        strcmp(basename(real) + stem_length(real), basename(driver) + stem_length(driver)) != 0;
    free(real);
    free(driver);
    return differs;
}

static void list_file(struct trial *trial, const struct child_file *file)
{
    char *path = realpath(file->path, NULL);
    path = path ? path : must_format("%s", file->path);
    ARRAY_EACH(known, &trial->files) {
        if (strcmp(known->path, path) == 0) {
            free(path);
            return;
        }
    }
    ARRAY_PUSH(&trial->files, (struct loaded_file){path, must_format("%s", file->build_id)});
}

/* cuDNN aborts when a part is missing, and the loader exits when a symbol is. Each says so. */
static void check_last_words(const struct child_outcome *outcome, struct trial *trial)
{
    static const char *const signs[] = {"Could not load ", "Unable to load ", "Cannot load symbol",
                                        "cannot open shared object", "symbol lookup error"};
    for (size_t i = 0;
         outcome->state == CHILD_RUNNING && !outcome->timed_out && i < COUNT_OF(signs); i++) {
        const char *line = strstr(outcome->last_words, signs[i]);
        while (line && line > outcome->last_words && line[-1] != '\n')
            line--;
        if (line)
            trial_settle(trial, STANDING_UNUSABLE, "it cannot load what it needs: %.*s",
                         (int)strcspn(line, "\n"), line);
    }
}

static void check_statuses(const struct child_outcome *outcome, struct trial *trial)
{
    for (size_t i = 0; i < outcome->answer_count; i++) {
        const char *status = outcome->answers[i].text;
        if (strstr(status, "SUBLIBRARY") || strstr(status, "VERSION_MISMATCH") ||
            strstr(status, "RUNTIME_PREREQUISITE_MISSING"))
            trial_settle(trial, STANDING_UNUSABLE, "it cannot load what it needs: %s", status);
    }
}

void loaded_check(const struct bisector *bisector, const struct child_outcome *outcome,
                  struct trial *trial)
{
    enum axis axis = bisector->options->axis;
    for (size_t i = 0; i < outcome->file_count; i++) {
        const struct child_file *file = &outcome->files[i];
        list_file(trial, file);
        if (is_foreign(axis, outcome, file->path))
            trial_settle(trial, STANDING_UNUSABLE, "it loaded a part from elsewhere, %s",
                         file->path);
    }
    check_last_words(outcome, trial);
    check_statuses(outcome, trial);
}
