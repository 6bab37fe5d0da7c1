/* pgbench moves money while the follower, Freshet and PostgreSQL are killed at random. Each of its
 * transactions adds one amount to an account, a teller, a branch and the history, so the four
 * totals differ if any is seen in part, twice or not at all. */
#include <inttypes.h>
#include <poll.h>
#include <signal.h>

#include "base/buffer.h"
#include "base/system/clock.h"
#include "base/system/process.h"
#include "tests/connectors/postgres/scene.h"
#include "tests/support/random.h"

TestSuite(pgbench, .timeout = 300);

enum party { FOLLOWER, FRESHET, POSTGRES, PARTY_COUNT };
enum { TOTAL_COUNT = 4, ROUNDS = 2, PAUSE_MS_MAX = 400, COMMITS_BETWEEN_KILLS = 50 };

static const char *const amounts[TOTAL_COUNT] = {
    ":pgbench_accounts/abalance", ":pgbench_tellers/tbalance", ":pgbench_branches/bbalance",
    ":pgbench_history/delta"};

static const struct twin {
    const char *query;
    const char *sql;
} twins[] = {
    {"{'find': ['?id', '?account', '?teller'], 'where': [['?h', ':pgbench_history/id', '?id'],"
     " ['?h', ':pgbench_history/aid', '?a'], ['?a', ':pgbench_accounts/abalance', '?account'],"
     " ['?h', ':pgbench_history/tid', '?t'], ['?t', ':pgbench_tellers/tid', '?teller']]}",
     "SELECT id, abalance, tid FROM pgbench_history JOIN pgbench_accounts USING (aid) ORDER BY id"},
    {"{'find': ['?teller', '?sum'], 'aggregate': [['sum', '?delta', '?sum']], 'where':"
     " [['?h', ':pgbench_history/delta', '?delta'], ['?h', ':pgbench_history/tid', '?t'],"
     " ['?t', ':pgbench_tellers/tid', '?teller']]}",
     "SELECT tid, sum(delta) FROM pgbench_history GROUP BY 1 ORDER BY 1"},
    {"{'find': ['?count', '?sum'], 'aggregate': [['count', '?a', '?count'], ['sum', '?b', '?sum']],"
     " 'where': [['?a', ':pgbench_accounts/abalance', '?b']]}",
     "SELECT count(*), sum(abalance) FROM pgbench_accounts"},
};

struct run {
    struct scene *scene;
    struct child *pgbench;
    struct child *follower;
    struct feed *totals[TOTAL_COUNT];
};

static void start_pgbench(struct run *run)
{
    run->pgbench = child_start(
        WORDS(cluster_program("pgbench")),
        WORDS("--no-vacuum", "--client=2", "--rate=200", "--time=250", run->scene->cluster.dsn));
}

static void start_follower(struct run *run)
{
    run->follower = follower_start(run->scene, WORDS("--exclude", "pgbench_accounts/filler"));
}

static void kill_and_restart(struct run *run, enum party party)
{
    if (party == FOLLOWER) {
        cr_assert_eq(child_end(run->follower, SIGKILL), PROCESS_SIGNALLED + SIGKILL, "%s",
                     scratch_read(run->follower->output));
        start_follower(run);
    } else if (party == FRESHET) {
        server_crash(run->scene->server);
        server_restart(run->scene->server, NULL);
    } else {
        scene_restart_postgres(run->scene, SIGKILL);
        child_end(run->pgbench, SIGKILL);
        start_pgbench(run);
    }
}

/* The first row of the last event by this position, or NULL while the facts are withheld: after an
 * error, or in the gap that a rehydrate ends. `next` only moves forward. */
static json_t *row_at(const struct feed *feed, int64_t position, size_t *next)
{
    while (*next < json_array_size(feed->events) &&
           number_at(json_array_get(feed->events, *next), "position") <= position)
        ++*next;
    json_t *coming = json_array_get(feed->events, *next);
    if (coming && strcmp(text_at(coming, "kind"), "rehydrate") == 0)
        return NULL;
    return json_array_get(json_object_get(json_array_get(feed->events, *next - 1), "rows"), 0);
}

/* At every position, and so at every one that a `progress` can name. */
static void assert_totals_agree(const struct run *run, int64_t head)
{
    size_t next[TOTAL_COUNT] = {0};
    int64_t checked = 0;
    for (int64_t position = 1; position <= head; position++) {
        json_t *first = row_at(run->totals[0], position, &next[0]);
        size_t shown = first != NULL;
        for (size_t i = 1; first && i < TOTAL_COUNT; i++) {
            json_t *row = row_at(run->totals[i], position, &next[i]);
            cr_assert(!row || number_at(row, "sum") == number_at(first, "sum"),
                      "%s is off at position %" PRId64, amounts[i], position);
            shown += row != NULL;
        }
        checked += shown == TOTAL_COUNT;
    }
    cr_assert_gt(checked, ROUNDS * PARTY_COUNT * COMMITS_BETWEEN_KILLS);
}

