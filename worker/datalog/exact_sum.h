/* A sum that loses nothing, so it is the same whatever was added and taken away in what order.
 * Empty when zeroed. */
#pragma once

#include "base/value.h"

struct exact_sum {
    __int128 integers;
    uint64_t *reals; /* Fixed point, wide enough for any double; NULL until there is one. */
};

void exact_sum_add(struct exact_sum *sum, struct number number, int sign);

/* The integer if it is one of 64 bits, else the nearest double, else null. */
struct slice exact_sum_value(const struct exact_sum *sum, uint8_t to[VALUE_NUMBER_BYTES]);

void exact_sum_free(struct exact_sum *sum);
