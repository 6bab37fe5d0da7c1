/* Epochs tell one history of a database from another. Each start of a journal as writer is an
 * epoch, with a random id. Two histories that have the same epoch at a position are the same up to
 * there. A folder that is put back from a copy goes on in a new epoch, so it gives its lost
 * positions to another id, even if the copy was taken while a server ran.
 *
 * A database's epochs are a list of these entries, by rising position. It is stored and sent as is.
 *
 *   +----------------------+---------+
 *   | first position, le64 | id le64 |
 *   +----------------------+---------+
 *
 * Positions that were written in format 4 are of epoch 0, as is all of an empty list. Once a list
 * is full its oldest entry goes, and those positions count as the next one's. Any thread. */
#pragma once

#include "base/buffer.h"

enum { EPOCH_BYTES = 16, EPOCHS_MAX = 128 };

struct epoch {
    uint64_t first;
    uint64_t id;
};

uint64_t epoch_new_id(void); /* Never 0. */

/* Adds the newest, in place of any that begin no earlier, which got no position. */
void epochs_append(struct buffer *epochs, struct epoch epoch);

struct epoch epoch_at(struct slice epochs, uint64_t position);

static inline struct epoch epochs_last(struct slice epochs)
{
    return epoch_at(epochs, UINT64_MAX);
}

/* The end of the list, from the epoch of this position on. */
struct slice epochs_from(struct slice epochs, uint64_t position);

/* Someone shared this history at `position`, and then read on while `writer` wrote. This gives the
 * last position that is sure to mean the same to them, or UINT64_MAX if all do. */
uint64_t epochs_shared_through(struct slice epochs, uint64_t position, uint64_t writer);
