#include "connectors/postgres/catalog/exclusions.h"

#include "base/system/log.h"
#include "connectors/postgres/catalog/pgcatalog_query.h"

/* A misspelt name must not let a column through that was meant to stay in PostgreSQL. */
static int check_exists(PGconn *sql, struct slice table, const char *column, const char *flag,
                        struct error *error)
{
    struct buffer test = {0};
    source_put_literal(&test, table);
    if (column) {
        buffer_put_text(&test, " AND attname::text = ");
        source_put_literal(&test, slice_of_text(column));
    }
    bool exists;
    int code = source_test(sql, &exists, error,
                           "SELECT true FROM pg_class c JOIN pg_attribute ON attrelid = c.oid"
                           " WHERE " PGCATALOG_NAME_OF("c.oid") " = %s LIMIT 1",
                           buffer_text(&test));
    buffer_free(&test);
    return code || exists ? code
                          : FAIL(error, ERROR_USAGE,
                                 "--exclude %.200s names no TABLE and no TABLE/COLUMN", flag);
}

static int add_rule(json_t *rules, PGconn *sql, const char *flag, struct error *error)
{
    size_t size = 0;
    while (flag[size] && flag[size] != '/')
        size += flag[size] == '\\' && flag[size + 1] ? 2 : 1;
    const char *column = flag[size] ? flag + size + 1 : NULL;
    if (check_exists(sql, slice_of(flag, size), column, flag, error))
        return (int)error->code;
    json_t *rule = record_part(rules, flag);
    json_object_setn_new(record_part(rule, "tables"), flag, size, json_true());
    if (column)
        record_add(record_part(rule, "columns"), column);
    record_set_flag(rule, "isNew", true);
    return 0;
}

int exclusions_open(const struct pg_source *source, PGconn *sql, const json_t *stored,
                    json_t **rules, struct error *error)
{
    *rules = json_object();
    for (const char *const *flag = source->exclusions; *flag; flag++)
        if (record_has(stored, *flag))
            json_object_set_new(*rules, *flag, json_deep_copy(json_object_get(stored, *flag)));
        else if (add_rule(*rules, sql, *flag, error))
            return (int)error->code;
    return 0;
}

void exclusions_forget_ids(json_t *rules)
{
    const char *flag;
    json_t *rule;
    json_object_foreach (rules, flag, rule) {
        json_object_del(rule, "ids");
        json_object_del(rule, "numbers");
    }
}

/* ---- Tables */

static void cover(json_t *rule, int64_t id, const char *name)
{
    record_add(record_part(rule, "ids"), record_key(id).text);
    record_add(record_part(rule, "tables"), name);
}

/* Whether the rule covers the relation by name or by id. From then on it does by both. */
static bool meets(json_t *rule, int64_t id, const char *name)
{
    bool is_covered = record_has(json_object_get(rule, "tables"), name) ||
                      record_has(json_object_get(rule, "ids"), record_key(id).text);
    if (is_covered)
        cover(rule, id, name);
    return is_covered;
}

/* The name of one of the table's "ancestors" or "members" that the rule covers, or NULL. */
static const char *meets_any(json_t *rule, const struct pgcatalog_table *table,
                             const char *relatives)
{
    const char *met = NULL;
    size_t i;
    const json_t *relative;
    json_array_foreach(
        json_object_get(table->description, relatives), i,
        relative) if (meets(rule, record_number(relative, "id"), record_text(relative, "name")))
        met = record_text(relative, "name");
    return met;
}

/* Its partitions stay covered when they are detached. */
static void cover_members(json_t *rule, const struct pgcatalog_table *table)
{
    size_t i;
    const json_t *member;
    cover(rule, table->id, table->name);
    json_array_foreach(json_object_get(table->description, "members"), i, member)
        record_add(record_part(rule, "ids"), record_key(record_number(member, "id")).text);
}

/* ---- Columns */

static void exclude(json_t *rule, json_t *numbers, struct pgcatalog_column *column)
{
    column->is_excluded = true;
    record_add(record_part(rule, "columns"), column->name);
    record_add(numbers, record_key(record_number(column->description, "number")).text);
}

