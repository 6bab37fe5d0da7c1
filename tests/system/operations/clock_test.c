/* A real server whose wall clock leaps. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "tests/support/story.h"

TestSuite(clock, .timeout = 120);

#define DAY_S INT64_C(86400)
#define YEAR_S (365 * DAY_S)
#define HOLDING "{'find': ['?e'], 'where': [['?e', ':holds', true]]}"

static _Atomic int64_t *leap_s;

/* Programs that start from now on have a wall clock that is `*leap_s` ahead. */
static void bend_clock(int64_t seconds)
{
    const char *path = scratch_printf("%s/leap", scratch_folder());
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    cr_assert_eq(ftruncate(file, sizeof *leap_s), 0);
    leap_s = mmap(NULL, sizeof *leap_s, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    cr_assert_neq((void *)leap_s, MAP_FAILED);
    close(file);
    *leap_s = seconds;
    setenv("WALL_CLOCK_FILE", path, 1);
    setenv("LD_PRELOAD", WALL_CLOCK_SHIM, 1);
    setenv("ASAN_OPTIONS", "abort_on_error=1:verify_asan_link_order=0", 1);
}

static struct server *start_with_bent_clock(const char *const *flags)
{
    bend_clock(0);
    struct server *server = server_start(flags);
    unsetenv("LD_PRELOAD");
    return server;
}

static void commit_month_and_later(freshet_client *client)
{
    int64_t now = clock_wall_ms();
    commit(client,
           "['assert', 'month', ':holds', true, {'validTo': %" PRId64 "}],"
           "['assert', 'later', ':holds', true, {'validFrom': %" PRId64 "}]",
           now + 30 * DAY_S * 1000, now + 60 * DAY_S * 1000);
}

static json_t *clock_command(const struct server *server, const char *action)
{
    struct outcome outcome = command_run(server, NULL, WORDS("clock", action));
    cr_assert_eq(outcome.status, 0, "%s%s", outcome.out, outcome.err);
    return parse(outcome.out);
}

static int64_t days_in_metric(freshet_client *client, const char *key)
{
    const json_t *journal = json_object_get(order(client, "{'command':'stats'}"), "journal");
    return (int64_t)(json_number_value(json_object_get(journal, key)) / DAY_S + 0.5);
}

Test(clock, a_short_leap_ends_no_fact_and_no_token)
{
    struct server *server = start_with_bent_clock(NULL);
    freshet_client *admin = connect_to(server);
    freshet_client *user =
        connect_with(server, (freshet_options){.token = token_for(server, "default", "default")});
    commit_month_and_later(admin);
    struct feed *feed = watch(user, HOLDING);
    *leap_s = YEAR_S;
    commit(admin, "['assert', 'meanwhile', ':holds', true, {'validFrom': 'now'}]");
    ASSERT_ROWS(ask(admin, HOLDING), "meanwhile month");
    cr_assert_eq(days_in_metric(admin, "clockLeapSeconds"), 365);
    *leap_s = 0;
    cr_assert_eq(days_in_metric(admin, "clockLeapSeconds"), 0);
    cr_assert_eq(days_in_metric(admin, "clockAheadSeconds"), 0);
    ASSERT_NEWS(feed, "initial@1 month; delta@2 +meanwhile");
}

static void accept_and_rewind(const char *const *flags, bool has_remote_worker)
{
    struct server *server = start_with_bent_clock(flags);
    if (has_remote_worker)
        remote_worker_start(server);
    freshet_client *client = connect_to(server);
    uint64_t generation = freshet_generation(client);
    commit_month_and_later(client);
    struct feed *feed = watch(client, HOLDING);
    *leap_s = YEAR_S;
    cr_assert_gt(number_at(clock_command(server, NULL), "leapMs"), 364 * DAY_S * 1000);
    cr_assert_eq(number_at(clock_command(server, "accept"), "leapMs"), 0);
    feed_await(feed, 2);
    ASSERT_NEWS(feed, "initial@1 month; delta@2 +later -month");
    const char *resume = text_at(last_event(feed), "resume");

    *leap_s = 0;
    ASSERT_ROWS(ask(client, HOLDING), "later");
    cr_assert_eq(days_in_metric(client, "clockAheadSeconds"), 365);
    const json_t *rewind = clock_command(server, "rewind");
    cr_assert_eq(number_at(rewind, "aheadMs"), 0);
    cr_assert_eq(json_array_size(json_object_get(rewind, "rewound")), 1);
    /* The tick back is a true change, which a worker may deliver before the connection ends. */
    feed_await(feed, SIZE_MAX);
    ASSERT_NEWS(feed, json_array_size(feed->events) == 3
                          ? "query.resume_invalid"
                          : "delta@3 +month -later; query.resume_invalid");
    cr_assert_neq(freshet_generation(client), generation);
    ASSERT_ROWS(ask(client, HOLDING), "month");
    ASSERT_NEWS(watch(client, "{'query': " HOLDING ", 'resume': '%s'}", resume),
                "query.resume_invalid");
    cr_assert_eq(json_array_size(json_object_get(clock_command(server, "rewind"), "rewound")), 0);

    server_stop(server);
    cr_assert_eq(command_run(NULL, NULL, WORDS("check", "--data", server->data)).status, 0);
    server_restart(server, flags);
    ASSERT_ROWS(ask(client, HOLDING), "month");
}

Test(clock, the_operator_accepts_a_leap_and_puts_time_back_in_a_new_generation)
{
    accept_and_rewind(NULL, false);
}

Test(clock, a_remote_worker_follows_both)
{
    accept_and_rewind(WORDS("--workers", "0"), true);
}

Test(clock, only_an_operator_moves_time)
{
    struct server *server = server_start(NULL);
    const char *token = token_for(server, "default", "default");
    ASSERT_CONTAINS(command_run(server, NULL, WORDS("clock", "accept", "--token", token)).out,
                    "operator");
    ASSERT_CONTAINS(command_run(server, NULL, WORDS("clock", "rewind", "--token", token)).out,
                    "operator");
}

Test(clock, a_backward_leap_revives_no_token_and_holds_up_no_expiry)
{
    struct server *server = start_with_bent_clock(NULL);
    freshet_client *client = connect_to(server);
    struct outcome brief = command_run(NULL, NULL,
                                       WORDS("token", "--data", server->data, "--sub", "ann",
                                             "--rights", "query", "--ttl-ms", "1000"));
    cr_assert_eq(brief.status, 0, "%s", brief.err);
    brief.out[strcspn(brief.out, "\n")] = '\0';
    commit(client, "['assert', 'e', ':holds', true, {'validTo': %" PRId64 "}]",
           clock_wall_ms() + 2000);
    *leap_s = -YEAR_S;
    for (int tries = 6000; tries && *rows_of(ask(client, HOLDING)); tries--)
        usleep(10000);
    ASSERT_ROWS(ask(client, HOLDING), "");
    freshet_client *refused;
    cr_assert_eq(freshet_connect(&(freshet_options){.creds = server->creds, .token = brief.out},
                                 &refused, NULL),
                 FRESHET_UNAUTHENTICATED);
}

/* Trimming follows each checkpoint at once, so by the second one it has had its chance. */
static void outlast_trimming(freshet_client *client)
{
    for (int round = 0; round < 3; round++) {
        commit(client, "['set', 'other', ':round', %d]", round);
        usleep(400000);
    }
}

#define SHORT_HISTORY "--retain-positions", "1", "--checkpoint-positions", "1"

Test(clock, a_short_leap_ages_no_history)
{
    struct server *server = start_with_bent_clock(WORDS(SHORT_HISTORY));
    freshet_client *client = connect_to(server);
    commit_month_and_later(client);
    commit(client, "['retract', 'month']");
    *leap_s = YEAR_S;
    outlast_trimming(client);
    ASSERT_ROWS(ask(client, "{'query': " HOLDING ", 'at': 1}"), "month");
}

Test(clock, a_remote_workers_own_clock_ages_no_history)
{
    struct server *server = server_start(WORDS(SHORT_HISTORY, "--workers", "0"));
    bend_clock(YEAR_S);
    remote_worker_start(server);
    freshet_client *client = connect_to(server);
    commit_month_and_later(client);
    commit(client, "['retract', 'month']");
    outlast_trimming(client);
    ASSERT_ROWS(ask(client, "{'query': " HOLDING ", 'at': 1}"), "month");
}
