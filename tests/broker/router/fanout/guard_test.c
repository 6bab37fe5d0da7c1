/* Callers and guards. In these stories a member's first view is the admission, which goes on as the
 * guard, and the next is the one that gives rows. */
#include "proto/limits.h"
#include "tests/broker/router/rig.h"

TestSuite(access, .timeout = 30, .init = rig_start_plain, .fini = rig_stop);

#define NAMED "[\"named\"]"
#define MEMBER(...) CONNECT(__VA_ARGS__, .rights = NAMED)

/* Opens stream 1 on "board", with its guard and view current at position 0. */
static struct client *open_guarded(struct client *client, uint32_t credit)
{
    WATCH(client, 1, credit, .name = "board");
    rig_turn();
    ADMITTED(rig.views.count, 0);
    rig_turn();
    OPENED(rig.views.count, 0);
    worker_scanned(0, 0);
    SKIP_TRACE();
    return client;
}

Test(access, each_request_needs_its_right)
{
    struct client *ann = MEMBER("ann");
    WATCH(ann, 1, PLENTY);
    client_query(ann, 2, 0);
    client_commit(ann, 1, 10, false);
    client_command(ann, "{\"command\": \"list\", \"kind\": \"query\"}");
    EXPECT("ann: ended 1 forbidden\nann: ended 2 forbidden\nann: refused 1..1 forbidden\n"
           "ann: ended 9 forbidden\n");
    WATCH(CONNECT("bob", .rights = "[\"commit\"]"), 1, PLENTY, .name = "board");
    EXPECT("bob: ended 1 forbidden\n");
}

Test(access, an_administrator_is_admitted_only_for_a_name_or_a_claim)
{
    struct client *root = CONNECT("root");
    WATCH(root, 1, PLENTY);
    WATCH(root, 2, PLENTY, .query = "q ?auth.sub");
    WATCH(root, 3, PLENTY, .name = "board");
    EXPECT("w0: open v1\nw0: open v2\nw0: open v3 admit\n");
    worker_failed(2, ERROR_FORBIDDEN); /* It reads a claim, and was given none. */
    EXPECT("w0: open v4 admit\n");
    worker_failed(4, ERROR_FORBIDDEN); /* The token lacks that claim too. */
    EXPECT("root: ended 2 forbidden\n");
}

Test(access, administrators_who_shared_a_view_that_reads_a_claim_are_each_admitted)
{
    WATCH(CONNECT("ann"), 1, PLENTY);
    WATCH(CONNECT("bob"), 1, 0);
    EXPECT("w0: open v1\n");
    worker_failed(1, ERROR_FORBIDDEN);
    EXPECT("w0: open v2 admit\nw0: open v3 admit\n");
}

Test(access, members_of_one_scope_share_a_view_and_keep_their_own_guards)
{
    WATCH(MEMBER("ann"), 1, PLENTY, .name = "board");
    WATCH(MEMBER("bob"), 1, PLENTY, .name = "board");
    WATCH(MEMBER("cat"), 1, PLENTY, .name = "board");
    SKIP_TRACE();
    ADMITTED(1, 0);
    ADMITTED(2, 0);
    ADMITTED(3, 0, .scope = 5);
    EXPECT("w0: open v4\nw0: open v5\n");
    OPENED(4, 0);
    worker_scanned(0, 0);
    SKIP_TRACE();
    UPDATE(4, 1);
    worker_revoked(1, 2);
    UPDATE(4, 2);
    worker_scanned(0, 2);
    EXPECT("ann: update 1 @1\nann: ended 1 revoked @2\nbob: update 1 @1\nbob: update 1 @2\n");
}

Test(access, updates_and_progress_wait_for_a_guard_that_is_behind)
{
    struct client *ann = open_guarded(MEMBER("ann"), PLENTY);
    worker_behind(1, 0);
    UPDATE(2, 1);
    UPDATE(2, 3);
    UPDATE(2, 5);
    worker_scanned(0, 6);
    client_ask_progress(ann, 4);
    EXPECT("");
    worker_behind(1, 3);
    EXPECT("ann: update 1 @1\nann: update 1 @3\n");
    worker_current(1);
    worker_scanned(0, 6);
    EXPECT("ann: update 1 @5\nann: progress @6 covers 1\n");
}

