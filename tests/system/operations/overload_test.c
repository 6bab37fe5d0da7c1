/* Too much of something harms only whoever asked for it. */
#include "tests/support/story.h"

TestSuite(overload, .timeout = 120);

#define VALUES "{'find': ['?v'], 'where': [['e', ':a', '?v']]}"

/* Tries every four numbers, and finds nothing. */
#define RUNAWAY                                                                           \
    "{'find': ['?s'], 'where': [['_', ':n', '?a'], ['_', ':n', '?b'], ['_', ':n', '?c']," \
    "['_', ':n', '?d'], ['bind', '?s', ['+', ['+', '?a', '?b'], ['+', '?c', '?d']]],"     \
    "['<', '?s', 0]]}"
#define NUMBERS "['set', 'n%1$d', ':n', %1$d]"
#define ENDLESS_BUDGET WORDS("--workers", "1", "--query-steps", "1000000000000000")

/* A figure from the server's /proc status, in MiB. A sanitizer holds on to what is freed, so under
 * one there is nothing to learn from it. */
static long memory_of(const struct server *server, const char *field)
{
    const char *line = strstr(scratch_read(scratch_printf("/proc/%d/status", server->pid)), field);
#ifdef __SANITIZE_ADDRESS__
    return line ? 0 : -1;
#else
    return strtol(line + strlen(field), NULL, 10) / 1024;
#endif
}

Test(overload, a_runaway_query_ends_alone)
{
    freshet_client *client = connect_to(server_start(WORDS("--query-steps", "200000")));
    struct feed *runaway = watch(client, RUNAWAY);
    struct feed *modest = watch(client, VALUES);
    commit_each(client, 1000, NUMBERS);
    commit(client, "['set', 'e', ':a', 1]");
    ASSERT_NEWS(runaway, "initial@0; query.too_expensive");
    ASSERT_NEWS(modest, "initial@0; delta@2 +1");
    ASSERT_ROWS(ask(client, RUNAWAY), "query.too_expensive");
    ASSERT_NEWS(watch(client, RUNAWAY), "query.too_expensive");
}

Test(overload, a_query_that_needs_too_much_memory_is_too_expensive)
{
    freshet_client *client = connect_to(server_start(WORDS("--query-bytes", "1MiB")));
    commit_each(client, 1000, NUMBERS);
    ASSERT_ROWS(ask(client, "{'find': ['?n'], 'aggregate': [['count', '?s', '?n']], 'where': ["
                            "['_', ':n', '?a'], ['_', ':n', '?b'],"
                            "['bind', '?s', ['+', ['*', '?a', 1000], '?b']]]}"),
                "query.too_expensive");
}

static void deltas_still_flow(freshet_client *client, struct feed *feed)
{
    for (int i = 1; i <= 20; i++) {
        commit(client, "['set', 'e', ':a', %d]", i);
        feed_await(feed, 1 + (size_t)i);
    }
    ASSERT_TEXT(dump(json_object_get(last_event(feed), "adds")), quoted("[{'v':20}]"));
}

Test(overload, a_runaway_that_is_opening_delays_no_ones_deltas)
{
    struct server *server = server_start(ENDLESS_BUDGET);
    freshet_client *client = connect_to(server);
    commit_each(client, 1000, NUMBERS);
    struct feed *modest = watch(client, VALUES);
    struct feed *runaway = feed_open(client, quoted(RUNAWAY));
    deltas_still_flow(client, modest);
    cr_assert_eq(json_array_size(runaway->events), 0);
}

Test(overload, a_view_that_turns_runaway_delays_no_ones_deltas)
{
    struct server *server = server_start(ENDLESS_BUDGET);
    freshet_client *client = connect_to(server);
    struct feed *runaway = watch(connect_to(server), RUNAWAY);
    struct feed *modest = watch(client, VALUES);
    commit_each(client, 1000, NUMBERS);
    deltas_still_flow(client, modest);
    cr_assert_eq(json_array_size(runaway->events), 1);
}

Test(overload, a_runaway_does_not_keep_another_tenant_waiting)
{
    struct server *server = server_start(ENDLESS_BUDGET);
    freshet_client *greedy = connect_to(server);
    freshet_client *other =
        connect_with(server, (freshet_options){.token = token_for(server, "other", "default")});
    commit_each(greedy, 1000, NUMBERS);
    feed_open(greedy, quoted(RUNAWAY));
    commit(greedy, "['set', 'e', ':a', 1]");
    commit(other, "['set', 'e', ':a', 2]");
    ASSERT_ROWS(ask(other, VALUES), "2");
    ASSERT_NEWS(watch(other, VALUES), "initial@1 2");
}

