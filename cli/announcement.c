#include "cli/announcement.h"

#include <inttypes.h>

#include "cli/commands.h"
#include "cli/shell_words.h"

void announce_trace(const char *path, bool is_emulated, const struct collector_summary *summary,
                    bool job_failed)
{
    char *quoted = join_quoted((const char *[]){path, NULL});
    complain("recorded %" PRIu64 " call%s%s in %s", summary->calls, summary->calls == 1 ? "" : "s",
             is_emulated ? " on the emulator" : "", path);
    if (summary->calls_before_window)
        complain("%" PRIu64 " older calls were dropped to stay within the budget",
                 summary->calls_before_window);
    if (summary->dropped)
        complain("%" PRIu64
                 " records were dropped, because the trace could not be written fast enough",
                 summary->dropped);
    if (job_failed || summary->device_failed)
        complain("to find the cause, run: culprit explain %s", quoted);
    free(quoted);
}
