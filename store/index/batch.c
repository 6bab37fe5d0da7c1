#include "store/index/batch.h"

void batch_add(struct batch *batch, struct slice key, struct slice payload)
{
    uint8_t *to = buffer_extend(&batch->entries, BATCH_SIZES_BYTES + key.size + payload.size);
    store_le32(to, (uint32_t)key.size);
    store_le32(to + sizeof(uint32_t), (uint32_t)payload.size);
    slice_copy_to(to + BATCH_SIZES_BYTES, key);
    slice_copy_to(to + BATCH_SIZES_BYTES + key.size, payload);
}

void batch_sort(struct batch *batch)
{
    sort_items *items = &batch->items;
    buffer_grow(&batch->entries, SORT_SLACK_BYTES);
    items->count = 0;
    for (struct slice rest = buffer_slice(&batch->entries); rest.size;) {
        const uint8_t *sizes = slice_take(&rest, BATCH_SIZES_BYTES).data;
        VECTOR_PUSH(items, sort_item_of(slice_take(&rest, load_le32(sizes)), 0));
        slice_take(&rest, load_le32(sizes + sizeof(uint32_t)));
    }
    sorter_sort(&batch->sorter, items->items, items->count);
    size_t kept = 0;
    VECTOR_EACH (item, items) {
        kept -= item->repeats;
        items->items[kept++] = *item;
    }
    items->count = kept;
}

void batch_clear(struct batch *batch)
{
    batch->items.count = batch->entries.size = 0;
}

void batch_free(struct batch *batch)
{
    VECTOR_FREE(&batch->items);
    sorter_free(&batch->sorter);
    buffer_free(&batch->entries);
}
