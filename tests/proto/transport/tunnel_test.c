#include "proto/transport/tunnel.h"

#include <criterion/criterion.h>

enum { LEASE_MS = 1000, LARGE_BYTES = 3 * TUNNEL_PIECE_BYTES + 5 };

/* Two ends on a link on which each piece takes `piece_ms`. */
static struct end {
    struct tunnel tunnel;
    struct buffer frames;
    enum channel channel;
} near, far;
static int64_t now, piece_ms;

static void arrive(void *context, struct slice piece)
{
    struct end *end = context;
    struct slice frame;
    now += piece_ms;
    cr_assert_not(tunnel_has_lapsed(&end->tunnel, now));
    end->channel = tunnel_take(&end->tunnel, piece, now, &frame);
    if (end->channel != CHANNEL_NONE)
        buffer_put(&end->frames, frame);
}

static void join_ends(void)
{
    near.tunnel = (struct tunnel){.send = arrive, .context = &far, .lease_ms = LEASE_MS};
    far.tunnel = (struct tunnel){.send = arrive, .context = &near, .lease_ms = LEASE_MS};
}

TestSuite(tunnel, .timeout = 20, .init = join_ends);

static struct slice large_frame(void)
{
    static uint8_t bytes[LARGE_BYTES];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(i % 251);
    return slice_of(bytes, sizeof bytes);
}

Test(tunnel, a_frame_that_takes_longer_than_the_lease_arrives_whole)
{
    piece_ms = LEASE_MS / 2;
    tunnel_send(&near.tunnel, CHANNEL_ROUTER, large_frame(), now);
    cr_assert_gt(now, LEASE_MS);
    cr_assert_eq(far.channel, CHANNEL_ROUTER);
    cr_assert(slice_equal(buffer_slice(&far.frames), large_frame()));
    buffer_clear(&far.frames);
    tunnel_send(&near.tunnel, CHANNEL_REPLICA, slice_of_text("next"), now);
    cr_assert_str_eq(buffer_text(&far.frames), "next");
}

Test(tunnel, pings_keep_the_lease_and_silence_ends_it)
{
    while (now < 5 * LEASE_MS) {
        tunnel_tend(&far.tunnel, now);
        now = tunnel_tend(&near.tunnel, now);
    }
    cr_assert_not(tunnel_has_lapsed(&far.tunnel, now));
    cr_assert(tunnel_has_lapsed(&far.tunnel, now + LEASE_MS));
}

Test(tunnel, credit_comes_back_unless_the_peer_has_paused)
{
    while (tunnel_has_credit(&near.tunnel))
        tunnel_send(&near.tunnel, CHANNEL_REPLICA, large_frame(), now);
    far.tunnel.is_paused = true;
    tunnel_tend(&far.tunnel, now += LEASE_MS / 2);
    cr_assert_eq(near.tunnel.heard_at, now);
    cr_assert_not(tunnel_has_credit(&near.tunnel));
    far.tunnel.is_paused = false;
    tunnel_tend(&far.tunnel, now);
    cr_assert(tunnel_has_credit(&near.tunnel));
}

Test(tunnel, what_is_no_piece_breaks_it)
{
    const struct slice pieces[] = {slice_of("", 0), slice_of("\1\0\0", 3),
                                   slice_of("\7\0\0\0\0\0\0\0\0", 9),
                                   slice_of("\1\1\0\0\0\0\0\0\0", 9)};
    struct slice frame;
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        cr_assert_eq(tunnel_take(&far.tunnel, pieces[i], now, &frame), CHANNEL_BROKEN);
}
