/* The published tables, as PostgreSQL's catalog describes them. */
#pragma once

#include "cli/postgres/fields.h"
#include "cli/postgres/source.h"

/* An SQL relation `keys`: the columns that name each table's rows in updates and deletes. */
#define SCHEMA_KEYS_SQL                                                                         \
    "keys AS NOT MATERIALIZED (SELECT indrelid, indkey::int2[] AS columns, indnkeyatts AS size" \
    " FROM pg_index JOIN pg_class c ON c.oid = indrelid WHERE indimmediate AND indisvalid AND"  \
    " CASE relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false ELSE indisprimary END)"

/* And `names`: what each is called in Freshet, where no two may look alike. */
#define SCHEMA_ESCAPED(name) "regexp_replace(" name ", '[\\\\.:/]', '\\\\\\&', 'g')"
#define SCHEMA_NAMES_SQL                                                           \
    "names AS NOT MATERIALIZED (SELECT c.oid, CASE nspname WHEN 'public' THEN '' " \
    "ELSE " SCHEMA_ESCAPED("nspname") " || '.' END || " SCHEMA_ESCAPED(            \
        "relname") " AS name"                                                      \
                   " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace)"

enum { KEY_COLUMNS_MAX = 32, TABLE_COLUMNS_MAX = 1600 }; /* PostgreSQL's own limits. */

struct schema_column {
    const char *name;
    const char *sql_name;
    const char *attribute; /* NULL if it is left out. */
    uint32_t type_id;
    bool is_key;
    struct field_form form;
};

struct schema_table {
    uint32_t id;
    const char *name;
    const char *sql_name;
    const char *row_filter; /* SQL. */
    bool is_partitioned;
    bool is_left_out;
    bool is_stale;  /* Freshet's rows are not to be trusted, until it is copied. */
    uint64_t shape; /* Changes with anything that may alter its facts without a row's write. */
    struct schema_column *columns; /* All that are published, in the order of the stream. */
    size_t column_count;
    size_t key[KEY_COLUMNS_MAX]; /* Indexes of columns. */
    size_t key_size;
};

/* Empty when zeroed. */
struct schema {
    struct schema_table *tables; /* By rising id. */
    size_t table_count;
    uint64_t digest;
    struct buffer query; /* Gives the result that `digest` is of. */
    PGresult *result;
    struct arena arena;
};

/* Replaces the contents. Fails, saying what to run, if a table cannot be followed. */
int schema_read(struct schema *schema, const struct source *source, PGconn *connection,
                struct error *error);
void schema_free(struct schema *schema);

/* Whether a later result of `query` still describes this schema. */
bool schema_matches(const struct schema *schema, const PGresult *result);

/* Each is NULL if there is none. */
const struct schema_table *schema_find(const struct schema *schema, uint32_t id);
const struct schema_table *schema_find_followed(const struct schema *schema, const char *name);

/* An attribute that every row of the table has. A key's last part tends to vary the most. */
static inline const char *schema_marker(const struct schema_table *table)
{
    return table->columns[table->key[table->key_size - 1]].attribute;
}
