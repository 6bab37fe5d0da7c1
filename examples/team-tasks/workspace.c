#include "examples/team-tasks/workspace.h"

#include <stdio.h>

const struct person workspace_people[PEOPLE_COUNT] = {
    {"user:ana", "Ana"}, {"user:bo", "Bo"}, {"user:chen", "Chen"}, {"user:dara", "Dara"}};

/* A row is a task, with a title, or a person, with a name. Only members get any. */
static const char board[] =
    "{\"query\": {"
    "   \"in\": [\"?workspace\"],"
    "   \"find\": [\"?id\", \"?title\", \"?status\", \"?created\", \"?assignee\", \"?name\","
    "              \"?memberOf\"],"
    "   \"where\": ["
    "     [\"?id\", \":item/workspace\", \"?workspace\"],"
    "     [\"optional\", [\"?id\", \":task/title\", \"?title\"],"
    "                    [\"?id\", \":task/status\", \"?status\"],"
    "                    [\"?id\", \":task/created\", \"?created\"]],"
    "     [\"optional\", [\"?id\", \":task/assignee\", \"?assignee\"]],"
    "     [\"optional\", [\"?id\", \":user/name\", \"?name\"]],"
    "     [\"optional\", [\"?memberOf\", \":access/member\", \"?id\"],"
    "                    [\"=\", \"?memberOf\", \"?workspace\"]]],"
    "   \"orderBy\": [{\"variable\": \"?created\"}]},"
    " \"allow\": [[\"?workspace\", \":access/member\", \"?auth.sub\"]]}";

static const struct {
    const char *title;
    const char *status;
    const char *assignee;
} tasks[] = {
    {"Draft the launch announcement", "todo", "user:dara"},
    {"Translate the sign-up flow", "todo", NULL},
    {"Load-test the booking API", "todo", "user:chen"},
    {"Fix the login redirect loop", "doing", "user:ana"},
    {"Redesign the berth map", "doing", "user:bo"},
    {"Move invoices to the new ledger", "done", "user:chen"},
    {"Interview five harbor masters", "done", "user:ana"},
};

freshet_code workspace_create(freshet_client *client, freshet_error *error)
{
    if (freshet_define(client, FRESHET_NAMED_QUERY, "workspace-board", board, NULL, error))
        return error->code;
    freshet_commit *commit = freshet_commit_new();
    for (size_t i = 0; i < PEOPLE_COUNT; i++) {
        const struct person *person = &workspace_people[i];
        freshet_set(commit, person->user, ":item/workspace", freshet_text(WORKSPACE));
        freshet_set(commit, person->user, ":user/name", freshet_text(person->name));
        freshet_assert(commit, WORKSPACE, ":access/member", freshet_text(person->user));
    }
    for (size_t i = 0; i < sizeof tasks / sizeof *tasks; i++) {
        char task[32];
        (void)snprintf(task, sizeof task, "task:%zu", i + 1);
        freshet_set(commit, task, ":item/workspace", freshet_text(WORKSPACE));
        freshet_set(commit, task, ":task/title", freshet_text(tasks[i].title));
        freshet_set(commit, task, ":task/status", freshet_text(tasks[i].status));
        freshet_set(commit, task, ":task/created", freshet_integer((int64_t)i));
        freshet_set(commit, task, ":task/assignee", freshet_text(tasks[i].assignee));
    }
    freshet_code code = freshet_transact(client, commit, NULL, error);
    freshet_commit_free(commit);
    return code;
}
