/*
 * Rules that look behind a finding. The first pass says how a call went wrong; these say why, when
 * the cause lies in another card, thread or process, in the hardware or in the library.
 */
#pragma once

#include "replayer/report.h"
#include "replayer/wording.h"

/* deeper.c: applies them, once all processes have been replayed. */
void explain_deeper(const struct trace *trace, struct report *report);

/* Gives the finding another kind. What it said before becomes evidence. */
PRINTF_LIKE(4)
void finding_recast(struct finding *finding, const char *kind, enum certainty certainty,
                    const char *summary_format, ...);

/* Whether it says that a call or the device failed, and not why. */
bool finding_is_unexplained(const struct finding *finding);

/* `call` is the finding's, or else the one that noticed. Each returns whether it has the cause. */
bool rule_hardware(struct report *report, struct finding *finding, const struct call *call);
bool rule_thread_race(struct report *report, struct finding *finding, const struct call *call);
bool rule_wrong_device(struct report *report, struct finding *finding, const struct call *call);
bool rule_full_card(struct report *report, struct finding *finding, const struct call *call);
bool rule_known_limit(struct report *report, struct finding *finding, const struct call *call);
bool rule_library_bug(struct report *report, struct finding *finding, const struct call *call);

/* hardware.c: for a job that has no finding to tie them to. */
void note_card_errors(const struct trace *trace, struct report *report);

/* searches.c: says that what a search rejected did no harm. */
void note_searches(const struct trace *trace, const struct trace_process *process,
                   struct report *report);
