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

Test(gateway_memory, a_result_that_would_swell_as_json_is_refused_and_the_stream_goes_on)
{
    static const char *const texts = "{'find': ['?t'], 'where': [['_', ':text', '?t']]}";
    struct server *server = server_with_values(NULL);
    struct visitor visitor = visitor_admin(server);
    visitor.gateway = remote_gateway_start(server, WORDS("--memory-budget", "8MiB"));
    freshet_client *writer = connect_to(server);
    commit(writer, "['set', 'f', ':text', '%s']", repeated("\\u0002", 500000));
    ASSERT_OUTCOME(visit(visitor, "POST /v1/query", texts), "429 tenant_backpressure");

    struct reply *stream = visit(visitor, "POST /v1/watch",
                                 scratch_printf("[{'name': 'values'}, {'query': %s}]", texts));
    const char *both = scratch_printf("%s; %s", next_told(stream), next_told(stream));
    ASSERT_CONTAINS(both, "tenant_backpressure");
    ASSERT_CONTAINS(both, "initial@2");
    commit(writer, "['set', 'f', ':text', 'short'], ['set', 'e', ':a', 1]");
    ASSERT_NEXT(stream, "delta@3 +1");
}
