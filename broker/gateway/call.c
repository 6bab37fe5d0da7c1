/* The life of a request with a token: finding its database, asking the server, and replying. */
#include <stdarg.h>

#include "base/memory.h"
#include "base/system/clock.h"
#include "broker/gateway/state.h"
#include "client-lib/events/event.h"

enum { FEED_BYTES = 512 };        /* With the client library's subscription, but for its texts. */
enum { CEILING_RETRY_MS = 1000 }; /* A guess: there is room when another stream ends. */

struct question {
    struct call *call;
    call_answer_fn *then;
    struct link in_call;
};

/* ---- Ending */

static void finish_if_done(struct call *call)
{
    if (call->exchange || call->callbacks_due)
        return;
    call->upstream = NULL;
    list_append(&call->gateway->finished, &call->in_upstream);
    event_active(call->gateway->sweeping, 0, 0);
}

/* Takes the exchange from the call, for the last thing that is done with it. */
static struct http_exchange *conclude(struct call *call)
{
    struct http_exchange *exchange = call->exchange;
    call->exchange = NULL;
    link_remove(&call->in_progress);
    evtimer_del(call->deadline);
    if (call->kind->on_end)
        call->kind->on_end(call);
    sse_free(call);
    for (size_t i = 0; i < call->feed_count; i++)
        freshet_unsubscribe(call->feeds[i].subscription);
    finish_if_done(call);
    return exchange;
}

void calls_sweep(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct gateway *gateway = context;
    LIST_EACH (struct call, call, &gateway->finished, in_upstream) {
        if (call->kind->release)
            call->kind->release(call);
        LIST_EACH (struct question, question, &call->questions, in_call)
            free(question);
        for (size_t i = 0; i < call->feed_count; i++)
            json_decref(call->feeds[i].watch_id);
        link_remove(&call->in_upstream);
        event_free(call->deadline);
        charge_set(&call->memory, 0);
        quota_release(&call->memory.quota);
        free(call->feeds);
        free(call->state);
        free(call->token);
        free(call);
    }
}

void call_abandon(struct call *call)
{
    call->callbacks_due = 0;
    finish_if_done(call);
}

void call_end_stream(struct call *call)
{
    http_end(conclude(call));
}

void call_fail(struct call *call, const freshet_error *error)
{
    http_fail(conclude(call), error);
}

static void fail_with(struct call *call, const struct error *error)
{
    freshet_error refusal = http_error(error);
    call_fail(call, &refusal);
}

