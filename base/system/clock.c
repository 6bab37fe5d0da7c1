#include "base/system/clock.h"

#include <stdatomic.h>
#include <time.h>

#define NO_OFFSET INT64_MIN

static _Atomic int64_t database_offset = NO_OFFSET;

static int64_t microseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_wall_ms(void)
{
    return microseconds(CLOCK_REALTIME) / 1000;
}

int64_t clock_steady_us(void)
{
    return microseconds(CLOCK_MONOTONIC);
}

struct clock_reading clock_read(void)
{
    return (struct clock_reading){microseconds(CLOCK_BOOTTIME) / 1000, clock_wall_ms()};
}

int64_t clock_database_ms(void)
{
    int64_t offset = database_offset;
    return offset == NO_OFFSET ? clock_wall_ms() : database_time(offset, clock_read());
}

void clock_set_database_offset(int64_t offset)
{
    if (database_offset != offset)
        database_offset = offset;
}
