#include "cli/postgres/setup.h"

#include <stdio.h>

#include "base/hash.h"
#include "base/log.h"
#include "client-lib/lsn.h"

#define RECOPY "run again with --recopy, which makes a new slot and brings every row up to date"

/* A misspelt name must not let a column through that was meant to stay in PostgreSQL. */
static int check_left_out(PGconn *sql, const char *name, struct error *error)
{
    struct buffer literal = {0};
    PGresult *result;
    source_put_literal(&literal, name);
    int code = source_run(sql, &result, error,
                          "WITH " SCHEMA_NAMES_SQL " SELECT FROM names JOIN pg_attribute"
                          " ON attrelid = oid WHERE %s IN (name, name || '/' || attname) LIMIT 1",
                          buffer_text(&literal));
    if (!code && !PQntuples(result))
        code =
            FAIL(error, ERROR_USAGE, "--exclude %.200s names no TABLE and no TABLE/COLUMN", name);
    PQclear(result);
    buffer_free(&literal);
    return code;
}

int setup_check_server(const struct source *source, PGconn *sql, struct error *error)
{
    PGresult *result;
    /* Hosted servers grant replication through a role, such as rds_replication. */
    if (source_run(sql, &result, error,
                   "SELECT current_setting('wal_level'), quote_ident(current_user), EXISTS (SELECT"
                   " FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolreplication)"
                   " OR rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE'))"))
        return (int)error->code;
    int code = 0;
    if (strcmp(PQgetvalue(result, 0, 0), "logical") != 0)
        code = FAIL(error, ERROR_USAGE,
                    "wal_level is %s; run: ALTER SYSTEM SET wal_level = logical; and restart "
                    "PostgreSQL",
                    PQgetvalue(result, 0, 0));
    else if (!source_is_true(result, 0, 2))
        code = FAIL(error, ERROR_FORBIDDEN,
                    "the role may not replicate; run as a superuser: ALTER ROLE %s REPLICATION",
                    PQgetvalue(result, 0, 1));
    PQclear(result);
    for (const char *const *name = source->left_out; !code && *name; name++)
        code = check_left_out(sql, *name, error);
    return code;
}

int setup_lock(const struct source *source, PGconn *sql, struct error *error)
{
    PGresult *result;
    if (source_run(sql, &result, error, "SELECT pg_try_advisory_lock(%" PRIu64 ")",
                   hash_checksum(slice_of_text(source->slot)) >> 1))
        return (int)error->code;
    bool is_ours = source_is_true(result, 0, 0);
    PQclear(result);
    return is_ours ? 0
                   : FAIL(error, ERROR_UNAVAILABLE, "another follower has slot %s", source->slot);
}

/* ---- The publication */

/* Only of tables that have a key: PostgreSQL refuses updates to a published one that has none. */
static int create_publication(const struct source *source, PGconn *sql, struct error *error)
{
    PGresult *tables;
    if (source_run(sql, &tables, error,
                   "WITH " SCHEMA_KEYS_SQL ", " SCHEMA_NAMES_SQL
                   " SELECT name, 'ONLY ' || oid::regclass, size IS NOT NULL FROM pg_class"
                   " JOIN names USING (oid) LEFT JOIN keys ON indrelid = oid"
                   " WHERE relkind IN ('r', 'p') AND pg_relation_is_publishable(oid)"
                   " AND NOT relispartition ORDER BY name"))
        return (int)error->code;
    struct buffer list = {0};
    for (int row = 0; row < PQntuples(tables); row++) {
        const char *name = PQgetvalue(tables, row, 0);
        if (source_leaves_out(source, name))
            continue;
        if (source_is_true(tables, row, 2))
            buffer_printf(&list, "%s %s", list.size ? "," : "FOR TABLE",
                          PQgetvalue(tables, row, 1));
        else
            log_line(LOG_LEVEL_INFO, "postgres", "leaving out %s, which has no primary key", name);
    }
    PQclear(tables);
    int code =
        list.size
            ? source_run(sql, NULL, error,
                         "CREATE PUBLICATION %s %s WITH (publish_via_partition_root = true)",
                         source->publication, buffer_text(&list))
            : FAIL(error, ERROR_USAGE, "database %s has no table with a primary key", PQdb(sql));
    if (code == ERROR_FORBIDDEN)
        error_locate(error, "have the tables' owner run: CREATE PUBLICATION %s FOR TABLE ...",
                     source->publication);
    if (!code)
        log_line(LOG_LEVEL_INFO, "postgres", "created publication %s", source->publication);
    buffer_free(&list);
    return code;
}

