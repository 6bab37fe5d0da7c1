/* The metrics socket (proto/metrics.proto). The router's shell uses it, on its own thread. */
#pragma once

#include "access/listener/listener.h"
#include "broker/router/core.h"
#include "proto/metrics/metric_table.h"

struct publisher {
    zsock_t *socket;
    char endpoint[LISTENER_ENDPOINT_BYTES];
    bool is_drained; /* So its descriptor, which is an edge signal, will tell of what comes. */
    uint32_t prefixes[SECTION_COUNT]; /* Bit n: someone subscribes to a topic's first n letters. */
};

/* Call publisher_close() after a failure too. */
int publisher_open(struct publisher *publisher, const char *endpoint, struct error *error);
void publisher_close(struct publisher *publisher);

/* Before each turn ends: tells the core whether anyone listens. Poll the socket's descriptor for
 * `has_rung`, since polling the socket itself would cost every turn two system calls. */
void publisher_receive(struct publisher *publisher, bool has_rung, struct router_core *core);

void publisher_send(struct publisher *publisher, struct router_core *core); /* After each turn. */
