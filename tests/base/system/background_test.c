#include <criterion/criterion.h>
#include <sys/resource.h>

#include "base/system/background.h"
#include "base/system/clock.h"

TestSuite(background, .timeout = 30);

enum { WORK_US = 20000 };

static int64_t cpu_us(const struct rusage *usage)
{
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000 + usage->ru_utime.tv_usec +
           usage->ru_stime.tv_usec;
}

static long sleeps_in_some_work(void)
{
    struct rusage before, after;
    getrusage(RUSAGE_THREAD, &before);
    do {
        background_pause();
        getrusage(RUSAGE_THREAD, &after);
    } while (cpu_us(&after) - cpu_us(&before) < WORK_US);
    return after.ru_nvcsw - before.ru_nvcsw;
}

Test(background, only_its_own_threads_pause_and_only_while_asked)
{
    enum { MANY = 10 };
    background_give_way_until(INT64_MAX);
    cr_assert_lt(sleeps_in_some_work(), MANY);
    background_begin(0);
    cr_assert_geq(sleeps_in_some_work(), MANY);
    background_give_way_until(clock_steady_us());
    cr_assert_lt(sleeps_in_some_work(), MANY);
}
