/* Finding kernels and functions, and what can be asked of them and set on them. */
#include "emulator/driver/calls.h"
#include "emulator/driver/handles.h"
#include "emulator/driver/modules.h"

enum {
    NOMINAL_REGISTERS = 32, /* PTX does not say how many the machine code uses */
};

CUresult function_find(const void *handle, struct context *context, struct function **function)
{
    *function = handle_find(HANDLE_FUNCTION, handle);
    if (*function)
        return CUDA_SUCCESS;
    const struct kernel *kernel = handle_find(HANDLE_KERNEL, handle);
    struct module *module;
    if (!kernel)
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(module_of_library(kernel->library, context, &module));
    return module_find_function(module, kernel->name, function);
}

/* The cuFunc calls do not take a CUkernel in place of a CUfunction, though launches do. */
static CUresult find_function_only(const void *output, CUfunction handle,
                                   struct function **function)
{
    *function = handle_find(HANDLE_FUNCTION, handle);
    if (!*function)
        return CUDA_ERROR_INVALID_HANDLE;
    return output ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

const char *emulator_kernel_name(const void *handle)
{
    pthread_mutex_lock(&driver_lock);
    const struct function *function = handle_find(HANDLE_FUNCTION, handle);
    const struct kernel *kernel = handle_find(HANDLE_KERNEL, handle);
    const char *name = kernel ? kernel->name : NULL;
    if (function)
        name = function->name;
    pthread_mutex_unlock(&driver_lock);
    return name;
}

void emulator_make_native(CUfunction handle, native_kernel body)
{
    pthread_mutex_lock(&driver_lock);
    struct function *function = handle_find(HANDLE_FUNCTION, handle);
    if (function)
        function->native = body;
    pthread_mutex_unlock(&driver_lock);
}

CUresult emulate_cuModuleGetFunction(CUfunction *handle, CUmodule module_handle, const char *name)
{
    struct module *module = handle_find(HANDLE_MODULE, module_handle);
    struct function *function;
    if (!handle || !name || !module)
        return module ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_HANDLE;
    TRY(module_find_function(module, name, &function));
    *handle = (CUfunction)function;
    return CUDA_SUCCESS;
}

/* Looks at the text, since there may be no context yet to load the library into. */
static bool has_entry(const struct code *code, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = code->ptx; (at = strstr(at, ".entry"));) {
        at += strlen(".entry");
        at += strspn(at, " \t\r\n");
        if (!strncmp(at, name, length) && strchr(" \t\r\n({", at[length]))
            return true;
    }
    return false;
}

CUresult emulate_cuLibraryGetKernel(CUkernel *handle, CUlibrary library_handle, const char *name)
{
    struct library *library = handle_find(HANDLE_LIBRARY, library_handle);
    if (!handle || !name || !library)
        return library ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_HANDLE;
    TRY(library->code.usable);
    ARRAY_EACH(each, &library->kernels) {
        if (!strcmp((*each)->name, name)) {
            *handle = (CUkernel)*each;
            return CUDA_SUCCESS;
        }
    }
    if (!has_entry(&library->code, name))
        return code_lacks_kernel(&library->code, name);
    struct kernel *kernel = must_alloc(1, sizeof *kernel);
    *kernel = (struct kernel){library, must_copy(name, strlen(name))};
    ARRAY_PUSH(&library->kernels, kernel);
    handle_add(HANDLE_KERNEL, kernel);
    *handle = (CUkernel)kernel;
    return CUDA_SUCCESS;
}

CUresult emulate_cuKernelGetFunction(CUfunction *handle, CUkernel kernel)
{
    struct function *function;
    if (!handle)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(function_find(kernel, context_current(), &function));
    *handle = (CUfunction)function;
    return CUDA_SUCCESS;
}

