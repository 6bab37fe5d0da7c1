#include <criterion/criterion.h>

#include "base/error.h"
#include "base/value/value.h"

TestSuite(error, .timeout = 30);

Test(error, places_nest_from_the_outside_in)
{
    struct error error;
    error_set(&error, ERROR_QUERY_INVALID, "nothing binds %s", "?x");
    error_locate(&error, "where[%d]", 2);
    cr_assert_eq(error_locate(&error, "line 14"), ERROR_QUERY_INVALID);
    cr_assert_str_eq(error.message, "line 14: where[2]: nothing binds ?x");
}

Test(error, a_message_cut_within_a_character_is_still_utf8)
{
    struct error error;
    error_set(&error, ERROR_USAGE, "%*s😀", ERROR_MESSAGE_BYTES - 3, "");
    cr_assert(text_is_utf8(slice_of_text(error.message)));
    error_locate(&error, "\xff");
    cr_assert(text_is_utf8(slice_of_text(error.message)));
}

Test(error, every_code_has_a_name_of_its_own)
{
    for (enum error_code code = 0; code < ERROR_CODE_COUNT; code++)
        for (enum error_code other = 0; other < code; other++)
            cr_assert_str_neq(error_name(code), error_name(other));
}
