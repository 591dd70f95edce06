/*
 * NVIDIA's cuDNN wheels, each fetched when the search first needs it. The cache has a folder for
 * each wheel, which appears only when it is whole, and pip's last list of the versions.
 */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/files.h"
#include "replayer/bisect/parts.h"
#include "replayer/explain/compatibility.h"

enum {
    LIST_IS_FRESH_SECONDS = 24 * 3600,
    MAX_LIST_BYTES = 64 << 10,
    USUAL_CUDA = 12, /* whose wheels go from 8.8 on */
};

struct wheels {
    char *cache;
    char package[32];
    int64_t first, last; /* as version_order() gives them */
    texts needs;         /* the packages that have been put on the search path, or tried */
};

static bool is_release(const char *text, size_t size)
{
    return size && isdigit((unsigned char)text[0]) && isdigit((unsigned char)text[size - 1]) &&
           strspn(text, "0123456789.") >= size && !memmem(text, size, "..", 2);
}

/* The upper end includes what it leaves unsaid: 9.19 reaches 9.19.1. */
static bool parse_range(const char *text, struct wheels *wheels, struct error *error)
{
    const char *gap = strstr(text, "..");
    if (!gap || !is_release(text, (size_t)(gap - text)) || !is_release(gap + 2, strlen(gap + 2)))
        return fail(error, "--cudnn-range takes two releases, like 8.9..9.19, not %s", text);
    char *first = must_copy(text, (size_t)(gap - text));
    char *last = must_format("%s.999.999", gap + 2);
    wheels->first = version_order(first);
    wheels->last = version_order(last);
    free(first);
    free(last);
    return wheels->first <= wheels->last ||
           fail(error, "in %s, the older release must come first", text);
}

/* The CUDA that the job's cuDNN was built for, if there are such wheels for the whole range. */
static unsigned cuda_of(const struct trace *trace, const struct wheels *wheels)
{
    ARRAY_EACH(process, &trace->processes) {
        int64_t major = trace_fact_number(process, "cudnn_runtime_version", 0) / 1000;
        if ((major == 11 && wheels->last < version_order("9.11")) ||
            (major == 13 && wheels->first >= version_order("9.12")))
            return (unsigned)major;
    }
    return USUAL_CUDA;
}

static bool open_cache(const char *chosen, struct wheels *wheels, struct error *error)
{
    const char *caches = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (!chosen && !(caches && caches[0] == '/') && !home)
        return fail(error, "there is no home folder to keep the wheels in; name one with --cache");
    char *path = chosen                       ? must_format("%s", chosen)
                 : caches && caches[0] == '/' ? must_format("%s/culprit", caches)
                                              : must_format("%s/.cache/culprit", home);
    wheels->cache = make_folders(path, ACCESSPERMS) ? realpath(path, NULL) : NULL;
    if (!wheels->cache)
        fail(error, "cannot keep the wheels in %s: %s", path, strerror(errno));
    free(path);
    return wheels->cache;
}

static bool read_list(const char *path, char *list)
{
    FILE *file = fopen(path, "re");
    list[file ? fread(list, 1, MAX_LIST_BYTES - 1, file) : 0] = '\0';
    if (file)
        fclose(file);
    return list[0];
}

static void write_list(const char *path, const char *list)
{
    char *working = must_format("%s.%d", path, (int)getpid());
    FILE *file = fopen(working, "we");
    bool is_written = file && fputs(list, file) >= 0;
    if (file && (fclose(file) != 0 || !is_written || rename(working, path) != 0))
        unlink(working);
    free(working);
}

/* Gives the versions, newest first, with commas between them. */
static bool get_list(struct bisector *bisector, char *list)
{
    static const char lead[] = "Available versions: ";
    const struct wheels *wheels = bisector->wheels;
    char *path = must_format("%s/%s.versions", wheels->cache, wheels->package);
    struct stat status;
    bool is_saved = read_list(path, list) && stat(path, &status) == 0;
    bool will_do = is_saved && (version_order(list) > wheels->last ||
                                time(NULL) - status.st_mtime < LIST_IS_FRESH_SECONDS);
    struct error error = {"pip's answer has no list"};
    char *output = will_do ? NULL
                           : pip_run((const char *[]){"index", "versions", "--retries",
                                                      is_saved ? "0" : "5", wheels->package, NULL},
                                     NULL, &error);
    const char *found = output ? strstr(output, lead) : NULL;
    if (found) {
        found += strlen(lead);
        snprintf(list, MAX_LIST_BYTES, "%.*s", (int)strcspn(found, "\n"), found);
        write_list(path, list);
    } else if (is_saved && !will_do) {
        bisector_note(bisector, "The list of wheels is the cache's, and may lack the newest (%s).",
                      error.text);
    }
    free(output);
    free(path);
    return found || is_saved ||
           fail(bisector->error, "cannot list the versions of %s: %s", wheels->package, error.text);
}

