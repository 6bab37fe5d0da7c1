/* Starts fetching an object from memory, so that several such waits overlap. */
#pragma once

#include <stddef.h>

enum { CACHE_LINE_BYTES = 64 };

/* `object` may be NULL, or smaller than `size`. */
static inline void prefetch(const void *object, size_t size)
{
    for (size_t at = 0; object && at < size; at += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)object + at);
}
