/* Records that are all written, then read back in order. Past a small buffer they go to a
 * nameless file in $TMPDIR. Empty when zeroed. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "base/error.h"

struct spool {
    FILE *file;
    size_t blocks;       /* In the file. */
    struct buffer tail;  /* The records after those. */
    struct buffer block; /* The block being read. */
    struct slice unread;
    size_t blocks_read; /* The tail counts as the last. */
};

/* A record is some bytes and the number of the line that they came from. */
int spool_put(struct spool *spool, uint64_t line, struct slice bytes, struct error *error);

/* `line` is 0 past the last record. `bytes` is valid until the next call. */
int spool_take(struct spool *spool, uint64_t *line, struct slice *bytes, struct error *error);

/* The next record taken is the first. */
void spool_rewind(struct spool *spool);

void spool_free(struct spool *spool);
