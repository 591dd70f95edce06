// What the jobs share. A job is run as `JOB CASE [faulty]`. It prints "ok" and exits 0, or exits 1
// after a call fails, or 3 after a wrong result.
#pragma once

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define CHECK(function, ...) check(function(__VA_ARGS__), #function)
#define EXPECT_EQUAL(actual, expected) expect_near(actual, expected, 0, __LINE__)
#define EXPECT_NEAR(actual, expected, tolerance) expect_near(actual, expected, tolerance, __LINE__)

// Every status type of NVIDIA's has 0 for success.
inline void check(int status, const char *function)
{
    if (status != 0) {
        fprintf(stderr, "%s failed: %d\n", function, status);
        exit(1);
    }
}

inline void expect_near(double actual, double expected, double tolerance, int line)
{
    if (!(fabs(actual - expected) <= tolerance * fmax(1, fabs(expected)))) {
        fprintf(stderr, "wrong result on line %d: %.17g, not %.17g\n", line, actual, expected);
        exit(3);
    }
}

template <typename T> std::vector<T> sequence(int count, T first = 0, T step = 1)
{
    std::vector<T> values(count);
    for (int i = 0; i < count; i++)
        values[i] = first + i * step;
    return values;
}

// Whether this run should have its case's fault. Without it, the case is the healthy twin.
inline bool faulty;

struct Case {
    const char *name;
    void (*run)();
};

template <size_t count> int run_case(int argc, char **argv, const Case (&cases)[count])
{
    faulty = argc > 2 && strcmp(argv[2], "faulty") == 0;
    for (const Case &each : cases) {
        if (argc > 1 && strcmp(argv[1], each.name) == 0) {
            each.run();
            puts("ok");
            return 0;
        }
    }
    fprintf(stderr, "usage: %s CASE [faulty]\n", argv[0]);
    for (const Case &each : cases)
        fprintf(stderr, "    %s\n", each.name);
    return 2;
}
