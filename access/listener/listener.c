#include "access/listener/listener.h"

#include <sodium.h>

#include "base/invariant.h"
#include "base/system/clock.h"
#include "base/system/port.h"
#include "base/system/thread.h"

#define ZAP_ENDPOINT "inproc://zeromq.zap.01"
#define CLIENTS_DOMAIN "clients"
#define OPERATORS_DOMAIN "operators"

enum {
    LISTEN_BACKLOG = 65535, /* The kernel lowers it to its own limit. */
    KEEPALIVE_IDLE_S = 15,
    KEEPALIVE_INTERVAL_S = 5,
    KEEPALIVE_PROBES = 3,
};

struct admitted_key {
    struct curve_key key;
    bool is_operator;
    int64_t until;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* For the next two. */
static struct curve_key server_key;
static VECTOR(struct admitted_key) admitted_keys;
static struct thread handler;
static zsock_t *zap_requests; /* The handler's; NULL unless it runs. */

static bool is_admitted(const uint8_t key[CURVE_KEY_BYTES], bool is_for_clients)
{
    bool admits = false;
    int64_t now = clock_database_ms();
    pthread_mutex_lock(&lock);
    VECTOR_EACH (admitted, &admitted_keys)
        admits |= memcmp(admitted->key.bytes, key, CURVE_KEY_BYTES) == 0 && now < admitted->until &&
                  (is_for_clients || admitted->is_operator);
    pthread_mutex_unlock(&lock);
    return admits;
}

bool listener_admits_operator(const struct curve_key *key)
{
    return is_admitted(key->bytes, false);
}

struct curve_key listener_key_of(const zmq_msg_t *body)
{
    struct curve_key key = {0};
    const char *text = zmq_msg_gets(body, "User-Id");
    if (text)
        sodium_hex2bin(key.bytes, sizeof key.bytes, text, strlen(text), NULL, NULL, NULL);
    return key;
}

/* ZeroMQ's RFC 27 has the parts of a request and of its reply. */
static void answer(zsock_t *requests)
{
    enum { VERSION, ID, DOMAIN, ADDRESS, ROUTING_ID, MECHANISM, KEY, PART_COUNT };
    zmsg_t *request = zmsg_recv(requests);
    if (!request)
        return;
    zframe_t *parts[PART_COUNT] = {zmsg_first(request)};
    for (size_t i = 1; i < PART_COUNT && parts[i - 1]; i++)
        parts[i] = zmsg_next(request);
    char user[CURVE_TEXT_BYTES] = "";
    if (parts[KEY] && zframe_size(parts[KEY]) == CURVE_KEY_BYTES &&
        is_admitted(zframe_data(parts[KEY]), zframe_streq(parts[DOMAIN], CLIENTS_DOMAIN)))
        sodium_bin2hex(user, sizeof user, zframe_data(parts[KEY]), CURVE_KEY_BYTES);
    zsock_send(requests, "sfssss", "1.0", parts[ID], *user ? "200" : "400", "", user, "");
    zmsg_destroy(&request);
}

static void handle_requests(void *requests)
{
    zmq_pollitem_t items[] = {{NULL, handler.wake, ZMQ_POLLIN, 0},
                              {zsock_resolve(requests), 0, ZMQ_POLLIN, 0}};
    while (!handler.is_stopping)
        if (zmq_poll(items, COUNT_OF(items), -1) > 0 && items[1].revents)
            answer(requests);
}

void listener_set_keys(const struct keyring *keyring)
{
    pthread_mutex_lock(&lock);
    server_key = keyring->server;
    admitted_keys.count = 0;
    VECTOR_EACH (entry, &keyring->entries)
        VECTOR_PUSH(&admitted_keys,
                    ((struct admitted_key){entry->client, entry->is_operator, entry->until}));
    pthread_mutex_unlock(&lock);
    if (zap_requests)
        return;
    zap_requests = zsock_new_rep("@" ZAP_ENDPOINT);
    INVARIANT(zap_requests && thread_init(&handler) &&
              thread_start(&handler, "listener", handle_requests, zap_requests));
}

void listener_shut_down(void)
{
    thread_close(&handler);
    handler = (struct thread){0};
    zsock_destroy(&zap_requests);
    VECTOR_FREE(&admitted_keys);
}

int listener_check_endpoint(const char *setting, const char *endpoint, struct error *error)
{
    union address address;
    if (!address_parse(endpoint, &address))
        return FAIL(error, ERROR_USAGE,
                    "%s must look like tcp://127.0.0.1:7410, tcp://0.0.0.0:7410 or "
                    "tcp://[::]:7410, not \"%.80s\"",
                    setting, endpoint);
    return 0;
}

bool listener_encrypts(const char *endpoint, enum listener_audience audience)
{
    return audience != LISTEN_FOR_LOCAL_CLIENTS || !curve_is_loopback(endpoint);
}

static void encrypt_for(zsock_t *socket, enum listener_audience audience)
{
    INVARIANT(zap_requests);
    zsock_set_zap_domain(socket,
                         audience == LISTEN_FOR_OPERATORS ? OPERATORS_DOMAIN : CLIENTS_DOMAIN);
    pthread_mutex_lock(&lock);
    zsock_set_curve_secretkey_bin(socket, server_key.bytes);
    pthread_mutex_unlock(&lock);
    zsock_set_curve_server(socket, 1);
    INVARIANT(zsock_mechanism(socket) == ZMQ_CURVE);
}

int listener_bind(zsock_t *socket, const char *setting, const char *endpoint,
                  enum listener_audience audience, char bound[LISTENER_ENDPOINT_BYTES],
                  struct error *error)
{
    if (listener_check_endpoint(setting, endpoint, error))
        return (int)error->code;
    if (listener_encrypts(endpoint, audience))
        encrypt_for(socket, audience);
    zsock_set_ipv6(socket, strchr(endpoint, '[') != NULL); /* Then [::] takes IPv4 too. */
    zsock_set_backlog(socket, LISTEN_BACKLOG);
    zsock_set_handshake_ivl(socket, LISTENER_HANDSHAKE_MS);
    zsock_set_tcp_keepalive(socket, 1);
    zsock_set_tcp_keepalive_idle(socket, KEEPALIVE_IDLE_S);
    zsock_set_tcp_keepalive_intvl(socket, KEEPALIVE_INTERVAL_S);
    zsock_set_tcp_keepalive_cnt(socket, KEEPALIVE_PROBES);
    size_t size = LISTENER_ENDPOINT_BYTES;
    if (!zmq_bind(zsock_resolve(socket), endpoint) &&
        !zmq_getsockopt(zsock_resolve(socket), ZMQ_LAST_ENDPOINT, bound, &size))
        return 0;
    error_set(error, port_error_code(errno), "cannot listen on %s: %s; --%s chooses another port",
              endpoint, zmq_strerror(errno), setting);
    return (int)error->code;
}
