/* A connection, and the memory that its requests take.
 *
 * libevent 2.1 shows a request only once it has all of the body, so bytes are counted here as they
 * come from the socket, and the head is checked (head.h). When there are too many bytes, the
 * request that has been arriving for longest gives way: a client cannot keep the room by sending
 * slowly. */
#include <fcntl.h>
#include <unistd.h>

#include "base/memory.h"
#include "broker/gateway/http/server.h"
#include "proto/json/event.h"

enum {
    LARGEST_REQUESTS_HELD = 8,
    FRAMING_FACTOR = 2, /* For a body in chunks. */
    DISCARD_BYTES = 1 << 20,
};

void connection_hold(struct http_connection *connection, size_t size)
{
    connection->server->request_bytes += size - connection->request_bytes;
    connection->request_bytes = size;
    link_remove(&connection->in_server);
}

static void connection_free(struct http_connection *connection)
{
    connection_hold(connection, 0);
    request_head_clear(&connection->head);
    if (connection->lingering) {
        int socket = event_get_fd(connection->lingering);
        event_free(connection->lingering);
        close(socket);
    }
    free(connection);
}

static void on_close(struct evhttp_connection *evhttp, void *context)
{
    (void)evhttp;
    struct http_connection *connection = context;
    if (connection->exchange)
        exchange_lose(connection->exchange);
    evbuffer_remove_cb_entry(bufferevent_get_input(connection->socket), connection->counting);
    table_remove(&connection->server->connections, connection->key);
    connection_free(connection);
}

static void discard(evutil_socket_t socket, short what, void *connection)
{
    if (what & EV_TIMEOUT || recv(socket, NULL, DISCARD_BYTES, MSG_TRUNC) <= 0)
        connection_free(connection);
}

/* Closing on a client that is still sending would lose it the reply. */
static void linger(struct http_server *server, int socket)
{
    struct http_connection *connection = memory_new(sizeof *connection);
    struct timeval idle = http_interval(server->options.idle_ms);
    connection->server = server;
    connection->lingering = event_new(event_get_base(server->adopting), socket,
                                      EV_READ | EV_PERSIST, discard, connection);
    event_add(connection->lingering, &idle);
    list_append(&server->refused, &connection->in_server);
}

static void put_cors_headers(struct buffer *reply, const struct http_connection *connection)
{
    struct evkeyvalq headers = {.tqh_last = &headers.tqh_first};
    cors_add_headers(connection->server, connection->head.origin, &headers);
    for (const struct evkeyval *header = headers.tqh_first; header; header = header->next.tqe_next)
        buffer_printf(reply, "%s: %s\r\n", header->key, header->value);
    evhttp_clear_headers(&headers);
}

/* Frees the connection, with what has come of its request. */
static void refuse(struct http_connection *connection, enum error_code code, const char *message)
{
    struct error error;
    error_set(&error, code, "%s", message);
    struct buffer json = {0};
    error_put_json(&json, &error);
    struct buffer reply = {0};
    buffer_printf(&reply,
                  "HTTP/1.1 %d Refused\r\nConnection: close\r\nContent-Type: " HTTP_JSON "\r\n%s",
                  connection->head.has_unknown_method ? HTTP_NOTIMPLEMENTED : http_status_of(code),
                  code == ERROR_UNAVAILABLE       ? "Retry-After: 1\r\n"
                  : code == ERROR_UNAUTHENTICATED ? "WWW-Authenticate: Bearer\r\n"
                                                  : "");
    put_cors_headers(&reply, connection);
    buffer_printf(&reply, "Content-Length: %zu\r\n\r\n%s", json.size,
                  connection->head.is_head_method ? "" : buffer_text(&json));
    int socket = bufferevent_getfd(connection->socket);
    send(socket, reply.data, reply.size, MSG_NOSIGNAL);
    buffer_free(&reply);
    buffer_free(&json);
    bufferevent_disable(connection->socket, EV_READ | EV_WRITE);
    int copy = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0)
        linger(connection->server, copy);
    evhttp_connection_free(connection->evhttp);
}

static void make_room(struct http_connection *connection, uint64_t largest)
{
    struct http_server *server = connection->server;
    LIST_EACH (struct http_connection, oldest, &server->receiving, in_server) {
        if (server->request_bytes <= LARGEST_REQUESTS_HELD * largest)
            return;
        if (oldest != connection || oldest->request_bytes > SMALL_REQUEST_BYTES)
            refuse(oldest, ERROR_UNAVAILABLE,
                   "too many bytes of requests are arriving at once; this one was not run");
    }
}

