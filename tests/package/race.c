/* Keeps the header's thread rules from several threads at once, for ThreadSanitizer to watch. It is
 * a plain program because Criterion cannot run under that. */
#include <freshet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define BALANCE_OF(who) "{\"find\": [\"?n\"], \"where\": [[\"" who "\", \"balance\", \"?n\"]]}"
#define REQUIRE(condition) require(condition, #condition)

enum { THREADS = 3, ROUNDS = 40, TIMEOUT_MS = 20000 };

static freshet_client *client;
static freshet_table *ann;
static freshet_table *bob;
static _Thread_local freshet_error error;
static int changes; /* Guarded by the client's lock. */

static void require(bool holds, const char *condition)
{
    if (holds)
        return;
    fprintf(stderr, "not so: %s (%s)\n", condition, error.message);
    abort();
}

static void check_balances(void)
{
    freshet_lock(client);
    const freshet_value *hers = freshet_table_row(ann, 0);
    REQUIRE(!hers || freshet_table_find(bob, "n", freshet_integer(-hers->integer), 0));
    freshet_unlock(client);
}

static void on_change(void *context, freshet_table *table, const freshet_change *change)
{
    (void)context;
    (void)table;
    (void)change;
    changes++;
    check_balances();
}

static void total(void *context, freshet_call *call)
{
    (void)context;
    const freshet_value *hers =
        freshet_table_row(freshet_call_query(call, BALANCE_OF("ann"), NULL, 0), 0);
    const freshet_value *his =
        freshet_table_row(freshet_call_query(call, BALANCE_OF("bob"), NULL, 0), 0);
    freshet_call_depends_on(call, "rates");
    freshet_value sum = freshet_integer(hers && his ? hers->integer + his->integer : 0);
    freshet_call_writef(call, "?", &sum, 1);
}

static void move_money(freshet_commit *commit, int64_t amount, freshet_feed *feed)
{
    freshet_receipt receipt;
    freshet_commit_clear(commit);
    freshet_set(commit, "ann", "balance", freshet_integer(amount));
    freshet_set(commit, "bob", "balance", freshet_integer(-amount));
    freshet_invalidate(commit, "rates");
    REQUIRE(!freshet_transact(client, commit, &receipt, &error));
    REQUIRE(!freshet_wait(client, receipt.position, &error));
    const freshet_event *event;
    do
        REQUIRE(!freshet_next(feed, TIMEOUT_MS, &event, &error));
    while (freshet_event_position(event) < receipt.position);
}

static void *work(void *first_amount)
{
    freshet_commit *commit = freshet_commit_new();
    for (int round = 0; round < ROUNDS; round++) {
        freshet_feed *feed;
        freshet_table *passing;
        freshet_event *result;
        REQUIRE(!freshet_feed_open(client, BALANCE_OF("ann"), &feed, &error));
        REQUIRE(!freshet_table_open(client, BALANCE_OF("bob"), NULL, NULL, &passing, &error));
        move_money(commit, *(int *)first_amount + round, feed);
        check_balances();
        REQUIRE(!freshet_query(client, "{\"function\": \"total\"}", &result, &error));
        REQUIRE(strcmp(freshet_event_value(result).text, "0") == 0);
        freshet_event_free(result);
        freshet_table_close(passing);
        freshet_feed_close(feed);
    }
    freshet_commit_free(commit);
    return NULL;
}

int main(void)
{
    freshet_test_server *server;
    REQUIRE(!freshet_test_server_start(NULL, NULL, &server, &error));
    freshet_options options = freshet_test_server_options(server);
    REQUIRE(!freshet_connect(&options, &client, &error));
    REQUIRE(!freshet_table_open(client, BALANCE_OF("ann"), on_change, NULL, &ann, &error));
    REQUIRE(!freshet_table_open(client, BALANCE_OF("bob"), on_change, NULL, &bob, &error));
    REQUIRE(!freshet_start_thread(client, &error));
    freshet_service *service;
    freshet_feed *totals;
    REQUIRE(!freshet_service_start(&options, &(freshet_function){"total", total, NULL}, 1, &service,
                                   &error));
    REQUIRE(!freshet_feed_open(client, "{\"function\": \"total\"}", &totals, &error));

    pthread_t threads[THREADS];
    int first_amounts[THREADS];
    for (int i = 0; i < THREADS; i++) {
        first_amounts[i] = 1 + i * ROUNDS;
        REQUIRE(!pthread_create(&threads[i], NULL, work, &first_amounts[i]));
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    freshet_service_stop(service);
    freshet_close(client);
    freshet_test_server_stop(server);
    REQUIRE(changes >= 2 * ROUNDS);
    return 0;
}
