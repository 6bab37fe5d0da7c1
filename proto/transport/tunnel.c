#include "proto/transport/tunnel.h"

#include "base/bytes.h"

enum { HEADER_BYTES = 9, CREDIT_STEP_BYTES = TUNNEL_CREDIT_BYTES / 8 };

static void send_piece(struct tunnel *tunnel, enum channel channel, struct slice part, int64_t now)
{
    if (!tunnel->is_paused)
        tunnel->taken_and_told = tunnel->taken;
    buffer_clear(&tunnel->outgoing);
    buffer_put_byte(&tunnel->outgoing, (uint8_t)channel);
    buffer_put_le64(&tunnel->outgoing, tunnel->taken_and_told);
    buffer_put(&tunnel->outgoing, part);
    tunnel->sent += part.size;
    tunnel->spoke_at = now;
    tunnel->send(tunnel->context, buffer_slice(&tunnel->outgoing));
}

void tunnel_send(struct tunnel *tunnel, enum channel channel, struct slice frame, int64_t now)
{
    while (frame.size > TUNNEL_PIECE_BYTES)
        send_piece(tunnel, CHANNEL_NONE, slice_take(&frame, TUNNEL_PIECE_BYTES), now);
    if (frame.size)
        send_piece(tunnel, channel, frame, now);
}

enum channel tunnel_take(struct tunnel *tunnel, struct slice piece, int64_t now,
                         struct slice *frame)
{
    if (tunnel->is_whole)
        buffer_free(&tunnel->incoming);
    tunnel->is_whole = false;
    if (piece.size < HEADER_BYTES || piece.size + tunnel->incoming.size > TUNNEL_FRAME_BYTES_MAX)
        return CHANNEL_BROKEN;
    const uint8_t *header = slice_take(&piece, HEADER_BYTES).data;
    if (header[0] >= CHANNEL_BROKEN || load_le64(header + 1) > tunnel->sent)
        return CHANNEL_BROKEN;
    enum channel channel = (enum channel)header[0];
    tunnel->sent_and_taken = load_le64(header + 1);
    tunnel->taken += piece.size;
    tunnel->heard_at = now;
    *frame = piece;
    if (piece.size && (channel == CHANNEL_NONE || tunnel->incoming.size)) {
        buffer_put(&tunnel->incoming, piece);
        *frame = buffer_slice(&tunnel->incoming);
        tunnel->is_whole = channel != CHANNEL_NONE;
    }
    return channel;
}

int64_t tunnel_tend(struct tunnel *tunnel, int64_t now)
{
    int64_t interval = tunnel->lease_ms / TUNNEL_PINGS_PER_LEASE;
    if (now - tunnel->spoke_at >= interval ||
        (!tunnel->is_paused && tunnel->taken - tunnel->taken_and_told >= CREDIT_STEP_BYTES))
        send_piece(tunnel, CHANNEL_NONE, slice_of(NULL, 0), now);
    int64_t lapse_at = tunnel->heard_at + tunnel->lease_ms;
    return tunnel->spoke_at + interval < lapse_at ? tunnel->spoke_at + interval : lapse_at;
}

void tunnel_free(struct tunnel *tunnel)
{
    buffer_free(&tunnel->outgoing);
    buffer_free(&tunnel->incoming);
}
