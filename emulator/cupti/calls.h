/* CUPTI's callback API. The driver delivers the callbacks; this library chooses which. */
#pragma once

#include "emulator/core.h"
#include "emulator/cupti_handlers.h"

/* For and from the generated entry points. */
CUptiResult cupti_lacks(const char *name);
extern const struct constant driver_callback_names[], runtime_callback_names[];
