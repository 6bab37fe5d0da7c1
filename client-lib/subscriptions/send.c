/* What the streams say to the server. */
#include "client-lib/subscriptions/state.h"

#include "client-lib/common/message.h"
#include "proto/limits.h"

enum { BYTES_OWED_MAX = CONNECTION_CREDIT_BYTES / 4, GRANTS_PER_MESSAGE = 512 };

static bool credit_is_due(const struct streams *streams)
{
    return !list_is_empty(&streams->to_credit) || streams->bytes_owed >= BYTES_OWED_MAX;
}

static bool may_ask(const struct streams *streams)
{
    return !list_is_empty(&streams->to_ask) && streams->asks_in_flight < QUERIES_IN_FLIGHT_MAX;
}

/* It waits until no subscription is opening, since the one answer would not cover those. */
static bool may_ask_progress(const struct streams *streams)
{
    return streams->progress_wanted >= 0 && !streams->progress_asked && streams->opening == 0;
}

static bool needs_progress(const struct streams *streams)
{
    return streams->progress_needed >= 0 && !streams->progress_need_is_sent;
}

bool streams_can_send(const struct streams *streams)
{
    return credit_is_due(streams) || !list_is_empty(&streams->to_unsubscribe) ||
           !list_is_empty(&streams->to_renew) || !list_is_empty(&streams->to_subscribe) ||
           may_ask(streams) || may_ask_progress(streams) || needs_progress(streams);
}

static stream *dequeue(struct list *queue)
{
    stream *subject = LIST_HEAD_OF(queue, stream, in_queue);
    stream_enqueue(subject, NULL);
    return subject;
}

static void put_credit(struct streams *streams, struct buffer *frame)
{
    uint32_t numbers[GRANTS_PER_MESSAGE];
    uint32_t updates[GRANTS_PER_MESSAGE];
    size_t count = 0;
    for (; count < GRANTS_PER_MESSAGE && !list_is_empty(&streams->to_credit); count++) {
        stream *subscription = dequeue(&streams->to_credit);
        numbers[count] = subscription->number;
        updates[count] = subscription->owed;
        subscription->owed = 0;
    }
    Wire__Credit credit = WIRE__CREDIT__INIT;
    credit.n_streams = credit.n_updates = count;
    credit.streams = numbers;
    credit.updates = updates;
    credit.bytes = streams->bytes_owed;
    streams->bytes_owed = 0;
    PUT_MESSAGE(frame, CREDIT, credit, &credit);
}

static void put_unsubscribe(const stream *subscription, struct buffer *frame)
{
    Wire__Unsubscribe unsubscribe = WIRE__UNSUBSCRIBE__INIT;
    unsubscribe.stream = subscription->number;
    PUT_MESSAGE(frame, UNSUBSCRIBE, unsubscribe, &unsubscribe);
}

static void put_renew_watch(stream *subscription, struct buffer *frame)
{
    Wire__RenewWatch renew = WIRE__RENEW_WATCH__INIT;
    renew.stream = subscription->number;
    renew.token = token_to_wire(subscription->token);
    PUT_MESSAGE(frame, RENEW_WATCH, renew_watch, &renew);
    stream_offer_credit(subscription); /* Its renewal may have taken it out of `to_credit`. */
}

static void put_subscribe(stream *subscription, struct buffer *frame)
{
    struct streams *streams = subscription->owner;
    struct parsed_request *request = &subscription->request;
    if (!subscription->is_paused)
        subscription->owed = 0;
    Wire__Subscribe subscribe = WIRE__SUBSCRIBE__INIT;
    subscribe.stream = subscription->number;
    subscribe.request = &request->wire;
    subscribe.token = token_to_wire(subscription->token);
    subscribe.credit = streams->credit - subscription->owed;
    subscribe.rehydrates = request->rehydrates;
    subscribe.call = subscription->call;
    subscribe.at = request->at;
    char token[RESUME_TEXT_BYTES];
    if (request->has_resume && subscription->suspension && !request->wire.is_function) {
        subscribe.rehydrates = true; /* History would only lead up to the same suspension. */
    } else if (request->has_resume) {
        resume_format(&request->resume, token);
        subscribe.resume = wire_bytes(slice_of_text(token));
        subscribe.have_rows = request->have_rows;
        subscribe.through = request->through > request->resume.position ? request->through : 0;
        subscribe.is_through_confirmed = subscription->has_own_token;
    }
    PUT_MESSAGE(frame, SUBSCRIBE, subscribe, &subscribe);
    stream_move(subscription, STREAM_ASKED);
    streams->subscribes_sent++;
}

static void put_ask(stream *subject, struct buffer *frame)
{
    struct parsed_request *request = &subject->request;
    stream_move(subject, STREAM_ASKED);
    if (subject->kind == STREAM_COMMAND) {
        Wire__Command command = WIRE__COMMAND__INIT;
        command.stream = subject->number;
        command.token = token_to_wire(subject->token);
        command.json = request->wire.query;
        PUT_MESSAGE(frame, COMMAND, command, &command);
        return;
    }
    Wire__Query query = WIRE__QUERY__INIT;
    query.stream = subject->number;
    query.request = &request->wire;
    query.when_case = request->has_at ? WIRE__QUERY__WHEN_AT : WIRE__QUERY__WHEN__NOT_SET;
    query.token = token_to_wire(subject->token);
    query.at = request->at;
    query.explain = subject->kind == STREAM_EXPLAIN;
    PUT_MESSAGE(frame, QUERY, query, &query);
}

static void put_ask_progress(int64_t position, bool *is_sent, struct buffer *frame)
{
    Wire__AskProgress ask = WIRE__ASK_PROGRESS__INIT;
    ask.position = (uint64_t)position;
    PUT_MESSAGE(frame, ASK_PROGRESS, ask_progress, &ask);
    *is_sent = true;
}

void streams_put_message(struct streams *streams, struct buffer *frame)
{
    if (credit_is_due(streams))
        put_credit(streams, frame);
    else if (!list_is_empty(&streams->to_unsubscribe))
        put_unsubscribe(dequeue(&streams->to_unsubscribe), frame);
    else if (!list_is_empty(&streams->to_renew))
        put_renew_watch(dequeue(&streams->to_renew), frame);
    else if (may_ask(streams))
        put_ask(dequeue(&streams->to_ask), frame);
    else if (!list_is_empty(&streams->to_subscribe))
        put_subscribe(dequeue(&streams->to_subscribe), frame);
    else if (may_ask_progress(streams))
        put_ask_progress(streams->progress_wanted, &streams->progress_asked, frame);
    else if (needs_progress(streams))
        put_ask_progress(streams->progress_needed, &streams->progress_need_is_sent, frame);
}
