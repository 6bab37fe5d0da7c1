/* What the files of the HTTP server share. */
#pragma once

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/keyvalq_struct.h>

#include "base/buffer.h"
#include "base/list.h"
#include "base/table.h"
#include "base/vector.h"
#include "broker/gateway/http/head.h"
#include "broker/gateway/http/http.h"

enum { SMALL_REQUEST_BYTES = 2 * HTTP_HEADER_BYTES_MAX }; /* Needs no token; always has room. */

struct http_server {
    struct http_options options;
    struct evhttp *evhttp;
    struct evconnlistener *listener;
    struct event *reopening; /* Of the listener, after descriptors ran short. */
    struct event *flushing;
    struct event *adopting;
    struct event *resuming;
    struct buffer url;
    int accept_limit; /* Descriptors are given lowest first, so a number tells how many are used. */
    int hold_limit;

    struct table connections;
    struct list accepted;  /* Connections that libevent is still setting up. */
    struct list receiving; /* Those with part of a request, the oldest first. */
    struct list pipelined; /* Those whose next request came before the last was answered. */
    struct list refused;
    size_t request_bytes;

    struct list unflushed; /* Exchanges. */
    size_t exchange_count;
    size_t unsent;
};

struct http_connection {
    struct slice key; /* Of `evhttp`. */
    struct evhttp_connection *evhttp;
    struct http_server *server;
    struct bufferevent *socket;
    struct evbuffer_cb_entry *counting;
    struct http_exchange *exchange; /* NULL until a request is whole. */
    struct event *lingering;        /* All that is left of one that was refused. */
    struct link in_server;
    size_t request_bytes;
    struct request_head head;
    bool has_token; /* One of its requests has had what looks like one. */
};

struct http_exchange {
    struct http_server *server;
    struct http_connection *connection;
    struct evhttp_request *request;
    struct bufferevent *socket;
    char *path_parameter;
    struct evkeyvalq url_parameters;
    struct slice body;
    struct http_listener listener; /* Zeroed once the handler has let go. */
    bool is_held;

    bool is_chunked;
    struct buffer piece;
    VECTOR(size_t) queued; /* The sizes of the pieces given to libevent since it last had none. */
    struct link in_unflushed;
    size_t unsent; /* At most; it is brought up to date at each flush and drain. */
};

/* connection.c */
void connection_expect(struct http_server *server, struct bufferevent *socket);
void connections_adopt(evutil_socket_t unused, short what, void *context); /* The server. */
struct http_connection *connection_of(struct http_server *server, struct evhttp_request *request);
void connection_hold(struct http_connection *connection, size_t size); /* Of a whole request. */
void connection_await_next(struct http_connection *connection); /* Its request is answered. */
void connections_resume(evutil_socket_t unused, short what, void *context); /* The server. */
void connections_free(struct http_server *server); /* After libevent has closed its own. */

/* exchange.c */
void exchange_lose(struct http_exchange *exchange); /* Its connection is closing. */
struct http_exchange *exchange_new(struct http_server *server, struct evhttp_request *request);
void exchange_fail(struct http_exchange *exchange, int status, const struct error *error);
void exchanges_flush(evutil_socket_t unused, short what, void *context); /* The server. */

/* route.c */
#define TOO_LARGE_MESSAGE "the body is over http-body-bytes, the limit for one request"

/* Adds the headers that let a page of `origin`, which may be NULL, read a response. False if that
 * origin is not allowed. */
bool cors_add_headers(const struct http_server *server, const char *origin,
                      struct evkeyvalq *headers);
void route_request(struct evhttp_request *request, void *context); /* The server. */
