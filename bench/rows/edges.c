/* The rows that look for cliffs: uses that are unlike boards, with no peer and no goal. */
#include <unistd.h>

#include "base/memory.h"
#include "bench/boards.h"
#include "bench/rows/rows.h"

enum {
    CHURNING = 128, /* Subscriptions at a time. */
    SHAPES = 10000,
    QUEUE_JOBS = 100000,
    JOBS_PER_COMMIT = 1000,
    COUNTER_SETS = 1000000,
    AHEAD = 8192,
    TENANTS = 10000,
    STAYERS = 1000,
    VACANCY_SECONDS = 10, /* A worker keeps a database's plans and cache for so long. */
};

/* clang-format off */
static const char every_task[] = JSON(
    {"maxRows": 100000,
     "query": {"find": ["?task", "?status", "?updated", "?title", "?name"],
               "where": [["?task", ":task/status", "?status"], ["?task", ":task/title", "?title"],
                         ["?task", ":task/updated", "?updated"],
                         ["?task", ":task/assignee", "?user"], ["?user", ":user/name", "?name"]]}});
static const char next_jobs[] = JSON(
    {"find": ["?job", "?due"],
     "where": [["?job", ":job/state", "waiting"], ["?job", ":job/due", "?due"]],
     "orderBy": [{"variable": "?due"}], "limit": 10});
static const char counters[] = JSON(
    {"find": ["?counter", "?value"], "where": [["?counter", ":counter/value", "?value"]]});
/* clang-format on */

static double plain_boards(void)
{
    struct boards *boards = boards_watch(boards_new((struct workload){0}), 1);
    double rate = boards_flood(boards, options.seconds);
    process_stop(boards->server.process);
    return rate;
}

struct churn {
    struct boards *boards;
    double until;
    int opened;
    int closed;
};

struct visit {
    struct churn *churn;
    freshet_subscription *subscription;
    int64_t rows;
};

static void begin_visit(struct visit *visit);

static void on_visit_event(void *context, const freshet_event *event)
{
    struct visit *visit = context;
    if (freshet_event_kind_of(event) == FRESHET_EVENT_INITIAL) {
        REQUIRE((int64_t)freshet_event_row_count(event) == visit->rows);
        freshet_unsubscribe(visit->subscription);
        return;
    }
    if (freshet_event_kind_of(event) == FRESHET_EVENT_DELTA)
        return;
    REQUIRE(freshet_event_kind_of(event) == FRESHET_EVENT_CLOSED);
    visit->churn->closed++;
    if (now() < visit->churn->until)
        begin_visit(visit);
}

/* No viewer comes twice, so each has a view of its own; and none has a task to leave out. With
 * each comes a commit, which changes a row but no count. */
static void begin_visit(struct visit *visit)
{
    struct tenant *tenant = visit->churn->boards->tenant;
    int number = visit->churn->opened++;
    char *viewer = text(", \"viewer\": \"guest:%d\"", number);
    const char *request = boards_request(&shape_others, number % WORKSPACES, viewer);
    visit->rows = tenant->views.items[number % WORKSPACES]->fold.rows;
    check(freshet_watch(tenant->readers.items[0], request, on_visit_event, visit,
                        &visit->subscription, &last_error));
    char task[TITLE_BYTES];
    freshet_set(tenant->commit, numbered(task, "task:", (int)(mix((uint64_t)number, 1) % TASKS)),
                ":task/updated", freshet_integer(TASKS + number));
    tenant_send(tenant);
    free(viewer);
    free((char *)request);
}

void row_edges_churn(const struct row *row)
{
    (void)row;
    struct boards *boards = boards_watch(boards_new((struct workload){0}), 1);
    double start = now();
    struct churn churn = {boards, start + options.seconds, 0, 0};
    struct visit visits[CHURNING];
    for (int i = 0; i < CHURNING; i++) {
        visits[i].churn = &churn;
        begin_visit(&visits[i]);
    }
    while (churn.closed < churn.opened)
        tenant_process(boards->tenant);
    report_alone("views opened and closed/s", churn.closed / (now() - start));
    tenant_settle(boards->tenant);
    tenant_verify(boards->tenant);
}

void row_edges_large(const struct row *row)
{
    (void)row;
    struct boards *boards = boards_new((struct workload){0});
    tenant_connect(boards->tenant, 1);
    double start = now();
    tenant_watch(boards->tenant, every_task);
    tenant_settle(boards->tenant);
    double seconds = now() - start;
    REQUIRE(boards->tenant->first_rows == TASKS);
    report_alone("ms to 100,000 first rows", seconds * 1000);
    report_alone("commits/s", boards_flood(boards, options.seconds));
}

/* Each digit of `number` chooses the test of one column, and no test hides a row. */
static const char *shaped_request(int number)
{
    static const char *const columns[] = {"status", "priority", "updated", "title"};
    static const char *const tests[] = {
        JSON([ "!=", "?%s", -1 ]),
        JSON([ "!=", -1, "?%s" ]),
        JSON([ "!=", "?%s", "?task" ]),
        JSON([ "!=", "?task", "?%s" ]),
        JSON([ "not", [ "=", "?%s", -1 ] ]),
        JSON([ "not", [ "<", "?%s", 0 ] ]),
        JSON([ "not", [ "<=", "?%s", -1 ] ]),
        JSON([ "not", [ ">", 0, "?%s" ] ]),
        JSON([ "not", [ ">=", -1, "?%s" ] ]),
        JSON([ "not", [ "in", "?%s", [ -1, -2 ] ] ]),
    };
    struct buffer where = {0};
    for (size_t i = 0, digits = (size_t)number; i < COUNT_OF(columns);
         i++, digits /= COUNT_OF(tests)) {
        const char *test = tests[digits % COUNT_OF(tests)], *gap = strstr(test, "%s");
        buffer_printf(&where, ", [\"?task\", \":task/%s\", \"?%s\"], %.*s%s%s", columns[i],
                      columns[i], (int)(gap - test), test, columns[i], gap + 2);
    }
    return text("{\"find\": [\"?task\", \"?status\", \"?priority\", \"?updated\", \"?title\"], "
                "\"where\": [[\"?task\", \":task/workspace\", \"workspace:%d\"]%s]}",
                number, buffer_text(&where));
}

