/* Exact numbers and large strings, by every way in and out. */
#include <math.h>

#include "base/value/value.h"
#include "tests/support/story.h"

TestSuite(numbers, .timeout = 120);

#define OK(call) cr_assert_eq(call, FRESHET_OK, "%s", error.message)
#define THIRD "33.3333333333333333333333"
#define VALUES "{'find': ['?v'], 'where': [['_', 'v', '?v']]}"
#define HAVING(value) "{'find': ['?e'], 'where': [['?e', 'v', " value "]]}"

static struct server *server;
static freshet_client *client;
static freshet_error error;

/* Each long number lies just above a short one that is there too. */
static void start(void)
{
    server = server_start(NULL);
    client = connect_to(server);
    commit(client, "['assert', 'tenth', 'v', 0.1], ['assert', 'over', 'v', 0.10000000000000001],"
                   "['assert', 'big', 'v', 9007199254740992], ['assert', 'third', 'v', " THIRD "],"
                   "['assert', 'half', 'v', 9007199254740992.5],"
                   "['assert', 'next', 'v', 9007199254740993]");
}

static void assert_lookups(void)
{
    ASSERT_ROWS(ask(client, HAVING("0.100")), "tenth");
    ASSERT_ROWS(ask(client, HAVING("0.10000000000000001")), "over");
    ASSERT_ROWS(ask(client, HAVING("9007199254740992")), "big");
    ASSERT_ROWS(ask(client, "{'find': ['?v'], 'where': [['_', 'v', '?v'], ['>', '?v', 0.1],"
                            " ['<=', '?v', 9007199254740992.5]],"
                            " 'orderBy': [{'variable': '?v', 'direction': 'desc'}]}"),
                "9007199254740992.5 9007199254740992 " THIRD " 0.10000000000000001");
}

Test(numbers, keep_their_digits_and_order_in_the_journal_and_the_indexes)
{
    start();
    assert_lookups();
    server_stop(server);
    cr_assert_eq(command_run(NULL, NULL, WORDS("check", "--data", server->data)).status, 0);
    server_restart(server, NULL);
    assert_lookups();
}

Test(numbers, a_short_one_does_not_displace_a_long_one_that_starts_like_it)
{
    server = server_start(NULL);
    client = connect_to(server);
    commit(client, "['assert', 'e', 'v', 0.10000000000000001]");
    server_stop(server); /* This puts what there is in the indexes. */
    server_restart(server, NULL);
    commit(client, "['assert', 'e', 'v', 0.1]");
    server_stop(server);
    server_restart(server, NULL);
    ASSERT_ROWS(ask(client, "{'find': ['?v'], 'where': [['e', 'v', '?v']]}"),
                "0.1 0.10000000000000001");
}

Test(numbers, a_live_sum_is_exact)
{
    client = connect_to(server_start(NULL));
    commit(client, "['set', 'a', 'v', 1.10], ['set', 'b', 'v', 2.20]");
    struct feed *feed = watch(client, "{'find': ['?sum'], 'where': [['_', 'v', '?v']],"
                                      " 'aggregate': [['sum', '?v', '?sum']]}");
    commit(client, "['set', 'c', 'v', 1e30]");
    commit(client, "['retract', 'c', 'v', 1000000000000000000000000000000]");
    ASSERT_NEWS(feed, "initial@1 3.3; delta@2 +1000000000000000000000000000003.3 -3.3; "
                      "delta@3 +3.3 -1000000000000000000000000000003.3");
}

Test(numbers, one_past_the_limit_is_refused)
{
    start();
    cr_assert_eq(freshet_transact_json(client, quoted("{'ops': [['set', 'e', 'v', 1e999999]]}"),
                                       NULL, &error),
                 FRESHET_TOO_LARGE);
    ASSERT_CONTAINS(error.message, "1,000 significant digits");
    ASSERT_ROWS(ask(client, HAVING("1.%01000d"), 1), "too_large");
}

Test(numbers, long_arithmetic_counts_against_the_budget)
{
    client = connect_to(server_start(WORDS("--query-steps", "20000")));
    commit_each(client, 100, "['set', 'e%1$d', 'v', 1%1$d]");
    const char *query = "{'find': ['?x'], 'where': [['_', 'v', '?v'],"
                        " ['bind', '?x', ['*', ['+', '?v', %s], 0]]]}";
    ASSERT_ROWS(ask(client, query, "0.25"), "0");
    ASSERT_ROWS(ask(client, query, "1e-9999"), "query.too_expensive");
}

