/* Notes the versions and the cards that the job meets, each once. */
#pragma once

#include "recorder/probe/capture.h"

void facts_on_exit(const struct capture *capture);
void facts_forget_after_fork(void);
