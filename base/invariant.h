/* For our own bugs, never for input: stops the server, in release builds too, before a wrong row
 * can fan out. The client library returns errors instead. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

_Noreturn static inline void invariant_broken(const char *condition, const char *file, int line)
{
    (void)fprintf(stderr, "freshet: %s:%d: broken invariant: %s\n", file, line, condition);
    abort();
}

#define INVARIANT(condition) \
    ((condition) ? (void)0 : invariant_broken(#condition, __FILE_NAME__, __LINE__))
