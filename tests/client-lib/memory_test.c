/* Each allocation of each story fails in turn, against a real server. A call then succeeds or gives
 * FRESHET_NO_MEMORY, the next try succeeds, and no result is wrong. LeakSanitizer does the rest. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "client-lib/connection/state.h"
#include "tests/client-lib/allocation.h"
#include "tests/support/scratch.h"
#include "tests/support/server.h"

#define VALUES "{\"find\": [\"?v\"], \"where\": [[\"e\", \"a\", \"?v\"]]}"

static struct server *server;
static freshet_client *client;
static freshet_client *writer; /* It has its buffers before any story begins. */
static freshet_error error;
static unsigned failing;
static int64_t value; /* Of the one fact. */

static void start(void)
{
    setenv("TMPDIR", "/dev/shm", 0); /* For thousands of commits. */
    server = server_start(WORDS("--workers", "1"));
    allocation_include_jansson();
}

TestSuite(memory, .init = start, .timeout = 200);

static bool is_short(freshet_code code, int line)
{
    if (code && (code != FRESHET_NO_MEMORY || !allocation_has_failed()))
        cr_assert_fail("line %d, allocation %u: %s: %s", line, failing, freshet_code_name(code),
                       error.message);
    return code;
}

#define RETRY(call) \
    cr_assert(!is_short(call, __LINE__) || !is_short(call, __LINE__), "allocation %u", failing)

static freshet_options options(void)
{
    return (freshet_options){.creds = server->creds, .timeout_ms = 20000};
}

static void fail_each_allocation(const char *name, void (*story)(void))
{
    freshet_options plain = options();
    cr_assert_eq(freshet_connect(&plain, &writer, NULL), FRESHET_OK);
    /* Twice each: how many allocations come before a given one can differ from run to run. */
    for (unsigned run = 0, has_failed = true; has_failed; run++) {
        cr_assert_eq(freshet_connect(&plain, &client, NULL), FRESHET_OK);
        allocation_fail_at(failing = 1 + run / 2);
        story();
        freshet_close(client);
        has_failed = allocation_has_failed();
        allocation_fail_at(0);
    }
    freshet_close(writer);
    cr_assert_gt(failing, 3);
    cr_log_info("%s: %u allocations", name, failing - 1);
}

