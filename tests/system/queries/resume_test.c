/* Exactly once, for subscribers that are new, absent or unlucky. */
#include <inttypes.h>
#include <poll.h>

#include "tests/support/story.h"

TestSuite(resume, .timeout = 120);

#define VALUES "'query': {'find': ['?v'], 'where': [['e', ':a', '?v']]}"

static const char *token_of(const struct feed *feed)
{
    return text_at(last_event(feed), "resume");
}

static void send_value(freshet_client *client, int value)
{
    freshet_commit *draft = freshet_commit_new();
    freshet_assert(draft, "e", ":a", freshet_integer(value));
    cr_assert_eq(freshet_transact_async(client, draft, NULL, NULL, NULL), FRESHET_OK);
    freshet_commit_free(draft);
    freshet_flush(client);
}

Test(resume, a_write_at_the_instant_of_subscribing_is_in_the_initial_result_or_in_one_delta)
{
    enum { ROUNDS = 100 };
    struct server *server = server_start(WORDS("--workers", "2"));
    freshet_client *writer = connect_to(server);
    freshet_client *reader = connect_to(server);
    struct feed *feeds[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        send_value(writer, round);
        /* Odd rounds join a view that is open, and even ones open their own. */
        feeds[round] = watch(reader, "{" VALUES ", 'maxRows': %d}", round % 2 ? 999 : 1000 + round);
    }
    catch_up(reader, ROUNDS);
    for (int round = 0; round < ROUNDS; round++) {
        int64_t next = 0;
        for (size_t i = 0; i < json_array_size(feeds[round]->events); i++) {
            json_t *event = json_array_get(feeds[round]->events, i);
            json_t *rows = json_object_get(event, i ? "adds" : "rows");
            for (size_t at = 0; at < json_array_size(rows); at++)
                cr_assert_eq(number_at(json_array_get(rows, at), "v"), next++);
            cr_assert_eq(number_at(event, "position"), next);
        }
        cr_assert_eq(next, ROUNDS);
    }
}

Test(resume, repeats_the_tokens_result_unless_the_caller_has_its_rows)
{
    freshet_client *client = connect_to(server_start(NULL));
    commit(client, "['set', 'e', ':a', 1]");
    const char *token = token_of(watch(client, "{" VALUES ", 'watchId': 'first'}"));
    commit(client, "['set', 'e', ':a', 2]");
    ASSERT_NEWS(watch(client, "{" VALUES ", 'resume': '%s', 'watchId': 'other'}", token),
                "initial@1 1; delta@2 +2 -1");
    ASSERT_NEWS(watch(client, "{" VALUES ", 'resume': '%s', 'haveRows': true}", token),
                "delta@2 +2 -1");
}

#define FORGETFUL \
    WORDS("--retain-positions", "5", "--retain-ms", "0", "--checkpoint-positions", "5")

/* Trimming happens in the background, so this writes until it has. */
static void write_until_trimmed(freshet_client *client, uint64_t position)
{
    for (int round = 0; *rows_of(ask(client,
                                     "{'query': {'find': ['?v'], 'where': [['x', ':a', "
                                     "'?v']]}, 'at': %" PRIu64 "}",
                                     position)) == '\0';
         round++) {
        cr_assert_lt(round, 2000, "position %" PRIu64 " was never trimmed", position);
        commit(client, "['set', 'filler', ':b', %d]", round);
        poll(NULL, 0, 5);
    }
}

Test(resume, rehydrates_when_history_is_gone)
{
    freshet_client *client = connect_to(server_start(FORGETFUL));
    commit(client, "['put', 'e', {':a': [1, 2]}]");
    struct feed *before = watch(client, "{" VALUES "}");
    const char *token = token_of(before);
    const char *cursor = text_at(ask(client, "{" VALUES ", 'window': {'limit': 1}}"), "nextCursor");
    freshet_unsubscribe(before->subscription);
    write_until_trimmed(client, commit(client, "['set', 'e', ':a', 3]"));

    ASSERT_ROWS(ask(client, "{" VALUES ", 'at': 1}"), "query.history_unavailable");
    ASSERT_ROWS(ask(client, "{" VALUES ", 'window': {'limit': 1, 'cursor': '%s'}}", cursor),
                "query.history_unavailable");
    struct feed *after = watch(client, "{" VALUES ", 'resume': '%s', 'haveRows': true}", token);
    uint64_t next = commit(client, "['set', 'e', ':a', 4]");
    ASSERT_NEWS(after,
                scratch_printf("rehydrate@%" PRIu64 " 3; delta@%" PRIu64 " +4 -3", next - 1, next));
}

