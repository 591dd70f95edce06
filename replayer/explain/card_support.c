/* A library that has no code for the card. */
#include <inttypes.h>

#include "replayer/explain/inquiry.h"
#include "schema/image/image.h"

enum {
    MAX_FILES_LISTED = 6,
    MAX_SM = 1000,
};

/* `architectures` is like "sm_80 sm_90a compute_90". */
static bool has_code_for(const char *architectures, int64_t sm)
{
    for (const char *at = architectures; (at = strchr(at, '_')); at++) {
        char *end;
        struct image_entry entry = {.sm = (unsigned)strtoul(at + 1, &end, 10)};
        entry.code = at > architectures && at[-1] == 'm' ? IMAGE_CUBIN : IMAGE_PTX;
        entry.suffix = (char)(*end == 'a' || *end == 'f' ? *end : 0);
        if (image_entry_runs_on(&entry, (unsigned)sm))
            return true;
    }
    return false;
}

static bool lacks_code_for(const struct installed_file *file, const struct trace_device *card)
{
    return file->architectures[0] && card->sm > 0 && card->sm < MAX_SM &&
           !has_code_for(file->architectures, card->sm);
}

static struct text card_words(const struct trace_device *card)
{
    struct text text = {0};
    const char *name = architecture_name(card->sm);
    text_add(&text, "%s (sm_%" PRId64 "%s%s)", card->name, card->sm, name ? ", " : "",
             name ? name : "");
    return text;
}

/* The emulator's stand-in does the work even where the real parts are loaded beside it. */
static bool cudnn_files_lack(const struct inquiry *inquiry, const struct trace_device *card)
{
    bool any_lacks = false;
    ARRAY_EACH(file, &inquiry->loaded) {
        if (!is_named((*file)->path, "libcudnn") || !(*file)->architectures[0])
            continue;
        if (!lacks_code_for(*file, card))
            return false;
        any_lacks = true;
    }
    return any_lacks && !inquiry->trace->emulated;
}

static struct phrase cudnn_release(const struct inquiry *inquiry)
{
    const struct installed_file *file = inquiry_loaded(inquiry, "libcudnn.so");
    struct phrase phrase = {""};
    if (inquiry->process && inquiry->process->cudnn_version > 0)
        return cudnn_version_phrase(inquiry->process->cudnn_version);
    if (file)
        strncat(phrase.text, file->version, sizeof phrase.text - 1);
    return phrase;
}

static void add_cudnn_files(const struct inquiry *inquiry, struct finding *finding)
{
    const struct installed_file *cudnn = inquiry_loaded(inquiry, "libcudnn.so");
    if (cudnn) {
        finding_evidence(finding, "The cuDNN that was loaded is %s.",
                         file_words(inquiry, cudnn->path).characters);
        finding_add_choice(inquiry, finding, cudnn->path);
    }
    ARRAY_EACH(file, &inquiry->loaded) {
        if (is_named((*file)->path, "libcudnn") && (*file)->architectures[0])
            finding_evidence(finding, "%s has code for %s.", basename((*file)->path),
                             (*file)->architectures);
    }
    finding_add_unloaded(inquiry, finding, "libcudnn.so");
}

static void add_advice(struct finding *finding, const struct cudnn_support *support,
                       const struct trace_device *card)
{
    const struct cudnn_support *newest = cudnn_newest_for(card->sm);
    if (support && support->newest_sm && card->sm > support->newest_sm) {
        finding_evidence(finding, "That release supports cards up to sm_%" PRId64 ".",
                         support->newest_sm);
        finding_fix(finding,
                    "Use a build of the job for this card: Ampere needs at least CUDA 11 and "
                    "cuDNN 8, and later cards need later ones. Installing another cuDNN beside "
                    "this build changes nothing.");
    } else if (support && newest && card->sm < support->oldest_sm) {
        finding_evidence(finding, "That release needs at least sm_%" PRId64 ".",
                         support->oldest_sm);
        finding_fix(finding,
                    "Use cuDNN %s, the last known to support this card, built for CUDA 12 "
                    "or earlier.",
                    newest->last_release);
    } else {
        finding_fix(finding, "Use a build of cuDNN that has code for sm_%" PRId64 ".", card->sm);
    }
}

