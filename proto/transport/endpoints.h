/* Where the parts of one server meet, all in czmq's process-wide context. */
#pragma once

#define ENDPOINT_JOURNAL "inproc://freshet-journal"     /* PAIR; the journal binds. */
#define ENDPOINT_ENVELOPES "inproc://freshet-envelopes" /* PUB; the journal binds. */
#define ENDPOINT_WORKERS "inproc://freshet-workers"     /* ROUTER; the router binds. */
