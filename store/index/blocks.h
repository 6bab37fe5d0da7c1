/* The indexes on disk: each database's entries (entry.h) in key order, packed into blocks of about
 * a kilobyte, since LMDB spends more on a put or a step than we do on dozens of entries.
 *
 *   key:    | database, be32 | the key of the block's last entry |
 *   value:  | shared | rest | 16 × payload size + zeros | rest of the key | payload | the next …
 *
 * An entry's key is `shared` bytes of the one before it in the block, `rest` bytes that are
 * written, and up to 8 `zeros`. A payload of size 0 stands for one zero byte. The sizes are LEB128.
 */
#pragma once

#include "store/index/batch.h"
#include "store/index/entry.h"
#include "store/log/disk.h"

/* Lives in one transaction of the indexes. `key` and `payload` are those of the current entry. */
struct block_cursor {
    struct key key;
    struct slice payload;
    bool is_damaged; /* It has met a damaged block, and so a move has given false. */

    MDB_cursor *blocks;
    uint32_t database;
    struct slice block;
    const uint8_t *entry; /* Where in the block the current one starts. */
    const uint8_t *next;
};

void block_cursor_open(struct block_cursor *cursor, const struct store *store, MDB_txn *txn,
                       uint32_t database);
void block_cursor_close(struct block_cursor *cursor);

/* Each is false if there is no such entry. */
bool block_cursor_seek(struct block_cursor *cursor, struct slice key); /* The first not below. */
bool block_cursor_seek_before(struct block_cursor *cursor, struct slice key);
bool block_cursor_next(struct block_cursor *cursor);
bool block_cursor_previous(struct block_cursor *cursor);

/* How many facts an attribute has. False if that block is damaged. */
bool blocks_count(const struct store *store, MDB_txn *txn, uint32_t database,
                  struct slice attribute, uint64_t *count);

struct block_key {
    size_t size;
    uint8_t bytes[sizeof(uint32_t) + KEY_BYTES_MAX];
};

/* Puts entries into a database's blocks. Set the first three members, and zero the rest. A damaged
 * block fails the transaction. */
struct block_merge {
    const struct store *store;
    struct writing *writing;
    uint32_t database;

    MDB_cursor *blocks; /* NULL until the first put. */
    bool has_block;
    bool is_last;             /* The old block is the database's last, and takes all later keys. */
    struct block_key old_key; /* Empty once that block has been overwritten or deleted. */
    struct buffer copy;       /* Of it, as writes move LMDB's pages. */
    struct block_cursor old;
    bool has_old; /* That cursor is at an entry that is yet to be written. */

    struct buffer out;
    struct key last; /* The last key in `out`. */
    size_t flushes;  /* Since the old block was taken. */
    struct deferred_block {
        struct block_key key;
        struct buffer bytes;
    } deferred[2];
};

/* Keys must rise, until a finish. An empty payload deletes the key. */
void merge_put(struct block_merge *merge, const struct key *key, struct slice payload);

/* Writes what is left and frees its memory. It may then be used again. */
void merge_finish(struct block_merge *merge);

/* The same for all of a sorted batch. */
void blocks_merge(const struct store *store, struct writing *writing, uint32_t database,
                  const struct batch *batch);

/* Deletes at most `count` of a database's blocks; true if there may be more. */
bool blocks_purge(const struct store *store, struct writing *writing, uint32_t database,
                  size_t count);
