#include "cli/postgres/schema.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"

/* A row for each published column. The stamps are there only to change: with the publication, a
 * table's place in it, the storage of its partitions (whose TRUNCATE, ATTACH and DETACH are not
 * streamed), any ALTER of a column, and an enum's labels. */
static const char columns_sql[] =
    "WITH " SCHEMA_KEYS_SQL ", " SCHEMA_NAMES_SQL ","
    " published AS MATERIALIZED (SELECT c.oid, c.relkind, t.attnames, t.rowfilter, concat_ws(' ',"
    "  p.oid, p.xmin, (SELECT oid FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = "
    "c.oid),"
    "  (SELECT oid FROM pg_publication_namespace WHERE pnpubid = p.oid AND pnnspid = n.oid),"
    "  (SELECT string_agg(relfilenode::text, ' ' ORDER BY relid) FROM pg_partition_tree(c.oid)"
    "   JOIN pg_class part ON part.oid = relid WHERE c.relkind = 'p')) AS stamp"
    "  FROM pg_publication p JOIN pg_publication_tables t USING (pubname)"
    "  JOIN pg_namespace n ON nspname = schemaname"
    "  JOIN pg_class c ON relnamespace = n.oid AND relname = tablename WHERE pubname = %s)"
    " SELECT p.oid, (SELECT name FROM names WHERE oid = p.oid), p.oid::regclass,"
    "  coalesce(rowfilter, 'true'), relkind = 'p', k.size, attname, quote_ident(attname), atttypid,"
    "  array_position(k.columns, attnum), coalesce(e.typoutput, t.typoutput), e.typdelim,"
    "  (SELECT name FROM pg_constraint f JOIN names ON names.oid = confrelid"
    "   JOIN keys ON indrelid = confrelid AND size = 1 AND columns[0] = confkey[1]"
    "   WHERE contype = 'f' AND conrelid = p.oid AND conkey = ARRAY[attnum]"
    "   ORDER BY conparentid, f.oid LIMIT 1),"
    "  has_column_privilege(p.oid, attnum, 'SELECT'), md5(concat_ws(' ', stamp, attnum, a.xmin,"
    "   (SELECT string_agg(enumlabel, ' ' ORDER BY oid) FROM pg_enum"
    "    WHERE enumtypid IN (t.oid, t.typbasetype, e.oid))))"
    " FROM published p LEFT JOIN keys k ON indrelid = p.oid"
    " JOIN pg_attribute a ON attrelid = p.oid AND attname = ANY(attnames) AND attgenerated = ''"
    " JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_type base ON base.oid = t.typbasetype"
    " LEFT JOIN pg_type e ON e.oid = coalesce(base.typelem, t.typelem)"
    "  AND t.typoutput = 'array_out'::regproc"
    " ORDER BY p.oid, attnum";

enum {
    TABLE_ID,
    TABLE_NAME,
    TABLE_SQL_NAME,
    ROW_FILTER,
    IS_PARTITIONED,
    KEY_SIZE,
    COLUMN_NAME,
    COLUMN_SQL_NAME,
    TYPE_ID,
    KEY_PLACE,
    OUTPUT_FUNCTION,
    DELIMITER,
    TARGET,
    MAY_SELECT,
};

static uint64_t add_to_digest(uint64_t digest, uint64_t number)
{
    const uint64_t pair[] = {digest, number};
    return hash_checksum(slice_of(pair, sizeof pair));
}

static uint64_t digest_rows(const PGresult *result, int first, int end)
{
    uint64_t digest = 0;
    for (int row = first; row < end; row++)
        for (int column = 0; column < PQnfields(result); column++)
            digest = add_to_digest(digest,
                                   hash_checksum(slice_of_text(PQgetvalue(result, row, column))));
    return digest;
}

bool schema_matches(const struct schema *schema, const PGresult *result)
{
    return digest_rows(result, 0, PQntuples(result)) == schema->digest;
}

static uint32_t number_in(const PGresult *result, int row, int column)
{
    return (uint32_t)strtoul(PQgetvalue(result, row, column), NULL, 10);
}

static const char *attribute_of(struct schema *schema, const char *table, const char *column)
{
    size_t size = strlen(table) + strlen(column) + sizeof ":/";
    char *attribute = arena_alloc(&schema->arena, size);
    snprintf(attribute, size, ":%s/%s", table, column);
    return attribute;
}

