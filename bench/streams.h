/* Many server-sent event streams, read on one thread. It dies unless each stream gets every
 * id once and in order. */
#pragma once

#include "bench/harness.h"

enum {
    STREAMS = 5000,
    STREAMS_AHEAD = 64, /* Updates published and not yet delivered to all, at most. */
    STREAMS_BURST = 16,
    STREAM_LINE_BYTES = 1024,
};

struct streams;

/* `last_id` is the one before the first that will come. */
struct streams *streams_new(uint64_t last_id);

int streams_ask(int port, const char *request);        /* On a new connection. */
const char *streams_answer(int socket);                /* The response's first bytes. */
void streams_add(struct streams *streams, int socket); /* Waits for its response to begin. */

/* Has `publish` send STREAMS_BURST updates at a time for one timed window, and then closes the
 * streams. Gives deliveries a second. */
double streams_flood(struct streams *streams, void (*publish)(void *context), void *context);

const char *streams_sample(const struct streams *streams); /* One event's data line. */