Test(overload, more_rows_than_max_rows_are_refused)
{
    freshet_client *client = connect_to(server_start(NULL));
    commit_each(client, 10001, "['assert', 'e', ':a', %1$d]");
    ASSERT_ROWS(ask(client, VALUES), "query.result_too_large");
    json_t *all = ask(client, "{'query': " VALUES ", 'maxRows': 10001}");
    cr_assert_eq(json_array_size(json_object_get(all, "rows")), 10001);
}

/* Follows a subscription without keeping its events. */
struct tally {
    uint64_t events;
    uint64_t position;
    size_t rows;
};

static void count_event(void *context, const freshet_event *event)
{
    struct tally *tally = context;
    cr_assert_eq(freshet_event_kind_of(event),
                 tally->events ? FRESHET_EVENT_DELTA : FRESHET_EVENT_INITIAL, "%.300s",
                 freshet_event_json(event, NULL));
    cr_assert_eq(freshet_event_covered_after(event), tally->events ? (int64_t)tally->position : -1);
    tally->events++;
    tally->position = freshet_event_position(event);
    tally->rows += freshet_event_rows(event).count - freshet_event_removes(event).count;
}

static void start_tally(freshet_client *client, const char *request, struct tally *tally)
{
    cr_assert_eq(freshet_watch(client, quoted("%s", request), count_event, tally, NULL, NULL),
                 FRESHET_OK);
    freshet_flush(client);
}

#define CHOSEN_TEXT "{'find': ['?v'], 'where': [['e', ':a', '?page'], ['?page', ':text', '?v']]}"

/* Each commit makes a delta of 16 KB, which the client itself waits for. The commits are tiny, so
 * that the store's memory, which rises and falls between checkpoints, stays out of the picture. */
static void churn(freshet_client *client, uint64_t from, uint64_t to)
{
    freshet_commit *draft = freshet_commit_new();
    for (uint64_t position = from + 1; position <= to; position++) {
        freshet_commit_clear(draft);
        freshet_set(draft, "e", ":a", freshet_text(position % 2 ? "page1" : "page0"));
        cr_assert_eq(freshet_transact_async(client, draft, NULL, NULL, NULL), FRESHET_OK);
        if (position % 50 == 0)
            catch_up(client, position);
    }
    freshet_commit_free(draft);
}

/* The server's memory is a sawtooth: 16 MiB of missed updates gather, and then go to disk. How much
 * of that the allocator returns varies from run to run, so only the peaks can be compared. */
static long peak_during_churn(const struct server *server, freshet_client *client, uint64_t from,
                              uint64_t to)
{
    enum { STEP = 100 };
    long peak = 0;
    for (uint64_t next; from < to; from = next) {
        next = (from / STEP + 1) * STEP;
        churn(client, from, next);
        long now = memory_of(server, "RssAnon:");
        peak = now > peak ? now : peak;
    }
    return peak;
}

Test(overload, a_reader_that_stops_costs_no_memory_disturbs_no_one_and_catches_up_exactly)
{
    /* The first 40 MB that it misses fill the server's fixed buffers; then it misses 48 MB more. */
    enum { WARM = 2500, ALL = 5500, GROWTH_MIB_MAX = 16 };
    struct server *server = server_start(NULL);
    freshet_client *frozen = connect_to(server);
    freshet_client *lively = connect_to(server);
    struct tally missed = {0};
    struct tally seen = {0};
    commit_each(lively, 2,
                scratch_printf("['set', 'page%%1$d', ':text', '%%1$d%s']", repeated("x", 8000)));
    start_tally(frozen, CHOSEN_TEXT, &missed);
    start_tally(lively, CHOSEN_TEXT, &seen);
    catch_up(frozen, 1);
    catch_up(lively, 1);

    long before = peak_during_churn(server, lively, 1, WARM);
    long growth = peak_during_churn(server, lively, WARM, ALL) - before;
    cr_assert_lt(growth, GROWTH_MIB_MAX, "the server grew by %ld MiB", growth);
    cr_assert_eq(seen.events, ALL);
    cr_assert_eq(missed.events, 1);

    catch_up(frozen, ALL);
    cr_assert(missed.events == ALL && missed.position == ALL && missed.rows == 1);
}

