/* One request and its response. An exchange outlives its handler's interest, until the socket has
 * taken the last byte or is lost, so that every unsent byte is counted. */
#include <stdio.h>

#include "base/memory.h"
#include "broker/gateway/http/server.h"
#include "proto/json/event.h"

enum {
    NUMBER_BYTES = 24,
    UNAUTHORIZED = 401,
    PIECE_BYTES_FIRST = 1000,
    PIECE_BYTES_BURST = 4 << 10,
    PIECE_BYTES_ENOUGH = 24 << 10, /* Then it goes out without waiting for the end of the turn. */
};

static void set_unsent(struct http_exchange *exchange, size_t unsent)
{
    exchange->server->unsent += unsent - exchange->unsent;
    exchange->unsent = unsent;
}

static void exchange_free(struct http_exchange *exchange)
{
    set_unsent(exchange, 0);
    connection_hold(exchange->connection, 0);
    exchange->connection->exchange = NULL;
    exchange->server->exchange_count--;
    VECTOR_FREE(&exchange->queued);
    link_remove(&exchange->in_unflushed);
    buffer_free(&exchange->piece);
    evhttp_clear_headers(&exchange->url_parameters);
    free(exchange->path_parameter);
    free(exchange);
}

static void on_complete(struct evhttp_request *request, void *context)
{
    struct http_exchange *exchange = context;
    (void)request;
    if (exchange->is_held) {
        struct timeval idle = http_interval(exchange->server->options.idle_ms);
        bufferevent_set_timeouts(exchange->socket, &idle, &idle);
    }
    struct http_connection *connection = exchange->connection;
    exchange_free(exchange);
    connection_await_next(connection);
}

void exchange_lose(struct http_exchange *exchange)
{
    if (exchange->listener.on_gone)
        exchange->listener.on_gone(exchange->listener.context);
    /* libevent leaves an unfinished request to us, and this frees it. */
    if (!evhttp_request_get_connection(exchange->request))
        evhttp_send_reply_end(exchange->request);
    exchange_free(exchange);
}

struct http_exchange *exchange_new(struct http_server *server, struct evhttp_request *request)
{
    struct http_connection *connection = connection_of(server, request);
    struct http_exchange *exchange = memory_new(sizeof *exchange);
    exchange->server = server;
    exchange->request = request;
    exchange->connection = connection;
    exchange->socket = connection->socket;
    exchange->url_parameters.tqh_last = &exchange->url_parameters.tqh_first;
    server->exchange_count++;
    connection->exchange = exchange;
    connection_hold(connection, evbuffer_get_length(evhttp_request_get_input_buffer(request)));
    evhttp_request_set_on_complete_cb(request, on_complete, exchange);
    return exchange;
}

/* ---- The request */

const char *http_header(const struct http_exchange *exchange, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(exchange->request), name);
}

const char *http_bearer_token(const struct http_exchange *exchange)
{
    static const char scheme[] = "Bearer ";
    const char *header = http_header(exchange, "Authorization");
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return NULL;
    const char *token = header + strlen(scheme);
    token += strspn(token, " ");
    return *token ? token : NULL;
}

const char *http_path_parameter(const struct http_exchange *exchange)
{
    return exchange->path_parameter;
}

const char *http_url_parameter(const struct http_exchange *exchange, const char *name)
{
    return evhttp_find_header(&exchange->url_parameters, name);
}

const char *http_unknown_parameter(const struct http_exchange *exchange, const char *const *known)
{
    for (const struct evkeyval *given = exchange->url_parameters.tqh_first; given;
         given = given->next.tqe_next) {
        const char *const *name = known;
        while (name && *name && strcmp(*name, given->key) != 0)
            name++;
        if (!name || !*name)
            return given->key;
    }
    return NULL;
}

struct slice http_body(struct http_exchange *exchange)
{
    if (!exchange->body.data) {
        struct evbuffer *input = evhttp_request_get_input_buffer(exchange->request);
        size_t size = evbuffer_get_length(input);
        evbuffer_add(input, "", 1);
        exchange->body = slice_of(evbuffer_pullup(input, -1), size);
    }
    return exchange->body;
}

/* A response may take long, and should not keep other requests out meanwhile. */
static void release_body(struct http_exchange *exchange)
{
    evbuffer_drain(evhttp_request_get_input_buffer(exchange->request), SIZE_MAX);
    exchange->body = slice_of(NULL, 0);
    connection_hold(exchange->connection, 0);
}

/* ---- A whole response */

void http_add_header(struct http_exchange *exchange, const char *name, const char *value)
{
    evhttp_add_header(evhttp_request_get_output_headers(exchange->request), name, value);
}

static bool wants_no_body(const struct http_exchange *exchange)
{
    return exchange->connection->head.is_head_method;
}

