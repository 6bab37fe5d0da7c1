/* Which clause binds a variable, and what the others then need. */
#include "tests/query/bind/bound.h"

TestSuite(scope, .timeout = 60);

#define FIND_T(clauses) "{'find': ['?t'], 'where': [['?t', ':title', '_'], " clauses "]}"
#define RULE(call, args, body)                                                                \
    "{'find': ['?t'], 'where': [['?t', ':n', '?n'], " call "], 'rules': [{'name': 'r', " args \
    " 'body': [" body "]}]}"

static void expect_clause(const struct query *query, size_t index, const char *needs,
                          const char *binds)
{
    cr_expect_str_eq(names_of(query, query->where.clauses[index]->needs), needs);
    cr_expect_str_eq(names_of(query, query->where.clauses[index]->binds), binds);
}

Test(scope, the_optional_that_is_joined_to_the_rest_binds_whatever_the_order)
{
    const struct query *query =
        bound(FIND_T("['optional', ['?u', ':name', '?name']], ['optional', ['?t', ':owner', '?u']],"
                     "['not', ['?u', ':banned', true]]"));
    expect_clause(query, 1, "?u ", "?name ");
    expect_clause(query, 2, "?t ", "?u ");
    expect_clause(query, 3, "?u ", "");
    cr_expect_str_eq(names_of(query, query->nullable), "?name ?u ");
    expect_refusal(FIND_T("['optional', ['?t', ':a', '?u']], ['optional', ['?t', ':b', '?u']]"),
                   "where[2]: two optionals could each bind ?u");
}

Test(scope, a_pattern_beside_an_optional_binds_and_an_in_only_tests)
{
    const struct query *query = bound(FIND_T("['optional', ['?t', ':a', '?u'], ['?t', ':s', "
                                             "'?s']], ['?u', ':b', 1], ['in', '?s', [1]]"));
    expect_clause(query, 1, "?t ?u ", "?s ");
    expect_clause(query, 3, "?s ", "");
}

Test(scope, an_in_binds_what_nothing_else_does)
{
    const struct query *query =
        bound(FIND_T("['in', '?x', [1, 2]], ['in', '?x', [2, 3]], ['not', ['in', '?x', [2]]]"));
    expect_clause(query, 1, "", "?x ");
    expect_clause(query, 2, "?x ", "");
    expect_clause(query, 3, "?x ", "");
}

Test(scope, optionals_and_binds_nest_and_are_exported)
{
    const struct query *query = bound(FIND_T(
        "['optional', ['?t', ':a', '?u'], ['optional', ['?u', ':b', '?v']], ['bind', '?w', '?v']],"
        "['or', [['bind', '?k', 1], ['optional', ['?t', ':k', '?k']]]], ['bind', '?e', '?w'],"
        "['?e', ':c', '?z']"));
    expect_clause(query, 1, "?t ", "?u ?v ?w ");
    expect_clause(query, 2, "?t ", "?k ");
    expect_clause(query, 3, "?w ", "?e ");
    expect_clause(query, 4, "", "?e ?z ");
    cr_expect_str_eq(names_of(query, query->required), "?t ?z _ ");
}

Test(scope, an_or_keeps_the_ends_of_intervals_to_itself)
{
    expect_clause(bound(FIND_T("['or', [{'pattern': ['?t', ':a', 1], 'valid': {'from': '?f'}},"
                               "{'pattern': ['?t', ':b', 1], 'valid': {'from': '?f'}}]]")),
                  1, "", "?t ");
}

Test(scope, a_condition_becomes_plain_tests)
{
    cr_expect_str_eq(
        where_of(bound("{'find': ['?t'], 'where': [['?t', ':n', '?n'], ['test', ['and',"
                       "['<', '?n', ['+', 1, 2]], ['or', ['is-null', '?n'], '?t']]]]}")),
        "[?t ':n' ?n][bind ?_ [+ 1 2]][< ?n ?_][or [is-null ?n] | [= ?t true]]");
}

Test(scope, a_caller_binds_what_a_body_does_not)
{
    expect_clause(
        bound(RULE("['r', '?n', '?m']", "'args': ['?a', '?b'],", "['bind', '?b', ['+', '?a', 1]]")),
        1, "?n ", "?m ");
    expect_refusal(RULE("['r', '?m', '?n']", "'args': ['?a', '?b'],", "['bind', '?b', '?a']"),
                   "where[1]: nothing binds ?m, and a body of the rule \"r\" leaves argument 1");
    const struct query *query = bound(
        RULE("['r', '?t', '?u']", "'args': ['?a', '?b'],", "['optional', ['?a', ':u', '?b']]"));
    expect_clause(query, 1, "?t ", "?u ");
    cr_expect_str_eq(names_of(query, query->nullable), "?u ");
}

