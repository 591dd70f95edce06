/*
 * Saves memory around launches: the pinned and managed memory that the host may have written
 * before one and, under --exact, the device's memory after it.
 */
#pragma once

#include "recorder/probe/capture.h"

void snapshots_on_enter(struct capture *capture);
void snapshots_on_exit(struct capture *capture);
void snapshots_forget_after_fork(void);
