/* The routes of leases: subscriptions that the server keeps, and that a client reads from a cursor
 * through any gateway. This room owns only the reads that are under way here, on the gateway's
 * thread. */
#pragma once

#include "broker/gateway/calls/call.h"

struct open_leases *leases_new(void);
void leases_free(struct open_leases *leases); /* After the calls. */

extern const struct call_kind lease_create_call, lease_delete_call, lease_stream_call,
    lease_batch_call;
