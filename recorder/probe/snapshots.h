/* --exact: waits for each launch, and saves the device's memory after it. */
#pragma once

#include "recorder/probe/capture.h"

void snapshots_on_enter(struct capture *capture);
void snapshots_on_exit(struct capture *capture);
void snapshots_forget_after_fork(void);
