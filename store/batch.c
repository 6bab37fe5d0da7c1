#include "store/batch.h"

#include "base/bytes.h"
#include "base/invariant.h"

enum { WORD_BYTES = 8, INSERTION_COUNT_MAX = 24, BYTE_VALUES = 256, PREFETCH_DISTANCE = 16 };

/* Zero past the key's end, which is safe to read: see entry_size(). */
static inline uint64_t word_at(const struct batch_entry *entry, size_t depth)
{
    if (depth >= entry->key_size)
        return 0;
    size_t left = entry->key_size - depth;
    uint64_t word = load_be64(entry->bytes + depth);
    return left >= WORD_BYTES ? word : word & ~(UINT64_MAX >> (8 * left));
}

/* In whole words, on one of which the key starts. */
static size_t entry_size(size_t key_size, size_t payload_size)
{
    return (sizeof(struct batch_entry) + key_size + payload_size + WORD_BYTES - 1) &
           ~(size_t)(WORD_BYTES - 1);
}

void batch_add(struct batch *batch, struct slice key, struct slice payload)
{
    struct batch_entry *entry =
        (void *)buffer_extend(&batch->entries, entry_size(key.size, payload.size));
    entry->key_size = (uint32_t)key.size;
    entry->payload_size = (uint32_t)payload.size;
    memcpy(entry->bytes, key.data, key.size);
    if (payload.size)
        memcpy(entry->bytes + key.size, payload.data, payload.size);
    batch->count++;
}

/* Items that agree in all bytes before `depth`, and whose words hold the eight from there. */
struct pile {
    size_t start;
    size_t count;
    size_t depth;
};

struct sorting {
    struct batch_item *items;
    struct batch_item *spare;
    VECTOR(struct pile) piles;
};

static void push_pile(struct sorting *sorting, size_t start, size_t count, size_t depth)
{
    if (count > 1)
        VECTOR_PUSH(&sorting->piles, (struct pile){start, count, depth});
}

/* For a pile whose words are all equal. */
static void go_deeper(struct sorting *sorting, struct pile pile)
{
    struct batch_item *items = sorting->items + pile.start;
    size_t depth = pile.depth + WORD_BYTES;
    if (items[0].entry->key_size <= depth) { /* No key is a prefix of another, so all are equal. */
        for (size_t i = 0; i + 1 < pile.count; i++)
            items[i].entry = NULL;
        return;
    }
    for (size_t i = 0; i < pile.count; i++) {
        if (i + PREFETCH_DISTANCE < pile.count)
            __builtin_prefetch(items[i + PREFETCH_DISTANCE].entry->bytes + depth);
        items[i].word = word_at(items[i].entry, depth);
    }
    push_pile(sorting, pile.start, pile.count, depth);
}

static void sort_by_insertion(struct sorting *sorting, struct pile pile)
{
    struct batch_item *items = sorting->items + pile.start;
    for (size_t i = 1; i < pile.count; i++) {
        struct batch_item item = items[i];
        size_t at = i;
        for (; at && items[at - 1].word > item.word; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
    for (size_t first = 0, end = 1; first < pile.count; first = end++) {
        while (end < pile.count && items[end].word == items[first].word)
            end++;
        if (end - first > 1)
            go_deeper(sorting, (struct pile){pile.start + first, end - first, pile.depth});
    }
}

static void sort_by_byte(struct sorting *sorting, struct pile pile, unsigned shift)
{
    struct batch_item *items = sorting->items + pile.start;
    uint32_t places[BYTE_VALUES] = {0};
    for (size_t i = 0; i < pile.count; i++)
        places[(uint8_t)(items[i].word >> shift)]++;
    for (uint32_t byte = 0, place = 0; byte < BYTE_VALUES; byte++) {
        uint32_t count = places[byte];
        push_pile(sorting, pile.start + place, count, pile.depth);
        places[byte] = place;
        place += count;
    }
    for (size_t i = 0; i < pile.count; i++)
        sorting->spare[places[(uint8_t)(items[i].word >> shift)]++] = items[i];
    memcpy(items, sorting->spare, pile.count * sizeof *items);
}

/* A stable radix sort from the first byte on, which skips the bytes that a whole pile shares. */
static void sort_pile(struct sorting *sorting, struct pile pile)
{
    const struct batch_item *items = sorting->items + pile.start;
    uint64_t differences = 0;
    for (size_t i = 1; i < pile.count; i++)
        differences |= items[i].word ^ items[0].word;
    if (!differences)
        go_deeper(sorting, pile);
    else if (pile.count <= INSERTION_COUNT_MAX)
        sort_by_insertion(sorting, pile);
    else
        sort_by_byte(sorting, pile, (63U - (unsigned)__builtin_clzll(differences)) & ~7U);
}

void batch_sort(struct batch *batch)
{
    size_t count = batch->count;
    bool has_room = VECTOR_RESERVE(&batch->items, count) && VECTOR_RESERVE(&batch->spare, count);
    INVARIANT(has_room);
    struct sorting sorting = {.items = batch->items.items, .spare = batch->spare.items};
    for (size_t i = 0, offset = 0; i < count; i++) {
        const struct batch_entry *entry = (const void *)(batch->entries.data + offset);
        sorting.items[i] = (struct batch_item){word_at(entry, 0), entry};
        offset += entry_size(entry->key_size, entry->payload_size);
    }
    push_pile(&sorting, 0, count, 0);
    while (sorting.piles.count)
        sort_pile(&sorting, sorting.piles.items[--sorting.piles.count]);
    VECTOR_FREE(&sorting.piles);
    batch->items.count = 0;
    for (size_t i = 0; i < count; i++)
        if (sorting.items[i].entry)
            sorting.items[batch->items.count++] = sorting.items[i];
}

void batch_clear(struct batch *batch)
{
    batch->items.count = batch->entries.size = batch->count = 0;
}

void batch_free(struct batch *batch)
{
    VECTOR_FREE(&batch->items);
    VECTOR_FREE(&batch->spare);
    buffer_free(&batch->entries);
    batch->count = 0;
}
