/* A cuDNN 8 of a few functions, which goes wrong as the variable OTHER_CUDNN says. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BAD_PARAM_BEFORE_9 = 3
};

static int is(const char *behaviour)
{
    const char *chosen = getenv("OTHER_CUDNN");
    return chosen && strcmp(chosen, behaviour) == 0;
}

size_t cudnnGetVersion(void)
{
    return 8907;
}

int cudnnCreateTensorDescriptor(void **descriptor)
{
    static char object;
    *descriptor = &object;
    return 0;
}

int cudnnSetTensor4dDescriptor(void *descriptor, int format, int type, int n)
{
    (void)descriptor, (void)format, (void)type;
    return n < 1 && !is("lenient") ? BAD_PARAM_BEFORE_9 : 0;
}

int cudnnSetTensorNdDescriptor(void)
{
    if (is("crash"))
        raise(SIGABRT);
    if (is("hang"))
        pause();
    return is("strict") ? BAD_PARAM_BEFORE_9 : 0;
}

int cudnnGetTensorSizeInBytes(void *descriptor, size_t *size)
{
    (void)descriptor;
    *size = is("miscount") ? 0 : 32000;
    return 0;
}
