/* The system's clocks. Only shells read them; cores are told the time. */
#pragma once

#include <stdint.h>

int64_t clock_wall_ms(void);   /* Since 1970; may jump either way. */
int64_t clock_steady_us(void); /* Never goes back. */

static inline int64_t clock_steady_ms(void)
{
    return clock_steady_us() / 1000;
}
