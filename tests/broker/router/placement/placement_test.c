#include "tests/broker/router/rig.h"
#include "tests/support/scratch.h"

static void start_with_no_worker(void)
{
    rig_start((struct rig_options){0});
}

TestSuite(placement, .timeout = 20, .init = start_with_no_worker, .fini = rig_stop);

/* Views that are open on a worker, of one query or, for 0, of any. */
static size_t views_on(unsigned worker, char query)
{
    size_t count = 0;
    VECTOR_EACH (view, &rig.views)
        count += !view->is_closed && view->worker == worker && (!query || view->query == query);
    return count;
}

static void watch_many(struct client *client, const char *query, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        WATCH(client, (uint32_t)query[0] << 16 | i, PLENTY, query, scratch_printf("{\"n\":%u}", i));
    SKIP_TRACE();
}

Test(placement, a_lost_workers_view_reopens_where_the_router_has_it_and_no_one_hears)
{
    worker_join(0);
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, PLENTY);
    UPDATE(1, 3);
    worker_scanned(0, 5);
    worker_join(1);
    EXPECT("ann: update 1 @3\n");
    worker_gone(0);
    EXPECT("w1: open v2 at 5 basis 3\n");
    journal_head(1, 9);
    client_ask_progress(ann, 6);
    OPENED(2, 5, .has_no_record = true);
    EXPECT("");
    UPDATE(2, 7);
    worker_scanned(1, 9);
    EXPECT("ann: update 1 @7\nann: progress @9 covers 1\n");
}

Test(placement, a_laggard_reads_on_across_the_move)
{
    worker_join(0);
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, 1);
    UPDATE(1, 1);
    UPDATE(1, 2);
    worker_gone(0);
    client_credit(ann, 1, 1);
    EXPECT("ann: update 1 @1\n");
    worker_join(1);
    EXPECT("w1: open v2 at 2 basis 2\n");
    OPENED(2, 2, .has_no_record = true);
    UPDATE(2, 3);
    client_credit(ann, 1, 5);
    EXPECT("ann: update 1 @2\nann: update 1 @3\n");
}

Test(placement, what_was_in_flight_is_asked_again)
{
    worker_join(0);
    struct client *ann = CONNECT("ann");
    WATCH(ann, 1, PLENTY);
    client_query(ann, 2, 0);
    EXPECT("w0: open v1\nw0: open v2 once\n");
    worker_join(1);
    worker_gone(0);
    EXPECT("w1: open v3\nw1: open v4 once\n");
    OPENED(3, 0);
    OPENED(4, 0);
    EXPECT("ann: begun 1\nann: update 1 @0\nann: begun 2\nann: update 2 @0\n");
}

Test(placement, a_new_worker_without_the_history_gives_a_rehydrate)
{
    worker_join(0);
    ESTABLISH(CONNECT("ann"), 1, PLENTY);
    worker_gone(0);
    worker_join(1);
    SKIP_TRACE();
    OPENED(2, 40);
    EXPECT("ann: update 1 @40\n");
}

Test(placement, a_worker_that_comes_back_cannot_deliver_stale_updates)
{
    worker_join(0);
    ESTABLISH(CONNECT("ann"), 1, PLENTY);
    worker_gone(0);
    UPDATE(1, 1);
    worker_join(0);
    EXPECT("w0: open v2 at 0 basis 0\n");
    OPENED(2, 0, .has_no_record = true);
    UPDATE(1, 1);
    EXPECT("");
    UPDATE(2, 1);
    EXPECT("ann: update 1 @1\n");
}

Test(placement, writers_wait_neither_for_a_remote_worker_nor_for_none)
{
    worker_join(0);
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, PLENTY);
    journal_head(1, 100000);
    client_commit(ann, 1, 10, false);
    EXPECT("journal: write 1..1\n");
    worker_gone(0);
    client_commit(ann, 1, 10, false);
    EXPECT("journal: write 2..2\n");
}

Test(placement, a_worker_that_breaks_the_protocol_is_dismissed)
{
    worker_join(0);
    WATCH(CONNECT("ann"), 1, PLENTY);
    SKIP_TRACE();
    UPDATE(1, 1); /* Before its Opened. */
    EXPECT("w0: dismissed\n");
    worker_join(1);
    SKIP_TRACE();
    OPENED(2, 0, .has_no_record = true); /* With no basis to stand for one. */
    EXPECT("w1: dismissed\n");
    worker_join(2);
    router_core_from_worker(rig.core, slice_of("\2", 1), slice_of_text("no frame"));
    EXPECT("w2: dismissed\n");
}

Test(placement, queries_stay_whole_and_even_out_when_a_worker_joins)
{
    worker_join(0);
    struct client *ann = CONNECT("ann");
    for (const char *query = "abcd"; *query; query++)
        watch_many(ann, scratch_printf("%c", *query), 100);
    worker_join(1);
    rig_wait(1000);
    cr_assert_eq(views_on(1, 0), 200);
    for (const char *query = "abcd"; *query; query++)
        cr_assert_eq(views_on(1, *query) % 100, 0);
    size_t opened = rig.views.count;
    rig_wait(2000);
    cr_assert_eq(rig.views.count, opened, "views go on moving");
}

Test(placement, a_query_that_outweighs_a_share_is_split_at_a_bounded_pace)
{
    worker_join(0);
    watch_many(CONNECT("ann"), "q", 8000);
    for (unsigned worker = 1; worker < 4; worker++)
        worker_join(worker);
    rig_turn();
    cr_assert_gt(views_on(0, 0), 6800);
    rig_wait(1000);
    for (unsigned worker = 0; worker < 4; worker++)
        cr_assert(views_on(worker, 0) > 1750 && views_on(worker, 0) < 2250, "w%u has %zu", worker,
                  views_on(worker, 0));
}

Test(placement, a_leaving_worker_serves_until_its_views_have_moved)
{
    worker_join(0);
    watch_many(CONNECT("ann"), "q", 3000);
    worker_join(1);
    worker_leaving(0);
    cr_assert_null(strstr(rig_take_trace(), "dismissed"));
    cr_assert_gt(views_on(0, 0), 1500);
    rig_wait(200);
    cr_assert_not_null(strstr(rig_take_trace(), "w0: dismissed"));
    cr_assert_eq(views_on(1, 0), 3000);
}

Test(placement, a_view_swept_past_the_known_head_reopens_at_a_position_within_it)
{
    worker_join(0);
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, PLENTY);
    worker_behind(1, 5);
    worker_join(1);
    worker_gone(0);
    EXPECT("w1: open v2 at 5 basis 0\n");
    client_ask_progress(ann, 5);
    EXPECT("ann: progress @5 covers 1\n");
}
