#include "query/functions/statistics.h"

#include <math.h>

/* A root is taken to at least so many digits before it is rounded to a double's 17. */
enum { ROOT_DIGITS = 40 };

bool percentile_is_fraction(struct slice value)
{
    uint8_t bound[VALUE_NUMBER_BYTES];
    return slice_compare(value, value_integer(bound, 0)) >= 0 &&
           slice_compare(value, value_integer(bound, 1)) <= 0;
}

struct slice percentile_place(struct slice fraction, int64_t count, int64_t *rank,
                              struct number_room *room)
{
    if (!percentile_is_fraction(fraction))
        return value_null();
    uint8_t last[VALUE_NUMBER_BYTES];
    struct number_room place_room, floor_room;
    struct slice place = arithmetic_multiply(fraction, value_integer(last, count - 1), &place_room);
    struct slice below = arithmetic_floor(place, &floor_room);
    *rank = value_number(below).integer;
    return arithmetic_subtract(place, below, room);
}

struct slice percentile_between(struct slice low, struct slice high, struct slice weight,
                                struct number_room *room)
{
    struct big_number start, total, share;
    big_number_init(&start, low);
    big_number_init(&total, high);
    big_number_init(&share, weight);
    big_number_add(&total, &start, -1);
    big_number_multiply(&total, &share);
    big_number_add(&total, &start, 1);
    struct slice value = big_number_value(&total, room);
    big_number_free(&start);
    big_number_free(&total);
    big_number_free(&share);
    return value;
}

/* Replaces a positive number by the root of its quotient by n (n - 1). */
static void take_root(struct big_number *number, unsigned long n)
{
    enum { DIVISOR_DIGITS_MAX = 38 };
    mpz_t power;
    mpz_init_set_ui(power, 10);
    /* How many zeros a sum ends in depends on the terms that have come and gone. */
    number->exponent += (int)mpz_remove(number->coefficient, number->coefficient, power);
    int shift = 2 * ROOT_DIGITS + DIVISOR_DIGITS_MAX + (number->exponent & 1);
    mpz_pow_ui(power, power, (unsigned long)shift);
    mpz_mul(number->coefficient, number->coefficient, power);
    mpz_tdiv_q_ui(number->coefficient, number->coefficient, n);
    mpz_tdiv_q_ui(number->coefficient, number->coefficient, n - 1);
    mpz_sqrt(number->coefficient, number->coefficient);
    number->exponent = (number->exponent - shift) / 2;
    mpz_clear(power);
}

/* The variance is (n x the sum of squares - the square of the sum) / (n (n - 1)). With doubles that
 * difference would cancel to noise; here it is exact. */
struct slice standard_deviation(const struct exact_sum *sum, const struct exact_sum *squares,
                                int64_t count, struct number_room *room)
{
    if (count < 2)
        return value_null();
    struct big_number total, spread;
    exact_sum_total(sum, &total);
    exact_sum_total(squares, &spread);
    big_number_multiply(&total, &total);
    mpz_mul_si(spread.coefficient, spread.coefficient, count);
    big_number_add(&spread, &total, -1);
    if (mpz_sgn(spread.coefficient))
        take_root(&spread, (unsigned long)count);
    struct slice root = big_number_value(&spread, room);
    big_number_free(&total);
    big_number_free(&spread);
    double real = value_tag(root) == VALUE_NUMBER ? value_number(root).real : INFINITY;
    return isfinite(real) ? value_real(room->bytes, real) : value_null();
}
