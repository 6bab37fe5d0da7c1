#include "proto/epochs.h"

#include <sodium.h>

#include "base/bytes.h"

static size_t count_of(struct slice epochs)
{
    return epochs.size / EPOCH_BYTES;
}

static struct epoch entry(struct slice epochs, size_t index)
{
    const uint8_t *bytes = epochs.data + index * EPOCH_BYTES;
    return (struct epoch){load_le64(bytes), load_le64(bytes + 8)};
}

static size_t index_at(struct slice epochs, uint64_t position)
{
    size_t index = count_of(epochs) - 1;
    while (index && entry(epochs, index).first > position)
        index--;
    return index;
}

uint64_t epoch_new_id(void)
{
    uint64_t id;
    randombytes_buf(&id, sizeof id);
    return id | 1;
}

static void put(struct buffer *epochs, struct epoch epoch)
{
    buffer_put_le64(epochs, epoch.first);
    buffer_put_le64(epochs, epoch.id);
}

void epochs_append(struct buffer *epochs, struct epoch epoch)
{
    if (!epochs->size)
        put(epochs, (struct epoch){0, 0});
    while (epochs->size && epochs_last(buffer_slice(epochs)).first >= epoch.first)
        epochs->size -= EPOCH_BYTES;
    if (count_of(buffer_slice(epochs)) >= EPOCHS_MAX)
        buffer_drop_first(epochs, EPOCH_BYTES);
    put(epochs, epoch);
}

struct epoch epoch_at(struct slice epochs, uint64_t position)
{
    return count_of(epochs) ? entry(epochs, index_at(epochs, position)) : (struct epoch){0, 0};
}

struct slice epochs_from(struct slice epochs, uint64_t position)
{
    if (count_of(epochs))
        slice_take(&epochs, index_at(epochs, position) * EPOCH_BYTES);
    return epochs;
}

uint64_t epochs_shared_through(struct slice epochs, uint64_t position, uint64_t writer)
{
    epochs = epochs_from(epochs, position);
    if (epoch_at(epochs, position).first > position)
        return position; /* The list no longer says what came between. */
    for (size_t i = 1; i < count_of(epochs); i++)
        if (entry(epochs, i).id != writer)
            return entry(epochs, i).first - 1;
    return UINT64_MAX;
}
