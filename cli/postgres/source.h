/* Connections to PostgreSQL, and its failures as ours. One that may pass by itself is
 * ERROR_UNAVAILABLE. No message holds a password. */
#pragma once

#include <inttypes.h>
#include <libpq-fe.h>

#include "base/buffer.h"
#include "base/error.h"

#define LSN_FORMAT "%" PRIX32 "/%" PRIX32
#define LSN_PARTS(lsn) (uint32_t)((lsn) >> 32), (uint32_t)(lsn)

/* What to follow, as the user said. */
struct source {
    const char *dsn;
    const char *slot; /* Checked, so it needs no quoting. */
    const char *publication;
    bool may_create_publication;
    const char *const *left_out; /* Names of tables, and of columns as TABLE/COLUMN. NULL-ended. */
};

bool source_leaves_out(const struct source *source, const char *name);

/* Call first: libpq's own complaints about a DSN quote it. */
int source_check_dsn(const char *dsn, struct error *error);

/* The session prints values in one fixed way. A replication connection takes SQL too. The caller
 * calls PQfinish(), also after a failure. */
int source_connect(const struct source *source, bool replication, PGconn **connection,
                   struct error *error);

/* `result` may be NULL. Otherwise the caller clears it; it is NULL after a failure. */
int source_run(PGconn *connection, PGresult **result, struct error *error, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Describes a failed result, which it clears, or with NULL the connection's last failure. */
int source_fail(PGconn *connection, PGresult *result, struct error *error);

/* Appends text as an SQL string. */
void source_put_literal(struct buffer *out, const char *text);

uint64_t source_lsn(const PGresult *result, int column); /* Of the first row; 0 for NULL. */

static inline bool source_is_true(const PGresult *result, int row, int column)
{
    return *PQgetvalue(result, row, column) == 't';
}
