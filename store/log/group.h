/* A commit group: what one sync of the journal makes durable, all or nothing. It holds segments of
 * any databases, and changes to the catalog. Empty when zeroed. One thread at a time. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"
#include "base/vector.h"

struct store;
struct writing;

struct group_segment {
    uint32_t database;
    struct buffer bytes; /* A finished segment (envelope.h), which the group owns. */
};

/* Only catalog.h makes these. */
struct catalog_change {
    struct slice key;
    struct slice value; /* NULL data deletes the key. */
};

struct commit_group {
    VECTOR(struct group_segment) segments;
    VECTOR(struct catalog_change) changes;
    struct arena arena; /* Holds the changes' bytes. */
};

/* Writes straight to LMDB, for a store whose write-ahead log is empty, as a replica's always is.
 * Otherwise use wal_commit(), which has the same outcomes. */
int group_write(struct store *store, const struct commit_group *group, struct error *outcome);

/* These add a group, or one of its parts, to a transaction of the journal. */
void group_put(const struct store *store, struct writing *writing,
               const struct commit_group *group);
void group_put_segment(const struct store *store, struct writing *writing, uint32_t database,
                       struct slice segment);
void group_put_change(const struct store *store, struct writing *writing,
                      const struct catalog_change *change);

/* Changes store_stamp() for the group's databases. Call it once readers can find the group. */
void group_stamp(struct store *store, const struct commit_group *group);

void group_clear(struct commit_group *group);
void group_free(struct commit_group *group);
