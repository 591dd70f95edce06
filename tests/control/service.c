/*
 * A service that does what each line of its input says, and answers "done" or the failing status.
 * Its objects and its table of indices are made before the first line.
 */
#include <cuda.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "include/culprit.h"

enum {
    COUNT = 64,
    FILLER = 0x5ec2e7,
};

#define KERNEL(name, body)                                                                         \
    ".visible .entry " name "(.param .u64 out, .param .u64 in) {"                                  \
    " .reg .u64 o, i, w; .reg .u32 v; .reg .pred p;"                                               \
    " ld.param.u64 o, [out]; ld.param.u64 i, [in]; " body " ret; }\n"

static const char ptx[] =
    ".version 7.0\n.target sm_75\n.address_size 64\n" KERNEL("touch", "st.global.u32 [o], 1;")
        KERNEL("scatter", "ld.global.u32 v, [i]; mad.wide.u32 w, v, 4, o; st.global.u32 [w], v;")
            KERNEL("spin", "again: ld.volatile.global.u32 v, [i]; setp.eq.u32 p, v, 0;"
                           " @p bra again;");

static CUmodule module;
static CUstream stream;
static CUdeviceptr out, indices;
static volatile unsigned *flag;

static CUresult launch(const char *name, CUdeviceptr in)
{
    CUfunction kernel;
    cuModuleGetFunction(&kernel, module, name);
    return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&out, &in}, NULL);
}

static CUresult upload(unsigned value)
{
    unsigned values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = value;
    CUresult status = cuMemcpyHtoD(indices, values, sizeof values);
    return status ? status : cuCtxSynchronize();
}

/* Data that does not compress, to fill a budget quickly. */
static CUresult flood(long rounds)
{
    static unsigned noise[1 << 16];
    CUdeviceptr buffer;
    CUresult status = cuMemAlloc(&buffer, sizeof noise);
    for (long round = 0; !status && round < rounds; round++) {
        for (size_t i = 0; i < sizeof noise / sizeof *noise; i++)
            noise[i] = (unsigned)mrand48();
        status = cuMemcpyHtoD(buffer, noise, sizeof noise);
    }
    return status ? status : cuMemFree(buffer);
}

static CUresult ask_often(long times)
{
    int count;
    CUresult status = CUDA_SUCCESS;
    for (long i = 0; !status && i < times; i++)
        status = cuDeviceGetCount(&count);
    return status;
}

static CUresult poll_stream(void)
{
    CUresult status;
    while ((status = cuStreamQuery(stream)) == CUDA_ERROR_NOT_READY)
        usleep(1000);
    return status;
}

/* Holds its stream until the file is there. */
static void await_file(void *path)
{
    while (access(path, F_OK) != 0)
        usleep(1000);
}

static int obey(const char *verb, const char *rest)
{
#define ON(word, deed)                                                                             \
    if (strcmp(verb, word) == 0)                                                                   \
    return (int)(deed)
    ON("launch", launch(rest, indices));
    ON("spin", launch("spin", (CUdeviceptr)flag));
    ON("hold", cuLaunchHostFunc(stream, await_file, strdup(rest)));
    ON("upload", upload(*rest ? (unsigned)strtoul(rest, NULL, 10) : FILLER));
    ON("flood", flood(strtol(rest, NULL, 10)));
    ON("queries", ask_often(strtol(rest, NULL, 10)));
    ON("sync", cuStreamSynchronize(stream));
    ON("poll", poll_stream());
    ON("allocate", cuMemAlloc(&out, strtoul(rest, NULL, 10)));
    ON("free", cuMemFree(out));
    ON("mark", !culprit_mark(rest));
    ON("pause", !culprit_pause());
    ON("resume", !culprit_resume());
    ON("seal", !culprit_seal(rest));
    ON("childless", waitpid(-1, NULL, WNOHANG | __WALL) != -1 || errno != ECHILD);
    return -1;
}

int main(void)
{
    CUcontext context;
    char line[4096];
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
        cuModuleLoadData(&module, ptx) || cuStreamCreate(&stream, 0) ||
        cuMemAlloc(&out, COUNT * sizeof(unsigned)) ||
        cuMemAlloc(&indices, COUNT * sizeof(unsigned)) ||
        cuMemAllocHost((void **)&flag, sizeof *flag) || upload(3))
        return 1;
    *flag = 0;
    setlinebuf(stdout);
    printf("%d\n", (int)getpid());
    while (fgets(line, sizeof line, stdin)) {
        char *rest = line;
        line[strcspn(line, "\n")] = '\0';
        const char *verb = strsep(&rest, " ");
        if (strcmp(verb, "exit") == 0)
            return (int)strtol(rest, NULL, 10);
        int status = obey(verb, rest ? rest : "");
        printf(status ? "%d\n" : "done\n", status);
    }
    return 0;
}
