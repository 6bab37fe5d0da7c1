/* A server whose only workers are remote, and the things that befall them while a test commits. */
#pragma once

#include "tests/support/story.h"

enum { FLEET_SIZE = 3, FLEET_TURNS = 4 };

struct fleet {
    struct server *server;
    freshet_client *admin;
    struct server *workers[FLEET_SIZE];
    int server_host; /* Network namespaces, or 0 for this machine's own network. */
    int worker_host;
};

/* Starts the server with `--workers 0` and a short lease after these flags, and two workers.
 *
 * With `has_hosts`, the test and the server move to one new network namespace, and the workers run
 * in another. The test is skipped where that is not allowed. */
struct fleet *fleet_start(const char *const *flags, bool has_hosts);

/* Does the next thing, for a turn below FLEET_TURNS. At least one worker is there in the end. */
void fleet_disturb(struct fleet *fleet, int turn);

/* Waits until the server lists this many workers, and gives them. */
json_t *await_workers(freshet_client *admin, size_t count);
