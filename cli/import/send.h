/* The second half of an import: the checked rows as pipelined commits. No row is split over two. */
#pragma once

#include "cli/import/check.h"
#include "client-lib/freshet.h"

struct sent {
    uint64_t rows;         /* With a receipt. */
    uint64_t facts;        /* In those rows. */
    uint64_t position;     /* Of the last receipt; 0 if there was none. */
    uint64_t stopped_line; /* After a failure: every row above this line has a receipt. */
};

/* Uses up the file's rows. Stops at the first refusal, and fills `sent` either way. */
int send_file(freshet_client *client, struct checked_file *file, struct sent *sent,
              struct error *error);
