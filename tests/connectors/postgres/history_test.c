/* `current` means current: when the follower is gone, and when PostgreSQL's history has forked. */
#include <signal.h>

#include "base/system/clock.h"
#include "tests/connectors/postgres/scene.h"

TestSuite(history, .timeout = 120);

#define TABLES                                                                                   \
    "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1); CREATE TABLE unfollowed (x " \
    "text)"

static const char *slot_fact_at(struct scene *scene, const char *attribute, int64_t instant)
{
    return rows_of(ask(scene->client,
                       "{'validTime': {'mode': 'fixed', 'at': %lld}, 'query':"
                       " {'find': ['?v'], 'where': [['pg_slot:freshet', ':pg_slot/%s', '?v']]}}",
                       (long long)instant, attribute));
}

static int64_t current_at(struct scene *scene)
{
    return strtoll(slot_fact_at(scene, "current_at", 0), NULL, 10);
}

Test(history, a_follower_that_is_gone_turns_stale_and_overdue)
{
    struct scene *scene = scene_new("logical");
    sql(scene, TABLES);
    int64_t started = clock_wall_ms();
    struct child *follower = follower_start(scene, WORDS("--overdue-ms", "30000"));
    await_rows(scene->client, STATE_QUERY, "current");
    await_rows(scene->client,
               scratch_printf("{'find': ['?e'], 'where': [['?e', ':pg_slot/current_at', '?at'],"
                              " ['>', '?at', %lld]]}",
                              (long long)current_at(scene)),
               "pg_slot:freshet");
    child_end(follower, SIGKILL);
    commit(scene->client, "['set', 'pg_slot:freshet', ':pg_slot/turn', 'no more']");
    int64_t last = current_at(scene);
    cr_assert(last >= started && last <= clock_wall_ms());
    ASSERT_TEXT(slot_fact_at(scene, "state", last + 9999), "current");
    ASSERT_TEXT(slot_fact_at(scene, "state", last + 10000), "stale");
    ASSERT_TEXT(slot_fact_at(scene, "overdue", last + 29999), "");
    ASSERT_TEXT(slot_fact_at(scene, "overdue", last + 30000), "true");
    cr_assert_gt(strtoll(slot_fact_at(scene, "retained_bytes", last), NULL, 10), 0);
}

static void run_program(const char *const *words)
{
    struct child *child = child_start(words, NULL);
    cr_assert_eq(child_end(child, 0), 0, "%s", scratch_read(child->output));
}

static void start_on_a_new_timeline(struct scene *scene)
{
    const char *signal_file = scratch_printf("%s/standby.signal", scene->cluster.folder);
    run_program(WORDS("/usr/bin/install", "-m", "666", "/dev/null", signal_file));
    scene_restart_postgres(scene, SIGINT);
    sql(scene, "SELECT pg_promote()");
}

static void write_wal(struct scene *scene, int rows)
{
    sql(scene, scratch_printf("INSERT INTO unfollowed SELECT repeat('x', 100)"
                              " FROM generate_series(1, %d)",
                              rows));
}

/* Copies PostgreSQL's folder, lets Freshet follow `lost`, and then stops both. */
static const char *snapshot_then(struct scene *scene, const char *lost)
{
    const char *snapshot = scratch_folder();
    struct child *follower = follower_start(scene, WORDS("--recopy"));
    await_column(scene, ":t/id", sql(scene, "SELECT 't:' || id, id FROM t ORDER BY 1"));
    await_rows(scene->client, STATE_QUERY, "current");
    child_end(follower, SIGTERM);
    cluster_stop(&scene->cluster, SIGINT);
    run_program(WORDS("/bin/cp", "-a", scratch_printf("%s/.", scene->cluster.folder), snapshot));
    scene_restart_postgres(scene, SIGINT);
    follower = follower_start(scene, NULL);
    sql(scene, lost);
    write_wal(scene, 2000);
    scene_settle(scene);
    child_end(follower, SIGTERM);
    cluster_stop(&scene->cluster, SIGQUIT);
    return snapshot;
}

/* By then the server has more WAL than Freshet has passed, so its LSNs look right. */
static void assert_fork_is_refused(struct scene *scene, const char *since, const char *cause)
{
    sql(scene, since);
    write_wal(scene, 8000);
    ASSERT_CONTAINS(follower_run(scene, 1, NULL), cause);
    ASSERT_ROWS(ask(scene->client, STATE_QUERY), "stale");
    sql_await(scene, "SELECT active FROM pg_replication_slots", "f");
    ASSERT_CONTAINS(follower_run(scene, 1, NULL), "--recopy");
    sql_await(scene, "SELECT active FROM pg_replication_slots", "f");
}

Test(history, a_fork_is_never_passed_over)
{
    struct scene *scene = scene_new("logical");
    sql(scene, TABLES);

    /* Freshet has a transaction that the server has lost. */
    scene->cluster.folder = snapshot_then(scene, "INSERT INTO t VALUES (2)");
    scene_restart_postgres(scene, SIGINT);
    assert_fork_is_refused(scene, "SELECT", "are not those that Freshet has");

    /* The server has one among the WAL that Freshet has passed. */
    scene->cluster.folder = snapshot_then(scene, "SELECT");
    scene_restart_postgres(scene, SIGINT);
    assert_fork_is_refused(scene, "INSERT INTO t VALUES (3)", "are not those that Freshet has");

    /* Only the WAL's end shows this one, and only at first. */
    scene->cluster.folder = snapshot_then(scene, "SELECT");
    scene_restart_postgres(scene, SIGINT);
    ASSERT_CONTAINS(follower_run(scene, 1, NULL), "cannot go on from");
    assert_fork_is_refused(scene, "SELECT", "cannot go on from");

    scene->cluster.folder = snapshot_then(scene, "SELECT");
    start_on_a_new_timeline(scene);
    assert_fork_is_refused(scene, "SELECT", "timeline");
}

Test(history, a_promotion_that_lost_nothing_is_followed)
{
    struct scene *scene = scene_new("logical");
    sql(scene, TABLES);
    follower_start(scene, NULL);
    sql(scene, "INSERT INTO t VALUES (2)");
    scene_settle(scene);
    cluster_stop(&scene->cluster, SIGINT);
    start_on_a_new_timeline(scene);
    sql(scene, "INSERT INTO t VALUES (3)");
    ASSERT_TEXT(column_of(scene, ":t/id"), "t:1,1 t:2,2 t:3,3");
}
