/* Workers whose scans meet damage. Such a scan stops as if there were no more facts, and whatever
 * was worked out from it must give way to an error. */
#include <unistd.h>

#include "proto/definition.h"
#include "store/index/maintenance.h"
#include "tests/support/damage.h"
#include "tests/support/story.h"
#include "tests/support/text_facts.h"

TestSuite(damage, .timeout = 60);

enum { OWN_BLOCK_BYTES = 2000 }; /* An entry this large shares its block with no other. */

static struct server *server;
static freshet_client *admin;
static const char *padding;

static void begin(void)
{
    server = server_start(NULL);
    admin = connect_to(server);
    padding = repeated("x", OWN_BLOCK_BYTES);
}

static void damage(enum order order, struct slice first_part)
{
    server_stop(server);
    struct settings settings = settings_defaults();
    settings.data = server->data;
    struct store *store;
    struct error error;
    cr_assert_eq(store_open(&settings, &store, &error), 0);
    struct maintenance *maintenance = maintenance_new(store);
    cr_assert_eq(maintenance_checkpoint(maintenance, &error), 0);
    maintenance_destroy(&maintenance);
    damage_blocks(store, order, first_part);
    store_close(&store);
    server_restart(server, NULL);
    admin = connect_to(server);
}

static void define(freshet_definition_kind kind, const char *name, const char *json)
{
    freshet_error error;
    cr_assert_eq(freshet_define(admin, kind, name, json, NULL, &error), 0, "%s", error.message);
}

static freshet_client *connect_guest(void)
{
    char *token = command_run(NULL, NULL,
                              WORDS("token", "--data", server->data, "--sub", "guest", "--rights",
                                    "query,history"))
                      .out;
    token[strcspn(token, "\n")] = '\0';
    return connect_with(server, (freshet_options){.token = token});
}

/* Entities "m" and "n" hold the far end of a join, and "m" lies in a block of its own. */
static void commit_far_ends(void)
{
    commit(admin,
           "['put','l',{'pad':'%1$s'}],['put','m',{'name':'%1$s'}],"
           "['put','m2',{'pad':'%1$s'}],['put','n',{'name':'fine'}]",
           padding);
    commit_each(admin, 300, "['put','z%1$d',{'name':'other %1$d'}]");
}

#define JOIN "'where':[['?t','owner','?o'],['not',['?o','name','_']]]"

Test(damage, a_query_and_a_watch_that_reach_a_damaged_block_fail, .init = begin)
{
    commit_far_ends();
    damage(ORDER_ENTITY, text_value("m"));
    ASSERT_ROWS(ask(admin, "{'find':['?a'],'where':[['m','?a','_']]}"), "storage_corrupt");
    ASSERT_ROWS(ask(admin, "{'find':['?v'],'where':[['n','name','?v']]}"), "fine");
    struct feed *unnamed = watch(admin, "{'find':['?t']," JOIN "}");
    commit(admin, "['put','z1',{'owner':'m'}]");
    ASSERT_NEWS(unnamed, "initial@2; storage_corrupt");
    server_stop(server);
    struct outcome check = command_run(NULL, NULL, WORDS("check", "--data", server->data));
    cr_assert_eq(check.status, 1);
    ASSERT_CONTAINS(check.err, "indexes.mdb: a block of database 1 is damaged");
}

Test(damage, check_passes_a_sound_folder_and_names_one_that_is_cut_short, .init = begin)
{
    commit_far_ends();
    server_stop(server);
    const char *const *check = WORDS("check", "--data", server->data);
    ASSERT_CONTAINS(command_run(NULL, NULL, check).out, "{\"databases\":1,\"positions\":2,");
    cr_assert_eq(truncate(scratch_printf("%s/journal.mdb", server->data), 2L * getpagesize()), 0);
    struct outcome outcome = command_run(NULL, NULL, check);
    cr_assert_eq(outcome.status, 1);
    ASSERT_CONTAINS(outcome.err, "cut short");
}

Test(damage, a_guard_that_cannot_be_read_revokes_no_one, .init = begin)
{
    commit_far_ends();
    commit(admin, "['put','z1',{'owner':'n'}]");
    define(FRESHET_NAMED_QUERY, "guarded",
           quoted("{'query':{'find':['?v'],'where':[['n','name','?v']]},"
                  "'allow':[['z1','owner','?o'],['?o','name','_']]}"));
    damage(ORDER_ENTITY, text_value("m"));
    struct feed *feed = watch(connect_guest(), "{'name':'guarded'}");
    commit(admin, "['put','z1',{'owner':'m'}]");
    feed_await(feed, 2);
    ASSERT_TEXT(text_at(json_object_get(last_event(feed), "error"), "code"), "storage_corrupt");
}

Test(damage, a_policy_that_cannot_be_read_is_not_taken_for_none, .init = begin)
{
    commit(admin, "['put','e',{'pay':5,'pad':'%1$s','zpad':'%1$s'}]", padding);
    commit_each(admin, 300, "['put','z%1$d',{'pad%1$d':'%1$d'}]");
    define(FRESHET_POLICY, "pay",
           quoted("{'attributes':['pay'],'where':[['?entity','shown','%s']]}", padding));
    commit(admin, "['put','e',{'pay':6}]");
    damage(ORDER_ATTRIBUTE, definition_attribute(DEFINITION_POLICY));
    ASSERT_ROWS(ask(connect_guest(), "{'query':{'find':['?p'],'where':[['e','pay','?p']]},'at':3}"),
                "storage_corrupt");
    freshet_event *names;
    cr_assert_eq(freshet_list_definitions(admin, FRESHET_POLICY, &names, NULL), FRESHET_CORRUPT);
}

Test(damage, a_boundary_that_cannot_be_read_is_not_taken_for_none, .init = begin)
{
    commit_each(admin, 200,
                "['assert','e%1$d','a',1,{'validTo':'2990-01-01'}],"
                "['assert','e%1$d','due',1,{'validTo':'2999-01-01'}],"
                "['assert','e%1$d','z',1,{'validTo':'2990-01-01'}]");
    damage(ORDER_BOUNDARY, text_value("due"));
    ASSERT_NEWS(watch(admin, "{'find':['?v'],'where':[['e1','due','?v']]}"), "storage_corrupt");
}

Test(damage, a_scan_that_meets_damaged_history_fails)
{
    struct journal_fixture *fixture = journal_fixture_new();
    const char *data = fixture->settings.data;
    cr_assert_str_eq(text_commit(fixture, "put e a needle"), "ok");
    cr_assert_str_eq(text_commit(fixture, "put f a x"), "ok");
    journal_fixture_flush(fixture);
    journal_fixture_destroy(&fixture);
    damage_text(scratch_printf("%s/journal.mdb", data), "needle");
    server = server_start_in(data, NULL);
    admin = connect_to(server);
    json_t *reply = ask(admin, "{'find':['?e'],'where':[['?e','a','_']]}");
    ASSERT_CONTAINS(dump(reply), "the journal of database 1 is damaged at position 1");
    ASSERT_NEWS(watch(admin, "{'find':['?e'],'where':[['?e','a','_']]}"), "storage_corrupt");
}
