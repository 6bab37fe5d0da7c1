#include "connectors/postgres/slot.h"

#include "base/hash.h"
#include "base/system/clock.h"
#include "base/system/log.h"
#include "client-lib/lsn.h"
#include "connectors/postgres/catalog/records.h"

#define SLOT_ORIGIN ":pg_slot/origin"
#define SLOT_TIMELINE ":pg_slot/timeline"
#define SLOT_REFUSAL ":pg_slot/refusal"

#define RECOPY "run again with --recopy, which makes a new slot and brings every row up to date"

int slot_check_server(PGconn *sql, struct error *error)
{
    PGresult *result;
    /* Hosted servers grant replication through a role, such as rds_replication. */
    if (source_run(sql, &result, error,
                   "SELECT current_setting('wal_level'), quote_ident(current_user), EXISTS (SELECT"
                   " FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolreplication)"
                   " OR rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE')),"
                   " current_setting('max_slot_wal_keep_size') = '-1'"))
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
    else if (source_is_true(result, 0, 3))
        log_line(
            LOG_LEVEL_WARNING, "postgres",
            "nothing bounds the WAL that PostgreSQL keeps for a stopped follower, which can "
            "fill its disk; run: ALTER SYSTEM SET max_slot_wal_keep_size = '10GB', or what the "
            "disk can spare");
    PQclear(result);
    return code;
}

int slot_lock(const struct pg_source *source, PGconn *sql, struct error *error)
{
    bool is_ours;
    if (source_test(sql, &is_ours, error, "SELECT pg_try_advisory_lock(%" PRIu64 ")",
                    hash_checksum(slice_of_text(source->slot)) >> 1))
        return (int)error->code;
    return is_ours ? 0
                   : FAIL(error, ERROR_UNAVAILABLE, "another follower has slot %s", source->slot);
}

int slot_read(const struct pg_source *source, PGconn *sql, struct pg_slot *slot,
              struct error *error)
{
    enum {
        ORIGIN,
        BOOT,
        END,
        EXISTS,
        IS_OURS,
        IS_LOST,
        FAILS_OVER,
        IS_ACTIVE,
        CONFIRMED,
        RESTART,
        LAG
    };
    int64_t read_ms = clock_steady_ms();
    PGresult *result;
    if (source_run(sql, &result, error,
                   "SELECT system_identifier || '/' || (SELECT oid FROM pg_database"
                   " WHERE datname = current_database()),"
                   " (extract(epoch FROM pg_postmaster_start_time()) * 1e6)::int8,"
                   " pg_current_wal_lsn(), slot_name IS NOT NULL,"
                   " database = current_database() AND plugin = 'pgoutput', wal_status = 'lost' OR"
                   " to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL,"
                   " to_jsonb(s) ->> 'failover', active, confirmed_flush_lsn, restart_lsn,"
                   " coalesce(extract(epoch FROM flush_lag), -1) FROM pg_control_system()"
                   " LEFT JOIN pg_replication_slots s ON slot_name = '%s'"
                   " LEFT JOIN pg_stat_replication ON pid = active_pid",
                   source->slot))
        return (int)error->code;
    *slot = (struct pg_slot){.name = source->slot,
                             .boot = strtoll(PQgetvalue(result, 0, BOOT), NULL, 10),
                             .read_ms = read_ms,
                             .wal_end = source_lsn(result, END),
                             .exists = source_is_true(result, 0, EXISTS),
                             .is_ours = source_is_true(result, 0, IS_OURS),
                             .is_lost = source_is_true(result, 0, IS_LOST),
                             .fails_over = source_is_true(result, 0, FAILS_OVER),
                             .is_active = source_is_true(result, 0, IS_ACTIVE),
                             .confirmed = source_lsn(result, CONFIRMED),
                             .restart = source_lsn(result, RESTART),
                             .lag_seconds = strtod(PQgetvalue(result, 0, LAG), NULL)};
    snprintf(slot->origin, sizeof slot->origin, "%s", PQgetvalue(result, 0, ORIGIN));
    PQclear(result);
    return 0;
}

int slot_check_owner(const struct pg_slot *slot, const json_t *state, bool anew,
                     struct error *error)
{
    const char *origin = record_text(state, SLOT_ORIGIN);
    if (slot->exists && !slot->is_ours)
        return FAIL(error, ERROR_USAGE,
                    "slot %s belongs to another database or program; choose a name with --slot",
                    slot->name);
    if (!anew && slot->exists && !origin)
        return FAIL(
            error, ERROR_USAGE,
            "slot %s exists, but has not fed this Freshet database; choose another name with "
            "--slot, or if nothing needs it, run: SELECT pg_drop_replication_slot('%s')",
            slot->name, slot->name);
    if (!anew && origin && strcmp(origin, slot->origin) != 0)
        return FAIL(error, ERROR_USAGE,
                    "slot %s has fed this Freshet database from another PostgreSQL database; "
                    "choose another name with --slot, or to replace those rows, " RECOPY,
                    slot->name);
    return 0;
}

/* ---- History */

/* The server's timelines, oldest first, each but the last with the LSN at which it was left, and a
 * space after every word: "1 0/3000158 2 ". Numbers alone would not do, as two restores of one
 * backup both become timeline 2. */
