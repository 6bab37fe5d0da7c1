/* A connection's life, from its Hello to its Dismissal. Until a peer has shown a valid token the
 * core holds nothing for it. */
#include "base/memory.h"
#include "broker/router/state.h"

enum { HELLO_BYTES_MAX = ACCESS_TOKEN_BYTES_MAX + 1024 };

/* Pings go out up to a step early, so that many connections share one wake-up. */
#define PING_PERIOD (PING_INTERVAL_MS * MILLISECOND * 9 / 10)
#define PING_STEP (PING_PERIOD / 10)

static Wire__ToClient dismissal_message(Wire__Dismissal *dismissal, Wire__Error *wire,
                                        const struct error *error)
{
    Wire__ToClient message = WIRE__TO_CLIENT__INIT;
    wire__dismissal__init(dismissal);
    if (error) {
        *wire = error_to_wire(error);
        dismissal->error = wire;
    }
    message.kind_case = WIRE__TO_CLIENT__KIND_DISMISSAL;
    message.dismissal = dismissal;
    return message;
}

static void turn_away(struct router_core *core, struct slice peer, const struct error *error)
{
    Wire__Dismissal dismissal;
    Wire__Error wire;
    Wire__ToClient message = dismissal_message(&dismissal, &wire, error);
    tally_message(core, NULL, &message);
    buffer_clear(&core->scratch);
    frame_put(&core->scratch, &message.base);
    core->options.ports.to_client(core->options.ports.context, peer, buffer_slice(&core->scratch));
}

static int check_hello(struct router_core *core, struct slice frame, const Wire__Hello **hello,
                       struct caller **caller, struct error *error)
{
    const Wire__FromClient *message =
        frame.size <= HELLO_BYTES_MAX
            ? frame_take(&frame, &wire__from_client__descriptor, &core->arena)
            : NULL;
    if (!message || message->kind_case != WIRE__FROM_CLIENT__KIND_HELLO)
        return FAIL(error, ERROR_UNAVAILABLE, "the server does not know this connection");
    *hello = message->hello;
    if ((*hello)->protocol_version != PROTOCOL_VERSION)
        return FAIL(error, ERROR_PROTOCOL, "the client speaks protocol %u, and the server %d",
                    (*hello)->protocol_version, PROTOCOL_VERSION);
    if ((*hello)->session.len != SESSION_BYTES || frame.size)
        return FAIL(error, ERROR_PROTOCOL, "a Hello comes alone, with a session of %d bytes",
                    SESSION_BYTES);
    return caller_find(core, slice_of_wire((*hello)->token), caller, error);
}

static int choose_name(ProtobufCBinaryData named, const char *own, const struct caller *caller,
                       ProtobufCBinaryData *chosen, struct error *error)
{
    *chosen = named.len ? named : wire_bytes(slice_of_text(own));
    if (slice_equal(slice_of_wire(*chosen), slice_of_text(own)))
        return 0;
    if (!(caller->access.rights & RIGHT_OPERATOR))
        return FAIL(error, ERROR_FORBIDDEN, "only an operator may name another tenant or database");
    json_t *text = json_stringn((const char *)named.data, named.len); /* NULL unless UTF-8. */
    bool is_valid = text && named.len <= ACCESS_NAME_BYTES_MAX && !memchr(named.data, 0, named.len);
    json_decref(text);
    return is_valid ? 0
                    : FAIL(error, ERROR_USAGE,
                           "a tenant's or database's name is text of at most %d bytes",
                           ACCESS_NAME_BYTES_MAX);
}

static void take_caller(struct router_core *core, struct connection *connection,
                        struct caller *caller)
{
    caller_hold(core, caller);
    caller_release(core, &connection->caller);
    connection->caller = caller;
    list_append(&caller->connections, &connection->in_caller);
}

static unsigned rights_in(const struct database *database, const struct caller *caller)
{
    return caller->access.rights & (caller_belongs(caller, database) ? ~0U : RIGHT_OPERATOR);
}

static uint64_t token_life_ms(const struct router_core *core, const struct connection *connection)
{
    int64_t left = connection->caller->access.expires_at - core->database_ms;
    return left > 0 ? (uint64_t)left : 0;
}

