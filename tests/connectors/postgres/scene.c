#include "tests/connectors/postgres/scene.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/system/clock.h"
#include "base/system/process.h"
#include "base/vector.h"

enum { PATIENCE_MS = 30000, GLANCE_MS = 10 };

static void start_postgres(struct scene *scene, const char *wal_level)
{
    /* A kill loses nothing that was written, so these tests need no syncs. */
    cr_assert(cluster_start(&scene->cluster,
                            WORDS(scratch_printf("--wal_level=%s", wal_level), "--fsync=off",
                                  "--shared_buffers=32MB", "--timezone=Asia/Tokyo",
                                  "--datestyle=German", "--extra_float_digits=-5",
                                  "--quote_all_identifiers=on", "--bytea_output=escape")),
              "PostgreSQL did not start");
    PQfinish(scene->connection);
    scene->connection = PQconnectdb(scene->cluster.dsn);
    sql(scene, "SET client_min_messages = error");
}

static void release_connection(void *connection)
{
    PQfinish(connection);
}

static void release_scene(void *thing)
{
    struct scene *scene = thing;
    PQfinish(scene->connection);
    cluster_stop(&scene->cluster, SIGQUIT);
    free(scene);
}

struct scene *scene_new(const char *wal_level)
{
    const char *folder = scratch_folder();
    struct scene *scene = scratch_keep(memory_new(sizeof *scene), release_scene);
    scene->cluster.folder = folder;
    start_postgres(scene, wal_level);
    scene->server = server_start(NULL);
    scene->client = connect_to(scene->server);
    return scene;
}

void scene_restart_postgres(struct scene *scene, int signal_number)
{
    cluster_stop(&scene->cluster, signal_number);
    start_postgres(scene, "logical");
}

PGconn *scene_connect(struct scene *scene, const char *statements)
{
    PGconn *connection = scratch_keep(PQconnectdb(scene->cluster.dsn), release_connection);
    sql_on(connection, statements);
    return connection;
}

const char *sql(struct scene *scene, const char *statements)
{
    return sql_on(scene->connection, statements);
}

const char *sql_on(PGconn *connection, const char *statements)
{
    PGresult *result = PQexec(connection, statements);
    cr_assert_neq(PQresultStatus(result), PGRES_FATAL_ERROR, "%s", PQerrorMessage(connection));
    struct buffer rows = {0};
    for (int row = 0; row < PQntuples(result); row++)
        for (int column = 0; column < PQnfields(result); column++)
            buffer_printf(&rows, "%s%s",
                          column ? ","
                          : row  ? " "
                                 : "",
                          PQgetvalue(result, row, column));
    PQclear(result);
    return scratch_keep((char *)buffer_text(&rows), free);
}

void sql_await(struct scene *scene, const char *query, const char *rows)
{
    int64_t deadline = clock_steady_ms() + PATIENCE_MS;
    const char *got;
    while (strcmp(got = sql(scene, query), rows) != 0 && clock_steady_ms() < deadline)
        poll(NULL, 0, GLANCE_MS);
    ASSERT_TEXT(got, rows);
}

int child_end(struct child *child, int signal_number)
{
    cr_assert_gt(child->process, 0);
    kill(child->process, signal_number);
    int status = process_wait(child->process);
    child->process = 0;
    return status;
}

static void release_child(void *thing)
{
    struct child *child = thing;
    if (child->process > 0 && kill(child->process, SIGKILL) == 0)
        process_wait(child->process);
    free(child);
}

