/* Finding the name that a misspelt one most likely meant. Any thread. */
#pragma once

#include "base/slice.h"

enum { NEAREST_BYTES_MAX = 160 }; /* Longer names are passed over. */

/* Set `wanted`, zero the rest, and offer each candidate. */
struct nearest {
    struct slice wanted;
    size_t distance;                  /* Bytes to add, drop, replace or swap to get `name`. */
    char name[NEAREST_BYTES_MAX + 1]; /* The best so far, and of equals the first; or empty. */
};

void nearest_offer(struct nearest *nearest, struct slice candidate);
