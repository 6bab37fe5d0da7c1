/* The public calls that give the core work, and their blocking forms. */
#include "client-lib/connection/state.h"

_Thread_local const char *running_function;

static int check_may_commit(struct error *error)
{
    if (!running_function)
        return 0;
    return FAIL(error, ERROR_FORBIDDEN, "the live function \"%s\" cannot commit", running_function);
}

freshet_code freshet_transact_async(freshet_client *client, const freshet_commit *commit,
                                    freshet_receipt_fn *callback, void *context,
                                    freshet_error *error)
{
    LOCK_CLIENT(client);
    struct error cause;
    struct pipeline *pipeline = client->core.pipeline;
    if (client_check_open(client, &cause) || check_may_commit(&cause) ||
        pipeline_add(pipeline, commit, client->acting, callback, context, &cause))
        return error_export(&cause, error);
    if (pipeline_has_full_batch(pipeline))
        freshet_flush(client);
    client_update_poller(client);
    return FRESHET_OK;
}

size_t freshet_pending(const freshet_client *client)
{
    LOCK_CLIENT(client);
    return pipeline_count(client->core.pipeline);
}

size_t freshet_pending_bytes(const freshet_client *client)
{
    LOCK_CLIENT(client);
    return pipeline_size(client->core.pipeline);
}

static bool is_drained(freshet_client *client, const void *at_most)
{
    return freshet_pending(client) <= *(const size_t *)at_most;
}

freshet_code freshet_drain(freshet_client *client, size_t at_most, freshet_error *error)
{
    LOCK_CLIENT(client);
    struct error cause;
    return error_export_if(client_await(client, is_drained, &at_most, "receipts", &cause), &cause,
                           error);
}

/* What a blocking call is waiting for. */
struct awaited_reply {
    bool has_come;
    struct error refusal;
    freshet_receipt receipt;
    freshet_event *event;
};

static bool has_come(freshet_client *client, const void *reply)
{
    (void)client;
    return ((const struct awaited_reply *)reply)->has_come;
}

/* A reply that has come is returned, even if the client ended in the same turn. */
static freshet_code await_reply(freshet_client *client, struct awaited_reply *reply,
                                const char *what, freshet_error *error)
{
    struct error cause;
    int code = client_await(client, has_come, reply, what, &cause);
    return reply->has_come ? error_export_if((int)reply->refusal.code, &reply->refusal, error)
                           : error_export_if(code, &cause, error);
}

static void keep_receipt(void *context, const freshet_receipt *receipt,
                         const freshet_error *refusal)
{
    struct awaited_reply *reply = context;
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
    struct awaited_reply reply = {0};
    if (client_check_may_block(client, &cause) || check_may_commit(&cause) ||
        pipeline_add(client->core.pipeline, commit, client->acting, keep_receipt, &reply, &cause))
        return error_export(&cause, error);
    freshet_code code = await_reply(client, &reply, "receipt", error);
    if (!reply.has_come)
        pipeline_forget(client->core.pipeline, &reply);
    if (receipt)
        *receipt = reply.receipt;
    return code;
}

freshet_code freshet_transact_json(freshet_client *client, const char *json,
                                   freshet_receipt *receipt, freshet_error *error)
{
    freshet_commit *commit = freshet_commit_new();
    if (!commit)
        return error_export_no_memory(error);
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
        streams_open(client->core.streams, kind, json, client->acting, callback, context, opened,
                     &cause))
        return error_export(&cause, error);
    client_update_poller(client);
    return FRESHET_OK;
}

static void keep_event(void *context, const freshet_event *event)
{
    struct awaited_reply *reply = context;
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
    struct awaited_reply reply = {0};
    stream *asked = NULL;
    *event = NULL;
    if (client_check_may_block(client, &cause) ||
        streams_open(client->core.streams, kind, json, client->acting, keep_event, &reply, &asked,
                     &cause))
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

void freshet_unsubscribe(freshet_subscription *subscription)
{
    if (!subscription)
        return;
    LOCK_CLIENT(stream_owner(subscription));
    stream_unsubscribe(subscription);
    client_update_poller(stream_owner(subscription));
}

void freshet_hold(freshet_subscription *subscription, bool held)
{
    LOCK_CLIENT(stream_owner(subscription));
    stream_pause(subscription, held);
    client_update_poller(stream_owner(subscription));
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
    return error_export_if((int)renewal->refusal.code, &renewal->refusal, error);
}

freshet_code freshet_act_as(freshet_client *client, const char *token, freshet_error *error)
{
    LOCK_CLIENT(client);
    struct error cause;
    token_release(&client->acting);
    return token ? error_export_if(token_new(token, &client->acting, &cause), &cause, error)
                 : FRESHET_OK;
}

freshet_code freshet_renew_watch(freshet_subscription *subscription, const char *token,
                                 freshet_error *error)
{
    LOCK_CLIENT(stream_owner(subscription));
    struct error cause;
    struct token *made;
    if (token_new(token, &made, &cause))
        return error_export(&cause, error);
    stream_renew(subscription, made);
    client_update_poller(stream_owner(subscription));
    return FRESHET_OK;
}

int64_t freshet_progress(const freshet_client *client)
{
    LOCK_CLIENT(client);
    return streams_status(client->core.streams).progress;
}

int64_t freshet_progress_of(const freshet_subscription *subscription)
{
    return stream_progress(subscription);
}

void freshet_ask_progress(freshet_client *client, uint64_t position)
{
    LOCK_CLIENT(client);
    streams_want_progress(client->core.streams, position);
    client_update_poller(client);
}

static bool has_progressed(freshet_client *client, const void *goal)
{
    uint64_t position = *(const uint64_t *)goal;
    struct streams *streams = client->core.streams;
    struct streams_status status = streams_status(streams);
    if (status.progress >= 0 && (uint64_t)status.progress >= position)
        return tables_seek(client->tables, position);
    /* Asked each time, since another thread may have been waiting for less. */
    if (status.opening == 0)
        streams_need_progress(streams, position);
    return false;
}

freshet_code freshet_wait(freshet_client *client, uint64_t position, freshet_error *error)
{
    LOCK_CLIENT(client);
    struct error cause;
    if (position == 0)
        position = pipeline_known_position(client->core.pipeline);
    int code = client_await(client, has_progressed, &position, "progress", &cause);
    const freshet_error *failure = tables_failure(client->tables);
    if (!code && failure) {
        cause = error_import(failure);
        code = (int)cause.code;
    }
    return error_export_if(code, &cause, error);
}

freshet_code freshet_table_open(freshet_client *client, const char *request,
                                freshet_change_fn *on_change, void *context, freshet_table **table,
                                freshet_error *error)
{
    LOCK_CLIENT(client);
    struct error cause;
    *table = NULL;
    bool failed =
        client_check_open(client, &cause) ||
        table_open(client->tables, request, client->acting, on_change, context, table, &cause);
    client_update_poller(client);
    return error_export_if(failed, &cause, error);
}

void freshet_table_close(freshet_table *table)
{
    freshet_client *client = table ? table_owner(table) : NULL;
    if (!client)
        return;
    LOCK_CLIENT(client);
    table_close(table);
    client_update_poller(client);
}

freshet_code freshet_save_tables(freshet_client *client, const char *path, freshet_error *error)
{
    struct error cause;
    return error_export_if(tables_save(client->tables, path, &cause), &cause, error);
}

freshet_code freshet_load_tables(freshet_client *client, const char *path, freshet_error *error)
{
    struct error cause;
    return error_export_if(tables_load(client->tables, path, &cause), &cause, error);
}
