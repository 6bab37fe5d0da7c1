#include "base/system/background.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <time.h>

#include "base/system/clock.h"

/* With the kernel's timer slack of 50 us, a pause is as long as the stretch of work before it. */
enum { STRETCH_US = 200, PAUSE_US = 150 };

static _Atomic int64_t giving_way_until;
static _Thread_local bool is_background;
static _Thread_local int64_t pause_at;

void background_begin(int niceness)
{
    is_background = true;
    /* On Linux this is the thread's own. */
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + niceness);
}

void background_give_way_until(int64_t steady_us)
{
    atomic_store_explicit(&giving_way_until, steady_us, memory_order_relaxed);
}

static bool is_giving_way(int64_t now)
{
    return now < atomic_load_explicit(&giving_way_until, memory_order_relaxed);
}

void background_pause(void)
{
    if (!is_background)
        return;
    int64_t now = clock_steady_us();
    if (now < pause_at)
        return;
    if (is_giving_way(now))
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_US * 1000L}, NULL);
    pause_at = clock_steady_us() + STRETCH_US;
}

void background_yield(void)
{
    if (is_giving_way(clock_steady_us()))
        sched_yield();
}
