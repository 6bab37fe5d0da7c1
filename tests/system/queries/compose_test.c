/* What limits a caller's sight holds inside subqueries, nests and called rules too. */
#include "base/slice.h"
#include "tests/support/story.h"

TestSuite(compose, .timeout = 120);

#define ON_TICKET "['?c', ':comment/on', '?t'], ['?c', ':comment/seq', '?seq']"
#define COUNT                                                                                    \
    "['query', {'in': ['?t'], 'find': ['?n'], 'where': [" ON_TICKET "], 'aggregate': [['count'," \
    "'?c', '?n']]}]"
#define BUSIEST                                                                              \
    "{'find': ['?t', '?n'], 'where': [['?t', ':ticket/open', true], " COUNT "], 'limit': 1," \
    "'orderBy': [{'variable': '?n', 'direction': 'desc'}]}"
#define NEWEST                                                                                \
    "{'find': [{'as': '?c', 'one': true, 'query': {'in': ['?t'], 'find': ['?seq'], 'where': " \
    "[" ON_TICKET "], 'orderBy': [{'variable': '?seq', 'direction': 'desc'}]}}], 'where': "   \
    "[['in', '?t', ['t1']]]}"
#define HOPS                                                                                      \
    "{'find': ['?c'], 'where': [['below', '?c', 't1', '_']], 'rules': [{'name': 'below', 'args':" \
    "['?c', '?t', '?n'], 'body': [['or', [['and', ['?c', ':comment/on', '?t'], ['bind', '?n', "   \
    "1]],"                                                                                        \
    "['and', ['?c', ':comment/on', '?p'], ['below', '?p', '?t', '?m'], ['bind', '?n', ['+', "     \
    "'?m', 1]]]]]]}]}"

static struct server *server;
static freshet_client *admin;

static void define(freshet_definition_kind kind, const char *name, const char *json)
{
    freshet_error error;
    cr_assert_eq(freshet_define(admin, kind, name, quoted("%s", json), NULL, &error), FRESHET_OK,
                 "%s", error.message);
}

static freshet_client *user(const char *name)
{
    struct outcome made = command_run(
        NULL, NULL, WORDS("token", "--data", server->data, "--sub", name, "--rights", "query"));
    return connect_with(server, (freshet_options){.token = strsep(&made.out, "\n")});
}

static void comment(const char *name, const char *on, int seq, const char *author)
{
    commit(admin, "['put', '%s', {':comment/on': '%s', ':comment/seq': %d, ':comment/by': '%s'}]",
           name, on, seq, author);
}

static void start(void)
{
    server = server_start(NULL);
    admin = connect_to(server);
    commit(admin, "['set', 't1', ':ticket/open', true], ['set', 't2', ':ticket/open', true]");
    comment("c1", "t1", 1, "ann");
    comment("c2", "t1", 2, "bo");
    comment("c3", "c2", 3, "ann");
    comment("c4", "t2", 4, "bo");
    comment("c5", "t2", 5, "bo");
}

Test(compose, hidden_facts_change_no_count_order_or_nest)
{
    start();
    define(FRESHET_POLICY, "own",
           "{'attributes': [':comment/*'], 'where': [['?entity', ':comment/by', '?auth.sub']]}");
    freshet_client *ann = user("ann"), *bo = user("bo");
    ASSERT_ROWS(ask(admin, HOPS), "c1 c2 c3");
    ASSERT_ROWS(ask(ann, HOPS), "c1");
    ASSERT_TEXT(dump(json_object_get(ask(admin, NEWEST), "rows")), quoted("[{'c':{'seq':2}}]"));
    ASSERT_TEXT(dump(json_object_get(ask(ann, NEWEST), "rows")), quoted("[{'c':{'seq':1}}]"));

    struct feed *all = watch(admin, BUSIEST), *hers = watch(ann, BUSIEST),
                *his = watch(bo, BUSIEST);
    comment("c6", "t2", 6, "bo");
    comment("c7", "t1", 7, "ann");
    ASSERT_NEWS(all, "initial@7 t1,2; delta@8 +t2,3 -t1,2; delta@9 +t1,3 -t2,3");
    ASSERT_NEWS(hers, "initial@7 t1,1; delta@9 +t1,2 -t1,1");
    ASSERT_NEWS(his, "initial@7 t2,2; delta@8 +t2,3 -t2,2");
}

Test(compose, a_policy_may_have_a_subquery)
{
    start();
    define(FRESHET_POLICY, "quiet",
           "{'attributes': [':ticket/open'], 'where': [['bind', '?t', '?entity'], " COUNT
           ", ['<', '?n', 3]]}");
    struct feed *feed =
        watch(user("ann"), "{'find': ['?t'], 'where': [['?t', ':ticket/open', true]]}");
    comment("c6", "t2", 6, "bo");
    ASSERT_NEWS(feed, "initial@7 t1 t2; delta@8 -t2");
}

Test(compose, what_is_withheld_is_not_read_by_a_subquery_nest_or_rule)
{
    start();
    struct feed *feeds[] = {watch(admin, BUSIEST), watch(admin, NEWEST), watch(admin, HOPS)};
    catch_up(admin, commit(admin, "['withhold', 'comment', 'set_aside']"));
    for (size_t i = 0; i < COUNT_OF(feeds); i++)
        ASSERT_CONTAINS(news_of(feeds[i]), "; unavailable");
}
