/* The least that a durable server on ZeroMQ can do: one thread writes each message over a block of
 * a file, syncs it and sends it back. It is a floor under Freshet's latency, and no rival. */
#pragma once

#include "bench/workload.h"

struct latency zeromq_latency(void); /* With peers skipped it gives zeros. */
