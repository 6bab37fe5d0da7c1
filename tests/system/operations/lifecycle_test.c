/* Starting, stopping, backing up and restoring a server. */
#include <sys/stat.h>

#include "tests/support/story.h"

TestSuite(lifecycle, .timeout = 120);

#define VALUES "'query': {'find': ['?v'], 'where': [['e', ':a', '?v']]}"

Test(lifecycle, only_the_owner_can_read_the_creds)
{
    struct stat status;
    cr_assert_eq(stat(server_start(NULL)->creds, &status), 0);
    cr_assert_eq(status.st_mode & 0777, 0600);
}

Test(lifecycle, a_second_server_on_the_same_folder_is_refused)
{
    struct server *server = server_start(NULL);
    const char *creds = scratch_read(server->creds);
    struct outcome second = command_run(
        NULL, NULL, WORDS("serve", "--data", server->data, "--listen", "tcp://127.0.0.1:0"));
    cr_assert(second.status == 1 || second.status == 2);
    ASSERT_CONTAINS(second.err, server->data);
    ASSERT_TEXT(scratch_read(server->creds), creds);
    cr_assert_eq(commit(connect_to(server), "['set', 'e', ':a', 1]"), 1);
}

Test(lifecycle, sigterm_loses_nothing_and_a_watch_goes_on_afterwards)
{
    enum { COMMITS = 500 };
    struct server *server = server_start(NULL);
    freshet_client *client = connect_to(server);
    uint64_t generation = freshet_generation(client);
    struct feed *feed = watch(client, "{" VALUES "}");
    freshet_commit *draft = freshet_commit_new();
    for (int i = 1; i <= COMMITS; i++) {
        freshet_commit_clear(draft);
        freshet_set(draft, "e", ":a", freshet_integer(i));
        cr_assert_eq(freshet_transact_async(client, draft, NULL, NULL, NULL), FRESHET_OK);
    }
    freshet_commit_free(draft);
    freshet_flush(client);
    server_stop(server);
    server_restart(server, NULL);

    catch_up(client, COMMITS);
    cr_assert_eq(head_of(client), COMMITS);
    cr_assert_eq(json_array_size(feed->events), 1 + COMMITS);
    ASSERT_ROWS(ask(client, "{" VALUES "}"), "500");
    cr_assert_eq(freshet_generation(connect_to(server)), generation);
}

static const char *back_up(const struct server *server)
{
    const char *backup = scratch_printf("%s/backup", scratch_folder());
    struct outcome made = command_run(server, NULL, WORDS("backup", backup));
    cr_assert_eq(made.status, 0, "%s", made.err);
    return backup;
}

/* Puts the server back on its port, with a folder made from the backup. */
static void restore(struct server *server, const char *backup)
{
    server_stop(server);
    server->data = scratch_printf("%s-restored", backup);
    struct outcome made =
        command_run(NULL, NULL, WORDS("restore", backup, "--data", server->data, "--keys", backup));
    cr_assert_eq(made.status, 0, "%s", made.err);
    server_restart(server, NULL);
}

Test(lifecycle, a_restored_backup_has_its_moments_facts_in_a_new_generation)
{
    struct server *server = server_start(WORDS("--checkpoint-positions", "4"));
    freshet_client *before = connect_to(server);
    for (int i = 1; i <= 6; i++)
        commit(before, "['assert', 'e', ':a', %d]", i);
    const char *backup = back_up(server);
    commit(before, "['retract', 'e']");
    restore(server, backup);

    freshet_client *after = connect_to(server);
    ASSERT_NEWS(watch(after, "{" VALUES "}"), "initial@6 1 2 3 4 5 6");
    cr_assert_neq(freshet_generation(after), freshet_generation(before));
    server_stop(server);
}

Test(lifecycle, an_old_token_or_cursor_is_not_applied_to_a_new_history)
{
    struct server *server = server_start(NULL);
    freshet_client *before = connect_to(server);
    const char *backup = back_up(server);
    commit(before, "['put', 'e', {':a': ['old', 'older']}]");
    struct feed *old = watch(before, "{" VALUES "}");
    const char *token = text_at(last_event(old), "resume");
    const char *cursor = text_at(ask(before, "{" VALUES ", 'window': {'limit': 1}}"), "nextCursor");
    restore(server, backup);

    freshet_client *after = connect_to(server);
    commit(after, "['put', 'e', {':a': ['new', 'newer']}]");
    commit(after, "['set', 'e', ':a', 'newest']");
    ASSERT_NEWS(watch(after, "{" VALUES ", 'resume': '%s'}", token), "query.resume_invalid");
    ASSERT_ROWS(ask(after, "{" VALUES ", 'window': {'limit': 1, 'cursor': '%s'}}", cursor),
                "query.invalid");
    feed_await(old, 2);
    ASSERT_NEWS(old, "initial@1 old older; query.resume_invalid");
    server_stop(server);
}

Test(lifecycle, a_restore_never_overwrites_a_data_folder)
{
    struct server *server = server_start(NULL);
    const char *backup = back_up(server);
    commit(connect_to(server), "['set', 'e', ':a', 'kept']");
    server_stop(server);
    cr_assert_neq(command_run(NULL, NULL, WORDS("restore", backup, "--data", server->data)).status,
                  0);
    server_restart(server, NULL);
    ASSERT_ROWS(ask(connect_to(server), "{" VALUES "}"), "kept");
}