static void describe_content(struct http_exchange *exchange, const char *type)
{
    if (type)
        http_add_header(exchange, "Content-Type", type);
    http_add_header(exchange, "Cache-Control", "no-store, no-transform");
    http_add_header(exchange, "X-Content-Type-Options", "nosniff");
}

/* libevent knows no status past 417, nor 507. */
static const char *phrase_of(int status)
{
    return status == 422   ? "Unprocessable Content"
           : status == 429 ? "Too Many Requests"
           : status == 507 ? "Insufficient Storage"
                           : NULL;
}

void http_reply(struct http_exchange *exchange, int status, const char *type, struct slice body)
{
    describe_content(exchange, type);
    if (wants_no_body(exchange)) {
        char length[NUMBER_BYTES];
        (void)snprintf(length, sizeof length, "%zu", body.size);
        http_add_header(exchange, "Content-Length", length);
        body.size = 0;
    }
    if (body.size)
        evbuffer_add(evhttp_request_get_output_buffer(exchange->request), body.data, body.size);
    set_unsent(exchange, body.size);
    release_body(exchange);
    exchange->listener = (struct http_listener){0};
    evhttp_send_reply(exchange->request, status, phrase_of(status), NULL);
}

int http_status_of(enum error_code code)
{
    static const int statuses[] = {
        [ERROR_NONE] = 200,
        [ERROR_QUERY_INVALID] = 400,
        [ERROR_COMMIT_INVALID] = 400,
        [ERROR_RESUME_INVALID] = 400,
        [ERROR_UNAUTHENTICATED] = 401,
        [ERROR_FORBIDDEN] = 403,
        [ERROR_NOT_FOUND] = 404,
        [ERROR_SUBSCRIPTION_NOT_FOUND] = 404,
        [ERROR_CONFLICT] = 409,
        [ERROR_HISTORY_UNAVAILABLE] = 410,
        [ERROR_TOO_LARGE] = 413,
        [ERROR_RESULT_TOO_LARGE] = 422,
        [ERROR_TOO_EXPENSIVE] = 422,
        [ERROR_BACKPRESSURE] = 429,
        [ERROR_UNAVAILABLE] = 503,
        [ERROR_STORAGE_FULL] = 507,
        [ERROR_TIMEOUT] = 503,
        [ERROR_USAGE] = 400,
    };
    return (size_t)code < COUNT_OF(statuses) && statuses[code] ? statuses[code] : HTTP_INTERNAL;
}

void exchange_fail(struct http_exchange *exchange, int status, const struct error *error)
{
    if (status == UNAUTHORIZED)
        http_add_header(exchange, "WWW-Authenticate", "Bearer");
    if (error_is_retryable(error->code)) {
        char seconds[NUMBER_BYTES];
        (void)snprintf(seconds, sizeof seconds, "%u",
                       error->retry_after_ms ? (error->retry_after_ms - 1) / 1000 + 1 : 1);
        http_add_header(exchange, "Retry-After", seconds);
    }
    struct buffer json = {0};
    error_put_json(&json, error);
    http_reply(exchange, status, HTTP_JSON, buffer_slice(&json));
    buffer_free(&json);
}

void http_fail(struct http_exchange *exchange, const struct error *error)
{
    exchange_fail(exchange, http_status_of(error->code), error);
}

/* ---- A response that comes later, or in pieces */

void http_defer(struct http_exchange *exchange, struct http_listener listener)
{
    exchange->listener = listener;
}

bool http_hold(struct http_exchange *exchange)
{
    struct bufferevent *socket = exchange->socket;
    if (bufferevent_getfd(socket) >= exchange->server->hold_limit)
        return false;
    /* Reading is how an end is noticed, but libevent stops the process if its own callback is given
     * a next request this early. */
    bufferevent_data_cb on_write;
    bufferevent_event_cb on_event;
    void *connection;
    bufferevent_getcb(socket, NULL, &on_write, &on_event, &connection);
    bufferevent_setcb(socket, NULL, on_write, on_event, connection);
    struct timeval idle = http_interval(exchange->server->options.idle_ms);
    bufferevent_set_timeouts(socket, NULL, &idle);
    bufferevent_enable(socket, EV_READ);
    return exchange->is_held = true;
}

/* libevent would wait for the socket to be writable first, which triples the system calls. So a
 * piece goes straight to the socket when it can, and libevent gets only what is left. */
