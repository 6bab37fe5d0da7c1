/* The program as a user runs it, with its output piped. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/scratch.h"
#include "tests/support/server.h"

#define VALUES "{\"find\": [\"?v\"], \"where\": [[\"?e\", \"a\", \"?v\"]]}"
#define SET(value) "{\"ops\": [[\"set\", \"e\", \"a\", " #value "]]}\n"

TestSuite(commands, .timeout = 60);

/* The output has exactly one line for each fragment, and each line holds its own. */
static void expect(struct outcome outcome, int status, const char *const *fragments)
{
    cr_assert_eq(outcome.status, status, "status %d\n%s%s", outcome.status, outcome.out,
                 outcome.err);
    char *rest = scratch_printf("%s", outcome.out);
    for (; fragments && *fragments; fragments++) {
        const char *line = strsep(&rest, "\n");
        cr_assert(rest && strstr(line, *fragments), "no %s in its line of\n%s", *fragments,
                  outcome.out);
    }
    cr_assert_str_empty(rest, "%s", outcome.out);
}

Test(commands, commit_answers_each_line_in_order)
{
    struct server *server = server_start(NULL);
    expect(command_run(
               server,
               SET(1) "{\"ops\": [\n" SET(2) "{\"ops\": [[\"expect\", \"e\", \"a\", 1]]}\n"
                                             "{\"id\": \"k\", \"ops\": [[\"put\", \"e\", {}]]}\n"
                                             "{\"id\": \"k\", \"ops\": [[\"put\", \"e\", {}]]}\n",
               WORDS("commit")),
           1,
           WORDS("{\"position\":1,", "\"commit.invalid\",\"message\":\"line 2: malformed JSON",
                 "{\"position\":2,", "\"commit.conflict\",\"message\":\"line 4: ops[0]",
                 "{\"position\":3,", "\"duplicate\":true"));
}

Test(commands, commit_answers_while_its_input_is_still_open)
{
    struct server *server = server_start(NULL);
    const char *fifo = scratch_printf("%s/fifo", scratch_folder());
    cr_assert_eq(mkfifo(fifo, 0600), 0);
    // NOLINTNEXTLINE(cert-env33-c): the words are our own paths.
    FILE *replies = popen(
        scratch_printf("'%s' commit --creds '%s' '%s'", FRESHET_BINARY, server->creds, fifo), "re");
    FILE *commits = fopen(fifo, "we");
    for (int position = 1; position <= 3; position++) {
        char line[100];
        cr_assert(fputs(SET(1), commits) >= 0 && fflush(commits) == 0);
        cr_assert_not_null(fgets(line, sizeof line, replies));
        cr_assert_not_null(strstr(line, scratch_printf("{\"position\":%d,", position)), "%s", line);
    }
    fclose(commits);
    cr_assert_eq(pclose(replies), 0);
}

Test(commands, query_answers_each_request_in_order)
{
    struct server *server = server_start(NULL);
    expect(command_run(server, SET(1) SET(0.1), WORDS("commit")), 0, WORDS(":1,", ":2,"));
    expect(command_run(server, VALUES "\n{\"quer\": 1}\n{\"at\": 1,\n \"query\": " VALUES "}",
                       WORDS("query")),
           1, WORDS("\"rows\":[{\"v\":0.1}]", "line 2: unknown key", "\"rows\":[{\"v\":1}]"));
    expect(command_run(server, NULL, WORDS("query", VALUES)), 0, WORDS("{\"position\":2,"));
    expect(command_run(server, NULL, WORDS("explain", VALUES)), 0, WORDS("readSet"));
}

