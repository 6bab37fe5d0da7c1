/* Leases: subscriptions that outlive their connections, for the gateways.
 *
 * A lease is durable once it is made. Using it renews it in memory; the disk holds an expiry half a
 * life later, so that most renewals write nothing and a crash never ends a lease early.
 *
 * A cursor is a bare position, which does not say of which history. So a lease records the epoch in
 * which it was last read. A cursor in any later epoch was not given out by this history: the folder
 * has been put back from a copy, and the lease ends, as it does in a restore. */
#include "store/log/catalog.h"

#include <inttypes.h>

#include "access/ceilings.h"
#include "base/memory.h"
#include "broker/journal/state.h"
#include "proto/limits.h"
#include "proto/resume.h"

enum { MARKS_MAX = 12, CEILING_RETRY_MS = 1000 };

struct mark {
    uint64_t from;
    uint64_t through;
    char resume[RESUME_TEXT_BYTES - 1];
    bool ends; /* It serves no cursor after `through`. */
};

struct lease {
    struct slice id; /* These three lie right after the struct. */
    struct slice owner;
    struct slice request;
    int64_t expires_at;
    int64_t expires_on_disk_at;
    int64_t written_at;
    uint64_t epoch;     /* In which it was last read, or made, */
    uint64_t read_at;   /* and the head when that was first so. */
    struct mark *marks; /* By rising `from`. */
    size_t mark_count;
};

/* ---- Marks */

/* Keeps the first and the last, and the rest ever more thinly with age. */
static void drop_a_mark(struct lease *lease)
{
    struct mark *marks = lease->marks;
    size_t last = --lease->mark_count, victim = 1;
    double least = 0;
    for (size_t i = 1; i < last; i++) {
        double loss = (double)(marks[i + 1].from - marks[i - 1].from) /
                      (double)(marks[last].from - marks[i].from);
        if (i == 1 || loss < least) {
            least = loss;
            victim = i;
        }
    }
    memmove(marks + victim, marks + victim + 1, (last - victim) * sizeof *marks);
}

static size_t count_marks_through(const struct lease *lease, uint64_t cursor)
{
    size_t count = lease->mark_count;
    while (count && lease->marks[count - 1].from > cursor)
        count--;
    return count;
}

static void add_mark(struct lease *lease, const Wire__Lease__Mark *wire)
{
    struct mark mark = {wire->from, wire->through, .ends = wire->ends};
    if (wire->resume.len != sizeof mark.resume)
        return;
    memcpy(mark.resume, wire->resume.data, sizeof mark.resume);
    size_t place = count_marks_through(lease, mark.from);
    struct mark *before = place ? &lease->marks[place - 1] : NULL;
    if (before && before->from == mark.from) {
        if (memcmp(before->resume, mark.resume, sizeof mark.resume) != 0 ||
            before->through < mark.through)
            *before = mark;
        return;
    }
    lease->marks = memory_resize(lease->marks, (lease->mark_count + 1) * sizeof mark);
    memmove(lease->marks + place + 1, lease->marks + place,
            (lease->mark_count++ - place) * sizeof mark);
    lease->marks[place] = mark;
    if (lease->mark_count > MARKS_MAX)
        drop_a_mark(lease);
}

static void add_marks(struct lease *lease, const Wire__Lease *wire)
{
    for (size_t i = 0; i < wire->n_marks; i++)
        add_mark(lease, wire->marks[i]);
}

/* ---- In memory and on disk */

/* With `count` marks from the one at `first`. It borrows from the lease. */
static Wire__Lease *to_wire(const struct lease *lease, size_t first, size_t count,
                            struct arena *arena)
{
    Wire__Lease *wire = arena_alloc(arena, sizeof *wire);
    wire__lease__init(wire);
    wire->id = wire_bytes(lease->id);
    wire->owner = wire_bytes(lease->owner);
    wire->request = wire_bytes(lease->request);
    wire->expires_at = lease->expires_on_disk_at;
    wire->epoch = lease->epoch;
    wire->read_at = lease->read_at;
    wire->marks = arena_alloc(arena, count * sizeof *wire->marks);
    for (; wire->n_marks < count; wire->n_marks++) {
        const struct mark *mark = &lease->marks[first + wire->n_marks];
        Wire__Lease__Mark *copy = wire->marks[wire->n_marks] = arena_alloc(arena, sizeof *copy);
        wire__lease__mark__init(copy);
        copy->from = mark->from;
        copy->through = mark->through;
        copy->ends = mark->ends;
        copy->resume = wire_bytes(slice_of(mark->resume, sizeof mark->resume));
    }
    return wire;
}

static struct slice keep(uint8_t **room, ProtobufCBinaryData bytes)
{
    if (bytes.len)
        memcpy(*room, bytes.data, bytes.len);
    *room += bytes.len;
    return slice_of(*room - bytes.len, bytes.len);
}

