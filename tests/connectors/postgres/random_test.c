/* Random writes, random DDL and kills, after which every table must be as PostgreSQL has it.
 *
 * Two things must hold throughout. The column that starts as `secret` is excluded, whatever it or
 * its table comes to be called. And each write moves an amount between the tables `debit` and
 * `credit`, so a watcher's total of the two is always 0.
 *
 * A seed decides the statements, though not how they fall among the follower's steps. Odd seeds use
 * the default publication, and even ones FOR ALL TABLES. */
#include <inttypes.h>
#include <poll.h>
#include <signal.h>

#include "base/buffer.h"
#include "base/system/clock.h"
#include "tests/connectors/postgres/scene.h"
#include "tests/support/random.h"

TestSuite(random, .timeout = 3600);

enum { ROUNDS = 2, STEPS = 150, DDL_PERCENT = 15, KILL_PERCENT = 3, PAUSE_MS_MAX = 12 };

/* In a statement, @T stands for one of four tables and @U for another choice; @B for `debit` or
 * `credit`; @C and @D for columns; @Y for a type; @N for a digit, and @K for a key. Each keeps its
 * meaning within the statement. Many do not fit the schema of the moment, and fail. */
static const char *const writes[] = {
    "INSERT INTO @T (id) VALUES (@K)",
    "INSERT INTO @T (id) SELECT generate_series(@K, @K + 25) ON CONFLICT DO NOTHING",
    "UPDATE @T SET @C = '@N' WHERE id % 3 = @N % 3",
    "UPDATE @T SET @C = '{@N,NULL,1}' WHERE id % 4 = @N % 4",
    "UPDATE @T SET @C = repeat('@N', 3000) WHERE id % 9 = @N",
    "UPDATE @T SET @C = NULL WHERE id % 5 = @N",
    "UPDATE @T SET id = @K WHERE id = (SELECT min(id) FROM @T)",
    "DELETE FROM @T WHERE id % 10 = @N",
    "SAVEPOINT s; DELETE FROM @T; ROLLBACK TO s",
    "UPDATE debit SET amount = amount + 1; UPDATE credit SET amount = amount - 1",
};

#define COLUMNS "(id int PRIMARY KEY, c0 int, c1 text, c2 numeric, secret text DEFAULT 'SECRET')"

static const char *const migrations[] = {
    "ALTER TABLE @T ADD @C @Y",
    "ALTER TABLE @T ADD @C int DEFAULT @N",
    "ALTER TABLE @T DROP @C",
    "ALTER TABLE @T RENAME @C TO @D",
    "ALTER TABLE @T RENAME @C TO x; ALTER TABLE @T RENAME @D TO @C; ALTER TABLE @T RENAME x TO @D",
    /* Where a table's identity changes too, the follower would rightly leave out more. */
    "ALTER TABLE @B RENAME secret TO s@N",
    "ALTER TABLE @B RENAME s@N TO secret",
    "ALTER TABLE @T ALTER @C TYPE text USING '@N' || id",
    "ALTER TABLE @T ALTER @C TYPE numeric USING id / 4.0",
    "ALTER TABLE @T ALTER @C SET STORAGE EXTERNAL",
    "ALTER TABLE @T RENAME TO x; ALTER TABLE @U RENAME TO @T; ALTER TABLE x RENAME TO @U",
    ("CREATE TABLE x (LIKE @T INCLUDING ALL); INSERT INTO x TABLE @T; DROP TABLE @T;"
     " ALTER TABLE x RENAME TO @T"),
    ("DROP TABLE @T; CREATE TABLE @T " COLUMNS),
    "TRUNCATE @T",
    "TRUNCATE low",
    ("ALTER TABLE @T DETACH PARTITION low; DELETE FROM low WHERE id % 2 = 0;"
     " ALTER TABLE @T ATTACH PARTITION low FOR VALUES FROM (0) TO (20)"),
    "ALTER TABLE @T SET UNLOGGED; DELETE FROM @T WHERE id % 10 = @N; ALTER TABLE @T SET LOGGED",
    "ALTER TABLE @T REPLICA IDENTITY FULL",
    "ALTER TABLE @T REPLICA IDENTITY NOTHING",
    "ALTER TABLE @T REPLICA IDENTITY DEFAULT",
    "ALTER TYPE digit RENAME VALUE '@N' TO '@K'",
    "ALTER TABLE @B ADD @C int DEFAULT @N",
    "ALTER TABLE @B DROP @C",
    "ALTER TABLE @B ALTER amount TYPE numeric USING amount + 0",
};

