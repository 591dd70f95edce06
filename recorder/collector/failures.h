/* Fills the tables that let `sqlite3` show a failure and its suspects without culprit. */
#pragma once

#include "schema/writer.h"

/* Reads back what has been committed. Returns whether a device failed. */
bool failures_summarise(const char *path, struct writer *writer);
