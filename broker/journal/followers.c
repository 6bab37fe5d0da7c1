/* The metrics of PostgreSQL's followers. They are read from the facts of each slot, as those hold
 * now, and so need no word from a follower that has died. A database's segment header says whether
 * it has ever had a follower, and no other is read. */
#include <math.h>

#include "base/value/value.h"
#include "broker/journal/state.h"

enum {
    /* Any writer can make such facts, so the work for one database is bounded. */
    DATABASE_SLOTS_MAX = 16,
    DATABASE_STATES_MAX = 1024, /* Facts looked at, whether they hold now or not. */
    TEXT_BYTES_MAX = 128,       /* PostgreSQL's own names have at most 63. */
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

void followers_read(struct ledger *ledger, struct followers *followers)
{
    VECTOR_EACH (each, &ledger->databases) {
        struct database *database = *each;
        struct error damage; /* Its commits and queries will report it. */
        if (!database || !database->head.has_follower || database_open(ledger, database, &damage))
            continue;
        struct slot_scan scan = {
            .followers = followers, .database = database, .now = database_now(ledger, database)};
        /* "stale" sorts after the other states, so those slots are never the ones left out. */
        reader_scan_attribute(database->reader, ATTRIBUTE_SLOT_STATE,
                              &(struct value_range){.descending = true}, take_state, &scan);
    }
    read_context_release(ledger->reading);
}
