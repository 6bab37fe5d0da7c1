/* The write-ahead log, and the one call that commits. Any thread.
 *
 * The room store/log owns the journal's two files and all their records. Something is *committed*
 * once wal_commit() has returned 0 for its group (group.h), and history.h shows exactly that.
 *
 * The problem. An LMDB transaction takes two syncs and several pages, however little it writes.
 *
 * The idea. A small group is appended to a file of fixed size, with one sync of about one page.
 * That holds for segments and changes to the catalog alike. Readers find these records in memory.
 * A *flush* later moves them all into LMDB in one transaction: before a checkpoint, at an orderly
 * stop, or along with a group that is too large or does not fit. The file is then reused from its
 * start, in a new *cycle*.
 *
 * The invariant. What is committed is LMDB, and then the entries of the cycle that LMDB names. An
 * entry's checksum covers its cycle, and a flush raises the cycle in its own transaction. So a
 * flush voids every entry at the moment that it makes them needless, with no write to this file.
 *
 * A case. In cycle 7 a database is made, gets a commit, and has a lease saved: three entries and
 * three syncs. After a crash LMDB still names cycle 7, so the three are read back. Had a flush come
 * first, it would name cycle 8, and the same bytes would fail their checksums.
 *
 * Each group is one entry, at the start of a sector:
 *
 *   +-----------+---------------------------------------------------+----------+
 *   | size le32 | for each record: database le32, size le32, record | checksum |
 *   +-----------+---------------------------------------------------+----------+
 *
 * The key of the checksum (checksum.h) is | cycle le64 | the entry's offset le32 |. A record is a
 * segment (envelope.h), or if the database is 0 a change to the catalog (catalog.h):
 *
 *   | key size u8 | 1 to delete the key, else 0 | key | value |
 */
#pragma once

#include "store/log/disk.h"
#include "store/log/group.h"

struct wal;

/* The records that were in the log at one moment. None when zeroed. */
struct wal_snapshot {
    struct wal_cycle *cycle;
    size_t size; /* Of their entries. */
    uint32_t segment_count;
    uint32_t change_count;
};

/* These two give an errno. The first makes the file of a new store, and the second of a backup. */
int wal_create(int folder);
int wal_copy(struct wal_snapshot snapshot, int folder);

/* Open LMDB's file first. Fails with ERROR_CORRUPT if any entry but the last is damaged. */
int wal_open(struct store *store, const char *folder, bool may_write, struct error *error);
void wal_close(struct wal **wal);

/* Makes a group durable, and sets `outcome` even on success. After ERROR_STORAGE_FULL nothing was
 * written. After any other failure that is unknown, and every later call of these two fails. */
int wal_commit(struct store *store, const struct commit_group *group, struct error *outcome);
int wal_flush(struct store *store, struct error *error);

/* Together with a transaction of the journal that is begun afterwards, these records are all that
 * was committed at this call. Some may be in both. */
struct wal_snapshot wal_snapshot_take(const struct store *store);
void wal_snapshot_release(struct wal_snapshot *snapshot);

/* A database's first segment that ends at or after `position`, and its last. Borrowed until the
 * release; false if there is none. */
bool wal_find_segment(struct wal_snapshot snapshot, uint32_t database, uint64_t position,
                      struct slice *segment);
bool wal_last_segment(struct wal_snapshot snapshot, uint32_t database, struct slice *segment);

/* The changes to the catalog that are newer than a transaction begun after the snapshot, oldest
 * first. There are none if a flush came in between: the transaction has them, and maybe later ones.
 */
size_t wal_catalog_changes(struct wal_snapshot snapshot, const struct store *store, MDB_txn *txn,
                           const struct catalog_change **changes);
