/* The core's part of the journal's metrics.
 *
 * Those of PostgreSQL's followers are read from the facts of each slot, as those hold
 * now, and so need no word from a follower that has died. A database's segment header says whether
 * it has ever had a follower, and no other is read. */
#include <math.h>

#include "base/value/value.h"
#include "broker/journal/core/database.h"
#include "broker/journal/core/timekeeping.h"
#include "proto/metrics/report.h"

enum {
    /* Any writer can make such facts, so the work for one database is bounded. */
    DATABASE_SLOTS_MAX = 16,
    DATABASE_STATES_MAX = 1024, /* Facts looked at, whether they hold now or not. */
    TEXT_BYTES_MAX = 128,       /* PostgreSQL's own names have at most 63. */
};

enum { FOLLOWERS_LISTED = 50 };

/* The worst first. The rows borrow their databases' names. */
struct followers {
    Wire__Follower *rows[FOLLOWERS_LISTED + 1]; /* With room for one that does not stay. */
    size_t count;
    struct arena arena;
};

struct slot_scan {
    struct followers *followers;
    const struct database *database;
    int64_t now;
    size_t states_seen;
    size_t slot_count;
    struct slice slots[DATABASE_SLOTS_MAX]; /* Their entities. */
};

struct number_scan {
    int64_t now;
    double number;
};

static bool take_number(void *context, const struct fact *fact)
{
    struct number_scan *scan = context;
    if (value_tag(fact->value) == VALUE_NUMBER && spans_hold_at(fact->spans, scan->now))
        scan->number = value_number(fact->value).real;
    return false;
}

/* 0 if the slot has none. A follower writes one value of each such attribute. */
static double read_number(const struct slot_scan *scan, struct slice slot, struct slice attribute)
{
    struct number_scan found = {.now = scan->now};
    reader_scan_entity(scan->database->reader, slot, attribute, slice_of(NULL, 0), take_number,
                       &found);
    return found.number;
}

/* Empty unless the value is short text. */
static struct slice copy_text(struct arena *arena, struct slice value)
{
    struct buffer scratch = {0};
    struct slice text = value_tag(value) == VALUE_STRING && value.size <= TEXT_BYTES_MAX
                            ? arena_copy(arena, value_text(value, &scratch))
                            : slice_of(NULL, 0);
    buffer_free(&scratch);
    return text;
}

static bool is_worse(const Wire__Follower *a, const Wire__Follower *b)
{
    return a->is_stale != b->is_stale ? a->is_stale : a->lag_seconds > b->lag_seconds;
}

static void rank(struct followers *followers, Wire__Follower *follower)
{
    size_t place = followers->count;
    for (; place && is_worse(follower, followers->rows[place - 1]); place--)
        followers->rows[place] = followers->rows[place - 1];
    followers->rows[place] = follower;
    followers->count += followers->count < FOLLOWERS_LISTED;
}

static void add_slot(struct slot_scan *scan, const struct fact *state)
{
    struct arena *arena = &scan->followers->arena;
    struct slice name = copy_text(arena, state->entity), prefix = slice_of_text("pg_slot:");
    if (name.size <= prefix.size || !slice_equal(slice_take(&name, prefix.size), prefix))
        return;
    struct slice slot = scan->slots[scan->slot_count++] = arena_copy(arena, state->entity);
    Wire__Follower *follower = arena_alloc(arena, sizeof *follower);
    wire__follower__init(follower);
    follower->tenant = wire_bytes(scan->database->tenant->name);
    follower->database = wire_bytes(scan->database->name);
    follower->slot = wire_bytes(name);
    struct slice word = copy_text(arena, state->value);
    follower->state = wire_bytes(word);
    follower->is_stale = slice_equal(word, slice_of_text("stale"));
    if (!slice_equal(word, slice_of_text("dropped"))) {
        double current_at = read_number(scan, slot, ATTRIBUTE_LITERAL(":pg_slot/current_at"));
        if (current_at > 0)
            follower->lag_seconds = fmax(0, ((double)scan->now - current_at) / 1000);
        follower->lag_bytes = read_number(scan, slot, ATTRIBUTE_LITERAL(":pg_slot/lag_bytes"));
        follower->retained_bytes =
            read_number(scan, slot, ATTRIBUTE_LITERAL(":pg_slot/retained_bytes"));
    }
    rank(scan->followers, follower);
}

