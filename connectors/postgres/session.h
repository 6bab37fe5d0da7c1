/* One spell of following: from connecting to PostgreSQL until the first trouble that is not one
 * table's. All that must outlast it is in Freshet. start.c begins it, and session.c runs it. */
#pragma once

#include "connectors/postgres/copy/copier.h"
#include "connectors/postgres/inventory.h"
#include "connectors/postgres/monitor.h"
#include "connectors/postgres/slot.h"
#include "connectors/postgres/stream/stream.h"

#define SLOT_EXCLUSIONS ":pg_slot/exclusions"
#define SLOT_PARTIAL_CHANGES ":pg_slot/partial-changes"

/* What one process keeps from session to session. */
struct follower {
    const struct follower_host *host;
    struct pg_source source;
    struct part_limits limits;
    int64_t overdue_ms;
    struct mirror mirror;
    bool must_recopy;
    bool has_connected;   /* Until then a server that is up and turns us away is not waited for. */
    bool has_unused_slot; /* This process made it, and has not yet streamed from it. */
    bool has_followed;    /* The last session got as far as following. */
};

struct pg_session {
    struct follower *follower;
    struct mirror *mirror;
    PGconn *sql;
    struct pg_slot slot;
    json_t
        *exclusions; /* {"origin": the server that its and the inventory's ids are of, "rules"} */
    struct inventory inventory;
    struct follower_status status;
    struct pg_monitor monitor; /* Its connection holds the slot's lock. */
    struct pg_stream stream;
    bool is_streaming;
    bool is_partial; /* Some of a transaction is in. */
    struct copier *copier;
    int64_t chores_ms; /* When next to look for tables to copy. */
    int64_t mend_ms;
};

/* Runs a session, which ends only by failing. */
int session_run(struct follower *follower, struct error *error);

/* Drops the slot, and leaves the facts as they are. */
int session_drop_slot(struct follower *follower, struct error *error);

/* Between start.c and session.c: */

/* Connects, checks, and claims the mirror. Leaves it with an LSN that the slot can go on from, and
 * the inventory reviewed. */
int session_start(struct pg_session *session, struct error *error);

/* Reads the catalog, and reviews the inventory by it. */
int session_refresh(struct pg_session *session, struct error *error);

/* Frees the session. If `cause` is final, first leaves Freshet and PostgreSQL as befits that. */
void session_end(struct pg_session *session, struct error *cause);

/* Whether another session may get past this failure. */
bool session_may_retry(const struct error *error);
