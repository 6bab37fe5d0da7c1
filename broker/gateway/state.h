/* What the gateway's files share. All of it belongs to the gateway's thread.
 *
 *   gateway <- upstream (one connection a database) <- call (one request) <- feed (one watch)
 *
 * To add a route that needs a token, write a `struct call_kind` and list it in routes.c. */
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "base/system/quota.h"
#include "base/table.h"
#include "base/value/json.h"
#include "broker/gateway/gateway.h"
#include "broker/gateway/http/http.h"

enum {
    /* A response may always have this much unsent. Past it a stream earns no credit. */
    UNSENT_BYTES_FREE = 32 << 10,
    ANSWER_MS_MAX = 60000, /* Over: unavailable. */
    /* New calls wait this long for a lost link, which a rotation of the keys cuts for a moment. */
    RELINK_MS_MAX = 1000,
};

struct gateway {
    const struct settings *settings;
    char *creds;
    struct event_base *base;
    struct http_server *http;
    pthread_t thread;
    int stop_signal; /* An eventfd. */
    struct event *stopping;
    struct event *tidying;
    struct event *sweeping;
    int64_t stop_by; /* 0 until it is told to stop. */

    struct table upstreams;
    struct table known_tokens; /* Each to the upstream that the server named for it. */
    int64_t next_dial_at;
    struct list finished; /* Calls to free once the callbacks in hand have returned. */
    struct table tenants; /* Those with held streams. */
    struct table leases;  /* Those being read. */
    struct list pressed;  /* Streams, in the order that they fell behind. */
    struct buffer scratch;
};

struct upstream {
    struct slice key; /* The tenant, a NUL and the database; empty for the operator's own. */
    struct gateway *gateway;
    freshet_client *client;
    struct quota *quota; /* A reference to its tenant's. */
    struct event *readable;
    struct list calls;
    int64_t used_at;
    int64_t down_since;      /* 0 unless the link has been lost. */
    int64_t resending_since; /* The same, for a link lost with commits that have no answer yet. */
    bool is_dialing;         /* It has yet to be up. */

    struct list prompt; /* Calls that hear of each progress. */
    struct list paced;  /* Calls that hear of it less often, the more there are. */
    struct event *pacing;
    int64_t paced_due_at;

    uint64_t streams_told;    /* How many of its tenant's the server believes are held here. */
    uint64_t streams_refused; /* Since then. */
};

struct call;

/* One of a call's subscriptions. */
struct feed {
    struct call *call;
    freshet_subscription *subscription; /* NULL once it has ended. */
    json_t *watch_id;
    bool is_refused; /* The gateway has ended it, and passes on no more of its events. */
};

/* How a route is served. Only `begin` is required. None runs after the response has ended, but for
 * `release`. */
struct call_kind {
    const char *const *url_parameters; /* Those that it takes, ended by NULL. */
    size_t state_size;
    bool is_for_anyone; /* It takes no token, and begins on the operator's own connection. */
    void (*begin)(struct call *call); /* The caller's database is connected. */
    void (*on_event)(struct call *call, const freshet_event *event);
    void (*on_progress)(struct call *call); /* While it is in `prompt` or `paced`. */
    void (*on_relink)(struct call *call);   /* Its upstream's link is up again, after a loss. */
    void (*on_end)(struct call *call);      /* The response is over; its feeds are not yet. */
    void (*release)(struct call *call);
};

/* A request with a token. It is freed once its response is over and no callback is due. */
struct call {
    const struct call_kind *kind;
    struct gateway *gateway;
    struct http_exchange *exchange; /* NULL once the response is over. */
    struct stream *stream;          /* If the response is a stream of events. */
    struct upstream *upstream;
    struct link in_upstream; /* Or in the gateway's `finished`. */
    struct link in_progress;
    void (*when_linked)(struct call *call); /* Set while it waits for its upstream's link. */
    struct event *deadline;
    char *token;
    size_t callbacks_due;
    struct list questions;
    struct feed *feeds;
    size_t feed_count;
    size_t live_feed_count;
    struct charge memory; /* For its feeds, with a reference to the quota. */
    bool is_held;         /* It may last for long. */
    void *state;          /* Zeroed at first. */
};

static inline struct slice event_json(const freshet_event *event)
{
    size_t size;
    const char *json = freshet_event_json(event, &size);
    return slice_of(json, size);
}

