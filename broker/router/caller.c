/* Callers: tokens that have been verified, each held once for all that runs under it, until it
 * expires. */
#include <inttypes.h>

#include "base/memory.h"
#include "base/value/instant.h"
#include "broker/router/state.h"

enum {
    UNUSED_CALLERS_MAX = 16384, /* Over: the oldest is verified again if it comes back. */
    SURVEY_INTERVAL_MS = 5000,  /* An expiry looks only at those that expire before the next. */
};

#define KEEP_TIME (5 * SECOND) /* An unused caller is kept at least this long. */

static void caller_free(struct router_core *core, struct caller *caller)
{
    core->callers.unused_count--;
    link_remove(&caller->in_unused);
    link_remove(&caller->in_expiring);
    table_remove(&core->callers.by_token, caller->key);
    access_free(&caller->access);
    free(caller);
}

static void watch_expiry(struct callers *callers, struct caller *caller)
{
    int64_t expires_at = caller->access.expires_at;
    if (expires_at > callers->survey_at)
        return;
    list_include(&callers->expiring, &caller->in_expiring);
    if (expires_at < callers->due_at)
        callers->due_at = expires_at;
}

static struct caller *caller_new(struct router_core *core, struct identity token,
                                 const struct access *access)
{
    struct callers *callers = &core->callers;
    if (callers->unused_count >= UNUSED_CALLERS_MAX)
        caller_free(core, LIST_HEAD_OF(&callers->unused, struct caller, in_unused));
    struct caller *caller = memory_new(sizeof *caller);
    caller->token = token;
    caller->key = slice_of(&caller->token, sizeof token);
    caller->access = *access;
    table_insert(&callers->by_token, caller);
    list_append(&callers->unused, &caller->in_unused);
    callers->unused_count++;
    watch_expiry(callers, caller);
    return caller;
}

int caller_find(struct router_core *core, struct slice token, struct caller **caller,
                struct error *error)
{
    struct identity identity = hash_identity(token);
    *caller = table_find(&core->callers.by_token, slice_of(&identity, sizeof identity));
    if (!*caller || core->database_ms >= (*caller)->access.expires_at) {
        struct access access;
        int code = access_verify(token, core->options.trust, core->database_ms, &access, error);
        if (code)
            return code;
        if (*caller) { /* Its key was taken away, and has been put back. */
            access_free(&(*caller)->access);
            (*caller)->access = access;
            watch_expiry(&core->callers, *caller);
        } else {
            *caller = caller_new(core, identity, &access);
        }
    }
    (*caller)->kept_until = core->now + KEEP_TIME;
    return 0;
}

struct caller *caller_hold(struct router_core *core, struct caller *caller)
{
    core->callers.unused_count -= caller->references++ == 0;
    link_remove(&caller->in_unused);
    return caller;
}

void caller_release(struct router_core *core, struct caller **caller)
{
    if (*caller && --(*caller)->references == 0) {
        list_append(&core->callers.unused, &(*caller)->in_unused);
        core->callers.unused_count++;
    }
    *caller = NULL;
}

bool caller_belongs(const struct caller *caller, const struct database *database)
{
    return slice_equal(slice_of_text(caller->access.tenant), database->tenant->name) &&
           slice_equal(slice_of_text(caller->access.database), database->name);
}

bool callers_are_alike(const struct caller *a, const struct caller *b)
{
    return a->access.rights == b->access.rights && strcmp(a->access.claims, b->access.claims) == 0;
}

void caller_put_json(const struct caller *caller, struct buffer *out)
{
    const struct access *access = &caller->access;
    buffer_put_text(out, "{\"tenant\":");
    json_put_string(out, slice_of_text(access->tenant));
    buffer_put_text(out, ",\"database\":");
    json_put_string(out, slice_of_text(access->database));
    buffer_put_text(out, ",\"sub\":");
    json_put_string(out, slice_of_text(access->sub));
    buffer_put_text(out, ",\"rights\":[");
    for (unsigned right = 1; right <= access->rights; right <<= 1)
        if (access->rights & right)
            buffer_printf(out, "%s\"%s\"", access->rights & (right - 1) ? "," : "",
                          right_name((enum right)right));
    buffer_printf(out, "],\"exp\":%" PRId64, access->expires_at / 1000);
    if (access->expires_at % 1000)
        buffer_printf(out, ".%03d", (int)(access->expires_at % 1000));
    buffer_put_byte(out, '}');
}

int actor_find(struct router_core *core, const struct connection *connection,
               ProtobufCBinaryData token, struct actor *actor, struct error *error)
{
    *actor = (struct actor){connection->caller, connection->rights, .is_guest = token.len > 0};
    if (!token.len)
        return 0;
    if (caller_find(core, slice_of_wire(token), &actor->caller, error))
        return (int)error->code;
    actor->is_foreign = !caller_belongs(actor->caller, connection->database);
    actor->rights = actor->is_foreign ? 0 : actor->caller->access.rights;
    return 0;
}

int actor_require(const struct actor *actor, enum right right, struct error *error)
{
    if (actor->rights & right)
        return 0;
    if (actor->is_foreign || (actor->caller->access.rights & right))
        return FAIL(error, ERROR_FORBIDDEN, "the token is of another tenant or database");
    return FAIL(error, ERROR_FORBIDDEN, "the token lacks the right \"%s\"", right_name(right));
}

static void expire(struct router_core *core, struct caller *caller)
{
    link_remove(&caller->in_expiring);
    LIST_EACH (struct pass, pass, &caller->passes, in_caller)
        subscription_end(core, pass->subscription, WIRE__ENDED__CAUSE__TOKEN_EXPIRED);
    LIST_EACH (struct connection, connection, &caller->connections, in_caller)
        connection_expire(core, connection);
}

static void survey(struct router_core *core)
{
    struct callers *callers = &core->callers;
    callers->survey_at = core->database_ms + SURVEY_INTERVAL_MS;
    LIST_EACH (struct caller, caller, &callers->unused, in_unused)
        if (caller->kept_until <= core->now)
            caller_free(core, caller);
    TABLE_EACH (struct caller, caller, &callers->by_token)
        watch_expiry(callers, caller);
}

void callers_expire(struct router_core *core)
{
    struct callers *callers = &core->callers;
    if (core->database_ms >= callers->survey_at)
        survey(core);
    callers->due_at = callers->survey_at;
    LIST_EACH (struct caller, caller, &callers->expiring, in_expiring) {
        if (caller->access.expires_at <= core->database_ms)
            expire(core, caller);
        else
            watch_expiry(callers, caller);
    }
}

/* A connection is sent away to come back, since that is when a client looks for a new token, and
 * learns how long the old one lasts. It loses nothing by it. */
void router_core_review_keys(struct router_core *core)
{
    struct error error;
    error_set(&error, ERROR_UNAVAILABLE, "the token's key has been replaced or withdrawn");
    TABLE_EACH (struct caller, caller, &core->callers.by_token) {
        int64_t key_end = access_key_end(core->options.trust, caller->access.key_id);
        if (key_end >= caller->access.expires_at)
            continue;
        caller->access.expires_at = key_end;
        watch_expiry(&core->callers, caller);
        LIST_EACH (struct connection, connection, &caller->connections, in_caller)
            connection_leave(core, connection, &error);
    }
    callers_expire(core);
}

void callers_free(struct router_core *core)
{
    LIST_EACH (struct caller, caller, &core->callers.unused, in_unused)
        caller_free(core, caller);
    table_free(&core->callers.by_token);
}
