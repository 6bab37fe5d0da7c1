#include "connectors/postgres/catalog/source.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/invariant.h"
#include "client-lib/lsn.h"

/* With row_security off, a policy that would hide rows from the copy is an error. The keepalives
 * free the slot's lock about half a minute after a follower's host has vanished. Money is printed
 * without a locale, so the number of decimals that the server's locale gives it is noted first. */
static const char session_settings[] =
    "SET statement_timeout = 0; SET lock_timeout = 0; SET idle_session_timeout = 0;"
    "SET idle_in_transaction_session_timeout = 0; SET wal_sender_timeout = '1min';"
    "SET search_path = ''; SET DateStyle = ISO; SET TimeZone = UTC; SET IntervalStyle = iso_8601;"
    "SELECT set_config('freshet.money_scale', scale(1::money::numeric)::text, false);"
    "SET extra_float_digits = 3; SET bytea_output = hex; SET lc_monetary = 'C';"
    "SET standard_conforming_strings = on; SET quote_all_identifiers = off;"
    "SET row_security = off; SET jit = off; SET synchronous_commit = local;"
    "SET default_transaction_isolation = 'read committed'; SET default_transaction_read_only = off;"
    "SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3";

enum { VERSION_MIN = 150000 };

int source_check_dsn(const char *dsn, struct error *error)
{
    PQconninfoOption *options = PQconninfoParse(dsn, NULL);
    bool is_sound = options != NULL;
    /* An @ or / in a URI's password pushes the rest of it into these, which errors do quote. */
    for (PQconninfoOption *option = options; option && option->keyword; option++)
        if (option->val && strstr(dsn, "://") && strstr("host port dbname", option->keyword))
            is_sound &= !strchr(option->val, '@');
    PQconninfoFree(options);
    return is_sound ? 0
                    : FAIL(error, ERROR_USAGE,
                           "--dsn is neither \"host=HOST dbname=NAME user=USER\" nor "
                           "postgresql://USER:PASSWORD@HOST/NAME; in the second, write a "
                           "password's @, / and %% as %%40, %%2F and %%25");
}

/* By SQLSTATE, or the start of one. The first match counts. */
static const struct sqlstate_rule {
    const char *state;
    enum error_code code;
    const char *advice;
} verdicts[] = {
    {"53400", ERROR_USAGE,
     "; a copy needs two free slots: raise max_replication_slots and restart PostgreSQL"},
    {"42704", ERROR_USAGE, "; if the slot or publication was dropped, run again with --recopy"},
    {"42501", ERROR_FORBIDDEN, ""},
    {"22", ERROR_COMMIT_INVALID, ""}, /* A value that cannot be sent. */
    {"55000", ERROR_UNAVAILABLE, ""}, /* A standby, or a lost slot, which a new start finds. */
    {"55P03", ERROR_UNAVAILABLE, ""}, /* Another session has the lock. */
    {"3F000", ERROR_UNAVAILABLE, ""}, /* A schema went during the copy. */
    {"08", ERROR_UNAVAILABLE, ""},    /* The connection. */
    {"40", ERROR_UNAVAILABLE, ""},    /* A deadlock. */
    {"53", ERROR_UNAVAILABLE, ""},    /* Out of memory, disk or connections. */
    {"57", ERROR_UNAVAILABLE, ""},    /* Shut down or cancelled. */
    {"55006", ERROR_UNAVAILABLE, ""}, /* The slot's last reader has not yet gone. */
    {"42P01", ERROR_UNAVAILABLE, ""}, /* A table went during the copy. */
    {"42703", ERROR_UNAVAILABLE, ""}, /* Or a column. */
    {"", ERROR_USAGE, ""},
};

