/* The one query by which the follower knows PostgreSQL's tables. It reads the catalog's own tables
 * and calls nothing that locks a user's, so it neither waits for a migration nor deadlocks one. */
#pragma once

#include "connectors/postgres/catalog/source.h"

/* An SQL expression for what the relation with this oid is called in Freshet, where no two may look
 * alike. */
#define PGCATALOG_ESCAPED(name) "regexp_replace(" name ", '[\\\\.:/]', '\\\\\\&', 'g')"
/* clang-format off */
#define PGCATALOG_NAME_OF(id)                                                                     \
    "(SELECT CASE nspname WHEN 'public' THEN '' ELSE " PGCATALOG_ESCAPED("nspname") " || '.' END" \
    " || " PGCATALOG_ESCAPED("relname") " FROM pg_class named JOIN pg_namespace space"            \
    " ON space.oid = named.relnamespace WHERE named.oid = " id ")"
/* clang-format on */

/* Appends the query. It gives each table's oid and a JSON description, by rising oid, and first a
 * row with oid 0 that changes with the publication. Columns and constraints are described for
 * published tables, and for those that the JSON object `also_described` has as keys.
 *
 * With `only`, it gives that table's row alone. */
void pgcatalog_query_put(struct buffer *out, const struct pg_source *source,
                         const char *also_described, uint32_t only);
