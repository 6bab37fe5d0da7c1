/* Subscriptions and one-shot queries: what admits them, and how they end. */
#include <inttypes.h>

#include "base/memory.h"
#include "broker/router/state.h"
#include "proto/definition.h"
#include "proto/origin.h"
#include "proto/slot.h"

enum { SUBSCRIPTION_RETRY_MS = 1000 }; /* A guess: there is room when another one ends. */

enum { SUBSCRIPTION_BYTES = sizeof(struct subscription) + OBJECT_OVERHEAD_BYTES };

struct subscription *subscription_find(const struct connection *connection, uint32_t stream)
{
    return table_find(&connection->streams, slice_of(&stream, sizeof stream));
}

static int check_protocol(const struct connection *connection, uint32_t stream,
                          const Wire__Request *request, struct error *error)
{
    if (subscription_find(connection, stream))
        return FAIL(error, ERROR_PROTOCOL, "stream %u is already in use", stream);
    return request ? 0 : FAIL(error, ERROR_PROTOCOL, "stream %u has no request", stream);
}

static int check_size(const struct connection *connection, const Wire__Request *request,
                      enum quota_use use, struct error *error)
{
    size_t size = request->query.len + request->bindings.len + request->window.len;
    if (size > REQUEST_BYTES_MAX)
        return FAIL(error, ERROR_TOO_LARGE, "the request is over %d bytes", REQUEST_BYTES_MAX);
    if (size > SMALL_REQUEST_BYTES &&
        connection->database->tenant->large_request_bytes + size > LARGE_REQUEST_BYTES_MAX)
        return FAIL(error, ERROR_UNAVAILABLE, "the tenant has %d MiB of large requests open",
                    LARGE_REQUEST_BYTES_MAX >> 20);
    const struct quota *quota = connection->database->tenant->memory.quota;
    size += SUBSCRIPTION_BYTES;
    if (size > quota_room(quota, use) || size > quota_room(quota, QUOTA_TEMPORARY))
        return quota_refuse(quota, error);
    return 0;
}

static int check_request(const struct actor *actor, const Wire__Request *request,
                         struct error *error)
{
    bool is_predefined = request->name.len || slice_equal(slice_of_wire(request->query),
                                                          slice_of_text(SLOT_REACHED_QUERY));
    if (actor_require(actor, is_predefined ? RIGHT_NAMED : RIGHT_QUERY, error) ||
        (request->name.len && definition_check_name(slice_of_wire(request->name), error)))
        return (int)error->code;
    if (request->is_function && !request->name.len)
        return FAIL(error, ERROR_QUERY_INVALID, "a request for a function has no name");
    if (request->name.len && request->query.len)
        return FAIL(error, ERROR_QUERY_INVALID, "a request has both a query and a name");
    if (request->max_rows > MAX_ROWS_MAX)
        return FAIL(error, ERROR_QUERY_INVALID, "maxRows must be from 1 to %d", MAX_ROWS_MAX);
    if (request->coalesce_ms > COALESCE_MS_MAX)
        return FAIL(error, ERROR_QUERY_INVALID, "coalesceMs must be from 0 to %d", COALESCE_MS_MAX);
    return 0;
}

static bool reads_claims(ProtobufCBinaryData json)
{
    static const char prefix[] = "?auth.";
    return json.len && memmem(json.data, json.len, prefix, sizeof prefix - 1);
}

/* An administrator's own query gives the same whoever asks, unless it reads claims. */
static bool depends_on_caller(const struct actor *actor, const Wire__Request *request)
{
    return !(actor->rights & RIGHT_ADMIN) || request->name.len || reads_claims(request->query) ||
           reads_claims(request->window);
}

/* `actor` is NULL if it makes no difference. */
static struct topic *topic_as_asked(struct router_core *core, struct database *database,
                                    const struct actor *actor, Wire__Request *request,
                                    Wire__Definition *definition)
{
    Wire__Caller caller = WIRE__CALLER__INIT;
    Wire__Open terms = WIRE__OPEN__INIT;
    terms.request = request;
    terms.definition = definition;
    if (actor) {
        caller.claims = wire_bytes(slice_of_text(actor->caller->access.claims));
        caller.is_admin = actor->rights & RIGHT_ADMIN ? 1 : 0;
        caller.sees_sensitive = actor->rights & RIGHT_SENSITIVE ? 1 : 0;
        caller.has_history = actor->rights & RIGHT_HISTORY ? 1 : 0;
        terms.caller = &caller;
    }
    return topic_get(core, database, &terms);
}

