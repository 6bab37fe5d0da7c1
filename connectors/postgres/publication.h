/* The publication. The follower makes and alters only the default one, and never leaves a table in
 * it whose updates PostgreSQL would then refuse. */
#pragma once

#include "connectors/postgres/inventory.h"

/* Fails, saying what to run, unless it sends every kind of change. With `*is_missing`, it is the
 * default one and has yet to be made. */
int publication_check(const struct pg_source *source, PGconn *sql, bool *is_missing,
                      struct error *error);

/* Of every table in the source's schemas that can be followed. Logs why each other is left out. */
int publication_create(const struct pg_source *source, PGconn *sql, const struct pgcatalog *catalog,
                       struct error *error);

/* Logs each table that is not in the publication, and was not in `before`, which may be NULL. */
void publication_report_new(const struct pg_source *source, const struct inventory *inventory,
                            const struct pgcatalog *before);

/* Takes out a table that has lost its replica identity, and puts in one that has got it back or has
 * been rebuilt. What PostgreSQL does not allow now is left for the next call. Sends commits. */
int publication_mend(const struct pg_source *source, PGconn *sql, struct inventory *inventory,
                     bool *has_changed, struct error *error);
