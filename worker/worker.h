/* An evaluator: the live lane's thread on the envelope and router sockets, and a thread at a lower
 * priority for each lane of work that would hold it up. */
#pragma once

#include "base/system/settings.h"

struct store;
struct worker;

/* Puts the versions of the libraries that evaluation uses into semantics() (proto/semantics.h).
 * Call it before starting a broker's or a worker's threads. */
void worker_name_libraries(void);

/* Connects to ENDPOINT_ENVELOPES and ENDPOINT_WORKERS. Borrows both arguments until stopped. */
struct worker *worker_start(struct store *store, const struct settings *settings, unsigned number);

/* True once the router has sent it away for breaking the protocol. It then serves no one: stop it,
 * and start another. */
bool worker_is_dismissed(const struct worker *worker);

/* Interrupts any evaluation and joins the threads. */
void worker_stop(struct worker **worker);
