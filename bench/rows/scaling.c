/* The rows that measure how evaluation divides among remote workers. They count CPU time, so they
 * need no core for each worker. */
#include <jansson.h>

#include "bench/boards.h"
#include "bench/rows/rows.h"

enum {
    WORKERS_MOST = 8,
    SCALING_WORKSPACES = 20,
    SCALING_TASKS = 100 * SCALING_WORKSPACES,
    VIEWS_PER_WORKSPACE = 128,
    WARMING_COMMITS = 500,
    MEASURED_COMMITS = 2000,
};

static pid_t worker_start(const struct server *server)
{
    return process_start(
        (struct command){.arguments = ARGUMENTS(path_beside_program("freshet"), "worker", "--join",
                                                server->creds, "--data", folder_new())});
}

static json_t *workers_now(struct tenant *tenant)
{
    freshet_event *answer;
    check(freshet_command(tenant->writer, "{\"command\": \"status\"}", &answer, &last_error));
    return json_object_get(json_loads(freshet_event_json(answer, NULL), 0, NULL), "workers");
}

/* Until that many have joined, and views have stopped moving. */
static void await_balance(struct tenant *tenant, size_t count)
{
    static const double still_seconds = 0.6;
    json_t *before, *after = workers_now(tenant);
    do {
        before = after;
        sleep_until(now() + still_seconds);
        after = workers_now(tenant);
    } while (json_array_size(after) != count || !json_equal(before, after));
    tenant_settle(tenant);
}

/* Through the checkpoint that follows once writes have stopped. */
static void commit_and_rest(struct boards *boards, uint64_t commits)
{
    static const double rest_seconds = 0.5;
    boards_commit(boards, commits);
    tenant_settle(boards->tenant);
    sleep_until(now() + rest_seconds);
}

/* CPU microseconds a commit, for each process. */
static void measure(struct boards *boards, const pid_t *processes, size_t count, double *costs)
{
    commit_and_rest(boards, WARMING_COMMITS);
    for (size_t i = 0; i < count; i++)
        costs[i] = -process_cpu_seconds(processes[i]);
    commit_and_rest(boards, MEASURED_COMMITS);
    for (size_t i = 0; i < count; i++)
        costs[i] = (costs[i] + process_cpu_seconds(processes[i])) * 1e6 / MEASURED_COMMITS;
}

static void scale(const char *(*request)(int workspace, int variant))
{
    REQUIRE(setenv("FRESHET_WORKERS", "0", 1) == 0 && setenv("FRESHET_LOG_LEVEL", "error", 1) == 0);
    struct boards *boards =
        boards_new((struct workload){.workspaces = SCALING_WORKSPACES, .tasks = SCALING_TASKS});
    pid_t processes[1 + WORKERS_MOST] = {boards->server.process, worker_start(&boards->server)};
    tenant_connect(boards->tenant, 1);
    for (int i = 0; i < SCALING_WORKSPACES * VIEWS_PER_WORKSPACE; i++)
        tenant_watch(boards->tenant, request(i % SCALING_WORKSPACES, i / SCALING_WORKSPACES));
    double costs[1 + WORKERS_MOST], alone = 0;
    for (size_t started = 1, count = 1; count <= WORKERS_MOST; count *= 2) {
        while (started < count)
            processes[++started] = worker_start(&boards->server);
        await_balance(boards->tenant, count);
        measure(boards, processes, 1 + count, costs);
        double idlest = percentile(costs + 1, count, 0), busiest = costs[count];
        alone = count == 1 ? busiest : alone;
        report((struct figure){text("CPU us a commit, busiest of %zu", count), busiest,
                               "in proportion", .peer_value = alone / (double)count});
        report_alone(text("CPU us a commit, idlest of %zu", count), idlest);
        report_alone(text("CPU us a commit, broker of %zu", count), costs[0]);
    }
    tenant_verify(boards->tenant);
}

/* Each order of the columns is a query with a plan of its own. */
static const char *board_in_some_order(int workspace, int order)
{
    json_t *query = json_loads(shape_board.datalog, 0, NULL);
    json_t *left = json_object_get(query, "find"), *find = json_array();
    for (size_t rest = (size_t)order, count; (count = json_array_size(left)); rest /= count) {
        json_array_append(find, json_array_get(left, rest % count));
        json_array_remove(left, rest % count);
    }
    json_object_set_new(query, "find", find);
    return boards_request(&(struct shape){.datalog = json_dumps(query, 0)}, workspace, "");
}

static const char *board_for_viewer(int workspace, int viewer)
{
    return boards_request(&shape_others, workspace, text(", \"viewer\": \"user:%d\"", viewer));
}

void row_scaling_queries(const struct row *row)
{
    (void)row;
    scale(board_in_some_order);
}

void row_scaling_bindings(const struct row *row)
{
    (void)row;
    scale(board_for_viewer);
}