void call_refuse(struct call *call, enum error_code code, const char *format, ...)
{
    char message[ERROR_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    struct error error;
    error_set(&error, code, "%s", message);
    fail_with(call, &error);
}

void call_reply_as(struct call *call, int status, const char *type, struct slice body)
{
    if (body.size > UNSENT_BYTES_FREE && !sse_make_room(call))
        call_refuse(call, ERROR_UNAVAILABLE, "the gateway's http-buffer-bytes are all in use");
    else
        http_reply(conclude(call), status, type, body);
}

void call_reply(struct call *call, int status, struct slice json)
{
    call_reply_as(call, status, json.size ? HTTP_JSON : NULL, json);
}

void call_push_back(struct call *call, const char *ceiling, uint64_t limit)
{
    struct error error;
    error_backpressure(&error, ceiling, limit, CEILING_RETRY_MS);
    fail_with(call, &error);
}

static void refuse_memory(struct call *call)
{
    struct error error;
    quota_refuse(call->upstream->quota, &error);
    fail_with(call, &error);
}

static bool has_room_to_write(const struct call *call, const freshet_event *event)
{
    enum { COPIES = 4, UNCHARGED_BYTES = 1 << 20 };
    size_t bytes = COPIES * event_json_bytes_max(event);
    return bytes <= UNCHARGED_BYTES || bytes <= quota_room(call->upstream->quota, QUOTA_TEMPORARY);
}

bool call_may_parse(struct call *call, struct slice json)
{
    if (json_heap_estimate(json) <= quota_room(call->upstream->quota, QUOTA_TEMPORARY))
        return true;
    refuse_memory(call);
    return false;
}

void call_fail_watch(struct call *call, const freshet_event *last)
{
    const char *cause = freshet_event_cause(last);
    if (freshet_event_error(last))
        call_fail(call, freshet_event_error(last));
    else if (!cause)
        call_refuse(call, ERROR_FORBIDDEN, "access has been revoked");
    else if (strcmp(cause, "token_expired") == 0)
        call_refuse(call, ERROR_UNAUTHENTICATED, "the token has expired");
    else
        call_refuse(call, ERROR_UNAVAILABLE, "the subscription was closed: %s", cause);
}

void call_relay(struct call *call, const freshet_event *answer)
{
    if (freshet_event_error(answer))
        call_fail(call, freshet_event_error(answer));
    else
        call_reply(call, HTTP_OK, event_json(answer));
}

void call_interrupt(struct call *call)
{
    if (call->exchange && sse_is_open(call))
        sse_close(call, "shutdown");
    else if (call->exchange && call->when_linked)
        call_refuse(call, ERROR_UNAVAILABLE, "the gateway cannot reach the server");
    else if (call->exchange)
        call_refuse(call, ERROR_UNAVAILABLE,
                    "the server did not answer, or is shutting down; a commit or other change may "
                    "or may not have been made");
}

/* ---- Asking the server. Opening a request fails only on a client that has ended, and that
 * client's calls are about to be interrupted. */

freshet_client *call_client(struct call *call)
{
    (void)freshet_act_as(call->upstream->client, call->token, NULL); /* A failure refuses all. */
    return call->upstream->client;
}

static void count_callback(struct call *call)
{
    call->callbacks_due--;
    finish_if_done(call);
}

static void on_answer(void *context, const freshet_event *answer)
{
    struct question *question = context;
    struct call *call = question->call;
    if (call->exchange && !has_room_to_write(call, answer))
        refuse_memory(call);
    if (call->exchange && question->then)
        question->then(call, answer);
    link_remove(&question->in_call);
    free(question);
    count_callback(call);
}

static struct question *question_new(struct call *call, call_answer_fn *then)
{
    struct question *question = memory_new(sizeof *question);
    *question = (struct question){.call = call, .then = then};
    list_append(&call->questions, &question->in_call);
    call->callbacks_due++;
    return question;
}

void call_command(struct call *call, json_t *command, call_answer_fn *then)
{
    char *text = json_format_stored(command);
    (void)freshet_command_async(call_client(call), text, on_answer, question_new(call, then), NULL);
    free(text);
    json_decref(command);
}

void call_query(struct call *call, const char *request, call_answer_fn *then)
{
    (void)freshet_query_async(call_client(call), request, on_answer, question_new(call, then),
                              NULL);
}

void call_explain(struct call *call, const char *request, call_answer_fn *then)
{
    (void)freshet_explain_async(call_client(call), request, on_answer, question_new(call, then),
                                NULL);
}

static void on_receipt(void *context, const freshet_receipt *receipt, const freshet_error *refusal)
{
    struct call *call = context;
    char json[FRESHET_RECEIPT_JSON_BYTES];
    call->upstream->resending_since = 0;
    if (call->exchange && receipt)
        call_reply(call, HTTP_OK, slice_of(json, freshet_receipt_json(receipt, json)));
    else if (call->exchange)
        call_fail(call, refusal);
    count_callback(call);
}

void call_commit(struct call *call, const freshet_commit *commit)
{
    freshet_error error;
    if (freshet_commit_check(commit, &error) ||
        freshet_transact_async(call_client(call), commit, on_receipt, call, &error))
        call_fail(call, &error);
    else
        call->callbacks_due++;
}

static void pass_on(struct feed *feed, const freshet_event *event)
{
    struct call *call = feed->call;
    if (freshet_event_is_terminal(event)) {
        feed->subscription = NULL;
        call->live_feed_count--;
    }
    if (call->exchange)
        call->kind->on_event(call, event);
}

/* Ends the feed with an error in place of an event that there is no room to write. */
static void refuse_event(struct feed *feed, const freshet_event *event)
{
    struct error error;
    quota_refuse(feed->call->upstream->quota, &error);
    freshet_error refusal = http_error(&error);
    feed->is_refused = true;
    freshet_unsubscribe(feed->subscription);
    pass_on(feed, &(freshet_event){.kind = FRESHET_EVENT_ERROR,
                                   .of_watch = true,
                                   .watch_id = event->watch_id,
                                   .error = &refusal,
                                   .json = event->json});
}

static void on_feed_event(void *context, const freshet_event *event)
{
    struct feed *feed = context;
    if (!feed->is_refused && feed->call->exchange && !has_room_to_write(feed->call, event))
        refuse_event(feed, event);
    if (!feed->is_refused)
        pass_on(feed, event);
    if (freshet_event_is_terminal(event))
        count_callback(feed->call);
}

/* The router decides which subscriptions are too many, one by one. So a whole stream is refused
 * only at the very end of its tenant's share. */
static bool charge_feeds(struct call *call, const json_t *requests)
{
    size_t each = FEED_BYTES + (call->token ? strlen(call->token) : 0);
    size_t bytes = sizeof *call + json_array_size(requests) * each +
                   2 * json_dumpb(requests, NULL, 0, JSON_COMPACT);
    call->memory.quota = quota_retain(call->upstream->quota);
    return charge_try(&call->memory, bytes, QUOTA_GROWTH);
}

bool call_watch(struct call *call, const json_t *requests)
{
    if (!charge_feeds(call, requests)) {
        refuse_memory(call);
        return false;
    }
    freshet_client *client = call_client(call);
    call->feed_count = call->live_feed_count = json_array_size(requests);
    call->feeds = memory_new(call->feed_count * sizeof *call->feeds);
    call->callbacks_due += call->feed_count;
    for (size_t i = 0; i < call->feed_count; i++) {
        struct feed *feed = &call->feeds[i];
        const json_t *request = json_array_get(requests, i);
        char *text = json_format(request);
        feed->call = call;
        feed->watch_id = json_incref(json_object_get(request, "watchId"));
        (void)freshet_watch(client, text, on_feed_event, feed, &feed->subscription, NULL);
        free(text);
    }
    return true;
}

json_t *call_read_answer(struct call *call, const freshet_event *answer)
{
    if (freshet_event_error(answer)) {
        call_fail(call, freshet_event_error(answer));
        return NULL;
    }
    struct error error;
    json_t *json = json_parse(event_json(answer), ERROR_PROTOCOL, &error);
    if (!json)
        fail_with(call, &error);
    return json;
}

json_t *call_read_body(struct call *call)
{
    struct error error;
    struct slice body = http_body(call->exchange);
    if (!call_may_parse(call, body))
        return NULL;
    json_t *json = body.size ? json_parse(body, ERROR_QUERY_INVALID, &error) : json_object();
    if (!json)
        fail_with(call, &error);
    return json;
}

static void set_deadline(struct call *call, uint64_t in_ms)
{
    struct timeval patience = http_interval(in_ms);
    evtimer_add(call->deadline, &patience);
}

bool call_hold(struct call *call, uint64_t wait_ms)
{
    if (call->gateway->stop_by || !http_hold(call->exchange)) {
        http_add_header(call->exchange, "Connection", "close");
        call_refuse(call, ERROR_UNAVAILABLE, "the gateway can hold no more connections open");
        return false;
    }
    set_deadline(call, wait_ms + ANSWER_MS_MAX);
    return call->is_held = true;
}

/* ---- Beginning */

void call_proceed(struct call *call)
{
    void (*then)(struct call * call) = call->when_linked;
    if (!then && call->exchange && call->kind->on_relink)
        call->kind->on_relink(call);
    if (!then || !call->exchange)
        return;
    call->when_linked = NULL;
    set_deadline(call, ANSWER_MS_MAX);
    then(call);
}

static void join(struct call *call, struct upstream *upstream, void (*then)(struct call *call))
{
    call->upstream = upstream;
    upstream->used_at = clock_steady_ms();
    list_append(&upstream->calls, &call->in_upstream);
    if (upstream->down_since)
        set_deadline(call, RELINK_MS_MAX);
    if (upstream->down_since || upstream->is_dialing)
        call->when_linked = then;
    else
        then(call);
}

static void find_database(struct call *call);

/* This is inside a callback of the operator's own connection, which is never the one it opens. */
static void on_identity(struct call *call, const freshet_event *answer)
{
    if (freshet_event_error(answer) && call->upstream->down_since) {
        find_database(call); /* The question went down with the link, and it changes nothing. */
        return;
    }
    json_t *identity = call_read_answer(call, answer);
    if (!identity)
        return;
    struct error error;
    struct buffer key = {0};
    buffer_put(&key, json_text(json_object_get(identity, "tenant")));
    buffer_put_byte(&key, 0);
    buffer_put(&key, json_text(json_object_get(identity, "database")));
    struct upstream *upstream = upstream_get(call->gateway, buffer_slice(&key), &error);
    buffer_free(&key);
    json_decref(identity);
    if (!upstream) {
        fail_with(call, &error);
        return;
    }
    upstream_remember_token(upstream, call->token);
    join(call, upstream, call->kind->begin);
}

static void ask_identity(struct call *call)
{
    call_command(call, json_pack("{s:s}", "command", "whoami"), on_identity);
}

static void find_database(struct call *call)
{
    struct error error;
    struct gateway *gateway = call->gateway;
    struct upstream *upstream =
        gateway->stop_by || !call->token ? NULL : upstream_of_token(gateway, call->token);
    if (upstream)
        join(call, upstream, call->kind->begin);
    else if ((upstream = upstream_get(gateway, slice_of_text(""), &error)))
        join(call, upstream, call->token ? ask_identity : call->kind->begin);
    else
        fail_with(call, &error);
}

static void on_gone(void *call)
{
    conclude(call);
}

static void on_drained(void *call)
{
    sse_drained(call);
}

static void on_deadline(evutil_socket_t unused, short what, void *call)
{
    (void)unused, (void)what;
    call_interrupt(call);
}

void call_start(void *gateway, struct http_exchange *exchange, const void *kind)
{
    struct call *call = memory_new(sizeof *call);
    *call = (struct call){.kind = kind, .gateway = gateway, .exchange = exchange};
    call->state = call->kind->state_size ? memory_new(call->kind->state_size) : NULL;
    call->deadline = evtimer_new(call->gateway->base, on_deadline, call);
    set_deadline(call, ANSWER_MS_MAX);
    http_defer(exchange, (struct http_listener){on_gone, on_drained, call});

    const char *token = http_bearer_token(exchange);
    const char *unknown = http_unknown_parameter(exchange, call->kind->url_parameters);
    if (call->kind->is_for_anyone) {
        find_database(call);
    } else if (!token) {
        call_refuse(call, ERROR_UNAUTHENTICATED, "send the header Authorization: Bearer TOKEN");
    } else if (unknown) {
        call_refuse(call, ERROR_QUERY_INVALID, "unknown URL parameter \"%.60s\"", unknown);
    } else {
        call->token = memory_copy(token, strlen(token));
        find_database(call);
    }
}
