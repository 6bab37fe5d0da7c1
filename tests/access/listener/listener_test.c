#include "access/listener/listener.h"

#include <criterion/criterion.h>
#include <poll.h>

#include "access/listener/tcp_peers.h"
#include "base/system/clock.h"
#include "tests/support/scratch.h"

TestSuite(listener, .timeout = 30);

enum { ENDING_EVENTS = ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED };

/* With no keys it tries in the clear. */
static bool gets_in(const char *endpoint, const struct curve_keys *keys)
{
    static unsigned tries;
    const char *address = scratch_printf("inproc://try-%u", ++tries);
    zsock_t *socket = zsock_new(ZMQ_DEALER);
    cr_assert_eq(zmq_socket_monitor(zsock_resolve(socket), address, ENDING_EVENTS), 0);
    zsock_t *monitor = zsock_new_pair(address);
    cr_assert(!keys || curve_use_keys(zsock_resolve(socket), keys));
    cr_assert_eq(zsock_connect(socket, "%s", endpoint), 0);
    uint16_t event = 0;
    zmq_recv(zsock_resolve(monitor), &event, sizeof event, 0);
    zmq_socket_monitor(zsock_resolve(socket), NULL, 0);
    zsock_destroy(&socket);
    zsock_destroy(&monitor);
    return event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED;
}

Test(listener, each_audience_admits_its_own_keys_and_no_others)
{
    struct keyring keyring = {.server = curve_key_random()};
    struct curve_keys unknown = {curve_key_public(&keyring.server), curve_key_random()};
    struct curve_keys service = unknown;
    struct curve_keys retired = unknown;
    struct curve_keys admin = unknown;
    struct error error;
    cr_assert_eq(keyring_rotate(&keyring, 0, 0, &error), 0);
    retired.client = keyring.admin;
    cr_assert_eq(keyring_rotate(&keyring, 0, clock_wall_ms(), &error), 0);
    admin.client = keyring.admin;
    cr_assert_eq(keyring_add(&keyring, "billing", false, &service.client, &error), 0);
    listener_set_keys(&keyring);
    for (enum listener_audience audience = 0; audience <= LISTEN_FOR_OPERATORS; audience++) {
        char at[LISTENER_ENDPOINT_BYTES];
        zsock_t *socket = zsock_new(ZMQ_ROUTER);
        cr_assert_eq(listener_bind(socket, "listen", "tcp://127.0.0.1:0", audience, at, &error), 0);
        cr_assert_eq(gets_in(at, NULL), audience == LISTEN_FOR_LOCAL_CLIENTS);
        cr_assert_eq(gets_in(at, &service), audience == LISTEN_FOR_CLIENTS);
        cr_assert_eq(gets_in(at, &admin), audience != LISTEN_FOR_LOCAL_CLIENTS);
        cr_assert(!gets_in(at, &unknown) && !gets_in(at, &retired));
        zsock_destroy(&socket);
    }
    listener_shut_down();
    keyring_free(&keyring);
}

Test(listener, only_what_is_surely_loopback_goes_unencrypted)
{
    static const char *const far[] = {"tcp://0.0.0.0:7410",
                                      "tcp://10.0.0.1:7410",
                                      "tcp://*:7410",
                                      "tcp://[::]:7410",
                                      "tcp://[fd00::1]:7410",
                                      "tcp://[::1]:0;[fd00::1]:7410",
                                      "tcp://127.0.0.1.test:7410",
                                      "tcp://localhost.test:7410",
                                      "tcp://127.0.0.1:0;10.0.0.1:7410"};
    for (size_t i = 0; i < COUNT_OF(far); i++)
        cr_assert(listener_encrypts(far[i], LISTEN_FOR_LOCAL_CLIENTS), "%s", far[i]);
    cr_assert_not(listener_encrypts("tcp://127.0.0.2:7410", LISTEN_FOR_LOCAL_CLIENTS));
    cr_assert_not(listener_encrypts("tcp://[::1]:7410", LISTEN_FOR_LOCAL_CLIENTS));
}

/* A connection over loopback: [0] is the peer's end, and [1] ours. Returns our port. */
static uint16_t connect_pair(int ends[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *at = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    cr_assert(!bind(listener, at, size) && !listen(listener, 1) &&
              !getsockname(listener, at, &size) && !connect(ends[0], at, size));
    ends[1] = accept(listener, NULL, NULL);
    close(listener);
    return ntohs(address.sin_port);
}

static bool is_cut(const int ends[2])
{
    struct pollfd ours = {ends[1], POLLRDHUP, 0};
    return poll(&ours, 1, 0) == 1;
}

Test(listener, an_unauthenticated_peer_is_cut_when_its_time_is_up_unless_authenticated_or_replaced)
{
    struct tcp_peers peers;
    tcp_peers_init(&peers);
    int silent[2];
    int authenticated[2];
    int gone[2];
    int next[2];
    uint16_t port = connect_pair(silent);
    tcp_peers_add(&peers, silent[1], port, 0);
    port = connect_pair(authenticated);
    tcp_peers_authenticate(&peers, authenticated[1]);
    tcp_peers_add(&peers, authenticated[1], port, 0);
    port = connect_pair(gone);
    tcp_peers_add(&peers, gone[1], port, 0);
    connect_pair(next);
    cr_assert_geq(dup2(next[1], gone[1]), 0);
    tcp_peers_review(&peers, UNAUTHENTICATED_MS_MAX);
    cr_assert_not(is_cut(silent));
    tcp_peers_review(&peers, UNAUTHENTICATED_MS_MAX + 1);
    cr_assert(is_cut(silent) && !is_cut(authenticated) && !is_cut(next));
    tcp_peers_free(&peers);
}

Test(listener, of_too_many_unauthenticated_peers_the_oldest_is_cut)
{
    struct tcp_peers peers;
    tcp_peers_init(&peers);
    int oldest[2];
    int others[2]; /* One connection stands for them all. */
    uint16_t port = connect_pair(oldest);
    tcp_peers_add(&peers, oldest[1], port, 0);
    port = connect_pair(others);
    for (int i = 1; i < UNAUTHENTICATED_MAX; i++)
        tcp_peers_add(&peers, others[1], port, 0);
    tcp_peers_review(&peers, 0);
    cr_assert_not(is_cut(oldest));
    tcp_peers_add(&peers, others[1], port, 0);
    tcp_peers_review(&peers, 0);
    cr_assert(is_cut(oldest) && !is_cut(others));
    tcp_peers_free(&peers);
}

static void pass_bytes(const int ends[2], size_t count)
{
    char bytes[1000] = "";
    cr_assert_eq(write(ends[0], bytes, count), (ssize_t)count);
    cr_assert_eq(recv(ends[1], bytes, count, MSG_WAITALL), (ssize_t)count);
}

Test(listener, a_message_that_never_ends_is_cut_and_many_that_do_are_not)
{
    static atomic_bool finished[FINISHED_FLAGS];
    struct tcp_peers peers;
    int ends[2];
    tcp_peers_init(&peers);
    connect_pair(ends);
    tcp_peers_authenticate(&peers, ends[1]);
    for (int round = 0; round < 3; round++) {
        pass_bytes(ends, 900);
        atomic_store(&finished[ends[1]], round < 2);
        tcp_peers_review_messages(&peers, finished, 1000);
        cr_assert_not(is_cut(ends));
    }
    pass_bytes(ends, 200);
    tcp_peers_review_messages(&peers, finished, 1000);
    cr_assert(is_cut(ends));
    tcp_peers_free(&peers);
}
