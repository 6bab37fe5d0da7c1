/* Entries gathered for a checkpoint, and then sorted. Empty when zeroed. One thread at a time. */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"

struct batch_entry {
    uint32_t key_size;
    uint32_t payload_size; /* 0 deletes the key. */
    uint8_t bytes[];       /* The key, then the payload. */
};

struct batch_item {
    uint64_t word; /* Eight bytes of the key, so that most of the sort stays in this array. */
    const struct batch_entry *entry;
};

struct batch {
    VECTOR(struct batch_item) items; /* After batch_sort(). */
    VECTOR(struct batch_item) spare;
    struct buffer entries;
    size_t count;
};

static inline struct slice batch_key(struct batch_item item)
{
    return slice_of(item.entry->bytes, item.entry->key_size);
}

static inline struct slice batch_payload(struct batch_item item)
{
    return slice_of(item.entry->bytes + item.entry->key_size, item.entry->payload_size);
}

void batch_add(struct batch *batch, struct slice key, struct slice payload);

/* Sorts by key. Of equal keys, only the last one added remains. */
void batch_sort(struct batch *batch);

void batch_clear(struct batch *batch); /* Keeps its memory. */
void batch_free(struct batch *batch);
