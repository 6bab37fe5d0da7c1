/* The bulk reader of writer.h: one cursor on the indexes, kept from each entity to the next. */
#include "base/memory.h"
#include "store/index/blocks.h"
#include "store/read/reader_state.h"
#include "store/read/writer.h"

/* The commit keeps every fact that it is given, even one that it does not touch, so they are
 * limited. */
enum { VISITED_BYTES_MAX = 16 << 20, BYTES_BESIDE_FACT = 200 };

struct bulk_reader {
    struct reader *reader;
    bool is_usable;
    size_t visited_bytes;
    struct block_cursor cursor;
    bool has_entry;    /* Or else the cursor is past the last. */
    struct key passed; /* The cursor is at the first entry after this entity's; empty if unknown. */
};

struct bulk_reader *bulk_reader_new(struct reader *reader)
{
    struct bulk_reader *bulk = memory_new(sizeof *bulk);
    bulk->reader = reader;
    bulk->is_usable =
        reader_prepare(reader, ORDER_ENTITY) && reader->position >= reader->checkpoint;
    if (bulk->is_usable)
        block_cursor_open(&bulk->cursor, reader->context->store, reader->context->indexes,
                          reader->database);
    return bulk;
}

void bulk_reader_destroy(struct bulk_reader **bulk)
{
    if (*bulk && (*bulk)->is_usable)
        block_cursor_close(&(*bulk)->cursor);
    free(*bulk);
    *bulk = NULL;
}

void bulk_reader_prefetch(const struct bulk_reader *bulk, struct slice entity)
{
    change_index_prefetch(&bulk->reader->change_index, entity);
}

/* Entities that come in rising order mostly fall into one gap, or follow each other. */
static bool is_already_at(const struct bulk_reader *bulk, struct slice prefix)
{
    return bulk->passed.size && slice_compare(key_slice(&bulk->passed), prefix) < 0 &&
           (!bulk->has_entry || slice_compare(prefix, key_slice(&bulk->cursor.key)) <= 0);
}

static bool is_within(const struct bulk_reader *bulk, struct slice prefix)
{
    const struct key *key = &bulk->cursor.key;
    return bulk->has_entry && key->size > prefix.size &&
           slice_equal(slice_of(key->bytes, prefix.size), prefix);
}

bool bulk_reader_scan(struct bulk_reader *bulk, struct slice entity, fact_visitor *visit,
                      void *context)
{
    struct block_cursor *cursor = &bulk->cursor;
    if (!bulk->is_usable || shard_find(&bulk->reader->shard, entity) ||
        change_index_may_have(&bulk->reader->change_index, entity))
        return false;
    struct key prefix;
    key_begin(&prefix, ORDER_ENTITY);
    key_add_value(&prefix, entity);
    if (!is_already_at(bulk, key_slice(&prefix)))
        bulk->has_entry = block_cursor_seek(cursor, key_slice(&prefix));
    bulk->passed.size = 0;
    for (size_t count = 0, bytes = 0; is_within(bulk, key_slice(&prefix));
         bulk->has_entry = block_cursor_next(cursor)) {
        struct fact fact = entry_fact(key_slice(&cursor->key), cursor->payload);
        bytes += fact_bytes(fact);
        bulk->visited_bytes += fact_bytes(fact) + BYTES_BESIDE_FACT;
        if (++count > IMAGE_FACTS_MAX || bytes > IMAGE_BYTES_MAX ||
            bulk->visited_bytes > VISITED_BYTES_MAX || !visit(context, &fact))
            return false;
    }
    key_add_with_slack(&bulk->passed, key_slice(&prefix));
    return !cursor->is_damaged;
}
