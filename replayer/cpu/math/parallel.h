/* Shares independent tasks among threads that last only as long as the work, so a fork is safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    PARALLEL_MAX_THREADS = 16,
};

struct tasks;

/* How many threads that much work would get. */
int parallel_width(double multiplications);

/* False once none is left. */
bool tasks_take(struct tasks *tasks, int64_t *task);

/*
 * One round of a wait for another thread, counted from 0. False after about a millisecond, when
 * it is time to sleep. Being woken can take as long, and may move a thread to a busy core.
 */
bool parallel_linger(int round);

/*
 * Calls `work` once in each thread, this one included. There is one for each usable core, or
 * OMP_NUM_THREADS; fewer for few multiplications; and no further one from inside `work`.
 */
void parallel_run(void (*work)(const void *context, struct tasks *tasks), const void *context,
                  int64_t count, double multiplications);
