/*
 * A lock for work of a few nanoseconds. A mutex would put the second thread to sleep, which costs
 * many calls' worth. A zeroed one is free. It leaves errno alone.
 *
 * Even an atomic exchange is dear here, so a thread that has long been the only taker becomes the
 * favourite, and takes the lock with plain stores. The next other thread pays for ending that.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    SPIN_LOCK_SEATS = 16
};

/* A seat stays with its thread, which may write to it just after it has lost favour. */
struct spin_seat {
    _Atomic pthread_t thread;
    atomic_bool is_inside;
};

struct spin_lock {
    _Atomic(struct spin_seat *) favourite;
    atomic_bool is_held;
    /* A run of collisions that came close together. Only a hint, so a lost update does no harm. */
    _Atomic uint32_t collisions;
    _Atomic uint64_t collided_ns;
    /* Under `is_held`. */
    pthread_t last_taker;
    uint32_t streak;
    struct spin_seat seats[SPIN_LOCK_SEATS];
};

/* Spins, and then sleeps: the holder may have lost its core, or be waiting for the collector. */
atomic_bool *spin_lock_take_in_line(struct spin_lock *lock, pthread_t self);

/* What pthread_self() gives, without a call into another library. */
static inline pthread_t spin_lock_self(void)
{
#if defined(__x86_64__)
    pthread_t self;
    __asm__("mov %%fs:0, %0" : "=r"(self));
    return self;
#else
    return pthread_self();
#endif
}

/* Gives the hold that spin_lock_release() takes. */
static inline atomic_bool *spin_lock_take(struct spin_lock *lock)
{
    pthread_t self = spin_lock_self();
    struct spin_seat *seat = atomic_load_explicit(&lock->favourite, memory_order_relaxed);
    if (__builtin_expect(seat && atomic_load_explicit(&seat->thread, memory_order_relaxed) == self,
                         true)) {
        atomic_store_explicit(&seat->is_inside, true, memory_order_relaxed);
        /* The processor's own fence is forced from outside, by the thread that ends the favour. */
        atomic_signal_fence(memory_order_seq_cst);
        if (__builtin_expect(atomic_load_explicit(&lock->favourite, memory_order_acquire) == seat,
                             true))
            return &seat->is_inside;
        atomic_store_explicit(&seat->is_inside, false, memory_order_release);
    }
    return spin_lock_take_in_line(lock, self);
}

static inline void spin_lock_release(atomic_bool *hold)
{
    atomic_store_explicit(hold, false, memory_order_release);
}
