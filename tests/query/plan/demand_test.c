/* Which keys a plan gives its calls, and how it reads the clock. */
#include "query/plan/plan.h"
#include "tests/query/bind/bound.h"

static struct plan plan;

static void make_plan(const char *query)
{
    if (plan.query)
        plan_free(&plan);
    plan_init(&plan, bound(query), (struct slot_set){0}, NULL);
}

static void free_plan(void)
{
    plan_free(&plan);
}

TestSuite(plan, .fini = free_plan);

static const char *key_of_call(const char *where)
{
    make_plan(scratch_printf(
        "{'in': ['?me', '?board'], 'find': ['?doc'], 'where': [%s], 'rules': ["
        "{'name': 'can', 'args': ['?user', '?item'], 'body': [['?item', ':viewer', '?user']]},"
        "{'name': 'can', 'args': ['?user', '?item'], 'body': [['?item', ':in', '?folder'],"
        "['can', '?user', '?folder'], ['not', ['?item', ':denied', '?user']]]}]}",
        where));
    const struct planned_call *call = plan.demand.calls;
    return scratch_printf("%s%s", names_of(call->callee, call->keyed),
                          call->is_fixed ? "fixed" : "");
}

Test(plan, a_rule_is_keyed_by_what_the_parameters_lead_to_in_any_order_of_clauses)
{
    cr_assert_str_eq(key_of_call("['can', '?me', '?doc'], ['?doc', ':on', '?board']"),
                     "?item ?user ");
    cr_assert_str_eq(key_of_call("['?doc', ':on', '?board'], ['can', '?me', '?doc']"),
                     "?item ?user ");
}

Test(plan, a_rule_is_not_keyed_by_a_scan)
{
    cr_assert_str_eq(key_of_call("['?doc', ':title', '_'], ['can', '?me', '?doc']"), "?user fixed");
    cr_assert_str_eq(key_of_call("['?doc', ':kind', 'doc'], ['can', '?me', '?doc']"),
                     "?user fixed");
}

static bool tick_changes_all(const char *find, const char *clauses)
{
    make_plan(scratch_printf(
        "{'find': [%s], 'where': [['now', '?now'], ['?t', ':due', '?due'], %s]}", find, clauses));
    return plan.clock.changes_all;
}

Test(plan, a_tick_changes_everything_only_if_the_clock_is_more_than_compared)
{
    cr_assert_not(tick_changes_all("'?t'", "['<', '?due', '?now']"));
    cr_assert_not(tick_changes_all(
        "'?t'", "['bind', '?hour', ['*', 60, 60000]], ['bind', '?soon', ['+', '?now', '?hour']],"
                "['not', ['>', '?soon', '?due']]"));
    cr_assert(tick_changes_all("'?t', '?now'", "['<', '?due', '?now']"));
    cr_assert(tick_changes_all("'?age'", "['bind', '?age', ['-', '?now', '?due']]"));
}