Test(scope, a_rule_without_args_takes_the_ends_of_its_chain)
{
    cr_expect_str_eq(
        where_of(bound(RULE("['r', '?t', '?g']", "", "['?a', ':up', '?b'], ['?b', ':up', '?c']"))),
        "[?t ':n' ?n][or [?t ':up' ?b] [?b ':up' ?g]]");
    cr_expect_str_eq(where_of(bound(RULE("['r', '?t', '?g']", "", "['?y', ':up', '?x']"))),
                     "[?t ':n' ?n][or [?g ':up' ?t]]");
    expect_refusal(RULE("['r', '?t', '?g']", "", "['?a', ':up', '?p'], ['?b', ':up', '?p']"),
                   "rules[0]: the rule \"r\" needs \"args\"");
    expect_refusal(RULE("['r', '?t', '?g']", "", "['?b', ':up', '?c'], ['?a', ':up', '?b']"),
                   "needs \"args\"");
}

Test(scope, no_circle_passes_through_not_optional_or_a_subquery)
{
    expect_refusal(
        RULE("['r', '?t', '_']", "", "['?x', ':a', '?y'], ['optional', ['r', '?y', '_']]"),
        "\"r\" depends on itself through \"optional\"");
    expect_refusal(
        RULE("['r', '?t', '_']", "",
             "['?x', ':a', '?y'], ['query', {'find': ['?y'], 'where': [['r', '?y', '_']]}]"),
        "\"r\" depends on itself through \"query\"");
}

Test(scope, errors_name_the_cause)
{
    expect_refusal(
        FIND_T("['query', {'find': ['?c'], 'where': [['?c', ':a', 1], ['<', '?c', '?t']]}]"),
        "where[1]: query: where[1]: nothing binds ?t here; a subquery sees only");
    expect_refusal(FIND_T("['not', ['?t', ':a', '?v']], ['<', '?v', 1]"),
                   "?v here; a variable is local");
    expect_refusal(FIND_T("['bind', '?x', '?y'], ['bind', '?y', '?x']"),
                   "where[1]: no order of these clauses works: this one needs ?y");
    expect_refusal(FIND_T("['now', '?now', 'week']"), "second, minute, hour or day, not \"week\"");
    expect_refusal(FIND_T("['bind', '?x', ['lowr', '?t']]"),
                   "\"lowr\" is none; the nearest is lower");
    expect_refusal("{'find': ['t'], 'where': [['?t', ':a', 1]]}", "the variable ?t");
}

Test(scope, aggregates_take_their_own_operands)
{
#define AGGREGATE(entry) \
    "{'in': ['?f'], 'find': ['?n'], 'where': [['_', ':a', '?v']], 'aggregate': [" entry "]}"
    cr_expect(slice_equal(bound(AGGREGATE("['count-all', '?n']"))->key,
                          bound(AGGREGATE("['count-all', '_', '?n']"))->key));
    cr_expect(bound(AGGREGATE("['count-all', '?n', {'per': ['?v']}]"))->aggregates->has_per);
    cr_expect(
        !bound(AGGREGATE("['percentile', '?v', '?n', {'fraction': '?f'}]"))->aggregates->has_per);
    cr_expect(!slice_equal(bound(AGGREGATE("['percentile', '?v', '?n', {'fraction': 0.5}]"))->key,
                           bound(AGGREGATE("['percentile', '?v', '?n', {'fraction': 0.9}]"))->key));
    expect_refusal(AGGREGATE("['percentile', '?v', '?n']"), "aggregate[0]: \"percentile\" needs");
    expect_refusal(AGGREGATE("['percentile', '?v', '?n', {'fraction': 90}]"), "from 0 to 1");
    expect_refusal(AGGREGATE("['percentile', '?v', '?n', {'fraction': '?v'}]"), "or a binding");
    expect_refusal(AGGREGATE("['sum', '?v', '?n', {'fraction': 1}]"), "takes no \"fraction\"");
}

Test(scope, a_not_that_shares_nothing_gets_one_warning)
{
    const struct query *query =
        bound(RULE("['not', ['?t', ':a', 1]], ['r', '?t'], ['r', '?n']", "'args': ['?a'],",
                   "['?a', ':b', 1], ['not', ['?b', ':c', 1]]"));
    cr_assert_eq(query->warning_count, 1);
    cr_expect(strstr(scratch_printf("%.*s", QUOTED(query->warnings[0])),
                     "rules[0]: body[1]: this \"not\" shares no variable"));
}

#define COUNTING(in, column)  \
    "{" in "'find': [" column \
    "'?n'], 'where': [['?c', ':of', '?t']], 'aggregate': [['count', '?c', '?n']]}"
#define NESTING(query) \
    "{'find': ['?t', {'as': '?all', 'query': " query "}], 'where': [['?t', ':title', '_']]}"

Test(scope, a_subquery_that_seems_to_lack_its_in_gets_a_warning)
{
    const struct query *query = bound(FIND_T("['query', " COUNTING("", "") "]"));
    cr_assert_eq(query->warning_count, 1);
    cr_expect(strstr(scratch_printf("%.*s", QUOTED(query->warnings[0])),
                     "where[1]: query: ?t here is not the outer ?t"));
    cr_expect_eq(bound(NESTING(COUNTING("", "'?t', ")))->warning_count, 1);
    cr_expect_eq(bound(NESTING(COUNTING("'in': ['?t'], ", "")))->warning_count, 0);
    cr_expect_eq(bound(FIND_T("['query', " COUNTING("", "'?t', ") "]"))->warning_count, 0);
}
