/* The journal's newest runs, on their way into its LMDB file. An LMDB transaction takes two syncs
 * and several pages, so a small group is made durable here with one sync of one page. Many of them
 * move on later, in one transaction. Meanwhile readers find them in memory (history.h).
 *
 * The file has a fixed size. It holds an entry for each group, each at the start of a sector:
 *
 *   +-----------+--------------------------------------------+------+
 *   | size le32 | for each run: database le32, size le32, run | seal |
 *   +-----------+--------------------------------------------+------+
 *
 * The key of the seal (seal.h) is | lap le64 | the entry's offset le32 |. The transaction that
 * takes the runs also raises the lap in the catalog, which voids every entry at once.
 *
 * Any thread. */
#pragma once

#include "store/log/group.h"

struct intake;

/* These two give an errno. The first makes the file of a new store. */
int intake_create(int folder);

/* The runs that were in the intake at one moment. None when zeroed. */
struct recent {
    struct lap *lap;
    size_t count;
};

int intake_copy(struct recent recent, int folder); /* For a backup. */

/* After the journal's LMDB file. Fails with ERROR_CORRUPT if an entry is lost before the last. */
int intake_open(struct store *store, const char *folder, bool may_write, struct error *error);
void intake_close(struct intake **intake);

/* Makes a group durable, here if it is small and otherwise as group_write() does, with the same
 * outcomes. Once a sync has failed, so does every call of these two. */
int intake_commit(struct store *store, const struct commit_group *group, struct error *outcome);
int intake_drain(struct store *store, struct error *error); /* Moves every run into LMDB. */

/* Together with a transaction of the journal that is begun afterwards, these runs are all that was
 * durable at this call. Some may be in both. */
struct recent recent_hold(const struct store *store);
void recent_release(struct recent *recent);

/* A database's first run that ends at or after `position`, and its last. Borrowed until the
 * release; false if there is none. */
bool recent_find(struct recent recent, uint32_t database, uint64_t position, struct slice *run);
bool recent_last(struct recent recent, uint32_t database, struct slice *run);
