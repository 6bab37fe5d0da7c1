/* The rows that measure how evaluation divides among remote workers. They count CPU time, so they
 * need no core for each worker. */
#include <jansson.h>
#include <time.h>

#include "bench/boards.h"
#include "bench/rows.h"

enum {
    WORKERS_MOST = 8,
    SCALING_WORKSPACES = 100,
    SCALING_TASKS = 100 * SCALING_WORKSPACES,
    VIEWS_PER_WORKSPACE = 32,
    MEASURED_COMMITS = 20000,
};

static double cpu_seconds(pid_t process)
{
    clockid_t clock;
    struct timespec time;
    REQUIRE(clock_getcpuclockid(process, &clock) == 0 && clock_gettime(clock, &time) == 0);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static pid_t worker_start(const struct server *server)
{
    return process_start(
        (struct command){.arguments = ARGUMENTS(path_beside_program("freshet"), "worker", "--join",
                                                server->creds, "--data", folder_new(NULL))});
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

/* CPU microseconds a commit, for each process. */
static void measure(struct boards *boards, const pid_t *processes, size_t count, double *costs)
{
    for (size_t i = 0; i < count; i++)
        costs[i] = -cpu_seconds(processes[i]);
    boards_commit(boards, MEASURED_COMMITS);
    tenant_settle(boards->tenant);
    for (size_t i = 0; i < count; i++)
        costs[i] = (costs[i] + cpu_seconds(processes[i])) * 1e6 / MEASURED_COMMITS;
}

static void scale(const char *(*request)(int workspace, int variant))
{
    REQUIRE(setenv("FRESHET_WORKERS", "0", 1) == 0 && setenv("FRESHET_LOG_LEVEL", "error", 1) == 0);
    struct boards *boards =
        boards_new((struct workload){.workspaces = SCALING_WORKSPACES, .tasks = SCALING_TASKS});
    tenant_connect(boards->tenant, 1);
    for (int i = 0; i < SCALING_WORKSPACES * VIEWS_PER_WORKSPACE; i++)
        tenant_watch(boards->tenant, request(i % SCALING_WORKSPACES, i / SCALING_WORKSPACES));
    pid_t processes[1 + WORKERS_MOST] = {boards->server.process};
    double costs[1 + WORKERS_MOST], alone = 0;
    for (size_t started = 0, count = 1; count <= WORKERS_MOST; count *= 2) {
        while (started < count)
            processes[++started] = worker_start(&boards->server);
        await_balance(boards->tenant, count);
        measure(boards, processes, 1 + count, costs);
        double idlest = percentile(costs + 1, count, 0), busiest = costs[count];
        alone = count == 1 ? busiest : alone;
        report((struct figure){text("CPU us a commit, busiest of %zu", count), busiest,
                               "in proportion", .peer_value = alone / (double)count});
        report((struct figure){text("CPU us a commit, idlest of %zu", count), idlest, .peer = ""});
        report(
            (struct figure){text("CPU us a commit, broker of %zu", count), costs[0], .peer = ""});
    }
    tenant_verify(boards->tenant);
}

/* Each choice of columns is a query with a plan of its own. */
static const char *board_with_some_columns(int workspace, int choice)
{
    static const char *const columns[] = {"?status", "?priority", "?title", "?name", "?user"};
    json_t *query = json_loads(shape_board.datalog, 0, NULL);
    json_t *find = json_pack("[ss]", "?task", "?updated");
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        if (choice >> i & 1)
            json_array_append_new(find, json_string(columns[i]));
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
    scale(board_with_some_columns);
}

void row_scaling_bindings(const struct row *row)
{
    (void)row;
    scale(board_for_viewer);
}
