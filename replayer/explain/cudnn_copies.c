/* Faults that come of having several cuDNNs installed. */
#include <signal.h>

#include "replayer/explain/inquiry.h"
#include "replayer/statuses.h"

enum {
    PER_MAJOR = 1000000 /* of version_order() */
};

static int64_t release_of(const struct installed_file *file)
{
    return is_named(file->path, "libcudnn") ? version_order(file->version) : 0;
}

/* Two major versions have different sonames, and can share a process. */
static bool clash(const struct installed_file *one, const struct installed_file *other)
{
    return release_of(one) && release_of(one) != release_of(other) &&
           release_of(one) / PER_MAJOR == release_of(other) / PER_MAJOR;
}

/* The first part that was loaded is the one that the job chose. */
static const struct installed_file *find_stranger(const struct inquiry *inquiry,
                                                  const struct installed_file **chosen)
{
    ARRAY_EACH(first, &inquiry->loaded) {
        for (size_t i = 0; release_of(*first) && i < inquiry->loaded.count; i++) {
            *chosen = *first;
            if (clash(*first, inquiry->loaded.items[i]))
                return inquiry->loaded.items[i];
        }
    }
    return NULL;
}

void finding_add_cudnn_parts(const struct inquiry *inquiry, struct finding *finding)
{
    const struct installed_file *chosen = NULL;
    const struct installed_file *stranger = find_stranger(inquiry, &chosen);
    if (!stranger)
        return;
    ARRAY_EACH(part, &inquiry->loaded) {
        const struct installed_file *first = inquiry_loaded(inquiry, (*part)->soname);
        bool is_link = first != *part && strcmp(first->real_path, (*part)->real_path) == 0;
        if (!is_link && release_of(*part) / PER_MAJOR == release_of(chosen) / PER_MAJOR)
            finding_evidence(finding, "Loaded %s.", file_words(inquiry, (*part)->path).characters);
    }
    finding_add_choice(inquiry, finding, stranger->path);
    struct text own = folder_words(chosen->path);
    struct text other = folder_words(stranger->path);
    if (strcmp(own.characters, other.characters) == 0)
        finding_fix(finding, "Remove cuDNN's files from %s, and install one release there.",
                    own.characters);
    else
        finding_fix(finding,
                    "Load all of cuDNN from one install. Check that %s has every part, and put it "
                    "first on LD_LIBRARY_PATH, or take %s off the search path.",
                    own.characters, other.characters);
}

struct finding *mixed_cudnn(struct inquiry *inquiry)
{
    const struct installed_file *chosen = NULL;
    const struct installed_file *stranger = find_stranger(inquiry, &chosen);
    if (!stranger || (inquiry->call ? !library_broke(inquiry, API_CUDNN)
                                    : job_has_finding(inquiry, "library-mismatch")))
        return NULL;
    char *summary = must_format("cuDNN's parts come from two installs: %s is %s, but %s is %s.",
                                basename(chosen->path), chosen->version, basename(stranger->path),
                                stranger->version);
    bool crashed = job_aborted(inquiry) || trace_meta_number(inquiry->trace, "signal") == SIGSEGV;
    if (!inquiry->call && !inquiry->is_checkup &&
        (job_is_explained(inquiry) || !(crashed || job_raised(inquiry, "cudnn")))) {
        report_note(inquiry->report, "%s", summary);
        free(summary);
        return NULL;
    }
    bool said_so =
        inquiry->call && status_meaning(call_status(inquiry->call)) == MEANING_VERSION_MISMATCH;
    struct finding *finding = inquiry_finding(
        inquiry, "library-mismatch", said_so ? CERTAINTY_PROVEN : CERTAINTY_LIKELY, "%s", summary);
    free(summary);
    finding_add_cudnn_parts(inquiry, finding);
    return finding;
}

/* Frameworks refuse a cuDNN that is older than the one they came with. */
struct finding *shadowed_cudnn(struct inquiry *inquiry)
{
    const struct installed_file *loaded = inquiry_loaded(inquiry, "libcudnn.so");
    if (!loaded || job_is_explained(inquiry) || !job_failed(inquiry) ||
        !job_raised(inquiry, "cudnn") || !job_raised(inquiry, "version"))
        return NULL;
    ARRAY_EACH(copy, &inquiry->installation.files) {
        if ((!strstr(copy->place, "RUNPATH") && !strstr(copy->place, "Python")) ||
            !have_same_stem(copy->path, loaded->path) || !clash(copy, loaded) ||
            release_of(copy) < release_of(loaded))
            continue;
        struct finding *finding = inquiry_finding(
            inquiry, "library-mismatch", CERTAINTY_LIKELY,
            "cuDNN %s was loaded in place of the job's own %s.", loaded->version, copy->version);
        finding_evidence(finding, "Loaded %s.", file_words(inquiry, loaded->path).characters);
        finding_add_choice(inquiry, finding, loaded->path);
        finding_evidence(finding, "It hid %s.", file_words(inquiry, copy->path).characters);
        finding_fix(finding, "Take %s off LD_LIBRARY_PATH, or put %s before it.",
                    folder_words(loaded->path).characters, folder_words(copy->path).characters);
        return finding;
    }
    return NULL;
}
