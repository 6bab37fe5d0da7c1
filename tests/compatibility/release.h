/* What release 0.1.0 wrote and said. record.sh tells what the archive holds, and how it was made.
 */
#pragma once

#include "tests/broker/gateway/visitor.h"

/* The path of a file or folder, in a scratch copy of the archive that lasts for the test. */
const char *release_path(const char *name);

const char *release_saved(const char *name); /* From saved.json. */

/* Sends each request of a .jsonl file. The answers may have grown, but must hold all that they did.
 */
void release_replay_http(const struct server *server, const char *file);
