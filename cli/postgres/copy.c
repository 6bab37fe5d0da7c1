#include "cli/postgres/copy.h"

#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/vector.h"
#include "cli/import/progress.h"
#include "cli/postgres/rows.h"

/* Large enough to share a sync among many rows, small enough not to hold up other writers. A
 * removal is a few bytes that stand for a whole row, so rows are counted too. */
enum { BATCH_BYTES = 256 << 10, BATCH_REMOVALS = 256 };

struct copy {
    struct mirror *mirror;
    const struct schema_table *table;
    bool has_old_rows;
    VECTOR(const char *) old_attributes; /* That no column has any more. */
    VECTOR(uint64_t) seen;               /* With old rows: a keyed hash of each copied entity. */
    uint64_t rows;
    uint64_t removals;
    struct arena arena;
    struct field row[TABLE_COLUMNS_MAX];
};

static char unescaped(char letter)
{
    static const char letters[] = "bfnrtv";
    const char *found = strchr(letters, letter);
    return (char)(found ? "\b\f\n\r\t\v"[found - letters] : letter);
}

/* Takes one field of COPY's text format, and its tab or newline. Unescapes it in place. */
static struct field take_field(char **line)
{
    char *start = *line;
    char *from = start;
    char *to = start;
    bool is_null = start[0] == '\\' && start[1] == 'N';
    for (; *from && *from != '\t' && *from != '\n'; from++)
        *to++ = (char)(*from == '\\' && from[1] ? unescaped(*++from) : *from);
    *line = from + (*from != '\0');
    return (struct field){is_null ? FIELD_IS_NULL : FIELD_IS_GIVEN,
                          slice_of(start, (size_t)(to - start))};
}

static int copy_row(struct copy *copy, char *line, struct error *error)
{
    const struct schema_table *table = copy->table;
    freshet_commit *commit = copy->mirror->commit;
    arena_clear(&copy->arena);
    for (size_t i = 0; i < table->column_count; i++)
        copy->row[i] = take_field(&line);
    const char *entity = row_entity(table, copy->row, &copy->arena);
    if (!entity)
        return FAIL(error, ERROR_PROTOCOL, "a row of %s has no key", table->name);
    for (size_t i = 0; i < table->column_count; i++) {
        const struct schema_column *column = &table->columns[i];
        if (column->attribute && row_put(commit, entity, column->attribute,
                                         row_values(column, &copy->row[i], &copy->arena), error))
            return (int)error->code;
    }
    VECTOR_EACH (attribute, &copy->old_attributes)
        freshet_retract(commit, entity, *attribute, freshet_null());
    if (copy->has_old_rows)
        VECTOR_PUSH(&copy->seen, hash_for_table(slice_of_text(entity)));
    copy->rows++;
    if (freshet_commit_size(commit) < BATCH_BYTES)
        return 0;
    return mirror_send(copy->mirror, error) ? (int)error->code
                                            : mirror_process(copy->mirror, error);
}

/* Gives the planner's guess at the number of rows, or 0. */
static int begin_copy(const struct schema_table *table, PGconn *snapshot, uint64_t *guess,
                      struct error *error)
{
    PGresult *result;
    if (source_run(snapshot, &result, error,
                   "SELECT greatest(max(reltuples), 0)::int8 FROM pg_class WHERE oid = %u",
                   table->id))
        return (int)error->code;
    *guess = strtoull(PQgetvalue(result, 0, 0), NULL, 10);
    PQclear(result);
    struct buffer columns = {0};
    for (size_t i = 0; i < table->column_count; i++)
        buffer_printf(&columns, "%s%s", i ? ", " : "",
                      table->columns[i].attribute ? table->columns[i].sql_name : "NULL");
    int code = source_run(snapshot, NULL, error, "COPY (SELECT %s FROM %s %s WHERE %s) TO STDOUT",
                          buffer_text(&columns), table->is_partitioned ? "" : "ONLY",
                          table->sql_name, table->row_filter);
    buffer_free(&columns);
    if (code == ERROR_FORBIDDEN)
        error_locate(error, "the role needs USAGE on the schema, and past row security, "
                            "ALTER ROLE ... BYPASSRLS");
    return code;
}

