#include "replayer/explain/inquiry.h"

#include <signal.h>

#include "replayer/statuses.h"

enum {
    MAX_LIBRARIES = 4096, /* of one process */
    MAX_COPIES_LISTED = 4,
};

void inquiry_open(struct inquiry *inquiry, const struct trace *trace, struct report *report)
{
    struct error error;
    *inquiry = (struct inquiry){.trace = trace, .report = report};
    if (!installation_read(trace, &inquiry->installation, &error))
        report_unchecked(report, NULL, "the job's libraries: %s", error.text);
    if (inquiry->installation.is_cut && job_failed(inquiry))
        report_unchecked(report, NULL, "the job loaded more libraries than are looked at");
}

void inquiry_focus(struct inquiry *inquiry, int64_t pid)
{
    inquiry->pid = pid;
    inquiry->process = inquiry->call ? inquiry->call->process : NULL;
    inquiry->machine = NULL;
    inquiry->loaded.count = 0;
    ARRAY_EACH(process, &inquiry->trace->processes) {
        if (process->pid == pid && !inquiry->call)
            inquiry->process = process;
        if (inquiry->is_checkup && !inquiry->machine && trace_fact(process, "driver_version"))
            inquiry->machine = process;
    }
    if (inquiry->process && (inquiry->process->devices.count || !inquiry->machine))
        inquiry->machine = inquiry->process;
    /* A forked child has its parent's libraries without loading them. */
    if (inquiry->process && trace_fact(inquiry->process, "forked") &&
        !trace_loaded(inquiry->trace, &(struct trace_process){.pid = pid}, ""))
        inquiry->pid = inquiry->process->parent_pid;
    size_t seen = 0;
    ARRAY_EACH(library, &inquiry->trace->libraries) {
        if (library->pid != inquiry->pid || !library->loaded || seen++ >= MAX_LIBRARIES)
            continue;
        const struct installed_file *file =
            installation_file(&inquiry->installation, library->path);
        if (file)
            ARRAY_PUSH(&inquiry->loaded, file);
    }
}

void inquiry_close(struct inquiry *inquiry)
{
    installation_free(&inquiry->installation);
    ARRAY_FREE(&inquiry->loaded);
}

const struct installed_file *inquiry_loaded(const struct inquiry *inquiry, const char *prefix)
{
    ARRAY_EACH(file, &inquiry->loaded) {
        if (is_named((*file)->path, prefix) || is_named((*file)->soname, prefix))
            return *file;
    }
    return NULL;
}

const char *inquiry_setting(const struct inquiry *inquiry, const char *name)
{
    const char *value = installation_setting(&inquiry->installation, inquiry->pid, name);
    return value ? value : "";
}

bool job_failed(const struct inquiry *inquiry)
{
    return trace_meta_number(inquiry->trace, "exit_code") ||
           trace_meta_number(inquiry->trace, "signal");
}

bool job_aborted(const struct inquiry *inquiry)
{
    return trace_meta_number(inquiry->trace, "signal") == SIGABRT ||
           trace_meta_number(inquiry->trace, "exit_code") == 128 + SIGABRT;
}

static bool holds(const char *text, const char *words)
{
    return text && (!words || strcasestr(text, words));
}

bool job_raised(const struct inquiry *inquiry, const char *words)
{
    return holds(inquiry->trace->other_output.exception, words) ||
           (inquiry->process && holds(inquiry->process->error_output.exception, words));
}

bool job_printed(const struct inquiry *inquiry, const char *words)
{
    return holds(inquiry->trace->other_output.tail, words) ||
           (inquiry->process && holds(inquiry->process->error_output.tail, words));
}

bool job_is_explained(const struct inquiry *inquiry)
{
    ARRAY_EACH(finding, &inquiry->report->findings) {
        if ((*finding)->call || !finding_is(*finding, "no-driver"))
            return true;
    }
    return false;
}

bool job_has_finding(const struct inquiry *inquiry, const char *kind)
{
    ARRAY_EACH(finding, &inquiry->report->findings) {
        if (finding_is(*finding, kind))
            return true;
    }
    return false;
}

