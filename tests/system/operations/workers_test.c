/* Remote workers and their replicas, as real processes. parity_test.c has them under faults. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/system/fleet.h"

TestSuite(workers, .timeout = 120);

#define NUMBERS "{'find': ['?n'], 'where': [['?e', ':x/n', '?n']]}"
#define COUNT \
    "{'find': ['?c'], 'where': [['?e', ':x/n', '?n']], 'aggregate': [['count', '?e', '?c']]}"

static uint64_t set_number(freshet_client *client, int number)
{
    return commit(client, "['put', 'e', {':x/n': %d}]", number);
}

/* Gives a descriptor by which was_kept() can tell whether the replica has been made anew. */
static int mark_replica(const struct server *worker)
{
    int file = open(scratch_printf("%s/replica/journal.mdb", worker->data), O_RDONLY | O_CLOEXEC);
    cr_assert_geq(file, 0);
    return file;
}

static bool was_kept(int mark)
{
    struct stat status;
    cr_assert_eq(fstat(mark, &status), 0);
    return status.st_nlink > 0;
}

Test(workers, with_none_commits_go_on_and_watches_wait_and_then_catch_up)
{
    struct server *server = server_start(WORDS("--workers", "0"));
    freshet_client *client = connect_to(server);
    set_number(client, 1);
    struct feed *feed = feed_open(client, quoted(NUMBERS));
    set_number(client, 2);
    cr_assert_eq(json_array_size(feed->events), 0);
    struct server *worker = remote_worker_start(server);
    ASSERT_NEWS(feed, "initial@2 2");

    int mark = mark_replica(worker);
    server_crash(worker);
    set_number(client, 3);
    set_number(client, 4);
    remote_worker_restart(worker);
    ASSERT_NEWS(feed, "delta@3 +3 -2; delta@4 +4 -3");
    ASSERT_ROWS(ask(client, "{'query': " NUMBERS ", 'at': 1}"), "1");
    cr_assert(was_kept(mark), "it copied a snapshot again");
}

Test(workers, one_whose_range_is_trimmed_starts_over_from_a_snapshot)
{
    struct server *server = server_start(WORDS("--workers", "0", "--retain-positions", "0",
                                               "--retain-ms", "0", "--checkpoint-positions", "1"));
    freshet_client *client = connect_to(server);
    struct server *worker = remote_worker_start(server);
    commit_each(client, 30000, "['assert', 'e%1$d', ':x/n', %1$d]");
    struct feed *feed = watch(client, COUNT);
    ASSERT_NEWS(feed, "initial@1 30000");
    int mark = mark_replica(worker);
    server_stop(worker);
    for (int i = 0; i < 3; i++)
        set_number(client, -i);
    while (
        number_at(json_array_get(
                      json_object_get(order(client, "{'command': 'databases'}"), "databases"), 0),
                  "oldestPosition") < 3)
        usleep(5000);
    remote_worker_restart(worker);
    cr_assert_not(was_kept(mark));
    ASSERT_NEWS(feed, "rehydrate@4 30001");
    commit(client, "['assert', 'f', ':x/n', 0]");
    ASSERT_NEWS(feed, "delta@5 +30002 -30001");
}

