/* PostgreSQL's tables at one moment. A partitioned table is one table, with its partitions.
 *
 * A catalog is counted and freed on the thread that read it. Once exclusions_apply() and
 * pgcatalog_settle() have run it no longer changes, and any thread may read its tables. */
#pragma once

#include "base/table.h"
#include "base/vector.h"
#include "connectors/postgres/catalog/fields.h"
#include "connectors/postgres/catalog/records.h"
#include "connectors/postgres/catalog/source.h"

enum { KEY_COLUMNS_MAX = 32, TABLE_COLUMNS_MAX = 1600 }; /* PostgreSQL's own limits. */

struct pgcatalog_column {
    const char *name;
    const char *sql_name;
    uint32_t type_id;
    bool is_sent; /* In the stream. */
    bool is_key;
    bool is_excluded;
    struct field_form form;
    const char *attribute;
    const char *literal_attribute; /* An array's second attribute, for its whole text; or NULL. */
    json_t *description;           /* As pgcatalog_query.c gives it. */
};

/* An attribute that the follower writes. */
struct pgcatalog_attribute {
    const char *name;
    size_t column;
    struct field_form form;
};

struct pgcatalog_table {
    struct slice name_key;
    uint32_t id;
    const char *name;
    const char *sql_name;
    bool is_published;
    bool is_partitioned;
    bool is_excluded;
    bool is_streamed_via_root; /* Otherwise each partition's changes come under its own id. */
    uint32_t filter_id;        /* The row of pg_publication_rel with its row filter, or 0. */

    /* Each of these is NULL, or says what is wrong and what to run: */
    const char *trouble;    /* Its changes cannot be followed. */
    const char *unreadable; /* Its rows cannot be copied. */
    const char *harm;       /* While it is published, PostgreSQL refuses its updates. */

    struct pgcatalog_column *columns; /* None unless it is published or was asked for. */
    size_t column_count;
    size_t key[KEY_COLUMNS_MAX]; /* Indexes of columns. */
    size_t key_size;
    struct pgcatalog_attribute *attributes;
    size_t attribute_count;

    json_t *description;
    uint64_t digest; /* Of the description. */
    uint64_t shape;  /* Changes with what decides which facts a row becomes. */
};

struct pgcatalog {
    VECTOR(struct pgcatalog_table) tables;
    struct buffer query; /* That it was read by. */
    /* Private: */
    size_t holders;
    uint64_t digest;
    struct table by_name;
    struct table by_member;
    struct arena arena;
};

/* `also_described` is a set of unpublished tables' names whose columns are wanted. */
int pgcatalog_read(const struct pg_source *source, PGconn *sql, const json_t *also_described,
                   struct pgcatalog **catalog, struct error *error);

/* Works out each table's attributes and shape, from what is now marked as excluded. */
void pgcatalog_settle(struct pgcatalog *catalog);

struct pgcatalog *pgcatalog_hold(struct pgcatalog *catalog);
void pgcatalog_release(struct pgcatalog *catalog); /* Takes NULL. */

/* Whether a later result of `query` still describes it. */
bool pgcatalog_matches(const struct pgcatalog *catalog, const PGresult *result);

/* Asks whether a published table is still exactly as described. */
int pgcatalog_check_table(const struct pg_source *source, PGconn *sql,
                          const struct pgcatalog_table *table, bool *is_same, struct error *error);

/* The table with this id or with such a partition; or with this name. NULL if there is none. */
const struct pgcatalog_table *pgcatalog_find(const struct pgcatalog *catalog, uint32_t id);
const struct pgcatalog_table *pgcatalog_find_named(const struct pgcatalog *catalog,
                                                   const char *name);

/* Text that lasts as long as the catalog. */
const char *pgcatalog_printf(struct pgcatalog *catalog, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

static inline bool pgcatalog_follows(const struct pgcatalog_column *column)
{
    return column->is_sent && !column->is_excluded;
}

/* An attribute that every row of the table has. A key's last part tends to vary the most. */
static inline const char *pgcatalog_marker(const struct pgcatalog_table *table)
{
    return table->columns[table->key[table->key_size - 1]].attribute;
}
