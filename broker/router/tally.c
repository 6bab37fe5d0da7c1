/* The counts that are kept whether or not anyone looks. */
#include "base/memory.h"
#include "broker/router/state.h"

#define REFUSAL_MEMORY (300 * SECOND)

const char *const ceiling_names[CEILING_COUNT] = {
    "connection-subscription-ceiling", "tenant-live-subscription-ceiling",
    "tenant-commit-rate-ceiling", "tenant-storage-ceiling"};

struct account *tally_account(struct router_core *core, struct slice tenant)
{
    struct account *account = table_find(&core->metrics.accounts, tenant);
    if (!account) {
        account = memory_new(sizeof *account + tenant.size);
        account->name = slice_of(memcpy(account + 1, tenant.data, tenant.size), tenant.size);
        table_insert(&core->metrics.accounts, account);
    }
    return account;
}

void tally_database(struct router_core *core, const struct database *database)
{
    while (core->metrics.by_database.count <= database->id)
        VECTOR_PUSH(&core->metrics.by_database, NULL);
    core->metrics.by_database.items[database->id] = tally_account(core, database->tenant->name);
}

void tally_commits(struct router_core *core, const struct database *database, size_t count,
                   int64_t time_us)
{
    struct account *account = core->metrics.by_database.items[database->id];
    account->commits += count;
    account->commit_rate.unread += count;
    histogram_add(&core->metrics.commit_times, time_us, count);
}

void tally_record(struct router_core *core, struct database *database, struct slice record)
{
    core->metrics.rehydrates += update_kind_of(record) >= UPDATE_REHYDRATE_HISTORY;
    database->delivered = later(database->delivered, update_position(record));
}

static void tally_refusal(struct router_core *core, const struct connection *connection,
                          const Wire__Error *error)
{
    if (!error || error->code >= ERROR_CODE_COUNT)
        return;
    core->metrics.refusals[error->code]++;
    if (!connection || !connection->database)
        return;
    struct account *account = core->metrics.by_database.items[connection->database->id];
    account->refusals++;
    for (size_t i = 0; error->ceiling.len && i < CEILING_COUNT; i++) {
        if (slice_equal(slice_of_wire(error->ceiling), slice_of_text(ceiling_names[i]))) {
            account->ceiling_refusals[i]++;
            account->refused_until = core->now + REFUSAL_MEMORY;
        }
    }
}

void tally_message(struct router_core *core, const struct connection *connection,
                   const Wire__ToClient *message)
{
    if (message->kind_case == WIRE__TO_CLIENT__KIND_RECEIPTS) {
        for (size_t i = 0; i < message->receipts->n_exceptions; i++)
            tally_refusal(core, connection, message->receipts->exceptions[i]->error);
    } else if (message->kind_case == WIRE__TO_CLIENT__KIND_ENDED) {
        tally_refusal(core, connection, message->ended->error);
    } else if (message->kind_case == WIRE__TO_CLIENT__KIND_DISMISSAL) {
        tally_refusal(core, connection, message->dismissal->error);
    } else if (message->kind_case == WIRE__TO_CLIENT__KIND_CHUNK) {
        core->metrics.update_bytes += message->chunk->bytes.len;
        core->metrics.updates += !connection->chunking.sent;
    }
}

void tally_usage(struct router_core *core, const Wire__Usage *usage)
{
    struct account *account = tally_account(core, slice_of_wire(usage->tenant));
    struct tenant ceilings;
    tenant_set_ceilings(core, &ceilings, usage->ceilings);
    account->fact_bytes = usage->fact_bytes;
    account->limits[CEILING_CONNECTION_SUBSCRIPTIONS] = ceilings.connection_subscription_ceiling;
    account->limits[CEILING_LIVE_SUBSCRIPTIONS] = ceilings.live_subscription_ceiling;
    account->limits[CEILING_COMMIT_RATE] = ceilings.commit_rate_ceiling;
    account->limits[CEILING_STORAGE] = usage->ceilings->has_storage_case
                                           ? usage->ceilings->storage
                                           : core->options.settings->tenant_storage_ceiling;
}
