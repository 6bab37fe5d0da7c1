/* Small entities as flat images, which steps patch in place. A thread has one cache, with a shelf
 * in it for each reader. Both are empty when zeroed.
 *
 * An image is the entity's facts in no particular order, each as:
 *
 *   | attribute size u16 | value size u16 | spans size u16 | attribute | value | spans |
 */
#pragma once

#include "base/table.h"
#include "store/reader.h"

enum { IMAGE_BYTES_MAX = 8 << 10, IMAGE_FACTS_MAX = 64, IMAGE_SIZES_BYTES = 6 };

struct image {
    uint8_t *bytes;
    uint16_t size;
    uint16_t count;
    bool is_too_large; /* Then the entity is read from the indexes, and has no bytes. */
};

struct cached {
    struct slice entity;
    struct image image;
    /* For the reader: the move that last loaded or changed it, and its image before that move. */
    uint64_t move;
    const struct image *before;
    uint64_t changed_at; /* It has not changed since this position. */
    bool was_used;
    uint16_t capacity;
    struct shelf *shelf;
    struct cached *older;
    struct cached *newer;
};

struct shelf {
    struct table entities;
    struct cached *last; /* Queries read several attributes of one entity in a row. */
    /* No entity that is missing here has changed since this position. The reader raises it for
     * such a change, and the cache for what it evicts. */
    uint64_t others_changed_at;
    uint64_t checkpoint;   /* The reader's, as last seen. */
    uint64_t awaited_hash; /* See shelf_await(). */
};

struct cache {
    struct cached *oldest;
    struct cached *newest;
    size_t bytes;
};

static inline struct cached *shelf_find(struct shelf *shelf, struct slice entity)
{
    if (shelf->last && slice_equal(shelf->last->entity, entity))
        return shelf->last;
    struct cached *cached = table_find(&shelf->entities, entity);
    if (cached) {
        cached->was_used = true;
        shelf->last = cached;
    }
    return cached;
}

/* A lookup misses the processor's cache twice: at its slot, and at what that points to. These fetch
 * each ahead of time; the first returns the hash for the second. */
uint64_t shelf_prefetch_slot(const struct shelf *shelf, struct slice entity);
void shelf_prefetch_entry(const struct shelf *shelf, uint64_t hash);

/* Fewer entities stay in the processor's cache anyway. */
static inline bool shelf_needs_prefetching(const struct shelf *shelf)
{
    return shelf->entities.count >= 2048;
}

enum { AWAIT_TURNS = 2 };

/* Says that an entity will be looked up AWAIT_TURNS from now. */
void shelf_await(struct shelf *shelf, struct slice entity);

/* Cuts the next fact off an image's bytes, and leaves its entity as it is. */
static inline void image_take(const uint8_t **next, struct fact *fact)
{
    const uint8_t *sizes = *next;
    fact->attribute = slice_of(sizes + IMAGE_SIZES_BYTES, load_le16(sizes));
    fact->value = slice_of(fact->attribute.data + fact->attribute.size, load_le16(sizes + 2));
    fact->spans = slice_of(fact->value.data + fact->value.size, load_le16(sizes + 4));
    *next = fact->spans.data + fact->spans.size;
}

/* A fact_visitor that adds to an image with room for IMAGE_BYTES_MAX, until it is too large. */
bool image_add(void *image, const struct fact *fact);

struct cached *cache_add(struct cache *cache, struct shelf *shelf, struct slice entity,
                         const struct image *image);

/* Returns the entry, which may have moved. Like the two below, never during a scan. */
struct cached *cache_patch(struct cache *cache, struct cached *cached, const struct change *change);

/* While a checkpoint is on its way, entities that it lacks may swell the cache to this many times
 * its limit: evicting one would take an overlay of them all, which is larger and slower. */
enum { CACHE_SWELLING_MAX = 4 };

/* Evicts what was least lately used, until there is some room under `limit`. */
void cache_trim(struct cache *cache, size_t limit);

void cache_clear_shelf(struct cache *cache, struct shelf *shelf);
