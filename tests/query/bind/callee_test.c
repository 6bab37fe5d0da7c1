/* Subqueries, nests and rules as queries of their own: their forms, keys, policies and types. */
#include "base/value/value.h"
#include "query/ir/arguments.h"
#include "query/schema/typing.h"
#include "tests/query/bind/bound.h"

TestSuite(callee, .timeout = 60);

#define COUNT_COMMENTS                                                                        \
    "['query', {'in': ['?t'], 'find': ['?n'], 'where': [['?c', ':c/on', '?t']], 'aggregate':" \
    "[['count', '?c', '?n']]}]"
#define COUNTS "{'find': ['?t', '?n'], 'where': [['?t', ':t/due', '?due'], " COUNT_COMMENTS "]}"
#define COMMENTS \
    "{'as': '?cs', 'query': {'in': ['?t'], 'find': ['?c'], 'where': [['?c', ':c/on', '?t']]}}"
#define AUTHORS_ONLY "[{'attributes': [':c/*'], 'where': [['?entity', ':c/by', '?auth.sub']]}]"
#define ODD_AND_EVEN                                                                           \
    "'rules': [{'name': 'odd', 'body': [['or', [['?x', ':c/on', '?y'], ['and', ['?x', ':to', " \
    "'?z'],"                                                                                   \
    "['even', '?z', '?y']]]]]}, {'name': 'even', 'body': [['?x', ':to', '?z'], ['odd', '?z', " \
    "'?y']]}]"

static bool share(const struct query *a, const struct query *b)
{
    return slice_equal(a->callees[0]->key, b->callees[0]->key);
}

Test(callee, a_subquery_that_only_joins_is_written_out)
{
    const struct query *query =
        bound("{'find': ['?c'], 'where': [['?t', ':a', '?own'], ['query', {'in': ['?t'],"
              "'find': ['?c'], 'where': [['?c', ':on', '?t'], ['?c', ':b', '?own']]}]]}");
    cr_expect_eq(query->callee_count, 0);
    cr_expect_str_eq(where_of(query), "[?t ':a' ?own][or [?c ':on' ?t] [?c ':b' ?own']]");
}

Test(callee, other_queries_share_a_subquery_only_if_they_see_the_same_facts)
{
    const struct query *open = bound(COUNTS);
    cr_expect(share(
        open, bound("{'in': ['?x'], 'find': ['?n'], 'where': [['?x', ':has', '?t'], " COUNT_COMMENTS
                    "]}")));
    cr_expect(!share(
        open,
        bound("{'find': ['?n'], 'validTime': 'all', 'where': [['_', ':has', '?t'], " COUNT_COMMENTS
              "]}")));
    set_policies("[{'attributes': [':t/*'], 'where': [['?entity', ':t/by', '?auth.org']]}]");
    cr_expect(share(open, bound(COUNTS)));
    set_policies(AUTHORS_ONLY);
    const struct query *policed = bound(COUNTS);
    cr_expect(!share(open, policed));
    cr_expect(!slice_equal(open->key, policed->key));
    cr_expect_str_eq(where_of(policed->callees[0]),
                     "[?c ':c/on' ?t][or [policy ?c ':c/by' ?auth.sub]]");
    cr_expect_str_eq(where_of(policed), "[?t ':t/due' ?due][query 'subquery 1'(?t ?auth.sub) ?n]");
    cr_expect(policed->has_policy);
    cr_expect_eq(policed->reads.count, 3);
    cr_expect_eq(policed->own_reads.count, 2);
}

Test(callee, policies_reach_nests_and_every_rule_of_a_circle)
{
    set_policies(AUTHORS_ONLY);
    const struct query *query =
        bound("{'find': ['?t', " COMMENTS "], 'where': [['even', '?t', '_']], " ODD_AND_EVEN "}");
    cr_assert_eq(query->callee_count, 3);
    for (size_t i = 0; i < 3; i++) {
        const struct query *callee = query->callees[i];
        cr_expect(strstr(names_of(callee, callee->parameters), "?auth.sub"));
        cr_expect_eq(strstr(where_of(callee), ":c/on") != NULL,
                     strstr(where_of(callee), "[policy") != NULL);
        cr_expect_eq(callee->is_recursive, callee->output == OUTPUT_ROWS);
        cr_expect_eq(callee->depth, callee->is_recursive);
    }
    cr_expect_eq(query->depth, 2);
    set_policies("[{'attributes': [':c/on'], 'sensitive': true}]");
    expect_refusal("{'find': ['?t', " COMMENTS "], 'where': [['?t', ':a', 1]]}", "is sensitive");
    cr_expect_eq(refusal.code, ERROR_FORBIDDEN);
}

Test(callee, a_key_covers_all_that_is_reached)
{
    const char *query = "{'find': ['?t'], 'where': [['even', '?t', '_']], " ODD_AND_EVEN "}";
    const struct query *open = bound(query);
    set_policies("[{'attributes': [':c/on'], 'where': [['?entity', ':c/open', true]]}]");
    const struct query *policed = bound(query);
    cr_assert_str_eq(where_of(open->callees[1]), where_of(policed->callees[1]));
    cr_expect(!slice_equal(open->callees[1]->key, policed->callees[1]->key));
}

