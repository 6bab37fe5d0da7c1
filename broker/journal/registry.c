/* The tenants and their databases, as the catalog will have them once all groups are written. */
#include <inttypes.h>

#include "base/memory.h"
#include "broker/journal/state.h"
#include "store/log/catalog.h"

/* For a struct that starts with its name, which is kept right after it. */
static void *new_named(size_t size, struct slice name)
{
    uint8_t *item = memory_new(size + name.size);
    if (name.size)
        memcpy(item + size, name.data, name.size);
    *(struct slice *)item = slice_of(item + size, name.size);
    return item;
}

struct tenant *registry_tenant(struct ledger *ledger, struct slice name)
{
    struct tenant *tenant = table_find(&ledger->tenants, name);
    if (tenant)
        return tenant;
    tenant = new_named(sizeof *tenant, name);
    table_insert(&ledger->tenants, tenant);
    struct history history = history_begin(ledger->store, 0);
    struct slice stored = catalog_ceilings(&history, name);
    struct arena arena = {0};
    const Wire__Ceilings *ceilings = frame_take(&stored, &wire__ceilings__descriptor, &arena);
    registry_set_ceilings(tenant, ceilings);
    arena_free(&arena);
    history_end(&history);
    return tenant;
}

void registry_set_ceilings(struct tenant *tenant, const Wire__Ceilings *ceilings)
{
    tenant->is_surveyed = false;
    tenant->ceilings = ceilings ? *ceilings : (Wire__Ceilings)WIRE__CEILINGS__INIT;
    tenant->ceilings.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&wire__ceilings__descriptor);
}

static void reserve_ids(struct ledger *ledger, uint32_t last)
{
    while (ledger->databases.count <= last)
        VECTOR_PUSH(&ledger->databases, NULL);
}

static struct database *add(struct ledger *ledger, const struct catalog_database *entry,
                            const struct extent *extent)
{
    struct database *database = new_named(sizeof *database, entry->name);
    database->tenant = registry_tenant(ledger, entry->tenant);
    database->id = entry->id;
    database->generation = entry->generation;
    database->head = extent->head;
    database->head.offset = extent->end;
    database->epoch_first = extent->head.last + 1;
    database->durable = extent->head.last;
    database->tenant->fact_bytes += extent->head.fact_bytes;
    if (extent->head.next_tick < ledger->next_tick)
        ledger->next_tick = extent->head.next_tick;
    if (extent->head.has_import)
        imports_note(ledger, database, true);
    table_insert(&database->tenant->databases, database);
    reserve_ids(ledger, entry->id);
    return ledger->databases.items[entry->id] = database;
}

int registry_load(struct ledger *ledger, struct error *error)
{
    struct history history = history_begin(ledger->store, 0);
    int code = 0;
    ledger->next_tick = ledger->next_reaping = ledger->next_import_check = INSTANT_NEVER;
    reserve_ids(ledger, catalog_last_id(&history));
    for (struct catalog_database entry = {0}; !code && catalog_next(&history, &entry);) {
        if (!slice_equal(entry.env, slice_of_text(ledger->settings->env)))
            continue;
        history.database = entry.id;
        struct extent extent = history_extent(&history);
        struct slice segment;
        if (extent.end && history_find(&history, extent.head.last, &segment, error))
            code = FAIL(error, ERROR_CORRUPT,
                        "the journal of database %" PRIu32 " is damaged at its head", entry.id);
        else
            leases_load(ledger, add(ledger, &entry, &extent), &history);
    }
    history_end(&history);
    return code;
}

/* With a new generation. */
static struct catalog_database make_entry(const struct ledger *ledger, uint32_t id,
                                          const struct tenant *tenant, struct slice name)
{
    return (struct catalog_database){.id = id,
                                     .generation = catalog_new_generation(),
                                     .env = slice_of_text(ledger->settings->env),
                                     .tenant = tenant->name,
                                     .name = name};
}

void registry_put_epochs(const struct ledger *ledger, const struct database *database,
                         struct buffer *epochs)
{
    struct history history = history_begin(ledger->store, 0);
    buffer_put(epochs, catalog_epochs(&history, database->id));
    history_end(&history);
    if (epochs_last(buffer_slice(epochs)).id != ledger->epoch)
        epochs_append(epochs, (struct epoch){database->epoch_first, ledger->epoch});
}

void registry_save_epochs(struct ledger *ledger, const struct database *database)
{
    struct buffer epochs = {0};
    registry_put_epochs(ledger, database, &epochs);
    catalog_set_epochs(&ledger->open.group, database->id, buffer_slice(&epochs));
    buffer_free(&epochs);
}

struct database *registry_create(struct ledger *ledger, struct tenant *tenant, struct slice name)
{
    struct catalog_database entry =
        make_entry(ledger, (uint32_t)ledger->databases.count, tenant, name);
    catalog_add(&ledger->open.group, &entry);
    struct database *database =
        add(ledger, &entry, &(struct extent){.head.next_tick = INSTANT_NEVER});
    database->epoch_first = 0;
    registry_save_epochs(ledger, database);
    return database;
}

void registry_renew_generation(struct ledger *ledger, struct database *database)
{
    struct catalog_database entry =
        make_entry(ledger, database->id, database->tenant, database->name);
    catalog_replace(&ledger->open.group, &entry);
    database->generation = entry.generation;
    leases_expire(ledger, database, INSTANT_NEVER); /* Their marks are of the old one. */
}

static void free_database(struct database *database)
{
    resend_forget(database);
    leases_unload(database);
    reader_destroy(&database->reader);
    buffer_free(&database->segment);
    free(database);
}

void registry_drop(struct ledger *ledger, struct database *database)
{
    writes_refuse_waiting(ledger, database);
    database_end_segment(ledger, database);
    leases_expire(ledger, database, INSTANT_NEVER);
    catalog_drop(&ledger->open.group, database->id);
    database->tenant->fact_bytes -= database->head.fact_bytes;
    table_remove(&database->tenant->databases, database->name);
    ledger->databases.items[database->id] = NULL;
    free_database(database);
}

void registry_clear(struct ledger *ledger)
{
    VECTOR_EACH (database, &ledger->databases)
        if (*database)
            free_database(*database);
    TABLE_EACH (struct tenant, tenant, &ledger->tenants) {
        table_free(&tenant->databases);
        free(tenant);
    }
    table_free(&ledger->tenants);
    VECTOR_FREE(&ledger->databases);
    VECTOR_FREE(&ledger->turns);
    VECTOR_FREE(&ledger->open_segments);
    VECTOR_FREE(&ledger->untidy);
    VECTOR_FREE(&ledger->importing);
}
