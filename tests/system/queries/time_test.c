/* Valid time against the real clock. */
#include <inttypes.h>
#include <poll.h>

#include "base/system/clock.h"
#include "tests/support/story.h"

static struct server *server;
static freshet_client *client;

static void start(void)
{
    server = server_start(NULL);
    client = connect_to(server);
}

TestSuite(valid_time, .init = start, .timeout = 120);

/* Long enough for a commit to land before it on a busy machine. */
enum { SOON_MS = 500 };

#define CERTIFIED "{'find': ['?w'], 'where': [['?w', ':certified', true]]}"

Test(valid_time, an_expiry_a_start_and_a_lapsed_ban_each_change_a_result_with_no_write)
{
    struct feed *feed = watch(client, "{'find': ['?w'], 'where': [['?w', ':certified', true],"
                                      "['not', ['?w', ':banned', true]]]}");
    int64_t soon = clock_wall_ms() + SOON_MS;
    commit(client,
           "['assert', 'ann', ':certified', true, {'validTo': %1$" PRId64 "}],"
           "['assert', 'bob', ':certified', true, {'validFrom': %1$" PRId64 "}],"
           "['assert', 'cy', ':certified', true],"
           "['assert', 'cy', ':banned', true, {'validTo': %1$" PRId64 "}]",
           soon);
    feed_await(feed, 3);
    ASSERT_NEWS(feed, "initial@0; delta@1 +ann; delta@2 +bob +cy -ann");
    cr_assert_eq(number_at(json_array_get(feed->events, 1), "nextTemporalBoundary"), soon);
    ASSERT_TEXT(text_at(last_event(feed), "reason"), "time");
    cr_assert_geq(number_at(last_event(feed), "validAt"), soon);
    cr_assert_geq(clock_wall_ms(), soon);
}

/* A watch gets no event for a commit that leaves its rows alone, so the figure cannot follow one.
 */
Test(valid_time, the_next_boundary_is_as_of_its_events_position_live_and_replayed)
{
    const int64_t later = INT64_C(9000000000000), sooner = later - 1;
    commit(client, "['assert', 'ann', ':certified', true, {'validTo': %" PRId64 "}]", later);
    struct feed *feed = watch(client, CERTIFIED);
    const json_t *initial = last_event(feed);
    cr_assert_eq(number_at(initial, "nextTemporalBoundary"), later);

    commit(client, "['assert', 'bob', ':certified', true, {'validFrom': %" PRId64 "}]", sooner);
    ASSERT_NEWS(feed, "initial@1 ann");
    cr_assert_eq(number_at(last_event(watch(client, CERTIFIED)), "nextTemporalBoundary"), sooner);

    commit(client, "['assert', 'cy', ':certified', true]");
    ASSERT_NEWS(feed, "delta@3 +cy");
    cr_assert_eq(number_at(last_event(feed), "nextTemporalBoundary"), sooner);

    commit(client, "['retract', 'bob']");
    struct feed *replay =
        watch(client, "{'query': " CERTIFIED ", 'resume': '%s', 'haveRows': true}",
              text_at(initial, "resume"));
    ASSERT_TEXT(json_string_value(json_array_get(replay->lines, 0)),
                json_string_value(json_array_get(feed->lines, 1)));
}

Test(valid_time, boundaries_that_pass_while_the_server_is_down_share_one_tick)
{
    struct feed *feed = watch(client, CERTIFIED);
    int64_t soon = clock_wall_ms() + SOON_MS;
    commit(client,
           "['assert', 'ann', ':certified', true, {'validTo': %" PRId64 "}],"
           "['assert', 'bob', ':certified', true, {'validTo': %" PRId64 "}]",
           soon - 10, soon);
    server_crash(server);
    poll(NULL, 0, SOON_MS);
    server_restart(server, NULL);
    ASSERT_ROWS(ask(client, CERTIFIED), "");
    ASSERT_NEWS(feed, "initial@0; delta@1 +ann +bob; delta@2 -ann -bob");
}

Test(valid_time, saving_a_record_again_cannot_make_a_certificate_eternal)
{
    commit(client, "['assert', 'ann', ':certified', true, {'validTo': '2001-01-01'}]");
    const char *again = quoted("{'ops': [['put', 'ann', {':certified': true}]]}");
    cr_assert_eq(freshet_transact_json(client, again, NULL, NULL), FRESHET_CONFLICT);
    ASSERT_ROWS(ask(client, CERTIFIED), "");
    commit(client, "['put', 'ann', {':certified': true}, {}]");
    ASSERT_ROWS(ask(client, CERTIFIED), "ann");
}

Test(valid_time, an_interval_includes_its_start_and_not_its_end)
{
    const char *fixed = "{'query': " CERTIFIED ", 'validTime': {'mode': 'fixed', 'at': ";
    commit(client, "['assert', 'ann', ':certified', true,"
                   "{'validFrom': '2001-01-01', 'validTo': '2001-01-02T01:00:00+01:00'}]");
    ASSERT_ROWS(ask(client, "%s '2000-12-31T23:59:59.999Z'}}", fixed), "");
    ASSERT_ROWS(ask(client, "%s '2001-01-01'}}", fixed), "ann");
    ASSERT_ROWS(ask(client, "%s '2001-01-01T23:59:59.999Z'}}", fixed), "ann");
    ASSERT_ROWS(ask(client, "%s '2001-01-02'}}", fixed), "");
}

Test(valid_time, an_expired_fact_does_not_meet_an_expect)
{
    commit(client, "['assert', 'ann', ':certified', true, {'validTo': 5}]");
    const char *holds = quoted("{'ops': [['expect', 'ann', ':certified', true]]}");
    cr_assert_eq(freshet_transact_json(client, holds, NULL, NULL), FRESHET_CONFLICT);
    commit(client, "['expect', 'ann', ':certified', null]");
}

Test(valid_time, a_tick_ends_a_coalescing_wait)
{
    struct feed *feed = watch(client, "{'query': " CERTIFIED ", 'coalesceMs': 1000}");
    int64_t soon = clock_wall_ms() + SOON_MS;
    commit(client,
           "['assert', 'ann', ':certified', true],"
           "['assert', 'bob', ':certified', true, {'validFrom': %1$" PRId64 "}],"
           "['assert', 'cy', ':certified', true, {'validFrom': %2$" PRId64 "}]",
           soon, soon + SOON_MS / 2);
    feed_await(feed, 2);
    ASSERT_CONTAINS(news_of(feed), "initial@0; delta@2 +ann +bob");
}
