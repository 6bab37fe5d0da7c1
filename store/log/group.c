#include "store/log/group.h"

#include "store/log/disk.h"
#include "store/log/envelope.h"

void group_put_segment(const struct store *store, struct writing *writing, uint32_t database,
                       struct slice segment)
{
    uint8_t key[SEGMENT_KEY_BYTES];
    disk_put(writing, store->segments, segment_key(key, database, segment_header(segment).last),
             segment);
}

void group_put_change(const struct store *store, struct writing *writing,
                      const struct catalog_change *change)
{
    if (change->value.data)
        disk_put(writing, store->catalog, change->key, change->value);
    else
        disk_delete(writing, store->catalog, change->key);
}

void group_put(const struct store *store, struct writing *writing, const struct commit_group *group)
{
    VECTOR_EACH (segment, &group->segments)
        group_put_segment(store, writing, segment->database, buffer_slice(&segment->bytes));
    VECTOR_EACH (change, &group->changes)
        group_put_change(store, writing, change);
}

void group_stamp(struct store *store, const struct commit_group *group)
{
    VECTOR_EACH (segment, &group->segments)
        store->stamps[segment->database % STORE_STAMPS]++;
}

int group_write(struct store *store, const struct commit_group *group, struct error *outcome)
{
    outcome->code = ERROR_NONE;
    if (!group->segments.count && !group->changes.count)
        return 0;
    struct writing writing = disk_write(store->journal);
    group_put(store, &writing, group);
    return disk_commit(&writing, outcome);
}

void group_clear(struct commit_group *group)
{
    VECTOR_EACH (segment, &group->segments)
        buffer_free(&segment->bytes);
    group->segments.count = group->changes.count = 0;
    arena_clear(&group->arena);
}

void group_free(struct commit_group *group)
{
    group_clear(group);
    VECTOR_FREE(&group->segments);
    VECTOR_FREE(&group->changes);
    arena_free(&group->arena);
}
