/* How frames leave the router's core. The shell or a test supplies these functions, and the core
 * calls them on its own thread. A peer is named by its ZeroMQ routing id. Ids and frames are
 * borrowed for the length of a call. */
#pragma once

#include "base/buffer.h"

/* A larger frame for a client counts against its tenant's memory until it has been sent. */
enum { UNCHARGED_FRAME_BYTES = 4 << 10 };

enum delivery {
    DELIVERY_SENT,
    DELIVERY_FULL, /* The client is not reading. The core tries again later. */
    DELIVERY_GONE,
};

struct router_ports {
    void *context;
    enum delivery (*to_client)(void *context, struct slice peer, struct slice frame);
    void (*to_worker)(void *context, struct slice peer, struct slice frame);
    void (*to_journal)(void *context, struct slice frame);
};
