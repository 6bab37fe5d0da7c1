/* Reports of metrics (proto/metrics/report.h). Nothing is done here unless someone asks or listens.
 * Then the journal and the workers are polled for their figures, and a report is written from their
 * answers, the counters and a look at the rooms below. The router's thread. */
#pragma once

#include "base/value/json.h"
#include "broker/router/commits/commits.h"
#include "broker/router/fanout/fanout.h"

struct metrics;

/* What is reported on. The room borrows these. */
struct metrics_sources {
    struct router_turn *turn;
    const worker_vector *workers;
    const struct placer *placement;
    const struct tenants *tenants;
    const struct sessions *sessions;
    const struct fanout *fanout;
    const struct commit_queue *commits;
};

struct metrics *metrics_new(const struct metrics_sources *sources);
void metrics_free(struct metrics *metrics);

/* Takes an operator's command; false unless it is one about metrics. */
bool metrics_take_command(struct metrics *metrics, struct connection *connection, uint32_t stream,
                          const json_t *command);
void metrics_take_from_journal(struct metrics *metrics, const Wire__JournalMetrics *journal);
void metrics_end_turn(struct metrics *metrics);

/* While there are listeners, a turn leaves reports once a second. NULL if there are no new ones. */
void metrics_set_listeners(struct metrics *metrics, bool has_listeners);
const struct reports *metrics_take_reports(struct metrics *metrics);
