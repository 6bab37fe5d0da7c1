/* One attempt at a connection: a DEALER socket, and a monitor that tells when it is refused or cut.
 * All links of a process share one ZeroMQ context and its one thread. A link is used by one thread
 * at a time; its owner may read its fields, and only link.c writes them. */
#pragma once

#include <zmq.h>

#include "proto/transport/curve.h"

enum { LINK_SOCKET_FD, LINK_MONITOR_FD, LINK_FD_COUNT };

/* Closed when zeroed. */
struct server_link {
    void *socket;
    void *monitor;
    /* Edge-triggered: after a send or receive, frames may be waiting although neither is readable.
     */
    int fds[LINK_FD_COUNT];
    bool may_have_input; /* So it is not safe to sleep on `fds`. */
    /* ZeroMQ tries one address of a name: an IPv4 one, or if asked an IPv6 one. So after a try that
     * no one answered, the next asks for the other family. This outlasts link_close(). */
    bool uses_ipv6;
    bool is_to_name;
    bool was_answered;
};

/* The context lives from the first acquire to the last release. Any thread. */
int link_acquire_context(struct error *error);
void link_release_context(void);

/* In the clear if `keys` is NULL. */
int link_open(struct server_link *link, const char *endpoint, const struct curve_keys *keys,
              struct error *error);

/* The same with a SUB socket, which only receives. */
int link_subscribe(struct server_link *link, const char *endpoint, const struct curve_keys *keys,
                   const char *topic, struct error *error);

/* What is still to be sent gets `linger_ms` more, in the background. */
void link_close(struct server_link *link, int linger_ms);

bool link_send(struct server_link *link,
               struct slice frame); /* Never blocks; false if out of memory. */

/* True if `frame` now holds one, for the caller to close. */
bool link_receive(struct server_link *link, zmq_msg_t *frame);

void link_check_input(struct server_link *link); /* Makes `may_have_input` exact. */
bool link_is_broken(struct server_link *link);

enum link_break {
    LINK_LOST,
    LINK_IPV6_UNTRIED, /* A name did not answer by IPv4: close and open again at once. */
    LINK_KEY_REFUSED,
    LINK_HANDSHAKE_FAILED, /* The ends disagree on keys or encryption, or the server just ended. */
};

enum link_break link_take_break(struct server_link *link); /* Once, when it is broken. */