/* libevent takes only whole lines of a head, so what is unread here is still in the input. */
static void read_head(struct http_connection *connection, struct evbuffer *input)
{
    size_t unread = connection->request_bytes - connection->head.size;
    size_t size = evbuffer_get_length(input);
    if (!connection->head.is_whole && unread <= size)
        request_head_read(&connection->head,
                          slice_of(evbuffer_pullup(input, -1) + size - unread, unread));
    connection->has_token |= connection->head.has_token;
}

/* Counts the bytes just added to a request, and may refuse it. A faulty head is read to its end if
 * there is room, since its Origin may come last. */
static void examine(struct http_connection *connection, size_t added)
{
    struct http_server *server = connection->server;
    const struct request_head *head = &connection->head;
    struct evbuffer *input = bufferevent_get_input(connection->socket);
    if (!connection->request_bytes) {
        /* Requests that were sent ahead of their turn are in the input already. */
        added = evbuffer_get_length(input);
        link_remove(&connection->in_server);
    }
    connection->request_bytes += added;
    server->request_bytes += added;
    list_include(&server->receiving, &connection->in_server);
    read_head(connection, input);

    uint64_t largest = server->options.body_bytes + HTTP_HEADER_BYTES_MAX;
    bool is_small = connection->request_bytes <= SMALL_REQUEST_BYTES;
    if (head->is_whole ? head->size > HTTP_HEADER_BYTES_MAX : !is_small)
        refuse(connection, ERROR_USAGE, "the headers are over the limit of 32 KiB");
    else if (head->is_whole && head->has_unknown_method)
        refuse(connection, ERROR_USAGE, "no path takes this method");
    else if (head->is_whole && head->fault)
        refuse(connection, ERROR_USAGE, head->fault);
    else if ((head->is_whole && head->body_bytes > server->options.body_bytes) ||
             connection->request_bytes > FRAMING_FACTOR * largest)
        refuse(connection, ERROR_TOO_LARGE, TOO_LARGE_MESSAGE);
    else if (!connection->has_token && !is_small)
        refuse(connection, ERROR_UNAUTHENTICATED, "send the header Authorization: Bearer TOKEN");
    else
        make_room(connection, largest);
}

static void count_input(struct evbuffer *input, const struct evbuffer_cb_info *change,
                        void *context)
{
    struct http_connection *connection = context;
    if (!change->n_added)
        return;
    if (!connection->exchange)
        examine(connection, change->n_added);
    /* libevent goes on reading while it writes a response, which may be for ever. */
    else if (evbuffer_get_length(input) > SMALL_REQUEST_BYTES)
        shutdown(bufferevent_getfd(connection->socket), SHUT_RDWR);
}

/* libevent reads a request that is already there in a callback that it has yet to queue, so ours
 * comes first. */
void connection_await_next(struct http_connection *connection)
{
    request_head_clear(&connection->head);
    if (!evbuffer_get_length(bufferevent_get_input(connection->socket)))
        return;
    list_append(&connection->server->pipelined, &connection->in_server);
    event_active(connection->server->resuming, 0, 0);
}

void connections_resume(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct http_server *server = context;
    LIST_DRAIN (struct http_connection, connection, &server->pipelined, in_server)
        examine(connection, 0);
}

void connection_expect(struct http_server *server, struct bufferevent *socket)
{
    struct http_connection *connection = memory_new(sizeof *connection);
    connection->server = server;
    connection->socket = socket;
    bufferevent_incref(socket);
    list_append(&server->accepted, &connection->in_server);
    event_active(server->adopting, 0, 0);
}

/* This runs in the turn that accepted them, so before any is read. */
void connections_adopt(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct http_server *server = context;
    LIST_EACH (struct http_connection, connection, &server->accepted, in_server) {
        void *owner; /* NULL if libevent has given the socket up. */
        bufferevent_getcb(connection->socket, NULL, NULL, NULL, &owner);
        bufferevent_decref(connection->socket);
        link_remove(&connection->in_server);
        if (!owner) {
            free(connection);
            continue;
        }
        connection->evhttp = owner;
        connection->key = slice_of(&connection->evhttp, sizeof(void *));
        connection->counting =
            evbuffer_add_cb(bufferevent_get_input(connection->socket), count_input, connection);
        evhttp_connection_set_closecb(owner, on_close, connection);
        table_insert(&server->connections, connection);
    }
}

struct http_connection *connection_of(struct http_server *server, struct evhttp_request *request)
{
    void *evhttp = evhttp_request_get_connection(request);
    return table_find(&server->connections, slice_of(&evhttp, sizeof evhttp));
}

void connections_free(struct http_server *server)
{
    connections_adopt(-1, 0, server);
    LIST_EACH (struct http_connection, connection, &server->refused, in_server)
        connection_free(connection);
    table_free(&server->connections);
}
