/* Prints one call, going by the trace's own description of it. */
#pragma once

#include "schema/call.h"

void print_call(const struct call *call);
void json_call(const struct call *call);
