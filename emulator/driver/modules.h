/*
 * A library is code that belongs to no context, and a kernel is a name in it. A module is a library
 * loaded into one context, and a function is a kernel there.
 */
#pragma once

#include "emulator/driver/code.h"
#include "emulator/driver/contexts.h"
#include "replayer/cpu/ptx/ptx.h"

struct library {
    struct code code;
    bool is_private; /* made by cuModuleLoad, and goes with its one module */
    ARRAY(struct module *) modules;
    ARRAY(struct kernel *) kernels;
};

struct kernel {
    struct library *library;
    char *name;
};

struct module {
    struct library *library;
    struct context *context;
    struct ptx_module *ptx;
    ARRAY(uint64_t) variables;
    ARRAY(struct function *) functions;
};

struct function {
    struct module *module;
    char *name;
    struct ptx_kernel *ptx;
    struct ptx_kernel_facts facts;
    native_kernel native;
    int attributes[CU_FUNC_ATTRIBUTE_MAX];
};

/* Loads the library into the context if this is its first use there. */
CUresult module_of_library(struct library *library, struct context *context,
                           struct module **module);
CUresult module_find_function(struct module *module, const char *name, struct function **function);
void modules_drop_all(struct context *context);

/* Takes a CUfunction or a CUkernel; the second is found in `context`. */
CUresult function_find(const void *handle, struct context *context, struct function **function);
void function_default_attributes(struct function *function);
