#include "connectors/postgres/copy/copy.h"

#include <poll.h>

#include "base/system/clock.h"
#include "base/system/log.h"
#include "connectors/postgres/copy/seen.h"

enum {
    /* Large enough to share a sync among many rows, small enough not to hold up other writers. */
    BATCH_BYTES = 256 << 10,
    /* A removal is a few bytes that stand for a whole row, so it counts as this many facts. */
    FACTS_PER_REMOVAL = 4096,
    SEEN_ROWS_MAX = 8 << 20, /* Of 8 bytes each. */
    LOCK_TRIES = 10,
    LOCK_RETRY_MS = 20,
    YIELD_CHECK_MS = 500,
};

struct table_copy {
    const struct copy_plan *plan;
    const struct pgcatalog_table *table;
    json_t *old;
    VECTOR(const char *) old_attributes; /* That no column has any more. */
    struct seen seen;
    bool writes_rows; /* Only the first pass does. */
    uint64_t rows;
    uint64_t removals;
    int64_t checked_ms;
    struct arena arena;
    struct pg_field row[TABLE_COLUMNS_MAX];
};

/* ---- Rows */

static char unescaped(char letter)
{
    static const char letters[] = "bfnrtv";
    const char *found = strchr(letters, letter);
    return (char)(found ? "\b\f\n\r\t\v"[found - letters] : letter);
}

/* Takes one field of COPY's text format, and its tab or newline. Unescapes it in place. */
static struct pg_field take_field(char **line)
{
    char *start = *line;
    char *from = start;
    char *to = start;
    bool is_null = start[0] == '\\' && start[1] == 'N';
    for (; *from && *from != '\t' && *from != '\n'; from++)
        *to++ = (char)(*from == '\\' && from[1] ? unescaped(*++from) : *from);
    *line = from + (*from != '\0');
    return (struct pg_field){is_null ? FIELD_IS_NULL : FIELD_IS_GIVEN,
                             slice_of(start, (size_t)(to - start))};
}

static int send_batch(struct mirror *mirror, struct error *error)
{
    return mirror_send(mirror, error) ? (int)error->code : mirror_process(mirror, error);
}

static int copy_row(struct table_copy *copy, char *line, struct error *error)
{
    const struct pgcatalog_table *table = copy->table;
    struct mirror *mirror = copy->plan->mirror;
    arena_clear(&copy->arena);
    for (size_t i = 0; i < table->column_count; i++)
        copy->row[i] = take_field(&line);
    const char *entity = row_entity(table, copy->row, &copy->arena);
    if (!entity)
        return FAIL(error, ERROR_COMMIT_INVALID, "a row has no key");
    if (copy->old)
        seen_add(&copy->seen, entity);
    if (!copy->writes_rows)
        return 0;
    const struct row_cell *cells = row_cells(table, copy->row, &copy->arena);
    size_t bytes;
    if (row_check(table, entity, cells, &bytes, error))
        return (int)error->code;
    row_put(mirror->commit, table, entity, cells);
    VECTOR_EACH (attribute, &copy->old_attributes)
        freshet_retract(mirror->commit, entity, *attribute, freshet_null());
    copy->rows++;
    return freshet_commit_size(mirror->commit) < BATCH_BYTES ? 0 : send_batch(mirror, error);
}

/* ---- One pass over the table */

static const char *only(const struct pgcatalog_table *table)
{
    return table->is_partitioned ? "" : "ONLY";
}

/* A table that was rewritten after the snapshot looks empty to it. Once it is locked it cannot be,
 * so if it is now as it was before the snapshot, it has not been. */
static int lock_unchanged(const struct table_copy *copy, struct error *error)
{
    const struct copy_plan *plan = copy->plan;
    for (int tries = 1;
         source_run(plan->snapshot, NULL, error,
                    "ROLLBACK TO unlocked; " SOURCE_WITHOUT_WAITING "SELECT FROM %s %s LIMIT 0",
                    only(copy->table), copy->table->sql_name);
         tries++) {
        if (error->code != ERROR_UNAVAILABLE || tries == LOCK_TRIES)
            return (int)error->code;
        poll(NULL, 0, LOCK_RETRY_MS);
    }
    bool is_same;
    if (pgcatalog_check_table(plan->source, plan->present, copy->table, &is_same, error))
        return (int)error->code;
    return is_same ? 0 : FAIL(error, ERROR_UNAVAILABLE, "it was altered during its copy");
}

