#include <criterion/criterion.h>

#include "cli/output/grid.h"

TestSuite(grid, .timeout = 30);

static void expect_grid(const char *const cells[6], size_t width, const char *expected)
{
    struct grid grid = {.columns = 2};
    for (size_t i = 0; i < 6; i++) {
        buffer_put_text(&grid.text, cells[i]);
        grid_end_cell(&grid, cells[i][0] >= '0' && cells[i][0] <= '9', NULL);
    }
    struct buffer out = {0};
    grid_finish(&grid, 0, width, &out);
    cr_assert_str_eq(buffer_text(&out), expected, "\n%s", buffer_text(&out));
    buffer_free(&out);
}

Test(grid, aligns_wide_characters_and_numbers)
{
    expect_grid((const char *[]){"name", "n", "日本語", "5", "x", "100"}, 80,
                "name      n\n日本語    5\nx       100\n");
}

Test(grid, spells_out_what_would_drive_the_terminal)
{
    expect_grid((const char *[]){"a", "b", "\033[2J", "x\ny", "\xc2\x9b", "\xff"}, 80,
                "a          b\n\\u001b[2J  x\\ny\n\\u009b     \\xff\n");
}

Test(grid, cuts_text_to_fit_and_never_a_number)
{
    expect_grid(
        (const char *[]){"a", "b", "abcdefghijklmnopqrstuvwxyz", "12345678901234567", "", "1"}, 32,
        "a                              b\nabcdefghijkl…  12345678901234567\n"
        "                               1\n");
}
