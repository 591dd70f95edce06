/* cuInit, and what the driver does when the process forks or exits. */
#include <dlfcn.h>
#include <stdlib.h>

#include "emulator/driver/calls.h"
#include "emulator/driver/devices.h"
#include "emulator/driver/queue.h"

static struct profile profile;
static CUresult readiness = CUDA_ERROR_NOT_INITIALIZED;
static bool started, forked;
static atomic_bool exiting;

static void read_profile(void)
{
    const char *text = getenv(PROFILE_VARIABLE);
    struct error error;
    if (profile_parse(text ? text : "", &profile, &error))
        return;
    emulator_say(PROFILE_VARIABLE ": %s", error.text);
    profile_parse("count=0", &profile, &error);
}

const struct profile *emulator_profile(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_profile);
    return &profile;
}

CUresult driver_readiness(void)
{
    return readiness;
}

bool emulator_process_is_exiting(void)
{
    return exiting;
}

static void load_injection(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    int (*initialize)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
    if (initialize)
        initialize();
    else
        emulator_say("CUDA_INJECTION64_PATH was ignored: %s", dlerror());
}

/* Other threads wait until it is done; the injected library itself may call cuInit again. */
static void inject_once(void)
{
    static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    static bool injected;
    pthread_mutex_unlock(&driver_lock);
    pthread_mutex_lock(&lock);
    const char *path = injected ? NULL : getenv("CUDA_INJECTION64_PATH");
    injected = true;
    if (path && *path)
        load_injection(path);
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&driver_lock);
}

/* As with the real driver, a child cannot use what its parent started. */
static void disown_after_fork(void)
{
    driver_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    readiness = CUDA_ERROR_NOT_INITIALIZED;
    forked = true;
}

/* Kernels that nobody waited for still print. */
static void run_queued_work_at_exit(void)
{
    exiting = true;
    /* The lock may be this thread's own, if a signal handler called exit. */
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    if (forked || pthread_mutex_timedlock(&driver_lock, &deadline))
        return;
    queue_drain_at_exit();
    pthread_mutex_unlock(&driver_lock);
}

CUresult emulate_cuInit(unsigned flags)
{
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (!started)
        inject_once();
    if (!started) {
        started = true;
        readiness = devices_discover();
        pthread_atfork(NULL, NULL, disown_after_fork);
        atexit(run_queued_work_at_exit);
    }
    return readiness;
}

CUresult emulate_cuDriverGetVersion(int *version)
{
    if (!version)
        return CUDA_ERROR_INVALID_VALUE;
    *version = emulator_profile()->cuda_version;
    return CUDA_SUCCESS;
}

CUresult emulate_cuProfilerStart(void)
{
    return context_current() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult emulate_cuProfilerStop(void)
{
    return emulate_cuProfilerStart();
}
