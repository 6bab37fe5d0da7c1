/* Withheld facts, as readers meet them: staged changes, what is set aside, and overdue followers.
 */
#include <inttypes.h>

#include "tests/support/random.h"
#include "tests/support/story.h"

TestSuite(withhold, .timeout = 120);

#define OK(call) cr_assert_eq(call, FRESHET_OK, "%s", error.message)
#define TITLES "{'find': ['?title'], 'where': [['_', ':task/title', '?title']]}"
#define NAMES "{'find': ['?name'], 'where': [['_', ':user/name', '?name']]}"
#define MEMBER "[['team', ':team/member', '?auth.sub']]"
#define LOAD_TASKS "['withhold', 'task', 'loading', 'a copy is under way']"
#define SET_TASKS_ASIDE "['withhold', 'task', 'set_aside']"

static struct server *server;
static freshet_client *admin;
static freshet_error error;

static void start(void)
{
    server = server_start(NULL);
    admin = connect_to(server);
    commit(admin, "['set', 't1', ':task/title', 'one'], ['set', 'u1', ':user/name', 'ann'],"
                  "['assert', 'team', ':team/member', 'ann']");
}

static const char *token(const char *rights)
{
    struct outcome made = command_run(
        NULL, NULL, WORDS("token", "--data", server->data, "--sub", "ann", "--rights", rights));
    return strsep(&made.out, "\n");
}

static freshet_client *user(const char *rights)
{
    return connect_with(server, (freshet_options){.token = token(rights)});
}

static void define(freshet_definition_kind kind, const char *name, const char *json)
{
    OK(freshet_define(admin, kind, name, quoted("%s", json), NULL, &error));
}

static const char *message_of(const json_t *reply)
{
    return text_at(json_object_get(reply, "error"), "message");
}

Test(withhold, a_watcher_sees_nothing_between_a_withholding_and_its_release)
{
    start();
    struct feed *titles = watch(admin, TITLES), *names = watch(admin, NAMES);
    commit(admin, "['set', 't1', ':task/title', 'first']");
    commit(admin, "['set', 't2', ':task/title', 'two'], " LOAD_TASKS);
    commit(admin, "['set', 't3', ':task/title', 'three'], ['set', 'u2', ':user/name', 'bo']");
    ASSERT_NEWS(titles, "initial@1 one; delta@2 +first -one; unavailable");
    ASSERT_TEXT(message_of(last_event(titles)), "\"task\" is being loaded: a copy is under way");
    cr_assert(json_is_false(json_object_get(last_event(titles), "terminal")));
    ASSERT_NEWS(names, "initial@1 ann; delta@4 +bo");

    commit(admin, SET_TASKS_ASIDE);
    ASSERT_NEWS(titles, "unavailable");
    struct feed *late = watch(admin, TITLES);
    commit(admin,
           "['withhold', 'other', 'loading'], ['release', 'other'], ['withhold', 'x', 'loading']");
    ASSERT_NEWS(titles, "");
    commit(admin, "['retract', 't1'], ['release', 'task']");
    ASSERT_NEWS(titles, "rehydrate@7 three two");
    ASSERT_NEWS(late, "unavailable; initial@7 three two");
    commit(admin, "['retract', 't2']");
    ASSERT_NEWS(titles, "delta@8 -two");
}

Test(withhold, a_short_load_gives_a_watcher_no_error)
{
    start();
    struct feed *titles = watch(admin, TITLES);
    commit(admin, "['set', 't2', ':task/title', 'two'], " LOAD_TASKS);
    struct feed *late = feed_open(admin, quoted(TITLES));
    ASSERT_ROWS(ask(admin, NAMES), "ann");
    commit(admin, "['set', 't3', ':task/title', 'three'], ['release', 'task']");
    ASSERT_NEWS(titles, "initial@1 one; rehydrate@3 one three two");
    ASSERT_NEWS(late, "initial@3 one three two");
}

static void keep_reply(void *reply, const freshet_event *event)
{
    *(json_t **)reply = parse(freshet_event_json(event, NULL));
}

