#include <criterion/criterion.h>

#include "base/system/quota.h"

static struct quota *big, *small;

static void begin(void)
{
    quota_set_budget(8000);
    big = quota_open(slice_of_text("big"));
    small = quota_open(slice_of_text("small"));
}

TestSuite(quota, .init = begin, .timeout = 30);

Test(quota, what_is_new_leaves_room_for_growth_and_for_other_tenants)
{
    struct charge view = {.quota = big}, neighbour = {.quota = small};
    cr_assert_not(charge_try(&view, 6126, QUOTA_NEW));
    cr_assert_eq(quota_budget_used(), 0);
    cr_assert(charge_try(&view, 6125, QUOTA_NEW));
    cr_assert(charge_try(&view, 7000, QUOTA_GROWTH));
    cr_assert_not(charge_try(&view, 7001, QUOTA_GROWTH));
    cr_assert(charge_try(&view, 6999, QUOTA_NEW), "shrinking needs no room");
    cr_assert(charge_try(&neighbour, 700, QUOTA_NEW));
    cr_assert_eq(quota_budget_used(), 7699);
}

Test(quota, the_tenant_that_holds_most_is_the_one_over_its_share)
{
    struct charge view = {.quota = big}, neighbour = {.quota = small};
    charge_set(&view, 6000);
    cr_assert_eq(quota_share(small), 1750);
    charge_set(&neighbour, 1600);
    cr_assert_eq(quota_share(big), 5600);
    cr_assert(quota_is_exceeded(big) && !quota_is_exceeded(small));
}

Test(quota, temporary_memory_takes_room_but_puts_no_one_over)
{
    struct charge view = {.quota = big}, query = {.quota = small, .is_temporary = true};
    charge_set(&view, 6000);
    cr_assert_not(charge_try(&query, 1751, QUOTA_TEMPORARY));
    cr_assert(charge_try(&query, 1750, QUOTA_TEMPORARY));
    cr_assert_eq(quota_room(big, QUOTA_TEMPORARY), 6000 / 32);
    cr_assert_not(quota_is_exceeded(big));
}

Test(quota, a_refusal_names_the_lower_of_the_ceiling_and_the_budget)
{
    struct error error;
    quota_set_ceiling(big, 100);
    cr_assert_eq(quota_share(big), 100);
    cr_assert_eq(quota_refuse(big, &error), ERROR_BACKPRESSURE);
    cr_assert_str_eq(error.ceiling, "tenant-memory-ceiling");
    quota_set_ceiling(big, 0);
    cr_assert_eq(quota_refuse(big, &error), ERROR_BACKPRESSURE);
    cr_assert_str_eq(error.ceiling, "memory-budget");
    cr_assert(error.limit == 8000 && error.retry_after_ms == QUOTA_RETRY_MS);
}

Test(quota, a_large_release_is_told_once)
{
    struct charge view = {.quota = big};
    charge_set(&view, 3000);
    cr_assert_not(quota_take_large_release());
    charge_set(&view, 2500);
    cr_assert_not(quota_take_large_release());
    charge_set(&view, 1900);
    cr_assert(quota_take_large_release());
    cr_assert_not(quota_take_large_release());
}
