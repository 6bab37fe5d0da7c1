/* Requests and shapes, each held once however many views and subscriptions have it. */
#include "base/invariant.h"
#include "base/memory.h"
#include "broker/router/state.h"

_Static_assert((int)SEAL_KEY_BYTES == (int)IDENTITY_BYTES, "an identity serves as a seal key");

/* Finds or makes the struct of `size` bytes that begins with these interned bytes. A new one is
 * otherwise zeroed, and has one reference. */
static void *intern(struct table *table, struct slice bytes, size_t size)
{
    uint64_t hash = hash_for_table(bytes);
    struct interned *interned = table_find_hashed(table, bytes, hash);
    if (!interned) {
        interned = memory_new(size + bytes.size);
        interned->bytes = slice_of((uint8_t *)interned + size, bytes.size);
        if (bytes.size)
            memcpy((uint8_t *)interned + size, bytes.data, bytes.size);
        table_insert_hashed(table, interned, hash);
    }
    interned->references++;
    return interned;
}

static void release(struct table *table, struct interned *interned)
{
    if (--interned->references == 0)
        free(table_remove(table, interned->bytes));
}

struct topic *topic_get(struct router_core *core, struct database *database,
                        const Wire__Request *request)
{
    struct query_text *query =
        intern(&core->query_texts, slice_of_wire(request->query), sizeof *query);
    if (query->text.references == 1)
        query->identity = hash_identity(query->text.bytes);

    Wire__Request rest = *request;
    rest.query.len = 0;
    rest.base.n_unknown_fields = 0;
    struct buffer *parts = &core->scratch;
    buffer_clear(parts);
    buffer_put(parts, slice_of(&database->secret, IDENTITY_BYTES));
    buffer_put(parts, slice_of(&query->identity, IDENTITY_BYTES));
    size_t rest_offset = parts->size;
    frame_put(parts, &rest.base);
    struct identity seal_key = hash_identity(buffer_slice(parts));

    struct topic *topic = table_find(&core->topics, slice_of(&seal_key, sizeof seal_key));
    if (topic) {
        release(&core->query_texts, &query->text);
        topic->references++;
        return topic;
    }
    size_t rest_size = parts->size - rest_offset;
    topic = memory_new(sizeof *topic + rest_size);
    *topic = (struct topic){.key = slice_of(&topic->seal_key, sizeof seal_key),
                            .seal_key = seal_key,
                            .database = database,
                            .query = query,
                            .references = 1,
                            .rest_size = (uint32_t)rest_size};
    memcpy(topic->rest, parts->data + rest_offset, rest_size);
    table_insert(&core->topics, topic);
    return topic;
}

void topic_release(struct router_core *core, struct topic **topic)
{
    if (*topic && --(*topic)->references == 0) {
        release(&core->query_texts, &(*topic)->query->text);
        free(table_remove(&core->topics, (*topic)->key));
    }
    *topic = NULL;
}

Wire__Request *topic_request(const struct topic *topic, struct arena *arena)
{
    struct slice framed = slice_of(topic->rest, topic->rest_size);
    Wire__Request *request = frame_take(&framed, &wire__request__descriptor, arena);
    INVARIANT(request);
    request->query = wire_bytes(topic->query->text.bytes);
    return request;
}

struct shape *shape_intern(struct router_core *core, const Wire__Shape *message)
{
    buffer_clear(&core->scratch);
    frame_put(&core->scratch, &message->base);
    struct shape *shape = intern(&core->shapes, buffer_slice(&core->scratch), sizeof *shape);
    if (!shape->message) {
        struct slice framed = shape->packed.bytes;
        shape->message = frame_take(&framed, &wire__shape__descriptor, &shape->arena);
        INVARIANT(shape->message);
    }
    return shape;
}

void shape_forget(struct router_core *core, struct shape **shape)
{
    if (!*shape)
        return;
    if ((*shape)->packed.references == 1)
        arena_free(&(*shape)->arena);
    release(&core->shapes, &(*shape)->packed);
    *shape = NULL;
}