Test(withhold, a_query_waits_for_a_load_but_not_for_ever_nor_for_what_is_set_aside)
{
    start();
    commit(admin, "['set', 't2', ':task/title', 'two'], " LOAD_TASKS);
    json_t *reply = NULL;
    OK(freshet_query_async(admin, quoted(TITLES), keep_reply, &reply, &error));
    ASSERT_ROWS(ask(admin, NAMES), "ann");
    commit(admin, "['set', 't3', ':task/title', 'three'], ['release', 'task']");
    while (!reply)
        OK(freshet_process(admin, -1, &error));
    ASSERT_ROWS(reply, "one three two");

    commit(admin, LOAD_TASKS ", ['withhold', ':user/name', 'set_aside', 'u1 is too long']");
    ASSERT_TEXT(message_of(ask(admin, NAMES)), "\":user/name\" is set aside: u1 is too long");
    ASSERT_TEXT(message_of(ask(user("query"), NAMES)), "\":user/name\" is set aside");
    ASSERT_ROWS(ask(admin, "{'find': ['?a'], 'where': [['u1', '?a', '_']]}"), "unavailable");
    ASSERT_ROWS(ask(admin, TITLES), "unavailable");
}

Test(withhold, the_past_is_withheld_where_it_was)
{
    start();
    uint64_t during = commit(admin, "['set', 't2', ':task/title', 'two'], " LOAD_TASKS);
    ASSERT_ROWS(ask(admin, "{'query': " TITLES ", 'at': 1}"), "one");
    commit(admin, "['release', 'task']");
    for (int far = 0; far < 2; far++) {
        ASSERT_ROWS(ask(admin, "{'query': " TITLES ", 'at': %" PRIu64 "}", during),
                    "query.history_unavailable");
        for (int i = 0; !far && i < 1500; i++)
            commit(admin, "['set', 'other', ':other/n', %d]", i);
    }
}

Test(withhold, only_a_writer_may_ask_for_what_is_withheld)
{
    start();
    commit(admin, "['withhold', 'task', 'set_aside']");
    ASSERT_ROWS(ask(user("query,commit"), "{'query': " TITLES ", 'withheld': true}"), "one");
    ASSERT_ROWS(ask(user("query"), "{'query': " TITLES ", 'withheld': true}"), "forbidden");
    ASSERT_NEWS(watch(admin, "{'query': " TITLES ", 'withheld': true}"), "query.invalid");
}

Test(withhold, a_guard_and_a_policy_fail_closed_meanwhile_and_then_decide_anew)
{
    start();
    define(FRESHET_NAMED_QUERY, "names", "{'query': " NAMES ", 'allow': " MEMBER "}");
    define(FRESHET_POLICY, "tasks", "{'attributes': [':task/*'], 'where': " MEMBER "}");
    freshet_client *ann = user("query");
    struct feed *guarded = watch(ann, "{'name': 'names'}"), *policed = watch(ann, TITLES);
    commit(admin, "['withhold', 'team', 'set_aside', 'a secret reason']");
    commit(admin, "['set', 'u2', ':user/name', 'bo'], ['set', 't2', ':task/title', 'two']");
    ASSERT_NEWS(guarded, "initial@3 ann; unavailable");
    ASSERT_NEWS(policed, "initial@3 one; unavailable");
    ASSERT_TEXT(message_of(last_event(policed)),
                "access cannot be decided: it rests on facts that are set aside");
    ASSERT_ROWS(ask(ann, "{'name': 'names'}"), "unavailable");
    ASSERT_ROWS(ask(admin, "{'name': 'names'}"), "ann bo");
    commit(admin, "['release', 'team']");
    ASSERT_NEWS(guarded, "rehydrate@6 ann bo");
    ASSERT_NEWS(policed, "rehydrate@6 one two");

    commit(admin, "['withhold', 'team', 'set_aside'], ['retract', 'team']");
    ASSERT_NEWS(guarded, "unavailable");
    ASSERT_NEWS(policed, "unavailable");
    commit(admin, "['release', 'team']");
    ASSERT_NEWS(guarded, "forbidden");
    ASSERT_NEWS(policed, "rehydrate@8");
}

Test(withhold, a_query_that_is_redefined_meanwhile_is_closed)
{
    start();
    define(FRESHET_NAMED_QUERY, "list", "{'query': " TITLES "}");
    struct feed *feed = watch(user("query"), "{'name': 'list'}");
    commit(admin, SET_TASKS_ASIDE);
    ASSERT_NEWS(feed, "initial@2 one; unavailable");
    define(FRESHET_NAMED_QUERY, "list", "{'query': " NAMES "}");
    ASSERT_NEWS(feed, "closed:query.redefined");
}

