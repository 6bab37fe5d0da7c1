#include "connectors/postgres/catalog/fields.h"

#include "base/value/json.h"
#include "tests/support/story.h"

TestSuite(fields, .timeout = 10);

/* The values as JSON, joined by spaces. */
static const char *read_as(enum field_type type, char delimiter, const char *text)
{
    struct arena arena = {0};
    struct buffer out = {0};
    struct field_values values =
        field_read((struct field_form){type, delimiter, 2, NULL}, slice_of_text(text), &arena);
    for (const freshet_value *value = values.items; value < values.items + values.count; value++) {
        buffer_put_text(&out, out.size ? " " : "");
        if (value->type == FRESHET_TEXT)
            json_put_string(&out, slice_of(value->text, value->size));
        else
            buffer_put_text(&out, freshet_digits(*value, (char[FRESHET_DIGITS_BYTES]){0}));
    }
    arena_free(&arena);
    return scratch_keep((char *)buffer_text(&out), free);
}

Test(fields, a_numeric_is_a_number_with_every_digit)
{
    ASSERT_TEXT(
        read_as(FIELD_NUMERIC, ',', "{0.00,-19.90,9223372036854775807.0,0.30000000000000004}"),
        "0 -19.9 9223372036854775807 0.30000000000000004");
    ASSERT_TEXT(
        read_as(FIELD_NUMERIC, ',', "{9223372036854775809,0.30000000000000003,NaN,-Infinity}"),
        quoted("9223372036854775809 0.30000000000000003 'NaN' '-Infinity'"));
    const char *tiny = scratch_printf("0.%s1", repeated("0", 400));
    ASSERT_TEXT(read_as(FIELD_NUMERIC, 0, tiny), "1e-401");
}

Test(fields, money_is_its_amount)
{
    ASSERT_TEXT(read_as(FIELD_MONEY, 0, "$1,234.50"), "1234.5");
    ASSERT_TEXT(read_as(FIELD_MONEY, 0, "-$92,233,720,368,547,758.08"), "-92233720368547758.08");
    struct arena arena = {0};
    struct field_form yen = {.type = FIELD_MONEY};
    cr_assert_eq(field_read(yen, slice_of_text("$15.00"), &arena).items->real, 1500);
    arena_free(&arena);
}

Test(fields, a_time_is_an_instant_unless_it_has_none)
{
    ASSERT_TEXT(read_as(FIELD_TIME, 0, "1970-01-02"), "86400000");
    ASSERT_TEXT(read_as(FIELD_TIME, 0, "1970-01-01 00:00:01.234567+00"), "1234.567");
    ASSERT_TEXT(read_as(FIELD_TIME, 0, "1969-12-31 23:59:59.9999"), "-0.1");
    ASSERT_TEXT(read_as(FIELD_TIME, 0, "9999-12-31 23:59:59.999999"), "253402300799999.999");
    ASSERT_TEXT(read_as(FIELD_TIME, 0, "1969-12-31 23:59:59"), "-1000");
    ASSERT_TEXT(read_as(FIELD_TIME, 0, "infinity"), "\"infinity\"");
    ASSERT_TEXT(read_as(FIELD_TIME, 0, "0044-03-15 00:00:00+00 BC"),
                "\"0044-03-15 00:00:00+00 BC\"");
}

Test(fields, every_microsecond_keeps_its_digits)
{
    static const struct {
        const char *time;
        const char *seconds;
    } instants[] = {{"2027-01-01 10:00:00", "1798797600"},
                    {"2112-01-01 00:00:00", "4481049600"},
                    {"2400-01-01 00:00:00", "13569465600"}};
    for (size_t i = 0; i < COUNT_OF(instants); i++)
        for (int micro = 1; micro < 1000; micro += 2)
            ASSERT_TEXT(
                read_as(FIELD_TIME, 0, scratch_printf("%s.123%03d", instants[i].time, micro)),
                scratch_printf("%s123.%03d", instants[i].seconds, micro));
}

Test(fields, an_array_is_its_elements_that_are_not_null)
{
    ASSERT_TEXT(read_as(FIELD_TEXT, ',', "{}"), "");
    ASSERT_TEXT(read_as(FIELD_TEXT, ',', quoted("{a,NULL,'NULL','','b,}\\'\\\\'}")),
                quoted("'a' 'NULL' '' 'b,}\\'\\\\'"));
    ASSERT_TEXT(read_as(FIELD_INTEGER, ',', "[0:1][1:2]={{1,2},{3,-4}}"), "1 2 3 -4");
    ASSERT_TEXT(read_as(FIELD_TEXT, ';', "{(1,1),(0,0);(2,2),(1,1)}"),
                quoted("'(1,1),(0,0)' '(2,2),(1,1)'"));
}