Test(access, a_quiet_view_is_current_only_as_far_as_its_guard)
{
    struct client *ann = open_guarded(MEMBER("ann"), PLENTY);
    worker_behind(1, 2);
    worker_scanned(0, 6);
    client_ask_progress(ann, 1);
    EXPECT("ann: progress @2 covers 1\n");
}

Test(access, a_laggard_gets_all_before_the_loss_and_nothing_after)
{
    struct client *ann = open_guarded(MEMBER("ann"), 1);
    UPDATE(2, 1);
    UPDATE(2, 2, .row_bytes = CHUNK_BYTES_MAX);
    worker_revoked(1, 3);
    UPDATE(2, 3, .row_bytes = CHUNK_BYTES_MAX);
    UPDATE(2, 4);
    worker_scanned(0, 4);
    EXPECT("");
    client_credit(ann, 1, PLENTY);
    EXPECT("w0: close v2\nann: update 1 @1\nann: chunk 1\nann: chunk 1\nann: update 1 @2\n"
           "ann: ended 1 revoked @3\n");
}

Test(access, laggards_that_are_replayed_together_each_stop_at_their_own_loss)
{
    struct client *ann = open_guarded(MEMBER("ann"), 1);
    WATCH(ann, 2, 1, .name = "board");
    rig_turn();
    ADMITTED(3, 0);
    rig_turn();
    OPENED(4, 0);
    worker_scanned(0, 0);
    SKIP_TRACE();
    UPDATE(2, 1);
    worker_revoked(1, 2);
    UPDATE(2, 2);
    worker_scanned(0, 2);
    client_credit(ann, 1, PLENTY);
    client_credit(ann, 2, PLENTY);
    EXPECT("ann: update 1,2 @1\nann: update 2 @2\nann: ended 1 revoked @2\n");
}

Test(access, a_loss_waits_for_a_view_that_is_behind)
{
    open_guarded(MEMBER("ann"), PLENTY);
    worker_behind(2, 0);
    worker_revoked(1, 5);
    worker_scanned(0, 5);
    EXPECT("");
    UPDATE(2, 3);
    worker_behind(2, 4);
    worker_scanned(0, 5);
    EXPECT("w0: close v2\nann: update 1 @3\nann: ended 1 revoked @5\n");
}

Test(access, a_first_record_from_after_the_loss_is_never_sent)
{
    WATCH(MEMBER("ann"), 1, PLENTY, .name = "board");
    SKIP_TRACE();
    ADMITTED(1, 0);
    worker_revoked(1, 1);
    EXPECT("w0: open v2\n");
    OPENED(2, 1);
    EXPECT("w0: close v2\nann: begun 1\nann: ended 1 revoked @1\n");
}

Test(access, a_view_from_before_the_admission_is_not_joined)
{
    WATCH(MEMBER("ann"), 1, PLENTY, .name = "board");
    WATCH(MEMBER("bob"), 1, PLENTY, .name = "board");
    rig_turn();
    ADMITTED(1, 0);
    ADMITTED(2, 1);
    SKIP_TRACE();
    OPENED(3, 0);
    EXPECT("w0: open v4\nann: begun 1\nann: update 1 @0\n");
}

Test(access, a_guard_that_fails_lets_nothing_further_through)
{
    open_guarded(MEMBER("ann"), PLENTY);
    worker_failed(1, ERROR_TOO_EXPENSIVE);
    UPDATE(2, 1);
    EXPECT("w0: close v2\nann: ended 1 query.too_expensive\n");
    open_guarded(MEMBER("bob"), PLENTY);
    worker_failed(3, ERROR_HISTORY_UNAVAILABLE);
    EXPECT("w0: close v4\nbob: ended 1 resubscribe\n");
}

Test(access, an_admission_that_is_tried_again_is_still_an_admission)
{
    WATCH(MEMBER("ann"), 1, PLENTY, .name = "board");
    SKIP_TRACE();
    worker_failed(1, ERROR_HISTORY_UNAVAILABLE);
    EXPECT("w0: open v2 admit\n");
}

