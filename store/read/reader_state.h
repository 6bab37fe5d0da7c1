/* What reader.c, which moves a reader, shares with reader_overlay.c and scan.c, which read it.
 *
 * A reader's state is its snapshot of the indexes under an overlay, and under the undoing of the
 * last step when it looks back. A move patches the cache and nothing else: an overlay catches up
 * with the journal only when a scan needs it. */
#pragma once

#include "base/vector.h"
#include "store/log/history.h"
#include "store/read/cache.h"
#include "store/read/mentions.h"
#include "store/read/overlay.h"

enum { RECENT_COUNTS = 256, RECENT_BOUNDARIES = 256 };

/* How many facts an attribute has in the indexes. Planning asks for the same few again and again.
 */
struct recent_count {
    uint64_t attribute_hash;
    uint32_t database;
    uint64_t checkpoint;
    uint64_t count;
};

/* An attribute's next boundary. Every update asks for those of all that its query reads. */
struct recent_boundary {
    uint64_t attribute_hash;
    uint64_t intervals_version;
    int64_t after; /* It is right from this instant until the boundary itself. */
    int64_t boundary;
};

struct read_context {
    struct store *store;
    MDB_txn *indexes;
    MDB_txn *journal;
    struct wal_snapshot wal;
    uint64_t hold;  /* Numbers the present pair of snapshots; 0 while there is none. */
    uint64_t holds; /* So far. */
    uint64_t rests; /* So far, from 1. */
    uint64_t checkpoint_count;
    struct cache cache;
    struct recent_count counts[RECENT_COUNTS];
    struct recent_boundary boundaries[RECENT_BOUNDARIES];
    uint64_t intervals_versions; /* Given out so far. */
    struct edit_sink sink;
    VECTOR(struct reader *) readers;
};

/* The latest envelopes, and those offered for the next steps. */
struct tail {
    uint64_t first;
    VECTOR(struct slice) envelopes;
    struct arena arena;
};

enum { SIGHTINGS_MAX = 2 }; /* Values of long attributes looked up before those are listed. */

struct reader {
    struct read_context *reading;
    struct shelf shelf;
    uint64_t moves;           /* So far. */
    uint64_t looking_back_in; /* It looks back while this equals the reading's `rests`. */
    uint64_t stepped_in;      /* Likewise, the last move was a step. */

    uint32_t database;
    size_t index; /* Among the reading's readers. */
    bool has_position;
    bool has_intervals;
    /* Stands for its bounded facts, which are as they were at that position. */
    uint64_t intervals_version;
    uint64_t intervals_changed_at;
    uint64_t position;
    int64_t time;
    int64_t previous_time;
    struct error *failure; /* Why it has no position, if it ever failed. */

    /* As of the reading's snapshots, if `hold` is the reading's. */
    uint64_t hold;
    bool exists;
    uint64_t checkpoint;
    uint64_t oldest;
    uint64_t head;
    uint64_t fact_bytes; /* At the head. */

    struct tail tail;
    uint64_t upcoming_through;
    struct slice upcoming[READ_AHEAD_MAX];
    size_t upcoming_count; /* Of the last step. */
    bool is_tick;
    VECTOR(struct change) changes; /* Of the last step. */
    struct arena befores;          /* Images of entities before it. */

    struct mentions mentions; /* Since the checkpoint; the entity overlay is listed from them. */
    struct overlay overlays[JOURNALED_ORDERS];
    struct overlay undoings[JOURNALED_ORDERS]; /* Each stands for the move in its `position`. */
    struct overlay sightings[SIGHTINGS_MAX];

    size_t past_bytes_max; /* 0 for no bound but `query-bytes`. */
    bool is_restricted;
    struct table attributes; /* Of `struct slice`, in `names`. */
    struct arena names;
};

static inline bool reader_looks_back(const struct reader *reader)
{
    return reader->looking_back_in == reader->reading->rests;
}

static inline bool reader_keeps(const struct reader *reader, struct slice attribute)
{
    return !reader->is_restricted || table_find(&reader->attributes, attribute);
}

static inline struct history reader_history(const struct reader *reader)
{
    const struct read_context *reading = reader->reading;
    return (struct history){reading->store, reading->journal, reader->database, reading->wal};
}

/* reader.c */

void reader_look_at_snapshots(struct reader *reader); /* Takes them if there are none. */
int reader_check_retained(const struct reader *reader, uint64_t position, struct error *error);
int reader_lose_position(struct reader *reader, const struct error *error);

/* Visits envelopes from the tail where it has them, and otherwise from the journal. */
int reader_walk_range(struct reader *reader, uint64_t after, uint64_t through,
                      envelope_visitor *visit, void *context, struct error *error);

/* scan.c */

/* True if the checkpoint has a good part of the attribute, and the rest would be slow to index. */
bool reader_snapshot_is_fair_sample(struct reader *reader, struct slice attribute);

/* Scans an attribute upward from `low`, as of the checkpoint if that is a fair sample. */
bool reader_sample_attribute(struct reader *reader, struct slice attribute, struct slice low,
                             fact_visitor *visit, void *context);

/* neighbours.c */

/* For speed alone, right after an entity has been read from the snapshot and its overlay. */
void reader_load_neighbours(struct reader *reader, struct slice entity);

/* reader_overlay.c */

int reader_catch_up(struct reader *reader, enum order order, size_t bytes_max, struct error *error);
bool reader_overlay_is_worth_keeping(const struct reader *reader, const struct overlay *overlay);

/* Takes the snapshots and brings an overlay up to date. False if that loses the position. */
bool reader_prepare(struct reader *reader, enum order order);

/* After that, and also within a scan: the overlay that has a partition's tree, or at least the part
 * for an attribute's `value` if that is not empty. NULL if it fails likewise. */
struct overlay *reader_list(struct reader *reader, enum order order, struct slice partition,
                            struct slice value);

/* After that too: true if the attribute has many new facts, and they are yet to be listed. */
bool reader_listing_is_long(struct reader *reader, struct slice attribute);

/* Likewise, true if it is yet to be listed from many positions, however few its new facts. */
bool reader_listing_reads_far(struct reader *reader, struct slice attribute);

/* Takes the snapshots. True if they are exact, with no overlay, for every entity that is not in the
 * cache: the usual case for the journal's core, which reads each entity before it changes it. */
bool reader_snapshot_serves_uncached(struct reader *reader);

/* What leads from the reader's position back to the one before; NULL unless it looks back. */
struct overlay *reader_undoing(struct reader *reader, enum order order);
