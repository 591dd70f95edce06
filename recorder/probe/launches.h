/* Records a launch in one form whichever call made it: kernel, shape and packed parameters. */
#pragma once

#include "recorder/probe/capture.h"

void launches_on_enter(struct capture *capture);

/* The stream in a launch's configuration struct, or 0. */
uint64_t launches_configured_stream(const struct capture *capture);