static const char *const tables[] = {"t0", "t1", "t2", "t3", "debit", "credit"};
static const char *const types[] = {"text", "numeric", "boolean", "digit", "int[]"};

struct play {
    struct scene *scene;
    struct random random;
    const char *const *flags;
    struct child *follower;
    size_t writes;
    size_t migrations;
};

static const char *fill_in(struct random *random, const char *form)
{
    const char *letters = "TUBCDYNK";
    const char *meanings[8];
    meanings[0] = tables[random_below(random, 4)];
    meanings[1] = tables[random_below(random, 4)];
    meanings[2] = tables[4 + random_below(random, 2)];
    meanings[3] = scratch_printf("c%zu", random_below(random, 4));
    meanings[4] = scratch_printf("c%zu", random_below(random, 4));
    meanings[5] = RANDOM_PICK(random, types);
    meanings[6] = scratch_printf("%zu", random_below(random, 10));
    meanings[7] = scratch_printf("%zu", random_below(random, 40));
    struct buffer text = {0};
    for (; *form; form++)
        if (*form == '@')
            buffer_put_text(&text, meanings[strchr(letters, *++form) - letters]);
        else
            buffer_put_byte(&text, (uint8_t)*form);
    return scratch_keep((char *)buffer_text(&text), free);
}

/* In one transaction with a move of an amount. True if it committed. */
static bool attempt(struct play *play, const char *statements)
{
    const char *move =
        fill_in(&play->random, "UPDATE debit SET amount = amount + @K WHERE id = @N;"
                               "UPDATE credit SET amount = amount - @K WHERE id = @N");
    PGresult *result =
        PQexec(play->scene->connection, scratch_printf("BEGIN; %s; %s; COMMIT", statements, move));
    bool is_done = PQresultStatus(result) == PGRES_COMMAND_OK;
    PQclear(result);
    if (!is_done)
        sql(play->scene, "ROLLBACK");
    return is_done;
}

static void kill_someone(struct play *play)
{
    size_t victim = random_below(&play->random, 4);
    if (victim == 0) {
        server_crash(play->scene->server);
        server_restart(play->scene->server, NULL);
    } else if (victim == 1) {
        scene_restart_postgres(play->scene, SIGQUIT);
    } else {
        cr_assert_eq(child_end(play->follower, SIGKILL), 128 + SIGKILL, "%s",
                     scratch_read(play->follower->output));
        play->follower = follower_start(play->scene, play->flags);
    }
}

static void take_step(struct play *play)
{
    struct random *random = &play->random;
    const char *write = fill_in(random, RANDOM_PICK(random, writes));
    if (random_chance(random, KILL_PERCENT))
        kill_someone(play);
    if (random_chance(random, DDL_PERCENT)) {
        const char *migration = fill_in(random, RANDOM_PICK(random, migrations));
        play->migrations +=
            attempt(play, random_chance(random, 30) ? scratch_printf("%s; %s", migration, write)
                                                    : migration);
    }
    play->writes += attempt(play, write);
    poll(NULL, 0, (int)random_below(random, PAUSE_MS_MAX));
    freshet_process(play->scene->client, 0, NULL);
}

/* An SQL query for a table's facts, without the secret, in the form of rows_of(). */
static const char *facts_sql(struct scene *scene, const char *table)
{
    return sql(
        scene,
        scratch_printf(
            "SELECT 'SELECT * FROM (' || string_agg(format('SELECT ''%1$s:'' || id AS e,"
            " %%L AS a, (%%s)::text AS v FROM %1$s', ':%1$s/' || attname || suffix,"
            " format(form, attname)), ' UNION ') || ') f WHERE v IS NOT NULL"
            " ORDER BY e COLLATE \"C\", a COLLATE \"C\", v COLLATE \"C\"' FROM pg_attribute,"
            " LATERAL (SELECT '', CASE atttypid WHEN 'numeric'::regtype THEN 'trim_scale(%%I)'"
            "  WHEN 'int[]'::regtype THEN 'unnest(%%I)' ELSE '%%I' END"
            "  UNION SELECT '[]', '%%I' WHERE atttypid = 'int[]'::regtype) forms(suffix, form)"
            " WHERE attrelid = '%1$s'::regclass AND attnum > 0 AND NOT attisdropped"
            " AND attname NOT LIKE 's%%'",
            table));
}

