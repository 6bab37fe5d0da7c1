/* A sum that loses nothing, so it is the same whatever was added and taken away in what order.
 * Empty when zeroed. */
#pragma once

#include "query/functions/arithmetic.h"

/* The total of three parts. The usual terms go to the first two, which need no allocation. */
struct exact_sum {
    __int128 integers;
    __int128 fractions;      /* In units of 10^-18. */
    struct big_number *rest; /* NULL until a term fits neither. */
    size_t heap_bytes;       /* The most that `rest` has held: some kilobytes at worst. */
};

void exact_sum_add(struct exact_sum *sum, struct slice number, int sign);
void exact_sum_add_square(struct exact_sum *sum, struct slice number, int sign);

/* Initialises `total`, which the caller frees. */
void exact_sum_total(const struct exact_sum *sum, struct big_number *total);

/* Rounded once if at all, as arithmetic.h says. */
struct slice exact_sum_value(const struct exact_sum *sum, struct number_room *room);

void exact_sum_free(struct exact_sum *sum);
