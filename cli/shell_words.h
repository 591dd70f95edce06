/* Writes words so that a shell would read them back as they are. */
#pragma once

/* The list ends with NULL; the result is the caller's. */
char *join_quoted(const char *const *words);