Test(resume, a_quiet_view_goes_on_from_its_last_progress_though_its_token_is_trimmed)
{
    freshet_client *client = connect_to(server_start(FORGETFUL));
    commit(client, "['set', 'e', ':a', 1]");
    struct feed *before = watch(client, "{" VALUES "}");
    const char *token = token_of(before);
    write_until_trimmed(client, 1);
    uint64_t through = head_of(client);
    ASSERT_NEWS(before, "initial@1 1");
    freshet_unsubscribe(before->subscription);
    commit(client, "['set', 'e', ':a', 2]");
    ASSERT_NEWS(watch(client,
                      "{" VALUES ", 'resume': '%s', 'haveRows': true, 'through': %" PRIu64 "}",
                      token, through),
                scratch_printf("delta@%" PRIu64 " +2 -1", through + 1));
}

Test(resume, a_delta_that_is_too_large_comes_as_a_rehydrate)
{
    freshet_client *client = connect_to(server_start(WORDS("--max-delta-bytes", "1KiB")));
    commit_each(client, 500, "['assert', 'e', ':a', %1$d]");
    struct feed *feed = watch(client, "{" VALUES "}");
    news_of(feed);
    commit(client, "['set', 'e', ':a', 7]");
    commit(client, "['set', 'e', ':a', 8]");
    ASSERT_NEWS(feed, "rehydrate@2 7; delta@3 +8 -7");
    cr_assert_eq(number_at(json_array_get(feed->events, 1), "coveredAfter"), 1);
}

Test(resume, a_result_larger_than_a_connections_credit_arrives_whole)
{
    freshet_client *client = connect_to(server_start(NULL));
    commit_each(client, 100,
                scratch_printf("['assert', 'e', ':a', '%%1$d%s']", repeated("x", 65536)));
    struct feed *feed = watch(client, "{" VALUES "}");
    json_t *rows = json_object_get(last_event(feed), "rows");
    cr_assert_eq(json_array_size(rows), 100);
    cr_assert(json_equal(rows, json_object_get(ask(client, "{" VALUES "}"), "rows")));
}

Test(resume, refuses_a_token_that_is_malformed_edited_or_of_another_request)
{
    struct server *server = server_start(NULL);
    freshet_client *client = connect_to(server);
    const char *query = "'query': {'in': ['?e'], 'find': ['?v'], 'where': [['?e', ':a', '?v']]}";
    const char *request = scratch_printf("%s, 'bindings': {'e': 'e'}", query);
    commit(client, "['set', 'e', ':a', 1]");
    const char *token = token_of(watch(client, "{%s}", request));
    ASSERT_NEWS(watch(client, "{%s, 'resume': '%s'}", request, token), "initial@1 1");

    ASSERT_NEWS(watch(client, "{%s, 'resume': 'nonsense'}", request), "query.resume_invalid");
    for (size_t at = 0; token[at]; at++) {
        char *edited = scratch_printf("%s", token);
        edited[at] = edited[at] == 'A' ? 'B' : 'A';
        ASSERT_NEWS(watch(client, "{%s, 'resume': '%s'}", request, edited), "query.resume_invalid");
    }
    const char *const *others = WORDS(VALUES, scratch_printf("%s, 'bindings': {'e': 'f'}", query),
                                      scratch_printf("%s, 'mode': 'snapshots'", request),
                                      scratch_printf("%s, 'window': {}", request));
    for (; *others; others++)
        ASSERT_NEWS(watch(client, "{%s, 'resume': '%s'}", *others, token), "query.resume_invalid");

    freshet_client *stranger =
        connect_with(server, (freshet_options){.token = token_for(server, "default", "other")});
    commit(stranger, "['set', 'e', ':a', 1]");
    ASSERT_NEWS(watch(stranger, "{%s, 'resume': '%s'}", request, token), "query.resume_invalid");
}

