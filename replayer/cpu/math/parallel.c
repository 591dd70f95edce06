#include "replayer/cpu/math/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    MULTIPLICATIONS_PER_THREAD = 1 << 22,
    SPINS = 1 << 12,
    YIELDS = 1 << 11,
};

struct tasks {
    void (*work)(const void *context, struct tasks *tasks);
    const void *context;
    int64_t count;
    _Atomic int64_t next;
    cpu_set_t cores; /* the caller's */
};

static _Thread_local bool is_working;

bool tasks_take(struct tasks *tasks, int64_t *task)
{
    *task = atomic_fetch_add(&tasks->next, 1);
    return *task < tasks->count;
}

int parallel_width(double multiplications)
{
    double worthwhile = multiplications / MULTIPLICATIONS_PER_THREAD;
    if (is_working || worthwhile < 2)
        return 1;
    const char *setting = getenv("OMP_NUM_THREADS");
    long width = setting ? strtol(setting, NULL, 10) : 0;
    cpu_set_t cores;
    if (width < 1)
        width = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    width = width < PARALLEL_MAX_THREADS ? width : PARALLEL_MAX_THREADS;
    return (double)width < worthwhile ? (int)width : (int)worthwhile;
}

bool parallel_linger(int round)
{
    if (round >= SPINS)
        sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
    return round < SPINS + YIELDS;
}

static void take_part(struct tasks *tasks)
{
    bool was_working = is_working;
    is_working = true;
    tasks->work(tasks->context, tasks);
    is_working = was_working;
}

static void *help(void *tasks)
{
    take_part(tasks);
    return NULL;
}

static void *help_on_any_core(void *shared)
{
    struct tasks *tasks = shared;
    sched_setaffinity(0, sizeof tasks->cores, &tasks->cores);
    return help(tasks);
}

/* Left to itself, the system may queue a new thread behind its maker for milliseconds. */
static bool start_on_another_core(pthread_t *helper, struct tasks *tasks)
{
    cpu_set_t others = tasks->cores;
    int own = sched_getcpu();
    pthread_attr_t attributes;
    if (own < 0 || CPU_COUNT(&others) < 2 || pthread_attr_init(&attributes) != 0)
        return false;
    CPU_CLR((size_t)own, &others);
    bool has_started = pthread_attr_setaffinity_np(&attributes, sizeof others, &others) == 0 &&
                       pthread_create(helper, &attributes, help_on_any_core, tasks) == 0;
    pthread_attr_destroy(&attributes);
    return has_started;
}

/* In the emulator they live in the job, whose signals are not for them. Returns how many began. */
static int start_helpers(pthread_t *helpers, int wanted, struct tasks *tasks)
{
    sigset_t all;
    sigset_t before;
    int count = 0;
    sched_getaffinity(0, sizeof tasks->cores, &tasks->cores);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (count < wanted && (start_on_another_core(&helpers[count], tasks) ||
                              pthread_create(&helpers[count], NULL, help, tasks) == 0))
        count++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return count;
}

static void join(pthread_t helper)
{
    for (int round = 0; parallel_linger(round); round++) {
        if (pthread_tryjoin_np(helper, NULL) == 0)
            return;
    }
    pthread_join(helper, NULL);
}

void parallel_run(void (*work)(const void *context, struct tasks *tasks), const void *context,
                  int64_t count, double multiplications)
{
    struct tasks tasks = {work, context, .count = count};
    pthread_t helpers[PARALLEL_MAX_THREADS];
    int width = parallel_width(multiplications);
    width = count < width ? (int)count : width;
    int started = width > 1 ? start_helpers(helpers, width - 1, &tasks) : 0;
    take_part(&tasks);
    while (started--)
        join(helpers[started]);
}
