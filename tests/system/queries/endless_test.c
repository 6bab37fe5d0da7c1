/* A recursion that would never end. */
#include "tests/support/story.h"

TestSuite(endless, .timeout = 120);

#define COUNT_UP(condition)                                         \
    "{'find': ['?n'], 'where': [['up', '?n']], 'rules': ["          \
    " {'name': 'up', 'args': ['?n'], 'body': [['bind', '?n', 0]]}," \
    " {'name': 'up', 'args': ['?n'],"                               \
    "  'body': [['up', '?m'], ['bind', '?n', ['+', '?m', 1]]" condition "]}]}"

Test(endless, the_refusal_names_the_recursion)
{
    freshet_client *client = connect_to(server_start(WORDS("--query-steps", "10000")));
    json_t *reply = ask(client, COUNT_UP(""));
    ASSERT_ROWS(reply, "query.too_expensive");
    ASSERT_CONTAINS(text_at(json_object_get(reply, "error"), "message"),
                    "a recursive rule computes new values");
    ASSERT_ROWS(ask(client, COUNT_UP(", ['<', '?n', 3]")), "0 1 2");
}
