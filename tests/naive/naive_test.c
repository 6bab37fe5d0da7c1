/* The judge is itself held to answers that can be worked out on paper. */
#include <criterion/criterion.h>

#include "tests/naive/naive.h"
#include "tests/naive/random/world.h"
#include "tests/naive/values.h"
#include "tests/support/scratch.h"

TestSuite(naive, .timeout = 60);

/* In this JSON, ' stands for ". */
static json_t *json(const char *text)
{
    char *copy = scratch_printf("%s", text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return scratch_json(json_loads(copy, JSON_DECODE_ANY, NULL));
}

static void assert_json(json_t *actual, const char *wanted)
{
    cr_assert(json_equal(scratch_json(actual), json(wanted)), "wanted %s, got %s", wanted,
              json_dumps(actual, JSON_ENCODE_ANY));
}

Test(naive, intervals_merge_split_and_guard_their_fact)
{
    json_t *facts = naive_commit(json("[]"),
                                 json("[['assert', 'e', 'a', 1.0, {'validTo': 5}],"
                                      "['assert', 'e', 'a', 1, {'validFrom': 5, 'validTo': 9}],"
                                      "['retract', 'e', {'validFrom': 'now', 'validTo': 3}]]"),
                                 2);
    assert_json(facts, "[['e', 'a', 1, null, 2], ['e', 'a', 1, 3, 9]]");
    cr_assert_eq(naive_next_boundary(facts, 3), 9);
    cr_assert_null(naive_commit(facts, json("[['set', 'e', 'a', 2]]"), 0));
    cr_assert_null(naive_commit(facts, json("[['expect', 'e', 'a', 1]]"), 2));
}

Test(naive, sums_are_exact_until_the_end)
{
    assert_json(naive_sum(json("[1e308, 0.1, 1e308, -1e308, -1e308]")), "0.1");
    assert_json(naive_sum(json("[9223372036854775807, 1, -2]")), "9223372036854775806");
    assert_json(naive_sum(json("[-0.5, -0.5]")), "-1");
    assert_json(naive_sum(json("[0.1, 0.2]")), "0.3");
    assert_json(naive_sum(json("[1e308, 1e308]")), "{'$decimal': '2e308'}");
    assert_json(naive_sum(json("[{'$decimal': '9e9999'}, {'$decimal': '1e9999'}]")), "null");
    assert_json(naive_sum(json("[9007199254740993, {'$decimal': '1e-2000'}]")), "9007199254740993");
}

Test(naive, a_negated_rule_is_complete_before_it_is_used)
{
    json_t *facts = json("[['a', 'to', 'b', null, null], ['b', 'to', 'c', null, null],"
                         "['c', 'to', 'b', null, null]]");
    json_t *request =
        json("{'query': {'find': ['?n'], 'where': [['free', '?n', '_']], 'rules': ["
             "{'name': 'free', 'body': [['not', ['path', '?x', '?x']], ['?x', 'to', '?y']]},"
             "{'name': 'path', 'body': [['path', '?x', '?z'], ['path', '?z', '?y']]},"
             "{'name': 'path', 'body': [['?x', 'to', '?y']]}]}}");
    assert_json(naive_evaluate(facts, request, 0), "{'rows': [{'n': 'a'}]}");
}

Test(naive, the_generator_reaches_the_whole_language)
{
    static const char *const words[] = {
        "not",   "or",     "and",      "optional", "bind",        "in",     "not-ilike",
        "left",  "valid",  "all",      "fixed",    "per",         "having", "avg",
        "inner", "window", "is-null",  "offset",   "column",      "rule0",  "rule0-mutual",
        "value", "_",      "coalesce", "args",     "includeCount"};
    struct world world;
    world_open(&world, 1);
    world_add_instant(&world, 0);
    json_t *requests = scratch_json(json_array());
    for (int i = 0; i < 500; i++)
        json_array_append_new(requests, world_requests(&world));
    world_close(&world);
    const char *text = scratch_keep(json_dumps(requests, JSON_COMPACT), free);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        cr_expect_not_null(strstr(text, scratch_printf("\"%s\"", words[i])), "no %s", words[i]);
}
