#include "recorder/probe/settings.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "recorder/rendezvous.h"
#include "recorder/session.h"

enum {
    DEFAULT_PATIENCE_MS = 5000
};

static struct settings current;
static atomic_bool is_read;

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static void read_settings(void)
{
    snprintf(current.session, sizeof current.session, "%s", variable(SESSION_VARIABLE));
    snprintf(current.cupti_path, sizeof current.cupti_path, "%s", variable(CUPTI_VARIABLE));
    snprintf(current.collector_program, sizeof current.collector_program, "%s",
             variable(STANDBY_VARIABLE));
    current.use_cupti = strcmp(variable(TAPS_VARIABLE), "interpose") != 0;
    current.interpose_cuda = strcmp(variable(TAPS_VARIABLE), "cupti") != 0;
    const char *without = variable(WITHOUT_VARIABLE);
    current.with_tensors = !strstr(without, "tensors");
    current.with_stacks = !strstr(without, "stacks");
    current.with_stderr = !strstr(without, "stderr");
    current.with_marks = !strstr(without, "marks");
    uint64_t patience = strtoul(variable(PATIENCE_VARIABLE), NULL, 10);
    current.patience_ns = (patience ? patience : DEFAULT_PATIENCE_MS) * 1000000;
    is_read = true;
}

/* Another library's constructor may call CUDA before this library's has run. */
const struct settings *settings(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!is_read)
        pthread_once(&once, read_settings);
    return &current;
}
