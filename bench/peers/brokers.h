/* Redis Streams, NATS and a bare libevent server. Each function starts a fresh server, measures,
 * checks that every subscriber got every message once and in order, and ends the server. With peers
 * skipped it gives 0. */
#pragma once

enum {
    UPDATE_BYTES = 100,
    FANOUT_SUBSCRIBERS = 1000,
    FANOUT_AHEAD = 1000, /* Updates published and not yet delivered to all, at most. */
};

/* Deliveries a second. */
double redis_fanout(int connections);
double nats_fanout(int connections);
double libevent_fanout(const char *data_line); /* As bench/streams.h does it. */
double redis_replay(int updates);

double jetstream_consumers_per_second(void);
double nats_bytes_per_subscription(int connections, int subscriptions);
