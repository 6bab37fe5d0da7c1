/* One table's trouble stops no other, and the follower causes PostgreSQL none. */
#include <signal.h>

#include "tests/connectors/postgres/scene.h"

TestSuite(trouble, .timeout = 120);

#define OTHER "CREATE TABLE other (id int PRIMARY KEY, n int); INSERT INTO other VALUES (1, 0);"

static void assert_others_go_on(struct scene *scene)
{
    const char *n = sql(scene, "UPDATE other SET n = n + 1 RETURNING n");
    ASSERT_TEXT(column_of(scene, ":other/n"), scratch_printf("other:1,%s", n));
}

static void a_value_past_a_limit_sets_its_table_aside(struct scene *scene)
{
    sql(scene, "INSERT INTO docs VALUES (1, repeat('x', 1100000))");
    cr_assert_eq(strlen(column_of(scene, ":docs/body")), strlen("docs:1,") + 1100000);
    sql(scene, "UPDATE docs SET body = repeat('x', 17000000)");
    await_refusal(scene, ":docs/id", "column body: a value has 17000000 bytes");
    assert_others_go_on(scene);
    sql(scene, "UPDATE docs SET body = 'short', amount = repeat('7', 1001)::numeric");
    await_refusal(scene, ":docs/id", "column amount");
    sql(scene, "UPDATE docs SET amount = 1");
    await_column(scene, ":docs/body", "docs:1,short");
}

static void a_table_without_a_key_stays_writable(struct scene *scene)
{
    sql(scene, "ALTER TABLE docs DROP CONSTRAINT docs_pkey");
    await_refusal(scene, ":docs/id", "ADD PRIMARY KEY");
    assert_others_go_on(scene);
    sql_await(scene, "SELECT count(*) FROM pg_publication_rel WHERE prrelid = 'docs'::regclass",
              "0");
    sql(scene, "UPDATE docs SET body = 'meanwhile'; ALTER TABLE docs RENAME TO papers");
    sql(scene, "ALTER TABLE papers ADD PRIMARY KEY (id, amount)");
    await_column(scene, ":papers/body", "papers:1:1,meanwhile");
}

static void only_the_user_adds_or_removes_a_table(struct scene *scene, const struct child *follower)
{
    sql(scene, "CREATE TABLE fresh AS SELECT 1 AS id; ALTER TABLE fresh ADD PRIMARY KEY (id);"
               "ALTER PUBLICATION freshet DROP TABLE papers");
    child_await_output(follower, "ADD TABLE ONLY public.fresh");
    await_refusal(scene, ":papers/body", "not in the publication");
    assert_others_go_on(scene);
    ASSERT_TEXT(sql(scene, "SELECT tablename FROM pg_publication_tables"), "other");
    sql(scene, "ALTER PUBLICATION freshet ADD TABLE ONLY public.fresh");
    await_column(scene, ":fresh/id", "fresh:1,1");
}

Test(trouble, sets_one_table_aside_until_it_heals)
{
    struct scene *scene = scene_new("logical");
    sql(scene,
        OTHER "CREATE TABLE docs (id int PRIMARY KEY, body text, amount numeric);"
              "CREATE TABLE parts (id int NOT NULL, v int) PARTITION BY RANGE (id);"
              "CREATE TABLE part PARTITION OF parts DEFAULT; CREATE UNIQUE INDEX k ON parts (id);"
              "ALTER TABLE parts REPLICA IDENTITY USING INDEX k; INSERT INTO parts VALUES (1)");
    sql(scene,
        "CREATE TABLE sums (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED);"
        "ALTER TABLE sums REPLICA IDENTITY FULL; INSERT INTO sums VALUES (1)");
    cluster_stop(&scene->cluster, SIGINT);
    struct child *follower = follower_start(scene, NULL);
    child_await_output(follower, "trying again");
    scene_restart_postgres(scene, SIGINT);
    scene_settle(scene);
    /* PostgreSQL would refuse these, if the tables were published carelessly. */
    sql(scene, "UPDATE parts SET v = 2; UPDATE sums SET id = 2; DROP TABLE sums");
    a_value_past_a_limit_sets_its_table_aside(scene);
    a_table_without_a_key_stays_writable(scene);
    only_the_user_adds_or_removes_a_table(scene, follower);
}

