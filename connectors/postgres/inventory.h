/* What Freshet has of each table, and what readers may see of it.
 *
 * A table is *in step* when its rows are PostgreSQL's as of the mirror's LSN. At every other time
 * it is withheld: from the very commit in which it is found to be out of step, through its copy,
 * until the stream has come up to where that copy ended.
 *
 * Each name that has ever been followed has a record, a JSON value of SLOT_TABLE. Changes go into
 * the mirror's next commit, so records, marks and declarations always agree with the rows. Besides
 * what lineage.h keeps, a record has:
 *
 *   "name"
 *   "attributes"  what its rows may have, each with whether it is a marker; absent without rows
 *   "copied"      the state of the catalog that its rows fit; absent if it needs a copy
 *   "from"        where its copy ended, and in "boot" when the server had started, until released
 *   "withheld"    the reason, with "isSetAside"
 *   "isGone"      the name is not followed now
 *   "isWhole"     the publication listed it with no row filter and no column list
 *   "isWanted"    it is missing from the publication, though no one chose that
 *   "suspended"   the id of a table that the follower took out of the publication
 *   "hasLeft"     someone took it out of the publication
 *
 * One thread. */
#pragma once

#include "connectors/postgres/stream/mirror.h"
#include "connectors/postgres/stream/target.h"

struct inventory_entry {
    struct stream_target target; /* First, so that a stream's target leads to its entry. */
    const char *name;
    json_t *record;
    bool is_in_copy;
    /* Private: */
    char *stored; /* The record, as Freshet has it. */
    const char *trouble;
    struct error failure; /* Of its last copy, or of a change; no code if there is none. */
    int64_t retry_ms;     /* No copy starts before then. */
    int64_t pause_ms;
    uint64_t seen_digest; /* Of its table, when last reviewed. */
    json_t *declaration;  /* The last one written, and in which commit. */
    uint64_t declared_turn;
};

struct inventory {
    struct mirror *mirror;
    json_t *records; /* By name. */
    VECTOR(struct inventory_entry *) entries;
    struct pgcatalog *catalog; /* The last one reviewed. */
    size_t withheld_count;
    /* Private: */
    json_t *places; /* Each entry's index, by name. */
    int64_t boot;
};

/* `state` is from mirror_load(). `boot` is when PostgreSQL started. */
void inventory_open(struct inventory *inventory, struct mirror *mirror, const json_t *state,
                    int64_t boot);
void inventory_close(struct inventory *inventory);

struct inventory_entry *inventory_find(const struct inventory *inventory, const char *name);

/* Writes the entry's record, and withholds its table if that is out of step. */
void inventory_save(struct inventory *inventory, struct inventory_entry *entry);

/* For another PostgreSQL database, where ids mean other things. Saves nothing. */
void inventory_forget_ids(struct inventory *inventory);

/* Every table needs a copy. Saves nothing. */
void inventory_distrust(struct inventory *inventory);

/* Takes this catalog in place of the last, and brings every entry up to date with it. `sql` is for
 * looking into new partitions. It fails, and changes nothing, if a table to be followed has its
 * declaration from another slot. */
int inventory_review(struct inventory *inventory, struct pgcatalog *catalog, PGconn *sql,
                     struct error *error);

/* The table needs a copy. Unless the cause may pass by itself, it is set aside until one succeeds.
 * `spent_ms` is how long the attempt took, which lengthens the wait for the next. */
void inventory_fail(struct inventory *inventory, struct inventory_entry *entry,
                    const struct error *cause, int64_t spent_ms);

/* Whether its rows should be copied now, or removed if it has no table. */
bool inventory_wants_copy(const struct inventory_entry *entry, int64_t now_ms);

/* Around a copy. `table` is as the copy knew it, and NULL for a removal. A review must follow the
 * end, before the next release, as the catalog may have changed meanwhile. */
void inventory_begin_copy(struct inventory *inventory, struct inventory_entry *entry);
void inventory_end_copy(struct inventory *inventory, struct inventory_entry *entry,
                        const struct pgcatalog_table *table, uint64_t from);

/* Withholds the tables that this transaction has written to, as it is going in parts. */
void inventory_withhold_written(struct inventory *inventory, uint64_t transaction_lsn);

/* Sets aside what is withheld, as nothing will complete it. */
void inventory_abandon(struct inventory *inventory, const char *reason);

/* Call between transactions. Releases, all together, the tables that are in step at this LSN. */
void inventory_release(struct inventory *inventory, uint64_t lsn);

/* True while no table can be read, and some are being loaded. */
bool inventory_is_copying(const struct inventory *inventory);
