/* The second half of an import: commits the checked rows and their declaration, so that all take
 * effect at one position or none does.
 *
 * A small file is one commit. For a larger one the namespace is withheld from readers, the rows go
 * in pipelined parts, and a last commit releases it. If that never comes, the server undoes the
 * parts (FRESHET_IMPORTING in freshet.h). */
#pragma once

#include "client-lib/freshet.h"
#include "connectors/import/check/check.h"

struct sent {
    uint64_t rows;
    uint64_t facts;
    uint64_t position;   /* At which they took effect; 0 if there are no rows. */
    bool may_be_applied; /* After a failure: the last commit's answer was lost. */
};

/* Uses up the file's rows. While the namespace is withheld, SIGINT and SIGTERM are failures.
 * `say` tells the user why it waits. */
int send_file(freshet_client *client, struct checked_file *file, void (*say)(const char *message),
              struct sent *sent, struct error *error);
