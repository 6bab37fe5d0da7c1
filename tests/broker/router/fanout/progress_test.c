#include "tests/broker/router/rig.h"

TestSuite(progress, .timeout = 20, .init = rig_start_plain, .fini = rig_stop);

Test(progress, without_subscriptions_it_is_the_head_paced)
{
    CONNECT("ann", .wants_progress = true);
    CONNECT("bob");
    journal_head(1, 1);
    EXPECT("ann: progress @1 covers 0\n");
    journal_head(1, 2);
    rig_wait(5);
    journal_head(1, 3);
    EXPECT("");
    rig_wait(5);
    EXPECT("ann: progress @3 covers 0\n");
}

Test(progress, a_question_is_answered_once_and_at_once)
{
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, PLENTY);
    journal_head(1, 5);
    client_ask_progress(ann, 4);
    worker_scanned(0, 3);
    EXPECT("");
    UPDATE(1, 4);
    worker_scanned(0, 4);
    EXPECT("ann: update 1 @4\nann: progress @4 covers 1\n");
    worker_scanned(0, 5);
    EXPECT("");
    client_ask_progress(ann, 2);
    EXPECT("ann: progress @5 covers 1\n");
}

Test(progress, it_waits_for_a_laggard)
{
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, 1);
    worker_scanned(0, 2);
    UPDATE(1, 3);
    worker_scanned(0, 6);
    client_ask_progress(ann, 0);
    EXPECT("ann: progress @2 covers 1\n");
    client_ask_progress(ann, 6);
    EXPECT("");
    client_credit(ann, 1, 1);
    EXPECT("ann: update 1 @3\nann: progress @6 covers 1\n");
}

Test(progress, it_is_the_least_of_only_the_connections_own_workers)
{
    worker_ready(1);
    struct client *ann = CONNECT("ann");
    struct client *bob = CONNECT("bob");
    ESTABLISH(bob, 0, PLENTY);
    unsigned first = rig.views.items[0].worker;
    static const char *const queries[] = {"q", "r", "s", "t", "u", "v", "w", "x"};
    for (uint32_t i = 0; i < COUNT_OF(queries); i++)
        ESTABLISH(ann, i, PLENTY, queries[i]);
    worker_scanned(first, 8);
    worker_scanned(!first, 5);
    client_ask_progress(ann, 0);
    client_ask_progress(bob, 0);
    EXPECT("ann: progress @5 covers 8\nbob: progress @8 covers 1\n");
}

Test(progress, it_goes_back_only_to_cover_a_resumed_subscription)
{
    struct client *ann = CONNECT("ann", .wants_progress = true);
    journal_head(1, 9);
    ESTABLISH(ann, 1, PLENTY);
    rig_wait(10);
    EXPECT("ann: progress @9 covers 1\n");
    WATCH(ann, 2, PLENTY, .resume = worker_token(1, (struct result){.position = 2}),
          .have_rows = true);
    rig_wait(10);
    EXPECT("w0: open v2 at 2 basis 2\n");
    OPENED(2, 2, .has_no_record = true, .is_behind = true);
    EXPECT("ann: begun 2\nann: progress @2 covers 2\n");
    worker_behind(2, 6);
    rig_wait(10);
    EXPECT("ann: progress @6 covers 2\n");
    UPDATE(2, 9);
    worker_current(2);
    worker_scanned(0, 10);
    rig_wait(10);
    EXPECT("w0: close v2\nann: update 2 @9\nann: progress @10 covers 2\n");
}

Test(progress, a_refused_subscription_counts_as_covered)
{
    WATCH(CONNECT("ann", .wants_progress = true), 1, PLENTY, .resume = "nonsense");
    EXPECT("ann: ended 1 query.resume_invalid\nann: progress @0 covers 1\n");
}

Test(progress, pings_carry_it_to_everyone_each_second)
{
    ESTABLISH(CONNECT("ann"), 1, PLENTY);
    for (uint64_t position = 1; position <= 2; position++) {
        worker_scanned(0, position);
        rig_wait(1000);
    }
    EXPECT("ann: ping @1 covers 1\nann: ping @2 covers 1\n");
}

Test(progress, rows_found_wrong_are_complete_through_nothing_while_their_rehydrate_waits)
{
    journal_head(1, 5);
    ESTABLISH(CONNECT("bob"), 1, PLENTY);
    const char *token = worker_token(1, (struct result){.position = 2, .is_released = true});
    struct client *ann = CONNECT("ann");
    WATCH(ann, 1, 0, .resume = token, .have_rows = true, .through = 4);
    SKIP_TRACE();
    OPENED(2, 4);
    worker_scanned(0, 5);
    client_ask_progress(ann, 4);
    EXPECT("ann: begun 1\n");
    client_credit(ann, 1, 1);
    EXPECT("ann: update 1 @4\nann: progress @5 covers 1\n");
}
