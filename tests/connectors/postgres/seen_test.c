#include "connectors/postgres/copy/seen.h"

#include <criterion/criterion.h>
#include <stdio.h>

TestSuite(seen, .timeout = 10);

enum { ROWS = 1000, CAPACITY = 64 };

static const char *name_of(int row, char name[16])
{
    snprintf(name, 16, "t:%d", row);
    return name;
}

Test(seen, passes_find_each_missing_row_once_in_bounded_memory)
{
    char name[16];
    int times_missed[ROWS] = {0};
    struct seen seen = seen_new(CAPACITY);
    do {
        for (int row = 0; row < ROWS; row += 2)
            seen_add(&seen, name_of(row, name));
        cr_assert_leq(seen.hashes.capacity, 2 * CAPACITY);
        seen_sort(&seen);
        for (int row = 0; row < ROWS; row++)
            times_missed[row] += seen_lacks(&seen, name_of(row, name));
    } while (seen_next_pass(&seen));
    for (int row = 0; row < ROWS; row++)
        cr_assert_eq(times_missed[row], row % 2, "row %d", row);
    seen_free(&seen);
}
