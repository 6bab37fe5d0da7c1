/* Exact decimal arithmetic on encoded numbers. Any thread.
 *
 * A result is exact unless it has more than DECIMAL_DIGITS_MAX significant digits; it is then
 * rounded once, half to even. One too great for the limit on exponents is null, and one too small
 * is zero. So the work for any operation is bounded, however its operands came about.
 *
 * Workers must agree on every byte: a change to any result needs a new version of arithmetic in
 * proto/semantics.h. */
#pragma once

#include <gmp.h>

#include "base/value/value.h"

/* Room for one result. The functions below return a value that is in it, or null. */
struct number_room {
    uint8_t bytes[VALUE_LONG_NUMBER_BYTES_MAX];
};

struct slice arithmetic_add(struct slice a, struct slice b, struct number_room *room);
struct slice arithmetic_subtract(struct slice a, struct slice b, struct number_room *room);
struct slice arithmetic_multiply(struct slice a, struct slice b, struct number_room *room);
struct slice arithmetic_floor(struct slice a, struct number_room *room);
struct slice arithmetic_ceil(struct slice a, struct number_room *room);
struct slice arithmetic_abs(struct slice a, struct number_room *room);

/* To so many places after the point, or before it if negative. A half goes away from zero. */
struct slice arithmetic_round(struct slice a, int64_t places, struct number_room *room);

/* The remainder, with the sign of `a`; null if `b` is zero. */
struct slice arithmetic_mod(struct slice a, struct slice b, struct number_room *room);

/* The quotient of the nearest doubles; null if that or either of them is not finite. */
struct slice arithmetic_divide(struct slice a, struct slice b, struct number_room *room);

/* The steps of an evaluation's budget that one operation on this number costs, beyond the first. */
uint64_t arithmetic_steps(struct slice number);

/* ---- Parts, for sums and for further operations */

/* coefficient x 10^exponent, in machine words. */
struct small_number {
    __int128 coefficient;
    int exponent;
};

/* False for a long number with over 38 digits, or with a great exponent. */
bool small_number_of(struct slice value, struct small_number *number);

/* Gives it this exponent, which is not above its own. False if the coefficient would overflow. */
bool small_number_rescale(struct small_number *number, int exponent);

/* The exponent must be no more than a product of two from small_number_of() has. */
struct slice small_number_value(struct small_number number, struct number_room *room);

/* coefficient x 10^exponent, of any size. */
struct big_number {
    mpz_t coefficient;
    int exponent;
};

void big_number_init(struct big_number *number, struct slice value);
void big_number_init_small(struct big_number *number, struct small_number small);
void big_number_add(struct big_number *total, const struct big_number *term, int sign);
void big_number_multiply(struct big_number *product, const struct big_number *factor);
struct slice big_number_value(const struct big_number *number, struct number_room *room);
void big_number_free(struct big_number *number);
