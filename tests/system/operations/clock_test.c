/* A real server whose wall clock leaps. */
#include <inttypes.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "tests/support/story.h"
#include "tests/system/bent_clock.h"

TestSuite(clock, .timeout = 120);

#define DAY_S INT64_C(86400)
#define YEAR_S (365 * DAY_S)
#define HOLDING "{'find': ['?e'], 'where': [['?e', ':holds', true]]}"

static struct server *start_with_bent_clock(const char *const *flags)
{
    bend_clock(0);
    struct server *server = server_start(flags);
    unsetenv("LD_PRELOAD");
    return server;
}

static void commit_month_and_later(freshet_client *client)
{
    int64_t now = clock_wall_ms();
    commit(client,
           "['assert', 'month', ':holds', true, {'validTo': %" PRId64 "}],"
           "['assert', 'later', ':holds', true, {'validFrom': %" PRId64 "}]",
           now + 30 * DAY_S * 1000, now + 60 * DAY_S * 1000);
}

static json_t *clock_command(const struct server *server, const char *action)
{
    struct outcome outcome = command_run(server, NULL, WORDS("clock", action));
    cr_assert_eq(outcome.status, 0, "%s%s", outcome.out, outcome.err);
    return parse(outcome.out);
}

static int64_t days_in_metric(freshet_client *client, const char *key)
{
    const json_t *journal = json_object_get(order(client, "{'command':'stats'}"), "journal");
    return (int64_t)(json_number_value(json_object_get(journal, key)) / DAY_S + 0.5);
}

Test(clock, a_short_leap_ends_no_fact_and_no_token)
{
    struct server *server = start_with_bent_clock(NULL);
    freshet_client *admin = connect_to(server);
    freshet_client *user =
        connect_with(server, (freshet_options){.token = token_for(server, "default", "default")});
    commit_month_and_later(admin);
    struct feed *feed = watch(user, HOLDING);
    *leap_s = YEAR_S;
    commit(admin, "['assert', 'meanwhile', ':holds', true, {'validFrom': 'now'}]");
    ASSERT_ROWS(ask(admin, HOLDING), "meanwhile month");
    cr_assert_eq(days_in_metric(admin, "clockLeapSeconds"), 365);
    *leap_s = 0;
    cr_assert_eq(days_in_metric(admin, "clockLeapSeconds"), 0);
    cr_assert_eq(days_in_metric(admin, "clockAheadSeconds"), 0);
    ASSERT_NEWS(feed, "initial@1 month; delta@2 +meanwhile");
}

static void accept_and_rewind(const char *const *flags, bool has_remote_worker)
{
    struct server *server = start_with_bent_clock(flags);
    if (has_remote_worker)
        remote_worker_start(server);
    freshet_client *client = connect_to(server);
    uint64_t generation = freshet_generation(client);
    commit_month_and_later(client);
    struct feed *feed = watch(client, HOLDING);
    *leap_s = YEAR_S;
    cr_assert_gt(number_at(clock_command(server, NULL), "leapMs"), 364 * DAY_S * 1000);
    cr_assert_eq(number_at(clock_command(server, "accept"), "leapMs"), 0);
    feed_await(feed, 2);
    ASSERT_NEWS(feed, "initial@1 month; delta@2 +later -month");
    const char *resume = text_at(last_event(feed), "resume");

    *leap_s = 0;
    ASSERT_ROWS(ask(client, HOLDING), "later");
    cr_assert_eq(days_in_metric(client, "clockAheadSeconds"), 365);
    const json_t *rewind = clock_command(server, "rewind");
    cr_assert_eq(number_at(rewind, "aheadMs"), 0);
    cr_assert_eq(json_array_size(json_object_get(rewind, "rewound")), 1);
    /* The tick back is a true change, which a worker may deliver before the connection ends. */
    feed_await(feed, SIZE_MAX);
    ASSERT_NEWS(feed, json_array_size(feed->events) == 3
                          ? "query.resume_invalid"
                          : "delta@3 +month -later; query.resume_invalid");
    cr_assert_neq(freshet_generation(client), generation);
    ASSERT_ROWS(ask(client, HOLDING), "month");
    ASSERT_NEWS(watch(client, "{'query': " HOLDING ", 'resume': '%s'}", resume),
                "query.resume_invalid");
    cr_assert_eq(json_array_size(json_object_get(clock_command(server, "rewind"), "rewound")), 0);

    server_stop(server);
    cr_assert_eq(command_run(NULL, NULL, WORDS("check", "--data", server->data)).status, 0);
    server_restart(server, flags);
    ASSERT_ROWS(ask(client, HOLDING), "month");
}

