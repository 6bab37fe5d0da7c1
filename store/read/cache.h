/* Small entities as flat images, which steps patch in place. A thread has one cache, with a shelf
 * in it for each reader. Both are empty when zeroed.
 *
 * An image is the entity's facts in no particular order, each as:
 *
 *   | name u8 | value size u16 | size of what follows u16 | value | [attribute] | spans |
 *
 * `name` is the attribute's number on the shelf. If it has none, that is 0 and it is written out.
 * In an entity that would be too large, each *crowded* attribute, with many values or a long one,
 * has one empty record in place of its facts. So a hub's other attributes are still at hand.
 */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "base/value/value.h"
#include "base/vector.h"
#include "store/read/reader.h"

enum { IMAGE_BYTES_MAX = 8 << 10, IMAGE_FACTS_MAX = 64, IMAGE_SIZES_BYTES = 5 };
enum { NAME_HINT_BITS = 6 };

struct image {
    uint8_t *bytes;
    uint16_t size;
    uint16_t count;
    bool has_crowds;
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

/* The first attributes that a shelf meets are numbered from 1, until it is empty again. */
struct names {
    VECTOR(struct slice) by_number;
    struct table by_text;
    struct arena arena;
    uint8_t hints[1 << NAME_HINT_BITS]; /* The last number found, by a hash that costs nothing. */
    bool is_followed[UINT8_MAX + 1];    /* Its values have been looked up as entities. */
};

struct shelf {
    struct table entities;
    struct names names;
    struct cached *last;       /* Queries read several attributes of one entity in a row. */
    const struct cached *root; /* The last that was not reached through another's value. */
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

/* Fetches up to READ_AHEAD_MAX entities from memory all at once, and then those that they lead on
 * to. Moves the ones that are cached to the front, and counts them. For speed alone. */
size_t shelf_prefetch(const struct shelf *shelf, struct slice *entities, size_t count);

/* Fewer entities stay in the processor's cache anyway. */
static inline bool shelf_needs_prefetching(const struct shelf *shelf)
{
    return shelf->entities.count >= 2048;
}

enum { AWAIT_TURNS = 2 };

/* Says that an entity will be looked up AWAIT_TURNS from now. */
void shelf_await(struct shelf *shelf, struct slice entity);

/* The attribute's number; 0 if it has none. */
uint8_t names_search(struct names *names, struct slice attribute);

static inline uint8_t *names_hint(struct names *names, struct slice attribute)
{
    uint64_t end = attribute.size >= 8 ? load_le64(attribute.data + attribute.size - 8)
                                       : attribute.data[attribute.size / 2];
    return &names->hints[(end + attribute.size) * 0x9e3779b97f4a7c15 >> (64 - NAME_HINT_BITS)];
}

static inline uint8_t names_find(struct names *names, struct slice attribute)
{
    uint8_t *hint = names_hint(names, attribute);
    if (!*hint || !slice_equal(names->by_number.items[*hint - 1], attribute))
        *hint = names_search(names, attribute);
    return *hint;
}

static inline const uint8_t *image_next(const uint8_t *record)
{
    return record + IMAGE_SIZES_BYTES + load_le16(record + 3);
}

static inline struct slice image_value(const uint8_t *record)
{
    return slice_of(record + IMAGE_SIZES_BYTES, load_le16(record + 1));
}

/* Whether `value` was borrowed from the entry's image, where it then follows a record's sizes. */
static inline bool cached_has_lent(const struct cached *cached, struct slice value)
{
    if (!cached)
        return false;
    uintptr_t offset = (uintptr_t)value.data - (uintptr_t)cached->image.bytes;
    return offset >= IMAGE_SIZES_BYTES && offset < cached->image.size;
}

/* Learns which attributes are worth prefetching through. Call it when a lookup of `entity` has
 * moved `last` on from `previous`. A query that goes from a task to its author asks for the author
 * by the very bytes that the task's image lent it, and the record there names the attribute. */
static inline void shelf_learn_reference(struct shelf *shelf, const struct cached *previous,
                                         struct slice entity)
{
    if (cached_has_lent(shelf->root, entity) || cached_has_lent(previous, entity))
        shelf->names.is_followed[entity.data[-IMAGE_SIZES_BYTES]] = true;
    else
        shelf->root = shelf->last;
}

/* Leaves the fact's entity as it is. */
static inline void image_read(const struct names *names, const uint8_t *record, struct fact *fact)
{
    struct slice rest = slice_of(record + IMAGE_SIZES_BYTES, load_le16(record + 3));
    fact->value = slice_take(&rest, load_le16(record + 1));
    fact->attribute = *record ? names->by_number.items[*record - 1] : value_take(&rest);
    fact->spans = rest;
}

/* The first record from `record` on that has the attribute, whose number is `name`; else `end`. */
static inline const uint8_t *image_seek(const uint8_t *record, const uint8_t *end, uint8_t name,
                                        struct slice attribute)
{
    for (; record < end; record = image_next(record)) {
        if (*record != name)
            continue;
        struct slice rest = slice_of(record + IMAGE_SIZES_BYTES + load_le16(record + 1), SIZE_MAX);
        if (name || slice_equal(value_take(&rest), attribute))
            break;
    }
    return record;
}

/* Adds to an image with room for IMAGE_BYTES_MAX. False if the attribute is now crowded, or the
 * image too large: it then wants no more facts of the one, or none at all. */
bool image_add(struct image *image, struct names *names, const struct fact *fact);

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
