#include "worker/catalog/schema_cache.h"

#include "base/memory.h"
#include "query/bind/policy_schema.h"

/* Over: all are forgotten, unless they are one database's. */
enum { CACHE_BYTES_MAX = 64 << 20 };

/* A step that changes the schema needs the version before it and the one after. */
struct database_schemas {
    struct slice key;
    uint32_t database;
    struct cached_schema versions[2];
    size_t latest; /* The one last asked for. */
};

static bool take_version(void *version, const struct fact *fact)
{
    *(uint64_t *)version = (uint64_t)value_number(fact->value).integer;
    return false;
}

uint64_t schema_version(struct reader *reader)
{
    uint64_t version = 0;
    reader_scan_entity(reader, SCHEMA_ENTITY, SCHEMA_VERSION, slice_of(NULL, 0), take_version,
                       &version);
    return version;
}

void schema_keep_exact(struct reader *reader)
{
    const struct slice attributes[] = {SCHEMA_VERSION, declaration_attribute(LAYER_RECORDED),
                                       declaration_attribute(LAYER_DECLARED)};
    reader_restrict(reader, attributes, COUNT_OF(attributes));
}

static bool take_declaration(void *schema, const struct fact *fact)
{
    bool is_recorded = slice_equal(fact->attribute, declaration_attribute(LAYER_RECORDED));
    schema_add(schema, definition_name(fact->entity), is_recorded ? LAYER_RECORDED : LAYER_DECLARED,
               definition_text(fact->value));
    return true;
}

/* At the reader's position. NULL if the reader failed meanwhile. */
static struct schema *schema_load(struct reader *reader)
{
    struct schema *schema = schema_new();
    for (enum declaration_layer layer = 0; layer < LAYER_COUNT; layer++)
        reader_scan_attribute(reader, declaration_attribute(layer), &(struct value_range){0},
                              take_declaration, schema);
    schema_finish(schema);
    struct error error;
    if (reader_check(reader, &error))
        schema_destroy(&schema);
    return schema;
}

static void forget(struct schema_cache *cache, struct cached_schema *cached)
{
    cache->bytes -= cached->schema ? schema_bytes(cached->schema) : 0;
    cached->version = 0;
    schema_destroy(&cached->schema);
    buffer_free(&cached->stored_policies);
    buffer_free(&cached->in_force[0]);
    buffer_free(&cached->in_force[1]);
}

struct cached_schema *schema_cache_get(struct schema_cache *cache, uint32_t database,
                                       struct reader *reader, uint64_t version)
{
    if (!version)
        return NULL;
    struct database_schemas *entry =
        table_find(&cache->databases, slice_of(&database, sizeof database));
    if (!entry) {
        entry = memory_new(sizeof *entry);
        entry->database = database;
        entry->key = slice_of(&entry->database, sizeof database);
        table_insert(&cache->databases, entry);
    }
    if (entry->versions[entry->latest].version != version)
        entry->latest = !entry->latest;
    struct cached_schema *cached = &entry->versions[entry->latest];
    if (cached->version == version)
        return cached;
    forget(cache, cached);
    if (!(cached->schema = schema_load(reader)))
        return NULL;
    cached->version = version;
    cache->bytes += schema_bytes(cached->schema);
    return cached;
}

struct slice schema_cache_policies(struct cached_schema *cached, struct slice stored,
                                   bool for_the_past)
{
    if (!cached || !stored.size)
        return stored;
    if (!slice_equal(stored, buffer_slice(&cached->stored_policies))) {
        buffer_clear(&cached->stored_policies);
        buffer_put(&cached->stored_policies, stored);
        buffer_clear(&cached->in_force[0]);
        buffer_clear(&cached->in_force[1]);
    }
    struct buffer *in_force = &cached->in_force[for_the_past];
    if (!in_force->size)
        policies_put_in_force(in_force, stored, cached->schema, for_the_past);
    return buffer_slice(in_force);
}

void schema_cache_trim(struct schema_cache *cache)
{
    if (cache->bytes > CACHE_BYTES_MAX && cache->databases.count > 1)
        schema_cache_free(cache);
}

void schema_cache_free(struct schema_cache *cache)
{
    TABLE_EACH (struct database_schemas, entry, &cache->databases) {
        forget(cache, &entry->versions[0]);
        forget(cache, &entry->versions[1]);
        free(entry);
    }
    table_free(&cache->databases);
}
