/* IANA time zones. Times are in seconds since 1970; a *local* one is what a clock in the zone
 * shows, counted as if that were UTC. A zone belongs to the thread that found it. */
#pragma once

#include "base/slice.h"
#include "query/functions/budget.h"

struct zone;

/* Such as "2025b". Any thread. */
const char *zone_rules_version(void);

/* NULL if there is none of that name, in any letter case. It lasts until the thread's next call.
 * The budget pays for finding it, and for a few conversions. */
struct zone *zone_find(struct slice name, struct budget *budget);

/* How many seconds the zone is ahead of UTC at that time. */
int64_t zone_offset(struct zone *zone, int64_t time);

/* The time at which the zone's clocks show `local`. If they skip it, the offset from before the
 * change counts; if they show it twice, the one from after. */
int64_t zone_time_of_local(struct zone *zone, int64_t local);
