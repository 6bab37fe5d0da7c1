#include "tests/compatibility/release.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *unpack(void)
{
    const char *folder = scratch_folder();
    const char *archive = FRESHET_SOURCE "/tests/compatibility/0.1.0.tar.gz";
    const char *const *command = WORDS("tar", "--no-same-owner", "-C", folder, "-xzf", archive);
    pid_t pid;
    int status;
    cr_assert_eq(posix_spawnp(&pid, "tar", NULL, NULL, (char *const *)command, environ), 0);
    cr_assert(waitpid(pid, &status, 0) == pid && status == 0);
    return folder;
}

const char *release_path(const char *name)
{
    static const char *folder;
    if (!folder)
        folder = unpack();
    return scratch_printf("%s/%s", folder, name);
}

const char *release_saved(const char *name)
{
    const char *text = text_at(parse(scratch_read(release_path("saved.json"))), name);
    cr_assert_str_not_empty(text, "%s", name);
    return text;
}

/* These differ from run to run, or are for people to read. */
static bool may_differ(const char *key)
{
    for (const char *const *name = WORDS("time", "validAt", "resume", "nextCursor",
                                         "subscriptionId", "watchId", "message");
         *name; name++)
        if (strcmp(key, *name) == 0)
            return true;
    return false;
}

static bool holds_all_of(json_t *now, json_t *then)
{
    if (!now || json_typeof(now) != json_typeof(then) ||
        json_array_size(now) != json_array_size(then))
        return false;
    for (size_t i = 0; i < json_array_size(then); i++)
        if (!holds_all_of(json_array_get(now, i), json_array_get(then, i)))
            return false;
    const char *key;
    json_t *member;
    json_object_foreach (then, key, member) {
        json_t *present = json_object_get(now, key);
        if (may_differ(key) ? !present || json_typeof(present) != json_typeof(member)
                            : !holds_all_of(present, member))
            return false;
    }
    return json_is_array(then) || json_is_object(then) || json_equal(now, then);
}

void release_replay_http(const struct server *server, const char *file)
{
    json_t *exchanges = lines_of(scratch_read(release_path(file)));
    cr_assert_gt(json_array_size(exchanges), 0);
    for (size_t i = 0; i < json_array_size(exchanges); i++) {
        json_t *exchange = json_array_get(exchanges, i);
        const char *body = text_at(exchange, "body"), *then = text_at(exchange, "answer");
        struct visitor visitor = {server, .token = release_saved(text_at(exchange, "who"))};
        struct reply *reply = visit(visitor, text_at(exchange, "request"), *body ? body : NULL);
        const char *now = strstr(reply->head, "text/event-stream") ? next_data(reply) : reply->body;
        cr_expect(reply->status == number_at(exchange, "status") &&
                      (*then ? holds_all_of(parse(now), parse(then)) : !*now),
                  "%s, line %zu\nthen: %.900s\n now: %d %.900s", file, i + 1, then, reply->status,
                  now);
        reply_hang_up(reply);
    }
}
