/* Live functions, as their callers and their services meet them. */
#include <semaphore.h>
#include <stdatomic.h>

#include "base/system/clock.h"
#include "broker/router/common/handles.h"
#include "client-lib/subscriptions/state.h"
#include "tests/support/rollback.h"
#include "tests/support/story.h"

TestSuite(functions, .timeout = 60);

#define OK(call) cr_assert_eq(call, FRESHET_OK, "%s", error.message)
#define VALUE_OF "{\"in\": [\"?e\"], \"find\": [\"?v\"], \"where\": [[\"?e\", \"v\", \"?v\"]]}"
#define FOLLOW "{'function': 'follow', 'bindings': {'from': 'start'}"

static struct server *server;
static freshet_client *admin;
static freshet_error error;
static atomic_int runs;
static atomic_int outside; /* Something that is not in the database. */
static sem_t release;

static freshet_value read_value(freshet_call *call, freshet_value entity)
{
    freshet_table *rows = freshet_call_query(call, VALUE_OF, &(freshet_binding){"e", entity}, 1);
    return freshet_table_size(rows) ? *freshet_table_row(rows, 0) : freshet_null();
}

static void give(freshet_call *call, freshet_value value)
{
    freshet_call_writef(call, "?", &value, 1);
}

static bool is(freshet_value value, const char *word)
{
    return value.text && strcmp(value.text, word) == 0;
}

/* The value of the entity that the value of `from` names, unless that is one of a few orders. */
static void follow(void *instance_runs, freshet_call *call)
{
    runs++;
    if (instance_runs)
        ++*(atomic_int *)instance_runs;
    freshet_value next = read_value(call, freshet_call_binding(call, "from"));
    freshet_error refusal;
    if (is(next, "hang")) {
        sem_wait(&release);
    } else if (is(next, "fail")) {
        freshet_call_fail(call, FRESHET_CONFLICT, "as ordered");
    } else if (is(next, "forge")) {
        freshet_call_write(call, "1}\n{\"kind\": \"closed\"");
    } else if (is(next, "commit")) {
        freshet_transact_json(admin, "{\"ops\": []}", NULL, &refusal);
        give(call, freshet_text(refusal.message));
    } else if (is(next, "outside")) {
        freshet_call_depends_on(call, "key");
        give(call, freshet_integer(outside));
    } else if (is(next, "who")) {
        give(call, freshet_call_claim(call, "sub"));
    } else if (next.text) {
        give(call, read_value(call, next));
    }
}

/* Whatever a commit moves from a to b, their sum stays 0. */
static void sum(void *context, freshet_call *call)
{
    (void)context;
    int64_t a = read_value(call, freshet_text("a")).integer;
    /* Each run makes one query for the first time, which must open at the run's position. */
    freshet_binding unused = {"n", freshet_integer(++runs)};
    freshet_table *b = freshet_call_query(
        call, "{\"in\": [\"?n\"], \"find\": [\"?v\"], \"where\": [[\"b\", \"v\", \"?v\"]]}",
        &unused, 1);
    if (freshet_table_size(b) != 1 || a + freshet_table_row(b, 0)->integer != 0)
        freshet_call_fail(call, FRESHET_CONFLICT, "half a commit");
    give(call, freshet_integer(a));
}

static const char *token(const char *sub, const char *rights)
{
    struct outcome made = command_run(
        NULL, NULL, WORDS("token", "--data", server->data, "--sub", sub, "--rights", rights));
    return strsep(&made.out, "\n");
}

static freshet_client *user(const char *sub)
{
    return connect_with(server, (freshet_options){.token = token(sub, "named")});
}

static void stop(void *service)
{
    freshet_service_stop(*(freshet_service **)service);
    *(freshet_service **)service = NULL;
}

static freshet_service **serve(freshet_options options, atomic_int *instance_runs)
{
    const freshet_function functions[] = {{"follow", follow, instance_runs}, {"sum", sum, NULL}};
    freshet_service **service = scratch_keep(calloc(1, sizeof *service), free);
    options.endpoint = server->endpoint;
    options.token = token("service", "function");
    OK(freshet_service_start(&options, functions, COUNT_OF(functions), service, &error));
    return scratch_keep(service, stop);
}

