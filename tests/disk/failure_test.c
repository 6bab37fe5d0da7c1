/* What each kind of client hears when the real program's disk fails a sync, or is full. */
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "base/system/process.h"
#include "store/log/disk.h"
#include "tests/disk/power.h"
#include "tests/support/story.h"

TestSuite(failed_sync, .timeout = 120);
TestSuite(full_disk, .timeout = 120);

#define VALUES "{'find': ['?v'], 'where': [['e', ':a', '?v']]}"
#define IN_DOUBT "may or may not"

static struct server *server;

/* The `power` suite judges what a cut would leave. Here only the failures are wanted. */
static int pass_over_image(const char *image, struct error *error)
{
    (void)image, (void)error;
    return 0;
}

static freshet_client *start(freshet_options options)
{
    server = server_start_in(scratch_printf("%s/data", power_begin(pass_over_image)), NULL);
    return connect_with(server, options);
}

static void fail_next_sync(const char *file)
{
    power_fail_sync(scratch_printf("%s/%s", server->data, file), false);
}

static void await_failure(freshet_client *client)
{
    while (!number_at(json_object_get(order(client, "{'command':'stats'}"), "journal"), "failing"))
        continue;
}

static void keep_outcome(void *outcome, const freshet_receipt *receipt,
                         const freshet_error *refusal)
{
    *(const char **)outcome = scratch_printf(
        "%s", receipt ? scratch_printf("@%d", (int)receipt->position) : refusal->message);
}

static void send_value(freshet_client *client, const char *value, const char **outcome)
{
    freshet_commit *draft = freshet_commit_new();
    freshet_commit_parse(draft, quoted("{'ops': [['assert', 'e', ':a', '%s']]}", value));
    cr_assert_eq(freshet_transact_async(client, draft, keep_outcome, outcome, NULL), FRESHET_OK);
    freshet_commit_free(draft);
    freshet_flush(client);
}

static void commit_across_failure(const char *file, const char *value)
{
    freshet_client *client = start((freshet_options){0}), *other = connect_to(server);
    const char *first = NULL, *second = NULL;
    fail_next_sync(file);
    send_value(client, value, &first);
    await_failure(other);
    send_value(client, "next", &second);
    ASSERT_ROWS(ask(client, VALUES), "");
    cr_assert_eq(freshet_transact_json(other, quoted("{'ops': [['assert', 'e', ':a', 'refused']]}"),
                                       NULL, NULL),
                 FRESHET_UNAVAILABLE);
    ASSERT_ROWS(ask(client, VALUES), "");
    cr_assert(!first && !second, "it heard: %s", first);

    server_stop(server);
    server_restart(server, NULL);
    cr_assert_eq(freshet_drain(client, 0, NULL), FRESHET_OK);
    ASSERT_TEXT(first, "@1");
    ASSERT_TEXT(second, "@2");
    cr_assert_eq(json_array_size(json_object_get(ask(client, VALUES), "rows")), 2);
}

Test(failed_sync, a_commit_in_the_wal_gets_its_receipt_after_the_restart_and_reads_go_on)
{
    commit_across_failure(WAL_FILE, "small");
}

Test(failed_sync, so_does_one_that_goes_straight_to_lmdb)
{
    commit_across_failure(JOURNAL_FILE, repeated("x", 40000));
}

Test(failed_sync, access_that_rests_on_the_clock_ends_when_no_tick_can_be_written)
{
    freshet_client *admin = start((freshet_options){0});
    cr_assert_eq(freshet_define(admin, FRESHET_NAMED_QUERY, "timed",
                                quoted("{'query': " VALUES ", 'allow': [['now', '?now']]}"), NULL,
                                NULL),
                 FRESHET_OK);
    struct outcome token = command_run(
        NULL, NULL, WORDS("token", "--data", server->data, "--sub", "ann", "--rights", "named"));
    freshet_client *ann =
        connect_with(server, (freshet_options){.token = strsep(&token.out, "\n")});
    struct feed *guarded = watch(ann, "{'name': 'timed'}");
    struct feed *open = watch(admin, "{'find': ['?now'], 'where': [['now', '?now']]}");
    fail_next_sync(WAL_FILE);
    feed_await(guarded, SIZE_MAX);
    ASSERT_CONTAINS(news_of(guarded), "; unavailable");
    ASSERT_ROWS(ask(ann, "{'name': 'timed'}"), "unavailable");
    ASSERT_ROWS(ask(admin, VALUES), "");
    cr_assert_null(strstr(news_of(open), "unavailable"));
}

Test(failed_sync, a_client_that_gives_up_says_that_the_outcome_is_unknown)
{
    freshet_client *client = start((freshet_options){.give_up_ms = 100});
    freshet_error error;
    fail_next_sync(WAL_FILE);
    cr_assert_eq(
        freshet_transact_json(client, quoted("{'ops': [['set', 'e', ':a', 1]]}"), NULL, &error),
        FRESHET_UNAVAILABLE);
    ASSERT_CONTAINS(error.message, IN_DOUBT);
}