static void ask_to_attach(struct router_core *core, uint64_t handle, Wire__Attach attach)
{
    attach.caller = handle;
    Wire__ToJournal message = WIRE__TO_JOURNAL__INIT;
    message.kind_case = WIRE__TO_JOURNAL__KIND_ATTACH;
    message.attach = &attach;
    frame_put(&core->journal_frame, &message.base);
}

void connection_greet(struct router_core *core, struct slice peer, struct slice frame)
{
    const Wire__Hello *hello = NULL;
    struct caller *caller = NULL;
    Wire__Attach attach = WIRE__ATTACH__INIT;
    struct error error;
    if (core->is_draining || check_hello(core, frame, &hello, &caller, &error) ||
        choose_name(hello->tenant, caller->access.tenant, caller, &attach.tenant, &error) ||
        choose_name(hello->database, caller->access.database, caller, &attach.database, &error)) {
        turn_away(core, peer, core->is_draining ? NULL : &error);
        return;
    }
    struct connection *connection = memory_new(sizeof *connection + peer.size);
    connection->peer = slice_of(memcpy(connection + 1, peer.data, peer.size), peer.size);
    connection->handle = handles_add(&core->connections, connection);
    memcpy(connection->session.bytes, hello->session.data, SESSION_BYTES);
    take_caller(core, connection, caller);
    connection->known_position = hello->known_position;
    connection->known_epoch = hello->known_epoch;
    connection->wants_progress = hello->wants_progress;
    connection->has_separate_progress = hello->separate_progress;
    connection->reads_long_numbers = hello->reads_long_numbers;
    connection->takes_suspended = hello->takes_suspended;
    connection->outbox.credit_bytes = CONNECTION_CREDIT_BYTES;
    connection->ping_at = core->now + PING_PERIOD;
    table_insert(&core->peers, connection);
    list_append(&core->by_ping, &connection->in_all);
    ask_to_attach(core, connection->handle, attach);
}

static void take_over_session(struct router_core *core, struct connection *connection)
{
    struct session *session = &connection->session;
    store_le32(session->bytes + SESSION_BYTES, connection->database->id);
    session->key = slice_of(session->bytes, sizeof session->bytes);
    const struct session *older = table_find(&core->sessions, session->key);
    if (older) {
        struct error error;
        error_set(&error, ERROR_UNAVAILABLE, "a newer connection has taken over this session");
        connection_dismiss(core, older->connection, &error);
    }
    session->connection = connection;
    table_insert(&core->sessions, session);
}

void connection_attached(struct router_core *core, const Wire__Attached *attached)
{
    struct connection *connection = handles_find(&core->connections, attached->caller);
    if (!connection)
        return;
    if (attached->error) {
        struct error error;
        error_from_wire(&error, attached->error);
        connection_dismiss(core, connection, &error);
        return;
    }
    struct database *database = connection->database = database_attach(core, attached);
    connection->rights = rights_in(database, connection->caller);
    take_over_session(core, connection);
    if (connection->wants_progress)
        list_append(&database->listeners, &connection->in_listeners);

    Wire__Welcome welcome = WIRE__WELCOME__INIT;
    welcome.generation = database->generation;
    welcome.position = database->head;
    struct slice epochs = buffer_slice(&database->epochs);
    welcome.epoch = epoch_at(epochs, database->head).id;
    welcome.next_epoch = epochs_last(epochs).id;
    welcome.is_rolled_back =
        connection->known_position &&
        (connection->known_position > database->head ||
         connection->known_epoch != epoch_at(epochs, connection->known_position).id);
    welcome.token_life_ms = token_life_ms(core, connection);
    Wire__ToClient message = WIRE__TO_CLIENT__INIT;
    message.kind_case = WIRE__TO_CLIENT__KIND_WELCOME;
    message.welcome = &welcome;
    outbox_put_message(core, connection, &message);
}

