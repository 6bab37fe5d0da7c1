#include "tests/broker/gateway/visitor.h"

TestSuite(numbers, .timeout = 60);

/* The second is how jansson writes the first. */
#define BINDINGS "'bindings': {'a': 0.1, 'b': 0.10000000000000001}"

Test(numbers, every_route_keeps_the_digits_that_it_is_given)
{
    struct visitor admin = visitor_admin(server_start(NULL));
    ASSERT_OUTCOME(
        visit(admin, "PUT /v1/queries/q",
              "{'query': {'in': ['?a', '?b'], 'find': ['?v'], 'where': [['e', ':a', '?x'],"
              " ['bind', '?v', ['+', ['-', '?b', '?a'], ['*', '?x', 0.1]]]]}}"),
        "200");
    ASSERT_OUTCOME(visit(admin, "POST /v1/commits", "{'ops': [['set', 'e', ':a', 1e20]]}"), "200");
    ASSERT_CONTAINS(visit(admin, "POST /v1/query", "{'name': 'q', " BINDINGS "}")->body,
                    "10000000000000000000.00000000000000001}");
    const char *lease = lease_new(admin, "q", "{" BINDINGS "}");
    ASSERT_OUTCOME(visit(admin, "POST /v1/commits", "{'ops': [['set', 'e', ':a', 10]]}"), "200");
    ASSERT_BATCH(lease_batch(admin, lease, 2),
                 "delta@3 +1.00000000000000001 -10000000000000000000.00000000000000001; through 3");
}
