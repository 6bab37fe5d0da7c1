/* Databases share nothing, and a ceiling holds back only its own tenant. */
#include "tests/support/story.h"

TestSuite(tenants, .timeout = 120);

#define VALUES "{'find': ['?v'], 'where': [['_', '_', '?v']]}"

static freshet_client *connect_as(const struct server *server, const char *tenant,
                                  const char *database)
{
    return connect_with(server, (freshet_options){.token = token_for(server, tenant, database)});
}

static void assert_backpressure(const json_t *reply, const char *ceiling, int64_t limit)
{
    json_t *error = json_object_get(reply, "error");
    ASSERT_ROWS(reply, "tenant_backpressure");
    ASSERT_TEXT(text_at(error, "ceiling"), ceiling);
    cr_assert_eq(number_at(error, "limit"), limit);
    cr_assert_gt(number_at(error, "retryAfterMs"), 0);
    cr_assert(json_is_true(json_object_get(error, "retryable")));
}

/* Asserts up to `tries` values of this size; the first refusal, if any. */
static json_t *first_refusal(freshet_client *client, int tries, size_t size)
{
    freshet_error error;
    for (int i = 0; i < tries; i++)
        if (freshet_transact_json(
                client, quoted("{'ops': [['assert', 'e', ':a', '%d%s']]}", i, repeated("x", size)),
                NULL, &error))
            return parse(scratch_keep(freshet_error_json(&error), free));
    return NULL;
}

Test(tenants, facts_positions_views_and_commit_ids_are_each_databases_own)
{
    /* Names that would collide if they were joined, or matched as prefixes. */
    static const char *const names[][2] = {{"t1", "0db"}, {"t10", "db"}, {"t1", "0db2"}};
    struct server *server = server_start(NULL);
    struct feed *feeds[3];
    for (int i = 0; i < 3; i++)
        feeds[i] = watch(connect_as(server, names[i][0], names[i][1]), VALUES);
    for (int i = 0; i < 3; i++) {
        const char *json = quoted("{'id': 'same', 'ops': [['assert', 'e', ':a', %d]]}", i);
        cr_assert_eq(freshet_transact_json(feeds[i]->client, json, NULL, NULL), FRESHET_OK);
    }
    server_crash(server);
    server_restart(server, NULL);
    for (int i = 0; i < 3; i++) {
        ASSERT_NEWS(feeds[i], scratch_printf("initial@0; delta@1 +%d", i));
        ASSERT_ROWS(ask(feeds[i]->client, VALUES), scratch_printf("%d", i));
    }
    ASSERT_ROWS(ask(connect_to(server), VALUES), "");
}

Test(tenants, a_dropped_database_starts_empty_in_a_new_generation)
{
    struct server *server = server_start(NULL);
    freshet_client *boss = connect_to(server);
    freshet_client *before = connect_as(server, "acme", "shop");
    commit(boss, "['set', 'e', ':a', 'kept']");
    commit(before, "['set', 'e', ':a', 'dropped']");
    const char *token = text_at(last_event(watch(before, VALUES)), "resume");
    order(boss, "{'command': 'drop', 'tenant': 'acme', 'database': 'shop'}");

    freshet_client *after = connect_as(server, "acme", "shop");
    cr_assert_eq(commit(after, "['set', 'f', ':a', 'new']"), 1);
    ASSERT_ROWS(ask(after, VALUES), "new");
    ASSERT_NEWS(watch(after, "{'query': " VALUES ", 'resume': '%s'}", token),
                "query.resume_invalid");
    ASSERT_ROWS(ask(boss, VALUES), "kept");
}

Test(tenants, subscription_ceilings_refuse_and_then_make_room)
{
    struct server *server = server_start(
        WORDS("--connection-subscription-ceiling", "2", "--tenant-live-subscription-ceiling", "3"));
    freshet_client *first = connect_as(server, "acme", "one");
    freshet_client *second = connect_as(server, "acme", "two");
    struct feed *leaver = watch(first, VALUES);
    ASSERT_NEWS(watch(first, VALUES), "initial@0");
    assert_backpressure(last_event(watch(first, VALUES)), "connection-subscription-ceiling", 2);
    ASSERT_NEWS(watch(second, VALUES), "initial@0");
    assert_backpressure(last_event(watch(second, VALUES)), "tenant-live-subscription-ceiling", 3);
    ASSERT_NEWS(watch(connect_to(server), VALUES), "initial@0");

    freshet_unsubscribe(leaver->subscription);
    ASSERT_NEWS(leaver, "initial@0; closed:unsubscribed");
    ASSERT_NEWS(watch(second, VALUES), "initial@0");
}

Test(tenants, the_commit_rate_ceiling_holds_back_one_tenant)
{
    struct server *server = server_start(WORDS("--tenant-commit-rate-ceiling", "2"));
    assert_backpressure(first_refusal(connect_as(server, "acme", "shop"), 100, 1),
                        "tenant-commit-rate-ceiling", 2);
    cr_assert_null(first_refusal(connect_to(server), 1, 1));
}

Test(tenants, the_storage_ceiling_refuses_growth_but_not_deletion)
{
    struct server *server = server_start(WORDS("--tenant-storage-ceiling", "16KiB"));
    freshet_client *client = connect_as(server, "acme", "shop");
    assert_backpressure(first_refusal(client, 100, 1000), "tenant-storage-ceiling", 16384);
    cr_assert_null(first_refusal(connect_to(server), 1, 1000));
    commit(client, "['retract', 'e']");
    cr_assert_null(first_refusal(client, 1, 1000));
}

Test(tenants, a_ceiling_set_while_running_applies_at_once_and_after_a_restart)
{
    struct server *server = server_start(NULL);
    freshet_client *client = connect_as(server, "acme", "shop");
    order(connect_to(server), "{'command': 'ceilings', 'tenant': 'acme',"
                              "'set': {'tenant-live-subscription-ceiling': 1}}");
    ASSERT_NEWS(watch(client, VALUES), "initial@0");
    assert_backpressure(last_event(watch(client, VALUES)), "tenant-live-subscription-ceiling", 1);
    server_stop(server);
    server_restart(server, NULL);
    client = connect_as(server, "acme", "shop");
    ASSERT_NEWS(watch(client, VALUES), "initial@0");
    assert_backpressure(last_event(watch(client, VALUES)), "tenant-live-subscription-ceiling", 1);
}
