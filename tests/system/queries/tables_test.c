/* The client library's live tables and feeds. */
#include <stdio.h>

#include "base/bytes.h"
#include "base/hash.h"
#include "base/system/file.h"
#include "tests/support/random.h"
#include "tests/support/story.h"

TestSuite(tables, .timeout = 60);

#define OK(call) cr_assert_eq(call, FRESHET_OK, "%s", error.message)
#define SCORES                                                             \
    "{'find': ['?who', '?score'], 'where': [['?who', 'score', '?score']]," \
    " 'orderBy': [{'variable': '?score', 'direction': 'desc'}]}"

static freshet_error error;
static struct buffer changes;

static void put_row(struct buffer *out, const char *sign, const freshet_value *row)
{
    buffer_printf(out, "%s%s%s,%d", out->size ? " " : "", sign, row[0].text, (int)row[1].integer);
}

static const char *take_text(struct buffer *text)
{
    const char *kept = scratch_printf("%s", buffer_text(text));
    buffer_free(text);
    return kept;
}

static void note_change(void *context, freshet_table *table, const freshet_change *change)
{
    (void)context;
    (void)table;
    for (size_t i = 0; i < change->added_count; i++)
        put_row(&changes, "+", change->added[i]);
    for (size_t i = 0; i < change->removed_count; i++)
        put_row(&changes, "-", change->removed[i]);
}

static freshet_table *open_table(freshet_client *client, const char *request,
                                 freshet_change_fn *on_change)
{
    freshet_table *table;
    OK(freshet_table_open(client, quoted("%s", request), on_change, NULL, &table, &error));
    return table;
}

static const char *contents(const freshet_table *table)
{
    struct buffer text = {0};
    for (size_t i = 0; i < freshet_table_size(table); i++)
        put_row(&text, "", freshet_table_row(table, i));
    return take_text(&text);
}

Test(tables, rows_stay_in_result_order_and_are_found_by_column)
{
    freshet_client *client = connect_to(server_start(NULL));
    commit(client, "['set', 'ann', 'score', 1], ['set', 'bob', 'score', 2]");
    freshet_table *table = open_table(client, SCORES, note_change);
    OK(freshet_wait(client, 0, &error));
    ASSERT_TEXT(take_text(&changes), "+bob,2 +ann,1");
    ASSERT_TEXT(freshet_table_find(table, "score", freshet_real(2), 0)->text, "bob");

    catch_up(client, commit(client, "['set', 'ann', 'score', 3], ['set', 'a\\u0001', 'score', 2]"));
    ASSERT_TEXT(take_text(&changes), "+ann,3 +a\1,2 -ann,1");
    ASSERT_TEXT(contents(table), "ann,3 a\1,2 bob,2");
    ASSERT_TEXT(freshet_table_find(table, "?score", freshet_integer(2), 1)->text, "bob");
    cr_assert_null(freshet_table_find(table, "score", freshet_integer(2), 2));
    cr_assert_null(freshet_table_find(table, "score", freshet_integer(1), 0));
    cr_assert_eq(freshet_table_find(table, "who", freshet_text("a\1"), 0)[1].integer, 2);
}

static freshet_table *accounts[3];
static int checks;

static void check_total(void *context, freshet_table *table, const freshet_change *change)
{
    (void)context;
    (void)table;
    int64_t total = 0;
    for (size_t i = 0; i < COUNT_OF(accounts); i++)
        total += freshet_table_row(accounts[i], 0)->integer;
    cr_assert_eq(total, 0, "half a commit at %d", (int)change->position);
    checks++;
}

Test(tables, several_never_show_half_a_commit)
{
    struct server *server = server_start(WORDS("--workers", "2"));
    freshet_client *writer = connect_to(server);
    freshet_client *client = connect_with(server, (freshet_options){.credit = 4});
    commit(writer, "['put', 'bank', {'0': 0, '1': 0, '2': 0}]");
    static const char *const options[] = {"'maxRows': 5", "'maxRows': 6", "'mode': 'snapshots'"};
    for (size_t i = 0; i < COUNT_OF(accounts); i++)
        accounts[i] = open_table(
            client,
            scratch_printf("{'query': {'find': ['?n'], 'where': [['bank', '%zu', '?n']]}, %s}", i,
                           options[i]),
            check_total);
    struct random random = {.seed = 1};
    int balances[COUNT_OF(accounts)] = {0};
    for (int round = 1; round <= 150; round++) {
        balances[random_below(&random, COUNT_OF(accounts))] += round;
        balances[random_below(&random, COUNT_OF(accounts))] -= round;
        uint64_t position = commit(writer, "['put', 'bank', {'0': %d, '1': %d, '2': %d}]",
                                   balances[0], balances[1], balances[2]);
        OK(freshet_process(client, 0, &error));
        if (round % 15)
            continue;
        catch_up(client, position);
        for (size_t i = 0; i < COUNT_OF(accounts); i++)
            cr_assert_eq(freshet_table_row(accounts[i], 0)->integer, balances[i]);
    }
    cr_assert_gt(checks, 10);
}

