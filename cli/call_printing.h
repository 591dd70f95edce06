/* One call, for people and for scripts. */
#pragma once

#include "cli/call_listing.h"

/* Whether the call has a value for it. A function with no row has only its name as one. */
bool is_shown(const struct call *call, const struct trace_argument *argument);

/* How many calls it is nested in, up to a limit. */
unsigned depth_of(const struct call *call);

void print_call(const struct listed_call *listed);
void print_call_with_stack(const struct listed_call *listed);
void json_call(const struct listed_call *listed);
