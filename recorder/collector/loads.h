/* Reads the audit library's log of the libraries that the job loaded or looked for. */
#pragma once

#include <sys/types.h>

#include "schema/writer.h"

struct loads {
    int file;
    off_t offset;
};

void loads_drain(struct loads *loads, struct writer *writer);
