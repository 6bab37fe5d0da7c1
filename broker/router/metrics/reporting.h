/* Private to metrics/. */
#pragma once

#include "broker/router/metrics/metrics.h"

/* What lasts from one report to the next. */
struct reporter {
    struct metrics_sources sources;
    struct metrics_poll journal;
    int64_t started_at;
    int64_t reported_at;
    struct reports reports; /* The last. */
};

void reporter_write(struct reporter *reporter);
