/* The public calls against a real server. */
#include <criterion/criterion.h>
#include <math.h>
#include <poll.h>

#include "client-lib/freshet.h"
#include "tests/support/scratch.h"
#include "tests/support/server.h"

#define VALUES "{\"find\": [\"?v\"], \"where\": [[\"?e\", \"a\", \"?v\"]]}"
#define OK(call) cr_assert_eq(call, FRESHET_OK, "%s", error.message)

static struct server *server;
static freshet_client *client;
static freshet_commit *commit;
static freshet_error error;

static void close_all(void *unused)
{
    (void)unused;
    freshet_close(client);
    freshet_commit_free(commit);
}

static void start(freshet_options options)
{
    server = server_start(NULL);
    options.creds = server->creds;
    OK(freshet_connect(&options, &client, &error));
    commit = freshet_commit_new();
    scratch_keep(server, close_all);
}

TestSuite(client, .timeout = 30);

static void queue_number(int64_t number)
{
    freshet_commit_clear(commit);
    freshet_set(commit, "e", "a", freshet_integer(number));
    OK(freshet_transact_async(client, commit, NULL, NULL, &error));
}

/* Expects the numbers 1, 2, 3 and so on. */
static void count_deltas(void *count, const freshet_event *event)
{
    freshet_rows rows = freshet_event_rows(event);
    cr_assert_not(freshet_event_is_terminal(event), "%s", freshet_event_json(event, NULL));
    for (freshet_value value; freshet_rows_next(&rows, &value, 1);)
        cr_assert_eq(value.integer, ++*(int64_t *)count);
}

Test(client, typed_values_come_back_as_they_went)
{
    start((freshet_options){0});
    const freshet_value values[] = {freshet_real(0.1), freshet_integer(INT64_MAX),
                                    freshet_boolean(true), freshet_text_sized("a\0\1b", 4),
                                    freshet_text("é")};
    freshet_commit_add(commit,
                       &(freshet_op){FRESHET_OP_PUT, freshet_text("e"), freshet_text("a"), values,
                                     5, &(freshet_interval){FRESHET_NOW, FRESHET_NEVER}});
    OK(freshet_transact(client, commit, NULL, &error));
    freshet_event *result;
    OK(freshet_query(client, VALUES, &result, &error));
    freshet_rows rows = freshet_event_rows(result);
    cr_assert_eq(rows.count, 5);
    cr_assert_str_eq(freshet_event_column(result, 0), "v");
    freshet_value got;
    for (const freshet_value *sent = values; freshet_rows_next(&rows, &got, 1); sent++) {
        cr_assert(got.type == sent->type && got.integer == sent->integer &&
                  got.real == sent->real && got.boolean == sent->boolean && got.size == sent->size);
        cr_assert(!got.text || memcmp(got.text, sent->text, got.size + 1) == 0);
    }
    freshet_event_free(result);
}

Test(client, a_mistake_in_building_is_the_answer)
{
    start((freshet_options){0});
    freshet_set(commit, "e", "a", freshet_integer(1));
    freshet_set(commit, "e", "a", freshet_real(NAN));
    cr_assert_eq(freshet_transact(client, commit, NULL, &error), FRESHET_COMMIT_INVALID);
    cr_assert_str_eq(error.message, "ops[1]: a value must be text, a finite number or a boolean");
}

Test(client, commits_and_deltas_come_once_through_a_crash)
{
    start((freshet_options){.credit = 64});
    int64_t count = 0;
    OK(freshet_watch(client, VALUES, count_deltas, &count, NULL, &error));
    OK(freshet_wait(client, 0, &error));
    for (int i = 1; i <= 12000; i++)
        queue_number(i);
    OK(freshet_drain(client, 11000, &error));
    server_crash(server);
    server_restart(server, NULL);
    OK(freshet_drain(client, 0, &error));
    freshet_receipt receipt;
    OK(freshet_transact_json(client, "{\"ops\": [[\"set\", \"e\", \"b\", 1]]}", &receipt, &error));
    cr_assert_eq(receipt.position, 12001);
    OK(freshet_wait(client, receipt.position, &error));
    cr_assert_eq(count, 12000);
}

Test(client, the_descriptor_alone_drives_it_and_then_falls_quiet)
{
    start((freshet_options){0});
    struct pollfd fd = {freshet_fd(client), POLLIN, 0};
    int64_t count = 0;
    OK(freshet_watch(client, VALUES, count_deltas, &count, NULL, &error));
    for (int64_t number = 1; number <= 200; number++) {
        if (number == 100) {
            server_crash(server);
            server_restart(server, NULL);
        }
        queue_number(number);
        if (number % 2)
            freshet_flush(client);
        /* A lost wake-up would wait for a ping, and so many of those would outlast the test. */
        while (count < number && poll(&fd, 1, -1) == 1)
            OK(freshet_process(client, 0, &error));
    }
    int wakes = 0;
    for (; wakes < 20 && poll(&fd, 1, 20) == 1; wakes++)
        OK(freshet_process(client, 0, &error));
    cr_assert_lt(wakes, 20);
}

