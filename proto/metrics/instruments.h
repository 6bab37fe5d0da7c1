/* Histograms and rates, for the metrics. Empty when zeroed. One thread at a time. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SECOND_US 1e6

enum { HISTOGRAM_BOUNDS = 16 };

extern const int64_t histogram_bounds_us[HISTOGRAM_BOUNDS]; /* Rising. */

struct histogram {
    uint64_t counts[HISTOGRAM_BOUNDS + 1]; /* At most each bound, and above all. Not cumulative. */
    uint64_t sum_us;
};

void histogram_add(struct histogram *histogram, int64_t time_us, uint64_t count);
void histogram_merge(struct histogram *histogram, const struct histogram *other);
uint64_t histogram_count(const struct histogram *histogram);

/* In seconds, estimated within its bucket; 0 if the histogram is empty. */
double histogram_quantile(const struct histogram *histogram, double share);

/* How fast a count has risen lately. Only reading it needs the time, so readers pay for it. */
struct rate {
    uint64_t unread; /* Add to this. */
    double per_second;
};

/* Takes in what was added during the last `elapsed_us`. What came before fades within seconds, so
 * readers that come close together do not see noise. */
double rate_read(struct rate *rate, int64_t elapsed_us);
