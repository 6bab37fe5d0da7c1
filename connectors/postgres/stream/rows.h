/* From a row to its entity and ops. */
#pragma once

#include "connectors/postgres/catalog/pgcatalog.h"

/* A part of a transaction has at most this, and so has a row, which is never split. */
enum { PART_BYTES_MAX = 56 << 20 };

/* A row is one of these for each of its table's columns. */
struct pg_field {
    enum { FIELD_IS_NULL, FIELD_IS_UNCHANGED, FIELD_IS_GIVEN } state;
    struct slice text;
};

/* The name lives in the arena. NULL if a part of the key is not given. */
const char *row_entity(const struct pgcatalog_table *table, const struct pg_field *row,
                       struct arena *arena);

/* The facts of one attribute. Those that are not `known` stay as they are. */
struct row_cell {
    bool is_known;
    struct field_values values;
};

/* A cell for each of the table's attributes, in the arena. */
struct row_cell *row_cells(const struct pgcatalog_table *table, const struct pg_field *row,
                           struct arena *arena);

/* Fails with ERROR_TOO_LARGE or ERROR_COMMIT_INVALID, naming the column, if Freshet would refuse
 * the row. Otherwise gives about how many bytes it adds to a commit. */
int row_check(const struct pgcatalog_table *table, const char *entity, const struct row_cell *cells,
              size_t *bytes, struct error *error);

/* Makes each known cell's attribute have exactly its values. Gives the number of facts touched. */
size_t row_put(freshet_commit *commit, const struct pgcatalog_table *table, const char *entity,
               const struct row_cell *cells);
