#include <criterion/criterion.h>
#include <stdio.h>
#include <unistd.h>

#include "store/updates/update_log.h"
#include "tests/support/damage.h"
#include "tests/support/scratch.h"

static struct update_log *updates;
static const char *folder;

static void open_log(void)
{
    folder = scratch_folder();
    updates = update_log_open(folder, 1 << 20);
}

static void close_log(void)
{
    update_log_close(&updates);
}

TestSuite(update_log, .timeout = 20, .init = open_log, .fini = close_log);

static bool holds(uint64_t series, uint64_t offset, const char *text)
{
    struct slice rest;
    return update_log_read(updates, series, offset, &rest) &&
           slice_equal(rest, slice_of_text(text));
}

Test(update_log, a_read_gives_the_rest_of_one_block_of_one_series)
{
    update_log_append(updates, 1, 0, slice_of_text("abc"));
    update_log_append(updates, 2, 0, slice_of_text("xyz"));
    update_log_append(updates, 1, 3, slice_of_text("de"));
    cr_assert(update_log_commit(updates));
    cr_assert(holds(1, 1, "bc") && holds(1, 3, "de") && holds(2, 2, "z"));
    cr_assert_not(holds(1, 5, "xyz"));
}

Test(update_log, trimming_keeps_a_block_that_is_partly_needed)
{
    update_log_append(updates, 1, 0, slice_of_text("abc"));
    update_log_append(updates, 1, 3, slice_of_text("de"));
    update_log_trim(updates, 1, 4);
    cr_assert(holds(1, 3, "de"));
    cr_assert_not(holds(1, 0, "abc"));
}

Test(update_log, past_its_cap_it_loses_everything_and_starts_again)
{
    static const uint8_t block[100000];
    update_log_append(updates, 1, 0, slice_of_text("abc"));
    for (uint64_t i = 0; i < 11; i++)
        update_log_append(updates, 2, i * sizeof block, slice_of(block, sizeof block));
    cr_assert_not(holds(1, 0, "abc"));
    cr_assert_not(update_log_commit(updates));
    update_log_append(updates, 3, 0, slice_of_text("new"));
    cr_assert(update_log_commit(updates) && holds(3, 0, "new"));
}

Test(update_log, a_damaged_block_is_never_read)
{
    update_log_append(updates, 1, 0, slice_of_text("needle"));
    cr_assert(update_log_commit(updates));
    damage_text(scratch_printf("%s/updates.mdb", folder), "needle");
    struct slice rest;
    cr_assert_not(update_log_read(updates, 1, 0, &rest));
    cr_assert_not(update_log_commit(updates));
}

Test(update_log, what_a_crash_left_is_deleted_at_start)
{
    const char *path = scratch_printf("%s/updates.mdb", folder);
    close_log();
    FILE *leftover = fopen(path, "w");
    cr_assert(leftover && fclose(leftover) == 0);
    updates = update_log_open(folder, 1 << 20);
    cr_assert_neq(access(path, F_OK), 0);
}
