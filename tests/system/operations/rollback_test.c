/* A data folder that is put back from a copy, under clients that have seen what it lost. */
#include "tests/support/rollback.h"

#include "tests/support/story.h"

#define QUERY "{'find': ['?v'], 'where': [['e', ':a', '?v']]}"
#define VALUES "'query': " QUERY
#define FIRST_PAGE VALUES ", 'window': {'limit': 1, 'includeCount': true}"
#define ADD(value) "['assert', 'e', ':a', '" value "']"
#define UNRELATED "['set', 'other', ':b', 1]"

static struct server *server;
static freshet_client *before; /* It hears nothing of the rollback until a test next uses it. */
static const char *copy;

/* The copy is of position 1, and of the same epoch as the positions that will be lost. */
static void start(void)
{
    server = server_start(NULL);
    before = connect_to(server);
    commit(before, ADD("base"));
    copy = server_snapshot(server);
}

TestSuite(rollback, .init = start, .timeout = 120);

/* Gives a new client, once it has committed `ops` at position 2 and gone on to position 4. */
static freshet_client *go_back_and_past(const char *ops)
{
    server_roll_back(server, copy);
    freshet_client *after = connect_to(server);
    commit(after, "%s", ops);
    commit(after, UNRELATED);
    cr_assert_eq(commit(after, UNRELATED), 4);
    return after;
}

static const char *token_of(const char *request)
{
    return text_at(last_event(watch(before, "{%s}", request)), "resume");
}

static const char *resumed(freshet_client *client, const char *request, const char *token,
                           const char *options)
{
    return news_of(feed_open(client, quoted("{%s, 'resume': '%s'%s}", request, token, options)));
}

Test(rollback, a_token_of_a_lost_position_gives_a_rehydrate_and_an_earlier_one_goes_on)
{
    const char *shared = token_of(VALUES);
    commit(before, ADD("lost"));
    const char *lost = token_of(VALUES);
    freshet_client *after = go_back_and_past(ADD("new"));
    ASSERT_TEXT(resumed(after, VALUES, lost, ", 'haveRows': true"), "rehydrate@4 base new");
    ASSERT_TEXT(resumed(after, VALUES, lost, ""), "rehydrate@4 base new");
    ASSERT_TEXT(resumed(after, VALUES, shared, ", 'haveRows': true"), "delta@2 +new");
    ASSERT_TEXT(resumed(after, VALUES, shared, ""), "initial@1 base; delta@2 +new");
}

Test(rollback, progress_in_a_lost_history_skips_no_change)
{
    const char *token = token_of(VALUES), *page = token_of(FIRST_PAGE);
    commit(before, UNRELATED);
    freshet_client *after = go_back_and_past(ADD("new"));
    const char *through = ", 'haveRows': true, 'through': 2";
    ASSERT_TEXT(resumed(after, VALUES, token, through), "rehydrate@2 base new");

    /* Its rows are the same, and only the count has changed. */
    struct feed *window = watch(after, "{" FIRST_PAGE ", 'resume': '%s'%s}", page, through);
    cr_assert(is_kind(last_event(window), "rehydrate"));
    cr_assert_eq(number_at(last_event(window), "totalCount"), 2);
}

Test(rollback, restarts_alone_give_no_rehydrate)
{
    const char *token = token_of(VALUES), *page = token_of(FIRST_PAGE);
    struct feed *feed = watch(before, "{" VALUES "}");
    for (int round = 0; round < 3; round++) {
        (round ? server_crash : server_stop)(server);
        server_restart(server, NULL);
        catch_up(before, commit(before, UNRELATED));
    }
    commit(before, ADD("a"));
    ASSERT_NEWS(feed, "initial@1 base; delta@5 +a");
    const char *through = ", 'haveRows': true, 'through': 4";
    ASSERT_TEXT(resumed(before, VALUES, token, through), "delta@5 +a");
    ASSERT_TEXT(resumed(before, FIRST_PAGE, page, through), "delta@5 +a -base");
}

