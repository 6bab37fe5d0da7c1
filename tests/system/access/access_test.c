/* Named queries, guards, policies and tokens, as their users meet them. */
#include "base/system/clock.h"
#include "tests/support/story.h"

TestSuite(access, .timeout = 120);

#define TASKS "{'find': ['?t'], 'where': [['?t', ':task/team', '_']]}"
#define BOARD "'name': 'board', 'bindings': {'team': 'red'}"
#define MEMBER(who) "'red', ':access/member', '" who "'"
#define ADD(task) "['assert', '" task "', ':task/team', 'red']"

static struct server *server;
static freshet_client *admin;

static uint64_t define(freshet_definition_kind kind, const char *name, const char *json)
{
    freshet_receipt receipt;
    freshet_error error;
    cr_assert_eq(freshet_define(admin, kind, name, quoted("%s", json), &receipt, &error),
                 FRESHET_OK, "%s", error.message);
    return receipt.position;
}

/* At position 2, ann and bob may see the board, which has task "a". */
static void start(void)
{
    server = server_start(NULL);
    admin = connect_to(server);
    define(FRESHET_NAMED_QUERY, "board",
           "{'query': {'in': ['?team'], 'find': ['?t'], 'where': [['?t', ':task/team', '?team']]},"
           " 'allow': [['?team', ':access/member', '?auth.sub']]}");
    commit(admin, "['assert', " MEMBER("ann") "], ['assert', " MEMBER("bob") "], " ADD("a"));
}

static const char *token(const char *sub, const char *rights, const char *ttl_ms)
{
    struct outcome made = command_run(NULL, NULL,
                                      WORDS("token", "--data", server->data, "--sub", sub,
                                            "--rights", rights, "--ttl-ms", ttl_ms));
    cr_assert_eq(made.status, 0, "%s", made.err);
    return strsep(&made.out, "\n");
}

#define HOUR "3600000"
#define BRIEF "1500"

static freshet_client *user(const char *sub, const char *rights)
{
    return connect_with(server, (freshet_options){.token = token(sub, rights, HOUR)});
}

static struct feed *resume(freshet_client *client, const json_t *event)
{
    return feed_open(
        client, quoted("{" BOARD ", 'resume': '%s', 'haveRows': true}", text_at(event, "resume")));
}

static const char *all_news(struct feed *feed)
{
    feed_await(feed, SIZE_MAX);
    return news_of(feed);
}

static void await_expiry(const char *brief)
{
    struct feed *feed = watch(connect_with(server, (freshet_options){.token = brief}), TASKS);
    feed_await(feed, SIZE_MAX);
}

static const char *run(const char *input, const char *const *arguments, int status)
{
    struct outcome outcome = command_run(server, input ? quoted("%s", input) : NULL, arguments);
    cr_assert_eq(outcome.status, status, "%s%s", outcome.out, outcome.err);
    return outcome.out;
}

Test(access, definitions_are_checked_hidden_from_ops_and_kept_by_a_backup, .init = start)
{
    ASSERT_CONTAINS(run("{'query': {'find': ['?x'], 'where': []}}", WORDS("define", "bad"), 1),
                    "query.invalid");
    ASSERT_CONTAINS(run("{'query': " TASKS "}", WORDS("define", "a name"), 1), "query.invalid");
    ASSERT_CONTAINS(run("\xef\xbb\xbf{'attributes': [':pay'],\r\n'sensitive': true}",
                        WORDS("policy", "board"), 0),
                    "\"position\":3");
    ASSERT_ROWS(ask(admin, "{'find': ['?e'], 'where': [['?e', '_', '_']]}"), "a red");
    commit(admin, "['retract', 'board'], ['retract', '\\u00ffboard']");
    freshet_commit *forged = freshet_commit_new();
    freshet_retract(forged,
                    "\xff"
                    "board",
                    NULL, freshet_null());
    cr_assert_eq(freshet_transact(admin, forged, NULL, NULL), FRESHET_COMMIT_INVALID);
    freshet_commit_free(forged);
    cr_assert_eq(freshet_undefine(user("ann", "query,commit"), FRESHET_POLICY, "board", NULL, NULL),
                 FRESHET_FORBIDDEN);

    const char *copy = scratch_printf("%s/copy", scratch_folder());
    run(NULL, WORDS("backup", copy), 0);
    server_stop(server);
    server->data = scratch_printf("%s/restored", scratch_folder());
    run(NULL, WORDS("restore", copy, "--data", server->data, "--keys", copy), 0);
    server->creds = scratch_printf("%s/admin.creds", server->data);
    server_restart(server, NULL);
    ASSERT_TEXT(run(NULL, WORDS("policy", "--show", "board"), 0),
                quoted("{'attributes':[':pay'],'sensitive':true}\n"));
    run(NULL, WORDS("policy", "--delete", "board"), 0);
    ASSERT_CONTAINS(run(NULL, WORDS("policy", "--delete", "board"), 1), "query.not_found");
    ASSERT_TEXT(run(NULL, WORDS("define", "--list"), 0), quoted("{'names':['board']}\n"));
}

