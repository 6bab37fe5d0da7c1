/* What a connection is about to be sent. All that a turn has for it goes in one frame, in which an
 * update record stands once however many of its streams get it. The router's thread. */
#pragma once

#include "broker/router/tenants/tenants.h"

struct connection;
struct sessions;

/* Where some records are, among those that outboxes_share() has copied in this turn. */
struct record_span {
    size_t start;
    size_t end;
};

struct client_outbox {
    struct buffer frame;
    /* These three make an Updates message (proto/client.proto) that is yet to join the frame. */
    VECTOR(struct record_span) spans;
    VECTOR(uint32_t) runs;
    VECTOR(uint32_t) streams;
    int64_t credit_bytes; /* The bytes of records that the client is still willing to take. */
    bool is_blocked;      /* The socket refused the frame. */
    int64_t retry_until;
    struct charge charge; /* For the frame, while it is blocked. */
    struct link in_unsent;
};

void outbox_put_message(struct connection *connection, const Wire__ToClient *message);
void outbox_put_failure(struct connection *connection, uint32_t stream, const struct error *error);
void outbox_put_answer(struct connection *connection, uint32_t stream, struct slice json);

/* To send records: share them once, put them in each outbox that does not already end with them,
 * and then put each stream that gets them all. */
struct record_span outboxes_share(struct sessions *sessions, struct slice records);
void outbox_put_records(struct connection *connection, struct record_span span, uint32_t count);

static inline void outbox_put_stream(struct client_outbox *outbox, uint32_t stream)
{
    VECTOR_PUSH(&outbox->streams, stream);
    outbox->runs.items[outbox->runs.count - 1]++;
}

static inline bool outbox_ends_with(const struct client_outbox *outbox, struct record_span span)
{
    return outbox->spans.count && outbox->spans.items[outbox->spans.count - 1].end == span.end;
}

static inline bool outbox_has_room(const struct client_outbox *outbox)
{
    return outbox->credit_bytes > 0 && !outbox->is_blocked;
}

size_t outboxes_shared_bytes(const struct sessions *sessions); /* In this turn. */
void outbox_retry(struct connection *connection);              /* Its client has shown life. */
void outboxes_send(struct sessions *sessions);                 /* May free connections. */
