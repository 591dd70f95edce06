/* What `record` and `attach` say when a trace is finished. */
#pragma once

#include "recorder/collector/collector.h"

/* Says on standard error what was recorded, and what to do next. */
void announce_trace(const char *path, bool is_emulated, const struct collector_summary *summary,
                    bool job_failed);
