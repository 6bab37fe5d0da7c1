#include <libpq-fe.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/memory.h"
#include "bench/peers/sql.h"
#include "tests/connectors/postgres/cluster.h"

enum { PIPELINE = 32 };

/* Both connections are pipelined. The listener also runs the queries. */
struct postgres {
    struct cluster cluster;
    PGconn *writer;
    PGconn *listener;
    struct workload workload;
    struct results results;
    int unheard; /* Notifications that are due. */
};

static PGresult *checked(PGconn *connection, PGresult *result)
{
    if (!result || PQresultStatus(result) == PGRES_FATAL_ERROR)
        die("PostgreSQL: %s", PQerrorMessage(connection));
    return result;
}

static void execute(PGconn *connection, const char *sql)
{
    PQclear(checked(connection, PQexec(connection, sql)));
}

/* The result of the next pipelined statement. */
static PGresult *take_result(PGconn *connection)
{
    PGresult *result = checked(connection, PQgetResult(connection));
    REQUIRE(!PQgetResult(connection));
    return result;
}

static void take_sync(PGconn *connection)
{
    PGresult *result = checked(connection, PQgetResult(connection));
    REQUIRE(PQresultStatus(result) == PGRES_PIPELINE_SYNC);
    PQclear(result);
}

static void start_server(struct postgres *postgres)
{
    postgres->cluster.folder = folder_new();
    REQUIRE(
        cluster_start(&postgres->cluster,
                      ARGUMENTS("--shared_buffers=512MB", "--max_wal_size=4GB", "--jit=off",
                                "--random_page_cost=1.1", "--plan_cache_mode=force_generic_plan")));
    postgres->writer = PQconnectdb(postgres->cluster.dsn);
    postgres->listener = PQconnectdb(postgres->cluster.dsn);
}

static void copy_in(PGconn *connection, const char *sql, struct buffer *lines)
{
    execute(connection, sql);
    REQUIRE(PQputCopyData(connection, (const char *)lines->data, (int)lines->size) == 1);
    REQUIRE(PQputCopyEnd(connection, NULL) == 1);
    PQclear(take_result(connection));
    buffer_free(lines);
}

static void load(PGconn *connection, const struct workload *workload)
{
    struct buffer lines = {0};
    execute(connection,
            SQL_USERS "CREATE TABLE tasks(" SQL_TASK_COLUMNS ", link int) WITH (fillfactor = 80)");
    for (int id = 0; id < USERS; id++)
        buffer_printf(&lines, "%d," USER_NAME "%d,%d\n", id, id, id % AWAY_EVERY == 0);
    copy_in(connection, "COPY users FROM STDIN CSV", &lines);
    for (int id = 0; id < workload->tasks; id++)
        workload_put_csv(workload, id, &lines);
    copy_in(connection, "COPY tasks(" TASK_HEADING ") FROM STDIN CSV", &lines);
    execute(connection,
            text("CREATE INDEX by_workspace ON tasks(workspace, id);"
                 "CLUSTER tasks USING by_workspace; ALTER TABLE tasks ADD PRIMARY KEY(id);"
                 "CREATE INDEX ON users(id) INCLUDE (name);"
                 "CREATE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql AS "
                 "'BEGIN PERFORM pg_notify(''stale'', new.workspace::text); RETURN NULL; END';"
                 "CREATE TRIGGER edited AFTER UPDATE ON tasks FOR EACH ROW WHEN (%s) "
                 "EXECUTE FUNCTION mark()",
                 workload->shape->sql_when));
    execute(connection, "VACUUM (FREEZE, ANALYZE)");
    execute(connection, "CHECKPOINT");
}

static struct fold take_rows(PGconn *connection)
{
    struct fold fold = {0};
    PGresult *result = take_result(connection);
    for (int row = 0, columns = PQnfields(result); row < PQntuples(result); row++) {
        uint64_t hash = 0;
        for (int i = 0; i < columns; i++)
            hash = mix(hash, hash_checksum(slice_of(PQgetvalue(result, row, i),
                                                    (size_t)PQgetlength(result, row, i))));
        fold_row(&fold, hash, 1);
    }
    PQclear(result);
    return fold;
}

static void refresh(struct postgres *postgres)
{
    struct results *results = &postgres->results;
    while (results->stale_count) {
        int count = results->stale_count < PIPELINE ? results->stale_count : PIPELINE;
        const int *workspaces = &results->stale[results->stale_count -= count];
        for (int i = 0; i < count; i++) {
            char digits[TITLE_BYTES];
            const char *parameter = numbered(digits, "", workspaces[i]);
            REQUIRE(PQsendQueryPrepared(postgres->listener, "board", 1, &parameter, NULL, NULL, 1));
        }
        REQUIRE(PQpipelineSync(postgres->listener));
        for (int i = 0; i < count; i++)
            results_keep(results, workspaces[i], take_rows(postgres->listener));
        take_sync(postgres->listener);
    }
}

