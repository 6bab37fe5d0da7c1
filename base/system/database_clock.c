#include "base/system/database_clock.h"

void database_clock_follow(struct database_clock *clock)
{
    clock->has_started = true;
    clock->offset = clock->reading.wall - clock->reading.boot;
    clock->leap = 0;
}

enum clock_event database_clock_advance(struct database_clock *clock, struct clock_reading reading)
{
    clock->reading = reading;
    int64_t gap = reading.wall - database_clock_time(clock);
    if (!clock->has_started || !clock_step_is_leap(gap)) {
        bool had_leapt = clock->leap;
        database_clock_follow(clock);
        return had_leapt ? CLOCK_RETURNED : CLOCK_UNCHANGED;
    }
    if (!clock->leap || clock_step_is_leap(gap - clock->leap)) {
        clock->leap = gap;
        clock->leap_at = reading.boot;
        return CLOCK_LEAPT;
    }
    if (gap < 0 || reading.boot - clock->leap_at < CLOCK_LEAP_WAIT_MS)
        return CLOCK_UNCHANGED;
    database_clock_follow(clock);
    return CLOCK_FOLLOWED;
}
