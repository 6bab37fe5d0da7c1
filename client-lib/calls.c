/* The public calls that give the core work, and their blocking forms. */
#include "client-lib/service.h"

static freshet_code outcome(int code, const struct error *cause, freshet_error *error)
{
    return code ? error_export(cause, error) : FRESHET_OK;
}

freshet_code freshet_transact_async(freshet_client *client, const freshet_commit *commit,
                                    freshet_receipt_fn *callback, void *context,
                                    freshet_error *error)
{
    LOCK_CLIENT(client);
    struct error cause;
    struct pipeline *pipeline = &client->core.pipeline;
    if (client_check_open(client, &cause) || run_check_may_commit(&cause) ||
        pipeline_add(pipeline, commit, client->core.streams.acting, callback, context, &cause))
        return error_export(&cause, error);
    if (pipeline_has_full_batch(pipeline))
        freshet_flush(client);
    client_stir(client);
    return FRESHET_OK;
}

size_t freshet_pending(const freshet_client *client)
{
    LOCK_CLIENT(client);
    return pipeline_count(&client->core.pipeline);
}

size_t freshet_pending_bytes(const freshet_client *client)
{
    LOCK_CLIENT(client);
    return pipeline_size(&client->core.pipeline);
}

static bool is_drained(freshet_client *client, const void *at_most)
{
    return freshet_pending(client) <= *(const size_t *)at_most;
}

freshet_code freshet_drain(freshet_client *client, size_t at_most, freshet_error *error)
{
    LOCK_CLIENT(client);
    struct error cause;
    return outcome(client_await(client, is_drained, &at_most, "receipts", &cause), &cause, error);
}

/* What a blocking call is waiting for. */
struct reply {
    bool has_come;
    struct error refusal;
    freshet_receipt receipt;
    freshet_event *event;
};

static bool has_come(freshet_client *client, const void *reply)
{
    (void)client;
    return ((const struct reply *)reply)->has_come;
}

/* A reply that came stands, whatever befell the client in the same turn. */
static freshet_code await_reply(freshet_client *client, struct reply *reply, const char *what,
                                freshet_error *error)
{
    struct error cause;
    int code = client_await(client, has_come, reply, what, &cause);
    return reply->has_come ? outcome((int)reply->refusal.code, &reply->refusal, error)
                           : outcome(code, &cause, error);
}

static void keep_receipt(void *context, const freshet_receipt *receipt,
                         const freshet_error *refusal)
{
    struct reply *reply = context;
    reply->has_come = true;
    if (refusal)
        reply->refusal = error_import(refusal);
    else
        reply->receipt = *receipt;
}

freshet_code freshet_transact(freshet_client *client, const freshet_commit *commit,
                              freshet_receipt *receipt, freshet_error *error)
{
    LOCK_CLIENT(client);
    struct error cause;
    struct reply reply = {0};
    if (client_check_may_block(client, &cause) || run_check_may_commit(&cause) ||
        pipeline_add(&client->core.pipeline, commit, client->core.streams.acting, keep_receipt,
                     &reply, &cause))
        return error_export(&cause, error);
    freshet_code code = await_reply(client, &reply, "receipt", error);
    if (!reply.has_come)
        pipeline_forget(&client->core.pipeline, &reply);
    if (receipt)
        *receipt = reply.receipt;
    return code;
}

freshet_code freshet_transact_json(freshet_client *client, const char *json,
                                   freshet_receipt *receipt, freshet_error *error)
{
    struct error cause;
    freshet_commit *commit = freshet_commit_new();
    if (!commit)
        return outcome(error_no_memory(&cause), &cause, error);
    freshet_commit_parse(commit, json);
    freshet_code code = freshet_transact(client, commit, receipt, error);
    freshet_commit_free(commit);
    return code;
}

static freshet_code open_stream(freshet_client *client, enum stream_kind kind, const char *json,
                                freshet_event_fn *callback, void *context, stream **opened,
                                freshet_error *error)
{
    LOCK_CLIENT(client);
    struct error cause;
    if (opened)
        *opened = NULL;
    if (client_check_open(client, &cause) ||
        streams_open(&client->core.streams, kind, json, callback, context, opened, &cause))
        return error_export(&cause, error);
    client_stir(client);
    return FRESHET_OK;
}

static void keep_event(void *context, const freshet_event *event)
{
    struct reply *reply = context;
    reply->has_come = true;
    if (event->error) {
        reply->refusal = error_import(event->error);
        return;
    }
    reply->event = freshet_event_copy(event);
    if (!reply->event)
        error_no_memory(&reply->refusal);
}

static freshet_code ask(freshet_client *client, enum stream_kind kind, const char *json,
                        freshet_event **event, freshet_error *error)
{
    LOCK_CLIENT(client);
    struct error cause;
    struct reply reply = {0};
    stream *asked = NULL;
    *event = NULL;
    if (client_check_may_block(client, &cause) ||
        streams_open(&client->core.streams, kind, json, keep_event, &reply, &asked, &cause))
        return error_export(&cause, error);
    freshet_code code = await_reply(client, &reply, "answer", error);
    if (!reply.has_come)
        stream_abandon(asked);
    *event = reply.event;
    return code;
}

