/* The journal's metrics that come from the operating system, which its core may not call. */
#pragma once

#include "proto/journal.pb-c.h"

struct store;

/* Fills in the sizes of the files and of the disk, and the process's time and memory. */
void system_metrics_read(const struct store *store, Wire__JournalMetrics *metrics);
