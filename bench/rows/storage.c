/* The rows that measure large loads, what follows them, and what they cost another tenant. */
#include <sys/stat.h>

#include "base/memory.h"
#include "base/system/clock.h"
#include "base/system/thread.h"
#include "bench/boards.h"
#include "bench/rows/rows.h"

enum {
    FACTS_PER_TASK = 6,
    LARGE_TASKS = 1667000,
    PROBES_PER_SECOND = 1000,
    OPS_PER_COMMIT = 5000,
    EXPIRING_FACTS = 1000000,
    LARGE_COMMIT_OPS = 100000,
    LARGE_VALUES = 64,
    MIB = 1 << 20,
};

/* Long enough for the checkpoint that follows the last write. */
static const double CHECKPOINT_SECONDS = 2;

/* ---- A tenant that sets one watched fact at a steady pace, on a thread of its own */

struct bystander {
    struct tenant *tenant;
    struct thread thread;
    VECTOR(double) delays_ms;
};

static void stand_by(void *context)
{
    struct bystander *bystander = context;
    struct tenant *tenant = bystander->tenant;
    while (!bystander->thread.is_stopping) {
        double start = now();
        freshet_set(tenant->commit, "counter", ":n", freshet_integer((int64_t)tenant->sent));
        tenant_send(tenant);
        freshet_flush(tenant->writer);
        while (tenant->seen < tenant->sent)
            tenant_process(tenant);
        VECTOR_PUSH(&bystander->delays_ms, (now() - start) * 1000);
        sleep_until(start + 1.0 / PROBES_PER_SECOND);
    }
}

static struct bystander *bystander_new(const struct server *server)
{
    struct bystander *bystander = memory_new(sizeof *bystander);
    bystander->tenant = tenant_new(server, "bystander");
    tenant_connect(bystander->tenant, 1);
    tenant_watch(bystander->tenant,
                 "{\"find\": [\"?n\"], \"where\": [[\"counter\", \":n\", \"?n\"]]}");
    tenant_settle(bystander->tenant);
    return bystander;
}

static void bystander_start(struct bystander *bystander)
{
    bystander->delays_ms.count = 0;
    REQUIRE(thread_init(&bystander->thread) &&
            thread_start(&bystander->thread, NULL, stand_by, bystander));
}

/* That fraction of its deltas came within this many ms. */
static double bystander_stop(struct bystander *bystander, double fraction)
{
    thread_close(&bystander->thread);
    REQUIRE(bystander->delays_ms.count);
    return percentile(bystander->delays_ms.items, bystander->delays_ms.count, fraction);
}

/* ---- Rows */

static double time_first_board(struct boards *boards)
{
    freshet_event *result;
    double start = now();
    check(freshet_query(boards->tenant->writer, boards_request(boards->workload.shape, 7, ""),
                        &result, &last_error));
    REQUIRE(freshet_event_rows(result).count > 0);
    freshet_event_free(result);
    return (now() - start) * 1000;
}

void row_storage_fresh(const struct row *row)
{
    (void)row;
    struct server server = {0};
    server_start(&server);
    struct bystander *bystander = bystander_new(&server);
    struct boards *boards = boards_add(&server, "loader", (struct workload){0});
    bystander_start(bystander);
    report_alone("ms, the first query", time_first_board(boards));
    report_alone("another tenant's worst ms", bystander_stop(bystander, 1));
}

static double file_bytes(const struct server *server, const char *name)
{
    struct stat about;
    REQUIRE(stat(text("%s/%s", server->data, name), &about) == 0);
    return (double)about.st_size;
}

void row_storage_large(const struct row *row)
{
    (void)row;
    const double facts = (double)LARGE_TASKS * FACTS_PER_TASK;
    struct server server = {0};
    server_start(&server);
    double start = now();
    struct boards *boards = boards_add(
        &server, NULL,
        (struct workload){.tasks = LARGE_TASKS, .workspaces = LARGE_TASKS / (TASKS / WORKSPACES)});
    report_alone("facts loaded/s", facts / (now() - start));
    process_stop(server.process);
    freshet_close(boards->tenant->writer);
    start = now();
    server_start(&server);
    report_alone("ms to start again", (now() - start) * 1000);
    uint64_t position = boards->tenant->sent;
    boards->tenant = tenant_new(&server, NULL);
    boards->tenant->sent = boards->tenant->receipted = position;
    report_alone("ms, the first query then", time_first_board(boards));
    sleep_until(now() + CHECKPOINT_SECONDS);
    report_alone("journal bytes a fact", file_bytes(&server, "journal.mdb") / facts);
    report_alone("index bytes a fact", file_bytes(&server, "indexes.mdb") / facts);
    report_alone("heap MiB, at rest", process_anonymous_bytes(server.process) / MIB);
    start = now();
    boards_watch(boards, 1);
    report_alone("boards opened/s", boards->workload.workspaces / (now() - start));
    report_alone("commits/s", boards_flood(boards, options.seconds));
    report_alone("heap MiB, after those", process_anonymous_bytes(server.process) / MIB);
}