freshet_code freshet_query(freshet_client *client, const char *request, freshet_event **result,
                           freshet_error *error)
{
    return ask(client, STREAM_QUERY, request, result, error);
}

freshet_code freshet_explain(freshet_client *client, const char *request, freshet_event **answer,
                             freshet_error *error)
{
    return ask(client, STREAM_EXPLAIN, request, answer, error);
}

freshet_code freshet_command(freshet_client *client, const char *command, freshet_event **answer,
                             freshet_error *error)
{
    return ask(client, STREAM_COMMAND, command, answer, error);
}

freshet_code freshet_query_async(freshet_client *client, const char *request,
                                 freshet_event_fn *callback, void *context, freshet_error *error)
{
    return open_stream(client, STREAM_QUERY, request, callback, context, NULL, error);
}

freshet_code freshet_explain_async(freshet_client *client, const char *request,
                                   freshet_event_fn *callback, void *context, freshet_error *error)
{
    return open_stream(client, STREAM_EXPLAIN, request, callback, context, NULL, error);
}

freshet_code freshet_command_async(freshet_client *client, const char *command,
                                   freshet_event_fn *callback, void *context, freshet_error *error)
{
    return open_stream(client, STREAM_COMMAND, command, callback, context, NULL, error);
}

freshet_code freshet_watch(freshet_client *client, const char *request, freshet_event_fn *callback,
                           void *context, freshet_subscription **subscription, freshet_error *error)
{
    return open_stream(client, STREAM_WATCH, request, callback, context, subscription, error);
}

static freshet_client *client_of(const freshet_subscription *subscription)
{
    return (freshet_client *)((char *)subscription->owner - offsetof(freshet_client, core.streams));
}

void freshet_unsubscribe(freshet_subscription *subscription)
{
    if (!subscription)
        return;
    LOCK_CLIENT(client_of(subscription));
    stream_unsubscribe(subscription);
    client_stir(client_of(subscription));
}

void freshet_hold(freshet_subscription *subscription, bool held)
{
    LOCK_CLIENT(client_of(subscription));
    stream_hold(subscription, held);
    client_stir(client_of(subscription));
}

static bool is_renewed(freshet_client *client, const void *goal)
{
    (void)goal;
    return renewal_is_settled(&client->core.renewal);
}

freshet_code freshet_renew(freshet_client *client, const char *token, freshet_error *error)
{
    LOCK_CLIENT(client);
    struct error cause;
    struct renewal *renewal = &client->core.renewal;
    if (client_check_may_block(client, &cause) || renewal_offer(renewal, token, &cause) ||
        client_await(client, is_renewed, NULL, "answer", &cause))
        return error_export(&cause, error);
    return outcome((int)renewal->refusal.code, &renewal->refusal, error);
}

freshet_code freshet_act_as(freshet_client *client, const char *token, freshet_error *error)
{
    LOCK_CLIENT(client);
    struct error cause;
    struct token **acting = &client->core.streams.acting;
    token_release(acting);
    return token ? outcome(token_new(token, acting, &cause), &cause, error) : FRESHET_OK;
}

freshet_code freshet_renew_watch(freshet_subscription *subscription, const char *token,
                                 freshet_error *error)
{
    LOCK_CLIENT(client_of(subscription));
    struct error cause;
    struct token *made;
    if (token_new(token, &made, &cause))
        return error_export(&cause, error);
    stream_renew(subscription, made);
    client_stir(client_of(subscription));
    return FRESHET_OK;
}

int64_t freshet_progress(const freshet_client *client)
{
    LOCK_CLIENT(client);
    return client->core.streams.progress;
}

int64_t freshet_progress_of(const freshet_subscription *subscription)
{
    return stream_progress(subscription);
}

void freshet_ask_progress(freshet_client *client, uint64_t position)
{
    LOCK_CLIENT(client);
    streams_want_progress(&client->core.streams, position);
    client_stir(client);
}

static bool has_progressed(freshet_client *client, const void *goal)
{
    uint64_t position = *(const uint64_t *)goal;
    struct streams *streams = &client->core.streams;
    if (streams->progress >= 0 && (uint64_t)streams->progress >= position)
        return tables_show(&client->tables, streams, position);
    /* Asked each time, since another thread may have been waiting for less. */
    if (streams->opening == 0)
        streams_need_progress(streams, position);
    return false;
}

freshet_code freshet_wait(freshet_client *client, uint64_t position, freshet_error *error)
{
    LOCK_CLIENT(client);
    struct error cause;
    if (position == 0)
        position = client->core.pipeline.known_position;
    int code = client_await(client, has_progressed, &position, "progress", &cause);
    const freshet_error *failure = tables_failure(&client->tables);
    if (!code && failure) {
        cause = error_import(failure);
        code = (int)cause.code;
    }
    return outcome(code, &cause, error);
}