Test(access, a_row_and_a_membership_go_together_for_the_live_and_the_slow, .init = start)
{
    struct feed *ann = watch(user("ann", "query"), "{" BOARD "}");
    struct feed *bob = watch(user("bob", "query"), "{" BOARD "}");
    struct feed *slow = watch(
        connect_with(server, (freshet_options){.token = token("ann", "named", HOUR), .credit = 1}),
        "{" BOARD "}");
    freshet_hold(slow->subscription, true);
    cr_assert_eq(number_at(order(admin, "{'command': 'status'}"), "views"), 1);
    struct feed *merged = watch(ann->client, "{" BOARD ", 'coalesceMs': 1000}");
    commit(admin, ADD("b"));
    commit(admin, ADD("c"));
    commit(admin, "['retract', 'a'], " ADD("secret") ", ['retract', " MEMBER("ann") "]");
    commit(admin, "['assert', " MEMBER("ann") "], " ADD("d"));
    const char *story = "initial@2 a; delta@3 +b; delta@4 +c; revoked@5";
    ASSERT_TEXT(all_news(ann), story);
    freshet_hold(slow->subscription, false);
    ASSERT_TEXT(all_news(slow), story);
    ASSERT_TEXT(all_news(merged), "initial@2 a; delta@4 +b +c; revoked@5");
    ASSERT_NEWS(bob, "initial@2 a; delta@3 +b; delta@4 +c; delta@5 +secret -a; delta@6 +d");

    server_crash(server);
    server_restart(server, NULL);
    struct feed *resumed = resume(ann->client, json_array_get(ann->events, 1));
    ASSERT_TEXT(all_news(resumed), "delta@4 +c; revoked@5");
    ASSERT_TEXT(dump(json_array_get(resumed->lines, 0)), dump(json_array_get(ann->lines, 2)));
    /* Where she had no access she can only start afresh; and who has none now gets nothing. */
    ASSERT_NEWS(resume(ann->client, json_array_get(bob->events, 3)), "rehydrate@6 b c d secret");
    ASSERT_TEXT(all_news(resume(user("eve", "named"), last_event(bob))), "forbidden");
}

Test(access, the_clock_revokes_and_so_ends_cursors_and_past_reads, .init = start)
{
    freshet_client *cat = user("cat", "named,history");
    commit(admin, ADD("b") ", ['assert', " MEMBER("cat") ", {'validTo': %lld}]",
           (long long)clock_wall_ms() + 1500);
    struct feed *feed = watch(cat, "{" BOARD "}");
    json_t *page = ask(cat, "{" BOARD ", 'window': {'limit': 1}}");
    const char *next = scratch_printf("{" BOARD ", 'window': {'limit': 1, 'cursor': '%s'}}",
                                      text_at(page, "nextCursor"));
    ASSERT_ROWS(ask(cat, "%s", next), "b");
    ASSERT_ROWS(ask(cat, "{" BOARD ", 'at': 2}"), "forbidden");
    ASSERT_TEXT(all_news(feed), "initial@3 a b; revoked@4");
    ASSERT_ROWS(ask(cat, "%s", next), "forbidden");
    ASSERT_ROWS(ask(cat, "{" BOARD ", 'at': 3}"), "forbidden");
    ASSERT_ROWS(ask(cat, "{" BOARD ", 'validTime': {'mode': 'fixed', 'at': 0}}"), "forbidden");
}