static int copy_rows(struct copy *copy, PGconn *snapshot, struct error *error)
{
    uint64_t guess = 0;
    int code = begin_copy(copy->table, snapshot, &guess, error);
    struct progress progress = progress_start(copy->table->name, guess);
    for (char *line; !code && PQgetCopyData(snapshot, &line, false) > 0; PQfreemem(line)) {
        code = copy_row(copy, line, error);
        progress_update(&progress, copy->rows, copy->rows);
    }
    progress_end(&progress);
    if (code)
        return code;
    PGresult *result = PQgetResult(snapshot);
    if (PQresultStatus(result) != PGRES_COMMAND_OK)
        return source_fail(snapshot, result, error);
    PQclear(result);
    return 0;
}

static int compare_hashes(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a;
    uint64_t y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

static int remove_if_unseen(void *context, const char *entity, struct error *error)
{
    struct copy *copy = context;
    uint64_t hash = hash_for_table(slice_of_text(entity));
    if (copy->seen.count &&
        bsearch(&hash, copy->seen.items, copy->seen.count, sizeof hash, compare_hashes))
        return 0;
    freshet_retract(copy->mirror->commit, entity, NULL, freshet_null());
    return ++copy->removals % BATCH_REMOVALS ? 0 : mirror_send(copy->mirror, error);
}

static int remove_unseen(struct copy *copy, json_t *attributes, struct error *error)
{
    const char *attribute;
    json_t *is_marker;
    if (copy->seen.count)
        qsort(copy->seen.items, copy->seen.count, sizeof *copy->seen.items, compare_hashes);
    json_object_foreach (attributes, attribute, is_marker)
        if (json_is_true(is_marker) &&
            mirror_each_entity(copy->mirror, attribute, remove_if_unseen, copy, error))
            return (int)error->code;
    return 0;
}

static bool has_attribute(const struct schema_table *table, const char *attribute)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].attribute && strcmp(table->columns[i].attribute, attribute) == 0)
            return true;
    return false;
}

static int copy_table(struct mirror *mirror, const struct schema_table *table, PGconn *snapshot,
                      struct error *error)
{
    json_t *old = json_incref(mirror_attributes(mirror, table->name));
    struct copy copy = {.mirror = mirror, .table = table, .has_old_rows = old != NULL};
    const char *attribute;
    json_t *is_marker;
    json_object_foreach (old, attribute, is_marker)
        if (!has_attribute(table, attribute))
            VECTOR_PUSH(&copy.old_attributes, attribute);
    mirror_note_table(mirror, table, false);
    int code = copy_rows(&copy, snapshot, error);
    if (!code)
        code = remove_unseen(&copy, old, error);
    if (!code) {
        mirror_note_table(mirror, table, true);
        code = mirror_send(mirror, error);
        log_line(LOG_LEVEL_INFO, "postgres", "copied %s: %" PRIu64 " rows", table->name, copy.rows);
    }
    VECTOR_FREE(&copy.old_attributes);
    VECTOR_FREE(&copy.seen);
    arena_free(&copy.arena);
    json_decref(old);
    return code;
}

const char *copy_find_unfollowed(const struct mirror *mirror, const struct schema *schema)
{
    const char *name;
    json_t *record;
    json_object_foreach (mirror->tables, name, record)
        if (!schema_find_followed(schema, name))
            return name;
    return NULL;
}

int copy_stale_tables(struct mirror *mirror, const struct schema *schema, PGconn *snapshot,
                      struct error *error)
{
    for (size_t i = 0; i < schema->table_count; i++)
        if (schema->tables[i].is_stale && copy_table(mirror, &schema->tables[i], snapshot, error))
            return (int)error->code;
    for (const char *name; (name = copy_find_unfollowed(mirror, schema));) {
        if (remove_unseen(&(struct copy){.mirror = mirror}, mirror_attributes(mirror, name), error))
            return (int)error->code;
        log_line(LOG_LEVEL_INFO, "postgres", "removed %s, which is no longer followed", name);
        mirror_forget_table(mirror, name);
    }
    return mirror_send(mirror, error);
}
