/* What one sync of the journal makes durable, all or nothing. Empty when zeroed. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"
#include "base/vector.h"

struct store;
struct writing;

struct group_run {
    uint32_t database;
    struct buffer bytes; /* Sealed; the group owns them. */
};

struct group_edit {
    struct slice key;   /* Of the catalog. */
    struct slice value; /* NULL data deletes it. */
};

struct commit_group {
    VECTOR(struct group_run) runs;
    VECTOR(struct group_edit) edits;
    struct arena arena; /* Holds the edits' bytes. */
};

/* Writes to LMDB and syncs, on any thread. Sets `outcome` even on success. After ERROR_STORAGE_FULL
 * nothing was written; after any other failure that is unknown. No run may overtake those in the
 * intake, so a broker's go through intake_commit(). */
int group_write(struct store *store, const struct commit_group *group, struct error *outcome);
void group_put(const struct store *store, struct writing *writing,
               const struct commit_group *group);

/* For store_stamp(), once readers can find the group. */
void group_stamp(struct store *store, const struct commit_group *group);

void group_clear(struct commit_group *group);
void group_free(struct commit_group *group);
