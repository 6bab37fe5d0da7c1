/* Subscriptions and one-shot queries: what admits them, and how they end. */
#include <inttypes.h>

#include "base/memory.h"
#include "broker/router/state.h"

enum { SUBSCRIPTION_RETRY_MS = 1000 }; /* A guess: there is room when another one ends. */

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

static int check_request(const struct connection *connection, const Wire__Request *request,
                         struct error *error)
{
    if (connection_require(connection, RIGHT_QUERY, error))
        return (int)error->code;
    if (request->query.len + request->bindings.len + request->window.len > REQUEST_BYTES_MAX)
        return FAIL(error, ERROR_TOO_LARGE, "the request is over %d bytes", REQUEST_BYTES_MAX);
    if (request->max_rows > MAX_ROWS_MAX)
        return FAIL(error, ERROR_QUERY_INVALID, "maxRows must be from 1 to %d", MAX_ROWS_MAX);
    if (request->coalesce_ms > COALESCE_MS_MAX)
        return FAIL(error, ERROR_QUERY_INVALID, "coalesceMs must be from 0 to %d", COALESCE_MS_MAX);
    return 0;
}

static int check_ceilings(const struct connection *connection, struct error *error)
{
    const struct tenant *tenant = connection->database->tenant;
    uint64_t limit = tenant->connection_subscription_ceiling;
    if (limit && connection->subscription_count >= limit)
        return tenant_refuse(error, "connection-subscription-ceiling", limit,
                             SUBSCRIPTION_RETRY_MS);
    limit = tenant->live_subscription_ceiling;
    if (limit && tenant->subscription_count >= limit)
        return tenant_refuse(error, "tenant-live-subscription-ceiling", limit,
                             SUBSCRIPTION_RETRY_MS);
    return 0;
}

static int find_start(const struct topic *topic, const Wire__Subscribe *subscribe,
                      struct start *start, struct error *error)
{
    struct resume resume;
    *start = (struct start){.kind = START_AT_HEAD};
    if (!subscribe->resume.len)
        return 0;
    if (!resume_parse(slice_of_wire(subscribe->resume), &resume))
        return FAIL(error, ERROR_RESUME_INVALID, "the resume token is malformed");
    if (resume.seal != resume_seal(&resume, topic->seal_key.bytes))
        return FAIL(error, ERROR_RESUME_INVALID,
                    "the resume token was edited, or is of another request, database or "
                    "generation");
    if (subscribe->have_rows)
        *start = (struct start){later(resume.position, subscribe->through), resume.digest,
                                resume.row_count, START_FROM_BASIS};
    else
        *start = (struct start){.position = resume.position, .kind = START_AT_POSITION};
    if (start->position > topic->database->head)
        return FAIL(error, ERROR_RESUME_INVALID,
                    "position %" PRIu64 " is ahead of the database, which is at %" PRIu64,
                    start->position, topic->database->head);
    return 0;
}

static void admit(struct router_core *core, struct subscription fields)
{
    struct connection *connection = fields.connection;
    struct subscription *subscription = memory_resize(NULL, sizeof *subscription);
    *subscription = fields;
    subscription->key = slice_of(&subscription->stream, sizeof subscription->stream);
    subscription->asked_head = connection->database->head;
    table_insert(&connection->streams, subscription);
    if (subscription->purpose == PURPOSE_WATCH) {
        connection->subscription_count++;
        connection->database->tenant->subscription_count++;
        core->subscription_count++;
        progress_enrol(subscription);
    } else {
        connection->query_count++;
    }
    commits_note_activity(core, connection->database->tenant);
    view_join(core, subscription);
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
                                  .ordinal = connection->subscribes++};
    if (!check_request(connection, subscribe->request, error) &&
        !check_ceilings(connection, error)) {
        fields.topic = topic_get(core, connection->database, subscribe->request);
        if (!find_start(fields.topic, subscribe, &fields.start, error)) {
            admit(core, fields);
            return 0;
        }
        topic_release(core, &fields.topic);
    }
    outbox_put_failure(core, connection, subscribe->stream, error);
    connection->owes_progress = true;
    progress_note(core, connection->database);
    return 0;
}

int subscription_query(struct router_core *core, struct connection *connection,
                       const Wire__Query *query, struct error *error)
{
    if (check_protocol(connection, query->stream, query->request, error))
        return (int)error->code;
    if (check_request(connection, query->request, error) ||
        (query->when_case && connection_require(connection, RIGHT_HISTORY, error))) {
        outbox_put_failure(core, connection, query->stream, error);
        return 0;
    }
    struct subscription fields = {.connection = connection,
                                  .stream = query->stream,
                                  .credit = 1,
                                  .purpose = query->explain ? PURPOSE_EXPLAIN : PURPOSE_ONCE,
                                  .topic = topic_get(core, connection->database, query->request)};
    if (query->when_case)
        fields.start = (struct start){.position = query->at, .kind = START_AT_POSITION};
    admit(core, fields);
    return 0;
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
    link_remove(&subscription->in_ready);
    topic_release(core, &subscription->topic);
    free(subscription);
}

void subscription_free(struct router_core *core, struct subscription *subscription)
{
    table_remove(&subscription->connection->streams, subscription->key);
    discard(core, subscription);
}

static void put_ended(struct router_core *core, const struct subscription *subscription,
                      Wire__Ended__Cause cause)
{
    Wire__Ended ended = WIRE__ENDED__INIT;
    ended.stream = subscription->stream;
    ended.cause = cause;
    Wire__ToClient message = WIRE__TO_CLIENT__INIT;
    message.kind_case = WIRE__TO_CLIENT__KIND_ENDED;
    message.ended = &ended;
    outbox_put_message(core, subscription->connection, &message);
}

void subscription_end(struct router_core *core, struct subscription *subscription,
                      Wire__Ended__Cause cause)
{
    put_ended(core, subscription, cause);
    subscription_free(core, subscription);
}

void subscription_conclude(struct router_core *core, struct subscription *subscription)
{
    const struct error *failure = subscription->view->failure;
    if (failure && failure->code == ERROR_HISTORY_UNAVAILABLE &&
        subscription->purpose == PURPOSE_WATCH && !subscription->has_retried) {
        subscription->has_retried = true;
        view_leave(core, subscription);
        replay_consider(core, subscription);
        return;
    }
    if (failure)
        outbox_put_failure(core, subscription->connection, subscription->stream, failure);
    subscription_free(core, subscription);
}

void subscriptions_expire(struct router_core *core, struct connection *connection)
{
    TABLE_EACH (struct subscription, subscription, &connection->streams)
        if (subscription->purpose == PURPOSE_WATCH)
            put_ended(core, subscription, WIRE__ENDED__CAUSE__TOKEN_EXPIRED);
    subscriptions_free(core, connection);
}

void subscriptions_free(struct router_core *core, struct connection *connection)
{
    TABLE_EACH (struct subscription, subscription, &connection->streams)
        discard(core, subscription);
    table_free(&connection->streams);
}
