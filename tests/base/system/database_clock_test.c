#include "base/system/database_clock.h"

#include <criterion/criterion.h>

#define DAY INT64_C(86400000)
#define START (20000 * DAY)

static struct database_clock held;

/* At `boot`, with the wall clock wrong by `error`. */
static enum clock_event advance(int64_t boot, int64_t error)
{
    struct clock_reading reading = {boot, START + boot + error};
    enum clock_event event = database_clock_advance(&held, reading);
    cr_assert_eq(database_time(held.offset, reading), database_clock_time(&held));
    return event;
}

static void start(void)
{
    cr_assert_eq(advance(0, 0), CLOCK_UNCHANGED);
    cr_assert_eq(database_clock_time(&held), START);
}

TestSuite(database_clock, .init = start, .timeout = 10);

Test(database_clock, follows_small_corrections_either_way)
{
    cr_assert_eq(advance(10, CLOCK_CORRECTION_MS_MAX), CLOCK_UNCHANGED);
    cr_assert_eq(database_clock_time(&held), START + 10 + CLOCK_CORRECTION_MS_MAX);
    cr_assert_eq(advance(20, 0), CLOCK_UNCHANGED);
    cr_assert_eq(database_clock_time(&held), START + 20);
}

Test(database_clock, time_asleep_is_no_leap)
{
    cr_assert_eq(advance(DAY, 0), CLOCK_UNCHANGED);
    cr_assert_eq(database_clock_time(&held), START + DAY);
}

Test(database_clock, follows_a_forward_leap_only_once_it_has_lasted)
{
    cr_assert_eq(advance(10, DAY), CLOCK_LEAPT);
    cr_assert_eq(advance(9 + CLOCK_LEAP_WAIT_MS, DAY), CLOCK_UNCHANGED);
    cr_assert_eq(database_clock_time(&held), START + 9 + CLOCK_LEAP_WAIT_MS);
    cr_assert_eq(advance(10 + CLOCK_LEAP_WAIT_MS, DAY), CLOCK_FOLLOWED);
    cr_assert_eq(database_clock_time(&held), START + 10 + CLOCK_LEAP_WAIT_MS + DAY);
}

Test(database_clock, a_return_or_another_leap_begins_the_wait_anew)
{
    cr_assert_eq(advance(0, DAY), CLOCK_LEAPT);
    cr_assert_eq(advance(1000, 0), CLOCK_RETURNED);
    cr_assert_eq(advance(CLOCK_LEAP_WAIT_MS, DAY), CLOCK_LEAPT);
    cr_assert_eq(advance(CLOCK_LEAP_WAIT_MS + 1000, 365 * DAY), CLOCK_LEAPT);
    cr_assert_eq(advance(INT64_C(2) * CLOCK_LEAP_WAIT_MS, 365 * DAY), CLOCK_UNCHANGED);
    cr_assert_eq(database_clock_time(&held), START + INT64_C(2) * CLOCK_LEAP_WAIT_MS);
}

Test(database_clock, never_follows_a_backward_leap_by_itself)
{
    cr_assert_eq(advance(0, -DAY), CLOCK_LEAPT);
    cr_assert_eq(advance(9 * DAY, -DAY), CLOCK_UNCHANGED);
    cr_assert_eq(database_clock_time(&held), START + 9 * DAY);
}
