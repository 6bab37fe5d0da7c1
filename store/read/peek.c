#include "store/read/peek.h"

#include "base/memory.h"
#include "store/index/blocks.h"
#include "store/read/reader_state.h"

/* A commit pays in memory for facts that it may not even name, so they are limited. */
enum { VISITED_BYTES_MAX = 16 << 20, BYTES_BESIDE_FACT = 200 };

struct peeker {
    struct reader *reader;
    bool is_usable;
    size_t visited_bytes;
    struct block_cursor cursor;
    bool has_entry;    /* Or else the cursor is past the last. */
    struct key passed; /* The cursor is at the first entry after this entity's; empty if unknown. */
};

struct peeker *peeker_new(struct reader *reader)
{
    struct peeker *peeker = memory_new(sizeof *peeker);
    peeker->reader = reader;
    peeker->is_usable =
        reader_prepare(reader, ORDER_ENTITY) && reader->position >= reader->checkpoint;
    if (peeker->is_usable)
        block_cursor_open(&peeker->cursor, reader->reading->store, reader->reading->indexes,
                          reader->database);
    return peeker;
}

void peeker_destroy(struct peeker **peeker)
{
    if (*peeker && (*peeker)->is_usable)
        block_cursor_close(&(*peeker)->cursor);
    free(*peeker);
    *peeker = NULL;
}

void peeker_await(const struct peeker *peeker, struct slice entity)
{
    mentions_await(&peeker->reader->mentions, entity);
}

/* Entities that come in rising order mostly fall into one gap, or follow each other. */
static bool is_already_at(const struct peeker *peeker, struct slice prefix)
{
    return peeker->passed.size && slice_compare(key_slice(&peeker->passed), prefix) < 0 &&
           (!peeker->has_entry || slice_compare(prefix, key_slice(&peeker->cursor.key)) <= 0);
}

static bool is_within(const struct peeker *peeker, struct slice prefix)
{
    const struct key *key = &peeker->cursor.key;
    return peeker->has_entry && key->size > prefix.size &&
           slice_equal(slice_of(key->bytes, prefix.size), prefix);
}

bool peeker_scan(struct peeker *peeker, struct slice entity, fact_visitor *visit, void *context)
{
    struct block_cursor *cursor = &peeker->cursor;
    if (!peeker->is_usable || shelf_find(&peeker->reader->shelf, entity) ||
        mentions_may_have(&peeker->reader->mentions, entity))
        return false;
    struct key prefix;
    key_begin(&prefix, ORDER_ENTITY);
    key_add_value(&prefix, entity);
    if (!is_already_at(peeker, key_slice(&prefix)))
        peeker->has_entry = block_cursor_seek(cursor, key_slice(&prefix));
    peeker->passed.size = 0;
    for (size_t count = 0, bytes = 0; is_within(peeker, key_slice(&prefix));
         peeker->has_entry = block_cursor_next(cursor)) {
        struct fact fact = entry_fact(key_slice(&cursor->key), cursor->payload);
        bytes += fact_bytes(fact);
        peeker->visited_bytes += fact_bytes(fact) + BYTES_BESIDE_FACT;
        if (++count > IMAGE_FACTS_MAX || bytes > IMAGE_BYTES_MAX ||
            peeker->visited_bytes > VISITED_BYTES_MAX || !visit(context, &fact))
            return false;
    }
    key_add_with_slack(&peeker->passed, key_slice(&prefix));
    return !cursor->is_damaged;
}
