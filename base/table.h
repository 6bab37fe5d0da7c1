/* An open-addressing hash table of borrowed items, empty when zeroed. One thread at a time.
 *
 * An item is any struct whose first member is its key, a `struct slice` that stays unchanged
 * while the item is in the table. */
#pragma once

#include "base/hash.h"
#include "base/prefetch.h"

struct table {
    struct table_slot {
        uint64_t hash;
        void *item;
    } * slots;
    size_t count;
    size_t capacity; /* Zero or a power of two. */
};

/* For callers that hash once, with hash_for_table(), to look up and then insert. */
void *table_find_hashed(const struct table *table, struct slice key, uint64_t hash);
bool table_insert_hashed(struct table *table, void *item, uint64_t hash);

static inline void *table_find(const struct table *table, struct slice key)
{
    return table->count ? table_find_hashed(table, key, hash_for_table(key)) : NULL;
}

/* A lookup in a large table waits for memory twice: for its slot, and for the item. These let a
 * caller overlap many such waits. The table must have had an item. The guess compares no keys. */
PREFETCHER void table_prefetch(const struct table *table, uint64_t hash)
{
    __builtin_prefetch(&table->slots[hash & (table->capacity - 1)]);
}

static inline const void *table_guess(const struct table *table, uint64_t hash)
{
    size_t mask = table->capacity - 1, at = hash & mask;
    while (table->slots[at].item && table->slots[at].hash != hash)
        at = (at + 1) & mask;
    return table->slots[at].item;
}

/* The key must be absent. False when out of memory. */
static inline bool table_insert(struct table *table, void *item)
{
    return table_insert_hashed(table, item, hash_for_table(*(struct slice *)item));
}

/* Returns the item that had this key, or NULL. */
void *table_remove(struct table *table, struct slice key);

/* Call after each removal where memory must follow the count: halves a table that is nearly empty.
 */
void table_shrink(struct table *table);

/* The next item at or after *cursor, which starts at 0; NULL at the end. The order is arbitrary,
 * and the table must not change meanwhile. */
void *table_next(const struct table *table, size_t *cursor);

#define TABLE_EACH(type, item, table)                                             \
    for (size_t item##_cursor = 0, item##_once = 1; item##_once; item##_once = 0) \
        for (type * item; ((item) = table_next(table, &item##_cursor));)

/* Neither frees the items. Clearing keeps a small table's slots. */
void table_clear(struct table *table);
void table_free(struct table *table);
