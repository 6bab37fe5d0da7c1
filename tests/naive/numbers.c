#include "tests/naive/numbers.h"

#include <float.h>
#include <gmp.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold any integer and any double exactly");

enum { DIGITS_MAX = 1000, EXPONENT_MAX = 9999 }; /* As docs/limits.md has them. */

bool naive_is_long(const json_t *json)
{
    return json_object_get(json, "$decimal");
}

bool naive_is_number(const json_t *json)
{
    return json_is_number(json) || naive_is_long(json);
}

json_t *naive_real(double real)
{
    if (!isfinite(real))
        return json_null();
    bool is_integer = real >= -0x1p63 && real < 0x1p63 && real == floor(real);
    return is_integer ? json_integer((json_int_t)real) : json_real(real);
}

static void times_ten_to(mpq_t number, long exponent)
{
    mpz_t power;
    mpz_init(power);
    mpz_ui_pow_ui(power, 10, (unsigned long)labs(exponent));
    mpz_ptr part = exponent < 0 ? mpq_denref(number) : mpq_numref(number);
    mpz_mul(part, part, power);
    mpq_canonicalize(number);
    mpz_clear(power);
}

/* Sets `digits` to those of a JSON number, with its sign, and returns the exponent of the last. */
static long read_digits(const char *text, mpz_t digits)
{
    char *plain = strdup(text), *end = plain + strcspn(plain, "eE"), *point = strchr(plain, '.');
    long exponent = (*end ? strtol(end + 1, NULL, 10) : 0) - (point ? end - point - 1 : 0);
    *end = '\0';
    if (point)
        memmove(point, point + 1, strlen(point));
    mpz_set_str(digits, plain, 10);
    free(plain);
    return exponent;
}

static double double_of(const mpz_t digits, long exponent)
{
    char *text;
    gmp_asprintf(&text, "%Zde%ld", digits, exponent);
    double real = strtod(text, NULL);
    free(text);
    return real;
}

/* Tries each count of digits: the nearest such number, and the next one away from zero. */
static long read_shortest(double real, mpz_t digits)
{
    for (int places = 0;; places++) {
        char text[40];
        (void)snprintf(text, sizeof text, "%.*e", places, real);
        long exponent = read_digits(text, digits);
        if (strtod(text, NULL) == real)
            return exponent;
        (real < 0 ? mpz_sub_ui : mpz_add_ui)(digits, digits, 1);
        if (double_of(digits, exponent) == real)
            return exponent;
    }
}

static void init_fraction(mpq_t fraction, const json_t *number)
{
    mpq_init(fraction);
    mpz_ptr digits = mpq_numref(fraction);
    if (json_is_integer(number))
        mpz_set_si(digits, json_integer_value(number));
    else if (json_is_real(number))
        times_ten_to(fraction, read_shortest(json_real_value(number), digits));
    else
        times_ten_to(fraction,
                     read_digits(json_string_value(json_object_get(number, "$decimal")), digits));
}

static long count_digits(const mpz_t digits)
{
    char *text = mpz_get_str(NULL, 10, digits);
    long count = (long)strlen(text) - (*text == '-');
    free(text);
    return count;
}

static void drop_last_digits(mpz_t digits, long count)
{
    mpz_t unit, left;
    mpz_inits(unit, left, NULL);
    mpz_ui_pow_ui(unit, 10, (unsigned long)count);
    mpz_fdiv_qr(digits, left, digits, unit);
    mpz_mul_ui(left, left, 2);
    if (mpz_cmp(left, unit) > 0 || (mpz_cmp(left, unit) == 0 && mpz_odd_p(digits)))
        mpz_add_ui(digits, digits, 1);
    mpz_clears(unit, left, NULL);
}

