/* A PostgreSQL, a Freshet and followers between them, which all end with the test. */
#pragma once

#include <libpq-fe.h>

#include "tests/connectors/postgres/cluster.h"
#include "tests/support/story.h"

struct scene {
    struct cluster cluster;
    struct server *server;
    freshet_client *client;
    PGconn *connection;
};

/* `wal_level` is "logical", unless the test is of that. */
struct scene *scene_new(const char *wal_level);

/* Ends PostgreSQL by this signal, and starts it with wal_level = logical. */
void scene_restart_postgres(struct scene *scene, int signal_number);

/* Another connection, which has run these statements. */
PGconn *scene_connect(struct scene *scene, const char *statements);

/* The last statement's rows, in the form of rows_of(). */
const char *sql(struct scene *scene, const char *statements);
const char *sql_on(PGconn *connection, const char *statements);
void sql_await(struct scene *scene, const char *query, const char *rows);

/* Another program. Its output goes to a file. */
struct child {
    pid_t process; /* 0 once it has ended. */
    const char *output;
};

struct child *child_start(const char *const *arguments, const char *const *more);
int child_end(struct child *child, int signal_number); /* Gives its status. 0 only waits. */
void child_await_output(const struct child *child, const char *part);

struct child *follower_start(struct scene *scene, const char *const *flags);

/* Runs one to its end, which must come with this status, and gives its output. */
const char *follower_run(struct scene *scene, int status, const char *const *flags);

/* Waits until Freshet has all that PostgreSQL has committed. */
void scene_settle(struct scene *scene);

/* Settles, and gives an entity's facts, or an attribute's, in the form of rows_of(). */
const char *facts_of(struct scene *scene, const char *entity);
const char *column_of(struct scene *scene, const char *attribute);

const char *column_query(const char *attribute);

/* These wait without the help of an LSN, which no change of schema has: until a request has just
 * these rows or this error's code; or until a query of the attribute fails with these words. */
void await_rows(freshet_client *client, const char *request, const char *rows);
void await_column(struct scene *scene, const char *attribute, const char *rows);
void await_refusal(struct scene *scene, const char *attribute, const char *part);

/* No value, withheld or not, starts with SECRET. */
void assert_no_secret(struct scene *scene);

#define STATE_QUERY "{'find': ['?s'], 'where': [['pg_slot:freshet', ':pg_slot/state', '?s']]}"