void row_edges_shapes(const struct row *row)
{
    (void)row;
    double base = plain_boards();
    struct boards *boards = boards_new((struct workload){.workspaces = SHAPES});
    tenant_connect(boards->tenant, 1);
    double start = now();
    for (int number = 0; number < SHAPES; number++)
        tenant_watch(boards->tenant, shaped_request(number));
    tenant_settle(boards->tenant);
    report_alone("shapes opened/s", SHAPES / (now() - start));
    report((struct figure){"commits/s, 10,000 shapes", boards_flood(boards, options.seconds),
                           "plain boards", .peer_value = base});
}

struct queue {
    int first;
    int end;
};

static void add_job(struct queue *queue, freshet_commit *commit)
{
    char job[TITLE_BYTES];
    freshet_set(commit, numbered(job, "job:", queue->end), ":job/due", freshet_integer(queue->end));
    freshet_set(commit, job, ":job/state", freshet_text("waiting"));
    queue->end++;
}

static void turn_queue(void *context, freshet_commit *commit)
{
    struct queue *queue = context;
    char job[TITLE_BYTES];
    freshet_retract(commit, numbered(job, "job:", queue->first++), NULL, freshet_null());
    add_job(queue, commit);
}

void row_edges_queue(const struct row *row)
{
    (void)row;
    struct server server = {0};
    struct queue queue = {0};
    server_start(&server);
    struct tenant *tenant = tenant_new(&server, NULL);
    while (queue.end < QUEUE_JOBS) {
        add_job(&queue, tenant->commit);
        if (queue.end % JOBS_PER_COMMIT == 0)
            tenant_send(tenant);
    }
    tenant_drain(tenant);
    tenant_connect(tenant, 1);
    tenant_watch(tenant, next_jobs);
    tenant_settle(tenant);
    struct flood flood = {turn_queue, &queue, AHEAD, .seconds = options.seconds};
    report_alone("commits/s", tenant_flood(tenant, flood));
}

static void count_up(void *context, freshet_commit *commit)
{
    const struct tenant *tenant = context;
    freshet_set(commit, "counter", ":counter/value", freshet_integer((int64_t)tenant->sent));
}

void row_edges_counter(const struct row *row)
{
    (void)row;
    struct server server = {0};
    server_start(&server);
    struct tenant *tenant = tenant_new(&server, NULL);
    struct flood flood = {count_up, tenant, AHEAD, .commits = 1};
    tenant_flood(tenant, flood);
    tenant_connect(tenant, 1);
    tenant_watch(tenant, counters);
    tenant_settle(tenant);
    flood.commits = COUNTER_SETS;
    double start = now();
    tenant_flood(tenant, flood);
    tenant_settle(tenant);
    report_alone("commits/s", COUNTER_SETS / (now() - start));
    REQUIRE(tenant->deltas == COUNTER_SETS);
    start = now();
    tenant_verify(tenant);
    report_alone("ms for the next query", (now() - start) * 1000);
}

/* Connects, commits, watches and commits again. */
static void visit_as_tenant(const struct server *server, int number, bool stays)
{
    struct tenant *tenant = tenant_new(server, text("tenant-%d", number));
    count_up(tenant, tenant->commit);
    tenant_send(tenant);
    tenant_drain(tenant);
    tenant_connect(tenant, 1);
    tenant_watch(tenant, counters);
    tenant_settle(tenant);
    count_up(tenant, tenant->commit);
    tenant_send(tenant);
    tenant_settle(tenant);
    tenant_verify(tenant);
    freshet_close(tenant->writer);
    close(tenant->epoll);
    if (!stays)
        tenant_disconnect(tenant);
}

static double idle_percent(const struct server *server)
{
    sleep_until(now() + options.seconds);
    double before = process_cpu_seconds(server->process);
    sleep_until(now() + options.seconds);
    return 100 * (process_cpu_seconds(server->process) - before) / options.seconds;
}

void row_edges_tenants(const struct row *row)
{
    (void)row;
    double base = plain_boards();
    struct server server = {0};
    server_start(&server);
    report_alone("idle % of a core, no tenant", idle_percent(&server));
    double start = now(), heap = process_anonymous_bytes(server.process);
    for (int number = 0; number < TENANTS; number++)
        visit_as_tenant(&server, number, false);
    report_alone("tenants begun/s", TENANTS / (now() - start));
    sleep_until(now() + VACANCY_SECONDS);
    report_alone("idle % of a core, 10,000", idle_percent(&server));
    report_alone("heap bytes a tenant", (process_anonymous_bytes(server.process) - heap) / TENANTS);
    for (int number = 0; number < STAYERS; number++)
        visit_as_tenant(&server, TENANTS + number, true);
    report_alone("idle %, 1,000 more watching", idle_percent(&server));
    struct boards *boards = boards_watch(boards_add(&server, "busy", (struct workload){0}), 1);
    report((struct figure){"commits/s, one more tenant", boards_flood(boards, options.seconds),
                           "plain boards", .peer_value = base});
    process_stop(server.process);
    start = now();
    server_start(&server);
    report_alone("ms to start again", (now() - start) * 1000);
    report_alone("heap bytes a tenant, then",
                 (process_anonymous_bytes(server.process) - heap) / (TENANTS + STAYERS));
}
