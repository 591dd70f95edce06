/* Opens a trace's file with SQLite, on file systems that may be remote, full or without locks. */
#pragma once

#include <sqlite3.h>

#include "base/error.h"

/* sqlite3_open_v2(), without locks where the file system has none. NULL gives an unnamed file. */
int storage_open(const char *path, int mode, sqlite3 **database);

/*
 * Whether a journal beside the file can be undone in place. Elsewhere, its writer may be alive with
 * a lock that this machine cannot see.
 */
bool storage_is_safe_to_mend(const char *path);

/* Copies the file and its journal to a new private folder, and gives the copy's path. */
char *storage_copy(const char *path, struct error *error);

/* Removes such a copy and frees its path. A connection to it stays usable. */
void storage_drop_copy(char *copy);

/*
 * For a trace whose writer has ended without completing it: undoes the last, partial commit, and
 * notes why it stopped and how the job ended. This needs no free space.
 */
bool storage_close_off(const char *path, const char *reason, int wait_status);

/* Makes a folder, for this user alone, where temporary files belong. NULL sets errno. */
char *storage_make_private_folder(void);
