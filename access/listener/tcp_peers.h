/* The TCP connections of one socket, and the limits on those that have yet to show a valid token.
 * ZeroMQ can neither limit nor close one connection, so this works on their descriptors, which
 * ZeroMQ may close and reuse at any moment. To *cut* one is to shut its socket down. One thread. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/vector.h"

enum {
    UNAUTHENTICATED_MAX = 4096,           /* Over: the oldest is cut. */
    UNAUTHENTICATED_BYTES_MAX = 32 << 10, /* A handshake and a Hello fit. Over: cut. */
    UNAUTHENTICATED_MS_MAX = 5000,        /* Over: cut. */
    RESERVED_DESCRIPTORS = 32, /* A connection that takes one of the last so many is cut. */
};

struct tcp_peers {
    int blank; /* Cutting takes a descriptor, and matters most when there is none to be had. */
    int spare; /* A copy of `blank` between cuts. */
    VECTOR(struct tcp_peer {
        int fd;
        ino_t socket;
        int64_t since;
    })
    waiting; /* Oldest first. */
    VECTOR(struct authenticated_peer {
        ino_t socket;
        uint64_t settled_bytes; /* Received when it was last known to finish its messages. */
    })
    authenticated; /* By descriptor. */
};

void tcp_peers_init(struct tcp_peers *peers);

/* These two may come in either order. `port` is where it was accepted. */
void tcp_peers_add(struct tcp_peers *peers, int fd, uint16_t port, int64_t now_ms);
void tcp_peers_authenticate(struct tcp_peers *peers, int fd);

/* Cuts those that are over a limit, and forgets those that have gone or authenticated. */
void tcp_peers_review(struct tcp_peers *peers, int64_t now_ms);

/* ZeroMQ limits each part of a message, but holds any number of parts until the last. This cuts an
 * authenticated connection that has sent over `bytes_max` since a review at which it had finished a
 * message. `finished` has FINISHED_FLAGS flags, which others set by descriptor and this clears. */
enum { FINISHED_FLAGS = 1 << 16 };
void tcp_peers_review_messages(struct tcp_peers *peers, atomic_bool *finished, uint64_t bytes_max);

void tcp_peers_free(struct tcp_peers *peers);
