/* The store's work off the commit path: checkpoints, trimming, and purging dropped databases.
 *
 * The problem. A commit changes a few entries in each of several orders, far apart on disk. Writing
 * them at once would cost many pages for each commit. But the journal alone cannot be searched, and
 * cannot be kept for ever.
 *
 * The idea. A commit only appends to the journal. Now and then a *checkpoint* takes all that has
 * come since the last one, sorts it, and merges it into the blocks in one pass, so that each block
 * is rewritten once however many commits touched it. Readers make up the difference in memory
 * (store/read/overlay.h).
 *
 * The invariant. A database's blocks hold exactly its facts at one position, which is stored in the
 * same LMDB transaction as they are. That position is durable in the journal, and trimming never
 * passes it: oldest <= checkpoint <= head. So a crash at any moment needs no repair.
 *
 * A worked case. The checkpoint is at 10, where task t1 is "open". Position 11 makes it "doing",
 * and 12 makes it "done". The next checkpoint reads both, and finds that "doing" came and went. In
 * the entity order and in the attribute order it deletes the entry for "open" and adds one for
 * "done". The count of `status` is unchanged. It stores 12 and commits. After a crash before that
 * commit the indexes are still at 10, and the work is done again. After the commit, 11 and 12 may
 * be trimmed once retention no longer covers them, and a later position is the head.
 *
 * Each call does one bounded step, and may be repeated after a failure. One thread, with no clock:
 * checkpointer.h decides when. */
#pragma once

#include "base/error.h"

struct store;
struct maintenance;

struct maintenance *maintenance_new(struct store *store);
void maintenance_destroy(struct maintenance **maintenance);

/* Says that a database has new durable positions. */
void maintenance_touch(struct maintenance *maintenance, uint32_t database);

/* Brings the indexes of the touched databases toward their heads, while this says so. */
bool maintenance_needs_checkpoint(const struct maintenance *maintenance);
int maintenance_checkpoint(struct maintenance *maintenance, struct error *error);

/* Frees the memory that checkpoints keep for each other, to spare them page faults. */
void maintenance_free_buffers(struct maintenance *maintenance);

/* Removes some of what retention no longer covers, or of a dropped database. Sets `again` to the
 * time of the next call: at most `now` if there is more, INSTANT_NEVER if only a write makes more.
 */
int maintenance_trim(struct maintenance *maintenance, int64_t now, int64_t *again,
                     struct error *error);
