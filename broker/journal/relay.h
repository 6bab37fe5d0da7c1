/* The broker's end of its remote workers, on a thread of its own. Over one tunnel for each, it
 * ships the journal, keeps the lease, and passes on what the worker and the router say to each
 * other.
 *
 * A session has its own socket to the router, which takes it for a new worker. That socket is
 * closed with the session, so nothing that a worker says after its lease has run out can be heard.
 */
#pragma once

#include "store/store.h"

struct relay;

/* Takes a bound ROUTER (a zsock_t) that admits only operators, set up by relay_prepare_socket().
 * Connects to ENDPOINT_ENVELOPES and ENDPOINT_WORKERS. Borrows the rest until stopped. */
struct relay *relay_start(struct store *store, const struct settings *settings, void *socket);

/* While the router still runs. */
void relay_stop(struct relay **relay);
