#include "proto/metrics/instruments.h"

#include <criterion/criterion.h>

TestSuite(instruments, .timeout = 10);

Test(instruments, a_bound_is_inclusive_and_a_quantile_lies_within_its_bucket)
{
    struct histogram histogram = {0};
    cr_assert_eq(histogram_quantile(&histogram, 0.5), 0);
    histogram_add(&histogram, 1000, 98);
    histogram_add(&histogram, 1001, 1);
    histogram_add(&histogram, 60000000, 1);
    cr_assert_float_eq(histogram_quantile(&histogram, 0.49), 0.00075, 1e-9);
    cr_assert_float_eq(histogram_quantile(&histogram, 0.985), 0.00175, 1e-9);
    cr_assert_eq(histogram_quantile(&histogram, 1), 10);
    cr_assert_eq(histogram.sum_us, 98000 + 1001 + 60000000);
}

Test(instruments, a_steady_rate_reads_the_same_at_any_interval)
{
    struct rate rate = {.unread = 1500};
    double after_long = rate_read(&rate, 15000000);
    rate.unread = 10;
    double after_short = rate_read(&rate, 100000);
    cr_assert_float_eq(after_long, 100, 1e-9);
    cr_assert_float_eq(after_short, 100, 1e-9);
    cr_assert_gt(rate_read(&rate, 100000), 90); /* One quiet moment is not the end of it. */
    cr_assert_eq(rate_read(&rate, 5000000), 0);
}
