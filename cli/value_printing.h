/* A call's arguments, each as what its kind makes it: a name, a number, an address or a list. */
#pragma once

#include "schema/call.h"

/* An argument's value as text, which is JSON as it stands if `is_literal`. */
struct rendering {
    char *text; /* for the caller to free */
    bool is_literal;
};

/* For people, long values are cut and names are not quoted. */
struct rendering render_argument(const struct call *call, const struct trace_argument *argument,
                                 bool as_json);