static int read_timelines(PGconn *replication, struct buffer *timelines, struct error *error)
{
    PGresult *system;
    PGresult *history = NULL;
    if (source_run(replication, &system, error, "IDENTIFY_SYSTEM"))
        return (int)error->code;
    const char *current = PQgetvalue(system, 0, 1);
    int code = strcmp(current, "1") == 0
                   ? 0
                   : source_run(replication, &history, error, "TIMELINE_HISTORY %s", current);
    for (const char *line = history ? PQgetvalue(history, 0, 1) : ""; *line;) {
        char number[16];
        char end[24];
        line += strspn(line, " \t\n");
        if (sscanf(line, "%15[0-9] %23[0-9A-F/]", number, end) == 2)
            buffer_printf(timelines, "%s %s ", number, end);
        line = strchrnul(line, '\n');
    }
    buffer_printf(timelines, "%s ", current);
    PQclear(history);
    PQclear(system);
    return code;
}

/* Whether the history `now` has all that `before` had up to this LSN. */
static bool continues(const char *before, const char *now, uint64_t lsn)
{
    size_t size = strlen(before);
    char text[24];
    uint64_t left_at;
    return strncmp(before, now, size) == 0 &&
           (!now[size] ||
            (sscanf(now + size, "%23s", text) == 1 && lsn_parse(text, &left_at) && left_at >= lsn));
}

int slot_check_history(const struct pg_slot *slot, PGconn *replication, struct mirror *mirror,
                       const json_t *state, struct error *error)
{
    const char *before = record_text(state, SLOT_TIMELINE);
    uint64_t lsn = mirror->lsn;
    struct buffer now = {0};
    int code = read_timelines(replication, &now, error);
    if (!code && lsn && (!slot->exists || slot->is_lost))
        code =
            FAIL(error, ERROR_HISTORY_UNAVAILABLE,
                 "slot %s is lost, with the changes since " LSN_FORMAT, slot->name, LSN_PARTS(lsn));
    else if (!code && lsn && before && !continues(before, buffer_text(&now), lsn))
        code = FAIL(error, ERROR_HISTORY_UNAVAILABLE,
                    "PostgreSQL is on a timeline that lacks changes which Freshet has, as after a "
                    "failover or a restore");
    else if (!code && lsn && (slot->confirmed > lsn || slot->wal_end < lsn))
        code = FAIL(error, ERROR_HISTORY_UNAVAILABLE,
                    "slot %s cannot go on from " LSN_FORMAT
                    ", as after a restore of Freshet or PostgreSQL",
                    slot->name, LSN_PARTS(lsn));
    else if (!code && record_has(state, SLOT_REFUSAL) && lsn)
        code = FAIL(error, ERROR_HISTORY_UNAVAILABLE, "%s", record_text(state, SLOT_REFUSAL));
    if (!code)
        mirror_set(mirror, SLOT_TIMELINE, freshet_text(buffer_text(&now)));
    buffer_free(&now);
    return code;
}

void slot_remember_refusal(struct mirror *mirror, struct error *refusal)
{
    struct error cause = *refusal;
    mirror_set(mirror, SLOT_REFUSAL, freshet_text(cause.message));
    error_set(refusal, cause.code, "%s; " RECOPY, cause.message);
}

/* ---- Making and dropping */

void slot_forget(struct mirror *mirror, const char *origin)
{
    mirror_set(mirror, SLOT_ORIGIN, freshet_text(origin));
    mirror_set(mirror, SLOT_TIMELINE, freshet_null());
    mirror_set(mirror, SLOT_REFUSAL, freshet_null());
    mirror_set_lsn(mirror, 0);
    mirror->last = (struct transaction_mark){0};
}

int slot_drop(const struct pg_source *source, PGconn *sql, struct error *error)
{
    return source_run(sql, NULL, error,
                      "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
                      " WHERE slot_name = '%s'",
                      source->slot);
}

int slot_create(const struct pg_source *source, PGconn *sql, struct pg_slot *slot,
                struct error *error)
{
    bool failed =
        slot_drop(source, sql, error) ||
        source_run(sql, NULL, error,
                   "SELECT pg_create_logical_replication_slot('%s', 'pgoutput'%s)", source->slot,
                   PQserverVersion(sql) >= SOURCE_VERSION_17 ? ", failover => true" : "");
    return failed ? (int)error->code : slot_read(source, sql, slot, error);
}

int slot_allow_failover(const struct pg_slot *slot, PGconn *replication, struct error *error)
{
    return slot->fails_over || PQserverVersion(replication) < SOURCE_VERSION_17
               ? 0
               : source_run(replication, NULL, error,
                            "ALTER_REPLICATION_SLOT \"%s\" (FAILOVER true)", slot->name);
}

static void print_gauge(const char *name, const char *help, const char *slot, double value)
{
    printf("# HELP freshet_postgres_%s %s\n# TYPE freshet_postgres_%s gauge\n"
           "freshet_postgres_%s{slot=\"%s\"} %.15g\n",
           name, help, name, name, slot, value);
}

void slot_print_lag(const struct pg_slot *slot, uint64_t lsn)
{
    print_gauge("streaming", "1 while a follower reads the slot.", slot->name, slot->is_active);
    print_gauge("lag_bytes", "WAL that Freshet has not yet passed.", slot->name,
                (double)(int64_t)(slot->wal_end - lsn));
    print_gauge("retained_bytes", "WAL that PostgreSQL keeps for the slot.", slot->name,
                slot->restart ? (double)(slot->wal_end - slot->restart) : 0);
    if (slot->lag_seconds >= 0)
        print_gauge("lag_seconds", "From a recent commit in PostgreSQL to its confirmation.",
                    slot->name, slot->lag_seconds);
}
