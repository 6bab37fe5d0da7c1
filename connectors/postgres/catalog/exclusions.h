/* What --exclude covers. A name is only where an exclusion starts: it goes on covering every table
 * and column that it has ever covered, by identity, and whatever takes any name that those have
 * had. So no migration widens what is copied. It ends when the follower is started without it.
 *
 * `rules` is a JSON object, stored in Freshet, with a member for each --exclude. Each has the sets
 * "tables" (names) and "ids" (partitions' too). One for a column also has "columns" (names) and
 * "numbers" (for each table's id, a set of column numbers). */
#pragma once

#include "connectors/postgres/catalog/pgcatalog.h"

/* The rules for the source's exclusions: those in `stored`, which may be NULL, and new ones for the
 * others. A new one must name something that exists. The caller owns the result. */
int exclusions_open(const struct pg_source *source, PGconn *sql, const json_t *stored,
                    json_t **rules, struct error *error);

/* For another PostgreSQL database, where ids mean other things. */
void exclusions_forget_ids(json_t *rules);

/* Reads the catalog, marks what is excluded in it and settles it. The rules grow to match.
 * `records` has the inventory's record of each table, by name. */
int exclusions_read_catalog(json_t *rules, const json_t *records, const struct pg_source *source,
                            PGconn *sql, struct pgcatalog **catalog, struct error *error);
