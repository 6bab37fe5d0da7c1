/* A connection's subscriptions, queries and commands: what to send for them, and what each message
 * from the server means to them. Part of the core.
 *
 *   WAITING --sent--> ASKED --Begun--> BEGUN --first update--> LIVE
 *      ^                |                |                       |
 *      +----------------+----------------+----- link lost -------+
 *
 * One that ends without the server is ENDING until its last callback. */
#pragma once

#include <sys/queue.h>

#include "base/vector.h"
#include "client-lib/event.h"
#include "client-lib/shape.h"
#include "client-lib/token.h"
#include "proto/client.pb-c.h"
#include "proto/json/request.h"

enum stream_kind { STREAM_WATCH, STREAM_QUERY, STREAM_EXPLAIN, STREAM_COMMAND };
enum stream_state { STREAM_WAITING, STREAM_ASKED, STREAM_BEGUN, STREAM_LIVE, STREAM_ENDING };

typedef struct freshet_subscription stream;
TAILQ_HEAD(stream_queue, freshet_subscription);

struct freshet_subscription {
    /* What every delivery touches comes first. */
    enum stream_kind kind;
    enum stream_state state;
    uint32_t owed; /* Updates consumed, whose credit has not been given back. */
    bool held;
    bool starts_over; /* In place of ending, when it cannot resume or its query is redefined. */
    bool closing;     /* The application has unsubscribed. */
    /* Not 0 from an error that says its facts are withheld, until its next result: the hash of that
     * error's message. It is LIVE meanwhile, but progress does not vouch for its rows. */
    uint32_t suspension;
    bool has_own_token; /* It is from an update that came here, and not from the application. */
    freshet_event_fn *callback; /* May be NULL. */
    void *context;
    struct shape *shape;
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
    struct stream_queue *queue; /* It is in at most one. */
    TAILQ_ENTRY(freshet_subscription) in_queue;
};

enum { RUN_RECORDS_MAX = 64 };

struct streams {
    uint32_t credit; /* For each subscription. */
    uint64_t generation;
    struct token *acting; /* For the streams and commits made from now on. */
    VECTOR(stream *) by_number;
    VECTOR(uint32_t) free_numbers;
    struct table shapes;
    struct request_memo memo;
    struct stream_queue to_subscribe;
    struct stream_queue to_ask;
    struct stream_queue to_credit;
    struct stream_queue to_renew;
    struct stream_queue to_unsubscribe;
    struct stream_queue to_end;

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

    struct record records[RUN_RECORDS_MAX]; /* Those being delivered. */
    struct buffer json;
};

void streams_init(struct streams *streams, uint32_t credit);
void streams_free(struct streams *streams);

/* Fails only for lack of memory: a bad request becomes the stream's last event. */
int streams_open(struct streams *streams, enum stream_kind kind, const char *json,
                 freshet_event_fn *callback, void *context, stream **opened, struct error *error);
void stream_unsubscribe(stream *subscription);
void stream_renew(stream *subscription, struct token *token); /* Takes the token. */
void stream_abandon(stream *asked); /* No one waits for its answer any more. */
void stream_hold(stream *subscription, bool held);
int64_t stream_progress(const stream *subscription); /* As told on the present link; -1 if not. */
void streams_want_progress(struct streams *streams, uint64_t position);

/* Unsubscribes with no further callback, and sets the pointer to NULL, which it may already be. */
void stream_disown(stream **subscription);

/* The position through which it has had all its events, or -1 unless it is LIVE. */
int64_t stream_through(const stream *subscription);

/* Makes a Progress come soon that reaches this position, or a lower one that is needed too. So call
 * it again after each turn, for as long as the need lasts. */
void streams_need_progress(struct streams *streams, uint64_t position);

bool streams_can_send(const struct streams *streams);
void streams_put_message(struct streams *streams, struct buffer *frame); /* If they can send. */
void streams_link_lost(struct streams *streams);

/* With no link: the latest position that the server has told any subscription of. */
uint64_t streams_known_position(const struct streams *streams);

/* With none under way: the database has lost what they were told, so each asks for a rehydrate. */
void streams_roll_back(struct streams *streams);

/* The rest make callbacks, which may open, hold and unsubscribe. */

/* Takes Begun, Updates, Chunk, Suspended, Ended and Answer. Fails with ERROR_PROTOCOL or
 * ERROR_NO_MEMORY, and has then delivered only what a resume will not repeat. */
int streams_receive(struct streams *streams, const Wire__ToClient *message, struct error *error);

/* `callback`, which may be NULL, hears of it if it moves `progress`. */
void streams_take_progress(struct streams *streams, const Wire__Progress *progress,
                           freshet_event_fn *callback, void *context);

void streams_report_endings(struct streams *streams);
void streams_fail_all(struct streams *streams, const struct error *cause);

/* Between streams.c, which has the life of a stream, and the two files for the wire. */
void stream_enqueue(stream *subject, struct stream_queue *queue); /* NULL: leaves its queue. */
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
