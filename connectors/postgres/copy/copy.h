/* Makes Freshet's rows of one table equal to a snapshot's, in place: a row that is right already
 * stays as it is, with whatever others have added to its entity. */
#pragma once

#include "connectors/postgres/copy/host.h"
#include "connectors/postgres/stream/transaction.h"

struct copy_plan {
    const struct follower_host *host;
    const struct pg_source *source;
    struct mirror *mirror;
    struct part_limits limits;
    PGconn *snapshot; /* In a transaction, which outlasts a failed copy. */
    PGconn *present;  /* In none, so that it sees the catalog as it is now. */
};

/* `old` has the attributes that Freshet's rows may have, as in inventory.h, and is NULL if there
 * are no rows. Fails if the table is no longer as described, or if another session needs its lock.
 * Some commits may still be in flight. */
int copy_table(const struct copy_plan *plan, const struct pgcatalog_table *table, json_t *old,
               struct error *error);

/* Removes every row, and uses neither connection. */
int copy_remove_rows(const struct copy_plan *plan, json_t *old, struct error *error);