bool wheels_list(struct bisector *bisector)
{
    const struct bisect_options *options = bisector->options;
    struct wheels *wheels = bisector->wheels = must_alloc(1, sizeof *wheels);
    char list[MAX_LIST_BYTES];
    if (!parse_range(options->range, wheels, bisector->error) ||
        !open_cache(options->cache, wheels, bisector->error))
        return false;
    snprintf(wheels->package, sizeof wheels->package, "nvidia-cudnn-cu%u",
             options->cuda_major ? options->cuda_major : cuda_of(bisector->trace, wheels));
    if (!get_list(bisector, list))
        return false;
    size_t before = bisector->result->versions.count;
    char *rest = list;
    for (const char *name; (name = strtok_r(rest, ", \n", &rest));) {
        int64_t order = version_order(name);
        if (is_release(name, strlen(name)) && order >= wheels->first && order <= wheels->last)
            ARRAY_PUSH(&bisector->result->versions,
                       (struct version){.folder = must_format("%s/%s-%s/nvidia/cudnn",
                                                              wheels->cache, wheels->package, name),
                                        .name = must_format("%s", name),
                                        .order = order,
                                        .key = must_format("%s==%s", wheels->package, name),
                                        .is_wheel = true});
    }
    return bisector->result->versions.count > before ||
           fail(bisector->error,
                "%s has no release in %s; --cuda chooses the wheels of another CUDA",
                wheels->package, options->range);
}

/* Under a lock, since the folder for what is half done is shared, and the next user clears it. */
static bool install(const struct bisector *bisector, const char *requirement, const char *folder,
                    struct error *error)
{
    const char *cache = bisector->wheels->cache;
    if (access(folder, F_OK) == 0)
        return true;
    bisector_tell(bisector, "fetching %s into %s", requirement, cache);
    char *scratch = must_format("%s/partial", cache);
    char *target = must_format("%s/wheel", scratch);
    int lock = open(cache, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    flock(lock, LOCK_EX);
    remove_tree(scratch);
    if (access(folder, F_OK) != 0) {
        char *output =
            make_folders(scratch, ACCESSPERMS) || fail(error, "%s: %s", scratch, strerror(errno))
                ? pip_run((const char *[]){"install", "--quiet", "--no-deps",
                                           "--only-binary=:all:", "--no-compile", "--no-cache-dir",
                                           "--no-user", "--target", target, requirement, NULL},
                          scratch, error)
                : NULL;
        if (output && rename(target, folder) != 0)
            fail(error, "%s: %s", folder, strerror(errno));
        free(output);
    }
    remove_tree(scratch);
    close(lock);
    free(scratch);
    free(target);
    return access(folder, F_OK) == 0;
}

/* Last, so that a cuBLAS that the user put there wins. Only child processes read it. */
static void search_last(const char *folder)
{
    char *pattern = must_format("%s/nvidia/*/lib", folder);
    glob_t found = {0};
    glob(pattern, GLOB_NOESCAPE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *before = getenv("LD_LIBRARY_PATH");
        char *path = before && *before ? must_format("%s:%s", before, found.gl_pathv[i])
                                       : must_format("%s", found.gl_pathv[i]);
        setenv("LD_LIBRARY_PATH", path, 1);
        free(path);
    }
    globfree(&found);
    free(pattern);
}

static void provide(struct bisector *bisector, const char *package)
{
    struct wheels *wheels = bisector->wheels;
    ARRAY_EACH(known, &wheels->needs) {
        if (strcmp(*known, package) == 0)
            return;
    }
    ARRAY_PUSH(&wheels->needs, must_format("%s", package));
    char *folder = must_format("%s/%s", wheels->cache, package);
    struct error error;
    if (install(bisector, package, folder, &error))
        search_last(folder);
    else
        bisector_note(bisector, "The wheels need %s, which could not be fetched (%s).", package,
                      error.text);
    free(folder);
}

/* cuBLAS and NVRTC. One copy serves every wheel, so that nothing but cuDNN varies. */
static void provide_needs(struct bisector *bisector, const char *folder, const char *release)
{
    char *path = must_format("%s/nvidia_cudnn_%s-%s.dist-info/METADATA", folder,
                             strrchr(bisector->wheels->package, '-') + 1, release);
    FILE *file = fopen(path, "re");
    char line[512];
    char package[64];
    while (file && fgets(line, sizeof line, file)) {
        if (sscanf(line, "Requires-Dist: %63[a-z0-9-]", package) == 1 &&
            strncmp(package, "nvidia-", strlen("nvidia-")) == 0 && !strstr(line, "extra"))
            provide(bisector, package);
    }
    if (file)
        fclose(file);
    free(path);
}

void wheels_fetch(struct bisector *bisector, struct version *version)
{
    const struct wheels *wheels = bisector->wheels;
    char *folder = must_format("%s/%s-%s", wheels->cache, wheels->package, version->name);
    struct trial resumed = version->trial;
    struct error error;
    version->trial = (struct trial){0};
    if (!install(bisector, version->key, folder, &error)) {
        trial_settle(&version->trial, STANDING_UNUSABLE, "it could not be fetched: %s", error.text);
    } else {
        provide_needs(bisector, folder, version->name);
        if (!version_identify(bisector, version))
            trial_settle(&version->trial, STANDING_UNUSABLE, "%s", bisector->error->text);
    }
    if (version->trial.standing)
        trial_free(&resumed);
    else
        version->trial = resumed;
    free(folder);
}

void wheels_free(struct wheels *wheels)
{
    if (!wheels)
        return;
    ARRAY_EACH(package, &wheels->needs)
        free(*package);
    ARRAY_FREE(&wheels->needs);
    free(wheels->cache);
    free(wheels);
}
