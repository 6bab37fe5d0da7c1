#include "base/background.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <time.h>

#include "base/clock.h"

enum { STRETCH_US = 200 }; /* Of work between two pauses. */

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

void background_pause(void)
{
    if (!is_background)
        return;
    int64_t now = clock_steady_us();
    if (now < pause_at)
        return;
    /* The kernel rounds this up to its timer slack, 50 us. A yield would not idle the core. */
    if (now < atomic_load_explicit(&giving_way_until, memory_order_relaxed))
        nanosleep(&(struct timespec){.tv_nsec = 1}, NULL);
    pause_at = clock_steady_us() + STRETCH_US;
}