Test(clock, the_operator_accepts_a_leap_and_puts_time_back_in_a_new_generation)
{
    accept_and_rewind(NULL, false);
}

Test(clock, a_remote_worker_follows_both)
{
    accept_and_rewind(WORDS("--workers", "0"), true);
}

Test(clock, only_an_operator_moves_time)
{
    struct server *server = server_start(NULL);
    const char *token = token_for(server, "default", "default");
    ASSERT_CONTAINS(command_run(server, NULL, WORDS("clock", "accept", "--token", token)).out,
                    "operator");
    ASSERT_CONTAINS(command_run(server, NULL, WORDS("clock", "rewind", "--token", token)).out,
                    "operator");
}

Test(clock, a_backward_leap_revives_no_token_and_holds_up_no_expiry)
{
    struct server *server = start_with_bent_clock(NULL);
    freshet_client *client = connect_to(server);
    struct outcome brief = command_run(NULL, NULL,
                                       WORDS("token", "--data", server->data, "--sub", "ann",
                                             "--rights", "query", "--ttl-ms", "1000"));
    cr_assert_eq(brief.status, 0, "%s", brief.err);
    brief.out[strcspn(brief.out, "\n")] = '\0';
    commit(client, "['assert', 'e', ':holds', true, {'validTo': %" PRId64 "}]",
           clock_wall_ms() + 2000);
    *leap_s = -YEAR_S;
    for (int tries = 6000; tries && *rows_of(ask(client, HOLDING)); tries--)
        usleep(10000);
    ASSERT_ROWS(ask(client, HOLDING), "");
    freshet_client *refused;
    cr_assert_eq(freshet_connect(&(freshet_options){.creds = server->creds, .token = brief.out},
                                 &refused, NULL),
                 FRESHET_UNAUTHENTICATED);
}

/* Trimming follows each checkpoint at once, so by the second one it has had its chance. */
static void outlast_trimming(freshet_client *client)
{
    for (int round = 0; round < 3; round++) {
        commit(client, "['set', 'other', ':round', %d]", round);
        usleep(400000);
    }
}

#define SHORT_HISTORY "--retain-positions", "1", "--checkpoint-positions", "1"

Test(clock, a_short_leap_ages_no_history)
{
    struct server *server = start_with_bent_clock(WORDS(SHORT_HISTORY));
    freshet_client *client = connect_to(server);
    commit_month_and_later(client);
    commit(client, "['retract', 'month']");
    *leap_s = YEAR_S;
    outlast_trimming(client);
    ASSERT_ROWS(ask(client, "{'query': " HOLDING ", 'at': 1}"), "month");
}

Test(clock, a_remote_workers_own_clock_ages_no_history)
{
    struct server *server = server_start(WORDS(SHORT_HISTORY, "--workers", "0"));
    bend_clock(YEAR_S);
    remote_worker_start(server);
    freshet_client *client = connect_to(server);
    commit_month_and_later(client);
    commit(client, "['retract', 'month']");
    outlast_trimming(client);
    ASSERT_ROWS(ask(client, "{'query': " HOLDING ", 'at': 1}"), "month");
}

/* ---- Queries that read the clock */