Test(resume, refuses_a_position_ahead_of_the_database)
{
    freshet_client *client = connect_to(server_start(NULL));
    const char *token = token_of(watch(client, "{" VALUES "}"));
    ASSERT_NEWS(
        watch(client, "{" VALUES ", 'resume': '%s', 'haveRows': true, 'through': 9}", token),
        "query.resume_invalid");
}

Test(resume, commits_in_flight_at_a_crash_are_each_applied_once)
{
    enum { COMMITS = 600 };
    struct server *server = server_start(NULL);
    freshet_client *client = connect_to(server);
    struct feed *feed = watch(client, "{" VALUES "}");
    for (int i = 1; i <= COMMITS; i++) {
        send_value(client, i);
        if (i % 200 == 0) {
            cr_assert_eq(freshet_drain(client, 150, NULL), FRESHET_OK);
            server_crash(server);
            server_restart(server, NULL);
        }
    }
    cr_assert_eq(freshet_drain(client, 0, NULL), FRESHET_OK);
    cr_assert_eq(head_of(client), COMMITS);
    cr_assert_str_eq(strtok((char *)news_of(feed), ";"), "initial@0");
    for (int i = 1; i <= COMMITS; i++)
        ASSERT_TEXT(strtok(NULL, ";"), scratch_printf(" delta@%d +%d", i, i));
}

Test(resume, a_commit_id_outlives_a_crash)
{
    struct server *server = server_start(NULL);
    freshet_client *client = connect_to(server);
    const char *once = quoted("{'id': 'once', 'ops': [['set', 'e', ':a', 1]]}");
    freshet_receipt first;
    freshet_receipt again;
    cr_assert_eq(freshet_transact_json(client, once, &first, NULL), FRESHET_OK);
    commit(client, "['set', 'e', ':a', 2]");
    server_crash(server);
    server_restart(server, NULL);
    client = connect_to(server);
    cr_assert_eq(freshet_transact_json(client, once, &again, NULL), FRESHET_OK);
    cr_assert(again.duplicate && !first.duplicate);
    cr_assert(again.position == first.position && again.time == first.time);
    cr_assert_eq(freshet_transact_json(client, quoted("{'id': 'once', 'ops': [['retract', 'e']]}"),
                                       NULL, NULL),
                 FRESHET_CONFLICT);
    ASSERT_ROWS(ask(client, "{" VALUES "}"), "2");
}

Test(resume, a_stream_does_not_outlive_its_token)
{
    struct server *server = server_start(NULL);
    struct outcome made = command_run(NULL, NULL,
                                      WORDS("token", "--data", server->data, "--sub", "ann",
                                            "--rights", "query", "--ttl-ms", "1500"));
    freshet_client *brief =
        connect_with(server, (freshet_options){.token = strtok(made.out, "\n")});
    struct feed *feed = watch(brief, "{" VALUES "}");
    feed_await(feed, 2);
    commit(connect_to(server), "['set', 'e', ':a', 1]");
    ASSERT_NEWS(feed, "initial@0; closed:token_expired");
    ASSERT_ROWS(ask(brief, "{" VALUES "}"), "unauthenticated");
}

Test(resume, from_progress_within_a_coalesced_burst_gives_no_delta_from_rows_never_sent)
{
    freshet_client *client = connect_to(server_start(NULL));
    commit(client, "['set', 'e', ':a', 1]");
    const char *token = token_of(watch(client, "{" VALUES ", 'coalesceMs': 1}"));
    commit(client, "['set', 'e', ':a', 2]");
    commit(client, "['set', 'e', ':a', 1]");
    ASSERT_NEWS(watch(client,
                      "{" VALUES
                      ", 'coalesceMs': 1, 'resume': '%s', 'haveRows': true, 'through': 2}",
                      token),
                "rehydrate@2 2; delta@3 +1 -2");
}
