/* One end of the connection between a broker and a remote worker, with no socket or clock. It
 * carries frames of any size on two channels, in order, and keeps the credit and the lease.
 *
 * A frame travels in pieces, one ZeroMQ message each, so that a large one on a slow link keeps
 * renewing the lease. A piece with no bytes of a frame is a ping; an empty message ends the tunnel.
 *
 *   0         1                                 9
 *   +---------+---------------------------------+----------------------+
 *   | channel | bytes taken from the peer, le64 | the frame's next part |
 *   +---------+---------------------------------+----------------------+
 *
 * Only a frame's last piece names its channel. */
#pragma once

#include "base/buffer.h"

enum channel {
    CHANNEL_NONE,
    CHANNEL_ROUTER,  /* proto/worker.proto */
    CHANNEL_REPLICA, /* proto/replica.proto */
    CHANNEL_BROKEN,  /* Never sent: the peer has ended the tunnel, or sent what is no piece. */
};

enum {
    TUNNEL_PIECE_BYTES = 64 << 10,
    TUNNEL_CREDIT_BYTES = 8 << 20,      /* Sent and not yet taken. Over: no further frame begins. */
    TUNNEL_FRAME_BYTES_MAX = INT32_MAX, /* Over: the tunnel is broken. */
    TUNNEL_PINGS_PER_LEASE = 10,
};

/* Zero it, and then set the first four. Times are steady milliseconds. One thread. */
struct tunnel {
    void (*send)(void *context, struct slice piece);
    void *context;
    int64_t lease_ms;
    int64_t heard_at;

    bool is_paused; /* The owner sets it to give the peer no more credit for now. */
    int64_t spoke_at;
    uint64_t sent;
    uint64_t sent_and_taken;
    uint64_t taken;
    uint64_t taken_and_told;
    struct buffer outgoing;
    struct buffer incoming;
    bool is_whole; /* `incoming` has been handed out. */
};

static inline bool tunnel_has_credit(const struct tunnel *tunnel)
{
    return tunnel->sent - tunnel->sent_and_taken < TUNNEL_CREDIT_BYTES;
}

/* Does nothing for an empty frame. */
void tunnel_send(struct tunnel *tunnel, enum channel channel, struct slice frame, int64_t now);

/* If the piece ends a frame, gives its channel and the frame, which is borrowed from the piece or
 * until the next call. */
enum channel tunnel_take(struct tunnel *tunnel, struct slice piece, int64_t now,
                         struct slice *frame);

/* Pings if credit or a sign of life is owed. Returns when to call again. */
int64_t tunnel_tend(struct tunnel *tunnel, int64_t now);

static inline bool tunnel_has_lapsed(const struct tunnel *tunnel, int64_t now)
{
    return now - tunnel->heard_at >= tunnel->lease_ms;
}

void tunnel_free(struct tunnel *tunnel);