#define DUE_TODAY                                                                  \
    "{'find': ['?e'], 'where': [['now', '?today', 'day'], ['?e', ':due', '?due']," \
    " ['>=', '?due', '?today'], ['<', '?due', ['+', '?today', 86400000]]]}"
#define NOW "{'find': ['?now'], 'where': [['now', '?now']]}"

static int64_t midnight_ms;

/* At noon, so that no day ends unless the test says so. Position 1 has a deadline in each day. */
static struct server *start_at_noon(const char *const *flags)
{
    int64_t now_s = clock_wall_ms() / 1000;
    midnight_ms = (now_s / DAY_S + 1) * DAY_S * 1000;
    bend_clock(midnight_ms / 1000 + DAY_S / 2 - now_s);
    struct server *server = server_start(flags);
    unsetenv("LD_PRELOAD");
    commit(connect_to(server),
           "['set', 'a', ':due', %" PRId64 "], ['set', 'b', ':due', %" PRId64 "],"
           "['set', 'c', ':due', %" PRId64 "]",
           midnight_ms, midnight_ms + DAY_S * 1000, midnight_ms + 2 * DAY_S * 1000);
    return server;
}

static void pass_a_day(const struct server *server)
{
    *leap_s += DAY_S;
    clock_command(server, "accept");
}

static void watch_days_pass(const char *const *flags, bool has_remote_worker)
{
    struct server *server = start_at_noon(flags);
    if (has_remote_worker)
        remote_worker_start(server);
    freshet_client *client = connect_to(server);
    struct feed *feed = watch(client, DUE_TODAY);
    const json_t *first = last_event(feed);
    cr_assert_eq(number_at(first, "nextTemporalBoundary"), midnight_ms + DAY_S * 1000);
    pass_a_day(server);
    feed_await(feed, 2);
    ASSERT_NEWS(feed, "initial@1 a; delta@2 +b -a");
    ASSERT_TEXT(text_at(last_event(feed), "reason"), "time");

    server_crash(server);
    *leap_s += DAY_S;
    setenv("LD_PRELOAD", WALL_CLOCK_SHIM, 1);
    server_restart(server, flags);
    unsetenv("LD_PRELOAD");
    feed_await(feed, 3);
    ASSERT_NEWS(feed, "delta@3 +c -b");

    struct feed *replay = feed_open(client, quoted("{'query': " DUE_TODAY ", 'resume': '%s', "
                                                   "'haveRows': true}",
                                                   text_at(first, "resume")));
    feed_await(replay, 2);
    for (size_t i = 0; i < 2; i++)
        ASSERT_TEXT(strstr(json_string_value(json_array_get(replay->lines, i)), "\"position\""),
                    strstr(json_string_value(json_array_get(feed->lines, i + 1)), "\"position\""));
}

Test(clock, a_watch_slides_by_itself_through_a_restart_and_is_replayed_alike)
{
    watch_days_pass(NULL, false);
}

Test(clock, so_it_does_on_a_remote_worker)
{
    watch_days_pass(WORDS("--workers", "0"), true);
}

Test(clock, a_query_takes_one_tick_if_a_boundary_has_passed_and_an_unread_clock_takes_none)
{
    struct server *server = start_at_noon(NULL);
    freshet_client *client = connect_to(server);
    ASSERT_ROWS(ask(client, DUE_TODAY), "a");
    pass_a_day(server);
    cr_assert_eq(head_of(client), 1);
    ASSERT_ROWS(ask(client, "{'query': " DUE_TODAY ", 'at': 1}"), "a");
    cr_assert_eq(head_of(client), 1);
    ASSERT_ROWS(ask(client, DUE_TODAY), "b");
    ASSERT_ROWS(ask(client, DUE_TODAY), "b");
    cr_assert_eq(head_of(client), 2);

    struct feed *feed = watch(client, DUE_TODAY);
    freshet_unsubscribe(feed->subscription);
    feed->subscription = NULL;
    cr_assert_eq(head_of(client), 2); /* The server has heard of that. */
    pass_a_day(server);
    usleep(1200000); /* Long enough for a wrong tick. */
    cr_assert_eq(head_of(client), 2);
    ASSERT_NEWS(watch(client, DUE_TODAY), "initial@3 c");
}

