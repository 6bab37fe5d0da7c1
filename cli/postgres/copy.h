/* Makes Freshet's rows equal to a snapshot's, in place: a row that is right already stays as it is.
 */
#pragma once

#include "cli/postgres/mirror.h"

/* Copies each stale table, and removes those that are no longer followed. `snapshot` is in a
 * transaction that sees PostgreSQL as of the mirror's LSN. What is finished stays so after a kill.
 */
int copy_stale_tables(struct mirror *mirror, const struct schema *schema, PGconn *snapshot,
                      struct error *error);

/* The name of a table that Freshet has and the schema does not follow, or NULL. */
const char *copy_find_unfollowed(const struct mirror *mirror, const struct schema *schema);
