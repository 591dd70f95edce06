/* The files that come with repro.c. */
#include <inttypes.h>
#include <sys/stat.h>

#include "replayer/reproducer/program.h"
#include "schema/imported.h"
#include "schema/reduced.h"

extern const char reproducer_support[];

static struct text build_line(const struct program *program)
{
    struct text line = {0};
    bool uses_cublas = program->uses[API_CUBLAS] || program->uses[API_CUBLASLT];
    text_add(&line, "cc repro.c -o repro -I\"${CUDA_HOME:-/usr/local/cuda}/include\"");
    if (uses_cublas || program->uses[API_CUDNN])
        text_add(&line, " -L\"${CUDA_HOME:-/usr/local/cuda}/lib64\"");
    text_add(&line, "%s%s -ldl", program->uses[API_CUDNN] ? " -lcudnn" : "",
             uses_cublas ? " -lcublas -lcublasLt" : "");
    return line;
}

/* The caller's flags come first, so that their headers and libraries win. */
static void write_script(struct program *program)
{
    FILE *file = program_create_file(program, "build.sh");
    if (file) {
        fprintf(file, "#!/bin/sh\ncd \"$(dirname \"$0\")\" && cc \"$@\"%s\n",
                build_line(program).characters + strlen("cc"));
        fchmod(fileno(file), S_IRWXU | S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH);
    }
    program_close_file(program, file);
}

PRINTF_LIKE(3) static void write_line(FILE *file, const char *lead, const char *format, ...)
{
    FORMAT_INTO(text, format);
    write_prose(file, lead, text);
    fputc('\n', file);
    free(text);
}

static void write_failure(const struct program *program, FILE *file, const struct report *verdict)
{
    const struct replay *replay = program->device.replay;
    const struct finding *cause = program->cause;
    struct call noticer;
    fputs("\nWhat went wrong in the job\n", file);
    if (call_find(replay->trace, replay->process, replay->failure.noticed_by, &noticer))
        write_line(file, "  - ", "Call %" PRIu64 " (%s) returned %s.", noticer.number,
                   call_name(&noticer), call_status(&noticer).text);
    if (!cause) {
        write_line(file, "  - ",
                   report_verdict(verdict) == VERDICT_CLEAN ? "Nothing." : "No cause was found.");
        return;
    }
    write_line(file, "  - ", "%s: %s", cause->kind, cause->summary);
    ARRAY_EACH(evidence, &cause->evidence)
        write_line(file, "  - ", "%s", *evidence);
    if (program->has_cause)
        write_line(file, "  - ",
                   "In repro.c, call %" PRIu64 " is marked THE CAUSE. A fault that no call reports "
                   "shows under `compute-sanitizer ./repro`.",
                   cause->call);
}

static void write_environment(const struct replay *replay, FILE *file)
{
    static const struct {
        const char *fact, *words;
    } cuda_versions[] = {{"driver_version", "A driver for CUDA"},
                         {"runtime_version", "CUDA runtime"}};
    const char *imported = trace_imported(replay->trace);
    fputs("\nWhat the job ran on\n", file);
    if (replay->trace->emulated)
        write_line(file, "  - ", "culprit's emulator, not a GPU.");
    if (imported)
        write_line(file, "  - ", "The calls were imported from %s. The data is a seeded stand-in.",
                   imported);
    ARRAY_EACH(card, &replay->process->devices)
        write_line(file, "  - ", "Card %" PRId64 ": %s, sm_%" PRId64 ".", card->ordinal, card->name,
                   card->sm);
    for (size_t i = 0; i < COUNT_OF(cuda_versions); i++) {
        const char *value = trace_fact(replay->process, cuda_versions[i].fact);
        if (value)
            write_line(file, "  - ", "%s %s.", cuda_versions[i].words,
                       cuda_version_phrase(strtoll(value, NULL, 10)).text);
    }
    if (replay->process->cudnn_version)
        write_line(file, "  - ", "cuDNN %s. Build with the same major version.",
                   cudnn_version_phrase(replay->process->cudnn_version).text);
}

static void write_readme(struct program *program, const struct report *verdict)
{
    const struct replay *replay = program->device.replay;
    FILE *file = program_create_file(program, "README.txt");
    if (!file)
        return;
    fprintf(
        file,
        "repro.c makes a CUDA job's calls again, on %s. Build and run it with\n\n"
        "    %s\n    ./repro\n\n"
        "./build.sh runs that first line, with any flags that it is given. The program exits with "
        "1 when\n"
        "a call fails or gives another result than the job's, 2 when it cannot run, and else 0.\n",
        trace_imported(replay->trace)              ? "stand-in data"
        : trace_meta(replay->trace, STAND_INS_KEY) ? "stand-ins for its data"
                                                   : "the job's data",
        build_line(program).characters);
    write_failure(program, file, verdict);
    write_environment(replay, file);
    if (replay->report->unchecked.count)
        fputs("\nWhat is left out\n", file);
    ARRAY_EACH(text, &replay->report->unchecked)
        write_line(file, "  - ", "%s", *text);
    program_close_file(program, file);
}

void program_write_companions(struct program *program, const struct report *verdict)
{
    FILE *support = program_create_file(program, "support.h");
    if (support)
        fputs(reproducer_support, support);
    program_close_file(program, support);
    write_script(program);
    write_readme(program, verdict);
}