static int check_ceilings(const struct connection *connection, struct error *error)
{
    const struct tenant *tenant = connection->database->tenant;
    uint64_t limit = tenant->connection_subscription_ceiling;
    /* A gateway's connection is many callers', and it applies this one to each of their streams.
     * So is a service's. */
    bool is_gateway = connection->has_separate_progress && (connection->rights & RIGHT_OPERATOR);
    if (limit && connection->subscription_count >= limit && !is_gateway && !connection->host)
        return error_backpressure(error, "connection-subscription-ceiling", limit,
                                  SUBSCRIPTION_RETRY_MS);
    limit = tenant->live_subscription_ceiling;
    if (limit && tenant->subscription_count >= limit)
        return error_backpressure(error, "tenant-live-subscription-ceiling", limit,
                                  SUBSCRIPTION_RETRY_MS);
    return 0;
}

/* A token of another history or other semantics starts with a rehydrate. Two things cannot be
 * judged here, and are left to the worker: a `through` in a later epoch than the token's, which may
 * have been heard in a lost history; and a token of release 0.1.0, whose result may since have
 * changed. */
static void check_history(struct slice epochs, const Wire__Subscribe *subscribe, uint64_t position,
                          struct origin origin, struct start *start)
{
    uint64_t epoch = epoch_at(epochs, position).id;
    bool is_released = !origin.history && !origin.page && !epoch;
    if (!is_released && origin.history != origin_history(epoch)) {
        *start = (struct start){.kind = START_AT_HEAD, .first_kind = UPDATE_REHYDRATE_HISTORY};
    } else if (is_released || (!subscribe->is_through_confirmed &&
                               start->position > epochs_shared_through(epochs, position, 0))) {
        start->is_in_doubt = true;
        start->page = origin.page & ((1 << ORIGIN_PAGE_BITS) - 1);
    }
}

static int find_start(const struct topic *topic, const Wire__Subscribe *subscribe,
                      struct resume resume, struct start *start, struct error *error)
{
    *start = (struct start){.kind = START_AT_HEAD,
                            .first_kind =
                                subscribe->rehydrates ? UPDATE_REHYDRATE_HISTORY : UPDATE_INITIAL};
    if (subscribe->call)
        *start = (struct start){.position = subscribe->at, .kind = START_AT_POSITION};
    if (!subscribe->resume.len)
        return 0;
    struct origin origin;
    if (!origin_decode(resume.seal ^ resume_seal(&resume, topic->seal_key.bytes), &origin))
        return FAIL(error, ERROR_RESUME_INVALID,
                    "the resume token was edited, or is of another request, database or "
                    "generation");
    if (subscribe->have_rows)
        *start = (struct start){later(resume.position, subscribe->through), resume.digest,
                                resume.row_count, .kind = START_FROM_BASIS};
    else
        *start = (struct start){resume.position, resume.digest, .kind = START_AT_POSITION};
    if (start->position > topic->database->head)
        return FAIL(error, ERROR_RESUME_INVALID,
                    "position %" PRIu64 " is ahead of the database, which is at %" PRIu64,
                    start->position, topic->database->head);
    check_history(buffer_slice(&topic->database->epochs), subscribe, resume.position, origin,
                  start);
    return 0;
}

static struct subscription *enrol(struct router_core *core, struct subscription fields)
{
    struct connection *connection = fields.connection;
    struct subscription *subscription = memory_resize(NULL, sizeof *subscription);
    *subscription = fields;
    subscription->key = slice_of(&subscription->stream, sizeof subscription->stream);
    subscription->asked_head = connection->database->head;
    table_insert(&connection->streams, subscription);
    charge_add(&connection->database->tenant->memory, SUBSCRIPTION_BYTES);
    if (subscription->purpose == PURPOSE_WATCH) {
        connection->subscription_count++;
        connection->database->tenant->subscription_count++;
        core->subscription_count++;
        progress_enrol(subscription);
    } else {
        connection->query_count++;
    }
    commits_note_activity(core, connection->database->tenant);
    return subscription;
}

static void put_ended(struct router_core *core, const struct subscription *subscription,
                      Wire__Ended__Cause cause, uint64_t position)
{
    Wire__Ended ended = WIRE__ENDED__INIT;
    ended.stream = subscription->stream;
    ended.cause = cause;
    ended.position = position;
    Wire__ToClient message = WIRE__TO_CLIENT__INIT;
    message.kind_case = WIRE__TO_CLIENT__KIND_ENDED;
    message.ended = &ended;
    outbox_put_message(core, subscription->connection, &message);
}