Test(commands, watch_resumes_from_a_token_and_stops_where_told)
{
    struct server *server = server_start(NULL);
    struct outcome first = command_run(server, VALUES, WORDS("watch", "--until", "0"));
    expect(first, 0, WORDS("\"kind\":\"initial\",\"watchId\":null"));
    json_t *token = json_object_get(scratch_json(json_loads(first.out, 0, NULL)), "resume");
    command_run(server, SET(1) SET(2), WORDS("commit"));
    const char *request = scratch_printf("{\"query\": %s, \"resume\": \"%s\", \"haveRows\": true}",
                                         VALUES, json_string_value(token));
    expect(command_run(server, request, WORDS("watch", "--until", "2", "--credit", "1")), 0,
           WORDS("\"coveredAfter\":0", "\"adds\":[{\"v\":2}],\"removes\":[{\"v\":1}]"));
}

Test(commands, watch_ends_when_every_watch_has_failed)
{
    expect(command_run(server_start(NULL), "{\"watchId\": \"w\", \"query\": {\"find\": [\"?x\"]}}",
                       WORDS("watch")),
           1,
           WORDS("\"watchId\":\"w\",\"error\":{\"code\":\"query.invalid\",\"message\":\"line 1"));
}

Test(commands, an_operator_lists_limits_and_backs_up)
{
    struct server *server = server_start(NULL);
    expect(command_run(server, NULL, WORDS("status")), 0, WORDS("\"workers\":["));
    expect(command_run(server, NULL, WORDS("databases")), 0, WORDS("\"tenant\":\"default\""));
    expect(command_run(server, NULL, WORDS("databases", "drop", "no", "such")), 1, WORDS("error"));
    expect(command_run(server, NULL, WORDS("ceilings", "--tenant-storage-ceiling", "3GiB")), 0,
           WORDS("3221225472"));
    cr_assert_eq(chdir(scratch_folder()), 0);
    expect(command_run(server, NULL, WORDS("backup", "copy")), 0, WORDS("{"));
    cr_assert_eq(access("copy", F_OK), 0);
}

Test(commands, wrong_usage_is_status_2)
{
    const char *const *const lines[] = {
        WORDS("comit"),
        WORDS("watch", "--untill", "1"),
        WORDS("watch", "--until", "-1"),
        WORDS("watch", "--until"),
        WORDS("status", "extra"),
        WORDS("backup"),
        WORDS("databases", "drop"),
        WORDS("query", "no-such-file"),
        WORDS("status", "--tokn=secret"),
    };
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        struct outcome outcome = command_run(NULL, NULL, lines[i]);
        expect(outcome, 2, NULL);
        cr_assert(strstr(outcome.err, "--help") && !strstr(outcome.err, "secret"), "%s",
                  outcome.err);
    }
}

Test(commands, with_no_server_it_says_how_to_start_one)
{
    const char *creds = scratch_printf("%s/admin.creds", scratch_folder());
    struct outcome outcome = command_run(NULL, NULL, WORDS("status", "--creds", creds));
    expect(outcome, 1, NULL);
    cr_assert_not_null(strstr(outcome.err, "freshet serve"), "%s", outcome.err);
}

Test(commands, every_command_has_help_with_examples)
{
    char *rest = strstr(command_run(NULL, NULL, WORDS("--help")).out, "Commands:\n");
    size_t count = 0;
    strsep(&rest, "\n");
    for (char *line; *(line = strsep(&rest, "\n")); count++) {
        line += 2;
        struct outcome help = command_run(NULL, NULL, WORDS(strsep(&line, " "), "--help"));
        cr_assert(help.status == 0 && strstr(help.out, "\nExamples:\n"), "%s", help.out);
    }
    cr_assert_gt(count, 10);
}

Test(commands, the_demo_ends_by_itself_and_leaves_nothing)
{
    const char *folder = scratch_printf("%s/tmp", scratch_folder());
    cr_assert_eq(mkdir(folder, 0700), 0);
    setenv("TMPDIR", folder, 1);
    struct outcome outcome = command_run(NULL, NULL, WORDS("demo"));
    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    cr_assert(strstr(outcome.out, "+  Fix login  doing   Ana Silva") &&
                  strstr(outcome.out, "(reason: time)"),
              "%s", outcome.out);
    cr_assert_eq(rmdir(folder), 0);
}
