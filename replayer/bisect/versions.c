/* Tells which version a folder holds by asking the library, never by the folder's name. */
#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "replayer/bisect/parts.h"
#include "replayer/explain/compatibility.h"

enum {
    IDENTIFY_SECONDS = 120,
    DIGEST_STEP_BYTES = 64 << 10,
};

struct phrase version_phrase(const struct bisection *bisection, const struct version *version)
{
    struct phrase phrase;
    const char *what = bisection->options->axis == AXIS_CUDNN ? "cuDNN" : "driver";
    snprintf(phrase.text, sizeof phrase.text, version->name ? "%s %s" : "the %s in %s", what,
             version->name ? version->name : version->folder);
    return phrase;
}

uint64_t file_digest(const char *path)
{
    FILE *file = fopen(path, "re");
    uint8_t bytes[DIGEST_STEP_BYTES];
    uint64_t digest = 0;
    for (size_t size; file && (size = fread(bytes, 1, sizeof bytes, file));)
        digest = XXH3_64bits_withSeed(bytes, size, digest);
    if (file)
        fclose(file);
    return digest;
}

/* A driver tells only which CUDA it supports. Its release is in the name of its real file. */
static void name_driver(struct version *version, int64_t cuda)
{
    char *real = realpath(version->library, NULL);
    const char *ending = real ? strstr(basename(real), ".so.") : NULL;
    const char *release = ending ? ending + strlen(".so.") : "";
    bool is_release = is_driver_release(release);
    version->name = is_release ? must_format("%s", release)
                               : must_format("for CUDA %s", cuda_version_phrase(cuda).text);
    version->order = cuda % 1000000 * 1000000000 + (is_release ? version_order(release) : 0);
    free(real);
}

static void take_identity(const struct bisector *bisector, const struct child_outcome *outcome,
                          struct version *version)
{
    struct phrase release = cudnn_version_phrase(outcome->cudnn_version);
    if (version->is_wheel) {
        if (version_order(release.text) != version->order)
            trial_settle(&version->trial, STANDING_UNUSABLE, "its wheel holds cuDNN %s",
                         release.text);
        return;
    }
    if (bisector->options->axis == AXIS_DRIVER) {
        name_driver(version, outcome->driver_version);
    } else {
        version->name = must_format("%s", release.text);
        version->order = version_order(release.text);
    }
    version->key = must_format("%s %016" PRIx64, version->name, file_digest(version->library));
}

bool version_identify(struct bisector *bisector, struct version *version)
{
    bool of_cudnn = bisector->options->axis == AXIS_CUDNN;
    struct child_request request = {.task = CHILD_IDENTIFY};
    char *library = of_cudnn ? request.cudnn : request.driver;
    if (!find_library_in(version->folder, of_cudnn ? "libcudnn.so" : "libcuda.so", library,
                         sizeof request.cudnn, bisector->error))
        return false;
    version->library = must_format("%s", library);
    unsigned seconds = bisector->options->timeout_seconds;
    struct child_outcome *outcome = child_run(
        &request, seconds < IDENTIFY_SECONDS ? seconds : IDENTIFY_SECONDS, bisector->error);
    if (!outcome)
        return false;
    struct trial *trial = &version->trial;
    loaded_check(bisector, outcome, trial);
    if (outcome->state == CHILD_UNAVAILABLE)
        trial_settle(trial, STANDING_UNUSABLE, "it cannot be loaded: %s", outcome->problem);
    else if (outcome->state != CHILD_FINISHED)
        trial_settle(trial, STANDING_UNUSABLE, "it %s while it was being loaded",
                     ending_phrase(outcome).text);
    /* One that mixes with another build would give that one's version. */
    if (!trial->standing) {
        trial_free(trial);
        take_identity(bisector, outcome, version);
    }
    free(outcome);
    return true;
}

static bool comes_before(const struct version *one, const struct version *other)
{
    if (!one->name || !other->name)
        return one->name && !other->name;
    return one->order != other->order ? one->order < other->order
                                      : strverscmp(one->name, other->name) < 0;
}

/* Builds of one release keep the order in which they were given. */
void versions_sort(struct bisection *bisection)
{
    struct version *versions = bisection->versions.items;
    for (size_t i = 1; i < bisection->versions.count; i++) {
        struct version moving = versions[i];
        size_t at = i;
        for (; at && comes_before(&moving, &versions[at - 1]); at--)
            versions[at] = versions[at - 1];
        versions[at] = moving;
    }
}

void version_free(struct version *version)
{
    free(version->folder);
    free(version->library);
    free(version->name);
    free(version->key);
    trial_free(&version->trial);
}
