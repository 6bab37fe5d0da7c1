/* A stable radix sort of keys, of which none may be another with only zeros after it. One thread at
 * a time. */
#pragma once

#include "base/bytes.h"
#include "base/slice.h"
#include "base/vector.h"

enum { SORT_SLACK_BYTES = 8 }; /* This many bytes after each key must be readable. */

struct sort_item {
    uint64_t word; /* Eight bytes of the key, so that most of the sort stays among the items. */
    const uint8_t *key;
    uint32_t number; /* The caller's. */
    uint16_t size;   /* Of the key, perhaps less some zeros at its end. */
    bool repeats;    /* After the sort: it has the key of the item before it. */
};

typedef VECTOR(struct sort_item) sort_items;

/* Working memory, kept from one sort to the next. Empty when zeroed. */
struct sorter {
    sort_items spare;
    VECTOR(struct sort_bucket) buckets;
};

/* The key's bytes from `depth` on, with zeros past its end. */
static inline uint64_t sort_word(const uint8_t *key, size_t size, size_t depth)
{
    if (depth >= size)
        return 0;
    uint64_t word = load_be64(key + depth);
    return size - depth >= sizeof word ? word : word & ~(UINT64_MAX >> (8 * (size - depth)));
}

/* Borrows the key. */
static inline struct sort_item sort_item_of(struct slice key, uint32_t number)
{
    uint64_t word = sort_word(key.data, key.size, 0);
    /* Most numbers end in zeros, and the sort then never comes back to their keys. */
    if (key.size > sizeof word && key.size <= 2 * sizeof word &&
        !sort_word(key.data, key.size, sizeof word))
        key.size = sizeof word;
    return (struct sort_item){word, key.data, number, (uint16_t)key.size, false};
}

void sorter_sort(struct sorter *sorter, struct sort_item *items, size_t count);
void sorter_free(struct sorter *sorter);

/* Where the group of equal keys that starts at `first` ends. */
static inline struct sort_item *sort_group_end(struct sort_item *first, const struct sort_item *end)
{
    do
        first++;
    while (first < end && first->repeats);
    return first;
}