struct finding *cudnn_lacks_card(struct inquiry *inquiry)
{
    struct phrase release = cudnn_release(inquiry);
    const struct cudnn_support *support = cudnn_support_of(version_order(release.text));
    bool is_cudnns = inquiry->call ? library_broke(inquiry, API_CUDNN) : inquiry->is_checkup;
    if (!inquiry->machine || (!is_cudnns && !library_broke(inquiry, API_CUBLAS)))
        return NULL;
    const struct trace_device *card = NULL;
    size_t unsuited = 0;
    ARRAY_EACH(each, &inquiry->machine->devices) {
        /* A cuDNN that is too old comes with a CUDA that is, so cuBLAS fails as well. */
        bool is_too_new = support && support->newest_sm && each->sm > support->newest_sm;
        bool is_too_old = support && each->sm > 0 && each->sm < support->oldest_sm;
        if (is_too_new || (is_cudnns && (is_too_old || cudnn_files_lack(inquiry, each)))) {
            card = card ? card : each;
            unsuited++;
        }
    }
    if (!card)
        return NULL;
    enum certainty certainty = unsuited < inquiry->machine->devices.count ? CERTAINTY_POSSIBLE
                               : cudnn_files_lack(inquiry, card)          ? CERTAINTY_PROVEN
                                                                          : CERTAINTY_LIKELY;
    struct finding *finding = inquiry_finding(
        inquiry, "unsupported-arch", certainty, "cuDNN %s%sdoes not support the %s.", release.text,
        release.text[0] ? " " : "", card_words(card).characters);
    add_advice(finding, support, card);
    add_cudnn_files(inquiry, finding);
    return finding;
}

/* The job's own: NVIDIA's libraries are often loaded and never used. */
static bool is_own_without_code(const struct installed_file *file, const struct trace_device *card)
{
    return !is_cuda_library(file->path) && lacks_code_for(file, card);
}

void finding_add_files_without_code(const struct inquiry *inquiry, struct finding *finding)
{
    if (!inquiry->machine || !inquiry->machine->devices.count)
        return;
    const struct trace_device *card = inquiry->machine->devices.items;
    size_t listed = 0;
    ARRAY_EACH(file, &inquiry->loaded) {
        if (is_own_without_code(*file, card) && listed++ < MAX_FILES_LISTED)
            finding_evidence(finding, "%s has code for %s, and none that the %s can run.",
                             file_words(inquiry, (*file)->path).characters, (*file)->architectures,
                             card_words(card).characters);
    }
    if (listed && !inquiry_loaded(inquiry, "libcudnn.so"))
        finding_add_unloaded(inquiry, finding, "libcudnn.so");
}

/* With cuDNN linked into the job's own library, none of its calls is seen. */
struct finding *file_lacks_card(struct inquiry *inquiry)
{
    if (!inquiry->machine || !inquiry->machine->devices.count || job_is_explained(inquiry) ||
        !(inquiry->is_checkup || (job_failed(inquiry) && (job_printed(inquiry, "CUDNN_STATUS") ||
                                                          job_printed(inquiry, "kernel image")))))
        return NULL;
    const struct trace_device *card = inquiry->machine->devices.items;
    ARRAY_EACH(file, &inquiry->loaded) {
        if (!is_own_without_code(*file, card))
            continue;
        struct finding *finding = inquiry_finding(
            inquiry, "unsupported-arch",
            job_failed(inquiry) ? CERTAINTY_LIKELY : CERTAINTY_POSSIBLE,
            "%s has no code for the %s.", basename((*file)->path), card_words(card).characters);
        finding_add_files_without_code(inquiry, finding);
        finding_fix(finding, "Use a build that has code for sm_%" PRId64 ", or rebuild for it.",
                    card->sm);
        return finding;
    }
    return NULL;
}