int setup_publication(const struct source *source, PGconn *sql, struct error *error)
{
    struct buffer name = {0};
    PGresult *result;
    source_put_literal(&name, source->publication);
    int code = source_run(sql, &result, error,
                          "SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate,"
                          " quote_ident(pubname) FROM pg_publication WHERE pubname = %s",
                          buffer_text(&name));
    buffer_free(&name);
    if (code)
        return code;
    if (!PQntuples(result) && source->may_create_publication)
        code = create_publication(source, sql, error);
    else if (!PQntuples(result))
        code = FAIL(error, ERROR_USAGE,
                    "there is no publication %.63s; run: CREATE PUBLICATION %.63s FOR TABLE ...",
                    source->publication, source->publication);
    else if (!source_is_true(result, 0, 0))
        code = FAIL(error, ERROR_USAGE,
                    "the publication leaves out some kinds of change; run: ALTER PUBLICATION %s "
                    "SET (publish = 'insert, update, delete, truncate')",
                    PQgetvalue(result, 0, 1));
    PQclear(result);
    return code;
}

/* ---- The slot */

enum { ORIGIN, WAL_END, EXISTS, IS_OURS, IS_LOST, CONFIRMED, RESTART, IS_ACTIVE, FLUSH_LAG };

/* Always one row. */
static int read_slot(const struct source *source, PGconn *sql, PGresult **slot, struct error *error)
{
    return source_run(
        sql, slot, error,
        "SELECT system_identifier || '/' || (SELECT oid FROM pg_database"
        " WHERE datname = current_database()), pg_current_wal_lsn(), slot_name IS NOT NULL,"
        " database = current_database() AND plugin = 'pgoutput', wal_status = 'lost',"
        " confirmed_flush_lsn, restart_lsn, active, extract(epoch FROM flush_lag)"
        " FROM pg_control_system() LEFT JOIN pg_replication_slots ON slot_name = '%s'"
        " LEFT JOIN pg_stat_replication ON pid = active_pid",
        source->slot);
}

static int check_owner(const char *name, const PGresult *slot, const struct mirror *mirror,
                       bool anew, struct error *error)
{
    bool exists = source_is_true(slot, 0, EXISTS);
    if (exists && !source_is_true(slot, 0, IS_OURS))
        return FAIL(error, ERROR_USAGE,
                    "slot %s belongs to another database or program; choose a name with --slot",
                    name);
    if (!anew && exists && !mirror->origin)
        return FAIL(
            error, ERROR_USAGE,
            "slot %s exists, but has not fed this Freshet database; choose another name with "
            "--slot, or if nothing needs it, run: SELECT pg_drop_replication_slot('%s')",
            name, name);
    if (!anew && mirror->origin && strcmp(mirror->origin, PQgetvalue(slot, 0, ORIGIN)) != 0)
        return FAIL(error, ERROR_USAGE,
                    "slot %s has fed this Freshet database from another PostgreSQL database; "
                    "choose another name with --slot, or to replace those rows, " RECOPY,
                    name);
    return 0;
}

static int check_continuity(const char *name, const PGresult *slot, uint64_t lsn,
                            struct error *error)
{
    if (!source_is_true(slot, 0, EXISTS) || source_is_true(slot, 0, IS_LOST))
        return FAIL(error, ERROR_HISTORY_UNAVAILABLE,
                    "slot %s is lost, with the changes since " LSN_FORMAT "; " RECOPY, name,
                    LSN_PARTS(lsn));
    if (source_lsn(slot, CONFIRMED) > lsn || source_lsn(slot, WAL_END) < lsn)
        return FAIL(error, ERROR_HISTORY_UNAVAILABLE,
                    "slot %s cannot go on from " LSN_FORMAT ", as after a restore of Freshet or "
                    "PostgreSQL; " RECOPY,
                    name, LSN_PARTS(lsn));
    return 0;
}

static int forget_position(struct mirror *mirror, const char *origin, const char *state,
                           struct error *error)
{
    mirror_set_origin(mirror, origin);
    mirror_set_state(mirror, state);
    mirror_set_lsn(mirror, 0);
    mirror_set_partial(mirror, 0, 0);
    mirror_distrust(mirror, NULL);
    return mirror_send(mirror, error) ? (int)error->code : mirror_drain(mirror, error);
}

static int drop_slot(const struct source *source, PGconn *sql, struct error *error)
{
    return source_run(sql, NULL, error,
                      "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
                      " WHERE slot_name = '%s'",
                      source->slot);
}

