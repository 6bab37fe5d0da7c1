/* The counts that are kept whether or not anyone looks. */
#include "base/memory.h"
#include "broker/router/state.h"

#define REFUSAL_MEMORY (300 * SECOND)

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

static void note_ceiling(const struct router_core *core, struct account *account,
                         enum ceiling_kind ceiling, uint64_t refused)
{
    account->ceiling_refusals[ceiling] += refused;
    account->refused_until = core->now + REFUSAL_MEMORY;
}

static void tally_refusal(struct router_core *core, const struct connection *connection,
                          const Wire__Error *error)
{
    if (!error || error->code >= ERROR_CODE_COUNT)
        return;
    core->metrics.refusals[error->code]++;
    core->metrics.memory_refusals += quota_is_named(slice_of_wire(error->ceiling));
    if (!connection || !connection->database)
        return;
    struct account *account = core->metrics.by_database.items[connection->database->id];
    account->refusals++;
    for (enum ceiling_kind i = 0; error->ceiling.len && i < CEILING_COUNT; i++)
        if (slice_equal(slice_of_wire(error->ceiling), slice_of_text(ceiling_name(i))))
            note_ceiling(core, account, i, 1);
}

void tally_held_streams(struct router_core *core, struct connection *gateway, uint64_t count,
                        uint64_t refused)
{
    struct account *account = core->metrics.by_database.items[gateway->database->id];
    gateway->held_streams = count;
    core->metrics.refusals[ERROR_BACKPRESSURE] += refused;
    account->refusals += refused;
    if (refused)
        note_ceiling(core, account, CEILING_HELD_STREAMS, refused);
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
    account->fact_bytes = usage->fact_bytes;
    account->leases = usage->leases;
    for (enum ceiling_kind i = 0; i < CEILING_COUNT; i++)
        account->limits[i] = ceiling_limit(core->options.settings, usage->ceilings, i);
}