Test(client, a_held_subscription_stops_alone_and_then_catches_up)
{
    start((freshet_options){.credit = 4});
    int64_t held_count = 0;
    int64_t count = 0;
    freshet_subscription *held;
    OK(freshet_watch(client, VALUES, count_deltas, &held_count, &held, &error));
    OK(freshet_watch(client, VALUES, count_deltas, &count, NULL, &error));
    OK(freshet_wait(client, 0, &error));
    freshet_hold(held, true);
    for (int i = 1; i <= 100; i++)
        queue_number(i);
    while (count < 100)
        OK(freshet_process(client, -1, &error));
    cr_assert_eq(held_count, 3);
    freshet_hold(held, false);
    OK(freshet_wait(client, 100, &error));
    cr_assert_eq(held_count, 100);
}

Test(client, a_blocking_call_times_out_and_the_client_goes_on)
{
    start((freshet_options){.timeout_ms = 1000});
    freshet_event *result;
    server_crash(server);
    cr_assert_eq(freshet_query(client, VALUES, &result, &error), FRESHET_TIMEOUT);
    cr_assert_null(result);
    server_restart(server, NULL);
    while (freshet_query(client, VALUES, &result, &error))
        cr_assert_eq(error.code, FRESHET_TIMEOUT);
    freshet_event_free(result);
}

static void try_to_block(void *code, const freshet_event *event)
{
    (void)event;
    *(freshet_code *)code = freshet_drain(client, 0, NULL);
}

Test(client, a_callback_cannot_block)
{
    start((freshet_options){0});
    freshet_code code = FRESHET_OK;
    OK(freshet_watch(client, VALUES, try_to_block, &code, NULL, &error));
    OK(freshet_wait(client, 0, &error));
    cr_assert_eq(code, FRESHET_USAGE);
}

Test(client, connecting_says_what_is_wrong)
{
    server = server_start(NULL);
    freshet_options options = {.endpoint = server->endpoint, .token = "secret"};
    cr_assert_eq(freshet_connect(&options, &client, &error), FRESHET_UNAUTHENTICATED);
    cr_assert_null(strstr(error.message, "secret"));
    server_stop(server);
    cr_assert_eq(freshet_connect(&options, &client, &error), FRESHET_UNAVAILABLE);
    cr_assert_not_null(strstr(error.message, "freshet serve"), "%s", error.message);
    options.endpoint = "nonsense";
    cr_assert_eq(freshet_connect(&options, &client, &error), FRESHET_USAGE);
    cr_assert_null(client);
}

Test(client, an_events_fields_and_a_windows_count_can_be_read_without_json)
{
    static const char request[] =
        "{\"query\": " VALUES ", \"window\": {\"limit\": 1, \"includeCount\": true,"
        "\"orderBy\": [{\"variable\": \"?v\", \"direction\": \"desc\"}]}}";
    start((freshet_options){0});
    freshet_receipt receipt;
    OK(freshet_transact_json(client,
                             "{\"ops\": [[\"put\", \"e\", {\"a\": [1, 2]},"
                             "{\"validTo\": 9000000000000}]]}",
                             &receipt, &error));
    freshet_event *event;
    OK(freshet_query(client, request, &event, &error));
    cr_assert_neq(freshet_event_generation(event), 0);
    cr_assert_eq(freshet_event_valid_at(event), receipt.time);
    cr_assert_eq(freshet_event_next_boundary(event), 9000000000000);
    cr_assert_str_eq(freshet_event_read_set(event, 0), "a");
    cr_assert_null(freshet_event_read_set(event, 1));
    bool descending = false;
    cr_assert(freshet_event_order_by(event, 0, &descending) == 0 && descending);
    cr_assert_eq(freshet_event_order_by(event, 1, &descending), -1);
    freshet_event_free(event);

    freshet_table *table;
    OK(freshet_table_open(client, request, NULL, NULL, &table, &error));
    OK(freshet_wait(client, receipt.position, &error));
    cr_assert_eq(freshet_table_size(table), 1);
    cr_assert_eq(freshet_table_total_count(table), 2);
    freshet_table_close(table);
}

Test(client, a_built_commit_takes_an_id_and_a_definition_is_shown)
{
    start((freshet_options){0});
    freshet_set(commit, "e", "a", freshet_integer(1));
    freshet_commit_set_id(commit, "once");
    for (int sent = 0; sent < 2; sent++) {
        freshet_receipt receipt;
        OK(freshet_transact(client, commit, &receipt, &error));
        cr_assert(receipt.position == 1 && receipt.duplicate == (sent > 0));
    }
    freshet_event *answer;
    OK(freshet_define(client, FRESHET_NAMED_QUERY, "q", "{\"query\": " VALUES "}", NULL, &error));
    OK(freshet_show_definition(client, FRESHET_NAMED_QUERY, "q", &answer, &error));
    cr_assert(strstr(freshet_event_json(answer, NULL), "\"?v\""));
    freshet_event_free(answer);
}
