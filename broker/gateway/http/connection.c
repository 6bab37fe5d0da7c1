/* A connection, and the memory that its requests take.
 *
 * libevent 2.1 shows a request only once it has all of the body, so bytes are counted here as they
 * come from the socket. When there are too many, the request that has been arriving for longest
 * gives way: a client cannot keep the room by sending slowly. */
#include <fcntl.h>
#include <unistd.h>

#include "base/memory.h"
#include "broker/gateway/http/server.h"

enum {
    SMALL_REQUEST_BYTES = 2 * HTTP_HEADER_BYTES_MAX, /* Needs no token, and always has room. */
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

/* Frees the connection, with what has come of its request. */
static void refuse(struct http_connection *connection, enum error_code code, const char *message)
{
    struct error error;
    error_set(&error, code, "%s", message);
    freshet_error refusal = http_error(&error);
    char *json = freshet_error_json(&refusal);
    struct buffer reply = {0};
    buffer_printf(&reply,
                  "HTTP/1.1 %d Refused\r\nConnection: close\r\nContent-Type: " HTTP_JSON
                  "\r\n%sContent-Length: %zu\r\n\r\n%s",
                  http_status_of(refusal.code),
                  code == ERROR_UNAVAILABLE       ? "Retry-After: 1\r\n"
                  : code == ERROR_UNAUTHENTICATED ? "WWW-Authenticate: Bearer\r\n"
                                                  : "",
                  strlen(json), json);
    int socket = bufferevent_getfd(connection->socket);
    send(socket, reply.data, reply.size, MSG_NOSIGNAL);
    buffer_free(&reply);
    free(json);
    bufferevent_disable(connection->socket, EV_READ | EV_WRITE);
    int copy = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0)
        linger(connection->server, copy);
    evhttp_connection_free(connection->evhttp);
}

/* A header stays in the input until its line is whole, so the word cannot slip by in halves. */
static bool mentions_token(struct evbuffer *input, size_t added)
{
    static const char word[] = "bearer ";
    size_t size = evbuffer_get_length(input), word_size = strlen(word);
    const char *text = (const char *)evbuffer_pullup(input, -1);
    for (size_t end = size - added + 1; end <= size; end++)
        if (end >= word_size && strncasecmp(text + end - word_size, word, word_size) == 0)
            return true;
    return false;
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

static void count_input(struct evbuffer *input, const struct evbuffer_cb_info *change,
                        void *context)
{
    struct http_connection *connection = context;
    struct http_server *server = connection->server;
    if (!change->n_added)
        return;
    connection->has_token = connection->has_token || mentions_token(input, change->n_added);
    if (connection->exchange) {
        /* libevent goes on reading while it writes a response, which may be for ever. */
        if (evbuffer_get_length(input) > SMALL_REQUEST_BYTES)
            shutdown(bufferevent_getfd(connection->socket), SHUT_RDWR);
        return;
    }
    /* Requests that were sent ahead of their turn are in the input already. */
    size_t added = connection->request_bytes ? change->n_added : evbuffer_get_length(input);
    connection->request_bytes += added;
    server->request_bytes += added;
    list_include(&server->receiving, &connection->in_server);
    uint64_t largest = server->options.body_bytes + HTTP_HEADER_BYTES_MAX;
    if (!connection->has_token && connection->request_bytes > SMALL_REQUEST_BYTES)
        refuse(connection, ERROR_UNAUTHENTICATED, "send the header Authorization: Bearer TOKEN");
    else if (connection->request_bytes > FRAMING_FACTOR * largest)
        refuse(connection, ERROR_TOO_LARGE, "the body is over the limit for one request");
    else
        make_room(connection, largest);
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
