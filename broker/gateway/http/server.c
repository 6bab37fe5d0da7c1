/* Listening, and staying within the process's descriptors. */
#include "broker/gateway/http/server.h"

#include <errno.h>
#include <event2/listener.h>
#include <fcntl.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/system/port.h"

enum {
    SPARE_DESCRIPTORS = 64, /* For the rest of the process, and as many for brief requests. */
    REOPEN_MS = 100,
    WRITE_BYTES_MAX = 1 << 20,
    KERNEL_UNSENT_BYTES = 64 << 10, /* Or a stalled reader could hide megabytes in the kernel. */
    PORT_DIGITS_MAX = 5,
};

static bool has_descriptors(const struct http_server *server)
{
    int lowest_free = fcntl(evconnlistener_get_fd(server->listener), F_DUPFD_CLOEXEC, 0);
    if (lowest_free >= 0)
        close(lowest_free);
    return lowest_free >= 0 && lowest_free < server->accept_limit;
}

static void reopen(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct http_server *server = context;
    if (has_descriptors(server))
        evconnlistener_enable(server->listener);
}

/* Further clients wait in the kernel's queue. libevent would try again at once, for ever. */
static void pause_listener(struct evconnlistener *listener, void *unused)
{
    (void)unused;
    evconnlistener_disable(listener);
}

static struct bufferevent *welcome(struct event_base *base, void *context)
{
    struct http_server *server = context;
    if (!has_descriptors(server))
        pause_listener(server->listener, NULL);
    struct bufferevent *socket = bufferevent_socket_new(base, -1, 0);
    bufferevent_set_max_single_write(socket, WRITE_BYTES_MAX);
    connection_expect(server, socket);
    return socket;
}

static int resolve(const char *address, struct addrinfo **found, struct error *error)
{
    const char *colon = strrchr(address, ':');
    size_t digits = colon ? strspn(colon + 1, "0123456789") : 0;
    if (!digits || digits > PORT_DIGITS_MAX || colon[1 + digits] || colon == address ||
        strtol(colon + 1, NULL, 10) > UINT16_MAX)
        return FAIL(error, ERROR_USAGE, "\"%.100s\" is not HOST:PORT, such as 127.0.0.1:7411",
                    address);
    size_t bracket = address[0] == '[' && colon[-1] == ']';
    char *host = memory_copy(address + bracket, (size_t)(colon - address) - 2 * bracket);
    int status =
        getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, found);
    free(host);
    if (!status)
        return 0;
    return FAIL(error, status == EAI_AGAIN ? ERROR_UNAVAILABLE : ERROR_USAGE,
                "cannot find %.100s: %s", address, gai_strerror(status));
}

/* [::] takes IPv4 too, whatever the system's default, as it does on the ZeroMQ ports. */
static struct evconnlistener *open_listener(struct event_base *base, const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    if (address->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    unsigned flags = LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC;
    struct evconnlistener *listener = NULL;
    if (bind(fd, address->ai_addr, address->ai_addrlen) ||
        !(listener = evconnlistener_new(base, NULL, NULL, flags, SOMAXCONN, fd)))
        close(fd);
    return listener;
}

static int bind_listener(struct http_server *server, struct event_base *base, struct error *error)
{
    const char *address = server->options.address;
    struct addrinfo *found;
    if (resolve(address, &found, error))
        return (int)error->code;
    int code = 0;
    if (!server->options.may_be_public && !address_is_loopback(found->ai_addr)) {
        code = FAIL(error, ERROR_FORBIDDEN, "%.100s is not a loopback address", address);
    } else if (!(server->listener = open_listener(base, found))) {
        error_set(error, port_error_code(errno), "cannot listen for HTTP on %.100s: %m", address);
        code = (int)error->code;
    }
    freeaddrinfo(found);
    return code;
}

static void write_url(struct http_server *server, int socket)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getsockname(socket, (struct sockaddr *)&address, &size);
    getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    buffer_printf(&server->url, strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s", host, port);
    buffer_text(&server->url);
}

static void configure(struct http_server *server)
{
    /* Accepted sockets inherit these. */
    int socket = evconnlistener_get_fd(server->listener);
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){KERNEL_UNSENT_BYTES}, sizeof(int));
    write_url(server, socket);

    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    int limit = files.rlim_cur < INT_MAX ? (int)files.rlim_cur : INT_MAX;
    server->accept_limit = limit - SPARE_DESCRIPTORS;
    server->hold_limit = limit - 2 * SPARE_DESCRIPTORS;

    struct evhttp *evhttp = server->evhttp;
    struct timeval idle = http_interval(server->options.idle_ms);
    evhttp_set_timeout_tv(evhttp, &idle);
    /* connection.c refuses what is over a limit, or has another method, before libevent would. */
    evhttp_set_max_headers_size(evhttp, SMALL_REQUEST_BYTES);
    evhttp_set_allowed_methods(evhttp, UINT16_MAX);
    evhttp_set_default_content_type(evhttp, NULL);
    evhttp_set_bevcb(evhttp, welcome, server);
    evhttp_set_gencb(evhttp, route_request, server);
    evhttp_bind_listener(evhttp, server->listener);
    evconnlistener_set_error_cb(server->listener, pause_listener);
}

int http_listen(struct event_base *base, const struct http_options *options,
                struct http_server **listening, struct error *error)
{
    struct http_server *server = memory_new(sizeof *server);
    server->options = *options;
    *listening = NULL;
    if (bind_listener(server, base, error)) {
        free(server);
        return (int)error->code;
    }
    server->evhttp = evhttp_new(base);
    configure(server);
    struct timeval interval = http_interval(REOPEN_MS);
    server->reopening = event_new(base, -1, EV_PERSIST, reopen, server);
    event_add(server->reopening, &interval);
    server->flushing = event_new(base, -1, 0, exchanges_flush, server);
    server->adopting = event_new(base, -1, 0, connections_adopt, server);
    server->resuming = event_new(base, -1, 0, connections_resume, server);
    *listening = server;
    return 0;
}

void http_close(struct http_server **owned)
{
    struct http_server *server = *owned;
    if (!server)
        return;
    evhttp_free(server->evhttp);
    connections_free(server);
    event_free(server->adopting);
    event_free(server->resuming);
    event_free(server->reopening);
    event_free(server->flushing);
    buffer_free(&server->url);
    free(server);
    *owned = NULL;
}

const char *http_url(const struct http_server *server)
{
    return (const char *)server->url.data;
}

size_t http_exchange_count(const struct http_server *server)
{
    return server->exchange_count;
}

size_t http_unsent_total(const struct http_server *server)
{
    return server->unsent;
}