static const char *save_scores(const struct server *server)
{
    const char *path = scratch_printf("%s/saved", scratch_folder());
    freshet_client *client = connect_to(server);
    OK(freshet_load_tables(client, path, &error));
    open_table(client, SCORES, NULL);
    catch_up(client, commit(client, "['set', 'ann', 'score', 1], ['set', 'bob', 'score', 2]"));
    OK(freshet_save_tables(client, path, &error));
    return path;
}

static void expect_only_news(const struct server *server, const char *path)
{
    freshet_client *client = connect_to(server);
    commit(client, "['set', 'ann', 'score', 5], ['set', 'bob', 'score', 2]");
    OK(freshet_load_tables(client, path, &error));
    freshet_table *table = open_table(client, SCORES, note_change);
    ASSERT_TEXT(contents(table), "bob,2 ann,1");
    OK(freshet_wait(client, 0, &error));
    ASSERT_TEXT(take_text(&changes), "+ann,5 -ann,1");
    ASSERT_TEXT(contents(table), "ann,5 bob,2");
}

Test(tables, a_saved_one_goes_on_with_only_what_changed_even_in_another_database)
{
    struct server *server = server_start(NULL);
    const char *path = save_scores(server);
    expect_only_news(server, path);
    expect_only_news(server_start(NULL), path);
}

Test(tables, saved_rows_are_checked_against_their_checksum_and_digest)
{
    struct server *server = server_start(NULL);
    const char *path = save_scores(server);
    freshet_client *client = connect_to(server);
    struct buffer file = {0};
    struct error unused;
    cr_assert(file_read(path, &file));
    scratch_keep(file.data, free);
    *(char *)memmem(file.data, file.size, "bob", 3) = 'r';
    file_replace(path, buffer_slice(&file), &unused);
    cr_assert_eq(freshet_load_tables(client, path, &error), FRESHET_CORRUPT);

    store_le64(file.data + file.size - 8, hash_checksum(slice_of(file.data, file.size - 8)));
    file_replace(path, buffer_slice(&file), &unused);
    OK(freshet_load_tables(client, path, &error));
    freshet_table *table;
    cr_assert_eq(freshet_table_open(client, quoted(SCORES), NULL, NULL, &table, &error),
                 FRESHET_CORRUPT);
    ASSERT_CONTAINS(error.message, "digest");
}

Test(tables, a_failed_one_fails_the_wait_and_holds_no_other_back)
{
    freshet_client *client = connect_to(server_start(NULL));
    freshet_table *good = open_table(client, SCORES, NULL);
    freshet_table *bad = open_table(client, "{'find': ['?x'], 'where': [['?y', 'a', 1]]}", NULL);
    uint64_t position = commit(client, "['set', 'ann', 'score', 1]");
    cr_assert_eq(freshet_wait(client, position, &error), FRESHET_QUERY_INVALID);
    cr_assert_eq(freshet_table_error(bad)->code, FRESHET_QUERY_INVALID);
    ASSERT_TEXT(contents(good), "ann,1");
    freshet_table_close(bad);
    const char *coalesced = quoted("{'query': " SCORES ", 'coalesceMs': 5}");
    cr_assert_eq(freshet_table_open(client, coalesced, NULL, NULL, &bad, &error),
                 FRESHET_QUERY_INVALID);
    OK(freshet_wait(client, position, &error));
}

Test(tables, a_feed_times_out_and_then_gives_a_long_backlog_in_order)
{
    freshet_client *client = connect_with(server_start(NULL), (freshet_options){.credit = 8});
    freshet_feed *feed;
    const freshet_event *event;
    OK(freshet_feed_open(client, quoted(SCORES), &feed, &error));
    OK(freshet_next(feed, -1, &event, &error));
    cr_assert_eq(freshet_next(feed, 1, &event, &error), FRESHET_TIMEOUT);

    enum { COMMITS = 600 };
    freshet_commit *change = freshet_commit_new();
    for (int i = 1; i <= COMMITS; i++) {
        freshet_commit_clear(change);
        freshet_set(change, "ann", "score", freshet_integer(i));
        OK(freshet_transact_async(client, change, NULL, NULL, &error));
    }
    freshet_commit_free(change);
    OK(freshet_drain(client, 0, &error));
    for (uint64_t i = 1; i <= COMMITS; i++) {
        OK(freshet_next(feed, -1, &event, &error));
        cr_assert_eq(freshet_event_position(event), i);
    }
    OK(freshet_feed_open(client, "{", &feed, &error));
    cr_assert_eq(freshet_next(feed, -1, &event, &error), FRESHET_QUERY_INVALID);
}
