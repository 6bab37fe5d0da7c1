/* serve, token and restore, as their users run them. */
#include <criterion/criterion.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/slice.h"
#include "tests/support/scratch.h"
#include "tests/support/server.h"

TestSuite(serve, .timeout = 60);

static const char commit[] = "{\"ops\":[[\"assert\",\"task:1\",\":task/title\",\"Ship\"]]}\n";
#define TITLES "\"query\":{\"find\":[\"?t\"],\"where\":[[\"_\",\":task/title\",\"?t\"]]}"

static const char *token_for(const struct server *server, const char *tenant, const char *rights)
{
    struct outcome made = command_run(NULL, NULL,
                                      WORDS("token", "--data", server->data, "--sub", "ann",
                                            "--tenant", tenant, "--rights", rights));
    cr_assert_eq(made.status, 0, "%s", made.err);
    made.out[strcspn(made.out, "\n")] = '\0';
    return made.out;
}

Test(serve, it_refuses_a_malformed_endpoint_before_touching_anything)
{
    const char *data = scratch_printf("%s/data", scratch_folder());
    static const char *const endpoints[] = {"tcp://*:0", "tcp://127.0.0.1:70000",
                                            "tcp://127.0.0.1"};
    for (size_t i = 0; i < COUNT_OF(endpoints); i++) {
        struct outcome outcome =
            command_run(NULL, NULL, WORDS("serve", "--data", data, "--listen", endpoints[i]));
        cr_assert(outcome.status == 2 && strstr(outcome.err, "listen"), "%s", outcome.err);
    }
    cr_assert_neq(access(data, F_OK), 0);
}

Test(serve, its_creds_are_private_and_outlive_a_restart)
{
    struct server *server = server_start(NULL);
    struct stat file;
    cr_assert(stat(server->creds, &file) == 0 && (file.st_mode & 0777) == 0600);
    const char *old_token = server->token;
    server_stop(server);
    server_restart(server, NULL);
    cr_assert_eq(command_run(server, commit, WORDS("commit", "--token", old_token)).status, 0);
}

Test(serve, a_token_gives_its_own_rights_in_its_own_tenant)
{
    struct server *server = server_start(NULL);
    const char *writer = token_for(server, "acme", "commit,query");
    const char *reader = token_for(server, "other", "query");
    cr_assert_eq(command_run(server, commit, WORDS("commit", "--token", writer)).status, 0);
    cr_assert(strstr(command_run(server, commit, WORDS("commit", "--token", reader)).out,
                     "\"forbidden\""));
    cr_assert(
        strstr(command_run(server, "{" TITLES "}", WORDS("query", "--token", writer)).out, "Ship"));
    cr_assert(strstr(command_run(server, "{" TITLES "}", WORDS("query", "--token", reader)).out,
                     "\"rows\":[]"));
}

Test(serve, a_token_with_an_unknown_right_is_not_made)
{
    struct server *server = server_start(NULL);
    struct outcome outcome = command_run(
        NULL, NULL, WORDS("token", "--data", server->data, "--sub", "a", "--rights", "query,root"));
    cr_assert(outcome.status == 2 && !*outcome.out && strstr(outcome.err, "rights[1]"));
}

Test(serve, a_restored_backup_has_the_facts_and_refuses_old_resume_tokens)
{
    struct server *server = server_start(NULL);
    const char *backup = scratch_printf("%s/backup", scratch_folder());
    cr_assert_eq(command_run(server, commit, WORDS("commit")).status, 0);
    json_t *initial = scratch_json(
        json_loads(command_run(server, "{" TITLES "}", WORDS("watch", "--until", "1")).out,
                   JSON_DISABLE_EOF_CHECK, NULL));
    const char *resume = scratch_printf("{" TITLES ",\"resume\":\"%s\"}",
                                        json_string_value(json_object_get(initial, "resume")));
    cr_assert_eq(command_run(server, resume, WORDS("watch", "--until", "1")).status, 0);
    cr_assert_eq(command_run(server, NULL, WORDS("backup", backup)).status, 0);
    server_stop(server);

    server->data = scratch_printf("%s/restored", scratch_folder());
    cr_assert_eq(command_run(NULL, NULL, WORDS("restore", backup, "--data", server->data)).status,
                 0);
    server_restart(server, NULL);
    cr_assert(strstr(command_run(server, "{" TITLES "}", WORDS("query")).out, "Ship"));
    cr_assert(strstr(command_run(server, resume, WORDS("watch", "--until", "1")).out,
                     "query.resume_invalid"));
}
