/* An evaluator: a live thread on the envelope and router sockets, and a second thread for work
 * that would hold it up. */
#pragma once

#include "base/settings.h"

struct store;
struct worker;

/* Connects to ENDPOINT_ENVELOPES and ENDPOINT_WORKERS. Borrows both arguments until stopped. */
struct worker *worker_start(struct store *store, const struct settings *settings, unsigned number);

/* Interrupts any evaluation and joins both threads. */
void worker_stop(struct worker **worker);