static void follow_encoding(struct scene *scene, const char *encoding, const char *accent)
{
    sql(scene,
        scratch_printf("CREATE DATABASE %s ENCODING '%s' TEMPLATE template0", encoding, encoding));
    const char *dsn = scratch_printf("%s dbname=%s", scene->cluster.dsn, encoding);
    PQfinish(scene->connection);
    scene->connection = PQconnectdb(dsn);
    sql(scene, OTHER "CREATE TABLE people (id int PRIMARY KEY, name text)");
    struct child *follower = follower_start(scene, WORDS("--dsn", dsn, "--recopy"));
    await_column(scene, ":other/n", "other:1,0");
    sql(scene, scratch_printf("INSERT INTO people VALUES (1, E'Ren%s')", accent));
    ASSERT_TEXT(column_of(scene, ":people/name"), "people:1,René");
    sql(scene, "INSERT INTO people VALUES (2, E'\\201')");
    await_refusal(scene, ":people/name", "UTF");
    assert_others_go_on(scene);
    sql(scene, "UPDATE people SET name = 'Bo' WHERE id = 2");
    await_column(scene, ":people/name", "people:1,René people:2,Bo");
    child_end(follower, SIGTERM);
    sql_await(scene, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'freshet'",
              "0");
    follower_run(scene, 0, WORDS("--dsn", dsn, "--drop-slot"));
}

Test(trouble, outlasts_a_byte_that_is_no_character)
{
    struct scene *scene = scene_new("logical");
    follow_encoding(scene, "sql_ascii", "\\303\\251");
    follow_encoding(scene, "win1252", "\\351");
}

#define WAITING_COPIES                                                                           \
    "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'freshet' AND wait_event = " \
    "'transactionid'"

/* A copy's snapshot waits for an open transaction, which so stands for a slow copy. */
static void a_copy_holds_up_no_other_table(struct scene *scene)
{
    struct feed *sum =
        watch(scene->client, "{'mode': 'snapshots', 'query': {'find': ['?sum'],"
                             " 'aggregate': [['sum', '?n', '?sum']], 'where': [['or',"
                             " [['?e', ':other/n', '?n'], ['?e', ':t/n', '?n']]]]}}");
    PGconn *writer = scene_connect(scene, "BEGIN; SELECT pg_current_xact_id()");
    sql(scene, "ALTER TABLE t ADD extra int DEFAULT 1");
    sql_await(scene, WAITING_COPIES, "1");
    for (int i = 1; i <= 200; i++) {
        sql(scene, "UPDATE other SET n = n + 1; UPDATE t SET n = n - 1");
        if (i == 3) {
            ASSERT_TEXT(column_of(scene, ":other/n"), "other:1,3");
            sql_on(writer, "COMMIT");
        }
    }
    await_column(scene, ":t/n", "t:1,-200");
    feed_await(sum, 3);
    catch_up(scene->client, head_of(scene->client));
    ASSERT_TEXT(text_at(json_array_get(sum->events, 1), "kind"), "error");
    for (size_t i = 2; i < json_array_size(sum->events); i++)
        if (json_object_get(json_array_get(sum->events, i), "rows"))
            ASSERT_ROWS(json_array_get(sum->events, i), "0");
}

static void a_rewrite_after_the_snapshot_loses_no_row(struct scene *scene, struct child *follower)
{
    PGconn *writer = scene_connect(scene, "BEGIN; SELECT pg_current_xact_id()");
    sql(scene, "ALTER TABLE t DROP extra");
    sql_await(scene, WAITING_COPIES, "1");
    kill(follower->process, SIGSTOP);
    sql_on(writer, "COMMIT");
    sql_await(scene, "SELECT count(confirmed_flush_lsn) FROM pg_replication_slots", "2");
    sql(scene, "ALTER TABLE t ALTER n TYPE bigint");
    kill(follower->process, SIGCONT);
    await_column(scene, ":t/n", "t:1,-200");
}

