/* Copying a data folder, and putting the copy back under a server. The test's main thread only. */
#pragma once

#include "tests/support/server.h"

/* A scratch folder (scratch.h) with the same files. */
const char *folder_copy(const char *folder);

/* A copy of a running server's folder at one instant, as a snapshot of its disk would be. */
const char *server_snapshot(const struct server *server);

/* Kills the server, and starts it again on the copy. */
void server_roll_back(struct server *server, const char *copy);
