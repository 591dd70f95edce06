/*
 * The probe's entry points. Each function has a row of stubs: one for each symbol version that a
 * program may be linked to, and some to hand out from dlsym. So each stub stands for one copy of
 * one library. A stub only puts its own number in a float register that no CUDA call uses.
 *
 * No export is a default version. The loader binds linked references to them, but dlsym does not
 * see them, so a job that looks for CUDA finds it only if it is really there.
 */
#pragma once

#include <stdatomic.h>

#include "schema/api/api.h"

#define STUB_BYTES 16
#define FIRST_STUB_OF_PARTS 4 /* cuDNN's; see parts.h */
#define STUBS_BY_LINKING 6
#define STUBS_PER_FUNCTION 8

#if defined(__x86_64__)
#define STUB_CODE "endbr64\n movl $((0b - probe_stubs) / 16), %r11d\n jmp 1f\n"
#define STUB_TAIL                                                                                  \
    "1: leaq stub_is_setter(%rip), %r10\n cmpb $0, (%r10, %r11)\n jne 2f\n"                        \
    " movq %r11, %xmm7\n jmp probe_enter_stub\n"                                                   \
    "2: movq %r11, %xmm0\n jmp probe_enter_setter\n"
#elif defined(__aarch64__)
#define STUB_CODE "hint 34\n movz x16, #((0b - probe_stubs) / 16)\n b 1f\n"
#define STUB_TAIL "1: fmov d7, x16\n b probe_enter_stub\n"
#else
#error "the probe has stubs for x86-64 and AArch64 only"
#endif

#define DEFINE_STUBS(functions)                                                                    \
    _Atomic(void *) stub_targets[(functions)*STUBS_PER_FUNCTION];                                  \
    atomic_bool stub_is_setter[(functions)*STUBS_PER_FUNCTION];                                    \
    __asm__(".text\n .balign 16\n .globl probe_stubs\n .hidden probe_stubs\n probe_stubs:\n"       \
            ".rept " #functions " * 8\n 0:\n" STUB_CODE ".org 0b + 16\n .endr\n" STUB_TAIL)

#define EXPORT_STUB(symbol, version, function, index, alias)                                       \
    __asm__(".set stub_" #symbol #index #alias ", probe_stubs + 16 * (8 * " #function " + " #index \
            ")\n"                                                                                  \
            ".globl stub_" #symbol #index #alias "\n .type stub_" #symbol #index #alias            \
            ", %function\n"                                                                        \
            ".symver stub_" #symbol #index #alias ", " #symbol "@" version)

_Static_assert(STUB_BYTES == 16 && STUBS_PER_FUNCTION == 8, "the assembly has these as digits");

extern const char probe_stubs[];

/* The real function behind each stub; NULL until it is first needed. */
extern _Atomic(void *) stub_targets[];

/* On x86-64 these lead to setters.h, with their number in the first float register. */
extern atomic_bool stub_is_setter[];

/* By library and stub; NULL for references without a version. */
extern const char *const stub_versions[][STUBS_BY_LINKING];

/* The function behind each CUPTI callback id; -1 for one that is never recorded. */
struct callback_table {
    const int16_t *functions;
    unsigned count;
};

extern const struct callback_table runtime_callbacks, driver_callbacks;