/* The row filter would make the copy take many minutes. */
static void a_copy_makes_way_for_a_migration(struct scene *scene)
{
    sql(scene, "CREATE TABLE slow AS SELECT generate_series(1, 50000) AS id; ALTER TABLE slow ADD "
               "PRIMARY KEY (id);"
               "ALTER PUBLICATION p ADD TABLE slow WHERE (md5(repeat('x', 9000000 + id)) = '')");
    sql_await(scene, "SELECT count(*) FROM pg_stat_progress_copy", "1");
    sql(scene, "SET LOCAL lock_timeout = '30s'; DROP TABLE slow");
}

static void a_locked_table_stalls_nothing(struct scene *scene)
{
    PGconn *migration = scene_connect(scene, "BEGIN; LOCK parts");
    sql(scene, "ALTER PUBLICATION p DROP TABLE t");
    await_refusal(scene, ":t/n", "not in the publication");
    assert_others_go_on(scene);
    sql_on(migration, "COMMIT");
}

static void a_row_enters_a_filter_with_its_large_value(struct scene *scene)
{
    const char *bodies = "SELECT 'posts:' || id || ':t', body FROM posts WHERE live ORDER BY 1";
    sql(scene, "UPDATE posts SET live = true WHERE id = 1");
    ASSERT_TEXT(column_of(scene, ":posts/body"), sql(scene, bodies));
    sql(scene, "UPDATE posts SET live = true WHERE id = 2; UPDATE posts SET id = 3 WHERE id = 2");
    ASSERT_TEXT(column_of(scene, ":posts/body"), sql(scene, bodies));
}

/* PostgreSQL has then written out whole pages of WAL, and so stops inside a record. */
static void an_lsn_inside_a_record_is_passed(struct scene *scene)
{
    sql(scene, "CHECKPOINT; SELECT pg_current_xact_id()");
    PGconn *writer = scene_connect(
        scene,
        "BEGIN; INSERT INTO unfollowed SELECT repeat('x', 500) FROM generate_series(1, 5000)");
    sql_await(scene, "SELECT pg_current_wal_insert_lsn() - pg_current_wal_lsn() < 8192", "t");
    freshet_client *hasty = connect_with(scene->server, (freshet_options){.timeout_ms = 8000});
    cr_assert_eq(freshet_wait_lsn(hasty, NULL, sql(scene, "SELECT pg_current_wal_lsn()"), NULL),
                 FRESHET_OK);
    sql_on(writer, "COMMIT");
}

Test(trouble, copies_one_table_while_the_others_go_on)
{
    struct scene *scene = scene_new("logical");
    sql(scene, OTHER
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0);"
        "CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id);"
        "CREATE TABLE part PARTITION OF parts DEFAULT; CREATE TABLE unfollowed (x text);"
        "CREATE TABLE posts (id int, live bool, body text, PRIMARY KEY (id, live));"
        "ALTER TABLE posts ALTER body SET STORAGE EXTERNAL;"
        "INSERT INTO posts VALUES (1, false, repeat('a', 9000)), (2, false, repeat('b', 9000));"
        "CREATE PUBLICATION p FOR TABLE other, t, parts, posts WHERE (live)"
        " WITH (publish_via_partition_root = true)");
    struct child *follower = follower_start(scene, WORDS("--publication", "p"));
    scene_settle(scene);
    an_lsn_inside_a_record_is_passed(scene);
    a_copy_holds_up_no_other_table(scene);
    a_rewrite_after_the_snapshot_loses_no_row(scene, follower);
    a_copy_makes_way_for_a_migration(scene);
    a_locked_table_stalls_nothing(scene);
    a_row_enters_a_filter_with_its_large_value(scene);
}