static int start_watch(struct router_core *core, struct subscription fields,
                       const Wire__Subscribe *subscribe, struct error *error)
{
    struct connection *connection = fields.connection;
    struct actor actor;
    struct resume resume = {0};
    if ((subscribe->call ? host_find_reader(core, connection, subscribe, &actor, error)
                         : actor_find(core, connection, subscribe->token, &actor, error)) ||
        check_request(&actor, subscribe->request, error) ||
        check_size(connection, subscribe->request, QUOTA_NEW, error) ||
        check_ceilings(connection, error))
        return (int)error->code;
    if (subscribe->request->sees_withheld)
        return FAIL(error, ERROR_QUERY_INVALID, "withheld: only a one-shot query takes this");
    if (subscribe->resume.len && !resume_parse(slice_of_wire(subscribe->resume), &resume))
        return FAIL(error, ERROR_RESUME_INVALID, "the resume token is malformed");
    fields.is_admitting = resume.scope || depends_on_caller(&actor, subscribe->request);
    fields.topic = topic_as_asked(core, connection->database, fields.is_admitting ? &actor : NULL,
                                  subscribe->request, NULL);
    if (find_start(fields.topic, subscribe, resume, &fields.start, error)) {
        topic_release(core, &fields.topic);
        return (int)error->code;
    }
    struct subscription *subscription = enrol(core, fields);
    /* Its client holds wrong rows, so no progress may pass it before the rehydrate has gone. */
    if (subscribe->have_rows && subscribe->resume.len && fields.start.kind == START_AT_HEAD)
        progress_advance(core, subscription, 0);
    if (subscription->is_admitting)
        pass_get(subscription)->scope = resume.scope;
    if (subscribe->call)
        pass_join_call(core, pass_get(subscription), subscribe->call);
    if (actor.is_guest)
        pass_set_guest(core, pass_get(subscription), actor.caller);
    view_join(core, subscription);
    return 0;
}

int subscription_watch(struct router_core *core, struct connection *connection,
                       const Wire__Subscribe *subscribe, struct error *error)
{
    if (check_protocol(connection, subscribe->stream, subscribe->request, error))
        return (int)error->code;
    struct subscription fields = {.connection = connection,
                                  .stream = subscribe->stream,
                                  .credit = subscribe->credit,
                                  .purpose = PURPOSE_WATCH,
                                  .is_function = subscribe->request->is_function,
                                  .ordinal = connection->subscribes++};
    if (!start_watch(core, fields, subscribe, error))
        return 0;
    if (subscribe->resume.len && strcmp(error->message, TOKEN_EXPIRED_MESSAGE) == 0)
        put_ended(core, &fields, WIRE__ENDED__CAUSE__TOKEN_EXPIRED, 0); /* During an outage. */
    else
        outbox_put_failure(core, connection, subscribe->stream, error);
    connection->owes_progress = true;
    progress_note(core, connection->database);
    return 0;
}

static int check_query(const struct actor *actor, const Wire__Query *query, struct error *error)
{
    if (query->request->is_function && (query->explain || query->when_case))
        return FAIL(error, ERROR_QUERY_INVALID, "a function has no plan and no past");
    if (check_request(actor, query->request, error) ||
        (query->explain && actor_require(actor, RIGHT_QUERY, error)) ||
        (query->request->sees_withheld && actor_require(actor, RIGHT_COMMIT, error)) ||
        (query->when_case && actor_require(actor, RIGHT_HISTORY, error)))
        return (int)error->code;
    return 0;
}

int subscription_query(struct router_core *core, struct connection *connection,
                       const Wire__Query *query, struct error *error)
{
    if (check_protocol(connection, query->stream, query->request, error))
        return (int)error->code;
    struct actor actor;
    if (actor_find(core, connection, query->token, &actor, error) ||
        check_query(&actor, query, error) ||
        check_size(connection, query->request, QUOTA_TEMPORARY, error)) {
        outbox_put_failure(core, connection, query->stream, error);
        return 0;
    }
    struct subscription fields = {.connection = connection,
                                  .stream = query->stream,
                                  .credit = 1,
                                  .purpose = query->explain ? PURPOSE_EXPLAIN : PURPOSE_ONCE};
    fields.topic = topic_as_asked(core, connection->database,
                                  depends_on_caller(&actor, query->request) ? &actor : NULL,
                                  query->request, NULL);
    if (query->when_case)
        fields.start = (struct start){.position = query->at, .kind = START_AT_POSITION};
    fields.is_function = fields.is_admitting = query->request->is_function;
    struct subscription *subscription = enrol(core, fields);
    if (subscription->is_admitting)
        pass_get(subscription);
    view_join(core, subscription);
    return 0;
}

void subscription_consult(struct router_core *core, struct connection *connection,
                          const struct actor *actor, uint32_t stream, enum purpose purpose,
                          Wire__Definition *definition)
{
    Wire__Request none = WIRE__REQUEST__INIT;
    struct subscription fields = {
        .connection = connection,
        .stream = stream,
        .purpose = (uint8_t)purpose,
        .topic = topic_as_asked(core, connection->database, actor, &none, definition)};
    view_join(core, enrol(core, fields));
}