static void start(void)
{
    server = server_start(NULL);
    admin = connect_to(server);
    commit(admin, "['set', 'start', 'v', 'a'], ['set', 'a', 'v', 1], ['set', 'b', 'v', -1]");
}

static void set(const char *entity, const char *value)
{
    commit(admin, "['set', '%s', 'v', %s]", entity, value);
}

/* The events since the last call, through the head: "initial 1; snapshot 2; error commit.conflict".
 */
static const char *values_of(struct feed *feed)
{
    if (feed->subscription)
        catch_up(feed->client, head_of(admin));
    const char *text = "";
    while (feed->told < json_array_size(feed->events)) {
        const json_t *event = json_array_get(feed->events, feed->told++);
        const json_t *value = json_object_get(event, "value");
        const char *code = text_at(json_object_get(event, "error"), "code");
        text = scratch_printf("%s%s%s %s%s%s", text, *text ? "; " : "", text_at(event, "kind"),
                              value ? dump(value) : code, text_at(event, "cause"),
                              json_is_true(json_object_get(event, "terminal")) ? "!" : "");
    }
    return text;
}

#define ASSERT_VALUES(feed, wanted) ASSERT_TEXT(values_of(feed), wanted)

Test(functions, it_runs_again_only_for_what_its_last_run_read)
{
    start();
    serve((freshet_options){0}, NULL);
    struct feed *feed = watch(admin, FOLLOW "}");
    ASSERT_VALUES(feed, "initial 1");
    set("b", "2");
    ASSERT_VALUES(feed, "");
    cr_assert_eq(runs, 1);
    set("start", "'b'");
    ASSERT_VALUES(feed, "snapshot 2");
    set("a", "2");
    ASSERT_VALUES(feed, "");
    cr_assert_eq(runs, 2);
    set("start", "'a'");
    ASSERT_VALUES(feed, "");
    cr_assert_eq(runs, 3);

    struct feed *second = watch(connect_to(server), FOLLOW "}");
    ASSERT_VALUES(second, "initial 2");
    ASSERT_TEXT(dump(json_object_get(ask(admin, FOLLOW "}"), "value")), "2");
    cr_assert_eq(runs, 3, "equal callers share a run");
    set("a", "0.1");
    ASSERT_CONTAINS(command_run(server, quoted(FOLLOW "}"), WORDS("query")).out, "\"value\":0.1,");
}

Test(functions, a_burst_gives_few_runs_in_order_and_each_at_one_position)
{
    start();
    serve((freshet_options){0}, NULL);
    struct feed *feed = watch(admin, "{'function': 'sum', 'coalesceMs': 20}");
    struct feed *eager = watch(admin, "{'function': 'sum', 'coalesceMs': 0}");
    int64_t began = clock_steady_ms();
    for (int i = 2; i <= 200; i++)
        commit(admin, "['set', 'a', 'v', %d], ['set', 'b', 'v', %d]", i, -i);
    for (struct feed **each = (struct feed *[]){feed, eager, NULL}; *each; each++) {
        cr_assert_null(strstr(values_of(*each), "error"));
        int64_t before = 0;
        for (size_t i = 0; i < json_array_size((*each)->events); i++) {
            const json_t *event = json_array_get((*each)->events, i);
            cr_assert_gt(number_at(event, "position"), before);
            before = number_at(event, "position");
            cr_assert_eq(number_at(event, "value"), before);
        }
        cr_assert_eq(before, 200);
    }
    cr_assert_leq((int64_t)json_array_size(feed->events), 2 + (clock_steady_ms() - began) / 19);
}

Test(functions, only_an_accepted_invalidate_of_its_key_runs_it_again)
{
    start();
    serve((freshet_options){0}, NULL);
    set("start", "'outside'");
    struct feed *feed = watch(admin, FOLLOW "}");
    outside = 7;
    commit(admin, "['invalidate', 'other'], ['put', 'key', {}]");
    const char *refused = quoted("{'ops': [['invalidate', 'key'], ['expect', 'a', 'v', 9]]}");
    cr_assert_eq(freshet_transact_json(admin, refused, NULL, NULL), FRESHET_CONFLICT);
    set("b", "0");
    ASSERT_VALUES(feed, "initial 0");
    for (int i = 1; i <= 10; i++) {
        outside = i;
        commit(admin, "['invalidate', 'key']");
        ASSERT_VALUES(feed, scratch_printf("snapshot %d", i));
    }
}

