#include "tests/client-lib/script.h"
#include "tests/support/scratch.h"

static void start(void)
{
    script_start((freshet_options){0});
}

TestSuite(pipeline, .init = start, .fini = script_end, .timeout = 30);

Test(pipeline, a_commit_refused_here_keeps_its_place)
{
    app_commit("a", NULL);
    app_commit("bad", "{\"ops\": 1}");
    app_commit("b", NULL);
    EXPECT("> commits 1..2\n");
    server_acknowledges(1, 11);
    server_acknowledges(2, 12);
    EXPECT("a: at 11\nbad: commit.invalid\nb: at 12\n");
}

Test(pipeline, a_refusal_at_the_front_needs_no_server)
{
    link_breaks();
    app_commit("bad", "{");
    EXPECT("bad: commit.invalid\n");
}

Test(pipeline, resends_after_a_position_known_before_the_first_send)
{
    app_commit("a", NULL);
    app_commit("b", NULL);
    EXPECT("> commits 1..2\n");
    server_acknowledges(1, 11);
    server_progresses(50, 0); /* "b" may be anywhere before this. */
    link_breaks();
    app_commit("c", NULL);
    link_returns(7, 60);
    EXPECT("a: at 11\n> commits 2..2 resent after 10\n> commits 3..3\n");
    link_breaks();
    link_returns(7, 70);
    EXPECT("> commits 2..3 resent after 10\n");
    server_acknowledges(2, 12);
    link_breaks();
    link_returns(7, 80);
    EXPECT("b: at 12\n> commits 3..3 resent after 60\n");
}

Test(pipeline, a_new_generation_refuses_what_was_not_acknowledged)
{
    app_commit("a", NULL);
    EXPECT("> commits 1..1\n");
    link_breaks();
    app_commit("b", NULL);
    link_returns(8, 3);
    app_commit("c", NULL);
    EXPECT("a: commit.conflict\nb: commit.conflict\n> commits 2..2\n");
    link_breaks();
    link_returns(8, 4);
    EXPECT("> commits 2..2 resent after 3\n");
}

/* The server would take it for a sign of a rollback, and commits would be refused for that. */
Test(pipeline, a_watch_of_an_old_generation_tells_no_position_of_the_new)
{
    app_open(STREAM_WATCH, "w", QUERY);
    script_trace();
    server_begins(0);
    server_updates(0, record_of(UPDATE_INITIAL, 10, 0, "", ""));
    link_breaks();
    link_returns(8, 3);
    link_breaks();
    cr_assert_eq(core.known.position, 3);
}

Test(pipeline, holds_commits_back_past_the_count_in_flight)
{
    for (int i = 0; i < COMMITS_IN_FLIGHT_MAX + 2; i++)
        app_commit("a", NULL);
    script_trace();
    server_acknowledges(1, 11);
    EXPECT("a: at 11\n> commits 8193..8193\n");
}

Test(pipeline, holds_commits_back_past_the_bytes_in_flight)
{
    const char *large = scratch_printf("{\"ops\":[[\"set\",\"e\",\"a\",\"%1000000s\"]]}", "");
    for (int i = 0; i < 10; i++)
        app_commit("a", large);
    script_trace();
    server_acknowledges(1, 11);
    EXPECT("a: at 11\n> commits 9..9\n");
}

Test(pipeline, a_receipt_for_nothing_ends_the_client)
{
    app_commit("a", NULL);
    EXPECT("> commits 1..1\n");
    server_acknowledges(2, 11);
    EXPECT("a: protocol\n");
    cr_assert_eq(core.state, CORE_ENDED);
}
