/* Whole files and folders. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* Makes the folder and those above it, unless they are there. Sets errno on failure. */
bool make_folders(const char *path, mode_t mode);

/* TMPDIR, or else /tmp. */
const char *temporary_folder(void);

/* Follows no link. A path that is not there is no error. */
void remove_tree(const char *path);