Test(workers, one_follows_new_dropped_and_restored_databases)
{
    const char *const *flags = WORDS("--workers", "0");
    struct server *server = server_start(flags);
    struct server *worker = remote_worker_start(server);
    freshet_client *admin = connect_to(server);
    freshet_options other = {.token = token_for(server, "acme", "shop")};
    ASSERT_ROWS(ask(connect_with(server, other), NUMBERS), "");
    set_number(connect_with(server, other), 1);
    ASSERT_ROWS(ask(connect_with(server, other), NUMBERS), "1");
    order(admin, "{'command': 'drop', 'tenant': 'acme', 'database': 'shop'}");
    set_number(connect_with(server, other), 2);
    ASSERT_ROWS(ask(connect_with(server, other), NUMBERS), "2");

    const char *backup = scratch_printf("%s/backup", scratch_folder());
    order(admin, "{'command': 'backup', 'path': '%s'}", backup);
    set_number(connect_with(server, other), 3);
    ASSERT_ROWS(ask(connect_with(server, other), NUMBERS), "3");
    int mark = mark_replica(worker);
    server_stop(server);
    server_restart(server, flags);
    ASSERT_ROWS(ask(connect_with(server, other), NUMBERS), "3");
    cr_assert(was_kept(mark));

    server_stop(server);
    server->data = scratch_printf("%s/restored", scratch_folder());
    cr_assert_eq(
        command_run(NULL, NULL, WORDS("restore", backup, "--data", server->data, "--keys", backup))
            .status,
        0);
    server_restart(server, flags);
    set_number(connect_with(server, other), 4);
    ASSERT_ROWS(ask(connect_with(server, other), NUMBERS), "4");
    cr_assert_not(was_kept(mark));
}

Test(workers, a_replica_that_was_open_when_the_machine_went_down_is_not_trusted)
{
    struct server *server = server_start(WORDS("--workers", "0"));
    freshet_client *client = connect_to(server);
    set_number(client, 1);
    struct server *worker = remote_worker_start(server);
    int mark = mark_replica(worker);
    server_crash(worker);
    int state = open(scratch_printf("%s/replica/state", worker->data), O_WRONLY | O_CLOEXEC);
    cr_assert_eq(write(state, "another boot", 12), 12);
    remote_worker_restart(worker);
    cr_assert_not(was_kept(mark));
    ASSERT_ROWS(ask(client, NUMBERS), "1");
}

/* It could never answer if it lost its lease meanwhile, and the answer is the server's budget. */
Test(workers, a_busy_one_keeps_its_lease_and_evaluates_under_the_servers_settings)
{
    struct server *server =
        server_start(WORDS("--workers", "0", "--worker-lease-ms", "400", "--query-steps",
                           "10000000", "--max-delta-bytes", "100"));
    freshet_client *client = connect_to(server);
    remote_worker_start(server);
    struct feed *feed = watch(client, NUMBERS);
    commit_each(client, 9000, "['assert', 'e%1$d', ':x/n', %1$d]");
    feed_await(feed, 2);
    ASSERT_TEXT(text_at(last_event(feed), "kind"), "rehydrate");
    ASSERT_ROWS(
        ask(client,
            "{'find': ['?a'], 'where': [['?a', ':x/n', '?x'], ['?b', ':x/n', '?y'], "
            "['?c', ':x/n', '?z'], ['<', '?x', '?y'], ['<', '?y', '?z'], ['<', '?z', '?x']]}"),
        "query.too_expensive");
}

Test(workers, only_an_operator_may_add_one)
{
    struct server *server = server_start(NULL);
    json_t *creds = scratch_json(json_load_file(server->creds, 0, NULL));
    json_object_set_new(creds, "token", json_string(token_for(server, "acme", "shop")));
    const char *folder = scratch_folder(), *path = scratch_printf("%s/creds", folder);
    cr_assert_eq(json_dump_file(creds, path, 0), 0);
    struct outcome outcome =
        command_run(NULL, NULL, WORDS("worker", "--join", path, "--data", folder));
    cr_assert_eq(outcome.status, 1);
    ASSERT_CONTAINS(outcome.err, "operator");
}

Test(workers, one_whose_key_is_withdrawn_is_cut_off)
{
    struct server *server = server_start(WORDS("--workers", "0"));
    freshet_client *admin = connect_to(server);
    struct server own = {.creds = scratch_printf("%s/creds", scratch_folder())};
    const char *const *issue =
        WORDS("creds", "hand", "--rights", "operator", "--data", server->data, "--out", own.creds);
    cr_assert_eq(command_run(NULL, NULL, issue).status, 0);
    struct server *worker = remote_worker_start(&own);
    await_workers(admin, 1);
    command_run(NULL, NULL, WORDS("creds", "hand", "--withdraw", "--data", server->data));
    await_workers(admin, 0);
    cr_assert_eq(server_await_exit(worker), 1);
}