int source_fail(PGconn *connection, PGresult *result, struct error *error)
{
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    message = message ? message : PQerrorMessage(connection);
    message = *message ? message : "the server ended the stream";
    state = state ? state : "08";
    const struct sqlstate_rule *verdict = verdicts;
    while (strncmp(state, verdict->state, strlen(verdict->state)) != 0)
        verdict++;
    error_set(error, verdict->code, "PostgreSQL: %.*s%s", (int)strcspn(message, "\n"), message,
              verdict->advice);
    PQclear(result);
    return (int)verdict->code;
}

static void ignore_notice(void *context, const char *message)
{
    (void)context, (void)message;
}

/* The DSN overrides what comes before "dbname", and not what comes after. */
static const char *const keywords[] = {
    "fallback_application_name", "connect_timeout",  "keepalives_idle",
    "keepalives_interval",       "keepalives_count", "dbname",
    "client_encoding",           "replication",      NULL};
#define VALUES(dsn, replication) \
    ((const char *const[]){"freshet", "10", "15", "5", "3", dsn, "UTF8", replication, NULL})

bool source_is_up(const struct pg_source *source)
{
    PGPing answer = PQpingParams(keywords, VALUES(source->dsn, "false"), true);
    return answer != PQPING_REJECT && answer != PQPING_NO_RESPONSE;
}

int source_connect(const struct pg_source *source, bool replication, PGconn **connection,
                   struct error *error)
{
    PGconn *made = *connection =
        PQconnectdbParams(keywords, VALUES(source->dsn, replication ? "database" : "false"), true);
    if (PQstatus(made) != CONNECTION_OK)
        return source_fail(made, NULL, error);
    if (PQserverVersion(made) < VERSION_MIN)
        return FAIL(error, ERROR_USAGE, "PostgreSQL must be version 15 or later");
    PQsetNoticeProcessor(made, ignore_notice, NULL);
    /* Such a database holds any bytes, and one that is not UTF-8 would fail a whole statement. */
    bool is_raw = strcmp(PQparameterStatus(made, "server_encoding"), "SQL_ASCII") == 0;
    if (source_run(made, NULL, error, "%s%s%s",
                   PQserverVersion(made) >= SOURCE_VERSION_17 ? "SET transaction_timeout = 0;" : "",
                   is_raw ? "SET client_encoding = SQL_ASCII;" : "", session_settings))
        return (int)error->code;
    /* So that a wait for other transactions ends with the follower. Not every system has it. */
    PQclear(PQexec(made, "SET client_connection_check_interval = '1s'"));
    return 0;
}

static int run_formatted(PGconn *connection, PGresult **result, struct error *error,
                         const char *format, va_list arguments)
{
    char *sql;
    INVARIANT(vasprintf(&sql, format, arguments) >= 0);
    PGresult *answer = PQexec(connection, sql);
    free(sql);
    bool failed = PQresultStatus(answer) == PGRES_FATAL_ERROR;
    if (result)
        *result = failed ? NULL : answer;
    if (failed)
        return source_fail(connection, answer, error);
    if (!result)
        PQclear(answer);
    return 0;
}

int source_run(PGconn *connection, PGresult **result, struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int code = run_formatted(connection, result, error, format, arguments);
    va_end(arguments);
    return code;
}

int source_test(PGconn *connection, bool *truth, struct error *error, const char *format, ...)
{
    PGresult *result;
    va_list arguments;
    va_start(arguments, format);
    int code = run_formatted(connection, &result, error, format, arguments);
    va_end(arguments);
    *truth = !code && PQntuples(result) && source_is_true(result, 0, 0);
    PQclear(result);
    return code;
}

void source_put_literal(struct buffer *out, struct slice text)
{
    buffer_put_byte(out, '\'');
    for (size_t i = 0; i < text.size; i++)
        buffer_put(out, text.data[i] == '\'' ? slice_of_text("''") : slice_of(text.data + i, 1));
    buffer_put_byte(out, '\'');
}

uint64_t source_lsn(const PGresult *result, int column)
{
    uint64_t lsn;
    return lsn_parse(PQgetvalue(result, 0, column), &lsn) ? lsn : 0;
}