Test(failed_sync, so_does_a_definition)
{
    start((freshet_options){0});
    fail_next_sync(WAL_FILE);
    ASSERT_CONTAINS(
        command_run(server, NULL, WORDS("define", "all", quoted("{'query':" VALUES "}"))).out,
        IN_DOUBT);
}

Test(failed_sync, so_does_a_change_to_the_catalog)
{
    start((freshet_options){0});
    fail_next_sync(WAL_FILE);
    ASSERT_CONTAINS(command_run(server, NULL, WORDS("databases", "drop", "default", "default")).out,
                    IN_DOUBT);
}

Test(failed_sync, a_follower_comes_to_be_overdue_though_no_tick_can_say_so)
{
    freshet_client *client = start((freshet_options){0});
    freshet_error error;
    commit(client, "['declare', 'team', {'follower': 'pg_slot:a', 'attributes': []}],"
                   "['set', 'team', ':team/member', 'ann']");
    const char *guarded = "{'query': {'find': ['?v'], 'where': [['e', ':a', '?v']]},"
                          " 'allow': [['team', ':team/member', '?auth.sub']]}";
    cr_assert_not(
        freshet_define(client, FRESHET_NAMED_QUERY, "values", quoted("%s", guarded), NULL, &error));
    struct outcome made = command_run(
        NULL, NULL, WORDS("token", "--data", server->data, "--sub", "ann", "--rights", "named"));
    freshet_client *ann = connect_with(server, (freshet_options){.token = strsep(&made.out, "\n")});
    int64_t overdue_at = clock_wall_ms() + 1000;
    commit(client, "['set', 'pg_slot:a', ':pg_slot/overdue', true, {'validFrom': %" PRId64 "}]",
           overdue_at);
    const char *outcome = NULL;
    fail_next_sync(WAL_FILE);
    send_value(client, "lost", &outcome);
    await_failure(connect_to(server));
    while (clock_wall_ms() <= overdue_at + 100)
        poll(NULL, 0, 50);
    ASSERT_ROWS(ask(ann, "{'name': 'values'}"), "unavailable");
}

static const char *post_commit(const char *body)
{
    int output = memfd_create("output", MFD_CLOEXEC);
    const char *const *curl =
        WORDS("curl", "--disable", "--noproxy", "*", "--silent", "--json", quoted("%s", body),
              "--header", scratch_printf("Authorization: Bearer %s", server->token),
              scratch_printf("%s/v1/commits", server->http));
    cr_assert_eq(process_wait(process_spawn(curl, WORDS(NULL), (int[]){0, output, 2})), 0);
    const char *reply = scratch_read(scratch_printf("/proc/self/fd/%d", output));
    close(output);
    return reply;
}

Test(failed_sync, a_browser_is_never_told_that_such_a_commit_was_refused)
{
    static const char body[] = "{'id': 'once', 'ops': [['set', 'e', ':a', 1]]}";
    start((freshet_options){0});
    fail_next_sync(WAL_FILE);
    ASSERT_CONTAINS(post_commit(body), IN_DOUBT);
    ASSERT_CONTAINS(post_commit(body), "with this id " IN_DOUBT);
    server_stop(server);
    server_restart(server, NULL);
    ASSERT_CONTAINS(post_commit(body), "\"duplicate\":true");
}

static void limit_files(pid_t process, rlim_t bytes)
{
    struct rlimit limit;
    cr_assert_eq(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    cr_assert_eq(prlimit(process, RLIMIT_FSIZE, &limit, NULL), 0);
}

/* With a limit of 0 not even an overwrite succeeds, as on a file system that copies on write. */
Test(full_disk, the_server_starts_and_serves_reads_and_takes_commits_once_there_is_room)
{
    server = server_start(NULL);
    freshet_client *client = connect_to(server);
    commit(client, "['assert', 'e', ':a', 'before']");
    server_crash(server);
    const char *old_creds = scratch_read(server->creds);
    (void)signal(SIGXFSZ, SIG_IGN);
    limit_files(0, 0);
    server_restart(server, NULL);
    limit_files(0, RLIM_INFINITY);

    ASSERT_ROWS(ask(client, VALUES), "before");
    ASSERT_CONTAINS(post_commit("{'ops': [['assert', 'e', ':a', 'no room']]}"), "storage_full");
    limit_files(server->pid, RLIM_INFINITY);
    commit(client, "['assert', 'e', ':a', 'room']");
    ASSERT_ROWS(ask(client, VALUES), "before room");
    while (strcmp(scratch_read(server->creds), old_creds) == 0)
        usleep(10000);
}

Test(full_disk, the_clock_goes_on_once_there_is_room)
{
    (void)signal(SIGXFSZ, SIG_IGN);
    server = server_start(NULL);
    freshet_client *client = connect_to(server);
    struct feed *feed = watch(client, "{'find': ['?now'], 'where': [['now', '?now']]}");
    limit_files(server->pid, 0);
    await_failure(client);
    uint64_t stuck_at = head_of(client);
    limit_files(server->pid, RLIM_INFINITY);
    while ((uint64_t)number_at(last_event(feed), "position") <= stuck_at)
        feed_await(feed, json_array_size(feed->events) + 1);
    ASSERT_TEXT(text_at(last_event(feed), "kind"), "delta");
}
