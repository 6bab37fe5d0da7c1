#include <criterion/criterion.h>

#include "base/value/instant.h"

TestSuite(instant, .timeout = 30);

Test(instant, takes_dates_and_rfc_3339)
{
    static const struct {
        const char *text;
        int64_t instant;
    } cases[] = {
        {"1970-01-01", 0},
        {"2024-02-29", 1709164800000},
        {"0001-01-01", -62135596800000},
        {"9999-12-31T23:59:59.999Z", 253402300799999},
        {"1969-12-31T23:59:59.999Z", -1},
        {"1970-01-01t00:00:01.5z", 1500},
        {"1970-01-01 00:00:00.0019999Z", 1},
        {"1970-01-01T05:30:00+05:30", 0},
        {"1970-01-01T00:00:00-00:45", 2700000},
        {"2016-12-31T23:59:60Z", 1483228800000},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t instant = INSTANT_NEVER;
        cr_expect(instant_parse(slice_of_text(cases[i].text), &instant) &&
                      instant == cases[i].instant,
                  "%s gave %ld", cases[i].text, instant);
    }
}

Test(instant, refuses_what_is_impossible_or_ambiguous)
{
    static const char *const wrong[] = {
        "",
        "2023-02-29",
        "2023-04-31",
        "2023-13-01",
        "2023-00-10",
        "2023-2-3",
        "01/02/2023",
        " 2023-01-01",
        "2023-01-01T",
        "2023-01-01T10:00:00",
        "2023-01-01T10:00Z",
        "2023-01-01T24:00:00Z",
        "2023-01-01T10:00:61Z",
        "2023-01-01T10:00:00.Z",
        "2023-01-01T10:00:00+0100",
        "2023-01-01T10:00:00+24:00",
        "2023-01-01T10:00:00Zx",
    };
    int64_t instant;
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        cr_expect_not(instant_parse(slice_of_text(wrong[i]), &instant), "took %s", wrong[i]);
    cr_expect_not(instant_parse(slice_of("2023-01-01\0x", 12), &instant));
}
