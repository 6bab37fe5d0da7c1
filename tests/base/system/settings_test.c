#include <criterion/criterion.h>

#include "base/system/settings.h"

TestSuite(settings, .timeout = 30);

static struct error error;

Test(settings, sizes_take_units)
{
    struct settings settings = settings_defaults();
    cr_assert_eq(settings.max_delta_bytes, 8 << 20);
    cr_assert_eq(settings_set(&settings, "retain-bytes", "3GiB", &error), 0);
    cr_assert_eq(settings.retain_bytes, UINT64_C(3) << 30);
}

Test(settings, a_wrong_number_is_named_and_changes_nothing)
{
    static const char *const wrong[] = {
        "", "-1", "65", "2.5", " 2", "2x", "18446744073709551618", "16777216TiB"};
    struct settings settings = {.workers = 3};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        cr_assert_eq(settings_set(&settings, "workers", wrong[i], &error), ERROR_USAGE, "%s",
                     wrong[i]);
        cr_assert_not_null(strstr(error.message, "workers"));
    }
    cr_assert_eq(settings.workers, 3);
    cr_assert_eq(settings_set(&settings, "wrokers", "1", &error), ERROR_USAGE);
}

Test(settings, each_is_an_environment_variable_too)
{
    struct settings settings = settings_defaults();
    setenv("FRESHET_RETAIN_MS", "77", true);
    cr_assert_eq(settings_read_environment(&settings, &error), 0);
    cr_assert_eq(settings.retain_ms, 77);
    setenv("FRESHET_RETAIN_MS", "soon", true);
    cr_assert_eq(settings_read_environment(&settings, &error), ERROR_USAGE);
    cr_assert_not_null(strstr(error.message, "FRESHET_RETAIN_MS"));
}

Test(settings, the_help_lists_them_all)
{
    struct buffer help = {0};
    settings_put_help(&help, SETTINGS_ALL);
    cr_assert_not_null(settings_name(0));
    for (size_t i = 0; settings_name(i); i++)
        cr_expect_not_null(strstr(buffer_text(&help), settings_name(i)));
    buffer_free(&help);
}
