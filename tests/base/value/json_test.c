#include <criterion/criterion.h>

#include "base/value/json.h"
#include "base/value/value.h"
#include "tests/support/scratch.h"

TestSuite(json, .timeout = 30);

static struct error error;

static const char *printed(double real)
{
    uint8_t bytes[VALUE_NUMBER_BYTES];
    struct buffer out = {0};
    json_put_value(&out, value_real(bytes, real));
    return scratch_keep((char *)buffer_text(&out), free);
}

Test(json, doubles_print_in_their_shortest_exact_form)
{
    cr_expect_str_eq(printed(0.1), "0.1");
    cr_expect_str_eq(printed(0.1 + 0.2), "0.30000000000000004");
    cr_expect_str_eq(printed(1.0 / 3), "0.3333333333333333");
    cr_expect_str_eq(printed(-2.5), "-2.5");
    cr_expect_str_eq(printed(1e23), "1e+23");
    cr_expect_str_eq(printed(5e-324), "5e-324");
    cr_expect_str_eq(printed(1.7976931348623157e308), "1.7976931348623157e+308");
}

Test(json, whole_doubles_print_as_integers_while_they_fit)
{
    cr_expect_str_eq(printed(-0.0), "0");
    cr_expect_str_eq(printed(1e18), "1000000000000000000");
    cr_expect_str_eq(printed(-0x1p63), "-9223372036854775808");
    cr_expect_str_eq(printed(0x1p63), "9.223372036854776e+18");
}

static json_t *parsed(const char *text, bool is_stored)
{
    json_t *json =
        (is_stored ? json_parse_stored : json_parse)(slice_of_text(text), ERROR_USAGE, &error);
    return json ? scratch_json(json) : NULL;
}

static const char *formatted(const json_t *json)
{
    return scratch_keep(json_format(json), free);
}

Test(json, numbers_keep_their_digits_in_both_forms)
{
    const char *text = "[0.1,0.10000000000000001,9007199254740993,-9223372036854775809,1e+300,"
                       "1e-400,1E999999,\"\\\"0.10000000000000001\",{\"$decimal\":\"1,2\"}]";
    json_t *json = parsed(text, false);
    cr_assert(json_is_real(json_array_get(json, 0)) && json_is_integer(json_array_get(json, 2)));
    cr_assert_str_eq(formatted(json), text);
    const char *stored = scratch_keep(json_format_stored(json), free);
    cr_assert_str_eq(formatted(parsed(stored, true)), text);
}

Test(json, the_stored_form_of_a_double_is_the_one_that_jansson_writes)
{
    const char *released = "[0.10000000000000001,19.989999999999998,1.0000000000000001e300,1.0]";
    cr_assert_str_eq(formatted(parsed(released, true)), "[0.1,19.99,1e+300,1.0]");
    cr_assert_str_eq(scratch_keep(json_format_stored(parsed(released, true)), free), released);
}

Test(json, a_long_number_hides_no_mistake_and_moves_none)
{
    cr_assert_null(parsed("[012345678901234567890123]", false));
    cr_assert_null(parsed("[12345678901234567890123.]", false));
    cr_assert_null(parsed("[12345678901234567890123, x]", false));
    cr_assert(strstr(error.message, "column 27"), "%s", error.message);
}

Test(json, a_string_stays_on_one_line)
{
    struct buffer out = {0};
    json_put_string(&out, slice_of("\"\\\n\0\x1b/é", 8));
    cr_assert_str_eq(buffer_text(&out), "\"\\\"\\\\\\n\\u0000\\u001b/é\"");
    buffer_free(&out);
}

Test(json, a_malformed_document_names_its_place)
{
    cr_assert_null(
        json_parse(slice_of_text("{\n\"a\": 1,\n\"a\": 2}"), ERROR_QUERY_INVALID, &error));
    cr_assert_eq(error.code, ERROR_QUERY_INVALID);
    cr_assert(strstr(error.message, "line 3") && strstr(error.message, "duplicate"), "%s",
              error.message);
    cr_assert_null(json_parse(slice_of(NULL, 0), ERROR_QUERY_INVALID, &error));
}

Test(json, an_unknown_key_is_named)
{
    json_t *object = scratch_json(json_pack("{sisi}", "find", 1, "limt", 2));
    cr_assert_eq(
        json_check_keys(object, (const char *[]){"find", "limt", NULL}, ERROR_USAGE, &error), 0);
    cr_assert_eq(
        json_check_keys(object, (const char *[]){"find", "limit", NULL}, ERROR_USAGE, &error),
        ERROR_USAGE);
    cr_assert_str_eq(error.message, "unknown key \"limt\"");
}

Test(json, a_numeric_instant_is_rounded_down_and_exact_in_javascript)
{
    int64_t instant;
    cr_assert_eq(json_to_instant(scratch_json(json_real(-1e3)), &instant, ERROR_USAGE, &error), 0);
    cr_assert_eq(instant, -1000);
    json_t *fractions = parsed("[-0.001, 1798797600000.99999999999]", false);
    json_to_instant(json_array_get(fractions, 0), &instant, ERROR_USAGE, &error);
    cr_assert_eq(instant, -1);
    json_to_instant(json_array_get(fractions, 1), &instant, ERROR_USAGE, &error);
    cr_assert_eq(instant, 1798797600000);
    json_t *wrong = parsed("[9007199254740992, -9007199254740991.5, 1e400, true, null]", false);
    for (size_t i = 0; i < json_array_size(wrong); i++)
        cr_expect_eq(json_to_instant(json_array_get(wrong, i), &instant, ERROR_USAGE, &error),
                     ERROR_USAGE);
}
