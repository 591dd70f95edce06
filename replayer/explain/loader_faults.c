/*
 * A library or a symbol that the loader could not find. Programs look for optional libraries, and
 * never call some of their symbols, so either is a finding only if the job seems to have died of
 * it.
 */
#include "replayer/explain/inquiry.h"

enum {
    LOADER_EXIT_CODE = 127,
    MAX_FAILURES_EXAMINED = 256,
    MAX_COPIES_LISTED = 4,
};

/* `came_last`: the loader did nothing more for that process. */
static bool job_died_of(const struct inquiry *inquiry, const char *name, bool came_last,
                        enum certainty *certainty)
{
    *certainty = CERTAINTY_PROVEN;
    if (!job_failed(inquiry))
        return false;
    if (job_raised(inquiry, name))
        return true;
    /* Packages often raise an ImportError of their own over the loader's. */
    if (!came_last || (job_raised(inquiry, NULL) &&
                       !(job_raised(inquiry, "ImportError") && job_printed(inquiry, name))))
        return false;
    if (trace_meta_number(inquiry->trace, "exit_code") == LOADER_EXIT_CODE ||
        (job_aborted(inquiry) && job_printed(inquiry, name)))
        return true;
    bool is_named_by_job = job_printed(inquiry, name);
    *certainty = is_named_by_job || job_aborted(inquiry) ? CERTAINTY_LIKELY : CERTAINTY_POSSIBLE;
    return !job_is_explained(inquiry) &&
           (is_named_by_job || job_aborted(inquiry) || !inquiry->process);
}

static struct finding *report_symbol(const struct inquiry *inquiry, const struct unresolved *need,
                                     enum certainty certainty)
{
    char *symbol = demangled(need->symbol);
    struct finding *finding =
        inquiry_finding(inquiry, "library-mismatch", certainty,
                        "%s needs the symbol %s, and the %s that was loaded does not have it.",
                        basename(need->needer), symbol, basename(need->library));
    finding_evidence(finding, "%s is needed by %s.", need->symbol,
                     file_words(inquiry, need->needer).characters);
    finding_evidence(finding, "The library that lacks it is %s.",
                     file_words(inquiry, need->library).characters);
    finding_add_choice(inquiry, finding, need->library);
    if (need->provider[0]) {
        finding_evidence(finding, "%s has the symbol, but was not loaded.",
                         file_words(inquiry, need->provider).characters);
        bool is_beside = strcmp(folder_words(need->provider).characters,
                                folder_words(need->library).characters) == 0;
        if (is_beside)
            finding_fix(finding, "Point the link at the copy that has the symbol: ln -sf %s %s",
                        basename(need->provider), need->library);
        else
            finding_fix(finding,
                        "Make the job load %s: take %s off LD_LIBRARY_PATH if it is there, or put "
                        "%s first on it.",
                        need->provider, folder_words(need->library).characters,
                        folder_words(need->provider).characters);
    } else {
        finding_evidence(finding, "No other copy that was found on the machine has it.");
        finding_fix(finding, "Install the release of %s that %s was built for, or a later one.",
                    basename(need->library), basename(need->needer));
    }
    if (is_named(need->needer, "libcudnn"))
        finding_add_cudnn_parts(inquiry, finding);
    free(symbol);
    return finding;
}

static bool cudnn_could_not_load(const struct inquiry *inquiry)
{
    return library_broke(inquiry, API_CUDNN) &&
           (strstr(call_status(inquiry->call).text, "SUBLIBRARY_LOADING") ||
            strstr(call_status(inquiry->call).text, "SUBLIBRARY_UNAVAILABLE"));
}

struct finding *unresolved_symbol(struct inquiry *inquiry)
{
    const struct unresolved *first = NULL;
    ARRAY_EACH(need, &inquiry->installation.unresolved) {
        if (need->pid != inquiry->pid || (inquiry->call && !is_named(need->needer, "libcudnn")))
            continue;
        if (!first || (job_printed(inquiry, need->symbol) && !job_printed(inquiry, first->symbol)))
            first = need;
    }
    enum certainty certainty = CERTAINTY_PROVEN;
    if (!first || (inquiry->call && !cudnn_could_not_load(inquiry)))
        return NULL;
    if (inquiry->call || (job_failed(inquiry) && job_printed(inquiry, first->symbol)) ||
        job_died_of(inquiry, first->symbol, true, &certainty))
        return report_symbol(inquiry, first, certainty);
    if (inquiry->is_checkup)
        return report_symbol(inquiry, first, CERTAINTY_LIKELY);
    if (!inquiry->trace->emulated && !job_is_explained(inquiry))
        report_note(inquiry->report, "%s needs %s, which %s lacks.", first->needer, first->symbol,
                    first->library);
    return NULL;
}