/* As a follower does, but with only a moment's grace. */
static void show_caught_up(int64_t grace_ms)
{
    int64_t now = number_at(ask(admin, NAMES), "validAt");
    commit(admin,
           "['retract', 'pg_slot:a', ':pg_slot/overdue'],"
           "['assert', 'pg_slot:a', ':pg_slot/overdue', true, {'validFrom': %" PRId64 "}]",
           now + grace_ms);
}

Test(withhold, access_that_rests_on_an_overdue_follower_is_unavailable_until_it_is_back)
{
    start();
    commit(admin, "['declare', 'team', {'follower': 'pg_slot:a', 'attributes': []}],"
                  "['declare', 'user', {'follower': 'pg_slot:a', 'attributes': []}]");
    define(FRESHET_POLICY, "tasks", "{'attributes': [':task/*'], 'where': " MEMBER "}");
    freshet_client *ann = user("query,history");
    struct feed *policed = watch(ann, TITLES), *plain = watch(ann, NAMES);
    show_caught_up(3600000);
    ASSERT_NEWS(policed, "initial@3 one");
    show_caught_up(300);
    feed_await(policed, 2);
    ASSERT_NEWS(policed, "unavailable");
    ASSERT_CONTAINS(message_of(last_event(policed)), "stale");
    ASSERT_ROWS(ask(ann, TITLES), "unavailable");
    ASSERT_ROWS(ask(ann, "{'query': " TITLES ", 'at': 3}"), "unavailable");
    ASSERT_ROWS(ask(ann, NAMES), "ann");
    ASSERT_NEWS(plain, "initial@3 ann");
    show_caught_up(3600000);
    ASSERT_NEWS(policed, scratch_printf("rehydrate@%" PRIu64 " one", head_of(admin)));
}

static void count_tasks(void *context, freshet_call *call)
{
    (void)context;
    freshet_table *rows = freshet_call_query(call, context, NULL, 0);
    freshet_value count = freshet_integer((int64_t)freshet_table_size(rows));
    freshet_call_writef(call, "?", &count, 1);
}

static void stop_service(void *service)
{
    freshet_service_stop(service);
}

static void await_value(struct feed *feed, int64_t value)
{
    while (number_at(last_event(feed), "value") != value) {
        cr_assert(feed->subscription, "%s", dump(last_event(feed)));
        feed_await(feed, json_array_size(feed->events) + 1);
    }
}

Test(withhold, a_live_function_fails_meanwhile_for_its_reads_or_its_guard_and_recovers)
{
    start();
    define(FRESHET_NAMED_QUERY, "count", "{'allow': " MEMBER "}");
    freshet_service *service;
    const freshet_function function = {"count", count_tasks, (void *)quoted(TITLES)};
    freshet_options options = {.endpoint = server->endpoint, .token = token("function")};
    OK(freshet_service_start(&options, &function, 1, &service, &error));
    scratch_keep(service, stop_service);
    struct feed *feed = watch(user("named"), "{'function': 'count'}");
    const char *const targets[] = {"task", "team"};
    for (int i = 0; i < 2; i++) {
        size_t seen = json_array_size(feed->events);
        commit(admin, "['withhold', '%s', 'set_aside'], ['set', 'n%d', ':task/title', %d]",
               targets[i], i, i);
        feed_await(feed, seen + 1);
        ASSERT_ROWS(json_array_get(feed->events, seen), "unavailable");
        commit(admin, "['release', '%s']", targets[i]);
        await_value(feed, i + 2);
    }
}

Test(withhold, a_table_keeps_its_rows_and_shows_the_error_while_the_others_go_on)
{
    start();
    freshet_client *client = connect_to(server);
    freshet_table *titles, *names;
    OK(freshet_table_open(client, quoted(TITLES), NULL, NULL, &titles, &error));
    OK(freshet_table_open(client, quoted(NAMES), NULL, NULL, &names, &error));
    OK(freshet_wait(client, 1, &error));
    commit(admin, "['set', 't2', ':task/title', 'two'], " SET_TASKS_ASIDE);
    commit(admin, "['set', 'u2', ':user/name', 'bo']");
    while (freshet_table_size(names) < 2)
        OK(freshet_process(client, -1, &error));
    cr_assert_eq(freshet_table_size(titles), 1);
    cr_assert_eq(freshet_table_error(titles)->code, FRESHET_UNAVAILABLE);
    commit(admin, "['release', 'task']");
    while (freshet_table_error(titles))
        OK(freshet_process(client, -1, &error));
    cr_assert_eq(freshet_table_size(titles), 2);
}