/* Freshet first, so that a slot that a kill leaves behind is known as ours. */
static int create_slot(const struct source *source, PGconn *sql, struct mirror *mirror,
                       const char *origin, struct error *error)
{
    PGresult *result;
    if (forget_position(mirror, origin, SLOT_COPYING, error) || drop_slot(source, sql, error) ||
        source_run(sql, &result, error,
                   "SELECT lsn FROM pg_create_logical_replication_slot('%s', 'pgoutput')",
                   source->slot))
        return (int)error->code;
    mirror_set_lsn(mirror, source_lsn(result, 0));
    PQclear(result);
    return mirror_send(mirror, error) ? (int)error->code : mirror_drain(mirror, error);
}

/* The owner is checked before the claim, which would stop the rightful follower. The slot is read
 * again after it, when no one else can move the mirror on. */
static int claim(const struct source *source, PGconn *sql, struct mirror *mirror, bool anew,
                 PGresult **slot, struct error *error)
{
    bool failed = mirror_load(mirror, error) || read_slot(source, sql, slot, error) ||
                  check_owner(source->slot, *slot, mirror, anew, error) ||
                  mirror_claim(mirror, error);
    PQclear(*slot);
    *slot = NULL;
    return failed ? (int)error->code : read_slot(source, sql, slot, error);
}

int setup_slot(const struct source *source, PGconn *sql, struct mirror *mirror, bool anew,
               struct error *error)
{
    PGresult *slot = NULL;
    int code = claim(source, sql, mirror, anew, &slot, error);
    if (!code)
        code = anew || !mirror->lsn
                   ? create_slot(source, sql, mirror, PQgetvalue(slot, 0, ORIGIN), error)
                   : check_continuity(source->slot, slot, mirror->lsn, error);
    PQclear(slot);
    return code;
}

int setup_drop_slot(const struct source *source, PGconn *sql, struct mirror *mirror,
                    struct error *error)
{
    PGresult *slot = NULL;
    bool failed = claim(source, sql, mirror, false, &slot, error) ||
                  drop_slot(source, sql, error) ||
                  forget_position(mirror, NULL, SLOT_DROPPED, error);
    PQclear(slot);
    return failed ? (int)error->code : 0;
}

int setup_snapshot(const struct source *source, PGconn **snapshot, uint64_t *lsn,
                   struct error *error)
{
    PGresult *result;
    if (source_connect(source, true, snapshot, error) ||
        source_run(*snapshot, NULL, error, "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ") ||
        source_run(*snapshot, &result, error,
                   "CREATE_REPLICATION_SLOT freshet_copy_%d TEMPORARY LOGICAL pgoutput"
                   " (SNAPSHOT 'use')",
                   PQbackendPID(*snapshot)))
        return (int)error->code;
    *lsn = source_lsn(result, 1);
    PQclear(result);
    return 0;
}

static void print_gauge(const char *name, const char *help, const char *slot, double value)
{
    printf("# HELP freshet_postgres_%s %s\n# TYPE freshet_postgres_%s gauge\n"
           "freshet_postgres_%s{slot=\"%s\"} %.15g\n",
           name, help, name, name, slot, value);
}

int setup_print_lag(const struct source *source, PGconn *sql, struct mirror *mirror,
                    struct error *error)
{
    PGresult *slot = NULL;
    const char *name = source->slot;
    if (mirror_load(mirror, error) || read_slot(source, sql, &slot, error))
        return (int)error->code;
    int code = mirror->lsn ? check_owner(name, slot, mirror, false, error)
                           : FAIL(error, ERROR_NOT_FOUND, "slot %s is not followed here", name);
    if (!code) {
        uint64_t end = source_lsn(slot, WAL_END);
        uint64_t restart = source_lsn(slot, RESTART);
        print_gauge("streaming", "1 while a follower reads the slot.", name,
                    source_is_true(slot, 0, IS_ACTIVE));
        print_gauge("lag_bytes", "WAL that Freshet has not yet passed.", name,
                    (double)(int64_t)(end - mirror->lsn));
        print_gauge("retained_bytes", "WAL that PostgreSQL keeps for the slot.", name,
                    restart ? (double)(end - restart) : 0);
        if (!PQgetisnull(slot, 0, FLUSH_LAG))
            print_gauge("lag_seconds", "From a recent commit in PostgreSQL to its confirmation.",
                        name, strtod(PQgetvalue(slot, 0, FLUSH_LAG), NULL));
    }
    PQclear(slot);
    return code;
}
