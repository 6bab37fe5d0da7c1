#include "connectors/postgres/publication.h"

#include "base/system/log.h"

int publication_check(const struct pg_source *source, PGconn *sql, bool *is_missing,
                      struct error *error)
{
    struct buffer name = {0};
    PGresult *result;
    source_put_literal(&name, slice_of_text(source->publication));
    int code = source_run(sql, &result, error,
                          "SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate,"
                          " quote_ident(pubname) FROM pg_publication WHERE pubname = %s",
                          buffer_text(&name));
    buffer_free(&name);
    if (code)
        return code;
    *is_missing = !PQntuples(result);
    if (*is_missing && !source->manages_publication)
        code = FAIL(error, ERROR_USAGE,
                    "there is no publication %.63s; run: CREATE PUBLICATION %.63s FOR TABLE ...",
                    source->publication, source->publication);
    else if (!*is_missing && !source_is_true(result, 0, 0))
        code = FAIL(error, ERROR_USAGE,
                    "the publication leaves out some kinds of change; run: ALTER PUBLICATION %s "
                    "SET (publish = 'insert, update, delete, truncate')",
                    PQgetvalue(result, 0, 1));
    PQclear(result);
    return code;
}

static bool is_in_schema(const struct pgcatalog_table *table, const char *schema)
{
    return json_is_word(json_object_get(table->description, "schema"), schema);
}

static bool is_in_chosen_schema(const struct pg_source *source, const struct pgcatalog_table *table)
{
    for (const char *const *schema = source->schemas; *schema; schema++)
        if (is_in_schema(table, *schema))
            return true;
    return false;
}

/* Why the table must not be published, or NULL. */
static const char *objection_to(const struct pgcatalog_table *table)
{
    return table->trouble ? table->trouble : table->harm;
}

static int check_schemas(const struct pg_source *source, const struct pgcatalog *catalog,
                         struct error *error)
{
    for (const char *const *schema = source->schemas; *schema; schema++) {
        bool has_table = false;
        VECTOR_EACH (table, &catalog->tables)
            has_table |= is_in_schema(table, *schema);
        if (!has_table)
            return FAIL(error, ERROR_USAGE,
                        "the schema %.63s has no table; name those to follow with --schema",
                        *schema);
    }
    return 0;
}

int publication_create(const struct pg_source *source, PGconn *sql, const struct pgcatalog *catalog,
                       struct error *error)
{
    if (check_schemas(source, catalog, error))
        return (int)error->code;
    struct buffer list = {0};
    size_t elsewhere = 0;
    VECTOR_EACH (table, &catalog->tables) {
        if (table->is_excluded)
            continue;
        if (!is_in_chosen_schema(source, table))
            elsewhere++;
        else if (objection_to(table))
            log_line(LOG_LEVEL_INFO, "postgres", "leaving out %s: %s", table->name,
                     objection_to(table));
        else
            buffer_printf(&list, "%s ONLY %s", list.size ? "," : "", table->sql_name);
    }
    if (elsewhere)
        log_line(LOG_LEVEL_INFO, "postgres", "leaving out %zu tables that no --schema covers",
                 elsewhere);
    /* The wait outlasts deadlock_timeout, after which autovacuum makes way. It ends before a
     * session that began to wait for us later than that could be chosen to end a deadlock. */
    int code =
        list.size
            ? source_run(sql, NULL, error,
                         "SELECT set_config('lock_timeout', (setting::int * 3 / 2)::text, true)"
                         " FROM pg_settings WHERE name = 'deadlock_timeout'; CREATE PUBLICATION %s"
                         " FOR TABLE %s WITH (publish_via_partition_root = true%s)",
                         source->publication, buffer_text(&list),
                         PQserverVersion(sql) >= SOURCE_VERSION_18
                             ? ", publish_generated_columns = stored"
                             : "")
            : FAIL(error, ERROR_USAGE, "database %s has no table that can be followed", PQdb(sql));
    if (code == ERROR_FORBIDDEN)
        error_locate(error, "have the tables' owner run: CREATE PUBLICATION %s FOR TABLE ...",
                     source->publication);
    if (!code)
        log_line(LOG_LEVEL_INFO, "postgres", "created publication %s", source->publication);
    buffer_free(&list);
    return code;
}

void publication_report_new(const struct pg_source *source, const struct inventory *inventory,
                            const struct pgcatalog *before)
{
    VECTOR_EACH (table, &inventory->catalog->tables) {
        bool is_new = before ? !pgcatalog_find(before, table->id)
                             : source->manages_publication && is_in_chosen_schema(source, table) &&
                                   !objection_to(table);
        if (!is_new || table->is_published || table->is_excluded ||
            inventory_find(inventory, table->name))
            continue;
        log_line(
            LOG_LEVEL_INFO, "postgres",
            "%s is not followed; to follow it, %srun: ALTER PUBLICATION \"%s\" ADD TABLE ONLY %s",
            table->name, objection_to(table) ? "give it a primary key, and then " : "",
            source->publication, table->sql_name);
    }
}

static bool alter(const struct pg_source *source, PGconn *sql, const char *verb,
                  const struct pgcatalog_table *table, const char *why)
{
    struct error error;
    bool is_done = !source_run(sql, NULL, &error,
                               SOURCE_WITHOUT_WAITING "ALTER PUBLICATION %s %s TABLE ONLY %s",
                               source->publication, verb, table->sql_name);
    log_line(is_done ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING, "postgres",
             "%s ALTER PUBLICATION %s %s TABLE ONLY %s, %s%s%s", is_done ? "ran" : "could not run",
             source->publication, verb, table->sql_name, why, is_done ? "" : ": ",
             is_done ? "" : error.message);
    return is_done;
}

int publication_mend(const struct pg_source *source, PGconn *sql, struct inventory *inventory,
                     bool *has_changed, struct error *error)
{
    *has_changed = false;
    VECTOR_EACH (each, &inventory->entries) {
        struct inventory_entry *entry = *each;
        const struct pgcatalog_table *table = pgcatalog_find_named(inventory->catalog, entry->name);
        /* A row filter or a column list would be lost, and with it what it kept out. */
        if (!source->manages_publication || !table || !record_flag(entry->record, "isWhole"))
            continue;
        if (entry->target.table && table->harm) {
            if (record_number(entry->record, "suspended") != table->id) {
                json_object_set_new(entry->record, "suspended", json_integer(table->id));
                inventory_save(inventory, entry);
                if (mirror_flush(inventory->mirror, error))
                    return (int)error->code;
            }
            *has_changed |=
                alter(source, sql, "DROP", table, "so that its updates are not refused");
        } else if (!entry->target.table && record_flag(entry->record, "isWanted") &&
                   !objection_to(table)) {
            *has_changed |= alter(source, sql, "ADD", table, "to go on following that name");
        }
    }
    return 0;
}
