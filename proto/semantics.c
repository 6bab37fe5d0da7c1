#include "proto/semantics.h"

/* Raise a number whenever some query's result changes. When results come to rest on a library's
 * data, such as collations or time zones, append the version that the library reports. */
const char *semantics(void)
{
    return "arithmetic 2";
}
