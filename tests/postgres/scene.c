#include "tests/postgres/scene.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/vector.h"

enum { PATIENCE_MS = 30000, GLANCE_MS = 10 };

static void start_postgres(struct scene *scene, const char *wal_level)
{
    /* A kill loses nothing that was written, so these tests need no syncs. */
    cr_assert(cluster_start(&scene->cluster,
                            WORDS(scratch_printf("--wal_level=%s", wal_level), "--fsync=off",
                                  "--shared_buffers=32MB", "--timezone=Asia/Tokyo",
                                  "--datestyle=German", "--extra_float_digits=-5")),
              "PostgreSQL did not start");
    PQfinish(scene->connection);
    scene->connection = PQconnectdb(scene->cluster.dsn);
    sql(scene, "SET client_min_messages = error");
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

const char *sql(struct scene *scene, const char *statements)
{
    PGresult *result = PQexec(scene->connection, statements);
    cr_assert_neq(PQresultStatus(result), PGRES_FATAL_ERROR, "%s",
                  PQerrorMessage(scene->connection));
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
    while (strcmp(sql(scene, query), rows) != 0 && clock_steady_ms() < deadline)
        poll(NULL, 0, GLANCE_MS);
    ASSERT_TEXT(sql(scene, query), rows);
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
    int actual = child_end(follower, 0);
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

const char *facts_of(struct scene *scene, const char *entity)
{
    scene_settle(scene);
    return rows_of(
        ask(scene->client, "{'find': ['?a', '?v'], 'where': [['%s', '?a', '?v']]}", entity));
}

const char *column_of(struct scene *scene, const char *attribute)
{
    scene_settle(scene);
    return rows_of(
        ask(scene->client, "{'find': ['?e', '?v'], 'where': [['?e', '%s', '?v']]}", attribute));
}

void scene_await_rows(struct scene *scene, const char *query, const char *rows)
{
    struct feed *feed = watch(scene->client, "{'query': %s, 'mode': 'snapshots'}", query);
    for (size_t i = 0; strcmp(rows_of(json_array_get(feed->events, i)), rows) != 0; i++) {
        cr_assert(feed->subscription, "%s", dump(last_event(feed)));
        feed_await(feed, i + 2);
    }
    freshet_unsubscribe(feed->subscription);
}
