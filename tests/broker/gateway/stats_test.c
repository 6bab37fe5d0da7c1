#include <poll.h>

#include "tests/broker/gateway/visitor.h"

TestSuite(stats, .timeout = 30);

#define HELD_STREAMS "{tenant=\"default\",ceiling=\"tenant-held-stream-ceiling\"}"

Test(stats, operators_get_both_forms_with_what_the_gateway_holds_and_refuses)
{
    struct server *server = server_with_values(WORDS("--tenant-held-stream-ceiling", "1"));
    struct visitor root = visitor_admin(server);
    struct visitor ann = visitor_named(server, "ann", NULL);
    ASSERT_OUTCOME(visit(ann, "GET /metrics", NULL), "403 forbidden");
    ASSERT_OUTCOME(visit(ann, "GET /v1/stats", NULL), "403 forbidden");

    const char *lease = lease_new(ann, "values", NULL);
    ASSERT_OUTCOME(lease_stream(ann, lease, -1), "200");
    ASSERT_OUTCOME(lease_stream(ann, lease, -1), "429 tenant_backpressure");
    struct reply *scrape;
    while (!strstr((scrape = visit(root, "GET /metrics", NULL))->body,
                   "freshet_ceiling_refusals_total" HELD_STREAMS " 1\n"))
        poll(NULL, 0, 100);
    ASSERT_CONTAINS(scrape->head, "text/plain; version=0.0.4");
    ASSERT_CONTAINS(scrape->body, "freshet_ceiling_used" HELD_STREAMS " 1\n");
    ASSERT_CONTAINS(dump(visit(root, "GET /v1/stats", NULL)->json), "\"worker\":\"local-0\"");
    ASSERT_CONTAINS(
        scrape->body,
        "freshet_ceiling_used{tenant=\"default\",ceiling=\"tenant-lease-ceiling\"} 1\n");
}
