#include "cli/postgres/source.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/invariant.h"
#include "client-lib/lsn.h"

/* With row_security off, a policy that would hide rows from the copy is an error. The keepalives
 * free the slot's lock about half a minute after a follower's host has vanished. */
static const char session_settings[] =
    "SET search_path = ''; SET DateStyle = ISO; SET TimeZone = UTC; SET IntervalStyle = iso_8601;"
    "SET extra_float_digits = 3; SET bytea_output = hex; SET lc_monetary = 'C';"
    "SET standard_conforming_strings = on; SET row_security = off; SET jit = off;"
    "SET statement_timeout = 0; SET lock_timeout = 0; SET idle_session_timeout = 0;"
    "SET idle_in_transaction_session_timeout = 0;"
    "SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3";

enum { VERSION_MIN = 150000 };

bool source_leaves_out(const struct source *source, const char *name)
{
    for (const char *const *other = source->left_out; *other; other++)
        if (strcmp(*other, name) == 0)
            return true;
    return false;
}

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
static const struct verdict {
    const char *state;
    enum error_code code;
    const char *advice;
} verdicts[] = {
    {"53400", ERROR_USAGE,
     "; a copy needs two free slots: raise max_replication_slots and restart PostgreSQL"},
    {"42704", ERROR_USAGE, "; if the slot or publication was dropped, run again with --recopy"},
    {"42501", ERROR_FORBIDDEN, ""},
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
    const struct verdict *verdict = verdicts;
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

int source_connect(const struct source *source, bool replication, PGconn **connection,
                   struct error *error)
{
    /* The DSN overrides what comes before "dbname", and not what comes after. */
    const char *const keywords[] = {
        "fallback_application_name", "connect_timeout",  "keepalives_idle",
        "keepalives_interval",       "keepalives_count", "dbname",
        "client_encoding",           "replication",      NULL};
    const char *const values[] = {
        "freshet", "10", "15", "5", "3", source->dsn, "UTF8", replication ? "database" : "false",
        NULL};
    *connection = PQconnectdbParams(keywords, values, true);
    if (PQstatus(*connection) != CONNECTION_OK)
        return source_fail(*connection, NULL, error);
    if (PQserverVersion(*connection) < VERSION_MIN)
        return FAIL(error, ERROR_USAGE, "PostgreSQL must be version 15 or later");
    PQsetNoticeProcessor(*connection, ignore_notice, NULL);
    return source_run(*connection, NULL, error, "%s", session_settings);
}

int source_run(PGconn *connection, PGresult **result, struct error *error, const char *format, ...)
{
    char *sql;
    va_list arguments;
    va_start(arguments, format);
    INVARIANT(vasprintf(&sql, format, arguments) >= 0);
    va_end(arguments);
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

void source_put_literal(struct buffer *out, const char *text)
{
    buffer_put_byte(out, '\'');
    for (; *text; text++)
        buffer_put(out, *text == '\'' ? slice_of_text("''") : slice_of(text, 1));
    buffer_put_byte(out, '\'');
}

uint64_t source_lsn(const PGresult *result, int column)
{
    uint64_t lsn;
    return lsn_parse(PQgetvalue(result, 0, column), &lsn) ? lsn : 0;
}