/* Runs every query, and gives the number of results that differed from the kept ones. */
static int64_t refresh_all(struct postgres *postgres)
{
    postgres->results.changes = 0;
    results_mark_all(&postgres->results);
    refresh(postgres);
    return postgres->results.changes;
}

static struct postgres *postgres_new(void)
{
    struct postgres *postgres = memory_new(sizeof *postgres);
    char name[TITLE_BYTES];
    postgres->workload = workload_begin((struct workload){0});
    start_server(postgres);
    PGconn *writer = postgres->writer;
    PGconn *listener = postgres->listener;
    load(writer, &postgres->workload);
    for (int kind = 0; kind < EDIT_KINDS; kind++)
        PQclear(
            checked(writer, PQprepare(writer, numbered(name, "", kind), sql_edits[kind], 0, 0)));
    /* Leaves the nested loop over two indexes, the fastest plan. */
    execute(listener, "SET enable_hashjoin = off; SET enable_mergejoin = off;"
                      "SET enable_memoize = off; LISTEN stale");
    PQclear(checked(listener, PQprepare(listener, "board", shape_board.sql, 0, NULL)));
    REQUIRE(PQenterPipelineMode(writer) && PQenterPipelineMode(listener));
    refresh_all(postgres);
    return postgres;
}

static void postgres_end(struct postgres *postgres)
{
    REQUIRE(refresh_all(postgres) == 0);
    cluster_stop(&postgres->cluster, SIGINT);
}

/* A transaction of its own. */
static void send_edit(struct postgres *postgres, const struct edit *edit)
{
    char cells[4][TITLE_BYTES];
    const char *parameters[] = {edit->text[0] ? edit->text : numbered(cells[0], "", edit->number),
                                numbered(cells[1], "", edit->updated),
                                numbered(cells[2], "", edit->id)};
    REQUIRE(PQsendQueryPrepared(postgres->writer, numbered(cells[3], "", (int)edit->kind), 3,
                                parameters, NULL, NULL, 1));
    REQUIRE(PQpipelineSync(postgres->writer));
    postgres->unheard += edit->changes_board;
}

static void take_receipt(struct postgres *postgres)
{
    PQclear(take_result(postgres->writer));
    take_sync(postgres->writer);
}

static void hear_all(struct postgres *postgres)
{
    while (postgres->unheard) {
        PGnotify *notification = PQnotifies(postgres->listener);
        if (notification) {
            results_mark(&postgres->results, (int)strtol(notification->extra, NULL, 10));
            postgres->unheard--;
            PQfreemem(notification);
        } else {
            struct pollfd input = {.fd = PQsocket(postgres->listener), .events = POLLIN};
            REQUIRE(poll(&input, 1, -1) == 1 && PQconsumeInput(postgres->listener));
        }
    }
}

struct throughput postgres_commits(void)
{
    if (!options.peers)
        return (struct throughput){0};
    struct postgres *postgres = postgres_new();
    struct throughput result = {.first_rows = postgres->results.rows_read};
    int commits = 0;
    double start = now();
    for (; now() - start < options.seconds; commits += PIPELINE) {
        for (int i = 0; i < PIPELINE; i++) {
            struct edit edit = workload_edit(&postgres->workload);
            send_edit(postgres, &edit);
        }
        refresh(postgres); /* For the batch before, on one core, while this one commits. */
        for (int i = 0; i < PIPELINE; i++)
            take_receipt(postgres);
        hear_all(postgres);
    }
    refresh(postgres);
    result.rate = commits / (now() - start);
    postgres_end(postgres);
    return result;
}

struct throughput postgres_queries(void)
{
    if (!options.peers)
        return (struct throughput){0};
    struct postgres *postgres = postgres_new();
    struct throughput result = {.first_rows = postgres->results.rows_read};
    int queries = 0;
    double start = now();
    for (; now() - start < options.seconds; queries += WORKSPACES)
        REQUIRE(refresh_all(postgres) == 0);
    result.rate = queries / (now() - start);
    postgres_end(postgres);
    return result;
}

static double commit_and_see(void *side, const struct edit *edit)
{
    struct postgres *postgres = side;
    postgres->results.changes = 0;
    send_edit(postgres, edit);
    hear_all(postgres);
    refresh(postgres);
    double seen = now();
    take_receipt(postgres);
    REQUIRE(postgres->results.changes == edit->changes_board);
    return seen;
}

struct latency postgres_latency(void)
{
    if (!options.peers)
        return (struct latency){0};
    struct postgres *postgres = postgres_new();
    struct latency latency = workload_latency(&postgres->workload, commit_and_see, postgres);
    postgres_end(postgres);
    return latency;
}
