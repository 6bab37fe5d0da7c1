/* Watches what the stream does not show: the catalog, and how much WAL there is. It asks on a
 * connection of its own and never waits for an answer, so it does not delay the stream. */
#pragma once

#include "connectors/postgres/catalog/pgcatalog.h"
#include "connectors/postgres/status.h"

/* Set the first three, and zero the rest. One thread. */
struct pg_monitor {
    PGconn *connection; /* Borrowed. */
    const char *slot;
    struct follower_status *status; /* Gets each probe of the WAL. */

    bool sees_change; /* The catalog is no longer as it was read. The owner clears it. */
    /* Private: */
    enum { MONITOR_IDLE, MONITOR_PROBING, MONITOR_LOOKING } task;
    int64_t asked_ms;
    int64_t probe_ms; /* When the next of each is due. */
    int64_t look_ms;
    uint64_t wal_end;
};

/* Asks what is due. `passed_lsn` is the stream's, or 0 if none is running. */
int monitor_tend(struct pg_monitor *monitor, const struct pgcatalog *catalog, uint64_t passed_lsn,
                 struct error *error);

/* When, by the steady clock, to tend it next. */
int64_t monitor_deadline(const struct pg_monitor *monitor);

/* Call when the connection's socket is readable. */
int monitor_receive(struct pg_monitor *monitor, const struct pgcatalog *catalog,
                    struct error *error);