/* routes.c */
extern const struct http_route gateway_routes[];
extern const struct http_file gateway_files[];

/* upstream.c. One that is got may have no link just now; NULL if the server is out of reach. */
struct upstream *upstream_get(struct gateway *gateway, struct slice key, struct error *error);
void upstreams_tidy(struct gateway *gateway, bool closes_all);
struct upstream *upstream_of_token(const struct gateway *gateway, const char *token);
void upstream_remember_token(struct upstream *upstream, const char *token);

/* call.c */
typedef void call_answer_fn(struct call *call, const freshet_event *answer);

void call_start(void *gateway, struct http_exchange *exchange, const void *kind); /* A handler. */
void call_proceed(struct call *call); /* Its upstream's link has come up. */

/* Its database's client, now acting for the caller. */
freshet_client *call_client(struct call *call);

/* `then` gets the answer or an error, unless it is NULL or the response is over by then. The
 * command is consumed. */
void call_command(struct call *call, json_t *command, call_answer_fn *then);
void call_query(struct call *call, const char *request, call_answer_fn *then);
void call_explain(struct call *call, const char *request, call_answer_fn *then);
void call_commit(struct call *call, const freshet_commit *commit); /* Replies with the receipt. */
/* An array; once a call. False after refusing the call, for lack of memory. */
bool call_watch(struct call *call, const json_t *requests);

void call_reply(struct call *call, int status, struct slice json);
void call_reply_as(struct call *call, int status, const char *type, struct slice body);
void call_relay(struct call *call, const freshet_event *answer); /* With 200, or its error. */
void call_fail(struct call *call, const freshet_error *error);
void call_refuse(struct call *call, enum error_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void call_push_back(struct call *call, const char *ceiling, uint64_t limit);
void call_fail_watch(struct call *call, const freshet_event *last); /* It ended before it began. */
void call_end_stream(struct call *call);

/* These return NULL or false after refusing the call. The caller owns what they return. */
json_t *call_read_answer(struct call *call, const freshet_event *answer);
json_t *call_read_body(struct call *call);                 /* An empty body is an empty object. */
bool call_may_parse(struct call *call, struct slice json); /* If its tenant has the memory. */
bool call_hold(struct call *call, uint64_t wait_ms);

void call_interrupt(struct call *call); /* Ends it as one that may be tried again elsewhere. */
void call_abandon(struct call *call);   /* Its client is closed, so no callback will come. */
void calls_sweep(evutil_socket_t unused, short what, void *context); /* The gateway. */

/* sse.c: a response of server-sent events. */
/* Admits a stream under the ceilings, and then calls `then` with the tenant's limits. */
void sse_admit(struct call *call, void (*then)(struct call *call, const json_t *limits));
void sse_open(struct call *call); /* Sends the headers, unless they have been. */
uint64_t sse_held_streams(const struct upstream *upstream); /* Its tenant's. */
bool sse_is_open(const struct call *call);
bool sse_is_pressed(const struct call *call);
/* Overflows streams that fell behind before this call, until the buffer has room. False if not. */
bool sse_make_room(const struct call *call);
/* These may end the response. */
void sse_put_event(struct call *call, const freshet_event *event, bool has_id);
void sse_put_progress(struct call *call, uint64_t position);
void sse_close(struct call *call, const char *cause); /* A `closed` for each live feed. */
void sse_drained(struct call *call);
void sse_free(struct call *call);
void closed_event_put(struct buffer *out, const json_t *watch_id, const char *cause);

/* requests.c */
/* The request for the named query in the path, with the options in the body but for the NULL-ended
 * `barred`. NULL after refusing the call. */
json_t *named_request(struct call *call, const char *const *barred);
extern const struct call_kind commit_call, query_call, explain_call, named_query_call, define_call,
    show_call, undefine_call, schema_call;

/* stats.c */
extern const struct call_kind stats_call, prometheus_call;
void stats_tell_streams(struct upstream *upstream); /* Once a second; tells only what is new. */

/* watch.c */
extern const struct call_kind watch_call;

/* lease.c */
extern const struct call_kind lease_create_call, lease_delete_call;

/* lease_read.c */
extern const struct call_kind lease_stream_call, lease_batch_call;
void lease_end_readings(struct gateway *gateway, const struct upstream *upstream, const char *id);