Test(functions, a_run_that_fails_hangs_or_commits_does_not_end_the_watch)
{
    start();
    sem_init(&release, 0, 0);
    serve((freshet_options){.run_timeout_ms = 1000, .run_threads = 1}, NULL);
    struct feed *feed = watch(connect_to(server), FOLLOW "}");
    set("start", "'fail'");
    ASSERT_VALUES(feed, "initial 1; error commit.conflict");
    ASSERT_CONTAINS(dump(ask(admin, FOLLOW "}")), "function follow: as ordered");
    set("start", "'forge'");
    ASSERT_VALUES(feed, "error query.invalid");
    set("start", "'commit'");
    ASSERT_VALUES(feed, "snapshot \"the live function \\\"follow\\\" cannot commit\"");
    set("start", "'hang'");
    ASSERT_VALUES(feed, "error query.too_expensive");
    ASSERT_CONTAINS(dump(ask(admin, "{'function': 'sum'}")), "stuck");
    set("start", "'a'");
    size_t count = json_array_size(feed->events);
    sem_post(&release);
    feed_await(feed, count + 1);
    ASSERT_VALUES(feed, "snapshot 1");
}

static void define(freshet_definition_kind kind, const char *name, const char *json)
{
    OK(freshet_define(admin, kind, name, quoted("%s", json), NULL, &error));
}

Test(functions, it_reads_as_its_caller_and_may_have_a_guard)
{
    start();
    serve((freshet_options){0}, NULL);
    commit(admin, "['assert', 'start', 'reader', 'ann'], ['assert', 'start', 'reader', 'bob'],"
                  "['assert', 'a', 'reader', 'ann'], ['assert', 'start', 'caller', 'ann']");
    struct feed *ann = watch(user("ann"), FOLLOW "}");
    struct feed *bob = watch(user("bob"), FOLLOW "}");
    define(FRESHET_POLICY, "p",
           "{'attributes': ['v'], 'where': [['?entity', 'reader', '?auth.sub']]}");
    ASSERT_VALUES(ann, "initial 1");
    ASSERT_VALUES(bob, "initial 1; snapshot null");
    set("start", "'who'");
    ASSERT_VALUES(bob, "snapshot \"bob\"");

    define(FRESHET_NAMED_QUERY, "follow",
           "{'in': ['?from'], 'allow': [['?from', 'caller', '?auth.sub']]}");
    feed_await(bob, SIZE_MAX);
    ASSERT_VALUES(bob, "closed query.redefined");
    ASSERT_ROWS(ask(bob->client, FOLLOW "}"), "forbidden");
    ASSERT_ROWS(ask(admin, "{'name': 'follow'}"), "query.invalid");
    ann = watch(ann->client, FOLLOW "}");
    commit(admin, "['retract', 'start', 'caller'], ['set', 'start', 'v', 'a']");
    feed_await(ann, SIZE_MAX);
    ASSERT_VALUES(ann, "initial \"ann\"; revoked ");
}

static void note_refusal(void *code, const freshet_event *event)
{
    *(freshet_code *)code = freshet_event_error(event)->code;
}

Test(functions, losing_access_does_not_wait_for_a_run)
{
    start();
    sem_init(&release, 0, 0);
    serve((freshet_options){.run_timeout_ms = 100000}, NULL);
    define(FRESHET_NAMED_QUERY, "follow", "{'allow': [['start', 'caller', '?auth.sub']]}");
    commit(admin, "['assert', 'start', 'caller', 'ann'], ['set', 'start', 'v', 'hang']");
    freshet_client *ann = user("ann");
    freshet_code code = FRESHET_OK;
    OK(freshet_query_async(ann, quoted(FOLLOW "}"), note_refusal, &code, &error));
    while (!runs)
        OK(freshet_process(ann, 5, &error));
    commit(admin, "['retract', 'start', 'caller']");
    while (!code)
        OK(freshet_process(ann, -1, &error));
    sem_post(&release);
    cr_assert_eq(code, FRESHET_FORBIDDEN);
}

