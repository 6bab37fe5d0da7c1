/* Connections that have yet to show a valid token. ZeroMQ can neither limit nor close one
 * connection, so this works on their descriptors, which ZeroMQ may close and reuse at any moment.
 * One thread. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/vector.h"

enum {
    STRANGERS_MAX = 4096,          /* Over: the oldest is cut. */
    STRANGER_BYTES_MAX = 32 << 10, /* A handshake and a Hello fit. Over: cut. */
    STRANGER_MS_MAX = 5000,        /* Over: cut. */
};

/* Empty when zeroed. */
struct strangers {
    VECTOR(struct stranger {
        int fd;
        ino_t socket;
        int64_t since;
    })
    waiting;               /* Oldest first. */
    VECTOR(ino_t) vouched; /* By descriptor. */
};

/* These two may come in either order. `port` is where it was accepted. */
void strangers_add(struct strangers *strangers, int fd, uint16_t port, int64_t now_ms);
void strangers_vouch(struct strangers *strangers, int fd);

/* Cuts those that are over a limit, and forgets those that have gone or been vouched for. */
void strangers_review(struct strangers *strangers, int64_t now_ms);

void strangers_free(struct strangers *strangers);