static void flush(struct http_exchange *exchange)
{
    struct buffer *piece = &exchange->piece;
    struct evbuffer *output = bufferevent_get_output(exchange->socket);
    link_remove(&exchange->in_unflushed);
    if (piece->size) {
        char length[NUMBER_BYTES];
        int length_size = snprintf(length, sizeof length, "%zx\r\n", piece->size);
        struct iovec parts[] = {{length, exchange->is_chunked ? (size_t)length_size : 0},
                                {piece->data, piece->size},
                                {"\r\n", exchange->is_chunked ? 2 : 0}};
        struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
        size_t waiting = evbuffer_get_length(output);
        ssize_t sent =
            waiting ? 0 : sendmsg(bufferevent_getfd(exchange->socket), &message, MSG_NOSIGNAL);
        size_t skipped = sent > 0 ? (size_t)sent : 0; /* libevent will meet any error itself. */
        for (const struct iovec *part = parts; part < parts + COUNT_OF(parts); part++) {
            if (skipped < part->iov_len)
                evbuffer_add(output, (char *)part->iov_base + skipped, part->iov_len - skipped);
            skipped -= skipped < part->iov_len ? skipped : part->iov_len;
        }
        buffer_free(piece);
        if (!waiting)
            VECTOR_FREE(&exchange->queued);
        if (evbuffer_get_length(output))
            VECTOR_PUSH(&exchange->queued, evbuffer_get_length(output) - waiting);
    }
    set_unsent(exchange, evbuffer_get_length(output));
}

static void on_written(struct evhttp_connection *connection, void *context)
{
    (void)connection;
    struct http_exchange *exchange = context;
    flush(exchange);
    if (!exchange->unsent && exchange->listener.on_drained)
        exchange->listener.on_drained(exchange->listener.context);
}

static void flush_later(struct http_exchange *exchange)
{
    struct http_server *server = exchange->server;
    if (list_is_empty(&server->unflushed))
        event_active(server->flushing, 0, 0);
    list_include(&server->unflushed, &exchange->in_unflushed);
}

void http_begin(struct http_exchange *exchange, const char *type, struct slice first)
{
    struct evhttp_request *request = exchange->request;
    describe_content(exchange, type);
    release_body(exchange);
    http_add_header(exchange, "X-Accel-Buffering", "no");
    /* An HTTP/1.0 client that asked to keep its connection would be told a length of 0. */
    evhttp_remove_header(evhttp_request_get_input_headers(request), "Connection");
    evhttp_send_reply_start(request, HTTP_OK, NULL);
    if (wants_no_body(exchange)) {
        flush_later(exchange);
        return;
    }
    exchange->is_chunked =
        evhttp_find_header(evhttp_request_get_output_headers(request), "Transfer-Encoding");
    /* The callback stays, and hears of every later drain too. */
    struct evbuffer *chunk = evbuffer_new();
    evbuffer_add(chunk, first.data, first.size);
    evhttp_send_reply_chunk_with_cb(request, chunk, on_written, exchange);
    evbuffer_free(chunk);
}

void exchanges_flush(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct http_server *server = context;
    LIST_DRAIN (struct http_exchange, exchange, &server->unflushed, in_unflushed) {
        if (wants_no_body(exchange)) {
            /* A stream that was asked for with HEAD ends after its headers. */
            if (exchange->listener.on_gone)
                exchange->listener.on_gone(exchange->listener.context);
            http_end(exchange);
        } else {
            flush(exchange);
        }
    }
}

void http_put(struct http_exchange *exchange, struct slice bytes)
{
    struct http_server *server = exchange->server;
    if (wants_no_body(exchange))
        return;
    /* Bursts that wait for the end of the turn share a system call. Once too much is waiting, each
     * goes out as it ends. */
    struct http_exchange *previous =
        LIST_TAIL_OF(&server->unflushed, struct http_exchange, in_unflushed);
    if (server->unsent > server->options.gathered_bytes && previous && previous != exchange &&
        previous->piece.size >= PIECE_BYTES_BURST)
        flush(previous);
    if (!exchange->piece.capacity)
        buffer_grow(&exchange->piece, PIECE_BYTES_FIRST);
    buffer_put(&exchange->piece, bytes);
    set_unsent(exchange, exchange->unsent + bytes.size);
    if (exchange->piece.size >= PIECE_BYTES_ENOUGH)
        flush(exchange);
    else
        flush_later(exchange);
}

size_t http_unsent(const struct http_exchange *exchange)
{
    return exchange->unsent;
}

void http_take_back(struct http_exchange *exchange, size_t enough)
{
    flush(exchange);
    size_t kept = exchange->unsent;
    while (kept > enough && exchange->queued.count > 1 &&
           exchange->queued.items[exchange->queued.count - 1] < kept)
        kept -= exchange->queued.items[--exchange->queued.count];
    /* An evbuffer shrinks only from the front, which its socket keeps frozen. */
    struct evbuffer *output = bufferevent_get_output(exchange->socket), *front = evbuffer_new();
    evbuffer_unfreeze(output, 1);
    evbuffer_remove_buffer(output, front, kept);
    evbuffer_drain(output, SIZE_MAX);
    evbuffer_add_buffer(output, front);
    evbuffer_freeze(output, 1);
    evbuffer_free(front);
    set_unsent(exchange, kept);
}

void http_end(struct http_exchange *exchange)
{
    flush(exchange);
    exchange->listener = (struct http_listener){0};
    evhttp_send_reply_end(exchange->request);
}
