/* How far subscribers and workers are behind, for metrics and for holding writers back. Nothing
 * here changes anything. The router's thread. */
#pragma once

#include "broker/router/fanout/fanout.h"
#include "proto/metrics/query_label.h"

/* One subscription that is not up to date. The pointers last until the turn goes on. */
struct subscription_lag {
    const struct subscription *subscription;
    const struct caller *caller;
    const char
        *cause; /* NULL unless it is a laggard, which has yet to be sent its view's updates. */
    uint64_t positions;                /* How far a laggard is behind the head, */
    uint64_t bytes;                    /* and what waits for it. */
    const struct worker_link *sweeper; /* If its view is behind: the worker that has it, */
    uint64_t sweep_positions;          /* and how far behind. */
};

typedef void lag_visitor(void *context, const struct connection *connection,
                         const struct subscription_lag *lag);
void lag_visit(const struct connection *connection, lag_visitor *visit, void *context);
void lag_label(const struct subscription *subscription, struct query_label *label);

/* How many positions this worker has yet to scan. False if it has no current view there. */
bool lag_of_worker(const struct router_database *database, const struct worker_link *worker,
                   uint64_t *lag);
uint64_t lag_of_local_workers(const struct router_database *database); /* The greatest. */
size_t lag_backlog_bytes(const struct fanout *fanout); /* In memory, for all laggards. */
