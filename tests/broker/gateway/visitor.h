/* A blocking HTTP client for the gateway's tests, in the manner of tests/support/story.h. Every
 * status, body and event that it gets is checked against the OpenAPI file. */
#pragma once

#include "base/buffer.h"
#include "tests/support/story.h"

/* Who asks, and where. */
struct visitor {
    const struct server *gateway;
    const char *token;   /* May be NULL. */
    const char *headers; /* More, each ending in \r\n; may be NULL. */
};

/* One connection, and the response to its latest request. */
struct reply {
    int socket;
    const char *request;
    int status;
    const char *head;
    const char *body; /* "" for a stream. */
    json_t *json;     /* NULL unless the body is JSON. */
    json_t *schema;
    struct buffer input; /* Not yet parsed. */
    struct buffer events;
    size_t comments;
    int64_t last_id; /* -1 if the latest event had none. */
};

struct visitor visitor_admin(const struct server *server);

/* With the right `named`, and any further flags of `freshet token`. */
struct visitor visitor_named(const struct server *server, const char *sub,
                             const char *const *flags);

struct reply *reply_connect(const struct server *gateway);
void reply_write(const struct reply *reply, const char *bytes);
bool reply_is_cut(const struct reply *reply); /* Waits for a byte, or the end. */
void reply_hang_up(struct reply *reply);

/* `request` is such as "POST /v1/query". `body` may be NULL; in it ' stands for ". */
struct reply *visit_send(struct reply *reply, struct visitor visitor, const char *request,
                         const char *body);
struct reply *visit_await(struct reply *reply); /* The head, and the body unless it is a stream. */
struct reply *visit(struct visitor visitor, const char *request, const char *body); /* Both. */

const char *outcome_of(const struct reply *reply); /* "200", or "404 query.not_found". */

/* The data of a stream's next event; NULL after the proper end of the response. */
const char *next_data(struct reply *stream);

/* An event as news_of() tells it: "delta@2 +bob -ann", "closed:shutdown"; "end" for NULL. */
const char *told(const json_t *event);
const char *next_told(struct reply *stream);       /* It passes over progress. */
const char *batch_told(const struct reply *batch); /* "delta@2 +bob; through 3", or the outcome. */

#define VALUES "{'find': ['?v'], 'where': [['e', ':a', '?v']]}"

/* Starts a server with VALUES as the named query "values", at position 1. */
struct server *server_with_values(const char *const *flags);

const char *lease_new(struct visitor visitor, const char *name, const char *body); /* Its path. */
struct reply *lease_stream(struct visitor visitor, const char *lease, int64_t cursor); /* Or -1. */
struct reply *lease_batch(struct visitor visitor, const char *lease, int64_t cursor);

#define ASSERT_OUTCOME(reply, wanted) ASSERT_TEXT(outcome_of(reply), wanted)
#define ASSERT_NEXT(stream, wanted) ASSERT_TEXT(next_told(stream), wanted)
#define ASSERT_BATCH(batch, wanted) ASSERT_TEXT(batch_told(batch), wanted)
