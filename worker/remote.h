/* A remote worker's end of its tunnel, on the caller's thread. It keeps the replica, and stands in
 * for the journal and the router before an evaluator (worker.h) that it starts once that has caught
 * up. Evaluation is on other threads, so however busy they are, the lease is renewed. */
#pragma once

#include "replication/replica.h"

struct remote_options {
    struct replica *replica;
    const char *name;
    int stop;               /* A descriptor that is readable from when the worker is to stop. */
    void (*on_ready)(void); /* Called when it has caught up and asks for views. */
};

/* Runs one session over a DEALER (a zsock_t) that is connected to the broker's relay, has no limit
 * on its queues and has never been used. Returns 0 once it has stopped, having handed its views
 * over. After ERROR_UNAVAILABLE or ERROR_PROTOCOL, another session is worth trying. */
int remote_run(const struct remote_options *options, void *socket, struct error *error);
