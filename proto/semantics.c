#include "proto/semantics.h"

#include <stdio.h>

/* Raise a number whenever some query's result changes. */
#define OWN_VERSIONS "arithmetic 2"

static char versions[256] = OWN_VERSIONS;

const char *semantics(void)
{
    return versions;
}

void semantics_name_libraries(const char *libraries)
{
    (void)snprintf(versions, sizeof versions, OWN_VERSIONS ", %s", libraries);
}
