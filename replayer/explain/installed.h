/* The rules about what is installed: libraries, the driver, and code for the card. */
#pragma once

#include "replayer/device.h"

/* These give a finding when the installation is why the call failed; else NULL. */
struct finding *explain_by_cudnn_parts(const struct replay *replay, const struct call *call);
struct finding *explain_by_driver(const struct replay *replay, const struct call *call);
struct finding *explain_by_libraries(const struct replay *replay, const struct call *call);

/* For what no call shows, such as a death at import. It comes after the replay. */
void explain_installation(const struct trace *trace, struct report *report);

/* For `doctor`: only these rules, with no replay, and what would fail counts too. */
void check_installation(const struct trace *trace, struct report *report);