bool library_broke(const struct inquiry *inquiry, enum api_library library)
{
    if (!inquiry->call || inquiry->call->function->library != library)
        return false;
    struct status_name status = call_status(inquiry->call);
    enum meaning meaning = status_meaning(status);
    return strstr(status.text, "ARCH_MISMATCH") || strstr(status.text, "SUBLIBRARY") ||
           (!meaning_is_refusal(meaning) && meaning != MEANING_NO_MEMORY);
}

bool call_returned(const struct inquiry *inquiry, int64_t cuda_status)
{
    return inquiry->call && has_cuda_status(inquiry->call, cuda_status);
}

struct finding *inquiry_finding(const struct inquiry *inquiry, const char *kind,
                                enum certainty certainty, const char *summary_format, ...)
{
    FORMAT_INTO(summary, summary_format);
    struct finding *finding =
        report_finding(inquiry->report, inquiry->call, kind, certainty, "%s", summary);
    free(summary);
    finding->rank = RANK_ENVIRONMENT;
    finding->pid = inquiry->pid;
    if (inquiry->process)
        finding_set_process(finding, inquiry->process);
    return finding;
}

struct text file_words(const struct inquiry *inquiry, const char *path)
{
    const struct installed_file *file = installation_file(&inquiry->installation, path);
    struct text text = {0};
    text_add(&text, "%s", path);
    if (file && strcmp(basename(path), basename(file->real_path)) != 0)
        text_add(&text, ", a link to %s", file->real_path);
    if (file && file->version[0])
        text_add(&text, " (version %s%s", file->version, file->package[0] ? ", " : ")");
    if (file && file->package[0])
        text_add(&text, "%sfrom %s)", file->version[0] ? "" : " (", file->package);
    return text;
}

struct text folder_words(const char *path)
{
    struct text text = {0};
    const char *slash = strrchr(path, '/');
    text_add(&text, "%.*s", slash ? (int)(slash - path) : 0, path);
    return text;
}

static struct text choice_words(const struct inquiry *inquiry, const struct search *search)
{
    struct text text = {0};
    struct text folder = folder_words(search->path);
    const char *asker = basename(search->requester);
    if (strcmp(search->rule, "path") == 0) {
        bool is_preloaded = strstr(inquiry_setting(inquiry, "LD_PRELOAD"), search->path);
        text_add(&text, "%s loaded %s by its full path%s.", asker, basename(search->path),
                 is_preloaded ? ", which is in LD_PRELOAD" : "");
        return text;
    }
    text_add(&text, "When %s asked for %s, ", asker, search->name);
    if (strcmp(search->rule, "LD_LIBRARY_PATH") == 0)
        text_add(&text,
                 "the entry %s of LD_LIBRARY_PATH won. That variable comes before a RUNPATH and "
                 "the system's folders.",
                 folder.characters);
    else
        text_add(&text, "the loader found it in %s, through %s.", folder.characters,
                 strcmp(search->rule, "RUNPATH") == 0   ? "a RUNPATH or RPATH"
                 : strcmp(search->rule, "default") == 0 ? "its default folders"
                                                        : search->rule);
    return text;
}

void finding_add_choice(const struct inquiry *inquiry, struct finding *finding, const char *path)
{
    ARRAY_EACH(search, &inquiry->installation.searches) {
        if (search->pid != inquiry->pid || strcmp(search->path, path) != 0)
            continue;
        struct text words = choice_words(inquiry, search);
        /* The emulator's libraries take the job's place by path, whatever it asked for. */
        bool is_idle = inquiry->trace->emulated && strcmp(search->rule, "path") == 0;
        ARRAY_EACH(said, &finding->evidence)
            is_idle |= strcmp(*said, words.characters) == 0;
        if (!is_idle)
            finding_evidence(finding, "%s", words.characters);
        return;
    }
}

void finding_add_unloaded(const struct inquiry *inquiry, struct finding *finding, const char *name)
{
    size_t listed = 0;
    ARRAY_EACH(file, &inquiry->installation.files) {
        if (file->place[0] && have_same_stem(file->path, name) && listed++ < MAX_COPIES_LISTED)
            finding_evidence(finding, "Not the cause: %s was never loaded.",
                             file_words(inquiry, file->path).characters);
    }
}
