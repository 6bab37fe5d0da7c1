#include "store/log/leases.h"

#include "base/bytes.h"

enum { LEASE = 'L', PREFIX_BYTES = 5 };

static void write_prefix(uint8_t *key, uint32_t database)
{
    key[0] = LEASE;
    store_be32(key + 1, database);
}

static bool move_within(MDB_cursor *cursor, MDB_cursor_op how, struct slice prefix,
                        struct slice *key, struct slice *value)
{
    *key = prefix;
    return disk_move(cursor, how, key, value) && key->size >= prefix.size &&
           memcmp(key->data, prefix.data, prefix.size) == 0;
}

void leases_visit(const struct store *store, MDB_txn *txn, uint32_t database,
                  void (*visit)(void *context, struct slice lease), void *context)
{
    uint8_t prefix[PREFIX_BYTES];
    write_prefix(prefix, database);
    MDB_cursor *cursor = disk_cursor(txn, store->catalog);
    struct slice key, value;
    for (MDB_cursor_op how = MDB_SET_RANGE;
         move_within(cursor, how, slice_of(prefix, sizeof prefix), &key, &value); how = MDB_NEXT)
        visit(context, disk_unseal(key, value));
    mdb_cursor_close(cursor);
}

static struct slice key_of(struct commit_group *group, uint32_t database, struct slice id)
{
    uint8_t *key = arena_alloc(&group->arena, PREFIX_BYTES + id.size);
    write_prefix(key, database);
    memcpy(key + PREFIX_BYTES, id.data, id.size);
    return slice_of(key, PREFIX_BYTES + id.size);
}

void leases_put(struct commit_group *group, uint32_t database, struct slice id, struct slice lease)
{
    struct group_edit edit = {key_of(group, database, id), arena_copy(&group->arena, lease)};
    VECTOR_PUSH(&group->edits, edit);
}

void leases_delete(struct commit_group *group, uint32_t database, struct slice id)
{
    struct group_edit deletion = {.key = key_of(group, database, id)};
    VECTOR_PUSH(&group->edits, deletion);
}

void leases_delete_all(const struct store *store, MDB_txn *txn, struct commit_group *group)
{
    const uint8_t prefix = LEASE;
    MDB_cursor *cursor = disk_cursor(txn, store->catalog);
    struct slice key, value;
    for (MDB_cursor_op how = MDB_SET_RANGE;
         move_within(cursor, how, slice_of(&prefix, 1), &key, &value); how = MDB_NEXT) {
        struct group_edit deletion = {.key = arena_copy(&group->arena, key)};
        VECTOR_PUSH(&group->edits, deletion);
    }
    mdb_cursor_close(cursor);
}