static const char *rows_in(const freshet_table *table)
{
    struct buffer text = {0};
    for (size_t row = 0; row < freshet_table_size(table); row++)
        for (size_t column = 0; freshet_table_column(table, column); column++)
            buffer_printf(&text, "%s%" PRId64,
                          column ? ","
                          : row  ? " "
                                 : "",
                          freshet_table_row(table, row)[column].integer);
    return scratch_keep((char *)buffer_text(&text), free);
}

static void await_more(struct feed *feed, size_t count)
{
    feed_await(feed, json_array_size(feed->events) + count);
}

/* The accounts come first, and the whole copy can be sent before its first commit is seen. So the
 * follower runs a moment at a time, and is left stopped. */
static void pause_follower_in_copy(struct run *run)
{
    const char *first_account = "{'withheld': true, 'query': {'find': ['?id'], 'where':"
                                " [['pgbench_accounts:1', ':pgbench_accounts/aid', '?id']]}}";
    do {
        kill(run->follower->process, SIGCONT);
        poll(NULL, 0, 1);
        kill(run->follower->process, SIGSTOP);
    } while (strcmp(rows_of(ask(run->scene->client, "%s", first_account)), "1") != 0);
}

static void kill_at_random(struct run *run, uint64_t seed)
{
    struct random random = {.seed = seed};
    pause_follower_in_copy(run);
    kill_and_restart(run, FOLLOWER);
    ASSERT_ROWS(ask(run->scene->client, STATE_QUERY), "copying");
    child_await_output(run->follower, "copied pgbench_accounts");
    for (int round = 0; round < ROUNDS; round++)
        for (size_t i = 0, first = random_below(&random, PARTY_COUNT); i < PARTY_COUNT; i++) {
            int64_t end = clock_steady_ms() + (int64_t)random_below(&random, PAUSE_MS_MAX);
            while (clock_steady_ms() < end)
                freshet_process(run->scene->client, 1, NULL);
            kill_and_restart(run, (first + i) % PARTY_COUNT);
            scene_settle(run->scene);
            await_more(run->totals[2], COMMITS_BETWEEN_KILLS);
        }
}

static void run_seed(uint64_t seed)
{
    struct scene *scene = scene_new("logical");
    struct run run = {.scene = scene};
    struct child *load =
        child_start(WORDS(cluster_program("pgbench")),
                    WORDS("--initialize", "--init-steps=dtGpf", scene->cluster.dsn));
    cr_assert_eq(child_end(load, 0), 0, "%s", scratch_read(load->output));
    sql(scene, "ALTER TABLE pgbench_history ADD id serial PRIMARY KEY");
    for (size_t i = 0; i < TOTAL_COUNT; i++)
        run.totals[i] = watch(scene->client,
                              "{'mode': 'snapshots', 'query': {'find': ['?sum'], 'aggregate':"
                              " [['sum', '?amount', '?sum']], 'where': [['_', '%s', '?amount']]}}",
                              amounts[i]);
    freshet_table *tables[COUNT_OF(twins)];
    for (size_t i = 0; i < COUNT_OF(twins); i++)
        cr_assert_eq(freshet_table_open(scene->client,
                                        quoted("{'maxRows': 100000, 'query': %s}", twins[i].query),
                                        NULL, NULL, &tables[i], NULL),
                     FRESHET_OK);
    start_pgbench(&run);
    start_follower(&run);
    kill_at_random(&run, seed);
    child_end(run.pgbench, SIGKILL);
    sql_await(scene, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'",
              "0");
    scene_settle(scene);
    for (size_t i = 0; i < COUNT_OF(twins); i++)
        ASSERT_TEXT(rows_in(tables[i]), sql(scene, twins[i].sql));
    assert_totals_agree(&run, freshet_progress(scene->client));
}

Test(pgbench, stays_exact_while_each_party_is_killed)
{
    struct seeds seeds = random_seeds(1);
    for (uint64_t seed = seeds.first; seed <= seeds.last; seed++) {
        size_t mark = scratch_mark();
        cr_log_info("seed %" PRIu64, seed);
        run_seed(seed);
        scratch_release_to(mark);
    }
}