Test(access, hidden_facts_cause_no_event_and_show_in_no_plan, .init = start)
{
    struct feed *before = watch(user("ann", "query"), "{" BOARD "}");
    freshet_client *ann = before->client;
    define(FRESHET_POLICY, "own",
           "{'attributes': [':task/*'], 'where': [['?entity', ':owner', '?auth.sub']]}");
    ASSERT_TEXT(all_news(before), "initial@2 a; closed:query.redefined");
    define(FRESHET_POLICY, "pay", "{'attributes': [':pay'], 'sensitive': true}");
    commit(admin, ADD("b") ", ['put', 'b', {':owner': 'ann', ':pay': 7}]");
    struct feed *again = resume(ann, json_array_get(before->events, 0));
    struct feed *tasks = watch(ann, TASKS);
    freshet_event *plans[2];
    cr_assert_eq(freshet_explain(ann, quoted(TASKS), &plans[0], NULL), FRESHET_OK);
    commit(admin, "['retract', 'a']");
    commit_each(admin, 500, "['assert', 'hidden%1$d', ':task/team', 'red']");
    cr_assert_eq(freshet_explain(ann, quoted(TASKS), &plans[1], NULL), FRESHET_OK);
    ASSERT_TEXT(freshet_event_json(plans[1], NULL), freshet_event_json(plans[0], NULL));
    freshet_event_free(plans[0]);
    freshet_event_free(plans[1]);
    ASSERT_TEXT(dump(json_object_get(last_event(tasks), "readSet")), quoted("[':task/team']"));
    commit(admin, "['retract', 'b', ':owner']");
    ASSERT_NEWS(tasks, "initial@5 b; delta@8 -b");
    ASSERT_NEWS(again, "rehydrate@5 b; delta@8 -b");

    const char *named = "{'find': ['?v'], 'where': [['b', ':pay', '?v']]}";
    const char *any = "{'find': ['?v'], 'where': [['b', '_', '?v']]}";
    ASSERT_ROWS(ask(ann, "%s", named), "forbidden");
    ASSERT_ROWS(ask(ann, "%s", any), "");
    ASSERT_ROWS(ask(user("ann", "query,sensitive"), "%s", any), "7");
    ASSERT_ROWS(ask(admin, "%s", any), "7 red");
    cr_assert_eq(freshet_explain(user("ann", "named"), quoted("{" BOARD "}"), plans, NULL),
                 FRESHET_FORBIDDEN);
}

static const char *give_token(void *fresh)
{
    return fresh;
}

Test(access, a_stream_ends_with_its_token_unless_that_is_renewed, .init = start)
{
    const char *lasting = token("ann", "query", HOUR);
    const char *wider = token("ann", "query,history", HOUR);
    const char *brief = token("ann", "query", BRIEF);
    struct feed *feeds[3];
    for (size_t i = 0; i < 3; i++)
        feeds[i] = watch(connect_with(server, (freshet_options){.token = brief}), "{" BOARD "}");
    struct feed *asked = watch(connect_with(server, (freshet_options){.token = brief,
                                                                      .on_token = give_token,
                                                                      .context = (void *)lasting}),
                               "{" BOARD "}");
    commit(admin, ADD("b"));
    cr_assert_eq(freshet_renew(feeds[1]->client, lasting, NULL), FRESHET_OK);
    cr_assert_eq(freshet_renew(feeds[1]->client, "nonsense", NULL), FRESHET_UNAUTHENTICATED);
    cr_assert_eq(freshet_renew(feeds[2]->client, wider, NULL), FRESHET_OK);
    while (feeds[0]->subscription) {
        freshet_process(asked->client, 20, NULL);
        freshet_process(feeds[0]->client, 0, NULL);
    }
    commit(admin, ADD("c"));
    ASSERT_NEWS(feeds[0], "initial@2 a; delta@3 +b; closed:token_expired");
    server_crash(server);
    server_restart(server, NULL);
    commit(admin, ADD("d"));
    const char *story = "initial@2 a; delta@3 +b; delta@4 +c; delta@5 +d";
    ASSERT_NEWS(feeds[1], story);
    ASSERT_NEWS(feeds[2], story);
    ASSERT_NEWS(asked, story);
}