Test(callee, nests_are_made_only_for_the_page)
{
    const struct query *query =
        bound("{'find': [" COMMENTS ", '?t'], 'where': [['?t', ':t/due', '?due']], 'key': ['?t'],"
              "'orderBy': [{'variable': '?due'}], 'limit': 50}");
    cr_expect_str_eq(where_of(query), "[query 'subquery 1'() ?t ?due][query '?cs'(?t) ?cs]");
    cr_expect_eq(query->callees[0]->cuts[0].limit, 50);
    cr_expect_eq(query->cuts[0].limit, NO_LIMIT);
    cr_expect_eq(query->hidden_count, 1);
    cr_expect_str_eq(names_of(query, query->key_columns), "?t ");
    cr_expect(query->order.count == 2 && query->order.keys[1].column == 1, "ties go by ?t");
}

Test(callee, a_constant_does_not_group)
{
    const struct query *query = bound("{'find': ['all', '?n'], 'where': [['?t', ':a', '_']],"
                                      "'aggregate': [['count', '?t', '?n']]}");
    cr_expect_str_eq(where_of(query), "[query 'subquery 1'() ?n][bind ?all 'all']");
    cr_expect_eq(query->callees[0]->grouping.count, 0);
}

Test(callee, a_window_cannot_name_a_hidden_column)
{
#define WINDOW(keys)                                                                          \
    "{'inner': {'find': ['?t'], 'where': [['?t', ':pay', '?pay']], 'orderBy': [{'variable': " \
    "'?pay'}]}, " keys "}"
    cr_expect_eq(bound(WINDOW("'limit': 1"))->hidden_count, 1);
    expect_refusal(WINDOW("'orderBy': [{'variable': '?pay'}]"), "?pay is not in \"find\"");
    expect_refusal(WINDOW("'filters': [{'column': '?pay', 'op': '<', 'value': 1}]"), "?pay is not");
    expect_refusal(WINDOW("'filters': [{'column': '?t', 'op': '<', 'value': '?pay'}]"),
                   "?pay is not");
}

Test(callee, a_nest_can_only_be_shown)
{
#define FROM_SUBQUERY(clause)                                         \
    "{'find': ['?cs'], 'where': [['query', {'find': ['?t', " COMMENTS \
    "], 'where': [['?t', ':a', 1]]}]" clause "]}"
    const struct query *query = bound(FROM_SUBQUERY(""));
    cr_expect_eq(query->slots[query->find.items[0]].nest->output, OUTPUT_NEST);
    expect_refusal(FROM_SUBQUERY(", ['bind', '?x', '?cs']"), "?cs holds a nested result");
    expect_refusal("{'find': [" COMMENTS
                   "], 'where': [['?t', ':a', 1]], 'orderBy': [{'variable': '?cs'}]}",
                   "orderBy[0]: ?cs holds a nested result");
}

Test(callee, the_clock_is_read_inside_and_not_passed)
{
    const struct query *query = bound(
        "{'find': ['?n'], 'where': [['now', '?now', 'hour'], ['bind', '?soon', ['+', '?now', 5]],"
        "['query', {'in': ['?soon'], 'find': ['?n'], 'where': [['?t', ':due', '?due'],"
        "['<', '?due', '?soon']], 'aggregate': [['count', '?t', '?n']]}]]}");
    cr_expect_eq(query->callees[0]->parameter_list.count, 0);
    cr_expect_eq(query->callees[0]->clock_unit_ms, 3600000);
    cr_expect_eq(query->clock_unit_ms, 3600000);
}

Test(callee, a_difference_with_the_clock_becomes_a_comparison_with_it)
{
    static const char *const cases[][2] = {
        {"['<', ['-', '?at', '?now'], 5]", "[bind ?_ [+ ?now 5]][< ?at ?_]"},
        {"['>=', 5, ['-', '?at', '?now']]", "[bind ?_ [+ ?now 5]][>= ?_ ?at]"},
        {"['<', ['-', '?now', '?at'], 5]", "[bind ?_ [- ?now 5]][< ?_ ?at]"},
        {"['<', ['-', '?at', '?now'], '?t']", "[bind ?_ [- ?at ?now]][< ?_ ?t]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *where = where_of(bound(
            scratch_printf("{'find': ['?t'], 'where': [['?t', ':at', '?at'], ['now', '?now'], %s]}",
                           cases[i][0])));
        cr_expect_str_eq(strstr(where, "[bind"), cases[i][1]);
    }
}

static const char *nested(size_t depth)
{
    return scratch_printf("{'find': ['?t'], 'limit': 1, 'where': [%s]}",
                          depth ? scratch_printf("['query', %s]", nested(depth - 1))
                                : "['?t', ':a', 1]");
}