/* Where identity cannot tell what became of the column, any that is new may be it. */
static void exclude_new_columns(json_t *rule, const char *flag, json_t *numbers,
                                struct pgcatalog_table *table, const json_t *record)
{
    for (struct pgcatalog_column *column = table->columns;
         column < table->columns + table->column_count; column++) {
        if (column->is_excluded || column->is_key || !column->is_sent ||
            record_has(json_object_get(record, "columns"), column->name) ||
            record_flag(column->description, "isGenerated"))
            continue;
        exclude(rule, numbers, column);
        log_line(LOG_LEVEL_WARNING, "postgres",
                 "leaving out %s, which may be what --exclude %s named; to follow it, start once "
                 "with that option changed or removed",
                 column->attribute + 1, flag);
    }
}

static void exclude_columns(json_t *rule, const char *flag, struct pgcatalog_table *table,
                            const json_t *record)
{
    json_t *by_table = record_part(rule, "numbers");
    bool is_first_sight = !record_has(by_table, record_key(table->id).text);
    json_t *numbers = record_part(by_table, record_key(table->id).text);
    for (struct pgcatalog_column *column = table->columns;
         column < table->columns + table->column_count; column++)
        if (record_has(json_object_get(rule, "columns"), column->name) ||
            record_has(numbers, record_key(record_number(column->description, "number")).text))
            exclude(rule, numbers, column);
    if (is_first_sight && (!json_object_size(numbers) || (record && !record_has(record, "id"))))
        exclude_new_columns(rule, flag, numbers, table, record);
}

static int check_key(struct pgcatalog *catalog, const json_t *rule, const char *flag,
                     struct pgcatalog_table *table, struct error *error)
{
    for (size_t i = 0; i < table->key_size; i++) {
        const char *name = table->columns[table->key[i]].name;
        if (!record_has(json_object_get(rule, "columns"), name))
            continue;
        table->trouble = pgcatalog_printf(
            catalog, "--exclude %s covers %s, which is in the table's key and cannot be left out",
            flag, name);
        if (record_flag(rule, "isNew"))
            return FAIL(error, ERROR_USAGE, "%s", table->trouble);
    }
    return 0;
}

static int apply(struct pgcatalog *catalog, json_t *rule, const char *flag,
                 struct pgcatalog_table *table, const json_t *record, struct error *error)
{
    bool is_whole = meets(rule, table->id, table->name) || meets_any(rule, table, "ancestors");
    const char *partition = is_whole ? NULL : meets_any(rule, table, "members");
    bool is_of_column = record_has(rule, "columns");
    if (partition && !is_of_column)
        table->trouble = pgcatalog_printf(
            catalog, "--exclude %s covers its partition %s, and a table is followed whole", flag,
            partition);
    if (!is_whole && !(partition && is_of_column))
        return 0;
    cover_members(rule, table);
    table->is_excluded |= !is_of_column;
    if (!is_of_column || !table->column_count)
        return 0;
    exclude_columns(rule, flag, table, record);
    return check_key(catalog, rule, flag, table, error);
}

int exclusions_read_catalog(json_t *rules, const json_t *records, const struct pg_source *source,
                            PGconn *sql, struct pgcatalog **catalog, struct error *error)
{
    const char *flag;
    json_t *rule;
    json_t *names = json_object();
    json_object_foreach (rules, flag, rule)
        if (record_has(rule, "columns"))
            json_object_update(names, json_object_get(rule, "tables"));
    struct pgcatalog *read;
    int code = pgcatalog_read(source, sql, names, &read, error);
    json_decref(names);
    if (code)
        return code;
    json_object_foreach (rules, flag, rule) {
        VECTOR_EACH (table, &read->tables)
            if (apply(read, rule, flag, table, json_object_get(records, table->name), error)) {
                pgcatalog_release(read);
                return (int)error->code;
            }
        record_set_flag(rule, "isNew", false);
    }
    pgcatalog_settle(read);
    *catalog = read;
    return 0;
}