Test(rollback, the_library_rehydrates_even_when_the_database_is_behind_it)
{
    struct feed *feed = watch(before, "{" VALUES "}");
    commit(before, ADD("lost"));
    commit(before, UNRELATED);
    ASSERT_NEWS(feed, "initial@1 base; delta@2 +lost");
    server_roll_back(server, copy);
    feed_await(feed, 3);
    ASSERT_NEWS(feed, "rehydrate@1 base");
    cr_assert_eq(freshet_progress(before), 1);

    /* Nothing of the lost progress may come back at the next reconnect. */
    server_crash(server);
    server_restart(server, NULL);
    freshet_client *after = connect_to(server);
    commit(after, ADD("new"));
    commit(after, UNRELATED);
    ASSERT_NEWS(feed, "delta@2 +new");
}

Test(rollback, a_quiet_watch_rehydrates_if_its_progress_was_lost)
{
    struct feed *feed = watch(before, "{" VALUES "}");
    catch_up(before, commit(before, UNRELATED));
    go_back_and_past(ADD("new"));
    ASSERT_NEWS(feed, "initial@1 base; rehydrate@4 base new");
}

Test(rollback, a_commit_that_may_rest_on_lost_ones_is_not_sent_again)
{
    commit(before, ADD("lost"));
    freshet_client *after = go_back_and_past(ADD("new"));
    freshet_error error;
    const char *next = quoted("{'ops': [" ADD("next") "]}");
    cr_assert_eq(freshet_transact_json(before, next, NULL, &error), FRESHET_HISTORY_UNAVAILABLE);
    ASSERT_ROWS(ask(after, "{" VALUES "}"), "base new");
    cr_assert_eq(freshet_transact_json(before, next, NULL, &error), FRESHET_OK);
}

Test(rollback, a_page_cursor_of_a_lost_position_is_refused)
{
    copy = (commit(before, ADD("kept")), server_snapshot(server));
    const char *shared = text_at(ask(before, "{" FIRST_PAGE "}"), "nextCursor");
    commit(before, ADD("lost"));
    const char *lost = text_at(ask(before, "{" FIRST_PAGE "}"), "nextCursor");
    server_roll_back(server, copy);
    freshet_client *after = connect_to(server);
    commit(after, ADD("a"));
    const char *window = "'limit': 1, 'includeCount': true, 'cursor'";
    ASSERT_ROWS(ask(after, "{" VALUES ", 'window': {%s: '%s'}}", window, lost),
                "query.history_unavailable");
    ASSERT_ROWS(ask(after, "{" VALUES ", 'window': {%s: '%s'}}", window, shared), "kept");
}

static const char *last_row_of_table(freshet_client *client)
{
    freshet_table *table;
    cr_assert_eq(freshet_table_open(client, quoted(QUERY), NULL, NULL, &table, NULL), FRESHET_OK);
    cr_assert_eq(freshet_wait(client, head_of(client), NULL), FRESHET_OK);
    cr_assert_eq(freshet_table_size(table), 2);
    return freshet_table_row(table, 1)[0].text;
}

Test(rollback, a_saved_table_drops_its_lost_rows)
{
    commit(before, ADD("lost"));
    ASSERT_TEXT(last_row_of_table(before), "lost");
    const char *file = scratch_printf("%s/tables", scratch_folder());
    cr_assert_eq(freshet_save_tables(before, file, NULL), FRESHET_OK);
    freshet_client *after = go_back_and_past(ADD("new"));
    cr_assert_eq(freshet_load_tables(after, file, NULL), FRESHET_OK);
    ASSERT_TEXT(last_row_of_table(after), "new");
}

Test(rollback, a_guarded_watch_rehydrates_too)
{
    const char *definition = quoted("{" VALUES ", 'allow': [['e', ':a', 'base']]}");
    cr_assert_eq(command_run(server, definition, WORDS("define", "values")).status, 0);
    copy = server_snapshot(server);
    const char *token = command_run(NULL, NULL,
                                    WORDS("token", "--data", server->data, "--sub", "ann",
                                          "--rights", "named,query"))
                            .out;
    freshet_options as_ann = {.token = scratch_printf("%.*s", (int)strcspn(token, "\n"), token)};
    commit(before, ADD("lost"));
    struct feed *feed = watch(connect_with(server, as_ann), "{'name': 'values'}");
    server_roll_back(server, copy);
    commit(connect_to(server), ADD("new"));
    ASSERT_TEXT(resumed(connect_with(server, as_ann), "'name': 'values'",
                        text_at(last_event(feed), "resume"), ", 'haveRows': true"),
                "rehydrate@3 base new");
}
