/* The changes of one database's checkpoint, gathered and then merged into the entity and attribute
 * orders. Empty when zeroed. One thread at a time.
 *
 * No whole key is ever sorted. Entities are, then the few changes of each; and since that leaves
 * each attribute's changes in the order of their entities, a stable sort by value finishes those.
 */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "store/index/blocks.h"

struct merge_input {
    struct buffer stream;    /* An entity, its changes, the next entity, … */
    VECTOR(uint32_t) starts; /* Of each entity in the stream. */
    size_t change_count;

    VECTOR(struct attribute_column *) columns; /* One for each attribute. */
    struct table columns_by_name;
    struct arena names;

    sort_items entities;
    struct buffer sorted_entities; /* As parts; closer together than in the stream. */
    sort_items changes;            /* Of one entity. */
    sort_items values;             /* Each column's, end to end. */
    struct sorter sorter;
};

/* Copies an envelope's changes, and gives those of the boundaries to `boundaries`. The stream must
 * stay under 4 GiB. */
void merge_input_add(struct merge_input *input, struct slice changes, struct edit_sink *boundaries);

/* Gives the new counts to `sink`. False if an old one is in a damaged block. */
bool merge_input_count(const struct merge_input *input, const struct store *store, MDB_txn *txn,
                       uint32_t database, struct edit_sink *sink);

/* Once, and then it must be cleared. A damaged block fails the transaction. */
void merge_input_write(struct merge_input *input, const struct store *store,
                       struct writing *writing, uint32_t database);

void merge_input_clear(struct merge_input *input); /* Keeps its memory. */
void merge_input_free(struct merge_input *input);
