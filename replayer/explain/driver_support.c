/* A driver that is too old or half updated, and the cache in which it keeps compiled PTX. */
#include <driver_types.h>

#include "replayer/explain/inquiry.h"

enum {
    FULL_BYTES = 1 << 20, /* with less than this free, a file system counts as full */
};

static int64_t number_fact(const struct trace_process *process, const char *name)
{
    return process ? trace_fact_number(process, name, 0) : 0;
}

struct finding *driver_halves_differ(struct inquiry *inquiry)
{
    const struct installed_file *library = inquiry_loaded(inquiry, "libcuda.so");
    const char *module = installation_setting(&inquiry->installation, 0, "kernel_module");
    if (!library || !module || !is_driver_release(library->version) ||
        version_order(module) == version_order(library->version))
        return NULL;
    /* A forward-compatibility package is a newer library over an older module, on purpose. */
    bool is_meant = strstr(library->real_path, "/compat") &&
                    version_order(library->version) > version_order(module);
    bool said_so = call_returned(inquiry, cudaErrorSystemDriverMismatch) ||
                   call_returned(inquiry, cudaErrorCompatNotSupportedOnDevice);
    bool has_cards = inquiry->machine && inquiry->machine->devices.count;
    if (!said_so && (is_meant || has_cards || !(inquiry->call || inquiry->is_checkup)))
        return NULL;
    struct finding *finding = inquiry_finding(
        inquiry, "library-mismatch", said_so ? CERTAINTY_PROVEN : CERTAINTY_LIKELY,
        "The driver's library is %s, but its kernel module is %s.", library->version, module);
    finding_evidence(finding, "Loaded %s.", file_words(inquiry, library->path).characters);
    finding_add_choice(inquiry, finding, library->path);
    finding_fix(finding,
                "If the driver was just updated, reboot. Otherwise take %s off the search path, so "
                "that the library of driver %s is loaded.",
                folder_words(library->path).characters, module);
    return finding;
}

/* cuDNN has a runtime linked into it, which may be newer than the job's. */
static int64_t needed_cuda(const struct inquiry *inquiry, const struct installed_file **needer)
{
    int64_t cudnns = number_fact(inquiry->process, "cudnn_runtime_version");
    *needer = inquiry_loaded(inquiry, "libcudnn.so");
    if (cudnns && inquiry->call && inquiry->call->function->library == API_CUDNN)
        return cudnns;
    *needer = inquiry_loaded(inquiry, "libcudart.so");
    int64_t own = number_fact(inquiry->process, "runtime_version");
    int64_t by_name = *needer ? version_order((*needer)->version) / 1000 : 0;
    return own ? own : by_name / 1000 * 1000 + by_name % 1000 * 10;
}

struct finding *driver_too_old(struct inquiry *inquiry)
{
    const struct installed_file *needer;
    int64_t driver = number_fact(inquiry->machine, "driver_version");
    int64_t runtime = needed_cuda(inquiry, &needer);
    bool said_so = call_returned(inquiry, cudaErrorInsufficientDriver) ||
                   call_returned(inquiry, cudaErrorUnsupportedPtxVersion) ||
                   call_returned(inquiry, cudaErrorCallRequiresNewerDriver);
    bool may_be_why = inquiry->call
                          ? starts_a_library(inquiry->call) || library_broke(inquiry, API_CUDNN)
                          : inquiry->is_checkup;
    if (!said_so && !(may_be_why && driver_is_too_old(driver, runtime)))
        return NULL;
    struct finding *finding = inquiry_finding(
        inquiry, "driver-too-old",
        said_so && driver > 0 && driver < runtime ? CERTAINTY_PROVEN : CERTAINTY_LIKELY,
        "The driver is older than the CUDA that the job was built with.");
    if (driver > 0 && runtime > 0)
        finding_evidence(finding, "The driver supports CUDA %s, and the job's runtime is %s.",
                         cuda_version_phrase(driver).text, cuda_version_phrase(runtime).text);
    const struct installed_file *library = inquiry_loaded(inquiry, "libcuda.so");
    if (library)
        finding_evidence(finding, "The driver is %s.",
                         file_words(inquiry, library->path).characters);
    if (needer) {
        finding_evidence(finding, "The runtime came with %s.",
                         file_words(inquiry, needer->path).characters);
        finding_add_choice(inquiry, finding, needer->path);
    }
    const char *oldest = driver_is_too_old(driver, runtime) ? oldest_driver_for(runtime) : NULL;
    finding_fix(finding, "Update the driver%s%s%s, or use a build of the job for an older CUDA.",
                oldest ? " to " : "", oldest ? oldest : "", oldest ? " or later" : "");
    return finding;
}

static const char *cache_trouble(const struct inquiry *inquiry)
{
    static const char *const shared[] = {"nfs", "cifs", "smb2", "lustre", "gpfs", "ceph"};
    const char *free_bytes = inquiry_setting(inquiry, "jit_cache_free_bytes");
    if (strcmp(inquiry_setting(inquiry, "CUDA_CACHE_DISABLE"), "1") == 0)
        return NULL;
    if (strcmp(inquiry_setting(inquiry, "jit_cache_writable"), "0") == 0)
        return "cannot be written";
    if (free_bytes[0] && strtoull(free_bytes, NULL, 10) < FULL_BYTES)
        return "is on a full file system";
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        if (strcmp(inquiry_setting(inquiry, "jit_cache_file_system"), shared[i]) == 0)
            return "is on a network file system";
    }
    return NULL;
}

/* Many healthy jobs have such a cache, so it is never more than a suspect. */
struct finding *unusable_jit_cache(struct inquiry *inquiry)
{
    const char *trouble = cache_trouble(inquiry);
    const char *path = inquiry_setting(inquiry, "jit_cache");
    if (trouble && !inquiry->call && inquiry->is_checkup)
        report_note(inquiry->report, "The driver's JIT cache, %s, %s.", path, trouble);
    if (!trouble || !library_broke(inquiry, API_CUDNN) ||
        !strstr(call_status(inquiry->call).text, "INTERNAL_ERROR"))
        return NULL;
    struct finding *finding =
        inquiry_finding(inquiry, "jit-cache", CERTAINTY_POSSIBLE,
                        "The cache in which the driver keeps compiled PTX %s.", trouble);
    const char *system = inquiry_setting(inquiry, "jit_cache_file_system");
    finding_evidence(finding, "The cache is %s, on a file system of type %s.", path,
                     system[0] ? system : "unknown");
    int64_t driver = number_fact(inquiry->machine, "driver_version");
    int64_t runtime = number_fact(inquiry->process, "cudnn_runtime_version");
    if (driver > 0 && runtime > 0 && !driver_is_too_old(driver, runtime))
        finding_evidence(finding,
                         "Not the cause: the driver supports CUDA %s, enough for cuDNN's %s.",
                         cuda_version_phrase(driver).text, cuda_version_phrase(runtime).text);
    finding_fix(finding, "Set CUDA_CACHE_PATH to a folder on a local disk that the job can write, "
                         "or try CUDA_CACHE_DISABLE=1.");
    return finding;
}
