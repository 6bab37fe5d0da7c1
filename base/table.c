#include "base/table.h"

#include "base/memory.h"

enum { FIRST_CAPACITY = 4, SHRUNK_CAPACITY_MIN = 16, KEPT_CAPACITY_MAX = 256 };

/* The slot that holds `key`, or the empty one that ends its run. */
static size_t probe(const struct table *table, struct slice key, uint64_t hash)
{
    size_t mask = table->capacity - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
        const struct table_slot *slot = &table->slots[at];
        if (!slot->item || (slot->hash == hash && slice_equal(*(struct slice *)slot->item, key)))
            return at;
    }
}

void *table_find_hashed(const struct table *table, struct slice key, uint64_t hash)
{
    return table->count ? table->slots[probe(table, key, hash)].item : NULL;
}

static void place(struct table *table, struct table_slot slot)
{
    size_t mask = table->capacity - 1;
    size_t at = slot.hash & mask;
    while (table->slots[at].item)
        at = (at + 1) & mask;
    table->slots[at] = slot;
}

static bool resize(struct table *table, size_t capacity)
{
    struct table resized = {memory_new_written(capacity * sizeof *resized.slots), table->count,
                            capacity};
    if (!resized.slots)
        return false;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->slots[i].item)
            place(&resized, table->slots[i]);
    free(table->slots);
    *table = resized;
    return true;
}

bool table_insert_hashed(struct table *table, void *item, uint64_t hash)
{
    if ((table->count + 1) * 4 > table->capacity * 3 &&
        !resize(table, table->capacity ? table->capacity * 2 : FIRST_CAPACITY))
        return false;
    place(table, (struct table_slot){hash, item});
    table->count++;
    return true;
}

void *table_remove(struct table *table, struct slice key)
{
    if (!table->count)
        return NULL;
    size_t mask = table->capacity - 1;
    size_t hole = probe(table, key, hash_for_table(key));
    void *item = table->slots[hole].item;
    if (!item)
        return NULL;
    /* Later members of the run move back over the hole, so no tombstones pile up. */
    for (size_t at = (hole + 1) & mask; table->slots[at].item; at = (at + 1) & mask) {
        if (((at - table->slots[at].hash) & mask) >= ((at - hole) & mask)) {
            table->slots[hole] = table->slots[at];
            hole = at;
        }
    }
    table->slots[hole].item = NULL;
    table->count--;
    return item;
}

void table_shrink(struct table *table)
{
    if (table->capacity > SHRUNK_CAPACITY_MIN && table->count < table->capacity / 8)
        (void)resize(table, table->capacity / 2);
}

void *table_next(const struct table *table, size_t *cursor)
{
    /* An odd stride visits every slot once, but not in hash order: copying items in that order to
     * a growing table would pile them into one run. */
    const size_t stride = 0x9e3779b1;
    while (*cursor < table->capacity) {
        void *item = table->slots[((*cursor)++ * stride) & (table->capacity - 1)].item;
        if (item)
            return item;
    }
    return NULL;
}

void table_clear(struct table *table)
{
    if (table->capacity > KEPT_CAPACITY_MAX)
        table_free(table);
    else if (table->count)
        memset(table->slots, 0, table->capacity * sizeof *table->slots);
    table->count = 0;
}

void table_free(struct table *table)
{
    free(table->slots);
    *table = (struct table){0};
}
