/* What the files of the HTTP server share. */
#pragma once

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/keyvalq_struct.h>

#include "base/buffer.h"
#include "base/list.h"
#include "broker/gateway/http/http.h"

struct http_server {
    struct http_options options;
    struct evhttp *evhttp;
    struct evconnlistener *listener;
    struct event *reopening; /* Of the listener, after descriptors ran short. */
    struct event *flushing;
    struct buffer url;
    int accept_limit; /* Descriptors are given lowest first, so a number tells how many are used. */
    int hold_limit;

    struct list unflushed; /* Exchanges. */
    size_t exchange_count;
    size_t unsent;
};

struct http_exchange {
    struct http_server *server;
    struct evhttp_request *request;
    struct bufferevent *socket;
    char *path_parameter;
    struct evkeyvalq url_parameters;
    struct slice body;
    struct http_listener listener; /* Zeroed once the handler has let go. */
    bool is_held;

    bool is_chunked;
    struct buffer piece;
    struct link in_unflushed;
    size_t unsent; /* At most; it is brought up to date at each flush and drain. */
};

/* exchange.c */
struct http_exchange *exchange_new(struct http_server *server, struct evhttp_request *request);
void exchange_fail(struct http_exchange *exchange, int status, const freshet_error *error);
void exchanges_flush(evutil_socket_t unused, short what, void *context); /* The server. */

/* route.c */
void route_request(struct evhttp_request *request, void *context); /* The server. */
