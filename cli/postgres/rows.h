/* From a row to its entity and ops. */
#pragma once

#include "cli/postgres/schema.h"

/* A row is one of these for each of its table's columns. */
struct field {
    enum { FIELD_IS_NULL, FIELD_IS_UNCHANGED, FIELD_IS_GIVEN } state;
    struct slice text;
};

/* The name lives in the arena. NULL if a part of the key is not given. */
const char *row_entity(const struct schema_table *table, const struct field *row,
                       struct arena *arena);

/* None for NULL. */
struct field_values row_values(const struct schema_column *column, const struct field *field,
                               struct arena *arena);

/* Makes the attribute have exactly these values. Fails if one is too large for a fact. */
int row_put(freshet_commit *commit, const char *entity, const char *attribute,
            struct field_values values, struct error *error);