Test(clock, a_leap_that_is_not_accepted_moves_no_query)
{
    struct server *server = start_at_noon(NULL);
    *leap_s += DAY_S;
    ASSERT_ROWS(ask(connect_to(server), DUE_TODAY), "a");
}

static int64_t now_in(const json_t *rows)
{
    return number_at(json_array_get(rows, 0), "now");
}

Test(clock, the_finest_unit_sets_the_pace_and_no_answer_is_older_than_its_question)
{
    freshet_client *client = connect_to(server_start(NULL));
    int64_t asked_at = clock_wall_ms();
    cr_assert_geq(now_in(json_object_get(ask(client, NOW), "rows")), asked_at - asked_at % 1000);
    watch(client, DUE_TODAY);
    struct feed *feed = watch(client, NOW);
    feed_await(feed, 3);
    const json_t *delta = json_array_get(feed->events, 2);
    int64_t now = now_in(json_object_get(delta, "adds"));
    cr_assert_eq(now % 1000, 0);
    cr_assert_gt(now, now_in(json_object_get(delta, "removes")));
    cr_assert_eq(number_at(delta, "nextTemporalBoundary"), now + 1000);
}

Test(clock, a_guard_on_the_clock_refuses_and_revokes_with_no_commit)
{
    struct server *server = start_at_noon(NULL);
    freshet_error error;
    cr_assert_eq(freshet_define(connect_to(server), FRESHET_NAMED_QUERY, "until",
                                quoted("{'query': {'in': ['?e'], 'find': ['?it'],"
                                       " 'where': [['bind', '?it', '?e']]},"
                                       " 'allow': [['now', '?day', 'day'], ['?e', ':due', '?due'],"
                                       " ['<=', '?day', '?due']]}"),
                                NULL, &error),
                 FRESHET_OK, "%s", error.message);
    struct outcome token = command_run(NULL, NULL,
                                       WORDS("token", "--data", server->data, "--sub", "ann",
                                             "--rights", "named", "--ttl-ms", "864000000"));
    freshet_client *ann =
        connect_with(server, (freshet_options){.token = strsep(&token.out, "\n")});
    ASSERT_ROWS(ask(ann, "{'name': 'until', 'bindings': {'e': 'a'}}"), "a");
    pass_a_day(server);
    ASSERT_ROWS(ask(ann, "{'name': 'until', 'bindings': {'e': 'a'}}"), "forbidden");
    pass_a_day(server);
    ASSERT_NEWS(watch(ann, "{'name': 'until', 'bindings': {'e': 'b'}}"), "forbidden");
    struct feed *feed = watch(ann, "{'name': 'until', 'bindings': {'e': 'c'}}");
    pass_a_day(server);
    feed_await(feed, SIZE_MAX);
    ASSERT_NEWS(feed, "initial@4 c; revoked@5");
}

static void give_first_due(void *context, freshet_call *call)
{
    freshet_table *rows = freshet_call_query(call, context, NULL, 0);
    freshet_call_writef(call, "?", freshet_table_row(rows, 0), 1);
}

Test(clock, a_live_function_gives_no_value_from_before_the_tick)
{
    struct server *server = start_at_noon(NULL);
    const freshet_function function = {"due", give_first_due, (void *)quoted(DUE_TODAY)};
    freshet_service *service;
    cr_assert_eq(freshet_service_start(&(freshet_options){.creds = server->creds}, &function, 1,
                                       &service, NULL),
                 FRESHET_OK);
    pass_a_day(server);
    struct feed *feed = watch(connect_to(server), "{'function': 'due'}");
    freshet_service_stop(service);
    ASSERT_TEXT(text_at(last_event(feed), "value"), "b");
}
