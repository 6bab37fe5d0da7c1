/* The room replication/ copies the log to remote workers: this file and shipper.h in the broker,
 * and replica.h in the worker.
 *
 * The relay is the broker's end of its remote workers. It owns their port and a thread. Over one
 * tunnel for each, it ships the journal, keeps the lease, and passes on what the worker and the
 * router say to each other.
 *
 * A session has its own socket to the router, which takes it for a new worker. That socket is
 * closed with the session, so nothing that a worker says after its lease has run out can be heard.
 */
#pragma once

#include "store/admin/store.h"

struct relay;

/* Listens for operators' keys only, and sets `settings->worker_port` to the port.
 * Connects to ENDPOINT_ENVELOPES and ENDPOINT_WORKERS. Borrows both arguments until stopped. */
int relay_start(struct store *store, struct settings *settings, struct relay **started,
                struct error *error);

/* While the router still runs. */
void relay_stop(struct relay **relay);
