/*
 * Under LD_AUDIT, glibc fixes the size of static thread-local storage before it has loaded the
 * program's libraries. One that needs much of it, such as jemalloc or ThreadSanitizer, then stops
 * the program from starting.
 */
#pragma once

#include <link.h>

/*
 * Takes each library that is loaded at start-up. When they will not fit, the process starts again
 * with more room; none of the job's code has run yet.
 */
void static_tls_make_room(const struct link_map *library);
