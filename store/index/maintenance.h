/* The store's work off the commit path: checkpoints, trimming, and purging dropped databases. Each
 * call does one bounded step, and may be repeated after a failure. One thread, with no clock. */
#pragma once

#include "store/admin/store.h"

struct upkeep;

struct upkeep *upkeep_new(struct store *store);
void upkeep_destroy(struct upkeep **upkeep);

/* Says that a database has new durable positions. */
void upkeep_touch(struct upkeep *upkeep, uint32_t database);

/* Brings the indexes of the touched databases toward their heads, while this says so. */
bool upkeep_needs_checkpoint(const struct upkeep *upkeep);
int upkeep_checkpoint(struct upkeep *upkeep, struct error *error);

/* Frees the memory that checkpoints keep for each other, to spare them page faults. */
void upkeep_rest(struct upkeep *upkeep);

/* Removes some of what retention no longer covers, or of a dropped database. Sets `again` to the
 * time of the next call: at most `now` if there is more, INSTANT_NEVER if only a write makes more.
 */
int upkeep_trim(struct upkeep *upkeep, int64_t now, int64_t *again, struct error *error);
