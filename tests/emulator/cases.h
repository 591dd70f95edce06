/* A program of named cases: `PROGRAM CASE [ARGUMENT]` runs one. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(actual, expected)                                                                   \
    expect((long long)(actual), (long long)(expected), #actual, __LINE__)
#define OK(call) EXPECT(call, 0)

static inline void expect(long long actual, long long expected, const char *text, int line)
{
    if (actual != expected) {
        fprintf(stderr, "line %d: %s is %lld, not %lld\n", line, text, actual, expected);
        exit(1);
    }
}

static struct named_case {
    const char *name;
    void (*run)(void);
} cases[64];

static int case_count;
static const char *argument;

#define CASE(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void list_##name(void)                                     \
    {                                                                                              \
        struct named_case listed = {#name, name};                                                  \
        cases[case_count++] = listed;                                                              \
    }                                                                                              \
    static void name(void)

static inline int run_case(int count, char **words)
{
    argument = count > 2 ? words[2] : "";
    for (int at = 0; count > 1 && at < case_count; at++) {
        if (!strcmp(cases[at].name, words[1])) {
            cases[at].run();
            return 0;
        }
    }
    fputs("no such case\n", stderr);
    return 2;
}