/* Sets `count` facts, whose valid time ends within a second of `end` unless that is 0. */
static void put_leases(struct tenant *tenant, int count, int ops_per_commit, int64_t end)
{
    for (int i = 0; i < count; i++) {
        char entity[TITLE_BYTES];
        freshet_value value = freshet_integer((int64_t)tenant->sent);
        freshet_interval interval = {FRESHET_PAST, end + i % 1000};
        freshet_commit_add(tenant->commit,
                           &(freshet_op){.kind = FRESHET_OP_PUT,
                                         .entity = freshet_text(numbered(entity, "lease:", i)),
                                         .attribute = freshet_text(":lease/holder"),
                                         .values = &value,
                                         .value_count = 1,
                                         .interval = end ? &interval : NULL});
        if ((i + 1) % ops_per_commit == 0)
            tenant_send(tenant);
    }
    tenant_drain(tenant);
}

void row_storage_upkeep(const struct row *row)
{
    (void)row;
    struct server server = {0};
    REQUIRE(setenv("FRESHET_RETAIN_BYTES", "16MiB", 1) == 0);
    server_start(&server);
    struct bystander *bystander = bystander_new(&server);
    struct boards *boards = boards_add(&server, "busy", (struct workload){0});
    sleep_until(now() + CHECKPOINT_SECONDS);
    bystander_start(bystander);
    sleep_until(now() + options.seconds);
    double quiet = bystander_stop(bystander, 0.999);

    /* Each pause brings on a checkpoint of 100,000 changed facts, and trimming. */
    bystander_start(bystander);
    for (double end = now() + 3 * options.seconds; now() < end; sleep_until(now() + 0.5))
        put_leases(boards->tenant, TASKS, 200, 0);
    report((struct figure){"p99.9 ms, checkpoints, trimming", bystander_stop(bystander, 0.999),
                           "when quiet", .peer_value = quiet});

    bystander_start(bystander);
    for (double end = now() + 2 * options.seconds; now() < end;)
        process_run(
            (struct command){.arguments = ARGUMENTS(path_beside_program("freshet"), "backup",
                                                    folder_new(), "--creds", server.creds)});
    report((struct figure){"p99.9 ms, backups", bystander_stop(bystander, 0.999), "when quiet",
                           .peer_value = quiet});
}

void row_storage_expiry(const struct row *row)
{
    (void)row;
    static const int64_t lead_ms = 8000;
    struct server server = {0};
    server_start(&server);
    struct bystander *bystander = bystander_new(&server);
    struct tenant *tenant = tenant_new(&server, "expiring");
    double first_end = now() + (double)lead_ms / 1000;
    put_leases(tenant, EXPIRING_FACTS, OPS_PER_COMMIT, clock_wall_ms() + lead_ms);
    tenant_connect(tenant, 1);
    struct view *count = tenant_watch(
        tenant,
        "{\"find\": [\"?holder\", \"?n\"], \"aggregate\": [[\"count\", \"?lease\", \"?n\"]], "
        "\"where\": [[\"?lease\", \":lease/holder\", \"?holder\"]]}");
    tenant_settle(tenant);
    REQUIRE(now() < first_end && count->fold.rows == EXPIRING_FACTS / OPS_PER_COMMIT);
    sleep_until(first_end);
    bystander_start(bystander);
    while (count->fold.rows)
        tenant_process(tenant);
    report_alone("ms that the last delta is late", (now() - first_end - 1) * 1000);
    report_alone("another tenant's worst ms", bystander_stop(bystander, 1));
}

void row_storage_commits(const struct row *row)
{
    (void)row;
    struct server server = {0};
    server_start(&server);
    struct tenant *tenant = tenant_new(&server, NULL);
    double start = now();
    put_leases(tenant, LARGE_COMMIT_OPS, LARGE_COMMIT_OPS, 0);
    report_alone("ms, a commit of 100,000 ops", (now() - start) * 1000);
    start = now();
    put_leases(tenant, LARGE_COMMIT_OPS, LARGE_COMMIT_OPS, 0);
    report_alone("ms, one that replaces them", (now() - start) * 1000);
    char *value = memory_new(MIB + 1), entity[TITLE_BYTES];
    start = now();
    for (int i = 0; i < LARGE_VALUES; i++) {
        memset(value, 'a' + i % 26, MIB);
        freshet_set(tenant->commit, numbered(entity, "file:", i % 8), ":file/text",
                    freshet_text(value));
        tenant_send(tenant);
        tenant_drain(tenant);
    }
    report_alone("ms to set a 1 MiB value", (now() - start) * 1000 / LARGE_VALUES);
    free(value);
}
