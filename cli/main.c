#include <errno.h>
#include <stdarg.h>

#include "base/prefix.h"
#include "cli/commands.h"
#include "cli/memory_cap.h"
#include "cli/terminal.h"
#include "recorder/rendezvous.h"
#include "replayer/gpu/child.h"
#include "schema/image/lender.h"

static const struct command *const commands[] = {
    &record_command,   &attach_command, &env_command,    &seal_command,   &explain_command,
    &replay_command,   &show_command,   &diff_command,   &import_command, &doctor_command,
    &minimize_command, &redact_command, &export_command, &bisect_command, &selftest_command,
};

static const struct command *running;

static void print_complaint(const char *format, va_list arguments)
{
    char *text = must_vformat(format, arguments);
    print_safely(stderr, "culprit: %s", text);
    fputc('\n', stderr);
    free(text);
}

int complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_complaint(format, arguments);
    va_end(arguments);
    return EXIT_UNUSABLE;
}

int usage_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_complaint(format, arguments);
    va_end(arguments);
    if (running)
        fprintf(stderr, "Usage: culprit %s %s\n", running->name, running->usage);
    fprintf(stderr, "Run `culprit %s%s--help` for more.\n", running ? running->name : "",
            running ? " " : "");
    return EXIT_UNUSABLE;
}

int next_option(int count, char **words, const char *short_options, const struct option *options)
{
    char *specification = must_format("%.1s:%s", short_options[0] == '+' ? "+" : "",
                                      short_options + (short_options[0] == '+'));
    int first_unread = optind;
    opterr = 0;
    int option = getopt_long(count, words, specification, options, NULL);
    free(specification);
    if (option != '?' && option != ':')
        return option;
    if (option == ':')
        exit(usage_error("%s needs a value", words[optind - 1]));
    if (optopt == 'h' || strcmp(words[optind - 1], "--help") == 0) {
        printf("Usage: culprit %s %s\n\n%s.\n\n%s", running->name, running->usage, running->purpose,
               running->help);
        exit(EXIT_CLEAN);
    }
    /* Inside a word of several letters, getopt has not moved past it. */
    if (optopt && (optind == first_unread || !has_prefix(words[optind - 1], "--")))
        exit(usage_error("%s has no option -%c", running->name, optopt));
    exit(usage_error("%s has no option %s", running->name, words[optind - 1]));
}

static void warn_of_damage(const char *cause)
{
    complain("%s; going on without that part", cause);
}

struct trace *open_trace(const char *path, unsigned how)
{
    struct error error;
    if (!memory_cap_start())
        return NULL;
    struct trace *trace = trace_open(path, &error);
    if (trace && how & OPEN_DESPITE_DAMAGE)
        *trace->damage = (struct damage){.is_tolerated = true, .on_cause = warn_of_damage};
    if (trace && (!(how & OPEN_CALLS) || trace_load_calls(trace, &error)))
        return trace;
    if (trace)
        trace_close(trace);
    complain("%s", error.text);
    return NULL;
}

struct trace *open_named_trace(int count, char **words, unsigned how)
{
    if (count - optind == 1)
        return open_trace(words[optind], how);
    usage_error("%s takes one trace", running->name);
    return NULL;
}

bool offer_ptx(const char *path)
{
    struct error error;
    struct lender *lender = lender_open(path, &error);
    if (!lender) {
        complain("--ptx-from: %s", error.text);
        return false;
    }
    lender_close(lender);
    char *absolute = realpath(path, NULL);
    setenv(LENDER_VARIABLE, absolute ? absolute : path, 1);
    free(absolute);
    return true;
}

static int print_overview(void)
{
    puts("Usage: culprit COMMAND [ARGUMENTS]\n\n"
         "Records a CUDA job, replays it, and names the call that broke it.\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %-9s%s\n", commands[i]->name, commands[i]->purpose);
    puts("\nStart with:\n  culprit record -- ./your-job\n  culprit explain job.culprit\n\n"
         "`culprit COMMAND --help` describes a command.");
    return EXIT_CLEAN;
}

static int dispatch(int count, char **words)
{
    if (count < 2)
        return usage_error("name a command, such as record or explain");
    const char *word = words[1];
    if (strcmp(word, CHILD_ARGUMENT) == 0)
        return child_main();
    if (count == 3 && strcmp(word, STANDBY_ARGUMENT) == 0)
        return standby_collector_main(words[2]);
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0)
        return print_overview();
    if (strcmp(word, "--version") == 0) {
        puts("culprit " CULPRIT_VERSION);
        return EXIT_CLEAN;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(word, commands[i]->name) == 0) {
            running = commands[i];
            return running->run(count - 1, words + 1);
        }
    }
    return usage_error("this version has no command %s", word);
}

int main(int count, char **words)
{
    int code = dispatch(count, words);
    if (fflush(stdout) != 0 || ferror(stdout))
        return complain("cannot write the output: %s", strerror(errno));
    return code;
}
