#include <jwt.h>

#include "proto/frame.h"
#include "proto/limits.h"
#include "tests/broker/router/rig.h"
#include "tests/support/random.h"
#include "tests/support/scratch.h"

TestSuite(connection, .timeout = 20, .init = rig_start_plain, .fini = rig_stop);

static const char *sign(const char *claims, jwt_alg_t algorithm, struct slice key)
{
    jwt_t *jwt;
    cr_assert(!jwt_new(&jwt) && !jwt_add_grants_json(jwt, claims) &&
              !jwt_set_alg(jwt, algorithm, key.data, (int)key.size));
    char *token = scratch_keep(jwt_encode_str(jwt), free);
    jwt_free(jwt);
    return token;
}

static const char *dismissed_for_protocol(const char *name)
{
    return scratch_printf("%s: dismissed %s\n", name, error_name(ERROR_PROTOCOL));
}

#define WHO "\"tenant\":\"acme\",\"sub\":\"ann\""
#define VALID "{" WHO ",\"rights\":[\"query\"],\"exp\":2000000}"

Test(connection, only_a_token_signed_with_our_key_and_algorithm_gets_in)
{
    struct client *ann = rig_client((struct client){.name = "ann"});
    const char *bad[] = {"",
                         "nonsense",
                         "a.b.c",
                         sign(VALID, JWT_ALG_NONE, (struct slice){0}),
                         sign(VALID, JWT_ALG_HS512, rig_secret()),
                         sign(VALID, JWT_ALG_HS256, slice_of_text("another key"))};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        client_hello(ann, bad[i]);
        EXPECT("ann: dismissed unauthenticated\n");
    }
    client_hello(ann, sign(VALID, JWT_ALG_HS256, rig_secret()));
    EXPECT("ann: welcome @0\n");
}

Test(connection, a_token_needs_every_claim_and_must_be_in_date)
{
    static const char *const bad[] = {
        "{\"sub\":\"ann\",\"rights\":[],\"exp\":2000000}",
        "{\"tenant\":\"acme\",\"rights\":[],\"exp\":2000000}",
        "{" WHO ",\"exp\":2000000}",
        "{" WHO ",\"rights\":[]}",
        "{" WHO ",\"rights\":\"query\",\"exp\":2000000}",
        "{" WHO ",\"rights\":[\"root\"],\"exp\":2000000}",
        "{" WHO ",\"rights\":[],\"exp\":\"2000000\"}",
        "{" WHO ",\"rights\":[],\"exp\":1000000}",
        "{" WHO ",\"rights\":[],\"exp\":2000000,\"nbf\":1000061}",
        "{" WHO ",\"rights\":[],\"exp\":2000000,\"database\":\"\"}",
    };
    struct client *ann = rig_client((struct client){.name = "ann"});
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        client_hello(ann, sign(bad[i], JWT_ALG_HS256, rig_secret()));
        EXPECT("ann: dismissed unauthenticated\n");
    }
}

Test(connection, each_request_needs_its_right)
{
    struct client *ann = CONNECT("ann", .rights = "[\"query\"]");
    client_query(ann, 1, 5);
    client_commit(ann, 2, 10, true);
    client_command(ann, "{\"command\":\"databases\"}");
    EXPECT("ann: ended 1 forbidden\nann: refused 1..2 forbidden\nann: ended 9 forbidden\n");
    struct client *bob = CONNECT("bob", .rights = "[\"named\",\"commit\",\"operator\"]");
    client_query(bob, 1, 0);
    WATCH(bob, 2, PLENTY);
    EXPECT("bob: ended 1 forbidden\nbob: ended 2 forbidden\n");
}

Test(connection, nothing_is_delivered_once_the_token_has_expired)
{
    ESTABLISH(CONNECT("ann", .ttl_ms = 300), 1, PLENTY);
    rig_wait(299);
    UPDATE(1, 1);
    rig_wait(1);
    UPDATE(1, 2);
    EXPECT("ann: update 1 @1\nann: ended 1 token_expired\nann: dismissed unauthenticated\n"
           "w0: close v1\n");
}

