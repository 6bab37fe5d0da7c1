#include "client-lib/link/link.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/system/port.h"

enum {
    START_DESCRIPTORS = 8, /* For ZeroMQ's threads and a first socket. */
    SOCKETS_MAX = 65535,   /* Three for each link. */
    /* ZeroMQ must not reconnect behind our back, but reports a refusal only when it plans to. */
    NEVER_MS = 24 * 3600 * 1000,
    BREAK_EVENTS = ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_DISCONNECTED |
                   ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL |
                   ZMQ_EVENT_HANDSHAKE_FAILED_AUTH,
};

static pthread_mutex_t context_lock = PTHREAD_MUTEX_INITIALIZER;
static void *context;
static size_t context_users;

static bool has_descriptors_to_start(void)
{
    int fds[START_DESCRIPTORS];
    int count = 0;
    while (count < START_DESCRIPTORS && (fds[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
        count++;
    for (int i = 0; i < count; i++)
        close(fds[i]);
    return count == START_DESCRIPTORS;
}

/* ZeroMQ starts its threads with the first socket, and aborts if they get no descriptors. */
static void *start_context(void)
{
    void *started = has_descriptors_to_start() ? zmq_ctx_new() : NULL;
    if (started) {
        zmq_ctx_set(started, ZMQ_MAX_SOCKETS, SOCKETS_MAX);
        zmq_close(zmq_socket(started, ZMQ_PAIR));
    }
    return started;
}

int link_acquire_context(struct error *error)
{
    pthread_mutex_lock(&context_lock);
    if (!context)
        context = start_context();
    int code = context ? 0 : FAIL(error, ERROR_UNAVAILABLE, "cannot start ZeroMQ: %m");
    context_users += !code;
    pthread_mutex_unlock(&context_lock);
    return code;
}

void link_release_context(void)
{
    pthread_mutex_lock(&context_lock);
    if (--context_users == 0) {
        while (zmq_ctx_term(context) != 0 && errno == EINTR)
            continue;
        context = NULL;
    }
    pthread_mutex_unlock(&context_lock);
}

static bool set_option(void *socket, int option, int value)
{
    return zmq_setsockopt(socket, option, &value, sizeof value) == 0;
}

static bool get_option(void *socket, int option, int *value)
{
    size_t size = sizeof *value;
    return zmq_getsockopt(socket, option, value, &size) == 0;
}

static bool open_sockets(struct server_link *link, int type)
{
    static atomic_ulong links_opened;
    char address[64];
    (void)snprintf(address, sizeof address, "inproc://link-%lu", ++links_opened);
    link->socket = zmq_socket(context, type);
    link->monitor = link->socket ? zmq_socket(context, ZMQ_PAIR) : NULL;
    /* What we send is bounded by the protocol's limits, so it needs no high-water mark. */
    return link->monitor && set_option(link->socket, ZMQ_SNDHWM, 0) &&
           set_option(link->socket, ZMQ_RECONNECT_IVL, NEVER_MS) &&
           zmq_socket_monitor(link->socket, address, BREAK_EVENTS) == 0 &&
           zmq_connect(link->monitor, address) == 0 &&
           get_option(link->socket, ZMQ_FD, &link->fds[LINK_SOCKET_FD]) &&
           get_option(link->monitor, ZMQ_FD, &link->fds[LINK_MONITOR_FD]);
}

static int open_link(struct server_link *link, int type, const char *endpoint,
                     const struct curve_keys *keys, struct error *error)
{
    int code = 0;
    union address address;
    link->is_to_name = !address_parse(endpoint, &address) && !strchr(endpoint, '[');
    if (!link->is_to_name)
        link->uses_ipv6 = strchr(endpoint, '[') != NULL;
    /* The monitor signals only after it has once been found empty. */
    if (!open_sockets(link, type) || link_is_broken(link) ||
        !set_option(link->socket, ZMQ_IPV6, link->uses_ipv6) ||
        (keys && !curve_use_keys(link->socket, keys)))
        code = FAIL(error, ERROR_UNAVAILABLE, "cannot open a socket: %s", zmq_strerror(errno));
    else if (zmq_connect(link->socket, endpoint) != 0)
        code = FAIL(error, errno == EINTR ? ERROR_UNAVAILABLE : ERROR_USAGE,
                    "\"%.200s\" is not an endpoint such as tcp://127.0.0.1:7410: %s", endpoint,
                    zmq_strerror(errno));
    if (code)
        link_close(link, 0);
    return code;
}

int link_open(struct server_link *link, const char *endpoint, const struct curve_keys *keys,
              struct error *error)
{
    return open_link(link, ZMQ_DEALER, endpoint, keys, error);
}

int link_subscribe(struct server_link *link, const char *endpoint, const struct curve_keys *keys,
                   const char *topic, struct error *error)
{
    if (open_link(link, ZMQ_SUB, endpoint, keys, error))
        return (int)error->code;
    if (zmq_setsockopt(link->socket, ZMQ_SUBSCRIBE, topic, strlen(topic)) == 0)
        return 0;
    error_set(error, ERROR_UNAVAILABLE, "cannot subscribe: %s", zmq_strerror(errno));
    link_close(link, 0);
    return ERROR_UNAVAILABLE;
}

void link_close(struct server_link *link, int linger_ms)
{
    if (link->socket) {
        /* First, since an event with no one to take it would block ZeroMQ's thread. */
        zmq_socket_monitor(link->socket, NULL, 0);
        set_option(link->socket, ZMQ_LINGER, linger_ms);
        zmq_close(link->socket);
    }
    if (link->monitor)
        zmq_close(link->monitor);
    bool was_unanswered = link->socket && !link->was_answered;
    *link = (struct server_link){.uses_ipv6 = link->uses_ipv6 != was_unanswered};
}

bool link_send(struct server_link *link, struct slice frame)
{
    link->may_have_input = true;
    while (zmq_send(link->socket, frame.data, frame.size, ZMQ_DONTWAIT) < 0)
        if (errno != EINTR)
            return false;
    return true;
}

bool link_receive(struct server_link *link, zmq_msg_t *frame)
{
    zmq_msg_init(frame);
    bool received = zmq_msg_recv(frame, link->socket, ZMQ_DONTWAIT) >= 0;
    link->was_answered |= received;
    link->may_have_input = received || errno == EINTR;
    return received;
}

void link_check_input(struct server_link *link)
{
    int events;
    link->may_have_input = !get_option(link->socket, ZMQ_EVENTS, &events) || events & ZMQ_POLLIN;
}

bool link_is_broken(struct server_link *link)
{
    int events;
    return get_option(link->monitor, ZMQ_EVENTS, &events) && events & ZMQ_POLLIN;
}

/* An event starts with its number, in 16 bits. */
enum link_break link_take_break(struct server_link *link)
{
    uint16_t event = 0;
    zmq_recv(link->monitor, &event, sizeof event, ZMQ_DONTWAIT);
    link->was_answered |= event != ZMQ_EVENT_CONNECT_RETRIED;
    if (!link->was_answered && link->is_to_name && !link->uses_ipv6)
        return LINK_IPV6_UNTRIED;
    if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH)
        return LINK_KEY_REFUSED;
    return event & (ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL)
               ? LINK_HANDSHAKE_FAILED
               : LINK_LOST;
}
