/* Gathers all that a turn has for a connection into one frame. */
#include "broker/router/state.h"

/* Answers that a client has asked for and does not read. Over this, or its tenant's memory: it is
 * dismissed. */
enum { UNSENT_BYTES_MAX = 64 << 20 };

/* ZeroMQ does not say when one peer has room again. A full one is retried every millisecond for so
 * long after its last sign of life, and after that with each ping. */
#define RETRY_TIME (50 * MILLISECOND)

static struct slice slice_of_span(const struct router_core *core, struct span span)
{
    return slice_of(core->records.data + span.start, span.end - span.start);
}

static struct slice gather_records(struct router_core *core, const struct outbox *outbox)
{
    if (outbox->spans.count == 1)
        return slice_of_span(core, outbox->spans.items[0]);
    buffer_clear(&core->gathered);
    VECTOR_EACH (span, &outbox->spans)
        buffer_put(&core->gathered, slice_of_span(core, *span));
    return buffer_slice(&core->gathered);
}

static void move_updates(struct router_core *core, struct outbox *outbox, struct buffer *frame)
{
    if (!outbox->spans.count)
        return;
    Wire__Updates updates = WIRE__UPDATES__INIT;
    updates.records = wire_bytes(gather_records(core, outbox));
    updates.n_runs = outbox->runs.count;
    updates.runs = outbox->runs.items;
    updates.n_streams = outbox->streams.count;
    updates.streams = outbox->streams.items;
    for (size_t i = 0; i < updates.n_runs; i += 2)
        core->metrics.updates += (uint64_t)updates.runs[i] * updates.runs[i + 1];
    core->metrics.update_bytes += updates.records.len;
    Wire__ToClient message = WIRE__TO_CLIENT__INIT;
    message.kind_case = WIRE__TO_CLIENT__KIND_UPDATES;
    message.updates = &updates;
    frame_put(frame, &message.base);
    outbox->spans.count = outbox->runs.count = outbox->streams.count = 0;
}

void outbox_put_message(struct router_core *core, struct connection *connection,
                        const Wire__ToClient *message)
{
    struct outbox *outbox = &connection->outbox;
    move_updates(core, outbox, &outbox->frame);
    frame_put(&outbox->frame, &message->base);
    tally_message(core, connection, message);
    list_include(&core->unsent, &outbox->in_unsent);
}

struct span outboxes_share(struct router_core *core, struct slice records)
{
    buffer_put(&core->records, records);
    return (struct span){core->records.size - records.size, core->records.size};
}

void outbox_put_run(struct router_core *core, struct outbox *outbox, struct span run,
                    uint32_t count)
{
    if (outbox_ends_with(outbox, (struct span){.end = run.start}))
        outbox->spans.items[outbox->spans.count - 1].end = run.end;
    else
        VECTOR_PUSH(&outbox->spans, run);
    VECTOR_PUSH(&outbox->runs, count);
    VECTOR_PUSH(&outbox->runs, 0);
    outbox->credit_bytes -= (int64_t)(run.end - run.start);
    list_include(&core->unsent, &outbox->in_unsent);
}

void outbox_put_failure(struct router_core *core, struct connection *connection, uint32_t stream,
                        const struct error *error)
{
    Wire__Error wire = error_to_wire(error);
    Wire__Ended ended = WIRE__ENDED__INIT;
    ended.stream = stream;
    ended.error = &wire;
    Wire__ToClient message = WIRE__TO_CLIENT__INIT;
    message.kind_case = WIRE__TO_CLIENT__KIND_ENDED;
    message.ended = &ended;
    outbox_put_message(core, connection, &message);
}

void outbox_put_answer(struct router_core *core, struct connection *connection, uint32_t stream,
                       struct slice json)
{
    Wire__Answer answer = WIRE__ANSWER__INIT;
    answer.stream = stream;
    answer.json = wire_bytes(json);
    Wire__ToClient message = WIRE__TO_CLIENT__INIT;
    message.kind_case = WIRE__TO_CLIENT__KIND_ANSWER;
    message.answer = &answer;
    outbox_put_message(core, connection, &message);
}

void outbox_retry(struct router_core *core, struct connection *connection)
{
    struct outbox *outbox = &connection->outbox;
    if (!outbox->is_blocked)
        return;
    outbox->retry_until = core->now + RETRY_TIME;
    list_include(&core->unsent, &outbox->in_unsent);
}

enum delivery outbox_send(struct router_core *core, struct connection *connection)
{
    /* The usual frame is one Updates, and is packed in a buffer that is already in the cache. */
    struct outbox *outbox = &connection->outbox;
    struct buffer *frame = outbox->frame.size ? &outbox->frame : &core->scratch;
    buffer_clear(&core->scratch);
    move_updates(core, outbox, frame);
    const struct router_core_ports *ports = &core->options.ports;
    enum delivery delivery =
        ports->to_client(ports->context, connection->peer, buffer_slice(frame));
    if (delivery == DELIVERY_SENT)
        buffer_clear(frame);
    else if (frame == &core->scratch)
        buffer_put(&outbox->frame, buffer_slice(frame));
    return delivery;
}

static void free_updates(struct outbox *outbox)
{
    VECTOR_FREE(&outbox->spans);
    VECTOR_FREE(&outbox->runs);
    VECTOR_FREE(&outbox->streams);
}

void outbox_release(struct outbox *outbox)
{
    link_remove(&outbox->in_unsent);
    buffer_free(&outbox->frame);
    charge_set(&outbox->held, 0);
    quota_release(&outbox->held.quota);
    free_updates(outbox);
}

static void note_sent(struct router_core *core, struct connection *connection)
{
    struct outbox *outbox = &connection->outbox;
    link_remove(&outbox->in_unsent);
    if (!outbox->is_blocked)
        return;
    outbox->is_blocked = false;
    charge_set(&outbox->held, 0);
    if (connection->database) {
        replay_wake(core, connection);
        progress_note(core, connection->database);
    }
}

static void note_full(struct router_core *core, struct outbox *outbox)
{
    if (!outbox->is_blocked)
        outbox->retry_until = core->now + RETRY_TIME;
    outbox->is_blocked = true;
    free_updates(outbox);
    if (core->now < outbox->retry_until)
        wake_by(core, core->now + MILLISECOND);
    else
        link_remove(&outbox->in_unsent);
}

static bool may_hold_frame(struct connection *connection)
{
    struct outbox *outbox = &connection->outbox;
    if (outbox->frame.size > UNSENT_BYTES_MAX)
        return false;
    if (outbox->frame.size <= UNCHARGED_FRAME_BYTES || !connection->database)
        return true;
    if (!outbox->held.quota)
        outbox->held =
            (struct charge){.quota = quota_retain(connection->database->tenant->memory.quota),
                            .is_temporary = true};
    return charge_try(&outbox->held, outbox->frame.capacity, QUOTA_TEMPORARY);
}

void outboxes_send(struct router_core *core)
{
    LIST_EACH (struct connection, connection, &core->unsent, outbox.in_unsent) {
        enum delivery delivery = outbox_send(core, connection);
        if (delivery == DELIVERY_SENT)
            note_sent(core, connection);
        else if (delivery == DELIVERY_FULL && may_hold_frame(connection))
            note_full(core, &connection->outbox);
        else
            connection_free(core, connection);
    }
    buffer_clear(&core->records);
}
