/* The system's clocks. Only shells read them; cores are told the time. */
#pragma once

#include "base/system/database_clock.h"

int64_t clock_wall_ms(void);   /* Since 1970; may jump either way. */
int64_t clock_steady_us(void); /* Never goes back. */

static inline int64_t clock_steady_ms(void)
{
    return clock_steady_us() / 1000;
}

struct clock_reading clock_read(void);

/* Database time (base/system/database_clock.h), for any thread. A broker's journal keeps it by
 * passing on its clock's offset, and a remote worker takes it from the broker. Until then it is the
 * wall clock. */
int64_t clock_database_ms(void);
void clock_set_database_offset(int64_t offset);
