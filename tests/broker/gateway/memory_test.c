/* A gateway of its own process keeps within its own memory budget. */
#include "tests/broker/gateway/visitor.h"

TestSuite(gateway_memory, .timeout = 120);

static struct visitor visitor_of_small_gateway(void)
{
    struct server *server = server_with_values(NULL);
    struct visitor visitor = visitor_admin(server);
    visitor.gateway = remote_gateway_start(server, WORDS("--memory-budget", "8MiB"));
    return visitor;
}

Test(gateway_memory, equal_requests_are_one_to_the_router_but_each_counts_here)
{
    struct visitor visitor = visitor_of_small_gateway();
    const char *body = scratch_printf(
        "[{'query': {'find': ['?e'], 'where': [['?e', ':a', '%s']]}}]", repeated("x", 500000));
    struct reply *first = visit(visitor, "POST /v1/watch", body), *last = first;
    ASSERT_NEXT(first, "initial@1");
    for (int i = 0; i < 16 && last->status == 200; i++)
        last = visit(visitor, "POST /v1/watch", body);
    ASSERT_OUTCOME(last, "429 tenant_backpressure");
    ASSERT_CONTAINS(last->body, "\"ceiling\":\"memory-budget\"");
    reply_hang_up(first);
    while (visit(visitor, "POST /v1/watch", body)->status != 200)
        continue;
}

Test(gateway_memory, a_request_that_would_swell_when_parsed_is_refused_first)
{
    struct visitor visitor = visitor_of_small_gateway();
    const char *body = scratch_printf("[%s{}]", repeated("{},", 100000));
    ASSERT_OUTCOME(visit(visitor, "POST /v1/watch", body), "429 tenant_backpressure");
    ASSERT_OUTCOME(visit(visitor, "POST /v1/query", body), "429 tenant_backpressure");
    ASSERT_OUTCOME(visit(visitor, "POST /v1/query", VALUES), "200");
}
