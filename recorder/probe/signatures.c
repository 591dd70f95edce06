#include "recorder/probe/signatures.h"

enum {
    MAX_CLASSES = (64 - SIGNATURE_FLAG_BITS) / WORD_CLASS_BITS,
};

_Atomic uint64_t signatures[MAX_SIGNATURES];

static enum word_class class_of(const struct api_argument *argument, unsigned position)
{
    if (argument->slot != position || argument->kind > KIND_HANDLE || argument->kind == KIND_REAL ||
        api_is_host_memory(argument))
        return WORD_NONE;
    if (argument->passed_width == sizeof(uint64_t))
        return WORD_WHOLE;
    if (argument->passed_width != sizeof(uint32_t))
        return WORD_NONE;
    return argument->kind == KIND_INT || argument->kind == KIND_ENUM ? WORD_SIGNED_HALF
                                                                     : WORD_UNSIGNED_HALF;
}

static bool is_brief(const struct api_function *function)
{
    for (unsigned i = 0; i < function->parameter_count; i++) {
        const struct api_argument *argument = &function->arguments[i];
        if (!argument->passed_width || argument->slot >= BRIEF_SLOTS - SPARE_SLOTS)
            return false;
    }
    return function->parameter_count && !(function->flags & API_BY_NAME);
}

static bool is_on_host(const struct api_function *function)
{
    const uint32_t special =
        API_DEVICE | API_WORK | API_SILENT | API_UNPACKED | API_REVISED | API_BY_NAME;
    return function->action == ACTION_LIBRARY && api_is_math(function->library) &&
           !(function->flags & special);
}

/* Of all that handles.h follows, such a call can change only an element type. */
static bool only_sets(const struct api_function *function)
{
    for (unsigned i = 1; i < function->parameter_count; i++) {
        enum api_role role = function->arguments[i].role;
        if (class_of(&function->arguments[i], i) != WORD_SIGNED_HALF || role == ROLE_POINTER_MODE ||
            role == ROLE_NAME)
            return false;
    }
    return function->library == API_CUDNN && function->role_positions[ROLE_HANDLE] == 0 &&
           class_of(function->arguments, 0) == WORD_WHOLE &&
           function->arguments[0].notes & NOTE_SETS &&
           !(function->flags & (API_FINALIZES | API_BINDS_STREAM | API_VALUE | API_VOID));
}

uint64_t signature_learn(const struct api_function *function)
{
    /* With more functions than that, two would share a place. */
    if (api_function_count > MAX_SIGNATURES)
        return SIGNATURE_KNOWN;
    uint64_t signature = SIGNATURE_KNOWN | (is_brief(function) ? SIGNATURE_BRIEF : 0);
    for (unsigned i = 0; i < function->parameter_count && i < MAX_CLASSES; i++) {
        uint64_t class = class_of(&function->arguments[i], i);
        if (class == WORD_NONE)
            break;
        signature |= class << (SIGNATURE_FLAG_BITS + i * WORD_CLASS_BITS);
    }
    signature |= is_on_host(function) ? SIGNATURE_ON_HOST : 0;
    if (signature & SIGNATURE_ON_HOST && signature & SIGNATURE_BRIEF && only_sets(function))
        signature |= SIGNATURE_SETTER;
    signatures[function - api_functions] = signature;
    return signature;
}
