#include "broker/router/publisher.h"

#include "base/invariant.h"
#include "proto/metrics/report.h"

enum {
    QUEUED_REPORTS = 4 * SECTION_COUNT, /* For one listener. Over: it misses some. */
    SUBSCRIPTION_BYTES_MAX = 1024,      /* The handshake must fit too. Over: it is cut off. */
    TURN_SUBSCRIPTIONS = 64,
};

/* An XPUB is a PUB that says when a topic gains its first subscriber or loses its last. */
int publisher_open(struct publisher *publisher, const char *endpoint, struct error *error)
{
    publisher->socket = zsock_new(ZMQ_XPUB);
    INVARIANT(publisher->socket);
    zsock_set_sndhwm(publisher->socket, QUEUED_REPORTS);
    zsock_set_maxmsgsize(publisher->socket, SUBSCRIPTION_BYTES_MAX);
    return listener_bind(publisher->socket, "metrics-listen", endpoint, LISTEN_FOR_OPERATORS,
                         publisher->endpoint, error);
}

void publisher_close(struct publisher *publisher)
{
    zsock_destroy(&publisher->socket);
}

static void note_subscription(struct publisher *publisher, bool is_on, struct slice prefix)
{
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        const char *topic = section_table[i].name;
        if (prefix.size > strlen(topic) || memcmp(topic, prefix.data, prefix.size) != 0)
            continue;
        publisher->prefixes[i] &= ~(UINT32_C(1) << prefix.size);
        publisher->prefixes[i] |= (uint32_t)is_on << prefix.size;
    }
}

void publisher_receive(struct publisher *publisher, bool has_rung, struct router_core *core)
{
    if (publisher->is_drained && !has_rung)
        return;
    uint8_t message[SUBSCRIPTION_BYTES_MAX];
    for (int count = 0; count < TURN_SUBSCRIPTIONS; count++) {
        int size =
            zmq_recv(zsock_resolve(publisher->socket), message, sizeof message, ZMQ_DONTWAIT);
        publisher->is_drained = size < 0 && errno == EAGAIN;
        if (size < 0)
            break;
        if (size && message[0] <= 1)
            note_subscription(publisher, message[0], slice_of(message + 1, (size_t)size - 1));
    }
    bool has_listeners = false;
    for (size_t i = 0; i < SECTION_COUNT; i++)
        has_listeners |= publisher->prefixes[i] != 0;
    router_core_set_listeners(core, has_listeners);
}

void publisher_send(struct publisher *publisher, struct router_core *core)
{
    const struct reports *reports = router_core_take_reports(core);
    for (size_t i = 0; reports && i < SECTION_COUNT; i++) {
        const Wire__Report *report = &reports->sections[i];
        struct buffer packed = {0};
        wire__report__pack(report, buffer_extend(&packed, wire__report__get_packed_size(report)));
        zsock_send(publisher->socket, "sb", report->topic, packed.data, packed.size);
        buffer_free(&packed);
        publisher->is_drained = false; /* A send can swallow the signal. */
    }
}