static void compare_every_table(struct play *play)
{
    struct scene *scene = play->scene;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        sql(scene, scratch_printf("ALTER TABLE %s REPLICA IDENTITY DEFAULT", tables[i]));
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        await_rows(scene->client,
                   scratch_printf("{'find': ['?e', '?a', '?v'], 'where': [['?e', '?a', '?v'],"
                                  " ['like', '?a', ':%s/%%']]}",
                                  tables[i]),
                   sql(scene, facts_sql(scene, tables[i])));
    assert_no_secret(scene);
    await_rows(scene->client, STATE_QUERY, "current");
}

static void create_tables(struct scene *scene)
{
    sql(scene, "CREATE TYPE digit AS ENUM ('0', '1', '2', '3', '4', '5', '6', '7', '8', '9');"
               "CREATE TABLE t0 " COLUMNS "; CREATE TABLE t1 " COLUMNS "; CREATE TABLE t2 " COLUMNS
               "; CREATE TABLE t3 " COLUMNS " PARTITION BY RANGE (id);"
               "CREATE TABLE low PARTITION OF t3 FOR VALUES FROM (0) TO (20);"
               "CREATE TABLE high PARTITION OF t3 DEFAULT;"
               "CREATE TABLE debit (id int PRIMARY KEY, amount int DEFAULT 0,"
               " secret text DEFAULT 'SECRET');"
               "CREATE TABLE credit (LIKE debit INCLUDING ALL)");
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        sql(scene, scratch_printf("INSERT INTO %s (id) SELECT generate_series(0, 29)", tables[i]));
}

#define FLAGS                                                                              \
    "--part-facts", "40", "--exclude", "t0/secret", "--exclude", "t1/secret", "--exclude", \
        "t2/secret", "--exclude", "t3/secret", "--exclude", "debit/secret", "--exclude",   \
        "credit/secret"

static void run_seed(uint64_t seed)
{
    struct scene *scene = scene_new("logical");
    struct play play = {.scene = scene,
                        .random = {.seed = seed},
                        .flags = seed % 2 ? WORDS(FLAGS) : WORDS(FLAGS, "--publication", "p")};
    create_tables(scene);
    if (seed % 2 == 0)
        sql(scene, "CREATE PUBLICATION p FOR ALL TABLES");
    play.follower = follower_start(scene, play.flags);
    scene_settle(scene);
    struct feed *total = watch(
        scene->client, "{'mode': 'snapshots', 'query': {'find': ['?sum'],"
                       " 'aggregate': [['sum', '?n', '?sum']], 'where': [['or',"
                       " [['?e', ':debit/amount', '?n'], ['?e', ':credit/amount', '?n']]]]}}");
    for (int round = 0; round < ROUNDS; round++) {
        for (int step = 0; step < STEPS; step++)
            take_step(&play);
        compare_every_table(&play);
    }
    cr_assert(play.writes > STEPS / 2 && play.migrations > 5, "too few statements succeeded");
    cr_assert_not_null(total->subscription, "%s", dump(last_event(total)));
    for (size_t i = 0; i < json_array_size(total->events); i++)
        if (json_object_get(json_array_get(total->events, i), "rows"))
            ASSERT_ROWS(json_array_get(total->events, i), "0");
}

Test(random, writes_migrations_and_kills_leave_every_table_exact)
{
    struct seeds seeds = random_seeds(2);
    for (uint64_t seed = seeds.first; seed <= seeds.last; seed++) {
        size_t mark = scratch_mark();
        cr_log_info("seed %" PRIu64, seed);
        run_seed(seed);
        scratch_release_to(mark);
    }
}