/* Gives the planner's guess at the number of rows, or 0. */
static int begin_pass(const struct table_copy *copy, uint64_t *guess, struct error *error)
{
    const struct pgcatalog_table *table = copy->table;
    PGconn *snapshot = copy->plan->snapshot;
    PGresult *result;
    if (lock_unchanged(copy, error) ||
        source_run(snapshot, &result, error,
                   "SELECT (SELECT greatest(reltuples, 0)::int8 FROM pg_class WHERE oid = %u),"
                   " coalesce((SELECT pg_get_expr(prqual, prrelid) FROM pg_publication_rel"
                   " WHERE oid = %u), '%s')",
                   table->id, table->filter_id, table->filter_id ? "false" : "true"))
        return (int)error->code;
    *guess = strtoull(PQgetvalue(result, 0, 0), NULL, 10);
    struct buffer query = {0};
    buffer_put_text(&query, "COPY (SELECT ");
    for (size_t i = 0; i < table->column_count; i++) {
        const struct pgcatalog_column *column = &table->columns[i];
        bool is_needed = copy->writes_rows ? pgcatalog_follows(column) : column->is_key;
        buffer_printf(&query, "%s%s", i ? ", " : "", is_needed ? column->sql_name : "NULL");
    }
    buffer_printf(&query, " FROM %s %s WHERE %s) TO STDOUT", only(table), table->sql_name,
                  PQgetvalue(result, 0, 1));
    bool is_sent = PQsendQuery(snapshot, buffer_text(&query));
    buffer_free(&query);
    PQclear(result);
    return is_sent ? 0 : source_fail(snapshot, NULL, error);
}

/* A migration that waits for the copy's lock has the application's statements waiting behind it. */
static int yield_if_in_the_way(struct table_copy *copy, struct error *error)
{
    int64_t now = clock_steady_ms();
    if (now < copy->checked_ms + YIELD_CHECK_MS)
        return 0;
    copy->checked_ms = now;
    bool is_in_the_way;
    if (source_test(copy->plan->present, &is_in_the_way, error,
                    "SELECT true FROM pg_locks WHERE CASE WHEN NOT granted THEN"
                    " %d = ANY(pg_blocking_pids(pid)) END",
                    PQbackendPID(copy->plan->snapshot)))
        return (int)error->code;
    return is_in_the_way ? FAIL(error, ERROR_UNAVAILABLE,
                                "its copy made way for a session that needs to lock it")
                         : 0;
}

static int await_rows(struct table_copy *copy, struct error *error)
{
    PGconn *snapshot = copy->plan->snapshot;
    poll(&(struct pollfd){.fd = PQsocket(snapshot), .events = POLLIN}, 1, YIELD_CHECK_MS);
    return PQconsumeInput(snapshot) ? yield_if_in_the_way(copy, error)
                                    : source_fail(snapshot, NULL, error);
}

static int take_rows(struct table_copy *copy, uint64_t guess, struct error *error)
{
    const struct follower_host *host = copy->plan->host;
    int code = 0;
    for (int size = 0; !code && size >= 0;) {
        char *line = NULL;
        size = PQgetCopyData(copy->plan->snapshot, &line, true);
        if (size > 0) {
            code = copy_row(copy, line, error);
        } else if (size == 0) {
            host->show_progress(host->context, copy->table->name, copy->rows, guess);
            code = await_rows(copy, error);
        }
        PQfreemem(line);
    }
    host->show_progress(host->context, NULL, 0, 0);
    return code;
}

