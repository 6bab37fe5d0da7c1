/* The judge is itself held to answers that can be worked out on paper. */
#include <criterion/criterion.h>

#include "tests/naive/naive.h"
#include "tests/naive/random/maker.h"
#include "tests/naive/values.h"
#include "tests/support/scratch.h"

TestSuite(naive, .timeout = 60);

/* In this JSON, ' stands for ". */
static json_t *json(const char *text)
{
    return scratch_json(json_of_quoted(text));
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

Test(naive, subqueries_nests_and_hidden_order_compose)
{
    json_t *facts = json("[['a', 'n', 2, null, null], ['b', 'n', 1, null, null],"
                         "['b', 'n', 3, null, null], ['a', 'to', 'b', null, null]]");
    json_t *request =
        json("{'query': {'where': [['?e', 'n', '?n'], ['query', {'in': ['?e'], 'find': ['?sum'],"
             "   'where': [['?e', 'n', '?n']], 'aggregate': [['sum', '?n', '?sum']]}]],"
             " 'find': ['?sum', {'as': '?to', 'query': {'in': ['?e'], 'find': ['?t'],"
             "   'where': [['?e', 'to', '?t']]}}], 'orderBy': [{'variable': '?n'}]}}");
    assert_json(naive_evaluate(facts, request, 0),
                "{'rows': [{'sum': 4, 'to': []}, {'sum': 2, 'to': [{'t': 'b'}]},"
                " {'sum': 4, 'to': []}]}");
}

Test(naive, a_rule_takes_arguments_from_its_caller_and_the_clock)
{
    json_t *request =
        json("{'query': {'find': ['?m'], 'where': [['down', '?t', '?m'], ['now', '?t']], 'rules': ["
             "{'name': 'down', 'args': ['?n', '?m'], 'body': [['bind', '?m', '?n']]},"
             "{'name': 'down', 'args': ['?n', '?m'], 'body': [['down', '?k', '?m'],"
             " ['bind', '?k', ['-', '?n', 1000]], ['>', '?n', 0]]}]}}");
    assert_json(naive_evaluate(json("[]"), request, 2999),
                "{'rows': [{'m': 0}, {'m': 1000}, {'m': 2000}]}");
}

Test(naive, an_edit_must_fit_its_rows_and_patch_only_what_changes)
{
    json_t *rows = json("[{'k': 1, 'v': 1}, {'k': 2, 'v': 2}, {'k': 3, 'v': 3}]");
    json_t *edit = json("{'adds': [{'k': 4, 'v': 4}], 'removes': [{'k': 2}],"
                        " 'places': {'adds': [2], 'removes': [1]},"
                        " 'patches': [{'key': {'k': 3}, 'from': 2, 'to': 0, 'set': {'v': 0}}]}");
    assert_json(naive_apply_edit(rows, edit),
                "[{'k': 3, 'v': 0}, {'k': 1, 'v': 1}, {'k': 4, 'v': 4}]");
    cr_assert_null(naive_apply_edit(json("[{'k': 2}, {'k': 1}, {'k': 3, 'v': 3}]"), edit));
    cr_assert_null(naive_apply_edit(json("[{'k': 1}, {'k': 2}, {'k': 3, 'v': 0}]"), edit));
}

Test(naive, the_generator_reaches_the_whole_language)
{
    static const char *const words[] = {"not",
                                        "or",
                                        "and",
                                        "optional",
                                        "bind",
                                        "in",
                                        "not-ilike",
                                        "left",
                                        "valid",
                                        "all",
                                        "fixed",
                                        "per",
                                        "having",
                                        "avg",
                                        "inner",
                                        "window",
                                        "is-null",
                                        "offset",
                                        "column",
                                        "rule0",
                                        "rule0-mutual",
                                        "value",
                                        "_",
                                        "coalesce",
                                        "args",
                                        "includeCount",
                                        "as",
                                        "one",
                                        "key",
                                        "test",
                                        "search",
                                        "now",
                                        "day",
                                        "given-rule0",
                                        "date-trunc",
                                        "json-get",
                                        "regexp-replace",
                                        "count-all",
                                        "percentile",
                                        "collect"};
    struct world world;
    world_open(&world, 1);
    world.forms = ~0U;
    world_add_instant(&world, 0);
    json_t *requests = scratch_json(json_array());
    for (int i = 0; i < 500; i++)
        json_array_append_new(requests, world_requests(&world));
    world_close(&world);
    const char *text = scratch_keep(json_dumps(requests, JSON_COMPACT), free);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        cr_expect_not_null(strstr(text, scratch_printf("\"%s\"", words[i])), "no %s", words[i]);
}
