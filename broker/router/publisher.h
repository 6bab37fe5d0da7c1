/* The metrics socket (proto/metrics.proto). The router's shell uses it, on its own thread. */
#pragma once

#include "broker/gate/gate.h"
#include "broker/router/core.h"
#include "proto/figures.h"

struct publisher {
    zsock_t *socket;
    char endpoint[GATE_ENDPOINT_BYTES];
    uint32_t prefixes[SECTION_COUNT]; /* Bit n: someone subscribes to a topic's first n letters. */
};

/* Call publisher_close() after a failure too. */
int publisher_open(struct publisher *publisher, const char *endpoint, struct error *error);
void publisher_close(struct publisher *publisher);

/* When the socket is readable: tells the core whether anyone listens. */
void publisher_receive(struct publisher *publisher, struct router_core *core);

void publisher_send(struct publisher *publisher, struct router_core *core); /* After each turn. */
