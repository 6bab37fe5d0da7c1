#include "store/log/catalog.h"

#include <sodium.h>

#include "base/bytes.h"
#include "base/hash.h"
#include "store/log/leases.h"

#define LAP_KEY "I"

enum { DATABASE = 'D', EPOCHS = 'E', DROPPED = 'X', TENANT = 'T' };
enum { ID_KEY_BYTES = 5, TENANT_KEY_BYTES = 1 + IDENTITY_BYTES, GENERATION_BITS = 53 };

static struct slice id_key(uint8_t key[ID_KEY_BYTES], uint8_t kind, uint32_t id)
{
    key[0] = kind;
    store_be32(key + 1, id);
    return slice_of(key, ID_KEY_BYTES);
}

static void put_name(struct buffer *out, struct slice name)
{
    buffer_put_le32(out, (uint32_t)name.size);
    buffer_put(out, name);
}

static struct slice take_name(struct slice *rest)
{
    size_t size = load_le32(slice_take(rest, 4).data);
    return slice_take(rest, size);
}

static struct slice tenant_key(uint8_t key[TENANT_KEY_BYTES], const struct store *store,
                               struct slice tenant)
{
    struct buffer names = {0};
    put_name(&names, slice_of_text(store->settings->env));
    put_name(&names, tenant);
    struct identity identity = hash_identity(buffer_slice(&names));
    buffer_free(&names);
    key[0] = TENANT;
    memcpy(key + 1, identity.bytes, IDENTITY_BYTES);
    return slice_of(key, TENANT_KEY_BYTES);
}

uint64_t catalog_new_generation(void)
{
    uint64_t random;
    randombytes_buf(&random, sizeof random);
    return random >> (64 - GENERATION_BITS) | 1;
}

static uint32_t next_id(const struct store *store, MDB_txn *txn, uint8_t kind, uint32_t after,
                        struct slice *value)
{
    uint8_t bytes[ID_KEY_BYTES];
    struct slice key = id_key(bytes, kind, after + 1);
    MDB_cursor *cursor = disk_cursor(txn, store->catalog);
    bool found = disk_move(cursor, MDB_SET_RANGE, &key, value) && key.data[0] == kind;
    mdb_cursor_close(cursor);
    if (!found)
        return 0;
    *value = disk_unseal(key, *value);
    return load_be32(key.data + 1);
}

bool catalog_next(const struct store *store, MDB_txn *txn, struct catalog_database *database)
{
    struct slice value;
    database->id = next_id(store, txn, DATABASE, database->id, &value);
    if (!database->id)
        return false;
    database->generation = load_le64(slice_take(&value, 8).data);
    database->env = take_name(&value);
    database->tenant = take_name(&value);
    database->name = take_name(&value);
    return true;
}

/* Empty, with NULL data, if there is none. */
static struct slice get(const struct store *store, MDB_txn *txn, struct slice key)
{
    struct slice value;
    return disk_get(txn, store->catalog, key, &value) ? disk_unseal(key, value) : value;
}

bool catalog_is_dropping(const struct store *store, MDB_txn *txn, uint32_t id)
{
    uint8_t key[ID_KEY_BYTES];
    return get(store, txn, id_key(key, DROPPED, id)).data;
}

bool catalog_has(const struct store *store, MDB_txn *txn, uint32_t id)
{
    uint8_t key[ID_KEY_BYTES];
    struct slice value;
    return disk_get(txn, store->catalog, id_key(key, DATABASE, id), &value);
}

uint32_t catalog_last_id(const struct store *store, MDB_txn *txn)
{
    struct slice value = get(store, txn, slice_of_text("N"));
    return value.data ? load_le32(value.data) : 0;
}

uint32_t catalog_next_dropped(const struct store *store, MDB_txn *txn, uint32_t after)
{
    struct slice value;
    return next_id(store, txn, DROPPED, after, &value);
}

struct slice catalog_epochs(const struct store *store, MDB_txn *txn, uint32_t id)
{
    uint8_t key[ID_KEY_BYTES];
    return get(store, txn, id_key(key, EPOCHS, id));
}

struct slice catalog_ceilings(const struct store *store, MDB_txn *txn, struct slice tenant)
{
    uint8_t key[TENANT_KEY_BYTES];
    return get(store, txn, tenant_key(key, store, tenant));
}

static void put(struct commit_group *group, struct slice key, struct slice value)
{
    struct group_edit edit = {arena_copy(&group->arena, key), arena_copy(&group->arena, value)};
    VECTOR_PUSH(&group->edits, edit);
}

void catalog_replace(struct commit_group *group, const struct catalog_database *database)
{
    uint8_t key[ID_KEY_BYTES];
    struct buffer value = {0};
    buffer_put_le64(&value, database->generation);
    put_name(&value, database->env);
    put_name(&value, database->tenant);
    put_name(&value, database->name);
    put(group, id_key(key, DATABASE, database->id), buffer_slice(&value));
    buffer_free(&value);
}

void catalog_add(struct commit_group *group, const struct catalog_database *database)
{
    uint8_t last_id[sizeof database->id];
    store_le32(last_id, database->id);
    catalog_replace(group, database);
    put(group, slice_of_text("N"), slice_of(last_id, sizeof last_id));
}

void catalog_drop(struct commit_group *group, uint32_t id)
{
    uint8_t key[ID_KEY_BYTES];
    struct group_edit deletion = {.key = arena_copy(&group->arena, id_key(key, DATABASE, id))};
    VECTOR_PUSH(&group->edits, deletion);
    put(group, id_key(key, DROPPED, id), slice_of_text(""));
}

void catalog_set_epochs(struct commit_group *group, uint32_t id, struct slice epochs)
{
    uint8_t key[ID_KEY_BYTES];
    put(group, id_key(key, EPOCHS, id), epochs);
}

void catalog_set_ceilings(const struct store *store, struct commit_group *group,
                          struct slice tenant, struct slice ceilings)
{
    uint8_t key[TENANT_KEY_BYTES];
    put(group, tenant_key(key, store, tenant), ceilings);
}

void catalog_forget(const struct store *store, struct writing *writing, uint32_t id)
{
    uint8_t key[ID_KEY_BYTES];
    disk_delete(writing, store->catalog, id_key(key, EPOCHS, id));
    disk_delete(writing, store->catalog, id_key(key, DROPPED, id));
}

bool catalog_read_lap(const struct store *store, uint64_t *lap)
{
    MDB_txn *txn = disk_read(store->journal);
    struct slice value;
    bool is_there = disk_get(txn, store->catalog, slice_of_text(LAP_KEY), &value);
    bool is_intact = !is_there || seal_open(slice_of_text(LAP_KEY), &value);
    *lap = is_there && is_intact ? load_le64(value.data) : 0;
    mdb_txn_abort(txn);
    return is_intact;
}

void catalog_set_lap(const struct store *store, struct writing *writing, uint64_t lap)
{
    uint8_t value[sizeof lap];
    store_le64(value, lap);
    disk_put(writing, store->catalog, slice_of_text(LAP_KEY), slice_of(value, sizeof value));
}

int catalog_renew_generations(struct store *store, struct error *error)
{
    struct commit_group group = {0};
    MDB_txn *txn = disk_read(store->journal);
    for (struct catalog_database database = {0}; catalog_next(store, txn, &database);) {
        database.generation = catalog_new_generation();
        catalog_replace(&group, &database);
    }
    leases_delete_all(store, txn, &group);
    mdb_txn_abort(txn);
    int code = group_write(store, &group, error);
    group_free(&group);
    return code;
}