/* Waits for the next result, which may be long in coming under a row filter. */
static int take_result(struct table_copy *copy, ExecStatusType wanted, struct error *error)
{
    PGconn *snapshot = copy->plan->snapshot;
    while (PQisBusy(snapshot))
        if (await_rows(copy, error))
            return (int)error->code;
    PGresult *result = PQgetResult(snapshot);
    if (PQresultStatus(result) != wanted)
        return source_fail(snapshot, result, error);
    PQclear(result);
    return 0;
}

static int read_rows(struct table_copy *copy, struct error *error)
{
    uint64_t guess = 0;
    copy->checked_ms = clock_steady_ms();
    if (begin_pass(copy, &guess, error))
        return (int)error->code;
    if (!take_result(copy, PGRES_COPY_OUT, error) && !take_rows(copy, guess, error) &&
        !take_result(copy, PGRES_COMMAND_OK, error))
        return 0;
    /* libpq discards what is left of the rows before the next statement. */
    char ignored[1];
    PGcancel *cancel = PQgetCancel(copy->plan->snapshot);
    PQcancel(cancel, ignored, sizeof ignored);
    PQfreeCancel(cancel);
    return (int)error->code;
}

/* Holding one table's lock at a time, and waiting for none, the copy can be in no deadlock. */
static int run_pass(struct table_copy *copy, struct error *error)
{
    PGconn *snapshot = copy->plan->snapshot;
    if (source_run(snapshot, NULL, error, "SAVEPOINT unlocked"))
        return (int)error->code;
    int code = read_rows(copy, error);
    struct error later;
    int unlocked =
        source_run(snapshot, NULL, code ? &later : error, "ROLLBACK TO unlocked; RELEASE unlocked");
    return code ? code : unlocked;
}

/* ---- Rows that PostgreSQL does not have */

static int remove_if_unseen(void *context, const char *entity, struct error *error)
{
    struct table_copy *copy = context;
    struct mirror *mirror = copy->plan->mirror;
    if (!seen_lacks(&copy->seen, entity))
        return 0;
    freshet_retract(mirror->commit, entity, NULL, freshet_null());
    if (++copy->removals * FACTS_PER_REMOVAL < copy->plan->limits.facts)
        return 0;
    copy->removals = 0;
    return mirror_send(mirror, error);
}

static int remove_unseen(struct table_copy *copy, struct error *error)
{
    struct mirror *mirror = copy->plan->mirror;
    const char *attribute;
    json_t *is_marker;
    seen_sort(&copy->seen);
    json_object_foreach (copy->old, attribute, is_marker)
        if (json_is_true(is_marker) &&
            mirror_each_entity(mirror, attribute, remove_if_unseen, copy, error))
            return (int)error->code;
    return mirror_send(mirror, error);
}

int copy_remove_rows(const struct copy_plan *plan, json_t *old, struct error *error)
{
    return remove_unseen(
        &(struct table_copy){.plan = plan, .old = old, .seen = seen_new(SEEN_ROWS_MAX)}, error);
}

static bool has_attribute(const struct pgcatalog_table *table, const char *attribute)
{
    for (size_t i = 0; i < table->attribute_count; i++)
        if (strcmp(table->attributes[i].name, attribute) == 0)
            return true;
    return false;
}

int copy_table(const struct copy_plan *plan, const struct pgcatalog_table *table, json_t *old,
               struct error *error)
{
    struct table_copy copy = {.plan = plan,
                              .table = table,
                              .old = old,
                              .seen = seen_new(SEEN_ROWS_MAX),
                              .writes_rows = true};
    const char *attribute;
    json_t *is_marker;
    json_object_foreach (old, attribute, is_marker)
        if (!has_attribute(table, attribute))
            VECTOR_PUSH(&copy.old_attributes, attribute);
    int code;
    do {
        code = run_pass(&copy, error) ? (int)error->code : remove_unseen(&copy, error);
        copy.writes_rows = false;
    } while (!code && seen_next_pass(&copy.seen));
    if (!code)
        log_line(LOG_LEVEL_INFO, "postgres", "copied %s: %" PRIu64 " rows", table->name, copy.rows);
    VECTOR_FREE(&copy.old_attributes);
    seen_free(&copy.seen);
    arena_free(&copy.arena);
    return code;
}
