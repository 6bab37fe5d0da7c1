/* The core's database time (base/system/database_clock.h): what it tells the operator about
 * leaps, and the operator's commands.
 *
 * A database's positions never go back in time by themselves. So one whose last position is dated
 * after database time stands still until that catches up, as happens after a start with the clock
 * far ahead. A rewind gives it a tick back to the present, at which the facts that started or ended
 * too early are as they were before. Its subscribers were promised that time only advances, so it
 * also gets a new generation. */
#pragma once

#include "broker/journal/core/state.h"

void timekeeping_advance(struct journal_core *core, struct clock_reading reading); /* Sets `now`. */

/* How far the wall clock is ahead of database time, and how far some database is ahead of the wall
 * clock. Each is 0 unless that is more than a small correction. */
uint64_t timekeeping_leap_ms(const struct journal_core *core);
uint64_t timekeeping_ahead_ms(const struct journal_core *core);

/* Each sets database time to the wall clock: the first only forward, and the second only back. */
void timekeeping_accept(struct journal_core *core);
void timekeeping_rewind(struct journal_core *core, database_ids *rewound);
