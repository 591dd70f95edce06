/* Injected, it prints CUPTI's callbacks as they nest. Preloaded, it prints what it wraps. */
#include <cupti.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int depth;

/* Reads the arguments through NVIDIA's own structs. */
static void print_arguments(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                            const void *parameters)
{
    bool is_driver = domain == CUPTI_CB_DOMAIN_DRIVER_API;
    if (!parameters) {
        printf(" (no parameters)");
    } else if (!is_driver && id == CUPTI_RUNTIME_TRACE_CBID_cudaMalloc_v3020) {
        printf(" size=%zu", ((const cudaMalloc_v3020_params *)parameters)->size);
    } else if (is_driver && id == CUPTI_DRIVER_TRACE_CBID_cuLibraryLoadData) {
        printf(" magic=%x", *(const int *)((const cuLibraryLoadData_params *)parameters)->code);
    } else if (is_driver && id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel) {
        printf(" threads=%u", ((const cuLaunchKernel_params *)parameters)->blockDimX);
    }
}

static void on_call(void *userdata, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                    const void *details)
{
    const CUpti_CallbackData *call = details;
    const char *name;
    if (userdata != &depth || cuptiGetCallbackName(domain, id, &name) ||
        strcmp(name, call->functionName) != 0)
        abort();
    if (call->callbackSite == CUPTI_API_ENTER) {
        printf("%*s%s", 2 * depth, "", name);
        if (call->symbolName)
            printf(" %s", call->symbolName);
        print_arguments(domain, id, call->functionParams);
        puts("");
        *call->correlationData = (uint64_t)depth++;
        return;
    }
    if (*call->correlationData != (uint64_t)--depth)
        abort();
    if (call->functionParams && *(const int *)call->functionReturnValue)
        printf("%*s%s failed: %d\n", 2 * depth, "", name, *(const int *)call->functionReturnValue);
}

int InitializeInjection(void)
{
    CUpti_SubscriberHandle subscriber;
    return !cuptiSubscribe(&subscriber, on_call, &depth) &&
           !cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API) &&
           !cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    puts("wrapped cuMemAlloc");
    return ((__typeof__(&cuMemAlloc))dlsym(RTLD_NEXT, "cuMemAlloc_v2"))(address, size);
}

cudaError_t cudaMalloc(void **pointer, size_t size)
{
    puts("wrapped cudaMalloc");
    return ((__typeof__(&cudaMalloc))dlsym(RTLD_NEXT, "cudaMalloc"))(pointer, size);
}
