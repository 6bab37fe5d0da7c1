/* Withheld facts over HTTP. */
#include "tests/broker/gateway/visitor.h"

TestSuite(withheld, .timeout = 60);

Test(withheld, a_lease_passes_no_position_of_a_staged_change_until_it_is_rehydrated)
{
    struct server *server = server_with_values(NULL);
    freshet_client *writer = connect_to(server);
    struct visitor ann = visitor_named(server, "ann", NULL);
    const char *lease = lease_new(ann, "values", NULL);
    struct reply *stream = lease_stream(ann, lease, -1);
    commit(writer, "['withhold', ':a', 'set_aside'], ['set', 'e', ':a', 'half']");
    commit(writer, "['set', 'other', ':b', 1]");
    ASSERT_NEXT(stream, "unavailable");
    ASSERT_BATCH(lease_batch(ann, lease, 1), "unavailable; through 1");
    ASSERT_OUTCOME(visit(ann, "POST /v1/queries/values/subscriptions", NULL), "503 unavailable");
    commit(writer, "['set', 'e', ':a', 'whole'], ['release', ':a']");
    ASSERT_NEXT(stream, "rehydrate@4 whole");
    ASSERT_BATCH(lease_batch(ann, lease, 1), "rehydrate@4 whole; through 4");
    ASSERT_BATCH(lease_batch(ann, lease, 4), "through 4");
}
