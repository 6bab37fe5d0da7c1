/* The journal's table of runs (envelope.h). A database's last run is never trimmed, since its
 * header is the record of the head. All that is returned is borrowed from the transaction.
 *
 *   key: | database, be32 | the run's last position, be64 |
 */
#pragma once

#include "store/log/disk.h"
#include "store/log/envelope.h"
#include "store/log/wal.h"

enum { HISTORY_KEY_BYTES = 12 };

struct history {
    const struct store *store;
    MDB_txn *txn; /* Of the journal. */
    uint32_t database;
    struct recent recent; /* What follows the table. Whoever trims or checkpoints leaves it out. */
};

/* All that is durable now. */
struct history history_begin(const struct store *store, uint32_t database);
void history_end(struct history *history);

/* Another database's at the same moment, which borrows from the first. */
static inline struct history history_beside(const struct history *history, uint32_t database)
{
    return (struct history){history->store, history->txn, database, history->recent};
}

void history_put(const struct store *store, struct writing *writing, uint32_t database,
                 struct slice run);

struct slice history_key(uint8_t key[HISTORY_KEY_BYTES], uint32_t database, uint64_t position);

/* What is retained. Only headers are read, and no checksum. */
struct extent {
    uint64_t oldest;        /* The earliest position that can be read. */
    uint64_t bytes;         /* Of the retained runs. */
    uint64_t end;           /* The offset of the next run. */
    struct run_header head; /* The last run's. With no run, that of an empty database. */
};

struct extent history_extent(const struct history *history);

/* The first run that ends at or after `position`, unchecked; false if there is none. */
bool history_peek(const struct history *history, uint64_t position, struct slice *run);

/* By its key, since its header may be damaged. `writing` is the history's transaction. */
void history_remove_oldest(const struct history *history, struct writing *writing);

/* The intact run that holds `position`. Fails with ERROR_HISTORY_UNAVAILABLE or ERROR_CORRUPT. */
int history_find(const struct history *history, uint64_t position, struct slice *run,
                 struct error *error);

/* Returns 0 to go on, or a code that ends the walk. */
typedef int envelope_visitor(void *context, uint64_t position, struct slice envelope);

/* Visits the positions after `after`, up to and including `through`. Fails as history_find(). */
int history_walk(const struct history *history, uint64_t after, uint64_t through,
                 envelope_visitor *visit, void *context, struct error *error);
