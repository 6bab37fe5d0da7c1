#include "broker/router/session/private.h"

/* Answers that a client has asked for and does not read. Over this, or its tenant's memory: it is
 * dismissed. */
enum { UNSENT_BYTES_MAX = 64 << 20 };

/* ZeroMQ does not say when one peer has room again. A full one is retried every millisecond for so
 * long after its last sign of life, and after that with each ping. */
#define RETRY_TIME (50 * MILLISECOND)

static struct slice slice_of_span(const struct sessions *sessions, struct record_span span)
{
    return slice_of(sessions->records.data + span.start, span.end - span.start);
}

static struct slice gather_records(struct sessions *sessions, const struct client_outbox *outbox)
{
    if (outbox->spans.count == 1)
        return slice_of_span(sessions, outbox->spans.items[0]);
    buffer_clear(&sessions->gathered);
    VECTOR_EACH (span, &outbox->spans)
        buffer_put(&sessions->gathered, slice_of_span(sessions, *span));
    return buffer_slice(&sessions->gathered);
}

static void move_updates(struct sessions *sessions, struct client_outbox *outbox,
                         struct buffer *frame)
{
    if (!outbox->spans.count)
        return;
    Wire__Updates updates = WIRE__UPDATES__INIT;
    updates.records = wire_bytes(gather_records(sessions, outbox));
    updates.n_runs = outbox->runs.count;
    updates.runs = outbox->runs.items;
    updates.n_streams = outbox->streams.count;
    updates.streams = outbox->streams.items;
    for (size_t i = 0; i < updates.n_runs; i += 2)
        sessions->turn->counters.updates += (uint64_t)updates.runs[i] * updates.runs[i + 1];
    sessions->turn->counters.update_bytes += updates.records.len;
    frame_put(frame, &TO_CLIENT(UPDATES, updates, &updates)->base);
    outbox->spans.count = outbox->runs.count = outbox->streams.count = 0;
}

void outbox_put_message(struct connection *connection, const Wire__ToClient *message)
{
    struct sessions *sessions = connection->sessions;
    struct client_outbox *outbox = &connection->outbox;
    move_updates(sessions, outbox, &outbox->frame);
    frame_put(&outbox->frame, &message->base);
    counters_note_errors(sessions->turn,
                         connection->database ? connection->database->tenant->counters : NULL,
                         message);
    list_include(&sessions->unsent, &outbox->in_unsent);
}

struct record_span outboxes_share(struct sessions *sessions, struct slice records)
{
    buffer_put(&sessions->records, records);
    return (struct record_span){sessions->records.size - records.size, sessions->records.size};
}

size_t outboxes_shared_bytes(const struct sessions *sessions)
{
    return sessions->records.size;
}

void outbox_put_records(struct connection *connection, struct record_span span, uint32_t count)
{
    struct sessions *sessions = connection->sessions;
    struct client_outbox *outbox = &connection->outbox;
    if (outbox_ends_with(outbox, (struct record_span){.end = span.start}))
        outbox->spans.items[outbox->spans.count - 1].end = span.end;
    else
        VECTOR_PUSH(&outbox->spans, span);
    VECTOR_PUSH(&outbox->runs, count);
    VECTOR_PUSH(&outbox->runs, 0);
    outbox->credit_bytes -= (int64_t)(span.end - span.start);
    list_include(&sessions->unsent, &outbox->in_unsent);
}

void outbox_put_failure(struct connection *connection, uint32_t stream, const struct error *error)
{
    Wire__Error wire = error_to_wire(error);
    Wire__Ended ended = WIRE__ENDED__INIT;
    ended.stream = stream;
    ended.error = &wire;
    outbox_put_message(connection, TO_CLIENT(ENDED, ended, &ended));
}

void outbox_put_answer(struct connection *connection, uint32_t stream, struct slice json)
{
    Wire__Answer answer = WIRE__ANSWER__INIT;
    answer.stream = stream;
    answer.json = wire_bytes(json);
    outbox_put_message(connection, TO_CLIENT(ANSWER, answer, &answer));
}

void outbox_retry(struct connection *connection)
{
    struct sessions *sessions = connection->sessions;
    struct client_outbox *outbox = &connection->outbox;
    if (!outbox->is_blocked)
        return;
    outbox->retry_until = sessions->turn->now + RETRY_TIME;
    list_include(&sessions->unsent, &outbox->in_unsent);
}

enum delivery outbox_send(struct connection *connection)
{
    struct sessions *sessions = connection->sessions;
    /* The usual frame is one Updates, and is packed in a buffer that is already in the cache. */
    struct client_outbox *outbox = &connection->outbox;
    struct buffer *frame = outbox->frame.size ? &outbox->frame : &sessions->turn->scratch;
    buffer_clear(&sessions->turn->scratch);
    move_updates(sessions, outbox, frame);
    const struct router_ports *ports = &sessions->turn->ports;
    enum delivery delivery =
        ports->to_client(ports->context, connection->peer, buffer_slice(frame));
    if (delivery == DELIVERY_SENT)
        buffer_clear(frame);
    else if (frame == &sessions->turn->scratch)
        buffer_put(&outbox->frame, buffer_slice(frame));
    return delivery;
}

static void free_updates(struct client_outbox *outbox)
{
    VECTOR_FREE(&outbox->spans);
    VECTOR_FREE(&outbox->runs);
    VECTOR_FREE(&outbox->streams);
}

void outbox_release(struct client_outbox *outbox)
{
    link_remove(&outbox->in_unsent);
    buffer_free(&outbox->frame);
    charge_set(&outbox->charge, 0);
    quota_release(&outbox->charge.quota);
    free_updates(outbox);
}

static void note_sent(struct connection *connection)
{
    struct client_outbox *outbox = &connection->outbox;
    link_remove(&outbox->in_unsent);
    if (!outbox->is_blocked)
        return;
    outbox->is_blocked = false;
    charge_set(&outbox->charge, 0);
    if (connection->database)
        connection->sessions->events->unblocked(connection);
}

static void note_full(struct sessions *sessions, struct client_outbox *outbox)
{
    if (!outbox->is_blocked)
        outbox->retry_until = sessions->turn->now + RETRY_TIME;
    outbox->is_blocked = true;
    free_updates(outbox);
    if (sessions->turn->now < outbox->retry_until)
        wake_by(sessions->turn, sessions->turn->now + MILLISECOND);
    else
        link_remove(&outbox->in_unsent);
}

static bool may_keep_frame(struct connection *connection)
{
    struct client_outbox *outbox = &connection->outbox;
    if (outbox->frame.size > UNSENT_BYTES_MAX)
        return false;
    if (outbox->frame.size <= UNCHARGED_FRAME_BYTES || !connection->database)
        return true;
    if (!outbox->charge.quota)
        outbox->charge =
            (struct charge){.quota = quota_retain(connection->database->tenant->memory.quota),
                            .is_temporary = true};
    return charge_try(&outbox->charge, outbox->frame.capacity, QUOTA_TEMPORARY);
}

void outboxes_send(struct sessions *sessions)
{
    LIST_EACH (struct connection, connection, &sessions->unsent, outbox.in_unsent) {
        enum delivery delivery = outbox_send(connection);
        if (delivery == DELIVERY_SENT)
            note_sent(connection);
        else if (delivery == DELIVERY_FULL && may_keep_frame(connection))
            note_full(sessions, &connection->outbox);
        else
            connection_free(connection);
    }
    buffer_clear(&sessions->records);
}