void function_default_attributes(struct function *function)
{
    int *attributes = function->attributes;
    int static_bytes = (int)function->facts.static_shared_bytes;
    attributes[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = (int)function->facts.max_threads;
    attributes[CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = static_bytes;
    attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] =
        static_bytes < DEFAULT_SHARED_BYTES ? DEFAULT_SHARED_BYTES - static_bytes : 0;
    attributes[CU_FUNC_ATTRIBUTE_NUM_REGS] = NOMINAL_REGISTERS;
    attributes[CU_FUNC_ATTRIBUTE_PTX_VERSION] = (int)function->module->library->code.ptx_sm;
    attributes[CU_FUNC_ATTRIBUTE_BINARY_VERSION] = (int)emulator_profile()->sm;
    attributes[CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT] = -1;
}

CUresult emulate_cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction handle)
{
    struct function *function;
    TRY(find_function_only(value, handle, &function));
    if ((unsigned)attribute >= CU_FUNC_ATTRIBUTE_MAX)
        return CUDA_ERROR_INVALID_VALUE;
    *value = function->attributes[attribute];
    return CUDA_SUCCESS;
}

static bool may_set(const struct function *function, CUfunction_attribute attribute, int value)
{
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return value >= 0 && (uint64_t)value + function->facts.static_shared_bytes <=
                                 emulator_profile()->shared_bytes_per_block;
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)
        return value >= -1 && value <= 100;
    return attribute > CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET &&
           attribute < CU_FUNC_ATTRIBUTE_MAX;
}

CUresult emulate_cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value)
{
    struct function *function;
    TRY(find_function_only(handle, handle, &function));
    if (!may_set(function, attribute, value))
        return CUDA_ERROR_INVALID_VALUE;
    function->attributes[attribute] = value;
    return CUDA_SUCCESS;
}

CUresult emulate_cuFuncSetCacheConfig(CUfunction handle, CUfunc_cache config)
{
    struct function *function;
    TRY(find_function_only(handle, handle, &function));
    return (unsigned)config > CU_FUNC_CACHE_PREFER_EQUAL ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

static CUresult find_on_device(CUkernel kernel, CUdevice ordinal, CUfunction *handle)
{
    struct device *device;
    struct function *function;
    TRY(device_find(ordinal, &device));
    struct context *current = context_current();
    TRY(function_find(kernel, current->device == device ? current : device->primary, &function));
    *handle = (CUfunction)function;
    return CUDA_SUCCESS;
}

CUresult emulate_cuKernelGetAttribute(int *value, CUfunction_attribute attribute, CUkernel kernel,
                                      CUdevice device)
{
    CUfunction function;
    TRY(find_on_device(kernel, device, &function));
    return emulate_cuFuncGetAttribute(value, attribute, function);
}

CUresult emulate_cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel,
                                      CUdevice device)
{
    CUfunction function;
    TRY(find_on_device(kernel, device, &function));
    return emulate_cuFuncSetAttribute(function, attribute, value);
}

CUresult emulate_cuFuncGetName(const char **name, CUfunction handle)
{
    struct function *function;
    TRY(find_function_only(name, handle, &function));
    *name = function->name;
    return CUDA_SUCCESS;
}

CUresult emulate_cuKernelGetName(const char **name, CUkernel handle)
{
    const struct kernel *kernel = handle_find(HANDLE_KERNEL, handle);
    if (!name || !kernel)
        return CUDA_ERROR_INVALID_VALUE;
    *name = kernel->name;
    return CUDA_SUCCESS;
}

CUresult emulate_cuFuncGetModule(CUmodule *module, CUfunction handle)
{
    struct function *function;
    TRY(find_function_only(module, handle, &function));
    *module = (CUmodule)function->module;
    return CUDA_SUCCESS;
}

CUresult emulate_cuFuncGetParamInfo(CUfunction handle, size_t index, size_t *offset, size_t *size)
{
    struct function *function;
    TRY(find_function_only(offset, handle, &function));
    if (index >= function->facts.layout.count)
        return CUDA_ERROR_INVALID_VALUE;
    *offset = function->facts.layout.parameters[index].offset;
    if (size)
        *size = function->facts.layout.parameters[index].size;
    return CUDA_SUCCESS;
}

CUresult emulate_cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t *offset, size_t *size)
{
    CUfunction function;
    TRY(emulate_cuKernelGetFunction(&function, kernel));
    return emulate_cuFuncGetParamInfo(function, index, offset, size);
}
