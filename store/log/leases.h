/* Leases, which lie in the journal's catalog and are synced with its groups.
 *
 *   | 'L' | database, be32 | id |           the lease, as the journal's core packs it
 */
#pragma once

#include "store/log/disk.h"
#include "store/log/group.h"

/* Calls `visit` for each lease of a database, with bytes borrowed from the transaction. */
void leases_visit(const struct store *store, MDB_txn *txn, uint32_t database,
                  void (*visit)(void *context, struct slice lease), void *context);

/* These take effect when the group is written. */
void leases_put(struct commit_group *group, uint32_t database, struct slice id, struct slice lease);
void leases_delete(struct commit_group *group, uint32_t database, struct slice id);
void leases_delete_all(const struct store *store, MDB_txn *txn, struct commit_group *group);
