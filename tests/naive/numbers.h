/* The naive evaluator's numbers, worked out as fractions. A number is a JSON integer, a JSON real
 * that stands for its shortest spelling, or else {"$decimal": "DIGITS"}, as base/value/json.h reads
 * it. Arguments are borrowed, and the caller owns each result. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

bool naive_is_long(const json_t *json); /* The third form. */
bool naive_is_number(const json_t *json);

/* The one form of this number: the first of the three that can hold it. */
json_t *naive_number(const json_t *number);

/* An integer if `real` is one, and null if it is not finite. */
json_t *naive_real(double real);

int naive_compare_numbers(const json_t *a, const json_t *b);

/* `sign` is one of + - * /. */
json_t *naive_calculate(char sign, const json_t *a, const json_t *b);
json_t *naive_remainder(const json_t *a, const json_t *b);
json_t *naive_floor(const json_t *number);
json_t *naive_ceil(const json_t *number);
json_t *naive_abs(const json_t *number);
json_t *naive_round(const json_t *number, long places);

json_t *naive_spell(const json_t *number); /* As a string, with no exponent. */

/* The exact sum of an array of numbers, rounded once. */
json_t *naive_sum(const json_t *numbers);

/* These take an array of at least one number, in order. */
json_t *naive_percentile(const json_t *numbers, const json_t *fraction);
json_t *naive_deviation(const json_t *numbers);