static int read_column(struct schema *schema, const struct source *source,
                       struct schema_table *table, int row, struct error *error)
{
    const PGresult *result = schema->result;
    size_t place = number_in(result, row, KEY_PLACE);
    struct schema_column *column = &table->columns[table->column_count];
    *column = (struct schema_column){
        .name = PQgetvalue(result, row, COLUMN_NAME),
        .sql_name = PQgetvalue(result, row, COLUMN_SQL_NAME),
        .type_id = number_in(result, row, TYPE_ID),
        .is_key = !PQgetisnull(result, row, KEY_PLACE) && place < table->key_size,
        .form = {field_type_of(PQgetvalue(result, row, OUTPUT_FUNCTION)),
                 *PQgetvalue(result, row, DELIMITER),
                 PQgetisnull(result, row, TARGET) ? NULL : PQgetvalue(result, row, TARGET)}};
    const char *attribute = attribute_of(schema, table->name, column->name);
    bool is_left_out = source_leaves_out(source, attribute + 1);
    column->attribute = is_left_out ? NULL : attribute;
    table->shape = add_to_digest(table->shape, is_left_out);
    if (column->is_key)
        table->key[place] = table->column_count;
    /* An empty array would leave the row without its marker. */
    if (column->is_key && column->form.delimiter)
        column->form = (struct field_form){.target = column->form.target};
    table->column_count++;
    if (is_left_out && column->is_key)
        return FAIL(error, ERROR_USAGE, "%s is in its table's key, and cannot be left out",
                    attribute + 1);
    if (!is_left_out && !table->is_left_out && !source_is_true(result, row, MAY_SELECT))
        return FAIL(error, ERROR_FORBIDDEN,
                    "the role may not read %s; run: GRANT SELECT ON %s TO the role of --dsn",
                    attribute + 1, table->sql_name);
    return 0;
}

static int check_key(const struct schema_table *table, struct error *error)
{
    size_t published = 0;
    for (size_t i = 0; i < table->column_count; i++)
        published += table->columns[i].is_key;
    if (table->is_left_out || (published && published == table->key_size))
        return 0;
    return FAIL(error, ERROR_USAGE,
                "table %s publishes no key (a deferrable or generated one does not count); run: "
                "ALTER TABLE %s ADD PRIMARY KEY (...), REPLICA IDENTITY DEFAULT; or take it out "
                "of the publication, as PostgreSQL refuses its updates meanwhile",
                table->name, table->sql_name);
}

static int read_table(struct schema *schema, const struct source *source, int first, int end,
                      struct error *error)
{
    const PGresult *result = schema->result;
    struct schema_table *table = &schema->tables[schema->table_count++];
    *table = (struct schema_table){
        .id = number_in(result, first, TABLE_ID),
        .name = PQgetvalue(result, first, TABLE_NAME),
        .sql_name = PQgetvalue(result, first, TABLE_SQL_NAME),
        .row_filter = PQgetvalue(result, first, ROW_FILTER),
        .is_partitioned = source_is_true(result, first, IS_PARTITIONED),
        .is_left_out = source_leaves_out(source, PQgetvalue(result, first, TABLE_NAME)),
        .key_size = number_in(result, first, KEY_SIZE),
        .shape = digest_rows(result, first, end),
        .columns = arena_alloc(&schema->arena, (size_t)(end - first) * sizeof *table->columns)};
    if (!table->is_left_out && strcmp(table->name, "pg_slot") == 0)
        return FAIL(error, ERROR_USAGE,
                    "the name pg_slot is the follower's; add --exclude pg_slot");
    for (int row = first; row < end; row++)
        if (read_column(schema, source, table, row, error))
            return (int)error->code;
    return check_key(table, error);
}

int schema_read(struct schema *schema, const struct source *source, PGconn *connection,
                struct error *error)
{
    schema_free(schema);
    struct buffer publication = {0};
    source_put_literal(&publication, source->publication);
    buffer_printf(&schema->query, columns_sql, buffer_text(&publication));
    buffer_free(&publication);
    if (source_run(connection, &schema->result, error, "%s", buffer_text(&schema->query)))
        return (int)error->code;
    const PGresult *result = schema->result;
    int rows = PQntuples(result);
    size_t tables = 1;
    for (int row = 1; row < rows; row++)
        tables += number_in(result, row, TABLE_ID) != number_in(result, row - 1, TABLE_ID);
    schema->tables = arena_alloc(&schema->arena, tables * sizeof *schema->tables);
    schema->digest = digest_rows(result, 0, rows);
    for (int first = 0, end = 0; first < rows; first = end) {
        while (end < rows && number_in(result, end, TABLE_ID) == number_in(result, first, TABLE_ID))
            end++;
        if (read_table(schema, source, first, end, error))
            return (int)error->code;
    }
    return 0;
}

void schema_free(struct schema *schema)
{
    PQclear(schema->result);
    buffer_free(&schema->query);
    arena_free(&schema->arena);
    *schema = (struct schema){0};
}

static int compare_ids(const void *id, const void *table)
{
    uint32_t a = *(const uint32_t *)id;
    uint32_t b = ((const struct schema_table *)table)->id;
    return (a > b) - (a < b);
}

const struct schema_table *schema_find_followed(const struct schema *schema, const char *name)
{
    for (size_t i = 0; i < schema->table_count; i++)
        if (!schema->tables[i].is_left_out && strcmp(schema->tables[i].name, name) == 0)
            return &schema->tables[i];
    return NULL;
}

const struct schema_table *schema_find(const struct schema *schema, uint32_t id)
{
    return bsearch(&id, schema->tables, schema->table_count, sizeof *schema->tables, compare_ids);
}
