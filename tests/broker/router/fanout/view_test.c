#include "tests/broker/router/rig.h"
#include "tests/support/scratch.h"

TestSuite(view, .timeout = 20, .init = rig_start_plain, .fini = rig_stop);

Test(view, those_who_ask_together_share_one_open)
{
    struct client *ann = CONNECT("ann");
    struct client *bob = CONNECT("bob");
    WATCH(ann, 1, PLENTY);
    WATCH(ann, 2, PLENTY);
    WATCH(bob, 1, PLENTY);
    WATCH(bob, 2, PLENTY, .bindings = "{\"x\":1}");
    EXPECT("w0: open v1\nw0: open v2\n");
    OPENED(1, 0);
    EXPECT("ann: begun 1\nann: begun 2\nann: update 1,2 @0\nbob: begun 1\nbob: update 1 @0\n");
}

Test(view, a_turn_sends_a_connection_one_frame)
{
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, PLENTY);
    ESTABLISH(ann, 2, PLENTY, "r");
    ann->frame_count = 0;
    UPDATE(1, 1);
    UPDATE(2, 1);
    client_unsubscribe(ann, 2);
    UPDATE(1, 2);
    EXPECT("w0: close v2\nann: update 1 @1\nann: update 2 @1\nann: ended 2 unsubscribed\n"
           "ann: update 1 @2\n");
    cr_assert_eq(ann->frame_count, 1);
}

Test(view, one_who_asks_after_a_commit_does_not_get_an_older_result)
{
    struct client *ann = CONNECT("ann");
    WATCH(ann, 1, PLENTY);
    journal_head(1, 4);
    WATCH(ann, 2, PLENTY);
    WATCH(ann, 3, PLENTY);
    EXPECT("w0: open v1\n");
    OPENED(1, 3, .is_behind = true);
    EXPECT("w0: open v2\nann: begun 1\nann: update 1 @3\n");
    OPENED(2, 4);
    EXPECT("ann: begun 2\nann: begun 3\nann: update 2,3 @4\n");
}

Test(view, a_large_first_record_serves_others_until_the_head_moves)
{
    struct client *ann = CONNECT("ann");
    WATCH(ann, 1, PLENTY);
    rig_turn();
    OPENED(1, 0, .row_bytes = 100000);
    worker_scanned(0, 0);
    SKIP_TRACE();
    WATCH(ann, 2, PLENTY);
    EXPECT("ann: begun 2\nann: update 2 @0\n");
    UPDATE(1, 1);
    WATCH(ann, 3, PLENTY);
    EXPECT("w0: open v2\nann: update 1,2 @1\n");
}

Test(view, equal_instances_merge_at_a_scanned)
{
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, PLENTY);
    WATCH(ann, 2, PLENTY);
    EXPECT("w0: open v2\n");
    OPENED(2, 0);
    UPDATE(1, 1);
    UPDATE(2, 1);
    EXPECT("ann: begun 2\nann: update 2 @0\nann: update 1 @1\nann: update 2 @1\n");
    worker_scanned(0, 1);
    UPDATE(2, 2); /* Already on its way when the Close was sent. */
    UPDATE(1, 2);
    EXPECT("w0: close v2\nann: update 1,2 @2\n");
}

Test(view, an_instance_resumed_from_a_false_through_never_merges)
{
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, PLENTY);
    UPDATE(1, 1);
    UPDATE(1, 2);
    WATCH(ann, 2, PLENTY, .resume = worker_token(1, (struct result){.position = 1}),
          .have_rows = true, .through = 2);
    EXPECT("w0: open v2 at 2 basis 1\nann: update 1 @1\nann: update 1 @2\n");
    OPENED(2, 2, .has_no_record = true);
    worker_scanned(0, 2);
    EXPECT("ann: begun 2\n");
}

Test(view, only_identical_resumes_share_an_open)
{
    struct client *ann = CONNECT("ann");
    journal_head(1, 9);
    ESTABLISH(ann, 1, PLENTY);
    const char *token = worker_token(1, (struct result){.position = 5});
    WATCH(ann, 2, PLENTY, .resume = token, .have_rows = true, .through = 7);
    WATCH(ann, 3, PLENTY, .resume = token, .have_rows = true, .through = 7);
    WATCH(ann, 4, PLENTY, .resume = token, .have_rows = true, .through = 2);
    WATCH(ann, 5, PLENTY, .resume = token, .through = 7);
    EXPECT("w0: open v2 at 7 basis 5\nw0: open v3 at 5 basis 5\nw0: open v4 at 5\n");
}