/* The driver has rules of its own, and the recorder's searches are not the job's. */
static bool is_the_jobs(const struct inquiry *inquiry, const struct search *search)
{
    return search->pid == inquiry->pid && !is_named(search->name, "libcuda.so") &&
           !is_named(search->requester, "libculprit");
}

static bool is_optional(const char *name)
{
    return is_named(name, "libnvidia-") || is_named(name, "libcupti") ||
           is_named(name, "libnvToolsExt") || is_named(name, "libnvperf_") ||
           is_named(name, "libnvinfer");
}

/* Programs try several names and folders, such as libcudnn_ops.so.9.1.0 and then .so.9. */
static bool was_made_good(const struct inquiry *inquiry, const struct search *search)
{
    const char *name = basename(search->name);
    for (const struct search *later = search + 1;
         later <= ARRAY_LAST(&inquiry->installation.searches); later++) {
        if (later->pid == search->pid && have_same_stem(later->name, name))
            return true;
    }
    ARRAY_EACH(file, &inquiry->loaded) {
        if (is_named((*file)->path, name) || is_named((*file)->soname, name) ||
            is_named(name, basename((*file)->path)) ||
            (inquiry->trace->emulated && have_same_stem((*file)->soname, name)))
            return true;
    }
    return false;
}

/* Of several names that were tried, the last with a version. */
static const char *wanted_name(const struct inquiry *inquiry, const struct search *last)
{
    const char *name = basename(last->name);
    ARRAY_EACH(search, &inquiry->installation.searches) {
        if (search->pid == last->pid && have_same_stem(search->name, name) &&
            strstr(basename(search->name), ".so."))
            name = basename(search->name);
    }
    return name;
}

static struct finding *report_missing(const struct inquiry *inquiry, const struct search *search,
                                      enum certainty certainty)
{
    const char *name = wanted_name(inquiry, search);
    struct finding *finding =
        inquiry_finding(inquiry, "library-missing", certainty, "%s could not load %s.",
                        basename(search->requester), name);
    finding_evidence(finding, "It was asked for by %s.",
                     file_words(inquiry, search->requester).characters);
    if (search->path[0]) {
        finding_evidence(finding, "The loader found %s, and could not use it.", search->path);
        finding_fix(finding, "Install %s again: it is damaged, or made for another processor.",
                    search->path);
        return finding;
    }
    const char *folders = inquiry_setting(inquiry, "LD_LIBRARY_PATH");
    if (strchr(search->name, '/'))
        finding_evidence(finding, "There is no file %s.", search->name);
    else
        finding_evidence(finding,
                         "It is not in a RUNPATH, the system's folders or LD_LIBRARY_PATH, which "
                         "was %s when the process started.",
                         folders[0] ? folders : "not set");
    const struct installed_file *usable = NULL;
    size_t listed = 0;
    for (int fitting = 1; fitting >= 0; fitting--) {
        ARRAY_EACH(file, &inquiry->installation.files) {
            bool fits = is_named(file->soname, name) || is_named(file->path, name);
            if (!have_same_stem(file->path, name) || fits != fitting ||
                listed++ >= MAX_COPIES_LISTED)
                continue;
            finding_evidence(finding,
                             fits ? "The file is on the machine: %s."
                                  : "%s is another major version, and cannot stand in.",
                             file_words(inquiry, file->path).characters);
            usable = usable || !fits ? usable : file;
        }
    }
    if (usable)
        finding_fix(finding, "Before the job starts: export LD_LIBRARY_PATH=%s:$LD_LIBRARY_PATH",
                    folder_words(usable->path).characters);
    else
        finding_fix(finding,
                    "Install the package that has %s, or use a build of the job for the version "
                    "that is installed.",
                    name);
    return finding;
}

static bool has_failed(const struct inquiry *inquiry, const struct search *search)
{
    const struct installed_file *file = installation_file(&inquiry->installation, search->path);
    return !search->path[0] || (is_cuda_library(search->path) && (!file || file->place[0]));
}

struct finding *missing_library(struct inquiry *inquiry)
{
    if (inquiry->call ? !cudnn_could_not_load(inquiry) : !job_failed(inquiry))
        return NULL;
    bool came_last = true;
    size_t examined = 0;
    for (size_t i = inquiry->installation.searches.count;
         i-- && examined < MAX_FAILURES_EXAMINED;) {
        const struct search *search = &inquiry->installation.searches.items[i];
        if (!is_the_jobs(inquiry, search))
            continue;
        if (has_failed(inquiry, search) && ++examined && !was_made_good(inquiry, search)) {
            enum certainty certainty = CERTAINTY_PROVEN;
            struct text stem = {0};
            text_add(&stem, "%.*s.so", (int)stem_length(search->name), basename(search->name));
            if (inquiry->call ? is_named(search->requester, "libcudnn")
                              : job_died_of(inquiry, stem.characters,
                                            came_last && !is_optional(search->name), &certainty))
                return report_missing(inquiry, search, certainty);
        }
        came_last = false;
    }
    return NULL;
}
