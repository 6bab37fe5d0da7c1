/* Reads the slot from the mirror's LSN on, and commits what comes for the tables that are not
 * stale. An LSN is confirmed to PostgreSQL only once a commit that holds it has its receipt. */
#pragma once

#include "cli/postgres/transaction.h"

struct stream_plan {
    const struct source *source;
    PGconn *sql; /* For looking at the catalog meanwhile. */
    struct mirror *mirror;
    struct schema *schema;
    struct part_limits limits;
    uint64_t until; /* The LSN of a snapshot to catch up with, or 0 to go on. */
};

/* Returns 0, with all its commits on disk, when it reaches `until` or the schema has changed. */
int stream_follow(struct stream_plan plan, struct error *error);