Test(functions, only_its_host_can_read_as_a_caller)
{
    start();
    freshet_service *refused;
    freshet_options options = {.endpoint = server->endpoint, .token = token("eve", "named,query")};
    const freshet_function function = {"follow", follow, NULL};
    cr_assert_eq(freshet_service_start(&options, &function, 1, &refused, &error),
                 FRESHET_FORBIDDEN);

    serve((freshet_options){0}, NULL);
    watch(admin, FOLLOW "}");
    struct handles first = {0}; /* To name the router's first call. */
    struct feed *stolen = feed_open(connect_with(server, options),
                                    quoted("{'find': ['?v'], 'where': [['a', 'v', '?v']]}"));
    stolen->subscription->call = handles_add(&first, &first);
    stolen->subscription->request.at = 1;
    handles_free(&first);
    feed_await(stolen, 1);
    ASSERT_VALUES(stolen, "error forbidden!");
    ASSERT_ROWS(ask(admin, "{'function': 'other'}"), "query.not_found");
}

Test(functions, instances_share_the_calls_and_take_over_and_outlive_a_restart)
{
    start();
    static atomic_int counts[2];
    freshet_service **first = serve((freshet_options){0}, &counts[0]);
    freshet_service **second = serve((freshet_options){0}, &counts[1]);
    struct feed *ann = watch(user("ann"), FOLLOW "}");
    struct feed *bob = watch(user("bob"), FOLLOW "}");
    cr_assert(counts[0] == 1 && counts[1] == 1);
    stop(first);
    set("a", "2");
    ASSERT_VALUES(ann, "initial 1; snapshot 2");
    ASSERT_VALUES(bob, "initial 1; snapshot 2");

    stop(second);
    feed_await(ann, 3);
    ASSERT_VALUES(ann, "error unavailable");
    serve((freshet_options){0}, NULL);
    set("a", "3");
    while (number_at(last_event(ann), "value") != 3)
        feed_await(ann, json_array_size(ann->events) + 1);
    server_crash(server);
    server_restart(server, NULL);
    set("a", "4");
    while (ann->subscription && number_at(last_event(ann), "value") != 4)
        feed_await(ann, json_array_size(ann->events) + 1);
    cr_assert_eq(number_at(last_event(ann), "value"), 4, "%s", dump(ann->events));
}

Test(functions, a_laggard_gets_the_latest_value_however_large)
{
    start();
    serve((freshet_options){0}, NULL);
    struct feed *prompt = watch(admin, FOLLOW "}");
    struct feed *slow = watch(connect_with(server, (freshet_options){.credit = 1}), FOLLOW "}");
    freshet_hold(slow->subscription, true);
    for (int i = 2; i <= 6; i++) {
        set("a", scratch_printf("%d", i));
        values_of(prompt);
    }
    set("a", scratch_printf("'%s'", repeated("x", 600000)));
    values_of(prompt);
    freshet_hold(slow->subscription, false);
    values_of(slow);
    cr_assert_leq(json_array_size(slow->events), 4);
    cr_assert_eq(strlen(text_at(last_event(slow), "value")), 600000);
    cr_assert_eq(strlen(text_at(ask(admin, FOLLOW "}"), "value")), 600000);
}

Test(functions, callers_get_the_true_value_after_the_folder_is_put_back, .init = start)
{
    freshet_service **service = serve((freshet_options){0}, NULL);
    const char *copy = server_snapshot(server);
    set("a", "2");
    struct feed *feed = watch(user("ann"), FOLLOW "}");
    ASSERT_TEXT(values_of(feed), "initial 2");
    const char *resume = text_at(last_event(feed), "resume");
    server_crash(server);
    stop(service);
    server->data = copy;
    server_restart(server, NULL);
    admin = connect_to(server);
    set("a", "3");

    /* Both are back before the service, and wait for it. */
    struct feed *resumed =
        feed_open(feed->client, quoted(FOLLOW ", 'resume': '%s', 'haveRows': true}", resume));
    feed_await(feed, 2);
    feed_await(resumed, 1);
    serve((freshet_options){0}, NULL);
    feed_await(feed, 3);
    feed_await(resumed, 2);
    ASSERT_TEXT(values_of(feed), "error unavailable; initial 3");
    ASSERT_TEXT(values_of(resumed), "error unavailable; initial 3");
}