Test(numbers, definitions_bindings_and_claims_keep_their_digits)
{
    start();
    const char *query =
        quoted("{'query': {'in': ['?bound'], 'find': ['?a', '?b', '?c', '?d'], 'where': ["
               "['?a', 'v', 0.1], ['?b', 'v', 0.10000000000000001],"
               "['?c', 'v', '?bound'], ['?d', 'v', '?auth.share']]}}");
    OK(freshet_define(client, FRESHET_NAMED_QUERY, "q", query, NULL, &error));
    ASSERT_CONTAINS(dump(order(client, "{'command': 'show', 'kind': 'query', 'name': 'q'}")),
                    quoted("['?a','v',0.1],['?b','v',0.10000000000000001]"));
    static const char *const cases[][2] = {{"0.1", "tenth"}, {"0.10000000000000001", "over"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outcome made =
            command_run(NULL, NULL,
                        WORDS("token", "--data", server->data, "--sub", "ann", "--rights", "named",
                              "--json-claim", scratch_printf("share=%s", cases[i][0])));
        freshet_client *ann =
            connect_with(server, (freshet_options){.token = strsep(&made.out, "\n")});
        ASSERT_ROWS(ask(ann, "{'name': 'q', 'bindings': {'bound': %s}}", cases[i][0]),
                    scratch_printf("tenth,over,%1$s,%1$s", cases[i][1]));
    }
}

static const char *digits_of(freshet_value number)
{
    char digits[FRESHET_DIGITS_BYTES];
    return freshet_digits(number, digits) ? scratch_printf("%s", digits) : "no number";
}

Test(numbers, a_c_value_has_the_nearest_double_and_keeps_its_digits)
{
    start();
    commit(client, "['set', 'escaped \\u0001', 'v', -1e400]");
    freshet_table *table;
    OK(freshet_table_open(client, quoted("{'find': ['?e', '?v'], 'where': [['?e', 'v', '?v']]}"),
                          NULL, NULL, &table, &error));
    catch_up(client, head_of(client));
    ASSERT_TEXT(digits_of(freshet_table_find(table, "v", freshet_decimal("-10e399"), 0)[1]),
                "-1e+400");
    freshet_value third = freshet_table_find(table, "e", freshet_text("third"), 0)[1];
    cr_assert(third.type == FRESHET_REAL && third.real == 100.0 / 3);
    ASSERT_TEXT(digits_of(third), THIRD);

    freshet_value doubled = third, reused = freshet_text("12");
    doubled.real *= 2;
    reused.type = FRESHET_REAL;
    reused.real = 12.5;
    freshet_commit *draft = freshet_commit_new();
    const freshet_value values[] = {third, doubled, reused, freshet_decimal("+007.50")};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        freshet_assert(draft, "e", "copy", values[i]);
    OK(freshet_transact(client, draft, NULL, &error));
    ASSERT_ROWS(ask(client, "{'find': ['?v'], 'where': [['e', 'copy', '?v']]}"),
                "7.5 12.5 " THIRD " 66.66666666666667");

    cr_assert_eq(freshet_decimal("12.0").type, FRESHET_INTEGER);
    ASSERT_TEXT(digits_of(freshet_decimal("twelve")), "no number");
    freshet_set(draft, "e", "copy", freshet_decimal("twelve"));
    cr_assert_eq(freshet_commit_check(draft, NULL), FRESHET_COMMIT_INVALID);
    freshet_commit_clear(draft);
    freshet_set(draft, "e", "copy", freshet_decimal("1e10000"));
    cr_assert_eq(freshet_commit_check(draft, NULL), FRESHET_TOO_LARGE);
    freshet_commit_free(draft);
    freshet_table_close(table);
}

static void owner_of(void *context, freshet_call *call)
{
    (void)context;
    freshet_binding wanted = {"v", freshet_call_binding(call, "v")};
    const freshet_value *row =
        freshet_table_row(freshet_call_query(call,
                                             "{\"in\": [\"?v\"], \"find\": [\"?e\", \"?v\"],"
                                             " \"where\": [[\"?e\", \"v\", \"?v\"]]}",
                                             &wanted, 1),
                          0);
    freshet_call_writef(call, "[?,?,", row, row ? 2 : 0);
    freshet_call_write(call, freshet_call_bindings(call));
    freshet_call_write(call, "]");
}

Test(numbers, pass_through_a_live_function)
{
    start();
    freshet_service *service;
    OK(freshet_service_start(&(freshet_options){.creds = server->creds},
                             &(freshet_function){"owner", owner_of, NULL}, 1, &service, &error));
    json_t *reply = ask(client, "{'function': 'owner', 'bindings': {'v': " THIRD ", 'w': 0.1}}");
    freshet_service_stop(service);
    ASSERT_TEXT(dump(json_object_get(reply, "value")),
                quoted("['third'," THIRD ",{'v':" THIRD ",'w':0.1}]"));
}

Test(numbers, a_string_of_the_greatest_size_is_stored_watched_and_checked)
{
    server = server_start(NULL);
    client = connect_to(server);
    struct feed *feed = watch(client, VALUES);
    const char *text = repeated("0123456789abcdef", VALUE_TEXT_BYTES_MAX / 16);
    commit(client, "['set', 'e', 'v', '%s']", text);
    feed_await(feed, 2);
    ASSERT_ROWS(last_event(feed), text);
    server_stop(server);
    cr_assert_eq(command_run(NULL, NULL, WORDS("check", "--data", server->data)).status, 0);
    server_restart(server, NULL);
    ASSERT_ROWS(ask(client, "{'find': ['?v'], 'where': [['e', 'v', '?v']]}"), text);
}
