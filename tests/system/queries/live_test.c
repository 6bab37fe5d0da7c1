/* Changes that incremental evaluation is known to get wrong. */
#include "tests/support/story.h"

static freshet_client *client;

static void start(void)
{
    client = connect_to(server_start(NULL));
}

TestSuite(live, .init = start, .timeout = 120);

Test(live, a_row_changes_partition)
{
    const char *board = "{'in': ['?board'], 'find': ['?t'], 'where': [['?t', ':board', '?board']]}";
    commit(client, "['set', 'task', ':board', 1]");
    struct feed *one = watch(client, "{'query': %s, 'bindings': {'board': 1}}", board);
    struct feed *two = watch(client, "{'query': %s, 'bindings': {'board': 2}}", board);
    commit(client, "['set', 'task', ':board', 2]");
    ASSERT_NEWS(one, "initial@1 task; delta@2 -task");
    ASSERT_NEWS(two, "initial@1; delta@2 +task");
}

Test(live, a_self_join_follows_both_of_its_sides)
{
    commit(client, "['set', 'me', ':zone', 1], ['set', 'ann', ':zone', 1],"
                   "['set', 'bob', ':zone', 1], ['set', 'cy', ':zone', 2]");
    struct feed *near = watch(client, "{'find': ['?p'], 'where': [['me', ':zone', '?z'],"
                                      "['?p', ':zone', '?z'], ['!=', '?p', 'me']]}");
    commit(client, "['set', 'ann', ':zone', 2]");
    commit(client, "['set', 'me', ':zone', 2]");
    ASSERT_NEWS(near, "initial@1 ann bob; delta@2 -ann; delta@3 +ann +cy -bob");
}

#define PARTNERED "{'find': ['?r'], 'where': [['?r', ':r/key', '?k'], ['_', ':s/key', '?k']]}"

Test(live, both_sides_of_a_join_change_at_once)
{
    commit(client, "['set', 's2', ':s/key', 7]");
    struct feed *feed = watch(client, PARTNERED);
    commit(client, "['set', 'r', ':r/key', 7], ['set', 's1', ':s/key', 7], ['retract', 's2']");
    ASSERT_NEWS(feed, "initial@1; delta@2 +r");
}

Test(live, a_row_with_two_reasons_goes_with_the_last)
{
    commit(client, "['set', 'r', ':r/key', 7], ['set', 's1', ':s/key', 7],"
                   "['set', 's2', ':s/key', 7]");
    struct feed *feed = watch(client, PARTNERED);
    commit(client, "['retract', 's1']");
    commit(client, "['retract', 's2']");
    ASSERT_NEWS(feed, "initial@1 r; delta@3 -r");
}

Test(live, a_row_and_its_membership_go_together)
{
    commit(client, "['set', 'p', ':name', 'Dam'], ['put', 'm', {':user': 'me', ':project': 'p'}]");
    struct feed *mine = watch(client, "{'find': ['?name'], 'where': [['?m', ':user', 'me'],"
                                      "['?m', ':project', '?p'], ['?p', ':name', '?name']]}");
    commit(client, "['retract', 'p'], ['retract', 'm']");
    ASSERT_NEWS(mine, "initial@1 Dam; delta@2 -Dam");
}

Test(live, a_negation_flips_and_flips_back)
{
    commit(client, "['set', 'a', ':parent', 'p'], ['set', 'b', ':parent', 'p'],"
                   "['set', 'c', ':parent', 'q']");
    struct feed *feed = watch(client, "{'find': ['?c'], 'where': [['?c', ':parent', '?p'],"
                                      "['not', ['?p', ':archived', true]]]}");
    commit(client, "['set', 'p', ':archived', true]");
    commit(client, "['retract', 'p', ':archived']");
    ASSERT_NEWS(feed, "initial@1 a b c; delta@2 -a -b; delta@3 +a +b");
}

Test(live, an_empty_group_goes)
{
    commit(client, "['set', 'r1', ':of', 'ink'], ['set', 'r2', ':of', 'pen']");
    struct feed *feed = watch(client, "{'find': ['?p', '?n'], 'where': [['?r', ':of', '?p']],"
                                      "'aggregate': [['count', '?r', '?n']]}");
    commit(client, "['retract', 'r2']");
    ASSERT_NEWS(feed, "initial@1 ink,1 pen,1; delta@2 -pen,1");
}

Test(live, a_cycle_does_not_keep_itself_reachable)
{
    commit(client, "['set', 'a', ':to', 'b'], ['set', 'b', ':to', 'c'], ['set', 'c', ':to', 'b']");
    struct feed *feed =
        watch(client, "{'find': ['?n'], 'where': [['reach', 'a', '?n']], 'rules': ["
                      "{'name': 'reach', 'body': [['?x', ':to', '?y']]},"
                      "{'name': 'reach', 'body': [['?x', ':to', '?z'], ['reach', '?z', '?y']]}]}");
    commit(client, "['retract', 'a']");
    ASSERT_NEWS(feed, "initial@1 b c; delta@2 -b -c");
}

Test(live, a_sum_forgets_a_huge_value_exactly)
{
    commit(client, "['set', 'a', ':n', 0.25], ['set', 'b', ':n', 1e300]");
    struct feed *feed = watch(client, "{'find': ['?s'], 'where': [['?e', ':n', '?n']],"
                                      "'aggregate': [['sum', '?n', '?s']]}");
    commit(client, "['retract', 'b']");
    feed_await(feed, 2);
    ASSERT_TEXT(dump(json_object_get(last_event(feed), "adds")), quoted("[{'s':0.25}]"));
}

