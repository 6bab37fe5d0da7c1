/* The net difference, in one order, between the indexes' snapshot and a reader's position. Either
 * side may move forward. Empty when zeroed. One thread at a time.
 *
 * An edit is only appended to its partition, and is folded into that partition's tree when someone
 * looks there. Most never are: a checkpoint covers them first. */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "store/index/entry.h"
#include "store/read/sketch.h"

struct overlay_entry {
    struct slice key;
    struct slice base;    /* The snapshot's payload. */
    struct slice current; /* The reader's. */
    struct overlay_entry *children[2];
    uint32_t priority;
    bool moves_base;
};

/* Of the facts that an attribute gains while it is only counted. */
struct arrivals {
    uint64_t facts;
    struct sketch values;
    struct sketch entities;
};

struct partition {
    struct slice name;
    int64_t surplus; /* Entries that the reader has, less those of the snapshot. */
    /* In a selective overlay: an attribute has its entries, and not only their count; an entity has
     * those through this position. */
    bool is_listed;
    uint64_t listed_through;
    struct arrivals *arrivals;  /* NULL until there have been many. */
    struct partition *follower; /* Wanted next the last time, as rows repeat their layout. */
    struct overlay_entry *root;
    struct overlay_entry *first_pending;
    struct overlay_entry *last_pending;
    size_t pending_count;
};

struct overlay {
    uint64_t base; /* The positions of the two sides; the owner keeps them. */
    uint64_t position;
    bool is_selective; /* The owner lists a partition only once someone looks there. */
    unsigned listings;
    unsigned sightings;
    struct table partitions;
    struct partition *last;
    struct arena arena;
    size_t kept_bytes; /* As of the last compaction. */
    uint32_t random;
};

struct partition *overlay_partition(struct overlay *overlay, struct slice name); /* Made if new. */

/* Applies an edit to the reader's side or, if `moves_base`, to the snapshot's. */
void overlay_add(struct overlay *overlay, const struct edit *edit, bool moves_base);

/* A partition's tree, valid until the overlay next changes; NULL if it is empty. */
const struct overlay_entry *overlay_tree(struct overlay *overlay, struct slice partition);

/* The entry nearest to `key` above it, or below it if `descending`; or equal, if `inclusive`. */
const struct overlay_entry *overlay_seek(const struct overlay_entry *tree, struct slice key,
                                         bool descending, bool inclusive);

/* Folds everything, and frees what has cancelled out. */
void overlay_compact(struct overlay *overlay);
bool overlay_needs_compacting(const struct overlay *overlay);

void overlay_clear(struct overlay *overlay); /* Keeps a little memory for what comes next. */
void overlay_free(struct overlay *overlay);
