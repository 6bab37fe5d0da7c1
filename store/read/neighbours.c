/* Filling a cold cache. Finding an entity in the indexes costs several times as much as reading the
 * next one, so when a whole database fits the cache, each miss brings in those that follow it. */
#include "store/index/blocks.h"
#include "store/read/reader_state.h"

enum {
    NEIGHBOURS_MAX = 32,
    NEIGHBOUR_FACTS_MAX = 512,
    ENTITIES_BEFORE_NEIGHBOURS = 256, /* A reader that has wanted fewer may want few more. */
    ENTITY_BYTES_MAX = 128,
};

static bool wants_neighbours(const struct reader *reader)
{
    size_t half = reader->context->store->settings->cache_bytes / 2;
    return reader->shard.entities.count >= ENTITIES_BEFORE_NEIGHBOURS &&
           reader->fact_bytes < half && reader->context->cache.bytes < half &&
           reader->position >= reader->checkpoint;
}

struct neighbour {
    struct slice entity;
    struct image image;
    uint8_t name[ENTITY_BYTES_MAX];
    uint8_t bytes[IMAGE_BYTES_MAX];
};

static bool begin(struct reader *reader, struct neighbour *neighbour, struct slice entity)
{
    if (entity.size > ENTITY_BYTES_MAX || table_find(&reader->shard.entities, entity) ||
        (!reader_snapshot_serves_uncached(reader) &&
         change_index_may_have(&reader->change_index, entity)))
        return false;
    neighbour->entity = slice_copy_to(neighbour->name, entity);
    neighbour->image = (struct image){.bytes = neighbour->bytes};
    return true;
}

/* An entity is whole once the next has begun, so the last of all is left to be found by itself. */
static void load_from(struct reader *reader, struct block_cursor *cursor, struct slice start)
{
    struct neighbour neighbour;
    size_t loaded = 0, facts = 0;
    for (bool found = block_cursor_seek(cursor, start);
         found && cursor->key.bytes[0] == start.data[0] && facts < NEIGHBOUR_FACTS_MAX;
         found = block_cursor_next(cursor), facts++) {
        struct fact fact = entry_fact(key_slice(&cursor->key), cursor->payload);
        bool is_next = facts && !slice_equal(fact.entity, neighbour.entity);
        if (is_next) {
            cache_add(&reader->context->cache, &reader->shard, neighbour.entity, &neighbour.image)
                ->move = reader->moves;
            loaded++;
        }
        if (loaded == NEIGHBOURS_MAX ||
            ((is_next || !facts) && !begin(reader, &neighbour, fact.entity)) ||
            !image_add(&neighbour.image, &reader->shard.names, &fact))
            return;
    }
}

void reader_load_neighbours(struct reader *reader, struct slice entity)
{
    if (!wants_neighbours(reader))
        return;
    struct key start;
    key_begin(&start, ORDER_ENTITY);
    key_add_value(&start, entity);
    key_make_end(&start);
    struct block_cursor cursor;
    block_cursor_open(&cursor, reader->context->store, reader->context->indexes, reader->database);
    load_from(reader, &cursor, key_slice(&start));
    block_cursor_close(&cursor);
}
