#include "tests/client-lib/script.h"

TestSuite(core, .fini = script_end, .timeout = 30);

static void listen_for_pings(int count)
{
    for (int i = 0; i < count; i++)
        core_tick(&core, now = core.deadline);
}

Test(core, missed_pings_end_a_link)
{
    script_start((freshet_options){0});
    listen_for_pings(PINGS_MISSED_MAX - 1);
    server_progresses(10, 0);
    listen_for_pings(PINGS_MISSED_MAX - 1);
    cr_assert_eq(core.state, CORE_UP);
    listen_for_pings(1);
    cr_assert_eq(core.state, CORE_BACKING_OFF);
}

Test(core, an_hour_of_not_listening_ends_no_link)
{
    script_start((freshet_options){0});
    now += 3600 * 1000;
    core_tick(&core, now);
    core_tick(&core, now);
    cr_assert_eq(core.state, CORE_UP);
}

Test(core, backs_off_with_jitter_up_to_a_limit)
{
    script_start((freshet_options){0});
    int64_t wait = 0;
    int changes_at_the_limit = 0;
    for (int64_t most = BACKOFF_MS_MIN, i = 0; i < 20; i++) {
        link_breaks();
        changes_at_the_limit += most == BACKOFF_MS_MAX && wait != core.deadline - now;
        wait = core.deadline - now;
        cr_assert(wait >= most / 2 && wait <= most, "waits %ld of %ld", wait, most);
        link_returns(7, 10);
        most = 2 * most < BACKOFF_MS_MAX ? 2 * most : BACKOFF_MS_MAX;
    }
    cr_assert_gt(changes_at_the_limit, 5);
    listen_for_pings(1); /* A link that has lasted starts the waits afresh. */
    link_breaks();
    cr_assert_leq(core.deadline - now, BACKOFF_MS_MIN);
}

Test(core, a_shutdown_is_waited_out_and_a_bad_token_is_not)
{
    script_start((freshet_options){0});
    app_open(STREAM_WATCH, "w", QUERY);
    app_commit("c", NULL);
    server_dismisses(ERROR_NONE);
    link_returns(7, 10);
    EXPECT("> commits 1..1\n> subscribe 0 credit 16384\n");
    server_dismisses(ERROR_UNAUTHENTICATED);
    EXPECT("c: unauthenticated\nw: error unauthenticated\n");
    cr_assert_eq(core.state, CORE_ENDED);
}

Test(core, gives_up_when_told_to)
{
    script_start((freshet_options){.give_up_ms = 500});
    app_commit("c", NULL);
    int64_t lost_at = now;
    for (link_breaks(); core.state == CORE_BACKING_OFF; link_breaks())
        core_tick(&core, now = core.deadline);
    cr_assert_eq(now, lost_at + 500);
    EXPECT("c: unavailable\n");
}

Test(core, a_malformed_frame_ends_the_client)
{
    script_start((freshet_options){0});
    core_receive(&core, slice_of("\x09\0\0\0abc", 7), now);
    cr_assert_eq(core.state, CORE_ENDED);
    cr_assert_eq(core.cause.code, ERROR_PROTOCOL);
}
