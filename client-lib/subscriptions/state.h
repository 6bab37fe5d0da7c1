/* Private to client-lib/subscriptions. The life of a stream:
 *
 *   WAITING --sent--> ASKED --Begun--> BEGUN --first update--> LIVE
 *      ^                |                |                       |
 *      +----------------+----------------+----- link lost -------+
 *
 * One that ends without the server is ENDING until its last callback. */
#pragma once

#include "base/list.h"
#include "base/vector.h"
#include "client-lib/subscriptions/streams.h"
#include "proto/json/request.h"

enum stream_state { STREAM_WAITING, STREAM_ASKED, STREAM_BEGUN, STREAM_LIVE, STREAM_ENDING };

struct freshet_subscription {
    /* What every delivery touches comes first. */
    enum stream_kind kind;
    enum stream_state state;
    uint32_t owed; /* Updates consumed, whose credit has not been given back. */
    bool is_paused;
    bool starts_over; /* In place of ending, when it cannot resume or its query is redefined. */
    bool closing;     /* The application has unsubscribed. */
    /* Not 0 from an error that says its facts are withheld, until its next result: the hash of that
     * error's message. It is LIVE meanwhile, but its rows may be out of date. */
    uint32_t suspension;
    bool has_own_token;         /* Its resume token came in an update of the present history. */
    freshet_event_fn *callback; /* May be NULL. */
    void *context;
    struct checked_shape *shape;
    struct buffer *chunks; /* Of a record that has not all come. */
    /* Its `resume`, `have_rows` and `through` move on, so that asking again is resuming. A
     * command's JSON is in the place of the query. */
    struct parsed_request request;

    uint64_t call; /* If a live function reads it, from `request.at`. */
    uint32_t number;
    struct token *token;      /* NULL: the connection's. */
    uint64_t live_since;      /* The owner's `progress_count` when it became LIVE. */
    uint64_t trailed_at;      /* That count when a Progress last gave it a position of its own, */
    uint64_t trailed_through; /* and that position. */
    struct error *failure;    /* Why it is ENDING, unless it is closing. */
    struct streams *owner;
    struct list *queue; /* It is in at most one. */
    struct link in_queue;
};

enum { DELIVERY_RECORDS_MAX = 64 };

struct streams {
    uint32_t credit; /* For each subscription. */
    uint64_t generation;
    void *owner;
    VECTOR(stream *) by_number;
    VECTOR(uint32_t) free_numbers;
    struct table shapes;
    struct request_memo memo;
    struct list to_subscribe;
    struct list to_ask;
    struct list to_credit;
    struct list to_renew;
    struct list to_unsubscribe;
    struct list to_end;

    size_t opening;          /* Subscriptions that are not yet LIVE. */
    int64_t progress;        /* As freshet_progress() gives it. */
    int64_t progress_wanted; /* -1 if none. */
    bool progress_asked;
    bool has_separate_progress;

    /* Of the present link: */
    int64_t progress_needed; /* By the library itself; -1 if none. */
    bool progress_need_is_sent;
    uint64_t subscribes_sent;
    size_t asks_in_flight;
    uint64_t bytes_owed;
    uint64_t progress_count;    /* Progress messages so far, */
    uint64_t progress_position; /* and the last one's position. */

    struct record records[DELIVERY_RECORDS_MAX]; /* Those being delivered. */
    struct buffer json;
};

/* What streams.c offers to send.c and receive.c. */
void stream_enqueue(stream *subject, struct list *queue); /* NULL: leaves its queue. */
void stream_move(stream *subject, enum stream_state state);
void stream_ask_again(stream *subject); /* The server has forgotten it. */
void stream_forget_token(stream *subscription);
void stream_offer_credit(stream *subscription);
void stream_finish(stream *subject, const freshet_event *last);
void stream_fail(stream *subject, const struct error *cause);
void stream_close(stream *subscription, const char *cause);
void stream_drop_chunks(stream *subject);

static inline bool stream_owes_credit(const stream *subscription)
{
    return subscription->owed > (subscription->owner->credit - 1) / 2;
}

static inline freshet_event stream_event(const stream *subject, freshet_event_kind kind)
{
    return (freshet_event){.kind = kind,
                           .of_watch = subject->kind == STREAM_WATCH,
                           .watch_id = subject->request.watch_id,
                           .generation = subject->owner->generation,
                           .json = &subject->owner->json};
}
