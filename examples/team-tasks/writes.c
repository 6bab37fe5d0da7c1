#include "examples/team-tasks/writes.h"

#include <event2/util.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "examples/team-tasks/workspace.h"

enum { TITLE_BYTES_MAX = 600 };

struct write {
    freshet_commit *commit;
    const char *user;
    json_t *body;
};

static const char *text_at(const struct write *write, const char *key)
{
    const char *text = json_string_value(json_object_get(write->body, key));
    return text ? text : "";
}

static void expect_member(const struct write *write, const char *user)
{
    freshet_expect(write->commit, WORKSPACE, ":access/member", freshet_text(user));
}

/* The entity named under `key`, which must be of this kind and in the workspace; or NULL. */
static const char *expect_item(const struct write *write, const char *key, const char *prefix)
{
    const char *item = text_at(write, key);
    if (strncmp(item, prefix, strlen(prefix)) != 0)
        return NULL;
    freshet_expect(write->commit, item, ":item/workspace", freshet_text(WORKSPACE));
    return item;
}

static const char *set_status(const struct write *write, const char *task)
{
    const char *status = text_at(write, "status");
    if (strcmp(status, "todo") != 0 && strcmp(status, "doing") != 0 && strcmp(status, "done") != 0)
        return "The status must be todo, doing or done.";
    freshet_set(write->commit, task, ":task/status", freshet_text(status));
    return NULL;
}

static const char *add_task(const struct write *write)
{
    const char *title = text_at(write, "title");
    if (!*title || strlen(title) > TITLE_BYTES_MAX)
        return "A title takes 1 to 600 bytes.";
    uint64_t random;
    char task[32];
    evutil_secure_rng_get_bytes(&random, sizeof random);
    (void)snprintf(task, sizeof task, "task:%016" PRIx64, random);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    freshet_set(write->commit, task, ":item/workspace", freshet_text(WORKSPACE));
    freshet_set(write->commit, task, ":task/title", freshet_text(title));
    freshet_set(write->commit, task, ":task/created",
                freshet_integer(now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000));
    return set_status(write, task);
}

static const char *move_task(const struct write *write)
{
    const char *task = expect_item(write, "task", "task:");
    return task ? set_status(write, task) : "Name a task.";
}

static const char *assign_task(const struct write *write)
{
    const char *task = expect_item(write, "task", "task:");
    if (!task)
        return "Name a task.";
    const char *assignee = text_at(write, "assignee");
    if (*assignee)
        expect_member(write, assignee);
    freshet_set(write->commit, task, ":task/assignee", freshet_text(*assignee ? assignee : NULL));
    return NULL;
}

static const char *delete_task(const struct write *write)
{
    const char *task = expect_item(write, "task", "task:");
    if (!task)
        return "Name a task.";
    freshet_retract(write->commit, task, NULL, freshet_null());
    return NULL;
}

static const char *add_member(const struct write *write)
{
    const char *user = expect_item(write, "user", "user:");
    if (!user)
        return "Name a user.";
    freshet_assert(write->commit, WORKSPACE, ":access/member", freshet_text(user));
    return NULL;
}

static const char *remove_member(const struct write *write)
{
    const char *user = expect_item(write, "user", "user:");
    if (!user || strcmp(user, write->user) == 0) /* So that one member always remains. */
        return "Name a user other than yourself.";
    freshet_retract(write->commit, WORKSPACE, ":access/member", freshet_text(user));
    return NULL;
}

const char *writes_build(freshet_commit *commit, const char *user, const char *action, json_t *body)
{
    static const struct {
        const char *action;
        const char *(*build)(const struct write *write);
    } table[] = {
        {"add-task", add_task},       {"move-task", move_task},   {"assign-task", assign_task},
        {"delete-task", delete_task}, {"add-member", add_member}, {"remove-member", remove_member},
    };
    struct write write = {commit, user, body};
    expect_member(&write, user);
    for (size_t i = 0; i < sizeof table / sizeof *table; i++)
        if (strcmp(action, table[i].action) == 0)
            return table[i].build(&write);
    return "There is no such action.";
}
