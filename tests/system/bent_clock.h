/* Moves the wall clock of the programs that a test starts, through tests/shims/wall_clock.c. */
#pragma once

#include <stdint.h>

extern _Atomic int64_t *leap_s;

/* Programs that start from now on, until LD_PRELOAD is unset, have a wall clock that is `*leap_s`
 * ahead. */
void bend_clock(int64_t seconds);