Test(callee, depth_and_number_have_limits)
{
    cr_expect_eq(bound(nested(16))->depth, 16);
    cr_assert_null(try_bind(nested(17)));
    cr_expect(strstr(refusal.message, "more than 16 deep"), "%s", refusal.message);
    const char *clauses = "['?t', ':a', 1]";
    for (int i = 0; i < 33; i++)
        clauses = scratch_printf("%s, ['query', %s]", clauses, nested(15));
    expect_refusal(scratch_printf("{'find': ['?t'], 'where': [%s]}", clauses),
                   "more than 512 subqueries");
}

/* ---- Under a schema */

static void destroy_schema(void *schema)
{
    schema_destroy(&(struct schema *){schema});
}

static void declare_tickets(void)
{
    caller.schema = scratch_keep(schema_new(), destroy_schema);
    schema_add(
        caller.schema, slice_of_text("t"), LAYER_DECLARED,
        slice_of_text(double_quoted("{'closed': true, 'attributes': [{'name': ':t/due', 'type': "
                                    "'instant'}, {'name': ':t/n', 'type': 'number'}]}")));
    schema_finish(caller.schema);
}

#define FIRST_DUE(inputs, clause)                                                   \
    "['query', {'in': [" inputs "], 'find': ['?due'], 'limit': 1, 'where': [['_', " \
    "':t/due', '?due']" clause "]}]"
#define DUE(clauses) "{'in': ['?since'], 'find': ['?due'], 'where': [" clauses "]}"

Test(callee, types_flow_into_and_out_of_subqueries, .init = declare_tickets)
{
    static const char *const converted[] = {
        DUE(FIRST_DUE("", ", ['>', '?due', '1970-01-02']")),
        DUE(FIRST_DUE("", "") ", ['>', '?due', '1970-01-02']"),
        "{'find': ['?n', '?m'], 'where': [['_', ':t/due', '?due']], 'having': [['>', '?m', "
        "'1970-01-02']],"
        "'aggregate': [['count-all', '?n'], ['median', '?due', '?m']]}",
        DUE("['bind', '?day', '1970-01-02'], " FIRST_DUE("'?day'", ", ['>', '?due', '?day']")),
        DUE("['in', '?day', ['1970-01-02']], ['_', ':t/due', '?due'], ['>', '?due', '?day']"),
        DUE("['_', ':t/due', '?at'], " FIRST_DUE("'?at'", ", ['>', '?at', '1970-01-02']")),
    };
    for (size_t i = 0; i < COUNT_OF(converted); i++) {
        const struct query *query = bound(converted[i]);
        const char *text = scratch_printf("%s %s", where_of(query),
                                          where_of(query_numbered(query, query->callee_count)));
        cr_expect(strstr(text, "86400000") && !strstr(text, "1970"), "%s", text);
    }
    expect_refusal(DUE(FIRST_DUE("", ", ['_', ':t/n', 'many']")), "\"many\" can never match");
    expect_refusal(DUE(FIRST_DUE("", ", ['_', ':t/dew', 1]")), "the nearest is \":t/due\"");
}

Test(callee, a_binding_is_held_to_what_it_meets_in_a_subquery, .init = declare_tickets)
{
    const struct query *query = bound(DUE(FIRST_DUE("", ", ['>', '?due', '?since']")));
    const struct typing typing = {.schema = caller.schema};
    for (int is_date = 0; is_date < 2; is_date++) {
        struct buffer arguments = {0};
        const char *bindings = is_date ? "{\"since\":\"1970-01-02\"}" : "{\"since\":\"soon\"}";
        cr_assert_eq(
            arguments_put(&arguments, query, slice_of_text(bindings), slice_of("", 0), &refusal),
            0);
        cr_expect_eq(typing_fit_arguments(query, &typing, &arguments, &refusal),
                     is_date ? 0 : ERROR_QUERY_INVALID);
        struct slice rest = buffer_slice(&arguments);
        cr_expect(!is_date || value_number(arguments_take(&rest)).integer == 86400000);
        buffer_free(&arguments);
    }
}

static bool is_refused_for_absence(const char *clause, const char *rest)
{
    caller.definition = slice_of_text(double_quoted(scratch_printf(
        "{'query': {'find': ['?n'], 'where': [['?t', ':a', '?n'], %s] %s}}", clause, rest)));
    bool is_refused = !try_bind("{}");
    cr_assert(!is_refused || strstr(refusal.message, "whose policy no longer fits"), "%s",
              refusal.message);
    return is_refused;
}

Test(callee, a_broken_policy_never_lets_a_named_query_show_more, .init = declare_tickets)
{
#define READ "['?t', ':t/due', '?due']"
    set_policies("[{'attributes': [':t/due'], 'where': [['=', 0, 1]], 'hidesAll': true}]");
    cr_expect(!is_refused_for_absence(READ, ", 'limit': 1"));
    cr_expect(!is_refused_for_absence(READ ", ['not', ['?t', ':t/n', 1]]", ""));
    cr_expect(is_refused_for_absence("['not', " READ "]", ""));
    cr_expect(is_refused_for_absence("['optional', " READ "], ['is-null', '?due']", ""));
    cr_expect(is_refused_for_absence(FIRST_DUE("", ""), ""));
    cr_expect(is_refused_for_absence(
        READ, ", 'aggregate': [['count', '?t', '?n']], 'having': [['<', '?n', 1]]"));
}
