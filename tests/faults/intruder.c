/*
 * One thread takes the lock without pause, and another each time that the first has become the
 * favourite. Prints how many of their additions were lost. Usage: intruder INTRUSIONS
 */
#include <stdio.h>
#include <stdlib.h>

#include "recorder/probe/spin_lock.h"

enum {
    MOST_LOOKS = 100000 /* the other thread may have no core just now */
};

static struct spin_lock lock;
static volatile uint64_t sum;
static atomic_bool must_stop;

static void add_one(void)
{
    atomic_bool *hold = spin_lock_take(&lock);
    sum = sum + 1;
    spin_lock_release(hold);
}

static void *keep_adding(void *count)
{
    for (; !must_stop; ++*(uint64_t *)count)
        add_one();
    return NULL;
}

int main(int count, char **words)
{
    uint64_t intrusions = count > 1 ? strtoull(words[1], NULL, 10) : 0;
    uint64_t others = 0;
    pthread_t thread;
    if (pthread_create(&thread, NULL, keep_adding, &others) != 0)
        return 1;
    for (uint64_t i = 0; i < intrusions; i++) {
        for (unsigned looks = 0; !lock.favourite && looks < MOST_LOOKS; looks++)
            continue;
        add_one();
    }
    must_stop = true;
    pthread_join(thread, NULL);
    printf("%llu\n", (unsigned long long)(intrusions + others - sum));
}
