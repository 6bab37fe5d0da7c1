#include "store/log/group.h"

#include "store/log/history.h"

void group_put(const struct store *store, struct writing *writing, const struct commit_group *group)
{
    VECTOR_EACH (run, &group->runs)
        history_put(store, writing, run->database, buffer_slice(&run->bytes));
    VECTOR_EACH (edit, &group->edits) {
        if (edit->value.data)
            disk_put(writing, store->catalog, edit->key, edit->value);
        else
            disk_delete(writing, store->catalog, edit->key);
    }
}

void group_stamp(struct store *store, const struct commit_group *group)
{
    VECTOR_EACH (run, &group->runs)
        store->stamps[run->database % STORE_STAMPS]++;
}

int group_write(struct store *store, const struct commit_group *group, struct error *outcome)
{
    outcome->code = ERROR_NONE;
    if (!group->runs.count && !group->edits.count)
        return 0;
    struct writing writing = disk_write(store->journal);
    group_put(store, &writing, group);
    return disk_commit(&writing, outcome);
}

void group_clear(struct commit_group *group)
{
    VECTOR_EACH (run, &group->runs)
        buffer_free(&run->bytes);
    group->runs.count = group->edits.count = 0;
    arena_clear(&group->arena);
}

void group_free(struct commit_group *group)
{
    group_clear(group);
    VECTOR_FREE(&group->runs);
    VECTOR_FREE(&group->edits);
    arena_free(&group->arena);
}