static int renew(struct router_core *core, struct connection *connection, struct slice token,
                 struct error *error)
{
    const struct access *old = &connection->caller->access;
    struct caller *caller;
    if (caller_find(core, token, &caller, error))
        return (int)error->code;
    unsigned rights = rights_in(connection->database, caller);
    if (strcmp(caller->access.tenant, old->tenant) != 0 ||
        strcmp(caller->access.database, old->database) != 0 ||
        (!rights && !caller_belongs(caller, connection->database)))
        return FAIL(error, ERROR_FORBIDDEN, "the token is of another tenant or database");
    if (connection->host && !(rights & RIGHT_FUNCTION))
        return FAIL(error, ERROR_FORBIDDEN, "a service's token needs the right \"function\"");
    if (!callers_are_alike(caller, connection->caller))
        subscriptions_end_own(core, connection, WIRE__ENDED__CAUSE__RESUBSCRIBE);
    take_caller(core, connection, caller);
    connection->rights = rights;
    return 0;
}

void connection_renew(struct router_core *core, struct connection *connection, struct slice token)
{
    struct error error;
    Wire__Error wire;
    Wire__Renewed renewed = WIRE__RENEWED__INIT;
    if (renew(core, connection, token, &error)) {
        wire = error_to_wire(&error);
        renewed.error = &wire;
    }
    renewed.token_life_ms = token_life_ms(core, connection);
    Wire__ToClient message = WIRE__TO_CLIENT__INIT;
    message.kind_case = WIRE__TO_CLIENT__KIND_RENEWED;
    message.renewed = &renewed;
    outbox_put_message(core, connection, &message);
}

void connection_free(struct router_core *core, struct connection *connection)
{
    host_free(core, connection);
    subscriptions_free(core, connection);
    commits_abandon(core, connection);
    if (connection->session.connection)
        table_remove(&core->sessions, connection->session.key);
    table_remove(&core->peers, connection->peer);
    handles_remove(&core->connections, connection->handle);
    link_remove(&connection->in_caller);
    caller_release(core, &connection->caller);
    link_remove(&connection->in_all);
    link_remove(&connection->in_replaying);
    link_remove(&connection->in_listeners);
    link_remove(&connection->in_askers);
    database_release(core, &connection->database);
    outbox_release(&connection->outbox);
    VECTOR_FREE(&connection->current_by_worker);

    free(connection->farewell);
    free(connection);
}

/* A client that cannot take the Dismissal finds the link silent, and connects again. */
void connection_dismiss(struct router_core *core, struct connection *connection,
                        const struct error *error)
{
    Wire__Dismissal dismissal;
    Wire__Error wire;
    Wire__ToClient message = dismissal_message(&dismissal, &wire, error);
    outbox_put_message(core, connection, &message);
    outbox_send(core, connection);
    connection_free(core, connection);
}

void connection_leave(struct router_core *core, struct connection *connection,
                      const struct error *error)
{
    if (list_is_empty(&connection->batches)) {
        connection_dismiss(core, connection, error);
    } else if (!connection->is_leaving) {
        connection->is_leaving = true;
        connection->farewell = error ? (struct error *)memory_copy(error, sizeof *error) : NULL;
    }
}

void connection_expire(struct router_core *core, struct connection *connection)
{
    struct error error;
    error_set(&error, ERROR_UNAUTHENTICATED, TOKEN_EXPIRED_MESSAGE);
    subscriptions_expire(core, connection);
    connection_leave(core, connection, &error);
}

/* Only a send reveals that a peer has gone. One that has stopped reading is offered the frame that
 * it could not take, and nothing more piles up behind that. */
void connections_ping(struct router_core *core)
{
    LIST_DRAIN (struct connection, connection, &core->by_ping, in_all) {
        if (connection->ping_at > core->now + PING_STEP) {
            wake_by(core, connection->ping_at);
            return;
        }
        if (host_is_silent(core, connection)) {
            struct error error;
            error_set(&error, ERROR_UNAVAILABLE, "the service was silent for several seconds");
            connection_dismiss(core, connection, &error);
            continue;
        }
        connection->ping_at = core->now + PING_PERIOD;
        list_append(&core->by_ping, &connection->in_all);
        if (!link_is_listed(&connection->outbox.in_unsent) && !connection->outbox.is_blocked)
            outbox_release(&connection->outbox);
        if (connection->outbox.is_blocked)
            list_include(&core->unsent, &connection->outbox.in_unsent);
        else if (connection->database)
            progress_ping(core, connection);
    }
}
