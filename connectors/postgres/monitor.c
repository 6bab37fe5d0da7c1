#include "connectors/postgres/monitor.h"

#include "base/system/clock.h"

enum {
    PROBE_MS = 200,
    LOOK_MS = 1000, /* The least time between looks at the catalog. */
    LOOK_REST = 25, /* And so many times as long as the last look took. */
    LOOK_MS_MAX = 10000,
    WAL_PAGE_BYTES_MIN = 1024,
};

/* PostgreSQL writes out whole pages of WAL, so its end may rest inside a record, which no stream
 * can pass. On a quiet server the rest would follow only many seconds later. An empty transaction
 * makes it follow now. */
static void put_probe(struct buffer *out, const struct pg_monitor *monitor, uint64_t passed_lsn)
{
    bool may_be_stuck =
        passed_lsn && passed_lsn < monitor->wal_end && monitor->wal_end % WAL_PAGE_BYTES_MIN == 0;
    buffer_printf(out,
                  "SELECT wal_end, (SELECT restart_lsn FROM pg_replication_slots"
                  " WHERE slot_name = '%s'), CASE wal_end WHEN '" LSN_FORMAT
                  "' THEN pg_current_xact_id() END FROM pg_current_wal_lsn() wal_end",
                  monitor->slot, LSN_PARTS(may_be_stuck ? monitor->wal_end : 0));
}

int monitor_tend(struct pg_monitor *monitor, const struct pgcatalog *catalog, uint64_t passed_lsn,
                 struct error *error)
{
    int64_t now = clock_steady_ms();
    if (now < monitor_deadline(monitor))
        return 0;
    struct buffer query = {0};
    monitor->asked_ms = now;
    monitor->task = monitor->probe_ms <= monitor->look_ms ? MONITOR_PROBING : MONITOR_LOOKING;
    if (monitor->task == MONITOR_PROBING)
        put_probe(&query, monitor, passed_lsn);
    else
        buffer_put(&query, buffer_slice(&catalog->query));
    bool is_sent = PQsendQuery(monitor->connection, buffer_text(&query));
    buffer_free(&query);
    return is_sent ? 0 : source_fail(monitor->connection, NULL, error);
}

int64_t monitor_deadline(const struct pg_monitor *monitor)
{
    if (monitor->task != MONITOR_IDLE)
        return INT64_MAX;
    return monitor->probe_ms < monitor->look_ms ? monitor->probe_ms : monitor->look_ms;
}

static void take_answer(struct pg_monitor *monitor, const struct pgcatalog *catalog,
                        const PGresult *result)
{
    int64_t now = clock_steady_ms();
    if (monitor->task == MONITOR_PROBING) {
        monitor->wal_end = source_lsn(result, 0);
        monitor->probe_ms = now + PROBE_MS;
        status_take_probe(monitor->status, (struct wal_probe){monitor->asked_ms, monitor->wal_end,
                                                              source_lsn(result, 1)});
    } else {
        int64_t rest = (now - monitor->asked_ms) * LOOK_REST;
        monitor->look_ms = now + (rest < LOOK_MS       ? LOOK_MS
                                  : rest > LOOK_MS_MAX ? LOOK_MS_MAX
                                                       : rest);
        monitor->sees_change |= !pgcatalog_matches(catalog, result);
    }
}

int monitor_receive(struct pg_monitor *monitor, const struct pgcatalog *catalog,
                    struct error *error)
{
    PGconn *connection = monitor->connection;
    if (!PQconsumeInput(connection))
        return source_fail(connection, NULL, error);
    while (monitor->task != MONITOR_IDLE && !PQisBusy(connection)) {
        PGresult *result = PQgetResult(connection);
        if (!result)
            monitor->task = MONITOR_IDLE;
        else if (PQresultStatus(result) == PGRES_FATAL_ERROR)
            return source_fail(connection, result, error);
        else if (PQresultStatus(result) == PGRES_TUPLES_OK)
            take_answer(monitor, catalog, result);
        PQclear(result);
    }
    return 0;
}
