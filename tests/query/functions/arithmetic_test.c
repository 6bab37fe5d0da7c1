#include "query/functions/arithmetic.h"

#include <criterion/criterion.h>

#include "base/value/json.h"
#include "query/functions/exact_sum.h"
#include "tests/naive/numbers.h"
#include "tests/support/documents.h"
#include "tests/support/random.h"
#include "tests/support/scratch.h"

TestSuite(arithmetic, .timeout = 120);

static struct slice encoded(const json_t *number)
{
    struct buffer out = {0};
    struct error error;
    if (json_is_null(number))
        return value_null();
    cr_assert_eq(json_to_value(number, &out, ERROR_USAGE, &error), 0, "%s", error.message);
    return slice_of(scratch_keep(out.data, free), out.size);
}

static json_t *number_of(const char *text)
{
    return scratch_json(naive_number(json_array_get(parse(scratch_printf("[%s]", text)), 0)));
}

static const char *printed(struct slice value)
{
    struct buffer out = {0};
    json_put_value(&out, value);
    return scratch_keep((char *)buffer_text(&out), free);
}

static struct slice calculate(const json_t *a, char sign, const json_t *b)
{
    static struct number_room room;
    return (sign == '+'   ? arithmetic_add
            : sign == '-' ? arithmetic_subtract
            : sign == '*' ? arithmetic_multiply
                          : arithmetic_divide)(encoded(a), encoded(b), &room);
}

static const char *result_of(const char *a, char sign, const char *b)
{
    return printed(calculate(number_of(a), sign, number_of(b)));
}

Test(arithmetic, is_exact_but_for_division)
{
    cr_expect_str_eq(result_of("0.1", '+', "0.2"), "0.3");
    cr_expect_str_eq(result_of("9223372036854775807", '+', "1"), "9223372036854775808");
    cr_expect_str_eq(result_of("1e30", '-', "0.01"), "999999999999999999999999999999.99");
    cr_expect_str_eq(result_of("1e308", '*', "1e308"), "1e+616");
    cr_expect_str_eq(result_of("100", '/', "3"), "33.333333333333336");
    cr_expect_str_eq(result_of("1", '/', "1e400"), "null");
}

Test(arithmetic, past_the_limits_it_rounds_half_to_even_or_gives_null)
{
    cr_expect_str_eq(result_of("1", '+', "5e-1000"), "1");
    cr_expect_str_eq(result_of("1", '+', "15e-1000"), scratch_printf("1.%0999d", 2));
    cr_expect_str_eq(result_of("1", '+', "5.0000001e-1000"), scratch_printf("1.%0999d", 1));
    cr_expect_str_eq(result_of("1e-9999", '-', "1e9999"), "-1e+9999");
    cr_expect_str_eq(result_of("1e9999", '*', "10"), "null");
    cr_expect_str_eq(result_of("1e-9999", '*', "0.1"), "0");
}

/* Sizes crowd around those at which machine words give out. */
static json_t *random_number(struct random *random)
{
    static const size_t counts[] = {1, 3, 15, 16, 17, 18, 19, 20, 38, 39, 600, 1000};
    static const int spreads[] = {0, 3, 20, 20, 40, 330, 6000};
    const char *alphabet = random_chance(random, 70) ? "0123456789" : "0999999999";
    char digits[DECIMAL_DIGITS_MAX + 1] = {(char)('1' + random_below(random, 9))};
    size_t count = RANDOM_PICK(random, counts);
    for (size_t i = 1; i < count; i++)
        digits[i] = alphabet[random_below(random, 10)];
    int spread = RANDOM_PICK(random, spreads);
    return number_of(scratch_printf("%s%se%d", random_chance(random, 50) ? "-" : "", digits,
                                    (int)random_below(random, 2 * (size_t)spread + 1) - spread));
}

static void expect_same(struct slice value, json_t *wanted, const json_t *operands)
{
    if (!slice_equal(value, encoded(scratch_json(wanted))))
        cr_assert_fail("%s, not %s, from %s", printed(value), dump(wanted), dump(operands));
}

Test(arithmetic, agrees_with_fractions)
{
    struct seeds seeds = random_seeds(1);
    for (struct random random = {.seed = seeds.first}; random.seed <= seeds.last; random.seed++)
        for (int i = 0; i < 1500; i++) {
            json_t *a = random_number(&random), *b = random_number(&random);
            json_t *both = scratch_json(json_pack("[OO]", a, b));
            for (const char *sign = "+-*/"; *sign; sign++)
                expect_same(calculate(a, *sign, b), naive_calculate(*sign, a, b), both);
            struct number_room room;
            expect_same(arithmetic_floor(encoded(a), &room), naive_floor(a), a);
        }
}

Test(arithmetic, a_sum_is_exact_whatever_has_come_and_gone)
{
    struct seeds seeds = random_seeds(100);
    for (struct random random = {.seed = seeds.first}; random.seed <= seeds.last; random.seed++) {
        json_t *terms = scratch_json(json_array());
        struct exact_sum sum = {0};
        for (int i = 0; i < 20; i++) {
            bool removes = json_array_size(terms) && random_chance(&random, 45);
            size_t index = removes ? random_below(&random, json_array_size(terms)) : 0;
            if (!removes)
                json_array_insert(terms, 0, random_number(&random));
            exact_sum_add(&sum, encoded(json_array_get(terms, index)), removes ? -1 : 1);
            if (removes)
                json_array_remove(terms, index);
            struct number_room room;
            expect_same(exact_sum_value(&sum, &room), naive_sum(terms), terms);
        }
        exact_sum_free(&sum);
    }
}