/* ---- Random staged transfers. Outside a withholding the two balances always add up to 0. */

#define TOTAL \
    "{'find': ['?a', '?b'], 'where': [['a', ':account/n', '?a'], ['b', ':account/n', '?b']]}"

/* Checks each result, and returns the last one's first balance. */
static int64_t check_balances(const struct feed *feed, uint64_t seed)
{
    int64_t last = INT64_MIN;
    for (size_t i = 0; i < json_array_size(feed->events); i++) {
        const json_t *event = json_array_get(feed->events, i);
        const json_t *rows = json_object_get(event, is_kind(event, "delta") ? "adds" : "rows");
        if (is_kind(event, "error")) {
            last = INT64_MIN;
            continue;
        }
        cr_assert(last != INT64_MIN || !is_kind(event, "delta"), "seed %" PRIu64, seed);
        last = number_at(json_array_get(rows, 0), "a");
        cr_assert_eq(last + number_at(json_array_get(rows, 0), "b"), 0, "seed %" PRIu64 ": %s",
                     seed, dump(event));
    }
    return last;
}

static void transfer_at_random(uint64_t seed)
{
    enum { ROUNDS = 60, FEEDS_MAX = 12 };
    struct random random = {.seed = seed};
    start();
    commit(admin, "['set', 'a', ':account/n', 0], ['set', 'b', ':account/n', 0]");
    define(FRESHET_NAMED_QUERY, "total", "{'query': " TOTAL ", 'allow': " MEMBER "}");
    freshet_client *clients[] = {
        connect_to(server), user("query"),
        connect_with(server, (freshet_options){.token = token("query"), .credit = 1})};
    const char *const requests[] = {TOTAL, "{'name': 'total'}",
                                    "{'query': " TOTAL ", 'coalesceMs': 5}"};
    struct feed *feeds[FEEDS_MAX];
    size_t count = 0;
    for (int n = 1; n <= ROUNDS; n++) {
        const char *target = random_chance(&random, 70) ? "account" : "team";
        bool is_staged = random_chance(&random, 50);
        bool is_loading = is_staged && random_chance(&random, 40); /* Progress then waits. */
        const char *how = is_loading ? "loading" : "set_aside";
        if (is_staged && *target == 'a')
            commit(admin, "['withhold', 'account', '%s'], ['set', 'a', ':account/n', %d]", how, n);
        else if (is_staged)
            commit(admin, "['withhold', 'team', '%s'], ['retract', 'team']", how);
        if (count < FEEDS_MAX && random_chance(&random, 20))
            feeds[count++] = feed_open(RANDOM_PICK(&random, clients),
                                       quoted("%s", RANDOM_PICK(&random, requests)));
        if (random_chance(&random, 3)) {
            server_crash(server);
            server_restart(server, NULL);
        }
        if (!is_loading && random_chance(&random, 60))
            catch_up(RANDOM_PICK(&random, clients), head_of(admin));
        commit(admin,
               "['set', 'a', ':account/n', %d], ['set', 'b', ':account/n', %d],"
               "['assert', 'team', ':team/member', 'ann'], ['release', '%s']",
               n, -n, target);
    }
    for (size_t i = 0; i < count; i++) {
        catch_up(feeds[i]->client, head_of(admin));
        cr_assert(feeds[i]->subscription, "seed %" PRIu64 ": %s", seed, dump(last_event(feeds[i])));
        cr_assert_eq(check_balances(feeds[i], seed), ROUNDS, "seed %" PRIu64, seed);
    }
    server_stop(server);
}

Test(withhold, no_watcher_sees_half_of_a_staged_change_through_lag_and_crashes)
{
    struct seeds seeds = random_seeds(3);
    for (uint64_t seed = seeds.first; seed <= seeds.last; seed++)
        transfer_at_random(seed);
}
