#include "cli/patience.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/sizes.h"
#include "base/text.h"
#include "cli/commands.h"

enum {
    DEFAULT_COLUMNS = 80,
};

#define QUIET_SECONDS 0.5 /* a command that is done by then shows nothing on a terminal */
#define SECONDS_BETWEEN_LINES 2.0

static struct text describe(const struct progress *progress)
{
    struct text text = {0};
    text_add(&text, "culprit: [%.0f s] %s%s%s", progress->seconds,
             progress->task ? progress->task : "", progress->task ? ": " : "", progress->stage);
    if (progress->total)
        text_add(&text, ", %d%%", (int)(100 * (double)progress->done / (double)progress->total));
    return text;
}

/* One line, which is rewritten and in the end wiped. */
static void show_on_terminal(const struct progress *progress)
{
    static bool is_showing;
    struct winsize window = {0};
    if (progress ? progress->seconds < QUIET_SECONDS : !is_showing)
        return;
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    fprintf(stderr, "\r%.*s\033[K", (window.ws_col ? window.ws_col : DEFAULT_COLUMNS) - 1,
            progress ? describe(progress).characters : "");
    is_showing = progress;
}

/* A line for each task or else each stage, and more while it lasts. */
static void show_in_log(const struct progress *progress)
{
    static const char *last_name;
    static double last_seconds;
    if (!progress)
        return;
    const char *name = progress->task ? progress->task : progress->stage;
    if (name == last_name && progress->seconds < last_seconds + SECONDS_BETWEEN_LINES)
        return;
    last_name = name;
    last_seconds = progress->seconds;
    fprintf(stderr, "%s\n", describe(progress).characters);
}

static bool can_rewrite_lines(void)
{
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

void patience_defaults(struct replay_options *options)
{
    options->timeout_seconds = DEFAULT_TIMEOUT_SECONDS;
    options->view_progress = can_rewrite_lines() ? show_on_terminal : NULL;
}

bool patience_take(int option, struct replay_options *options)
{
    if (option == OPTION_PROGRESS && !can_rewrite_lines())
        options->view_progress = show_in_log;
    if (option != OPTION_TIMEOUT)
        return true;
    uint64_t seconds;
    if (whole_parse(optarg, 1, MAX_TIMEOUT_SECONDS, &seconds)) {
        options->timeout_seconds = (unsigned)seconds;
        return true;
    }
    usage_error("--timeout takes whole seconds from 1 to %d", MAX_TIMEOUT_SECONDS);
    return false;
}

bool take_target(const char *word, enum replay_target *target)
{
    static const char *const names[] = {
        [TARGET_AUTO] = "auto", [TARGET_GPU] = "gpu", [TARGET_CPU] = "cpu"};
    for (*target = 0; *target < COUNT_OF(names); ++*target) {
        if (strcmp(word, names[*target]) == 0)
            return true;
    }
    usage_error("--on takes auto, gpu or cpu, not %s", word);
    return false;
}
