#include "proto/metrics/instruments.h"

#define RATE_MEMORY_US (2 * SECOND_US)

const int64_t histogram_bounds_us[HISTOGRAM_BOUNDS] = {
    100,   250,    500,    1000,   2500,    5000,    10000,   25000,
    50000, 100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000};

void histogram_add(struct histogram *histogram, int64_t time_us, uint64_t count)
{
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && time_us > histogram_bounds_us[bucket])
        bucket++;
    histogram->counts[bucket] += count;
    histogram->sum_us += (uint64_t)time_us * count;
}

void histogram_merge(struct histogram *histogram, const struct histogram *other)
{
    for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++)
        histogram->counts[i] += other->counts[i];
    histogram->sum_us += other->sum_us;
}

uint64_t histogram_count(const struct histogram *histogram)
{
    uint64_t count = 0;
    for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++)
        count += histogram->counts[i];
    return count;
}

double histogram_quantile(const struct histogram *histogram, double share)
{
    double rank = share * (double)histogram_count(histogram);
    double low = 0;
    for (size_t i = 0; i < HISTOGRAM_BOUNDS && rank > 0; i++) {
        double high = (double)histogram_bounds_us[i] / SECOND_US;
        double count = (double)histogram->counts[i];
        if (rank <= count)
            return low + (high - low) * rank / count;
        rank -= count;
        low = high;
    }
    return low;
}

double rate_read(struct rate *rate, int64_t elapsed_us)
{
    if (elapsed_us <= 0)
        return rate->per_second;
    double elapsed = (double)elapsed_us;
    double kept = elapsed < RATE_MEMORY_US ? 1 - elapsed / RATE_MEMORY_US : 0;
    rate->per_second =
        kept * rate->per_second + (1 - kept) * (double)rate->unread * SECOND_US / elapsed;
    rate->unread = 0;
    return rate->per_second;
}
