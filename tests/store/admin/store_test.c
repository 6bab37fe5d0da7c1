#include <criterion/criterion.h>
#include <stdio.h>
#include <sys/stat.h>

#include "store/admin/store.h"
#include "tests/support/scratch.h"

TestSuite(store, .timeout = 60);

static struct settings settings;
static struct store *store;
static struct error error;

static void open_new(void)
{
    settings = settings_defaults();
    settings.data = scratch_printf("%s/data", scratch_folder());
    cr_assert_eq(store_open(&settings, &store, &error), 0, "%s", error.message);
}

static unsigned mode_of(const char *name)
{
    struct stat status;
    cr_assert_eq(stat(scratch_printf("%s/%s", settings.data, name), &status), 0);
    return status.st_mode & 0777;
}

Test(store, only_its_owner_can_read_a_new_folder)
{
    umask(0);
    open_new();
    cr_assert_eq(mode_of("."), 0700);
    cr_assert_eq(mode_of("secret"), 0600);
    cr_assert_eq(mode_of("journal.mdb"), 0600);
    store_close(&store);
}

Test(store, a_second_server_is_refused_until_the_first_has_gone)
{
    open_new();
    struct store *second;
    cr_assert_eq(store_open(&settings, &second, &error), ERROR_UNAVAILABLE);
    cr_assert_not_null(strstr(error.message, "another server"));
    uint8_t secret[STORE_SECRET_BYTES];
    cr_assert_eq(store_read_secret(settings.data, secret, &error), 0);
    store_close(&store);
    cr_assert_eq(store_open(&settings, &second, &error), 0);
    cr_assert_arr_eq(store_secret(second).data, secret, sizeof secret);
    store_close(&second);
}

Test(store, another_format_is_refused)
{
    open_new();
    store_close(&store);
    FILE *file = fopen(scratch_printf("%s/format", settings.data), "w");
    cr_assert(file && fputs("freshet 0\n", file) >= 0 && !fclose(file));
    cr_assert_eq(store_open(&settings, &store, &error), ERROR_USAGE);
    cr_assert_not_null(strstr(error.message, "format"));
}

Test(store, an_unfinished_copy_is_neither_served_nor_restored)
{
    open_new();
    store_close(&store);
    cr_assert_eq(remove(scratch_printf("%s/format", settings.data)), 0);
    cr_assert_eq(store_open(&settings, &store, &error), ERROR_USAGE);
    cr_assert_eq(store_restore(settings.data, scratch_folder(), NULL, &error), ERROR_USAGE);
}
