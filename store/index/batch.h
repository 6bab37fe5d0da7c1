/* Entries gathered, and then sorted. Empty when zeroed. One thread at a time. */
#pragma once

#include "base/buffer.h"
#include "store/index/sort.h"

struct batch {
    sort_items items; /* After batch_sort(). */
    struct sorter sorter;
    struct buffer entries; /* Each is | key size u32 | payload size u32 | key | payload |. */
};

enum { BATCH_SIZES_BYTES = 8 };

static inline struct slice batch_key(struct sort_item item)
{
    return slice_of(item.key, load_le32(item.key - BATCH_SIZES_BYTES));
}

/* Empty to delete the key. */
static inline struct slice batch_payload(struct sort_item item)
{
    return slice_of(item.key + batch_key(item).size, load_le32(item.key - sizeof(uint32_t)));
}

void batch_add(struct batch *batch, struct slice key, struct slice payload);

/* Sorts by key. Of equal keys, only the last one added remains. */
void batch_sort(struct batch *batch);

void batch_clear(struct batch *batch); /* Keeps its memory. */
void batch_free(struct batch *batch);
