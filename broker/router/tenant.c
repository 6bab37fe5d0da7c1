/* Tenants and databases. The router holds only those that are in use. */
#include "base/invariant.h"
#include "base/memory.h"
#include "broker/router/state.h"

static void tell_memory_ceiling(struct router_core *core, const struct tenant *tenant)
{
    Wire__MemoryCeiling ceiling = WIRE__MEMORY_CEILING__INIT;
    ceiling.tenant_name = wire_bytes(tenant->name);
    ceiling.bytes = tenant->memory_ceiling;
    Wire__ToWorker message = WIRE__TO_WORKER__INIT;
    message.kind_case = WIRE__TO_WORKER__KIND_MEMORY_CEILING;
    message.memory_ceiling = &ceiling;
    VECTOR_EACH (worker, &core->workers)
        frame_put(&(*worker)->frame, &message.base);
}

void tenant_set_ceilings(struct router_core *core, struct tenant *tenant, const Wire__Ceilings *own)
{
    const struct settings *settings = core->options.settings;
    tenant->connection_subscription_ceiling = own && own->has_connection_subscriptions_case
                                                  ? own->connection_subscriptions
                                                  : settings->connection_subscription_ceiling;
    tenant->live_subscription_ceiling = own && own->has_live_subscriptions_case
                                            ? own->live_subscriptions
                                            : settings->tenant_live_subscription_ceiling;
    tenant->commit_rate_ceiling =
        own && own->has_commit_rate_case ? own->commit_rate : settings->tenant_commit_rate_ceiling;
    tenant->held_stream_ceiling = own && own->has_held_streams_case
                                      ? own->held_streams
                                      : settings->tenant_held_stream_ceiling;
    uint64_t before = tenant->memory_ceiling;
    tenant->memory_ceiling =
        own && own->has_memory_case ? own->memory : settings->tenant_memory_ceiling;
    quota_set_ceiling(tenant->memory.quota, tenant->memory_ceiling);
    if (tenant->memory_ceiling != before && tenant->memory.bytes)
        tell_memory_ceiling(core, tenant);
}

static struct tenant *tenant_get(struct router_core *core, struct slice name)
{
    struct tenant *tenant = table_find(&core->tenants, name);
    if (!tenant) {
        tenant = memory_new(sizeof *tenant + name.size);
        tenant->name = slice_of(memcpy(tenant + 1, name.data, name.size), name.size);
        tenant->number = ++core->last_tenant_number;
        tenant->memory.quota = quota_open(name);
        table_insert(&core->tenants, tenant);
    }
    link_remove(&tenant->in_unused);
    tenant->references++;
    return tenant;
}

void tenants_forget_unused(struct router_core *core, int64_t unused_since)
{
    LIST_EACH (struct tenant, tenant, &core->unused_tenants, in_unused) {
        if (tenant->charged_at > unused_since)
            continue;
        link_remove(&tenant->in_unused);
        link_remove(&tenant->in_writing);
        link_remove(&tenant->in_replaying);
        table_remove(&core->tenants, tenant->name);
        INVARIANT(!tenant->memory.bytes);
        quota_release(&tenant->memory.quota);
        free(tenant);
    }
}

static void put_sized(struct buffer *out, struct slice bytes)
{
    buffer_put_le32(out, (uint32_t)bytes.size);
    buffer_put(out, bytes);
}

/* The same after a restart, and never for another database or generation. */
static struct identity derive_secret(struct router_core *core, const Wire__Database *wire)
{
    struct buffer *parts = &core->scratch;
    buffer_clear(parts);
    put_sized(parts, core->options.secret);
    put_sized(parts, slice_of_text(core->options.settings->env));
    put_sized(parts, slice_of_wire(wire->tenant));
    put_sized(parts, slice_of_wire(wire->name));
    buffer_put_le64(parts, wire->generation);
    return hash_identity(buffer_slice(parts));
}

struct database *database_find(const struct router_core *core, uint32_t id)
{
    return table_find(&core->databases, slice_of(&id, sizeof id));
}

static void enter_generation(struct router_core *core, struct database *database,
                             const Wire__Database *wire)
{
    database->generation = wire->generation;
    database->secret = derive_secret(core, wire);
    database->cursor_key = hash_identity(slice_of(&database->secret, IDENTITY_BYTES));
}

void database_renew(struct router_core *core, const Wire__Database *wire)
{
    struct database *database = database_find(core, wire->id);
    if (!database || database->generation == wire->generation)
        return;
    enter_generation(core, database, wire);
    struct error error;
    error_set(&error, ERROR_UNAVAILABLE, "the database's time has been put back");
    LIST_EACH (struct connection, connection, &core->by_ping, in_all)
        if (connection->database && connection->database->id == wire->id)
            connection_leave(core, connection, &error);
}

struct database *database_attach(struct router_core *core, const Wire__Attached *attached)
{
    const Wire__Database *wire = attached->database;
    database_renew(core, wire);
    struct database *database = database_find(core, wire->id);
    if (!database) {
        database = memory_new(sizeof *database + wire->name.len);
        database->name =
            slice_of(memcpy(database + 1, wire->name.data, wire->name.len), wire->name.len);
        database->key = slice_of(&database->id, sizeof database->id);
        database->id = wire->id;
        database->released_at = database->releases_known_through = wire->position;
        database->tenant = tenant_get(core, slice_of_wire(wire->tenant));
        enter_generation(core, database, wire);
        buffer_put(&database->epochs, slice_of_wire(attached->epochs));
        table_insert(&core->databases, database);
        tally_database(core, database);
    }
    tenant_set_ceilings(core, database->tenant, attached->ceilings);
    database_reach(core, database, wire->position);
    database->references++;
    return database;
}

void database_release(struct router_core *core, struct database **owned)
{
    struct database *database = *owned;
    *owned = NULL;
    if (!database || --database->references)
        return;
    if (--database->tenant->references == 0)
        list_append(&core->unused_tenants, &database->tenant->in_unused);
    link_remove(&database->in_writing);
    link_remove(&database->in_moved);
    table_remove(&core->databases, database->key);
    VECTOR_EACH (post, &database->posts)
        free(*post);
    VECTOR_FREE(&database->posts);
    buffer_free(&database->epochs);
    free(database);
}

/* Workers see only what is durable, so their word on the head is as good as the journal's. */
void database_reach(struct router_core *core, struct database *database, uint64_t position)
{
    if (position <= database->head)
        return;
    database->head = position;
    progress_note(core, database);
}

struct post *database_post(struct database *database, const struct worker_link *worker)
{
    while (database->posts.count <= worker->index)
        VECTOR_PUSH(&database->posts, memory_new(sizeof(struct post)));
    return database->posts.items[worker->index];
}
