/* The journal's table of databases and tenants. Names are written as a le32 size and the bytes.
 *
 *   | 'D' | id, be32 |                      generation le64, env, tenant, name
 *   | 'E' | id, be32 |                      its epochs (proto/epochs.h); in a replica, the last
 *   | 'X' | id, be32 |                      nothing: dropped, and not yet purged
 *   | 'T' | identity of (env, tenant) |     the tenant's ceilings, as the journal's core packs them
 *   | 'L' | …                               store/log/leases.h
 *   | 'N' |                                 the last id given out, le32
 *   | 'I' |                                 the lap of the intake (intake.h), le64
 *
 * What is returned is borrowed from the transaction. */
#pragma once

#include "store/log/disk.h"
#include "store/log/group.h"

struct catalog_database {
    uint32_t id;
    uint64_t generation;
    struct slice env;
    struct slice tenant;
    struct slice name;
};

uint64_t catalog_new_generation(void);

/* Finds the database with the lowest id above `database->id`. */
bool catalog_next(const struct store *store, MDB_txn *txn, struct catalog_database *database);

bool catalog_has(const struct store *store, MDB_txn *txn, uint32_t id);
bool catalog_is_dropping(const struct store *store, MDB_txn *txn, uint32_t id);
uint32_t catalog_last_id(const struct store *store, MDB_txn *txn);
uint32_t catalog_next_dropped(const struct store *store, MDB_txn *txn, uint32_t after); /* Or 0. */
struct slice catalog_epochs(const struct store *store, MDB_txn *txn, uint32_t id);
struct slice catalog_ceilings(const struct store *store, MDB_txn *txn, struct slice tenant);

/* These take effect when the group is written. Ids must be added in rising order. */
void catalog_add(struct commit_group *group, const struct catalog_database *database);
void catalog_replace(struct commit_group *group, const struct catalog_database *database);
void catalog_drop(struct commit_group *group, uint32_t id);
void catalog_set_epochs(struct commit_group *group, uint32_t id, struct slice epochs);
void catalog_set_ceilings(const struct store *store, struct commit_group *group,
                          struct slice tenant, struct slice ceilings);

/* Once nothing is left of a dropped database. */
void catalog_forget(const struct store *store, struct writing *writing, uint32_t id);

bool catalog_read_lap(const struct store *store, uint64_t *lap); /* False if it is damaged. */
void catalog_set_lap(const struct store *store, struct writing *writing, uint64_t lap);

/* For a restore. It drops every lease too, since their cursors are of the old history. */
int catalog_renew_generations(struct store *store, struct error *error);