static json_t *number_of_digits(const mpz_t digits, long exponent)
{
    long magnitude = exponent + count_digits(digits) - 1;
    if (labs(magnitude) > EXPONENT_MAX)
        return magnitude > 0 ? json_null() : json_integer(0);
    char *text;
    gmp_asprintf(&text, "%Zde%ld", digits, exponent);
    json_t *number = json_pack("{ss}", "$decimal", text);
    json_t *nearest = naive_real(strtod(text, NULL));
    free(text);
    bool is_same = !json_is_null(nearest) && naive_compare_numbers(number, nearest) == 0;
    json_decref(is_same ? number : nearest);
    return is_same ? nearest : number;
}

/* Frees the fraction, whose denominator has no factors but 2 and 5. */
static json_t *number_of(mpq_t fraction)
{
    mpz_ptr digits = mpq_numref(fraction);
    json_t *number;
    if (mpz_cmp_ui(mpq_denref(fraction), 1) == 0 && mpz_fits_slong_p(digits)) {
        number = json_integer(mpz_get_si(digits));
    } else {
        long exponent = -(long)mpz_sizeinbase(mpq_denref(fraction), 2);
        times_ten_to(fraction, -exponent);
        long excess = count_digits(digits) - DIGITS_MAX;
        if (excess > 0) {
            drop_last_digits(digits, excess);
            exponent += excess;
        }
        mpz_t ten;
        mpz_init_set_ui(ten, 10);
        exponent += (long)mpz_remove(digits, digits, ten);
        mpz_clear(ten);
        if (excess > 0) { /* Rounding may have made it an integer. */
            times_ten_to(fraction, exponent);
            if (mpz_cmp_ui(mpq_denref(fraction), 1) == 0 && mpz_fits_slong_p(digits))
                return number_of(fraction);
            times_ten_to(fraction, -exponent);
        }
        number = number_of_digits(digits, exponent);
    }
    mpq_clear(fraction);
    return number;
}

json_t *naive_number(const json_t *number)
{
    if (!naive_is_long(number))
        return json_is_real(number) ? naive_real(json_real_value(number))
                                    : json_incref((json_t *)number);
    mpq_t fraction;
    init_fraction(fraction, number);
    return number_of(fraction);
}

static long double binary_value(const json_t *number)
{
    return json_is_integer(number) ? (long double)json_integer_value(number)
                                   : (long double)json_real_value(number);
}

int naive_compare_numbers(const json_t *a, const json_t *b)
{
    if (!naive_is_long(a) && !naive_is_long(b))
        return (binary_value(a) > binary_value(b)) - (binary_value(a) < binary_value(b));
    mpq_t x, y;
    init_fraction(x, a);
    init_fraction(y, b);
    int order = mpq_cmp(x, y);
    mpq_clears(x, y, NULL);
    return order;
}

static double nearest_double(const json_t *number)
{
    return naive_is_long(number)
               ? strtod(json_string_value(json_object_get(number, "$decimal")), NULL)
               : json_number_value(number);
}

json_t *naive_calculate(char sign, const json_t *a, const json_t *b)
{
    if (sign == '/')
        return isinf(nearest_double(b)) ? json_null()
                                        : naive_real(nearest_double(a) / nearest_double(b));
    mpq_t x, y;
    init_fraction(x, a);
    init_fraction(y, b);
    (sign == '+' ? mpq_add : sign == '-' ? mpq_sub : mpq_mul)(x, x, y);
    mpq_clear(y);
    return number_of(x);
}

/* `divide` says which way to round. */
static void make_whole(mpq_t x, void (*divide)(mpz_ptr, mpz_srcptr, mpz_srcptr))
{
    divide(mpq_numref(x), mpq_numref(x), mpq_denref(x));
    mpz_set_ui(mpq_denref(x), 1);
}

json_t *naive_remainder(const json_t *a, const json_t *b)
{
    if (json_is_integer(b) && !json_integer_value(b))
        return json_null();
    mpq_t x, y, times;
    init_fraction(x, a);
    init_fraction(y, b);
    mpq_init(times);
    mpq_div(times, x, y);
    make_whole(times, mpz_tdiv_q);
    mpq_mul(y, y, times);
    mpq_sub(x, x, y);
    mpq_clears(y, times, NULL);
    return number_of(x);
}

