/* The arithmetic of percentiles and standard deviations. Any thread. */
#pragma once

#include "query/functions/exact_sum.h"

/* Where a percentile lies among `count` numbers in order: `*rank` is the one at or below it, from
 * 0, and the result is how far on it lies towards the next. Null if `fraction` is none. */
struct slice percentile_place(struct slice fraction, int64_t count, int64_t *rank,
                              struct number_room *room);

/* A number from 0 to 1. */
bool percentile_is_fraction(struct slice value);

/* low + (high - low) x weight, rounded once if at all. */
struct slice percentile_between(struct slice low, struct slice high, struct slice weight,
                                struct number_room *room);

/* Of a sample of `count` numbers, as a double. Null for fewer than two, or beyond the doubles. */
struct slice standard_deviation(const struct exact_sum *sum, const struct exact_sum *squares,
                                int64_t count, struct number_room *room);