static struct lease *add(struct database *database, const Wire__Lease *wire)
{
    struct lease *lease =
        memory_new(sizeof *lease + wire->id.len + wire->owner.len + wire->request.len);
    uint8_t *room = (uint8_t *)(lease + 1);
    lease->id = keep(&room, wire->id);
    lease->owner = keep(&room, wire->owner);
    lease->request = keep(&room, wire->request);
    lease->expires_at = lease->expires_on_disk_at = wire->expires_at;
    lease->epoch = wire->epoch;
    lease->read_at = wire->read_at;
    add_marks(lease, wire);
    table_insert(&database->leases, lease);
    database->tenant->lease_count++;
    return lease;
}

static void forget(struct database *database, struct lease *lease)
{
    database->tenant->lease_count--;
    free(lease->marks);
    free(lease);
}

static void save(struct ledger *ledger, const struct database *database, struct lease *lease,
                 struct arena *arena)
{
    lease->expires_on_disk_at = lease->expires_at + (int64_t)ledger->settings->lease_ttl_ms / 2;
    lease->written_at = ledger->now;
    struct buffer packed = {0};
    frame_put(&packed, &to_wire(lease, 0, lease->mark_count, arena)->base);
    catalog_set_lease(&ledger->open.group, database->id, lease->id, buffer_slice(&packed));
    ledger->open.bytes += packed.size;
    buffer_free(&packed);
}

static void erase(struct ledger *ledger, struct database *database, struct lease *lease)
{
    catalog_delete_lease(&ledger->open.group, database->id, lease->id);
    ledger->open.bytes += lease->id.size;
    table_remove(&database->leases, lease->id);
    forget(database, lease);
}

static void plan_reaping(struct ledger *ledger)
{
    if (ledger->next_reaping == INSTANT_NEVER)
        ledger->next_reaping = ledger->now + (int64_t)ledger->settings->lease_reap_interval_ms;
}

static void load_one(void *database, struct slice packed)
{
    struct arena arena = {0};
    const Wire__Lease *wire = frame_take(&packed, &wire__lease__descriptor, &arena);
    /* In format 4 the events that followed a mark were of other semantics. A replay may give
     * others, so it must not pass over them. */
    for (size_t i = 0; wire && !wire->epoch && i < wire->n_marks; i++)
        wire->marks[i]->ends = true;
    if (wire) /* The owner of a damaged one registers anew. */
        add(database, wire);
    arena_free(&arena);
}

void leases_load(struct ledger *ledger, struct database *database, const struct history *history)
{
    catalog_visit_leases(history, database->id, load_one, database);
    if (database->leases.count)
        plan_reaping(ledger);
}

void leases_unload(struct database *database)
{
    TABLE_EACH (struct lease, lease, &database->leases)
        forget(database, lease);
    table_free(&database->leases);
}

void leases_expire(struct ledger *ledger, struct database *database, int64_t by)
{
    VECTOR(struct lease *) expired = {0};
    TABLE_EACH (struct lease, lease, &database->leases)
        if (lease->expires_at <= by)
            VECTOR_PUSH(&expired, lease);
    VECTOR_EACH (lease, &expired)
        erase(ledger, database, *lease);
    VECTOR_FREE(&expired);
}

/* A lease that was renewed while time was far ahead would otherwise last until then. */
static void limit_lives(const struct ledger *ledger, struct database *database)
{
    int64_t latest = ledger->now + (int64_t)ledger->settings->lease_ttl_ms * 3 / 2;
    TABLE_EACH (struct lease, lease, &database->leases)
        if (lease->expires_at > latest)
            lease->expires_at = latest;
}

void leases_reap(struct ledger *ledger)
{
    if (ledger->now < ledger->next_reaping || ledger->breakdown.code)
        return;
    ledger->next_reaping = INSTANT_NEVER;
    VECTOR_EACH (database, &ledger->databases) {
        if (!*database)
            continue;
        limit_lives(ledger, *database);
        leases_expire(ledger, *database, ledger->now);
        if ((*database)->leases.count)
            plan_reaping(ledger);
    }
}

/* ---- Tasks */

static int begin_edit(const struct ledger *ledger, struct request *request, struct error *error)
{
    *error = ledger->breakdown;
    request->has_edited = !error->code;
    return (int)error->code;
}

