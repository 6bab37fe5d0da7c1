/* The naive evaluator's values: JSON strings, numbers, booleans and null. Arguments are borrowed,
 * and the caller owns each result. */
#pragma once

#include <stdint.h>

#include "tests/naive/numbers.h"

#define JSON_EACH(item, array)                                                   \
    for (size_t item##_index = 0, item##_once = 1; item##_once; item##_once = 0) \
        for (json_t * item; ((item) = json_array_get(array, item##_index)); item##_index++)

/* True if `json` is one of the strings in `words`, which spaces separate. */
bool naive_is(const json_t *json, const char *words);

/* A deep copy in which each number has its one form, so that json_equal() is equality of values.
 * The functions below take only such values. */
json_t *naive_normalise(const json_t *json);

/* As json_equal(), but long numbers may be spelt in different ways. */
bool naive_same(const json_t *a, const json_t *b);

/* The total order, with nests after strings, and null last. */
int naive_compare(const json_t *a, const json_t *b);

#define NAIVE_PREDICATES \
    "= != < <= > >= like ilike not-like not-ilike in is-null is-not-null search"

/* `y` is NULL for a predicate of one operand. */
bool naive_test(const json_t *predicate, const json_t *x, const json_t *y);

/* Any function or predicate, on an array of operands. */
json_t *naive_apply(const json_t *function, const json_t *operands);

/* ---- For naive_apply() and naive_test(). Each file says how much of its subject it knows. */

json_t *naive_apply_to_text(const json_t *function, const json_t *operands); /* texts.c */
bool naive_search(const json_t *text, const json_t *words);
json_t *naive_casefold(const json_t *string);

json_t *naive_apply_to_date(const json_t *function, const json_t *operands); /* dates.c */
int64_t naive_unit_ms(const json_t *unit); /* From a second, which NULL stands for, to a day. */