struct child *child_start(const char *const *arguments, const char *const *more)
{
    VECTOR(const char *) words = {0};
    for (; *arguments; arguments++)
        VECTOR_PUSH(&words, *arguments);
    for (; more && *more; more++)
        VECTOR_PUSH(&words, *more);
    VECTOR_PUSH(&words, NULL);
    const char *output = scratch_printf("%s/output", scratch_folder());
    struct child *child = scratch_keep(memory_new(sizeof *child), release_child);
    int file = open(output, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    child->output = output;
    child->process = process_spawn(words.items, WORDS("ASAN_OPTIONS=abort_on_error=1"),
                                   (int[]){file, file, file});
    close(file);
    VECTOR_FREE(&words);
    return child;
}

void child_await_output(const struct child *child, const char *part)
{
    int64_t deadline = clock_steady_ms() + PATIENCE_MS;
    while (!strstr(scratch_read(child->output), part) && clock_steady_ms() < deadline)
        poll(NULL, 0, GLANCE_MS);
    ASSERT_CONTAINS(scratch_read(child->output), part);
}

struct child *follower_start(struct scene *scene, const char *const *flags)
{
    return child_start(WORDS(FRESHET_BINARY, "follow-postgres", "--creds", scene->server->creds,
                             "--dsn", scene->cluster.dsn),
                       flags);
}

const char *follower_run(struct scene *scene, int status, const char *const *flags)
{
    struct child *follower = follower_start(scene, flags);
    int64_t deadline = clock_steady_ms() + PATIENCE_MS;
    siginfo_t end = {0};
    while (waitid(P_PID, (id_t)follower->process, &end, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           !end.si_pid && clock_steady_ms() < deadline)
        poll(NULL, 0, GLANCE_MS);
    int actual = child_end(follower, SIGKILL);
    const char *output = scratch_read(follower->output);
    cr_assert_eq(actual, status, "status %d: %s", actual, output);
    return output;
}

void scene_settle(struct scene *scene)
{
    freshet_error error;
    const char *lsn = sql(scene, "SELECT pg_current_wal_lsn()");
    cr_assert_eq(freshet_wait_lsn(scene->client, NULL, lsn, &error), FRESHET_OK, "%s",
                 error.message);
}

/* Asks until the answer is not that the facts are being loaded. */
static const char *rows_when_loaded(struct scene *scene, const char *query)
{
    scene_settle(scene);
    for (int64_t deadline = clock_steady_ms() + PATIENCE_MS;; poll(NULL, 0, GLANCE_MS)) {
        const char *rows = rows_of(ask(scene->client, "%s", query));
        if (strcmp(rows, "unavailable") != 0 || clock_steady_ms() > deadline)
            return rows;
    }
}

const char *facts_of(struct scene *scene, const char *entity)
{
    return rows_when_loaded(
        scene, scratch_printf("{'find': ['?a', '?v'], 'where': [['%s', '?a', '?v']]}", entity));
}

const char *column_query(const char *attribute)
{
    return scratch_printf("{'find': ['?e', '?v'], 'where': [['?e', '%s', '?v']]}", attribute);
}

const char *column_of(struct scene *scene, const char *attribute)
{
    return rows_when_loaded(scene, column_query(attribute));
}

void await_rows(freshet_client *client, const char *request, const char *rows)
{
    int64_t deadline = clock_steady_ms() + PATIENCE_MS;
    const char *got;
    while (strcmp(got = rows_of(ask(client, "%s", request)), rows) != 0 &&
           clock_steady_ms() < deadline)
        poll(NULL, 0, GLANCE_MS);
    cr_assert(strcmp(got, rows) == 0, "%s\nwanted: %.2000s\n   got: %.2000s", request, rows, got);
}

void await_column(struct scene *scene, const char *attribute, const char *rows)
{
    await_rows(scene->client, column_query(attribute), rows);
}

void await_refusal(struct scene *scene, const char *attribute, const char *part)
{
    int64_t deadline = clock_steady_ms() + PATIENCE_MS;
    const char *reply;
    while (!strstr(reply = dump(ask(scene->client, "%s", column_query(attribute))), part) &&
           clock_steady_ms() < deadline)
        poll(NULL, 0, GLANCE_MS);
    ASSERT_CONTAINS(reply, "\"error\"");
    ASSERT_CONTAINS(reply, part);
}

void assert_no_secret(struct scene *scene)
{
    ASSERT_ROWS(ask(scene->client, "{'withheld': true, 'query': {'find': ['?e', '?a'],"
                                   " 'where': [['?e', '?a', '?v'], ['like', '?v', 'SECRET%%']]}}"),
                "");
}
