/* Starts fetching an object from memory, so that several such waits overlap. */
#pragma once

#include <stddef.h>

enum { CACHE_LINE_BYTES = 64 };

/* For a function that only prefetches. GCC sees no effect in one, and may drop the calls to it. */
#define PREFETCHER __attribute__((always_inline)) static inline

/* `object` may be NULL, or smaller than `size`. */
PREFETCHER void prefetch(const void *object, size_t size)
{
    for (size_t at = 0; object && at < size; at += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)object + at);
}
