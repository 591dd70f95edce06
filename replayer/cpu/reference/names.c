#include "replayer/cpu/reference/names.h"

#include <string.h>

#include "schema/api/api.h"

const char *enum_value_find(const char *type, int value)
{
    for (unsigned i = 0; i < api_constant_count; i++) {
        if (api_constants[i].value == value && strcmp(api_constants[i].type, type) == 0)
            return api_constants[i].name;
    }
    return NULL;
}

const char *enum_value_name(const char *type, int value)
{
    const char *name = enum_value_find(type, value);
    return name ? name : "an unknown value";
}