Test(connection, a_stranger_is_told_to_connect_again)
{
    client_commit(rig_client((struct client){.name = "ann"}), 1, 10, false);
    EXPECT("ann: dismissed unavailable\n");
}

Test(connection, a_newer_one_takes_over_the_session_only_in_its_own_database)
{
    CONNECT("ann", .session = "same");
    CONNECT("eve", "other", .session = "same");
    EXPECT("");
    CONNECT("ann2", .session = "same");
    EXPECT("ann: dismissed unavailable\n");
}

Test(connection, a_ping_finds_that_a_client_has_vanished)
{
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, PLENTY);
    ann->link = DELIVERY_GONE;
    rig_wait(PING_INTERVAL_MS);
    EXPECT("w0: close v1\n");
}

Test(connection, breaking_the_protocol_ends_only_that_connection)
{
    struct client *ann = CONNECT("ann");
    client_send_bytes(ann, slice_of("\x09\0\0\0short", 9));
    EXPECT(dismissed_for_protocol("ann"));
    struct client *bob = CONNECT("bob");
    client_send_bytes(bob, slice_of("\x02\0\0\0\x22\0", 6)); /* A Subscribe with no request. */
    EXPECT(dismissed_for_protocol("bob"));
    struct client *cat = CONNECT("cat");
    ESTABLISH(cat, 1, PLENTY);
    client_query(cat, 1, 0);
    EXPECT(scratch_printf("%sw0: close v1\n", dismissed_for_protocol("cat")));
}

Test(connection, random_frames_disturb_no_one_else)
{
    ESTABLISH(CONNECT("ann"), 1, PLENTY);
    struct random random = {.seed = 1};
    for (int i = 0; i < 300; i++) {
        uint8_t frame[16] = {sizeof frame - 4, 0, 0, 0, (uint8_t)((i % 9 + 1) << 3 | 2), 10};
        for (size_t at = 6; at < sizeof frame; at++)
            frame[at] = (uint8_t)(at % 2 ? random_below(&random, 3) : random_below(&random, 56));
        client_send_bytes(CONNECT(scratch_printf("c%d", i)), slice_of(frame, sizeof frame));
    }
    SKIP_TRACE();
    UPDATE(1, 1);
    EXPECT("ann: update 1 @1\n");
}

Test(connection, subscriptions_have_ceilings_by_connection_and_by_tenant)
{
    rig.settings.connection_subscription_ceiling = 2;
    rig.settings.tenant_live_subscription_ceiling = 3;
    struct client *ann = CONNECT("ann");
    struct client *bob = CONNECT("bob");
    for (uint32_t stream = 1; stream <= 3; stream++)
        WATCH(ann, stream, PLENTY);
    WATCH(bob, 1, PLENTY);
    WATCH(bob, 2, PLENTY);
    EXPECT("w0: open v1\n"
           "ann: ended 3 tenant_backpressure (connection-subscription-ceiling 2, 1000 ms)\n"
           "bob: ended 2 tenant_backpressure (tenant-live-subscription-ceiling 3, 1000 ms)\n");
    client_unsubscribe(ann, 1);
    WATCH(bob, 2, PLENTY);
    WATCH(CONNECT("cat", "other"), 1, PLENTY);
    EXPECT("ann: ended 1 unsubscribed\nw0: open v2\n");
}

Test(connection, a_tenants_large_requests_share_a_bound)
{
    struct client *ann = CONNECT("ann");
    char *query = scratch_printf("%*s", REQUEST_BYTES_MAX, "");
    uint32_t stream = 0;
    for (const char *trace = ""; !strstr(trace, "unavailable"); trace = rig_take_trace()) {
        cr_assert_leq(stream, 64);
        query[0] = (char)('0' + ++stream);
        WATCH(ann, stream, PLENTY, query);
    }
    WATCH(ann, 100, PLENTY);
    WATCH(CONNECT("bob", "other"), 1, PLENTY, query);
    client_unsubscribe(ann, 1);
    WATCH(ann, stream, PLENTY, query);
    EXPECT("w0: open v65\nw0: open v66\nw0: close v1\nw0: open v67\nann: ended 1 unsubscribed\n");
}
