#include "base/invariant.h"
#include "base/memory.h"
#include "broker/router/fanout/view.h"

_Static_assert((int)MAC_KEY_BYTES == (int)IDENTITY_BYTES, "an identity serves as a MAC key");

/* Finds or makes the struct of `size` bytes that begins with these interned bytes. A new one is
 * otherwise zeroed, and has one reference. */
static void *intern(struct table *table, const struct router_tenant *tenant, struct slice bytes,
                    size_t size)
{
    uint64_t hash = hash_for_table(bytes);
    struct interned *interned = table_find_hashed(table, bytes, hash);
    if (!interned) {
        interned = memory_new(size + bytes.size);
        interned->bytes = slice_of((uint8_t *)interned + size, bytes.size);
        if (bytes.size)
            memcpy((uint8_t *)interned + size, bytes.data, bytes.size);
        table_insert_hashed(table, interned, hash);
        interned->charge.quota = quota_retain(tenant->memory.quota);
        charge_set(&interned->charge, size + bytes.size + OBJECT_OVERHEAD_BYTES);
    }
    interned->references++;
    return interned;
}

static void release(struct table *table, struct interned *interned)
{
    if (--interned->references)
        return;
    charge_set(&interned->charge, 0);
    quota_release(&interned->charge.quota);
    free(table_remove(table, interned->bytes));
}

/* Appends the terms beside the request, if there are any. */
static void put_terms(struct buffer *parts, Wire__Open terms)
{
    terms.request = NULL;
    if (terms.caller || terms.definition)
        frame_put(parts, &terms.base);
}

static struct topic *topic_new(struct slice rest, struct identity mac_key, struct identity key)
{
    bool has_own_key = memcmp(&key, &mac_key, sizeof key) != 0;
    struct topic *topic = memory_new(sizeof *topic + rest.size + (has_own_key ? sizeof key : 0));
    void *key_place = has_own_key ? topic->rest + rest.size : topic->mac_key.bytes;
    topic->mac_key = mac_key;
    topic->key = slice_of(memcpy(key_place, &key, sizeof key), sizeof key);
    topic->references = 1;
    topic->rest_size = (uint32_t)rest.size;
    memcpy(topic->rest, rest.data, rest.size);
    return topic;
}

static size_t large_bytes(const struct topic *topic)
{
    size_t size = topic->query->text.bytes.size + topic->rest_size;
    return size > SMALL_REQUEST_BYTES ? size - SMALL_REQUEST_BYTES : 0;
}

static size_t topic_bytes(const struct topic *topic)
{
    return sizeof *topic + topic->rest_size + OBJECT_OVERHEAD_BYTES;
}

struct topic *topic_get(struct router_database *database, const Wire__Open *terms)
{
    struct fanout *fanout = fanout_of(database);
    Wire__Request rest = *terms->request;
    struct query_text *query =
        intern(&fanout->query_texts, database->tenant,
               slice_of_wire(rest.name.len ? rest.name : rest.query), sizeof *query);
    if (query->text.references == 1)
        query->identity = hash_identity(query->text.bytes);

    rest.query.len = 0;
    rest.base.n_unknown_fields = 0;
    struct buffer *parts = &fanout->turn->scratch;
    buffer_clear(parts);
    buffer_put(parts, slice_of(&database->secret, IDENTITY_BYTES));
    buffer_put(parts, slice_of(&query->identity, IDENTITY_BYTES));
    size_t rest_offset = parts->size;
    frame_put(parts, &rest.base);
    size_t signed_size = parts->size;
    struct identity mac_key = hash_identity(buffer_slice(parts));
    put_terms(parts, *terms);
    struct identity key = parts->size > signed_size ? hash_identity(buffer_slice(parts)) : mac_key;

    struct topic *topic = table_find(&fanout->topics, slice_of(&key, sizeof key));
    if (topic) {
        release(&fanout->query_texts, &query->text);
        topic->references++;
        return topic;
    }
    topic = topic_new(slice_of(parts->data + rest_offset, parts->size - rest_offset), mac_key, key);
    topic->database = database;
    topic->query = query;
    database->tenant->large_request_bytes += large_bytes(topic);
    charge_add(&database->tenant->memory, topic_bytes(topic));
    table_insert(&fanout->topics, topic);
    return topic;
}

void topic_release(struct topic **topic)
{
    if (*topic && --(*topic)->references == 0) {
        struct fanout *fanout = fanout_of((*topic)->database);
        (*topic)->database->tenant->large_request_bytes -= large_bytes(*topic);
        charge_remove(&(*topic)->database->tenant->memory, topic_bytes(*topic));
        release(&fanout->query_texts, &(*topic)->query->text);
        free(table_remove(&fanout->topics, (*topic)->key));
    }
    *topic = NULL;
}

Wire__Open topic_terms(const struct topic *topic)
{
    static const Wire__Open none = WIRE__OPEN__INIT;
    struct arena *arena = &turn_of(topic->database)->arena;
    struct slice framed = slice_of(topic->rest, topic->rest_size);
    Wire__Request *request = frame_take(&framed, &wire__request__descriptor, arena);
    const Wire__Open *kept =
        framed.size ? frame_take(&framed, &wire__open__descriptor, arena) : &none;
    INVARIANT(request && kept);
    if (!request->name.len)
        request->query = wire_bytes(topic->query->text.bytes);
    Wire__Open terms = *kept;
    terms.request = request;
    return terms;
}

struct shape *shape_intern(const struct router_database *database, const Wire__Shape *message)
{
    struct fanout *fanout = fanout_of(database);
    buffer_clear(&fanout->turn->scratch);
    frame_put(&fanout->turn->scratch, &message->base);
    struct shape *shape = intern(&fanout->shapes, database->tenant,
                                 buffer_slice(&fanout->turn->scratch), sizeof *shape);
    if (!shape->message) {
        struct slice framed = shape->packed.bytes;
        shape->message = frame_take(&framed, &wire__shape__descriptor, &shape->arena);
        charge_add(&shape->packed.charge, shape->arena.size);
    }
    if (!shape->message)
        shape_forget(fanout, &shape);
    return shape;
}

void shape_forget(struct fanout *fanout, struct shape **shape)
{
    if (!*shape)
        return;
    if ((*shape)->packed.references == 1)
        arena_free(&(*shape)->arena);
    release(&fanout->shapes, &(*shape)->packed);
    *shape = NULL;
}