Test(access, a_failure_of_the_view_past_the_loss_is_not_told)
{
    open_guarded(MEMBER("ann"), PLENTY);
    worker_behind(1, 0);
    worker_failed(2, ERROR_RESULT_TOO_LARGE);
    EXPECT("");
    worker_revoked(1, 1);
    EXPECT("ann: ended 1 revoked @1\n");
}

Test(access, no_progress_passes_a_resume_that_awaits_its_rehydrate)
{
    open_guarded(MEMBER("ann"), PLENTY);
    journal_head(1, 9);
    struct client *bob = MEMBER("bob");
    WATCH(bob, 1, 0, .name = "board", .resume = worker_token(2, (struct result){.position = 3}),
          .have_rows = true);
    EXPECT("w0: open v3 admit at 3 basis 3\n");
    ADMITTED(3, 9, .first_kind = UPDATE_REHYDRATE_HISTORY);
    EXPECT("w0: open v4\n");
    OPENED(4, 9);
    worker_scanned(0, 9);
    client_ask_progress(bob, 4);
    EXPECT("bob: begun 1\n");
    client_credit(bob, 1, 1);
    EXPECT("bob: update 1 @9\nbob: progress @9 covers 1\n");
}

Test(access, a_renewed_connection_outlives_its_first_token)
{
    struct client *ann = open_guarded(MEMBER("ann", .ttl_ms = 100), PLENTY);
    client_renew(ann, "nonsense");
    client_renew(ann, rig_token((struct client){"ann", "other", .rights = NAMED}));
    client_renew(ann, rig_token((struct client){"ann", .rights = NAMED, .ttl_ms = 500}));
    rig_wait(499);
    UPDATE(2, 1);
    EXPECT(
        "ann: renewed unauthenticated\nann: renewed forbidden\nann: renewed\nann: update 1 @1\n");
    rig_wait(1);
    EXPECT(
        "ann: ended 1 token_expired\nann: dismissed unauthenticated\nw0: close v2\nw0: close v1\n");
}

Test(access, a_renewal_with_other_claims_has_the_client_resume)
{
    struct client *ann = open_guarded(MEMBER("ann"), PLENTY);
    client_renew(ann, rig_token((struct client){"bob", .rights = NAMED}));
    EXPECT("w0: close v2\nw0: close v1\nann: ended 1 resubscribe\nann: renewed\n");
}

Test(access, a_guest_has_its_own_rights_and_its_own_expiry)
{
    struct client *gateway = CONNECT("gateway");
    const char *ann = rig_token((struct client){"ann", .rights = NAMED, .ttl_ms = 7000});
    WATCH(gateway, 1, PLENTY, .token = ann);
    WATCH(gateway, 2, PLENTY, .token = rig_token((struct client){"bob", .tenant = "other"}));
    WATCH(gateway, 3, PLENTY, .token = "nonsense");
    WATCH(gateway, 4, PLENTY, .name = "board", .token = ann);
    EXPECT("w0: open v1 admit\ngateway: ended 1 forbidden\ngateway: ended 2 forbidden\n"
           "gateway: ended 3 unauthenticated\n");
    rig_wait(6999);
    cr_assert_null(strstr(rig_take_trace(), "ended"));
    rig_wait(1);
    EXPECT("w0: close v1\ngateway: ended 4 token_expired\n");
}

Test(access, a_guard_moves_with_its_view_and_holds_it_back_until_it_is_open_again)
{
    worker_ready(1);
    WATCH(MEMBER("ann"), 1, PLENTY, .name = "board");
    rig_turn();
    ADMITTED(1, 0);
    rig_turn();
    OPENED(2, 0);
    worker_gone(0);
    SKIP_TRACE();
    OPENED(4, 0, .has_no_record = true);
    UPDATE(4, 1);
    UPDATE(4, 2);
    worker_scanned(1, 2);
    EXPECT("");
    ADMITTED(3, 0);
    worker_revoked(3, 2);
    EXPECT("w1: close v4\nann: update 1 @1\nann: ended 1 revoked @2\n");
}
