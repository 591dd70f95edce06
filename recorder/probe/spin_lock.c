#include "recorder/probe/spin_lock.h"

#include <errno.h>
#include <linux/membarrier.h>

#include "recorder/session.h"

enum {
    SPINS = 200,
    FIRST_SLEEP_NS = 20000,
    LONGEST_SLEEP_NS = 1000000,
    CLOSE_NS = 10000,
    MOST_COLLISIONS = 6,
    TURN_NS = 1000000,
    FAVOURED_STREAK = 512, /* about what it takes to earn the cost of ending the favour */
};

static atomic_bool can_fence_others;

static bool membarrier(int command)
{
    int saved_errno = errno;
    bool worked = syscall(SYS_membarrier, command, 0, 0) == 0;
    errno = saved_errno;
    return worked;
}

/* Once the process has other threads, this would take milliseconds. */
__attribute__((constructor)) static void prepare_to_fence_others(void)
{
    can_fence_others = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
}

/* By number, so that the thread cannot be cancelled here. */
static void nap(long nanoseconds)
{
    int saved_errno = errno;
    syscall(SYS_nanosleep, &(struct timespec){0, nanoseconds}, NULL);
    errno = saved_errno;
}

static bool keeps_colliding(struct spin_lock *lock)
{
    uint64_t now_ns = monotonic_ns();
    uint64_t last_ns = atomic_load_explicit(&lock->collided_ns, memory_order_relaxed);
    uint32_t run = atomic_load_explicit(&lock->collisions, memory_order_relaxed);
    run = now_ns - last_ns < CLOSE_NS ? run + 1 : 0;
    atomic_store_explicit(&lock->collided_ns, now_ns, memory_order_relaxed);
    atomic_store_explicit(&lock->collisions, run % MOST_COLLISIONS, memory_order_relaxed);
    return run == MOST_COLLISIONS;
}

static void await_release(const atomic_bool *hold)
{
    long sleep_ns = FIRST_SLEEP_NS;
    for (unsigned spins = 1; atomic_load_explicit(hold, memory_order_acquire); spins++) {
        relax();
        if (spins % SPINS)
            continue;
        nap(sleep_ns);
        if (sleep_ns < LONGEST_SLEEP_NS)
            sleep_ns *= 2;
    }
}

/* After the fence, either the favourite sees that it is none, or this thread sees it inside. */
static void end_favour(struct spin_lock *lock, struct spin_seat *seat)
{
    lock->favourite = NULL;
    if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
        /* The job has since forbidden that call. No processor holds a store back for this long. */
        can_fence_others = false;
        for (uint64_t began_ns = monotonic_ns(); monotonic_ns() - began_ns < LONGEST_SLEEP_NS;)
            nap(LONGEST_SLEEP_NS);
    }
    await_release(&seat->is_inside);
}

static void favour(struct spin_lock *lock, pthread_t self)
{
    for (struct spin_seat *seat = lock->seats; seat < lock->seats + SPIN_LOCK_SEATS; seat++) {
        if (!seat->thread || seat->thread == self) {
            seat->thread = self;
            lock->favourite = seat;
            return;
        }
    }
}

atomic_bool *spin_lock_take_in_line(struct spin_lock *lock, pthread_t self)
{
    if (atomic_exchange_explicit(&lock->is_held, true, memory_order_acquire)) {
        /* Threads that do little else are quicker in turns than passing cache lines around. */
        if (keeps_colliding(lock))
            nap(TURN_NS);
        do
            await_release(&lock->is_held);
        while (atomic_exchange_explicit(&lock->is_held, true, memory_order_acquire));
    }
    struct spin_seat *favourite = atomic_load_explicit(&lock->favourite, memory_order_relaxed);
    if (favourite)
        end_favour(lock, favourite);
    lock->streak = lock->last_taker == self ? lock->streak + 1 : 0;
    lock->last_taker = self;
    if (lock->streak == FAVOURED_STREAK && can_fence_others)
        favour(lock, self);
    return &lock->is_held;
}
