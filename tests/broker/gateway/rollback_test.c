/* A data folder that is put back from a copy, under HTTP readers that have seen what it lost. */
#include "tests/support/rollback.h"

#include "tests/broker/gateway/visitor.h"

TestSuite(rollback, .timeout = 120);

#define GONE "404 query.subscription_not_found"

static void add(const struct server *server, const char *value)
{
    commit(connect_to(server), "['assert', 'e', ':a', '%s']", value);
}

Test(rollback, a_lease_ends_if_its_cursor_was_lost_and_goes_on_if_not)
{
    struct server *server = server_with_values(NULL);
    struct visitor ann = visitor_named(server, "ann", NULL);
    const char *polled = lease_new(ann, "values", NULL), *streamed = lease_new(ann, "values", NULL);
    const char *idle = lease_new(ann, "values", NULL);
    const char *copy = server_snapshot(server);
    add(server, "lost");
    ASSERT_BATCH(lease_batch(ann, polled, 1), "delta@2 +lost; through 2");
    ASSERT_NEXT(lease_stream(ann, streamed, 1), "delta@2 +lost");

    server_roll_back(server, copy);
    ASSERT_BATCH(lease_batch(ann, polled, 2), "400 query.resume_invalid");
    add(server, "new");
    server_crash(server); /* Another start must not hide the rollback. */
    server_restart(server, NULL);
    ASSERT_BATCH(lease_batch(ann, polled, 2), GONE);
    ASSERT_OUTCOME(lease_stream(ann, streamed, 2), GONE);
    ASSERT_BATCH(lease_batch(ann, idle, 1), "delta@2 +new; through 2");
}

Test(rollback, a_lease_goes_on_through_any_number_of_crashes)
{
    struct server *server = server_with_values(NULL);
    struct visitor ann = visitor_named(server, "ann", NULL);
    const char *lease = lease_new(ann, "values", NULL);
    for (int cursor = 1; cursor <= 3; cursor++) {
        server_crash(server);
        server_restart(server, NULL);
        add(server, scratch_printf("v%d", cursor));
        ASSERT_BATCH(lease_batch(ann, lease, cursor),
                     scratch_printf("delta@%d +v%d; through %d", cursor + 1, cursor, cursor + 1));
    }
}

static int64_t next_progress(struct reply *stream)
{
    json_t *event;
    do
        event = parse(next_data(stream));
    while (!is_kind(event, "progress"));
    return number_at(event, "position");
}

Test(rollback, a_gateway_that_stays_up_follows_the_server_back)
{
    struct server *server = server_with_values(NULL);
    struct visitor ann = visitor_named(server, "ann", NULL);
    ann.gateway = remote_gateway_start(server, NULL);
    const char *lease = lease_new(ann, "values", NULL);
    struct reply *leased = lease_stream(ann, lease, 1);

    /* A stream that outlasts a restart gives out cursors of the new epoch, and they must serve. */
    server_crash(server);
    server_restart(server, NULL);
    add(server, "kept");
    ASSERT_NEXT(leased, "delta@2 +kept");
    ASSERT_BATCH(lease_batch(ann, lease, 2), "through 2");

    const char *copy = server_snapshot(server);
    add(server, "lost");
    ASSERT_NEXT(leased, "delta@3 +lost");
    struct reply *watched = visit(ann, "POST /v1/watch", "[{'name': 'values'}]");
    ASSERT_NEXT(watched, "initial@3 kept lost");
    cr_assert_eq(next_progress(watched), 3);
    server_roll_back(server, copy);
    ASSERT_NEXT(leased, "closed:lease_expired");
    ASSERT_NEXT(watched, "rehydrate@2 kept");
    cr_assert_eq(next_progress(watched), 2);
}
