/* Connections to PostgreSQL, and its failures as ours. One that may pass by itself is
 * ERROR_UNAVAILABLE. No message holds a password. A connection belongs to one thread at a time. */
#pragma once

#include <inttypes.h>
#include <libpq-fe.h>

#include "base/buffer.h"
#include "base/error.h"

#define LSN_FORMAT "%" PRIX32 "/%" PRIX32
#define LSN_PARTS(lsn) (uint32_t)((lsn) >> 32), (uint32_t)(lsn)

/* Goes before a statement that takes a table's lock. Giving up at once keeps the follower out of
 * deadlocks, and out of the way of a migration. */
#define SOURCE_WITHOUT_WAITING "SET LOCAL lock_timeout = 20; "

enum { SOURCE_VERSION_17 = 170000, SOURCE_VERSION_18 = 180000 };

/* What to follow, as the user said. The lists end with NULL. */
struct pg_source {
    const char *dsn;
    const char *slot; /* Checked, so it needs no quoting. */
    const char *publication;
    bool manages_publication;      /* It is the default one. */
    const char *const *schemas;    /* That the default publication is made of. */
    const char *const *exclusions; /* Names of tables, and of columns as TABLE/COLUMN. */
};

/* Call first: libpq's own complaints about a DSN quote it. */
int source_check_dsn(const char *dsn, struct error *error);

/* Whether a server at the DSN takes connections, though perhaps not ours. */
bool source_is_up(const struct pg_source *source);

/* The session prints values in one fixed way, and has no timeouts. A replication connection takes
 * SQL too. The caller calls PQfinish(), also after a failure. */
int source_connect(const struct pg_source *source, bool replication, PGconn **connection,
                   struct error *error);

/* Gives the last statement's result. `result` may be NULL. Otherwise the caller clears it; it is
 * NULL after a failure. */
int source_run(PGconn *connection, PGresult **result, struct error *error, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Runs a query for one boolean. */
int source_test(PGconn *connection, bool *truth, struct error *error, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Describes a failed result, which it clears, or with NULL the connection's last failure. */
int source_fail(PGconn *connection, PGresult *result, struct error *error);

/* Appends text as an SQL string. */
void source_put_literal(struct buffer *out, struct slice text);

uint64_t source_lsn(const PGresult *result, int column); /* Of the first row; 0 for NULL. */

static inline bool source_is_true(const PGresult *result, int row, int column)
{
    return *PQgetvalue(result, row, column) == 't';
}