static int create(struct ledger *ledger, struct database *database, struct request *request,
                  struct error *error)
{
    const Wire__Lease *wire = request->message->task->lease;
    const struct tenant *tenant = database->tenant;
    uint64_t ceiling = ceiling_limit(ledger->settings, &tenant->ceilings, CEILING_LEASES);
    if (wire->id.len != LEASE_ID_BYTES || table_find(&database->leases, slice_of_wire(wire->id)))
        return FAIL(error, ERROR_USAGE, "a lease's id must be %d random characters",
                    LEASE_ID_BYTES);
    if (wire->request.len > LEASE_REQUEST_BYTES_MAX)
        return FAIL(error, ERROR_TOO_LARGE,
                    "a lease's request of %zu bytes is over the limit of %d", wire->request.len,
                    LEASE_REQUEST_BYTES_MAX);
    if (ceiling && tenant->lease_count >= ceiling)
        return error_backpressure(error, ceiling_name(CEILING_LEASES), ceiling, CEILING_RETRY_MS);
    if (begin_edit(ledger, request, error))
        return (int)error->code;
    struct lease *lease = add(database, wire);
    lease->epoch = ledger->epoch;
    lease->read_at = database->durable;
    lease->expires_at = ledger->now + (int64_t)ledger->settings->lease_ttl_ms;
    save(ledger, database, lease, &request->arena);
    plan_reaping(ledger);
    return 0;
}

static int renew(struct ledger *ledger, const struct database *database, struct lease *lease,
                 struct request *request, struct error *error)
{
    const Wire__Task *task = request->message->task;
    add_marks(lease, task->lease);
    if (!task->saves && lease->expires_at <= lease->expires_on_disk_at &&
        ledger->now - lease->written_at < (int64_t)ledger->settings->lease_reap_interval_ms)
        return 0;
    if (begin_edit(ledger, request, error))
        return (int)error->code;
    save(ledger, database, lease, &request->arena);
    return 0;
}

/* For the first read since the journal started. */
static int enter_epoch(struct ledger *ledger, struct database *database, struct lease *lease,
                       struct request *request, struct error *error)
{
    struct buffer epochs = {0};
    registry_put_epochs(ledger, database, &epochs);
    uint64_t shared = epochs_shared_through(buffer_slice(&epochs), lease->read_at, lease->epoch);
    buffer_free(&epochs);
    uint64_t cursor = request->message->task->cursor;
    if (cursor > database->durable)
        return FAIL(error, ERROR_RESUME_INVALID,
                    "position %" PRIu64 " is ahead of the database, which is at %" PRIu64, cursor,
                    database->durable);
    /* Reading must work on a full disk. If the edit is lost, at worst the lease ends needlessly. */
    bool may_save = !ledger->breakdown.code && !request->has_tried_to_save;
    request->has_tried_to_save = true;
    if (cursor > shared) {
        if (may_save)
            erase(ledger, database, lease);
        return FAIL(error, ERROR_SUBSCRIPTION_NOT_FOUND,
                    "the subscription has ended: its cursor is of a history that was lost");
    }
    lease->epoch = ledger->epoch;
    lease->read_at = database->durable;
    if (may_save)
        save(ledger, database, lease, &request->arena);
    return 0;
}

static int open_lease(struct ledger *ledger, struct database *database, struct lease *lease,
                      struct request *request, Wire__Lease **opened, struct error *error)
{
    if (lease->epoch != ledger->epoch && enter_epoch(ledger, database, lease, request, error))
        return (int)error->code;
    const Wire__Task *task = request->message->task;
    size_t serving =
        task->start_case ? count_marks_through(lease, task->cursor) : lease->mark_count > 0;
    const struct mark *mark = serving ? &lease->marks[serving - 1] : NULL;
    bool serves = mark && !(mark->ends && task->cursor > mark->through);
    *opened = to_wire(lease, serves ? serving - 1 : 0, serves, &request->arena);
    return 0;
}

int leases_perform(struct ledger *ledger, struct request *request, Wire__Lease **opened,
                   struct error *error)
{
    const Wire__Task *task = request->message->task;
    struct database *database = registry_find(ledger, task->database_id);
    if (database && task->kind == WIRE__TASK__KIND__CREATE_LEASE)
        return create(ledger, database, request, error);
    struct lease *lease =
        database ? table_find(&database->leases, slice_of_wire(task->lease->id)) : NULL;
    if (!lease || lease->expires_at <= ledger->now ||
        !slice_equal(lease->owner, slice_of_wire(task->lease->owner)))
        return FAIL(error, ERROR_SUBSCRIPTION_NOT_FOUND,
                    "the caller has no such subscription; it may have expired");
    if (task->kind == WIRE__TASK__KIND__DELETE_LEASE) {
        if (!begin_edit(ledger, request, error))
            erase(ledger, database, lease);
        return (int)error->code;
    }
    lease->expires_at = ledger->now + (int64_t)ledger->settings->lease_ttl_ms;
    if (task->kind == WIRE__TASK__KIND__RENEW_LEASE)
        return renew(ledger, database, lease, request, error);
    return open_lease(ledger, database, lease, request, opened, error);
}