Test(view, a_resume_token_must_be_whole_ours_and_not_ahead)
{
    struct client *ann = CONNECT("ann");
    journal_head(1, 9);
    ESTABLISH(ann, 1, PLENTY);
    const char *token = worker_token(1, (struct result){.position = 5});
    char *edited = scratch_printf("%s", token);
    edited[12] = edited[12] == 'A' ? 'B' : 'A';
    const struct watch bad[] = {
        {2, PLENTY, .resume = "nonsense"},
        {2, PLENTY, .resume = edited},
        {2, PLENTY, "another", .resume = token},
        {2, PLENTY, .bindings = "{\"x\":1}", .resume = token},
        {2, PLENTY, .resume = worker_token(1, (struct result){.position = 10})},
        {2, PLENTY, .resume = token, .have_rows = true, .through = 10},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        client_watch(ann, bad[i]);
        EXPECT("ann: ended 2 query.resume_invalid\n");
    }
    rig.heads[2] = 9;
    WATCH(CONNECT("bob", "other"), 2, PLENTY, .resume = token);
    EXPECT("bob: ended 2 query.resume_invalid\n");
}

Test(view, a_resume_token_survives_a_restart_but_not_a_restore)
{
    ESTABLISH(CONNECT("ann"), 1, PLENTY);
    const char *token = worker_token(1, (struct result){0});
    for (uint64_t generation = 7; generation <= 8; generation++) {
        rig_stop();
        rig_start_plain();
        rig.generation = generation;
        WATCH(CONNECT("ann"), 1, PLENTY, .resume = token);
        EXPECT(generation == 7 ? "w0: open v1 at 0\n" : "ann: ended 1 query.resume_invalid\n");
    }
}

Test(view, one_that_falls_behind_retention_opens_again_for_its_rehydrate)
{
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, PLENTY);
    UPDATE(1, 3);
    worker_scanned(0, 4);
    worker_failed(1, ERROR_HISTORY_UNAVAILABLE);
    EXPECT("w0: open v2 at 4 basis 3\nann: update 1 @3\n");
    OPENED(2, 50);
    EXPECT("ann: update 1 @50\n");
}

Test(view, a_failure_ends_only_its_own_view)
{
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, PLENTY);
    ESTABLISH(ann, 2, PLENTY, .bindings = "{\"x\":1}");
    worker_failed(1, ERROR_RESULT_TOO_LARGE);
    UPDATE(2, 1);
    EXPECT("ann: ended 1 query.result_too_large\nann: update 2 @1\n");
}

Test(view, a_query_is_answered_once_and_frees_its_stream)
{
    struct client *ann = CONNECT("ann");
    client_query(ann, 1, 0);
    EXPECT("w0: open v1 once\n");
    OPENED(1, 0);
    client_query(ann, 1, 3);
    EXPECT("w0: open v2 once at 3\nann: begun 1\nann: update 1 @0\n");
    worker_failed(2, ERROR_HISTORY_UNAVAILABLE);
    EXPECT("ann: ended 1 query.history_unavailable\n");
}

Test(view, a_page_cursor_may_answer_a_query_from_before_the_head)
{
    struct client *ann = CONNECT("ann");
    journal_head(1, 9);
    client_query(ann, 1, 0);
    EXPECT("w0: open v1 once\n");
    OPENED(1, 4);
    EXPECT("ann: begun 1\nann: update 1 @4\n");
}

Test(view, without_workers_commits_go_on_and_watches_wait)
{
    rig_stop();
    rig_start((struct rig_options){0});
    struct client *ann = CONNECT("ann");
    WATCH(ann, 1, PLENTY);
    client_commit(ann, 1, 10, false);
    EXPECT("journal: write 1..1\n");
    worker_ready(0);
    EXPECT("w0: open v1\n");
}

Test(view, all_views_of_a_query_go_to_one_worker)
{
    worker_ready(1);
    struct client *ann = CONNECT("ann");
    for (uint32_t i = 0; i < 64; i++)
        WATCH(ann, i, PLENTY, scratch_printf("q%u", i / 4), scratch_printf("{\"x\":%u}", i));
    rig_turn();
    size_t counts[2] = {0};
    VECTOR_EACH (view, &rig.views)
        counts[view->worker]++;
    cr_assert(counts[0] && counts[1] && counts[0] % 4 == 0 && counts[0] + counts[1] == 64);
}
