/* Leases: subscriptions that outlive their connections, for the gateways.
 *
 * A lease is durable once it is made. Using it renews it in memory; the disk holds an expiry half a
 * life later, so that most renewals write nothing and a crash never ends a lease early.
 *
 * A cursor is a bare position, which does not say of which history. So a lease records the epoch in
 * which it was last read. A cursor in any later epoch was not given out by this history: the folder
 * has been put back from a copy, and the lease ends, as it does in a restore. */
#pragma once

#include "broker/journal/core/state.h"

void leases_load(struct journal_core *core, struct database *database,
                 const struct history *history);
void leases_unload(struct database *database);
void leases_expire(struct journal_core *core, struct database *database, int64_t by);
void leases_reap(struct journal_core *core); /* If it is time. */

/* `*opened` is set only by OPEN_LEASE, and lasts until the lease next changes. */
int leases_perform(struct journal_core *core, struct request *request, Wire__Lease **opened,
                   struct error *error);