Test(overload, a_million_facts_go_in_one_commit_or_are_refused_beforehand)
{
    /* One commit may take 512 MiB; the rest is for caches and for each reader's overlay. */
    enum { SIDE = 1000, PEAK_MIB_MAX = 1024 };
    struct server *server = server_start(NULL);
    freshet_client *client = connect_to(server);
    freshet_value values[SIDE];
    for (int i = 0; i < SIDE; i++)
        values[i] = freshet_integer(i);
    freshet_commit *filling = freshet_commit_new();
    freshet_commit *emptying = freshet_commit_new();
    for (int i = 0; i < SIDE; i++) {
        const char *entity = scratch_printf("e%d", i);
        freshet_commit_clear(filling);
        freshet_commit_add(filling, &(freshet_op){FRESHET_OP_PUT, freshet_text(entity),
                                                  freshet_text(":a"), values, SIDE, NULL});
        cr_assert_eq(freshet_transact_async(client, filling, NULL, NULL, NULL), FRESHET_OK);
        freshet_retract(emptying, entity, NULL, freshet_null());
    }
    cr_assert_eq(freshet_drain(client, 0, NULL), FRESHET_OK);
    const char *probe = "{'find': ['?e'], 'where': [['?e', ':a', 7], ['<', '?e', 'e1']]}";
    struct feed *feed = watch(client, "%s", probe);

    freshet_code code = freshet_transact(client, emptying, NULL, NULL);
    freshet_commit_free(filling);
    freshet_commit_free(emptying);
    cr_assert(code == FRESHET_OK || code == FRESHET_TOO_LARGE, "%s", freshet_code_name(code));
    ASSERT_NEWS(feed, code ? "initial@1000 e0" : "initial@1000 e0; delta@1001 -e0");
    ASSERT_ROWS(ask(client, "%s", probe), code ? "e0" : "");
    long peak = memory_of(server, "VmHWM:");
    cr_assert_lt(peak, PEAK_MIB_MAX, "the server took %ld MiB", peak);
}

static int64_t counted(freshet_client *client, const char *counter)
{
    json_t *workers = json_object_get(order(client, "{'command': 'status'}"), "workers");
    int64_t total = 0;
    for (size_t i = 0; i < json_array_size(workers); i++)
        total += number_at(json_array_get(workers, i), counter);
    return total;
}

Test(overload, everyone_at_once_shares_a_few_evaluations)
{
    enum { CONNECTIONS = 64, SUBSCRIBERS = 2048, ROWS = 10000, EVALUATIONS_MAX = 8 };
    static struct tally tallies[SUBSCRIBERS];
    struct server *server = server_start(NULL);
    freshet_client *clients[CONNECTIONS];
    for (size_t i = 0; i < CONNECTIONS; i++)
        clients[i] = connect_to(server);
    commit_each(clients[0], ROWS, "['assert', 'e', ':a', %1$d]");
    for (size_t i = 0; i < SUBSCRIBERS; i++)
        start_tally(clients[i % CONNECTIONS], VALUES, &tallies[i]);
    for (size_t i = 0; i < CONNECTIONS; i++)
        catch_up(clients[i], 1);
    for (size_t i = 0; i < SUBSCRIBERS; i++)
        cr_assert_eq(tallies[i].rows, ROWS);
    catch_up(clients[0], commit(clients[0], "['retract', 'e', ':a', 0]"));
    int64_t evaluations = counted(clients[0], "evaluations");
    cr_assert(evaluations >= 1 && evaluations <= EVALUATIONS_MAX, "%ld evaluations", evaluations);
}

Test(overload, a_fleet_that_resumes_after_a_restart_shares_a_few_sweeps)
{
    enum { VIEWS = 500, SWEEPS_MAX = 4 };
    static struct tally tallies[VIEWS];
    struct server *server = server_start(WORDS("--workers", "1"));
    freshet_client *fleet = connect_to(server);
    for (int i = 0; i < VIEWS; i++)
        start_tally(fleet, scratch_printf("{'find': ['?v'], 'where': [['e%d', ':a', '?v']]}", i),
                    &tallies[i]);
    catch_up(fleet, 0);
    server_crash(server);
    server_restart(server, WORDS("--workers", "1"));
    freshet_client *writer = connect_to(server);
    commit_each(writer, VIEWS, "['set', 'e%1$d', ':a', 1]");
    catch_up(fleet, commit_each(writer, VIEWS, "['set', 'e%1$d', ':a', 2]"));
    for (int i = 0; i < VIEWS; i++)
        cr_assert_eq(tallies[i].events, 3);
    cr_assert_leq(counted(writer, "sweeps"), SWEEPS_MAX);
    cr_assert_eq(counted(writer, "evaluations"), 0);
}
