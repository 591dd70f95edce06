/* The tap that CUPTI feeds. It starts when the driver calls InitializeInjection. */
#pragma once

#include "recorder/probe/capture.h"

bool cupti_tap_is_live(void);

/* Without CUPTI, calls through a pointer from cuGetProcAddress need a stub to be seen. */
void cupti_tap_cover_entry_point(struct capture *capture);
