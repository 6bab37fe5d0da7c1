#include "store/cache.h"

#include "base/invariant.h"
#include "base/memory.h"
#include "base/prefetch.h"

enum {
    SPARE_BYTES = 24,
    NEW_ENTITY_BYTES = 224, /* An entity with no facts is most likely about to get some. */
    OVERHEAD_BYTES = 48,    /* In malloc and in the shelf's table. */
    ROOM_FRACTION = 32,

    PREFETCHED_BYTES = 384,
};

static size_t record_size(const struct fact *fact)
{
    return IMAGE_SIZES_BYTES + fact->attribute.size + fact->value.size + fact->spans.size;
}

static bool has_room_for(const struct image *image, const struct fact *fact)
{
    return image->count < IMAGE_FACTS_MAX && image->size + record_size(fact) <= IMAGE_BYTES_MAX;
}

bool image_add(void *image, const struct fact *fact)
{
    struct image *to = image;
    if (!has_room_for(to, fact)) {
        *to = (struct image){.bytes = to->bytes, .is_too_large = true};
        return false;
    }
    uint8_t *next = to->bytes + to->size;
    store_le16(next, (uint16_t)fact->attribute.size);
    store_le16(next + 2, (uint16_t)fact->value.size);
    store_le16(next + 4, (uint16_t)fact->spans.size);
    next = mempcpy(next + IMAGE_SIZES_BYTES, fact->attribute.data, fact->attribute.size);
    next = mempcpy(next, fact->value.data, fact->value.size);
    memcpy(next, fact->spans.data, fact->spans.size);
    to->size += record_size(fact);
    to->count++;
    return true;
}

uint64_t shelf_prefetch_slot(const struct shelf *shelf, struct slice entity)
{
    uint64_t hash = hash_for_table(entity);
    __builtin_prefetch(&shelf->entities.slots[hash & (shelf->entities.capacity - 1)]);
    return hash;
}

void shelf_prefetch_entry(const struct shelf *shelf, uint64_t hash)
{
    const struct table *table = &shelf->entities;
    size_t mask = table->capacity - 1, at = hash & mask;
    while (table->slots[at].item && table->slots[at].hash != hash)
        at = (at + 1) & mask;
    prefetch(table->slots[at].item, PREFETCHED_BYTES);
}

void shelf_await(struct shelf *shelf, struct slice entity)
{
    if (!shelf_needs_prefetching(shelf))
        return;
    shelf_prefetch_entry(shelf, shelf->awaited_hash);
    shelf->awaited_hash = shelf_prefetch_slot(shelf, entity);
}

static size_t footprint(const struct cached *cached)
{
    return sizeof *cached + cached->entity.size + cached->capacity + OVERHEAD_BYTES;
}

static void link_as_newest(struct cache *cache, struct cached *cached)
{
    cached->older = cache->newest;
    cached->newer = NULL;
    *(cache->newest ? &cache->newest->newer : &cache->oldest) = cached;
    cache->newest = cached;
    cache->bytes += footprint(cached);
}

static void unlink_entry(struct cache *cache, const struct cached *cached)
{
    *(cached->older ? &cached->older->newer : &cache->oldest) = cached->newer;
    *(cached->newer ? &cached->newer->older : &cache->newest) = cached->older;
    cache->bytes -= footprint(cached);
}

static struct cached *add(struct cache *cache, struct shelf *shelf, struct slice entity,
                          const struct image *image, size_t capacity)
{
    struct cached *cached = memory_resize(NULL, sizeof *cached + entity.size + capacity);
    *cached = (struct cached){.entity = slice_of(cached + 1, entity.size),
                              .image = *image,
                              .capacity = (uint16_t)capacity,
                              .changed_at = shelf->others_changed_at,
                              .shelf = shelf};
    cached->image.bytes = mempcpy(cached + 1, entity.data, entity.size);
    memcpy(cached->image.bytes, image->bytes, image->size);
    table_insert(&shelf->entities, cached);
    link_as_newest(cache, cached);
    return shelf->last = cached;
}

struct cached *cache_add(struct cache *cache, struct shelf *shelf, struct slice entity,
                         const struct image *image)
{
    size_t capacity = image->size ? image->size + SPARE_BYTES : NEW_ENTITY_BYTES;
    return add(cache, shelf, entity, image, image->is_too_large ? 0 : capacity);
}

static void detach(struct cache *cache, struct cached *cached)
{
    table_remove(&cached->shelf->entities, cached->entity);
    unlink_entry(cache, cached);
    cached->shelf->last = NULL;
}

static struct cached *enlarge(struct cache *cache, struct cached *cached, size_t needed)
{
    detach(cache, cached);
    struct cached *larger =
        add(cache, cached->shelf, cached->entity, &cached->image, needed + needed / 2);
    larger->move = cached->move;
    larger->before = cached->before;
    larger->changed_at = cached->changed_at;
    larger->was_used = cached->was_used;
    free(cached);
    return larger;
}

static void image_remove(struct image *image, const struct change *change)
{
    const uint8_t *end = image->bytes + image->size;
    for (const uint8_t *next = image->bytes; next < end;) {
        uint8_t *start = image->bytes + (next - image->bytes);
        struct fact fact;
        image_take(&next, &fact);
        if (slice_equal(fact.attribute, change->attribute) &&
            slice_equal(fact.value, change->value)) {
            memmove(start, next, (size_t)(end - next));
            image->size -= next - start;
            image->count--;
            return;
        }
    }
}

struct cached *cache_patch(struct cache *cache, struct cached *cached, const struct change *change)
{
    if (change->before.size)
        image_remove(&cached->image, change);
    if (!change->after.size || cached->image.is_too_large)
        return cached;
    struct fact fact = {change->entity, change->attribute, change->value, change->after};
    size_t needed = cached->image.size + record_size(&fact);
    if (needed > cached->capacity && has_room_for(&cached->image, &fact))
        cached = enlarge(cache, cached, needed);
    image_add(&cached->image, &fact);
    return cached;
}

static bool spares_an_overlay(const struct cached *cached)
{
    const struct shelf *shelf = cached->shelf;
    return cached->changed_at > shelf->checkpoint && shelf->others_changed_at <= shelf->checkpoint;
}

void cache_trim(struct cache *cache, size_t limit)
{
    while (cache->bytes > limit - limit / ROOM_FRACTION) {
        struct cached *cached = cache->oldest;
        INVARIANT(cached && !cached->older);
        if (spares_an_overlay(cached) && cache->bytes < (CACHE_SWELLING_MAX - 1) * limit)
            return;
        if (cached->was_used) {
            cached->was_used = false;
            unlink_entry(cache, cached);
            link_as_newest(cache, cached);
        } else {
            if (cached->changed_at > cached->shelf->others_changed_at)
                cached->shelf->others_changed_at = cached->changed_at;
            detach(cache, cached);
            free(cached);
        }
    }
}

void cache_clear_shelf(struct cache *cache, struct shelf *shelf)
{
    TABLE_EACH (struct cached, cached, &shelf->entities) {
        unlink_entry(cache, cached);
        free(cached);
    }
    table_free(&shelf->entities);
    shelf->last = NULL;
}
