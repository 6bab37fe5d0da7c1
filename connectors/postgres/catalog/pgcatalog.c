#include "connectors/postgres/catalog/pgcatalog.h"

#include <stdarg.h>

#include "base/memory.h"
#include "base/system/log.h"
#include "connectors/postgres/catalog/pgcatalog_query.h"
#include "proto/declaration.h"

enum { ID, DESCRIPTION };

struct pgcatalog_member {
    struct slice key; /* The bytes of `id`. */
    uint32_t id;
    const struct pgcatalog_table *table;
};

const char *pgcatalog_printf(struct pgcatalog *catalog, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_alloc(&catalog->arena, size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

static uint64_t add_to_digest(uint64_t digest, const char *text)
{
    const uint64_t pair[] = {digest, hash_checksum(slice_of_text(text ? text : ""))};
    return hash_checksum(slice_of(pair, sizeof pair));
}

static uint64_t digest_of(const PGresult *result)
{
    uint64_t digest = 0;
    for (int row = 0; row < PQntuples(result); row++)
        digest = add_to_digest(digest, PQgetvalue(result, row, DESCRIPTION));
    return digest;
}

bool pgcatalog_matches(const struct pgcatalog *catalog, const PGresult *result)
{
    return digest_of(result) == catalog->digest;
}

/* ---- Columns */

/* The table that a column's values are keys of, or NULL. */
static const char *target_of(const struct pgcatalog_table *table, const char *column)
{
    size_t i;
    const json_t *foreign;
    json_array_foreach(json_object_get(table->description, "foreignKeys"), i, foreign)
    {
        const json_t *columns = json_object_get(foreign, "columns");
        if (record_flag(foreign, "isToKey") && json_array_size(columns) == 1 &&
            json_is_word(json_array_get(columns, 0), column))
            return record_text(foreign, "table");
    }
    return NULL;
}

static void read_column(struct pgcatalog *catalog, struct pgcatalog_table *table,
                        json_t *description)
{
    const char *name = record_text(description, "name");
    const char *output = record_text(description, "output");
    const char *delimiter = record_text(description, "delimiter");
    struct pgcatalog_column *column = &table->columns[table->column_count];
    *column = (struct pgcatalog_column){
        .name = name,
        .sql_name = record_text(description, "sql"),
        .type_id = (uint32_t)record_number(description, "typeId"),
        .is_sent = record_flag(description, "isSent"),
        .form = {.type = field_type_of(output ? output : ""),
                 .delimiter = (char)(delimiter ? *delimiter : '\0'),
                 .money_scale = (int)record_number(description, "scale"),
                 .target = target_of(table, name)},
        .attribute = pgcatalog_printf(catalog, ":%s/%s", table->name, name),
        .description = description};
    size_t place;
    const json_t *part;
    json_array_foreach(json_object_get(table->description, "key"), place,
                       part) if (json_is_word(part, name))
    {
        column->is_key = true;
        table->key[place] = table->column_count;
    }
    /* An array in a key stays one text: an empty one would leave the row without its marker. */
    if (column->form.delimiter && (column->is_key || column->form.target))
        column->form = (struct field_form){.target = column->form.target};
    table->column_count++;
}

static bool is_taken(const struct pgcatalog_table *table, const char *attribute)
{
    for (size_t i = 0; i < table->column_count; i++) {
        const char *literal = table->columns[i].literal_attribute;
        if (strcmp(table->columns[i].attribute, attribute) == 0 ||
            (literal && strcmp(literal, attribute) == 0))
            return true;
    }
    return false;
}

static void read_columns(struct pgcatalog *catalog, struct pgcatalog_table *table)
{
    size_t i;
    json_t *description;
    json_t *columns = json_object_get(table->description, "columns");
    table->columns =
        arena_alloc(&catalog->arena, json_array_size(columns) * sizeof *table->columns);
    json_array_foreach(columns, i, description) read_column(catalog, table, description);
    for (i = 0; i < table->column_count; i++) {
        if (!table->columns[i].form.delimiter)
            continue;
        const char *literal = table->columns[i].attribute;
        while (is_taken(table, literal))
            literal = pgcatalog_printf(catalog, "%s[]", literal);
        table->columns[i].literal_attribute = literal;
    }
}

/* ---- What is wrong with a table */

static const struct partition_fault {
    const char *name;
    bool is_trouble;
    bool is_harm;
    const char *what;
    const char *remedy; /* The end of an ALTER TABLE. */
} faults[] = {
    {"unlogged", true, false, "is unlogged or foreign, so its changes are not streamed",
     "SET LOGGED"},
    {"no identity", true, true, "has no replica identity", "REPLICA IDENTITY FULL"},
    {"other identity", true, false, "has a replica identity that lacks part of its table's key",
     "REPLICA IDENTITY FULL"},
    {"own filter", true, false,
     "has a row filter or column list of its own, which its table cannot be copied by; set "
     "publish_via_partition_root",
     NULL},
    {"generated", false, true,
     "has a generated column in its replica identity that is not published",
     "REPLICA IDENTITY DEFAULT"},
};

static void note_fault(struct pgcatalog *catalog, struct pgcatalog_table *table,
                       const json_t *member)
{
    const char *sql_name = record_text(member, "sql");
    for (const struct partition_fault *fault = faults; fault < faults + COUNT_OF(faults); fault++) {
        if (!json_is_word(json_object_get(member, "fault"), fault->name))
            continue;
        const char *words = fault->remedy
                                ? pgcatalog_printf(catalog, "%s %s; run: ALTER TABLE %s %s",
                                                   sql_name, fault->what, sql_name, fault->remedy)
                                : pgcatalog_printf(catalog, "%s %s", sql_name, fault->what);
        if (fault->is_trouble && !table->trouble)
            table->trouble = words;
        if (fault->is_harm && !table->harm)
            table->harm = words;
    }
}

static void find_faults(struct pgcatalog *catalog, struct pgcatalog_table *table)
{
    if (!record_flag(table->description, "sendsKey"))
        table->trouble = pgcatalog_printf(
            catalog,
            "it has no primary key that is published (a deferrable one does not count); run: "
            "ALTER TABLE %s ADD PRIMARY KEY (...), REPLICA IDENTITY DEFAULT",
            table->sql_name);
    size_t i;
    const json_t *member;
    json_array_foreach(json_object_get(table->description, "members"), i, member)
        note_fault(catalog, table, member);
}

static const char *find_unreadable(struct pgcatalog *catalog, const struct pgcatalog_table *table)
{
    if (!record_flag(table->description, "mayUseSchema"))
        return "the role may not use its schema; run: GRANT USAGE ON SCHEMA ... TO the role of "
               "--dsn";
    for (size_t i = 0; i < table->column_count; i++)
        if (pgcatalog_follows(&table->columns[i]) &&
            !record_flag(table->columns[i].description, "maySelect"))
            return pgcatalog_printf(
                catalog, "the role may not read %s; run: GRANT SELECT ON %s TO the role of --dsn",
                table->columns[i].name, table->sql_name);
    return record_flag(table->description, "hidesRows")
               ? "row security would hide rows from the copy; run: ALTER ROLE ... BYPASSRLS"
               : NULL;
}

/* ---- Tables */

static int check_name(const char *name, struct error *error)
{
    if (!name)
        return FAIL(error, ERROR_USAGE, "a name in it is not UTF-8");
    if (strcmp(name, "pg_slot") == 0)
        return FAIL(error, ERROR_USAGE, "the name pg_slot is the follower's");
    return namespace_check(slice_of_text(name), ERROR_USAGE, error);
}

static void read_table(struct pgcatalog *catalog, uint32_t id, const char *text)
{
    json_t *description = json_loads(text, 0, NULL);
    const char *name = record_text(description, "name");
    struct error error;
    if (check_name(name, &error)) {
        log_line(LOG_LEVEL_WARNING, "postgres", "leaving out the table with oid %u: %s", id,
                 error.message);
        json_decref(description);
        return;
    }
    struct pgcatalog_table table = {.name_key = slice_of_text(name),
                                    .id = id,
                                    .name = name,
                                    .sql_name = record_text(description, "sql"),
                                    .is_published = record_flag(description, "isPublished"),
                                    .is_partitioned = record_flag(description, "isPartitioned"),
                                    .is_streamed_via_root = record_flag(description, "viaRoot"),
                                    .filter_id = (uint32_t)record_number(description, "filter"),
                                    .key_size =
                                        json_array_size(json_object_get(description, "key")),
                                    .description = description,
                                    .digest = add_to_digest(0, text)};
    read_columns(catalog, &table);
    find_faults(catalog, &table);
    VECTOR_PUSH(&catalog->tables, table);
}

static void index_table(struct pgcatalog *catalog, struct pgcatalog_table *table)
{
    size_t i;
    const json_t *description;
    table_insert(&catalog->by_name, table);
    json_array_foreach(json_object_get(table->description, "members"), i, description)
    {
        struct pgcatalog_member *member = arena_alloc(&catalog->arena, sizeof *member);
        *member = (struct pgcatalog_member){slice_of(&member->id, sizeof member->id),
                                            (uint32_t)record_number(description, "id"), table};
        table_insert(&catalog->by_member, member);
    }
}

int pgcatalog_read(const struct pg_source *source, PGconn *sql, const json_t *also_described,
                   struct pgcatalog **catalog, struct error *error)
{
    struct pgcatalog *read = pgcatalog_hold(memory_new(sizeof *read));
    char *names = json_dumps(also_described, JSON_COMPACT);
    pgcatalog_query_put(&read->query, source, names ? names : "{}", 0);
    free(names);
    PGresult *result;
    if (source_run(sql, &result, error, "%s", buffer_text(&read->query))) {
        pgcatalog_release(read);
        return (int)error->code;
    }
    read->digest = digest_of(result);
    for (int row = 1; row < PQntuples(result); row++)
        read_table(read, (uint32_t)strtoul(PQgetvalue(result, row, ID), NULL, 10),
                   PQgetvalue(result, row, DESCRIPTION));
    PQclear(result);
    VECTOR_EACH (table, &read->tables)
        index_table(read, table);
    *catalog = read;
    return 0;
}

static void settle_table(struct pgcatalog *catalog, struct pgcatalog_table *table)
{
    struct pgcatalog_attribute *next = table->attributes =
        arena_alloc(&catalog->arena, 2 * table->column_count * sizeof *next);
    table->shape = add_to_digest(0, record_text(table->description, "stamp"));
    for (size_t i = 0; i < table->column_count; i++) {
        const struct pgcatalog_column *column = &table->columns[i];
        if (column->is_sent)
            table->shape = add_to_digest(table->shape, record_text(column->description, "stamp"));
        if (!pgcatalog_follows(column))
            continue;
        table->shape = add_to_digest(table->shape, column->form.target);
        if (column->form.type == FIELD_MONEY)
            table->shape = add_to_digest(table->shape, record_key(column->form.money_scale).text);
        *next++ = (struct pgcatalog_attribute){column->attribute, i, column->form};
        if (column->literal_attribute)
            *next++ =
                (struct pgcatalog_attribute){column->literal_attribute, i, {.type = FIELD_TEXT}};
    }
    table->attribute_count = (size_t)(next - table->attributes);
    table->unreadable = find_unreadable(catalog, table);
}

void pgcatalog_settle(struct pgcatalog *catalog)
{
    VECTOR_EACH (table, &catalog->tables)
        settle_table(catalog, table);
}

struct pgcatalog *pgcatalog_hold(struct pgcatalog *catalog)
{
    catalog->holders++;
    return catalog;
}

void pgcatalog_release(struct pgcatalog *catalog)
{
    if (!catalog || --catalog->holders)
        return;
    VECTOR_EACH (table, &catalog->tables)
        json_decref(table->description);
    VECTOR_FREE(&catalog->tables);
    buffer_free(&catalog->query);
    table_free(&catalog->by_name);
    table_free(&catalog->by_member);
    arena_free(&catalog->arena);
    free(catalog);
}

int pgcatalog_check_table(const struct pg_source *source, PGconn *sql,
                          const struct pgcatalog_table *table, bool *is_same, struct error *error)
{
    struct buffer query = {0};
    PGresult *result;
    pgcatalog_query_put(&query, source, "{}", table->id);
    int code = source_run(sql, &result, error, "%s", buffer_text(&query));
    *is_same = !code && digest_of(result) == table->digest;
    PQclear(result);
    buffer_free(&query);
    return code;
}

const struct pgcatalog_table *pgcatalog_find(const struct pgcatalog *catalog, uint32_t id)
{
    const struct pgcatalog_member *member =
        table_find(&catalog->by_member, slice_of(&id, sizeof id));
    return member ? member->table : NULL;
}

const struct pgcatalog_table *pgcatalog_find_named(const struct pgcatalog *catalog,
                                                   const char *name)
{
    return table_find(&catalog->by_name, slice_of_text(name));
}