#define STORY(name)                                \
    static void name##_story(void);                \
    Test(memory, name)                             \
    {                                              \
        fail_each_allocation(#name, name##_story); \
    }                                              \
    static void name##_story(void)

static freshet_code set_value(freshet_client *by, freshet_receipt *receipt)
{
    freshet_commit *commit = freshet_commit_new();
    if (!commit)
        return FRESHET_NO_MEMORY;
    freshet_set(commit, "e", "a", freshet_integer(value));
    freshet_code code = freshet_transact(by, commit, receipt, &error);
    freshet_commit_free(commit);
    return code;
}

static uint64_t raise_value(freshet_client *by)
{
    freshet_receipt receipt = {0};
    value++;
    RETRY(set_value(by, &receipt));
    return receipt.position;
}

static void expect_value(void)
{
    freshet_event *result;
    RETRY(freshet_query(client, VALUES, &result, &error));
    freshet_rows rows = freshet_event_rows(result);
    freshet_value got;
    cr_assert(rows.count == 1 && freshet_rows_next(&rows, &got, 1) && got.integer == value);
    const char *json = freshet_event_json(result, NULL);
    cr_assert(json ? json[strlen(json) - 1] == '}' : allocation_has_failed());
    freshet_event_free(result);
}

STORY(connecting_and_renewing)
{
    freshet_options chosen = options();
    chosen.tenant = chosen.database = "default";
    freshet_close(client);
    RETRY(freshet_connect(&chosen, &client, &error));
    RETRY(freshet_renew(client, server->token, &error));
    RETRY(freshet_act_as(client, server->token, &error));
    RETRY(freshet_start_thread(client, &error));
    raise_value(client);
}

STORY(committing_and_asking)
{
    char json[100];
    (void)snprintf(json, sizeof json, "{\"ops\": [[\"put\", \"e\", {\"a\": [%ld]}]]}", ++value);
    RETRY(freshet_transact_json(client, json, NULL, &error));
    expect_value();
    freshet_receipt receipt;
    RETRY(freshet_define(client, FRESHET_NAMED_QUERY, "q", "{\"query\":" VALUES "}", &receipt,
                         &error));
    cr_assert_gt(receipt.position, 0);
}

static void lose_link(void)
{
    static const struct error cut = {.code = ERROR_UNAVAILABLE};
    if (core_has_link(&client->core))
        core_link_lost(&client->core, &cut, clock_steady_ms());
}

static void follow(void *seen, const freshet_event *event)
{
    cr_assert_not(freshet_event_is_terminal(event), "allocation %u", failing);
    freshet_rows rows = freshet_event_rows(event);
    for (freshet_value got; freshet_rows_next(&rows, &got, 1);)
        cr_assert_eq(got.integer, ++*(int64_t *)seen, "allocation %u", failing);
}

STORY(watching_through_a_reconnect)
{
    static int64_t seen;
    seen = value;
    uint64_t position = raise_value(writer);
    freshet_subscription *subscription;
    RETRY(freshet_watch(client, VALUES, follow, &seen, &subscription, &error));
    RETRY(freshet_wait(client, position, &error));
    RETRY(freshet_renew_watch(subscription, server->token, &error));
    lose_link();
    raise_value(writer);
    position = raise_value(client);
    RETRY(freshet_wait(client, position, &error));
    cr_assert_eq(seen, value, "allocation %u", failing);
}

STORY(reading_a_feed)
{
    freshet_feed *feed;
    RETRY(freshet_feed_open(client, VALUES, &feed, &error));
    for (int i = 0; i < 2; i++) {
        const freshet_event *event;
        raise_value(writer);
        if (is_short(freshet_next(feed, -1, &event, &error), __LINE__))
            return;
        cr_assert_eq(freshet_event_kind_of(event), i ? FRESHET_EVENT_DELTA : FRESHET_EVENT_INITIAL);
    }
}

/* A table that runs out of memory fails, and says so. */
static bool shows_value(freshet_table *table, uint64_t position)
{
    if (is_short(freshet_wait(client, position, &error), __LINE__) && !freshet_table_error(table))
        RETRY(freshet_wait(client, position, &error));
    if (freshet_table_error(table))
        return !is_short(freshet_table_error(table)->code, __LINE__);
    cr_assert(freshet_table_size(table) == 1 && freshet_table_row(table, 0)->integer == value,
              "allocation %u", failing);
    bool is_found = freshet_table_find(table, "v", freshet_integer(value), 0);
    cr_assert(is_found || freshet_table_error(table), "allocation %u", failing);
    return is_found;
}

static void keep_table(const char *request)
{
    const char *path = scratch_printf("%s/tables", server->data);
    freshet_table *table;
    RETRY(freshet_table_open(client, request, NULL, NULL, &table, &error));
    for (int i = 0; i < 2; i++)
        if (!shows_value(table, raise_value(writer)))
            return;
    RETRY(freshet_save_tables(client, path, &error));
    freshet_table_close(table);
    RETRY(freshet_load_tables(client, path, &error));
    RETRY(freshet_table_open(client, request, NULL, NULL, &table, &error));
    shows_value(table, raise_value(writer));
}

STORY(keeping_a_live_table)
{
    keep_table(VALUES);
}

STORY(applying_patches)
{
    keep_table("{\"find\": [\"?v\", \"?e\", {\"as\": \"?nest\", \"query\": " VALUES "}],"
               " \"key\": [\"?e\"], \"where\": [[\"?e\", \"a\", \"?v\"]]}");
}

static void add_binding(void *unused, freshet_call *call)
{
    (void)unused;
    freshet_call_depends_on(call, "key");
    const freshet_value *row = freshet_table_row(freshet_call_query(call, VALUES, NULL, 0), 0);
    char sum[32];
    (void)snprintf(sum, sizeof sum, "%ld",
                   (row ? row->integer : 0) + freshet_call_binding(call, "n").integer);
    freshet_call_write(call, sum);
}

STORY(serving_a_live_function)
{
    static const freshet_function function = {"sum", add_binding, NULL};
    freshet_options chosen = options();
    chosen.run_threads = 1;
    freshet_service *service;
    raise_value(writer);
    /* A client that is short of memory drops its link, which makes things unavailable. */
    freshet_code code = freshet_service_start(&chosen, &function, 1, &service, &error);
    if (code == FRESHET_UNAVAILABLE ? allocation_has_failed() : is_short(code, __LINE__))
        return;
    freshet_event *result;
    code = freshet_query(client, "{\"function\": \"sum\", \"bindings\": {\"n\": 1000000}}", &result,
                         &error);
    if (code != FRESHET_UNAVAILABLE && code != FRESHET_NOT_FOUND && !is_short(code, __LINE__))
        cr_assert_eq(strtol(freshet_event_value(result).text, NULL, 10), value + 1000000,
                     "allocation %u", failing);
    cr_assert(result || allocation_has_failed());
    freshet_event_free(result);
    freshet_service_stop(service);
}

Test(memory, connecting_with_too_few_descriptors_is_an_error)
{
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    freshet_options plain = options();
    rlim_t limit = 0;
    for (freshet_code code = FRESHET_UNAVAILABLE; code; freshet_close(client)) {
        cr_assert_lt(++limit, 200);
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, usual.rlim_max});
        code = freshet_connect(&plain, &client, &error);
        setrlimit(RLIMIT_NOFILE, &usual);
        cr_assert(!code || code == FRESHET_UNAVAILABLE, "%s", error.message);
    }
}
