/* Database time: the time by which facts start and end, history ages, and leases and tokens expire.
 *
 * What has expired stays expired, so database time must not trust every move of the wall clock. It
 * starts at the wall clock, and *is* the wall clock for as long as that keeps step with the boot
 * clock, give or take small corrections. When the wall clock leaps, database time goes on with the
 * boot clock instead. It follows a forward leap that has lasted ten minutes, or that the operator
 * accepts. It follows a backward leap only on the operator's command.
 *
 * Say that the wall clock shows next year for three seconds. Database time advances by three
 * seconds, then the two agree again, and nothing has happened.
 *
 * These functions read no clock; base/system/clock.h does. All times are in milliseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    CLOCK_CORRECTION_MS_MAX = 5000, /* A larger step of the wall clock is a leap. */
    CLOCK_LEAP_WAIT_MS = 10 * 60 * 1000,
};

struct clock_reading {
    int64_t boot; /* Since the machine started, time asleep included. No one can set it. */
    int64_t wall; /* Since 1970. */
};

static inline bool clock_step_is_leap(int64_t step)
{
    return step > CLOCK_CORRECTION_MS_MAX || step < -CLOCK_CORRECTION_MS_MAX;
}

/* Database time at a reading, given the `offset` of the clock below. */
static inline int64_t database_time(int64_t offset, struct clock_reading reading)
{
    int64_t expected = reading.boot + offset;
    return clock_step_is_leap(reading.wall - expected) ? expected : reading.wall;
}

/* Zero it to start. One thread. */
struct database_clock {
    bool has_started;
    struct clock_reading reading; /* The last. */
    int64_t offset;               /* Database time less the boot clock. */
    int64_t leap;    /* The wall clock less database time when it leapt; 0 while they agree. */
    int64_t leap_at; /* On the boot clock. */
};

enum clock_event {
    CLOCK_UNCHANGED,
    CLOCK_LEAPT,    /* By `leap`. Another leap begins the wait anew. */
    CLOCK_RETURNED, /* The wall clock agrees with database time again. */
    CLOCK_FOLLOWED, /* A forward leap has lasted long enough. */
};

enum clock_event database_clock_advance(struct database_clock *clock, struct clock_reading reading);

/* Sets database time to the wall clock of the last reading, whichever way that is. */
void database_clock_follow(struct database_clock *clock);

static inline int64_t database_clock_time(const struct database_clock *clock)
{
    return clock->reading.boot + clock->offset;
}
