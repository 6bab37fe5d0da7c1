#include "base/system/file.h"

#include <criterion/criterion.h>
#include <sys/stat.h>

#include "tests/support/scratch.h"

TestSuite(file, .timeout = 60);

Test(file, overwriting_keeps_the_file_and_leaves_nothing_of_its_old_contents)
{
    const char *path = scratch_printf("%s/file", scratch_folder());
    struct error error;
    struct stat before, after;
    cr_assert_eq(file_overwrite(path, slice_of_text("missing"), &error), ERROR_USAGE);
    cr_assert_not(file_replace(path, slice_of_text("the longer one"), &error));
    cr_assert_not(stat(path, &before));
    cr_assert_not(file_overwrite(path, slice_of_text("short"), &error));
    cr_assert_not(stat(path, &after));
    cr_assert_str_eq(scratch_read(path), "short");
    cr_assert_eq(after.st_ino, before.st_ino);
}