Test(access, one_connection_acts_for_many, .init = start)
{
    const char *operator_token = token("gateway", "operator", HOUR);
    const char *lasting = token("ann", "named", HOUR);
    freshet_client *gateway = connect_with(server, (freshet_options){.token = operator_token});
    freshet_client *away = connect_with(server, (freshet_options){.tenant = "acme"});
    freshet_client *refused;
    ASSERT_ROWS(ask(away, TASKS), "forbidden");
    freshet_act_as(away, token_for(server, "acme", "default"), NULL);
    cr_assert_eq(commit(away, ADD("x")), 1);
    freshet_act_as(away, lasting, NULL);
    ASSERT_ROWS(ask(away, "{" BOARD "}"), "forbidden");
    ASSERT_CONTAINS(
        dump(order(away, "{'command': 'whoami'}")),
        quoted("{'tenant':'default','database':'default','sub':'ann','rights':['named'],'exp':"));
    cr_assert_eq(
        freshet_connect(
            &(freshet_options){.endpoint = server->endpoint, .token = lasting, .tenant = "acme"},
            &refused, NULL),
        FRESHET_FORBIDDEN);
    cr_assert_eq(freshet_act_as(admin, "", NULL), FRESHET_UNAUTHENTICATED);
    ASSERT_ROWS(ask(admin, TASKS), "unauthenticated");
    freshet_act_as(admin, NULL, NULL);

    const char *brief = token("ann", "named", BRIEF);
    freshet_act_as(gateway, brief, NULL);
    struct feed *lapsing = watch(gateway, "{" BOARD "}");
    struct feed *renewed = watch(gateway, "{" BOARD "}");
    struct feed *replaced = watch(gateway, "{" BOARD "}");
    cr_assert_eq(freshet_transact_json(gateway, "{\"ops\": []}", NULL, NULL), FRESHET_FORBIDDEN);
    freshet_act_as(gateway, NULL, NULL);
    freshet_renew_watch(renewed->subscription, lasting, NULL);
    freshet_renew_watch(replaced->subscription, token("eve", "named", HOUR), NULL);
    ASSERT_TEXT(all_news(replaced), "initial@2 a; forbidden");
    ASSERT_TEXT(all_news(lapsing), "initial@2 a; closed:token_expired");

    /* This one's token expires while its client is not connected. */
    freshet_act_as(gateway, token("ann", "named", BRIEF), NULL);
    lapsing = watch(gateway, "{" BOARD "}");
    server_crash(server);
    server_restart(server, NULL);
    await_expiry(token("ann", "query", BRIEF));
    commit(admin, ADD("b"));
    ASSERT_TEXT(all_news(lapsing), "initial@2 a; closed:token_expired");
    freshet_act_as(gateway, server->token, NULL);
    ASSERT_NEWS(renewed, "initial@2 a; delta@3 +b");
}

Test(access, a_guard_moves_with_its_view_and_is_lost_at_the_same_position, .init = start)
{
    server_stop(server);
    server_restart(server, WORDS("--workers", "0"));
    struct server *worker = remote_worker_start(server);
    struct feed *ann = watch(user("ann", "named"), "{" BOARD "}");
    struct feed *bob = watch(user("bob", "named"), "{" BOARD "}");
    server_crash(worker);
    commit(admin, ADD("b"));
    commit(admin, "['retract', " MEMBER("ann") "], " ADD("c"));
    commit(admin, ADD("d"));
    remote_worker_restart(worker);
    ASSERT_TEXT(all_news(ann), "initial@2 a; delta@3 +b; revoked@4");
    catch_up(bob->client, 5);
    remote_worker_start(server);
    server_stop(worker);
    commit(admin, ADD("e"));
    commit(admin, "['retract', " MEMBER("bob") "], " ADD("f"));
    ASSERT_TEXT(all_news(bob),
                "initial@2 a; delta@3 +b; delta@4 +c; delta@5 +d; delta@6 +e; revoked@7");
}

#define OWN_TEAMS(claim) "{'find': ['?t'], 'where': [['?t', ':access/member', '" claim "']]}"

Test(access, an_administrators_own_query_may_read_claims, .init = start)
{
    commit(admin, "['assert', 'blue', ':access/member', 'cat']");
    freshet_client *ann = user("ann", "admin");
    struct feed *anns = watch(ann, OWN_TEAMS("?auth.sub"));
    struct feed *cats = watch(user("cat", "admin"), OWN_TEAMS("?auth.sub"));
    commit(admin, "['assert', 'green', ':access/member', 'ann']");
    ASSERT_NEWS(anns, "initial@3 red; delta@4 +green");
    ASSERT_NEWS(cats, "initial@3 blue");
    ASSERT_ROWS(ask(ann, OWN_TEAMS("?auth.sub")), "green red");
    ASSERT_NEWS(watch(ann, OWN_TEAMS("?auth.missing")), "forbidden");
}