static bool is_guests(const struct subscription *subscription)
{
    return subscription->pass && subscription->pass->guest;
}

void subscription_renew(struct router_core *core, struct connection *connection,
                        const Wire__RenewWatch *renew)
{
    struct subscription *subscription = subscription_find(connection, renew->stream);
    if (!subscription || subscription->purpose != PURPOSE_WATCH)
        return;
    const struct caller *old =
        is_guests(subscription) ? subscription->pass->guest : connection->caller;
    struct ending refusal = {0};
    struct actor actor;
    if (actor_find(core, connection, renew->token, &actor, &refusal.error) ||
        actor_require(&actor, RIGHT_NAMED, &refusal.error))
        subscription_finish(core, subscription, &refusal);
    else if (callers_are_alike(actor.caller, old))
        pass_set_guest(core, pass_get(subscription), actor.caller);
    else
        subscription_end(core, subscription, WIRE__ENDED__CAUSE__RESUBSCRIBE);
}

static void discard(struct router_core *core, struct subscription *subscription)
{
    struct connection *connection = subscription->connection;
    if (subscription->purpose == PURPOSE_WATCH) {
        connection->subscription_count--;
        connection->database->tenant->subscription_count--;
        core->subscription_count--;
    } else {
        connection->query_count--;
    }
    if (connection->chunking.subscription == subscription) {
        connection->chunking.subscription = NULL;
        block_release(&connection->chunking.record);
    }
    progress_forget(core, subscription);
    view_leave(core, subscription);
    pass_free(core, subscription);
    link_remove(&subscription->in_ready);
    link_remove(&subscription->in_standing);
    topic_release(core, &subscription->topic);
    charge_remove(&connection->database->tenant->memory, SUBSCRIPTION_BYTES);
    free(subscription);
}

void subscription_free(struct router_core *core, struct subscription *subscription)
{
    table_remove(&subscription->connection->streams, subscription->key);
    discard(core, subscription);
}

void subscription_end(struct router_core *core, struct subscription *subscription,
                      Wire__Ended__Cause cause)
{
    put_ended(core, subscription, cause, 0);
    subscription_free(core, subscription);
}

void subscription_finish(struct router_core *core, struct subscription *subscription,
                         const struct ending *ending)
{
    if (ending->is_withheld && subscription_suspend(core, subscription, ending))
        return;
    if (ending->cause == WIRE__ENDED__CAUSE__FAILED)
        outbox_put_failure(core, subscription->connection, subscription->stream, &ending->error);
    else
        put_ended(core, subscription, ending->cause, ending->position);
    subscription_free(core, subscription);
}

void subscription_refuse(struct router_core *core, struct subscription *subscription)
{
    struct ending refusal = {0};
    quota_refuse(subscription->connection->database->tenant->memory.quota, &refusal.error);
    subscription_finish(core, subscription, &refusal);
}

void subscription_conclude(struct router_core *core, struct subscription *subscription)
{
    const struct ending *ending = subscription->view->ending;
    if (!ending) {
        subscription_free(core, subscription);
    } else if (ending->error.code == ERROR_HISTORY_UNAVAILABLE &&
               subscription->purpose == PURPOSE_WATCH && !subscription->has_retried) {
        subscription->has_retried = true;
        view_leave(core, subscription);
        replay_consider(core, subscription);
    } else if (!guard_takes_over(core, subscription)) {
        subscription_finish(core, subscription, ending);
    }
}

void subscriptions_end_own(struct router_core *core, struct connection *connection,
                           Wire__Ended__Cause cause)
{
    VECTOR(struct subscription *) own = {0};
    TABLE_EACH (struct subscription, subscription, &connection->streams)
        if (subscription->purpose == PURPOSE_WATCH && !is_guests(subscription))
            VECTOR_PUSH(&own, subscription);
    VECTOR_EACH (subscription, &own)
        subscription_end(core, *subscription, cause);
    VECTOR_FREE(&own);
}

/* Guests' tokens are still good, so their watches go on once the client has connected again. */
void subscriptions_expire(struct router_core *core, struct connection *connection)
{
    subscriptions_end_own(core, connection, WIRE__ENDED__CAUSE__TOKEN_EXPIRED);
    TABLE_EACH (struct subscription, subscription, &connection->streams)
        if (subscription->purpose == PURPOSE_WATCH)
            put_ended(core, subscription, WIRE__ENDED__CAUSE__RESUBSCRIBE, 0);
    subscriptions_free(core, connection);
}

void subscriptions_free(struct router_core *core, struct connection *connection)
{
    TABLE_EACH (struct subscription, subscription, &connection->streams)
        discard(core, subscription);
    table_free(&connection->streams);
}