json_t *naive_floor(const json_t *number)
{
    mpq_t x;
    init_fraction(x, number);
    make_whole(x, mpz_fdiv_q);
    return number_of(x);
}

json_t *naive_ceil(const json_t *number)
{
    mpq_t x;
    init_fraction(x, number);
    make_whole(x, mpz_cdiv_q);
    return number_of(x);
}

json_t *naive_abs(const json_t *number)
{
    mpq_t x;
    init_fraction(x, number);
    mpq_abs(x, x);
    return number_of(x);
}

json_t *naive_round(const json_t *number, long places)
{
    mpq_t x, half;
    init_fraction(x, number);
    mpq_init(half);
    mpq_set_si(half, mpq_sgn(x) < 0 ? -1 : 1, 2);
    times_ten_to(x, places);
    mpq_add(x, x, half);
    make_whole(x, mpz_tdiv_q);
    times_ten_to(x, -places);
    mpq_clear(half);
    return number_of(x);
}

json_t *naive_spell(const json_t *number)
{
    mpq_t x;
    init_fraction(x, number);
    const char *sign = mpq_sgn(x) < 0 ? "-" : "";
    int places = 0;
    for (mpq_abs(x, x); mpz_cmp_ui(mpq_denref(x), 1) != 0; places++)
        times_ten_to(x, 1);
    char *digits;
    int whole = gmp_asprintf(&digits, "%0*Zd", places + 1, mpq_numref(x)) - places;
    json_t *text =
        json_sprintf("%s%.*s%s%s", sign, whole, digits, places ? "." : "", digits + whole);
    free(digits);
    mpq_clear(x);
    return text;
}

json_t *naive_sum(const json_t *numbers)
{
    mpq_t sum, term;
    mpq_init(sum);
    for (size_t i = 0; i < json_array_size(numbers); i++) {
        init_fraction(term, json_array_get(numbers, i));
        mpq_add(sum, sum, term);
        mpq_clear(term);
    }
    return number_of(sum);
}

json_t *naive_percentile(const json_t *numbers, const json_t *fraction)
{
    mpq_t place, whole, low, high;
    init_fraction(place, fraction);
    mpz_mul_ui(mpq_numref(place), mpq_numref(place), json_array_size(numbers) - 1);
    mpq_canonicalize(place);
    mpq_init(whole);
    mpq_set(whole, place);
    make_whole(whole, mpz_fdiv_q);
    size_t index = mpz_get_ui(mpq_numref(whole));
    mpq_sub(place, place, whole);
    init_fraction(low, json_array_get(numbers, index));
    init_fraction(high, json_array_get(numbers, index + (mpq_sgn(place) > 0)));
    mpq_sub(high, high, low);
    mpq_mul(high, high, place);
    mpq_add(low, low, high);
    mpq_clears(place, whole, high, NULL);
    return number_of(low);
}

/* The variance is half the mean of the squared differences between two of the numbers. */
json_t *naive_deviation(const json_t *numbers)
{
    size_t count = json_array_size(numbers);
    if (count < 2)
        return json_null();
    mpq_t variance, x, y;
    mpq_init(variance);
    for (size_t i = 0; i < count; i++) {
        init_fraction(x, json_array_get(numbers, i));
        for (size_t j = 0; j < i; j++) {
            init_fraction(y, json_array_get(numbers, j));
            mpq_sub(y, y, x);
            mpq_mul(y, y, y);
            mpq_add(variance, variance, y);
            mpq_clear(y);
        }
        mpq_clear(x);
    }
    mpz_mul_ui(mpq_denref(variance), mpq_denref(variance), count * (count - 1));
    mpq_canonicalize(variance);
    mpf_t root;
    mpf_init2(root, 4096);
    mpf_set_q(root, variance);
    mpf_sqrt(root, root);
    char *text;
    gmp_asprintf(&text, "%.1000Fe", root);
    json_t *nearest = naive_real(strtod(text, NULL));
    free(text);
    mpf_clear(root);
    mpq_clear(variance);
    return nearest;
}