static bool take_state(void *context, const struct fact *state)
{
    struct slot_scan *scan = context;
    bool is_listed = false;
    for (size_t i = 0; i < scan->slot_count; i++)
        is_listed |= slice_equal(scan->slots[i], state->entity);
    if (!is_listed && spans_hold_at(state->spans, scan->now))
        add_slot(scan, state);
    return scan->slot_count < DATABASE_SLOTS_MAX && ++scan->states_seen < DATABASE_STATES_MAX;
}

static void followers_read(struct journal_core *core, struct followers *followers)
{
    VECTOR_EACH (each, &core->databases) {
        struct database *database = *each;
        struct error damage; /* Its commits and queries will report it. */
        if (!database || !database->head.has_follower || database_open(core, database, &damage))
            continue;
        struct slot_scan scan = {
            .followers = followers, .database = database, .now = database_now(core, database)};
        /* "stale" sorts after the other states, so those slots are never the ones left out. */
        reader_scan_attribute(database->reader, ATTRIBUTE_SLOT_STATE,
                              &(struct value_range){.descending = true}, take_state, &scan);
    }
    read_context_release(core->reading);
}

/* ---- The report */

static void put_reply(struct journal_effects *effects, Wire__JournalMetrics *metrics,
                      Wire__Usage *usage)
{
    Wire__FromJournal reply = WIRE__FROM_JOURNAL__INIT;
    reply.kind_case = usage ? WIRE__FROM_JOURNAL__KIND_USAGE : WIRE__FROM_JOURNAL__KIND_METRICS;
    if (usage)
        reply.usage = usage;
    else
        reply.metrics = metrics;
    frame_put(&effects->replies, &reply.base);
}

static void put_changed_usage(struct journal_core *core, struct journal_effects *effects)
{
    TABLE_EACH (struct journal_tenant, tenant, &core->tenants) {
        if (tenant->is_reported && tenant->reported_bytes == tenant->fact_bytes &&
            tenant->reported_leases == tenant->lease_count)
            continue;
        tenant->is_reported = true;
        tenant->reported_bytes = tenant->fact_bytes;
        tenant->reported_leases = tenant->lease_count;
        Wire__Usage usage = WIRE__USAGE__INIT;
        usage.tenant = wire_bytes(tenant->name);
        usage.fact_bytes = tenant->fact_bytes;
        usage.leases = tenant->lease_count;
        usage.ceilings = &tenant->ceilings;
        put_reply(effects, NULL, &usage);
    }
}

bool journal_core_wants_metrics(const struct journal_core *core)
{
    return core->wants_metrics;
}

void journal_core_put_metrics(struct journal_core *core, Wire__JournalMetrics metrics,
                              struct journal_effects *effects)
{
    core->wants_metrics = false;
    put_changed_usage(core, effects);
    Wire__Histogram lateness = histogram_to_wire(&core->tick_lateness);
    metrics.tick_lateness = &lateness;
    metrics.is_failing |= core->sync_failure.code || core->stall_cause.code;
    metrics.is_held = core->is_stalled;
    VECTOR_EACH (database, &core->databases)
        metrics.positions += *database ? (*database)->durable : 0;
    metrics.clock_leap_ms = timekeeping_leap_ms(core);
    metrics.clock_ahead_ms = timekeeping_ahead_ms(core);
    struct followers followers = {0};
    followers_read(core, &followers);
    metrics.n_followers = followers.count;
    metrics.followers = followers.rows;
    put_reply(effects, &metrics, NULL);
    arena_free(&followers.arena);
}
