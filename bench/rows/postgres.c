/* `freshet follow-postgres` behind pgbench, with 1,000 live queries. */
#include <libpq-fe.h>
#include <signal.h>

#include "bench/rows/rows.h"
#include "bench/tenant.h"
#include "tests/connectors/postgres/cluster.h"

enum { VIEWS = 1000, TELLERS = 10, ACCOUNTS = 100000, WINDOWS = 3, PROBES_A_SECOND = 100 };

struct setting {
    struct cluster cluster;
    PGconn *connection;
    struct tenant *tenant;
    const struct view *probe;
};

/* The first value of the last statement's result, if it has one. */
static const char *run_sql(const struct setting *setting, const char *sql)
{
    PGresult *result = PQexec(setting->connection, sql);
    if (PQresultStatus(result) == PGRES_FATAL_ERROR)
        die("PostgreSQL: %s", PQerrorMessage(setting->connection));
    const char *value = PQntuples(result) ? text("%s", PQgetvalue(result, 0, 0)) : NULL;
    PQclear(result);
    return value;
}

static double transactions(const struct setting *setting)
{
    return strtod(run_sql(setting, "SELECT count(*) FROM pgbench_history"), NULL);
}

static void catch_up(const struct setting *setting, freshet_client *client)
{
    check(freshet_wait_lsn(client, NULL, run_sql(setting, "SELECT pg_current_wal_lsn()"),
                           &last_error));
}

/* A transaction changes one range of accounts, and every teller's view through its branch. */
static void open_views(struct setting *setting)
{
    static const char accounts[] =
        "{\"in\": [\"?low\", \"?high\"], \"find\": [\"?id\", \"?balance\"], \"where\": ["
        "[\"?a\", \":pgbench_accounts/aid\", \"?id\"], [\">\", \"?id\", \"?low\"],"
        "[\"<=\", \"?id\", \"?high\"], [\"?a\", \":pgbench_accounts/abalance\", \"?balance\"]]}";
    static const char teller[] = "{\"in\": [\"?t\"], \"find\": [\"?own\", \"?all\"], \"where\": ["
                                 "[\"?t\", \":pgbench_tellers/tbalance\", \"?own\"], [\"?t\", "
                                 "\":pgbench_tellers/bid\", \"?b\"],"
                                 "[\"?b\", \":pgbench_branches/bbalance\", \"?all\"]]}";
    const int ranges = VIEWS - TELLERS;
    struct tenant *tenant = setting->tenant;
    tenant_connect(tenant, 1);
    for (int i = 0; i < ranges; i++)
        tenant_watch(tenant, text("{\"bindings\": {\"low\": %d, \"high\": %d}, \"query\": %s}",
                                  i * ACCOUNTS / ranges, (i + 1) * ACCOUNTS / ranges, accounts));
    for (int i = 1; i <= TELLERS; i++)
        tenant_watch(tenant, text("{\"bindings\": {\"t\": \"pgbench_tellers:%d\"}, \"query\": %s}",
                                  i, teller));
    setting->probe =
        tenant_watch(tenant, "{\"find\": [\"?n\"], \"where\": [[\"_\", \":probe/n\", \"?n\"]]}");
    tenant_settle(tenant);
}

static pid_t start_pgbench(const struct setting *setting)
{
    const char *program = cluster_program("pgbench");
    return process_start(
        (struct command){.arguments = ARGUMENTS(program, "--no-vacuum", "--protocol=prepared",
                                                "--client=4", "--time=300", setting->cluster.dsn)});
}

/* From the return of a COMMIT to its delta, for transactions of our own. */
static struct latency probe(const struct setting *setting, double seconds)
{
    VECTOR(double) samples = {0};
    for (double start = now(); now() - start < seconds;) {
        uint64_t before = setting->probe->position;
        run_sql(setting, "UPDATE probe SET n = n + 1");
        double committed = now();
        while (setting->probe->position == before)
            tenant_process(setting->tenant);
        VECTOR_PUSH(&samples, (now() - committed) * 1000);
        while (now() < committed + 1.0 / PROBES_A_SECOND)
            check(freshet_process(setting->tenant->readers.items[0], 1, &last_error));
    }
    struct latency latency = {percentile(samples.items, samples.count, 0.5),
                              percentile(samples.items, samples.count, 0.99)};
    VECTOR_FREE(&samples);
    return latency;
}

static double pgbench_alone(const struct setting *setting)
{
    if (!options.peers)
        return 0;
    double start = now();
    pid_t pgbench = start_pgbench(setting);
    sleep_until(start + options.seconds);
    process_stop(pgbench);
    return transactions(setting) / (now() - start);
}

static void start_postgres(struct setting *setting)
{
    const char *program = cluster_program("pgbench");
    setting->cluster.folder = folder_new();
    REQUIRE(cluster_start(&setting->cluster, ARGUMENTS("--wal_level=logical")));
    process_run((struct command){
        .arguments = ARGUMENTS(program, "--initialize", "--foreign-keys", setting->cluster.dsn),
        .noisy = true});
    setting->connection = PQconnectdb(setting->cluster.dsn);
    run_sql(setting,
            "ALTER TABLE pgbench_history ADD id serial PRIMARY KEY;"
            "CREATE TABLE probe (id int PRIMARY KEY, n int); INSERT INTO probe VALUES (1, 0)");
}

void row_follow_postgres(const struct row *row)
{
    (void)row;
    struct server server = {0};
    struct setting setting = {0};
    start_postgres(&setting);
    double alone = pgbench_alone(&setting);
    server_start(&server);
    setting.tenant = tenant_new(&server, NULL);
    double before = transactions(&setting);
    double start = now();
    pid_t follower = process_start((struct command){
        .arguments = ARGUMENTS(path_beside_program("freshet"), "follow-postgres", "--creds",
                               server.creds, "--dsn", setting.cluster.dsn),
        .noisy = true});
    catch_up(&setting, setting.tenant->writer);
    report_alone("rows copied/s", (ACCOUNTS + before) / (now() - start));
    open_views(&setting);
    struct latency quiet = probe(&setting, options.seconds);

    start = now();
    pid_t pgbench = start_pgbench(&setting);
    struct latency busy = probe(&setting, options.seconds * WINDOWS);
    process_stop(pgbench);
    double written = now() - start;
    while (run_sql(&setting, "SELECT 1 FROM pg_stat_activity WHERE application_name = 'pgbench'"))
        sleep_until(now() + 0.001);
    catch_up(&setting, setting.tenant->readers.items[0]);
    double delivered = now() - start;
    double count = transactions(&setting) - before;
    REQUIRE((double)setting.tenant->deltas > count);
    tenant_verify(setting.tenant);
    report((struct figure){"transactions delivered/s", count / delivered, "pgbench, meanwhile",
                           count / written, .at_least = 0.9});
    report((struct figure){"transactions delivered/s", count / delivered, "pgbench, alone",
                           .peer_value = alone});
    report((struct figure){"commit to delta p50 ms", busy.p50_ms, "without pgbench",
                           .peer_value = quiet.p50_ms});
    report((struct figure){"commit to delta p99 ms", busy.p99_ms, "without pgbench",
                           .peer_value = quiet.p99_ms});
    process_stop(follower);
    cluster_stop(&setting.cluster, SIGQUIT);
}
