#include "base/value/decimal.h"

#include <criterion/criterion.h>
#include <math.h>

#include "tests/naive/numbers.h"
#include "tests/support/random.h"
#include "tests/support/scratch.h"

TestSuite(decimal, .timeout = 60);

static const char *formatted(const struct decimal *decimal)
{
    static char text[DECIMAL_TEXT_BYTES];
    return (const char *)decimal_format(decimal, text).data;
}

static const char *respelt(const char *text)
{
    struct decimal decimal;
    enum decimal_status status = decimal_parse(slice_of_text(text), &decimal);
    return status == DECIMAL_OK          ? formatted(&decimal)
           : status == DECIMAL_MALFORMED ? "malformed"
                                         : "past the limit";
}

Test(decimal, each_number_has_one_spelling)
{
    static const char *const cases[][2] = {
        {"12.340", "12.34"},
        {"+007", "7"},
        {"-.5", "-0.5"},
        {"5.", "5"},
        {"-0.000", "0"},
        {"0e999999999999999999999999", "0"},
        {"1200", "1200"},
        {"0.0001", "0.0001"},
        {"0.00001", "1e-05"},
        {"12.5E+2", "1250"},
        {"1e19", "1e+19"},
        {"123456789012345678901234567890", "123456789012345678901234567890"},
        {"123456789012345678e40", "1.23456789012345678e+57"},
        {"0.001e10002", "1e+9999"},
        {"-100e-10001", "-1e-9999"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cr_expect_str_eq(respelt(cases[i][0]), cases[i][1]);
    static const char *const wrong[] = {"",    "-",     ".",  "e5",  "1e",
                                        "1e+", "1.2.3", "1 ", "0x1", "NaN"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        cr_expect_str_eq(respelt(wrong[i]), "malformed");
}

Test(decimal, the_limits_count_significant_digits_and_the_exponent)
{
    const char *longest = scratch_printf("-0.0001%0*d", DECIMAL_DIGITS_MAX - 1, 1);
    cr_expect_str_eq(respelt(scratch_printf("%s%05000d", longest, 0)), longest);
    cr_expect_str_eq(respelt(scratch_printf("%s1", longest)), "past the limit");
    cr_expect_str_eq(respelt("10e9999"), "past the limit");
    cr_expect_str_eq(respelt("0.9e-9999"), "past the limit");
    cr_expect_str_eq(respelt("1e18446744073709551617"), "past the limit");
}

static void check_spelling(double real)
{
    struct decimal decimal;
    decimal_of_double(real, &decimal);
    json_t *ours = json_pack("{ss}", "$decimal", formatted(&decimal)), *theirs = naive_real(real);
    if (naive_compare_numbers(ours, theirs) != 0 || decimal_to_double(&decimal) != real)
        cr_assert_fail("%a is not %s", real, formatted(&decimal));
    json_decref(ours);
    json_decref(theirs);
}

Test(decimal, a_double_means_its_shortest_spelling)
{
    struct decimal decimal;
    decimal_of_double(0x1p-24, &decimal); /* Rounded to 16 digits, it would end in a 2. */
    cr_assert_str_eq(formatted(&decimal), "5.960464477539063e-08");
    for (int exponent = -1074; exponent < 1024; exponent++) {
        check_spelling(ldexp(1, exponent));
        check_spelling(nextafter(ldexp(1, exponent), 0));
    }
    struct seeds seeds = random_seeds(1);
    for (struct random random = {.seed = seeds.first}; random.seed <= seeds.last; random.seed++)
        for (int i = 0; i < 10000; i++) {
            double mantissa = (double)((int64_t)random_next(&random) >> random_below(&random, 60));
            check_spelling(ldexp(mantissa, (int)random_below(&random, 130) - 110));
            check_spelling(mantissa / pow(10, (double)random_below(&random, 22)));
        }
}