Test(live, only_a_commits_net_effect_is_seen)
{
    struct feed *feed = watch(client, "{'find': ['?v'], 'where': [['e', ':a', '?v']]}");
    commit(client, "['assert', 'e', ':a', 1], ['retract', 'e']");
    commit(client, "['set', 'e', ':a', 1], ['set', 'e', ':a', 2]");
    commit(client, "['retract', 'e'], ['set', 'e', ':a', 2.0]");
    ASSERT_NEWS(feed, "initial@0; delta@2 +2");
}

Test(live, long_keys_keep_their_order)
{
    const char *prefix = repeated("k", 600);
    const char *greatest = "{'find': ['?s'], 'where': [['_', ':s', '?s']], 'limit': 1,"
                           "'orderBy': [{'variable': '?s', 'direction': 'desc'}]}";
    struct feed *feed = watch(client, "%s", greatest);
    commit_each(client, 1024, scratch_printf("['set', 'e%%1$d', ':s', '%s%%1$04d']", prefix));
    ASSERT_NEWS(feed, scratch_printf("initial@0; delta@1 +%s1023", prefix));
    ASSERT_ROWS(ask(client, "%s", greatest), scratch_printf("%s1023", prefix));
    ASSERT_ROWS(ask(client, "{'find': ['?m'], 'where': [['_', ':s', '?s']],"
                            "'aggregate': [['max', '?s', '?m']]}"),
                scratch_printf("%s1023", prefix));
    commit(client, "['retract', 'e1023']");
    ASSERT_NEWS(feed, scratch_printf("delta@2 +%s1022 -%s1023", prefix, prefix));
}

/* In UTF-16 the emoji would come first. */
Test(live, filters_and_sorting_share_one_string_order)
{
    struct feed *feed =
        watch(client, "{'find': ['?s'], 'where': [['e', ':s', '?s'], ['<', '?s', '\U0001F600']]}");
    commit(client, "['put', 'e', {':s': ['\U0001F600', '\uFF61']}]");
    ASSERT_NEWS(feed, "initial@0; delta@1 +\uFF61");
    ASSERT_ROWS(ask(client, "{'find': ['?s'], 'where': [['e', ':s', '?s']]}"), "\uFF61 \U0001F600");
}

Test(live, neighbouring_64_bit_ids_stay_distinct)
{
    struct feed *feed = watch(client, "{'find': ['?id'], 'where': [['_', ':id', '?id']]}");
    commit(client, "['set', 'a', ':id', 9007199254740992], ['set', 'b', ':id', 9007199254740993]");
    ASSERT_NEWS(feed, "initial@0; delta@1 +9007199254740992 +9007199254740993");
}

Test(live, one_bad_binding_ends_only_its_own_view)
{
    const char *request = "{'query': {'in': ['?e'], 'find': ['?v'], 'where': [['?e', ':a', '?v']]},"
                          "'maxRows': 2, 'bindings': ";
    struct feed *large = watch(client, "%s{'e': 'large'}}", request);
    struct feed *small = watch(client, "%s{'e': 'small'}}", request);
    commit(client, "['put', 'large', {':a': [1, 2, 3]}], ['put', 'small', {':a': [1, 2]}]");
    commit(client, "['retract', 'large'], ['retract', 'small', ':a', 1]");
    ASSERT_NEWS(small, "initial@0; delta@1 +1 +2; delta@2 -1");
    ASSERT_NEWS(large, "initial@0; query.result_too_large");
}

Test(live, unsubscribing_leaves_a_shared_view_to_the_others)
{
    struct feed *leaver = watch(client, "{'find': ['?v'], 'where': [['e', ':a', '?v']]}");
    struct feed *stayer = watch(client, "{'find': ['?v'], 'where': [['e', ':a', '?v']]}");
    freshet_unsubscribe(leaver->subscription);
    commit(client, "['set', 'e', ':a', 1]");
    ASSERT_NEWS(stayer, "initial@0; delta@1 +1");
    ASSERT_NEWS(leaver, "initial@0; closed:unsubscribed");
}

Test(live, a_burst_coalesces_into_one_update)
{
    struct feed *feed = watch(client, "{'query': {'find': ['?v'], 'where': [['e', ':a', '?v']]},"
                                      "'coalesceMs': 1000}");
    freshet_commit *draft = freshet_commit_new();
    for (int i = 1; i <= 50; i++) {
        freshet_commit_clear(draft);
        freshet_set(draft, "e", ":a", freshet_integer(i));
        cr_assert_eq(freshet_transact_async(client, draft, NULL, NULL, NULL), FRESHET_OK);
    }
    freshet_commit_free(draft);
    catch_up(client, 50);
    cr_assert_leq(json_array_size(feed->events), 3); /* The first change may go at once. */
    ASSERT_TEXT(text_at(last_event(feed), "reason"), "coalesced");
    ASSERT_TEXT(dump(json_object_get(last_event(feed), "adds")), quoted("[{'v':50}]"));
}

Test(live, an_alternative_may_both_need_and_bind_an_in_variable)
{
    commit(client, "['set', 'a', ':next', 'b'], ['set', 'b', ':next', 'c']");
    ASSERT_ROWS(ask(client,
                    "{'query': {'in': ['?end'], 'find': ['?t'],"
                    "'where': [['or', [['reach', '?t', '?end']]]], 'rules': ["
                    "{'name': 'reach', 'body': [['?x', ':next', '?y'], ['!=', '?x', '?end']]},"
                    "{'name': 'reach', 'body': [['?x', ':next', '?z'], ['reach', '?z', '?y']]}]},"
                    "'bindings': {'end': 'c'}}"),
                "a b");
}
