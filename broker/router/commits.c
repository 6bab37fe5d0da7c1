/* Commits on their way to the journal, and receipts on their way back.
 *
 * Commits wait here, not in front of the journal or the workers: here tenants can take turns. While
 * one tenant has the server to itself those queues may be long, which is fastest; while there are
 * others they are kept short, and each tenant passes on one batch in a beat. */
#include <inttypes.h>
#include <math.h>

#include "base/invariant.h"
#include "base/memory.h"
#include "broker/router/state.h"

enum {
    HELD_BYTES_MAX = 256 << 20, /* Over: unavailable, for tenants with commits on hold. */
    BATCH_BYTES_MAX = 256 << 10,
    BATCH_COMMITS_MAX = 512,

    /* A tenant's next batch waits while so many of its commits are at the journal... */
    WINDOW = 4096,
    SHARED_WINDOW = 64,
    /* ...or a local worker is so many windows behind its database's head. */
    WORKER_LAG_WINDOWS = 2,
    /* A slow disk widens the shared window by a commit for each so many microseconds of a write. */
    WRITE_TIME_PER_COMMIT = 100,
    /* A large commit counts as one for each so many bytes. */
    BYTES_PER_COMMIT = 2048,
};

#define CONTENTION_TIME (2 * SECOND)
/* Between beats a flood leaves the journal, the disk and the cores free for others. */
#define BEAT MILLISECOND

static const struct error unknown_outcome = {
    .code = ERROR_UNAVAILABLE,
    .message =
        "the server's disk has failed, and a commit or other change may or may not have been "
        "made; that is decided when the server restarts"};

/* Consecutive commits of one connection: on hold, at the journal, or refused. */
struct batch {
    struct link in_connection;
    struct link in_held;
    struct connection *connection; /* NULL if that has gone. */
    struct database *database;
    uint64_t handle;
    uint64_t first_sequence;
    size_t count;
    size_t op_bytes;
    int64_t arrived_at;
    int64_t sent_at;
    struct buffer write; /* The journal's message, while on hold. */
    struct error *refusal;
    struct invalidation *invalidation;
    bool is_resent;
    bool is_definition; /* Then a command awaits its receipt, on `stream`. */
    uint32_t stream;
};

void commits_note_activity(struct router_core *core, const struct tenant *tenant)
{
    if (core->last_active_tenant && core->last_active_tenant != tenant->number)
        core->contended_until = core->last_active_at + CONTENTION_TIME;
    core->last_active_tenant = tenant->number;
    core->last_active_at = core->now;
}

static bool is_contended(const struct router_core *core)
{
    return core->now < core->contended_until;
}

static size_t weight(const struct batch *batch)
{
    return later(batch->count, batch->op_bytes / BYTES_PER_COMMIT);
}

static struct batch *batch_new(struct router_core *core, struct connection *connection,
                               const Wire__Commits *commits)
{
    struct batch *batch = memory_new(sizeof *batch);
    batch->connection = connection;
    batch->database = connection->database;
    batch->database->references++;
    batch->handle = handles_add(&core->batches, batch);
    batch->first_sequence = commits->first_sequence;
    batch->count = commits->n_commits;
    batch->is_resent = commits->history_case;
    batch->arrived_at = core->now;
    for (size_t i = 0; i < commits->n_commits; i++)
        batch->op_bytes += commits->commits[i]->ops.len;
    list_append(&connection->batches, &batch->in_connection);
    connection->commit_count += batch->count;
    connection->commit_bytes += batch->op_bytes;
    return batch;
}

static void end_hold(struct router_core *core, struct batch *batch)
{
    core->held_bytes -= batch->write.size;
    batch->database->tenant->held_bytes -= batch->write.size;
    buffer_free(&batch->write);
    link_remove(&batch->in_held);
}

static void detach(struct batch *batch)
{
    if (!batch->connection)
        return;
    batch->connection->commit_count -= batch->count;
    batch->connection->commit_bytes -= batch->op_bytes;
    batch->connection = NULL;
    link_remove(&batch->in_connection);
}

static void batch_free(struct router_core *core, struct batch *batch)
{
    end_hold(core, batch);
    detach(batch);
    invalidation_free(core, batch->database, batch->invalidation);
    handles_remove(&core->batches, batch->handle);
    database_release(core, &batch->database);
    free(batch->refusal);
    free(batch);
}

static struct batch *hold(struct router_core *core, struct connection *connection,
                          Wire__Commits commits, Wire__Definition *definition)
{
    struct batch *batch = batch_new(core, connection, &commits);
    struct database *database = batch->database;
    batch->invalidation = invalidation_new(database, &commits);
    Wire__Write write = WIRE__WRITE__INIT;
    write.caller = batch->handle;
    write.database = database->id;
    write.session = wire_bytes(slice_of(connection->session.bytes, SESSION_BYTES));
    commits.token.len = 0;
    write.commits = &commits;
    write.definition = definition;
    Wire__ToJournal message = WIRE__TO_JOURNAL__INIT;
    message.kind_case = WIRE__TO_JOURNAL__KIND_WRITE;
    message.write = &write;
    frame_put(&batch->write, &message.base);

    core->held_bytes += batch->write.size;
    database->tenant->held_bytes += batch->write.size;
    list_append(&database->held, &batch->in_held);
    list_include(&database->tenant->writing, &database->in_writing);
    list_include(&core->writing, &database->tenant->in_writing);
    return batch;
}

/* Its sequence number is 0, which no commit of the session has. */
void commits_define(struct router_core *core, struct connection *connection, uint32_t stream,
                    Wire__Definition *definition)
{
    Wire__Commit commit = WIRE__COMMIT__INIT;
    Wire__Commits commits = WIRE__COMMITS__INIT;
    commits.n_commits = 1;
    commits.commits = (Wire__Commit *[]){&commit};
    struct batch *batch = hold(core, connection, commits, definition);
    batch->is_definition = true;
    batch->stream = stream;
    /* Its client counts it among the commands in flight, not the commits. */
    connection->commit_count -= batch->count--;
    connection->query_count++;
}

static void answer_definition(struct router_core *core, struct connection *connection,
                              uint32_t stream, const Wire__Written *written)
{
    const Wire__Receipts *receipts = written->receipts;
    connection->query_count--;
    if (written->is_unknown || receipts->n_exceptions) {
        struct error error = unknown_outcome;
        if (!written->is_unknown)
            error_from_wire(&error, receipts->exceptions[0]->error);
        outbox_put_failure(core, connection, stream, &error);
        return;
    }
    buffer_clear(&core->scratch);
    buffer_printf(&core->scratch, "{\"position\":%" PRIu64 ",\"time\":%" PRId64 "}",
                  receipts->positions[0], receipts->times[0]);
    outbox_put_answer(core, connection, stream, buffer_slice(&core->scratch));
}

static void send_receipts(struct router_core *core, struct connection *connection,
                          Wire__Receipts *receipts)
{
    if (connection->awaits_restart)
        return;
    Wire__ToClient message = WIRE__TO_CLIENT__INIT;
    message.kind_case = WIRE__TO_CLIENT__KIND_RECEIPTS;
    message.receipts = receipts;
    outbox_put_message(core, connection, &message);
}

static void send_refusal(struct router_core *core, const struct batch *batch)
{
    Wire__Error error = error_to_wire(batch->refusal);
    Wire__Receipts receipts = WIRE__RECEIPTS__INIT;
    receipts.first_sequence = batch->first_sequence;
    receipts.n_positions = receipts.n_times = receipts.n_exceptions = batch->count;
    receipts.positions = arena_new(&core->arena, batch->count * sizeof(uint64_t));
    receipts.times = arena_new(&core->arena, batch->count * sizeof(int64_t));
    receipts.exceptions = arena_new(&core->arena, batch->count * sizeof(void *));
    for (size_t i = 0; i < batch->count; i++) {
        Wire__Receipts__Exception *exception = arena_alloc(&core->arena, sizeof *exception);
        wire__receipts__exception__init(exception);
        exception->index = (uint32_t)i;
        exception->error = &error;
        receipts.exceptions[i] = exception;
    }
    send_receipts(core, batch->connection, &receipts);
}

/* A refusal waits for the receipts of the commits before it. */
static void send_due_refusals(struct router_core *core, struct connection *connection)
{
    LIST_EACH (struct batch, batch, &connection->batches, in_connection) {
        if (!batch->refusal)
            return;
        send_refusal(core, batch);
        batch_free(core, batch);
    }
}

/* How many of `wanted` the rate allows now: a second's worth may come at once. */
static size_t charge(struct router_core *core, struct tenant *tenant, size_t wanted,
                     struct error *error)
{
    double rate = (double)tenant->commit_rate_ceiling;
    if (!tenant->commit_rate_ceiling)
        return wanted;
    double elapsed = (double)(core->now - tenant->charged_at) / SECOND;
    double charged = fmin(rate, fmax(0, tenant->commits_charged - rate * elapsed));
    size_t allowed = (size_t)fmin((double)wanted, rate - charged);
    tenant->commits_charged = charged + (double)allowed;
    tenant->charged_at = core->now;
    if (allowed < wanted)
        error_backpressure(error, "tenant-commit-rate-ceiling", tenant->commit_rate_ceiling,
                           (uint32_t)ceil((tenant->commits_charged + 1 - rate) * 1000 / rate));
    return allowed;
}

static int check_room(const struct router_core *core, const struct tenant *tenant,
                      struct error *error)
{
    if (core->held_bytes < HELD_BYTES_MAX || !tenant->held_bytes)
        return 0;
    return FAIL(error, ERROR_UNAVAILABLE, "%d MiB of commits are already waiting to be written",
                HELD_BYTES_MAX >> 20);
}

static int check_in_flight(const struct connection *connection, const Wire__Commits *commits,
                           struct error *error)
{
    /* The client holds back once the limit is reached, so the last commit may cross it. */
    size_t bytes = connection->commit_bytes;
    for (size_t i = 0; i + 1 < commits->n_commits; i++)
        bytes += commits->commits[i]->ops.len;
    if (connection->commit_count + commits->n_commits <= COMMITS_IN_FLIGHT_MAX &&
        bytes <= COMMIT_BYTES_IN_FLIGHT_MAX)
        return 0;
    return FAIL(error, ERROR_PROTOCOL, "more than %d commits, or %d bytes of them, await receipts",
                COMMITS_IN_FLIGHT_MAX, COMMIT_BYTES_IN_FLIGHT_MAX);
}

/* Cuts the next batch off `rest`: at most `most` commits. */
static Wire__Commits take_batch(const struct router_core *core, Wire__Commits *rest, size_t most)
{
    size_t limit = is_contended(core) ? SHARED_WINDOW : BATCH_COMMITS_MAX;
    Wire__Commits batch = *rest;
    size_t bytes = 0;
    batch.n_commits = 0;
    while (batch.n_commits < most && batch.n_commits < limit && bytes < BATCH_BYTES_MAX)
        bytes += batch.commits[batch.n_commits++]->ops.len;
    rest->first_sequence += batch.n_commits;
    rest->commits += batch.n_commits;
    rest->n_commits -= batch.n_commits;
    return batch;
}

int commits_accept(struct router_core *core, struct connection *connection,
                   const Wire__Commits *commits, struct error *error)
{
    struct tenant *tenant = connection->database->tenant;
    if (check_in_flight(connection, commits, error))
        return (int)error->code;
    commits_note_activity(core, tenant);

    /* A resent commit may have been applied already, so only the journal may answer it. */
    bool is_resent = commits->history_case && connection->resent_count < COMMITS_IN_FLIGHT_MAX;
    size_t allowed = 0;
    struct actor actor;
    if (actor_find(core, connection, commits->token, &actor, error) ||
        actor_require(&actor, RIGHT_COMMIT, error)) {
        if (commits->history_case)
            error_locate(error, "the commit may have been applied before the link was lost");
    } else {
        if (!check_room(core, tenant, error))
            allowed = charge(core, tenant, commits->n_commits, error);
        else if (is_resent)
            return (int)error->code;
        if (is_resent)
            connection->resent_count += allowed = commits->n_commits;
    }
    Wire__Commits rest = *commits;
    while (allowed) {
        Wire__Commits batch = take_batch(core, &rest, allowed);
        hold(core, connection, batch, NULL);
        allowed -= batch.n_commits;
    }
    if (rest.n_commits) {
        batch_new(core, connection, &rest)->refusal =
            (struct error *)memory_copy(error, sizeof *error);
        send_due_refusals(core, connection);
    }
    return 0;
}

static size_t window(const struct router_core *core)
{
    if (!is_contended(core))
        return WINDOW;
    size_t widened = SHARED_WINDOW + (size_t)core->least_write_time / WRITE_TIME_PER_COMMIT;
    return widened < WINDOW ? widened : WINDOW;
}

static bool workers_keep_up(const struct router_core *core, const struct database *database)
{
    VECTOR_EACH (post, &database->posts)
        if ((*post)->current_views && !(*post)->is_remote &&
            database->head - (*post)->scanned >= WORKER_LAG_WINDOWS * window(core))
            return core->is_draining;
    return true;
}

static bool awaits_beat(struct router_core *core, struct tenant *tenant)
{
    if (core->now >= tenant->beat_ends_at) {
        tenant->beat_ends_at = core->now + BEAT;
        tenant->commits_in_beat = 0;
    }
    if (!is_contended(core) || tenant->commits_in_beat < SHARED_WINDOW)
        return false;
    wake_by(core, tenant->beat_ends_at);
    return true;
}

/* Passes on one batch, if the tenant has one that may go. */
static bool take_turn(struct router_core *core, struct tenant *tenant)
{
    if (tenant->commits_at_journal >= window(core) || awaits_beat(core, tenant))
        return false;
    LIST_EACH (struct database, database, &tenant->writing, in_writing) {
        struct batch *batch = LIST_HEAD_OF(&database->held, struct batch, in_held);
        if (!batch) {
            link_remove(&database->in_writing);
        } else if (workers_keep_up(core, database)) {
            buffer_put(&core->journal_frame, buffer_slice(&batch->write));
            end_hold(core, batch);
            batch->sent_at = core->now;
            tenant->commits_at_journal += weight(batch);
            tenant->commits_in_beat += weight(batch);
            list_append(&tenant->writing, &database->in_writing);
            return true;
        }
    }
    return false;
}

void commits_pass_on(struct router_core *core)
{
    for (bool has_passed = true; has_passed;) {
        has_passed = false;
        LIST_EACH (struct tenant, tenant, &core->writing, in_writing) {
            has_passed |= take_turn(core, tenant);
            if (list_is_empty(&tenant->writing))
                link_remove(&tenant->in_writing);
        }
    }
}

static void note_write_time(struct router_core *core, int64_t time)
{
    if (core->now >= core->write_time_until) {
        /* It may only double, so one slow write does not open the window wide. */
        core->least_write_time = 2 * core->least_write_time + MILLISECOND;
        core->write_time_until = core->now + SECOND / 4;
    }
    if (time < core->least_write_time)
        core->least_write_time = time;
}

static void withhold_receipts(struct router_core *core, struct connection *connection,
                              uint64_t first_sequence)
{
    Wire__Receipts notice = WIRE__RECEIPTS__INIT;
    notice.first_sequence = first_sequence;
    notice.awaits_restart = true;
    send_receipts(core, connection, &notice);
    connection->awaits_restart = true;
}

/* A commit whose outcome is unknown gets no receipt. Its link is dropped, so that the client sends
 * it again. Until the server restarts that has no answer either, but the new link stays up, for
 * the client's queries and watches. */
void commits_written(struct router_core *core, const Wire__Written *written)
{
    struct batch *batch = handles_find(&core->batches, written->caller);
    INVARIANT(batch && written->receipts);
    struct connection *connection = batch->connection;
    batch->database->tenant->commits_at_journal -= weight(batch);
    bool is_unknown = written->is_unknown && !batch->is_definition;
    bool drops_link = is_unknown && !batch->is_resent;
    if (connection && is_unknown)
        withhold_receipts(core, connection, batch->first_sequence);
    note_write_time(core, core->now - batch->sent_at);
    invalidation_announce(core, batch->database, batch->invalidation, written->receipts);
    if (connection && batch->is_definition)
        answer_definition(core, connection, batch->stream, written);
    else if (connection)
        send_receipts(core, connection, written->receipts);
    tally_commits(core, batch->database, batch->count, core->now - batch->arrived_at);
    batch_free(core, batch);
    if (!connection)
        return;
    send_due_refusals(core, connection);
    if (drops_link)
        connection_dismiss(core, connection, &unknown_outcome);
    else if (connection->is_leaving)
        connection_leave(core, connection, connection->farewell);
}

void commits_abandon(struct router_core *core, struct connection *connection)
{
    LIST_EACH (struct batch, batch, &connection->batches, in_connection) {
        if (batch->refusal || link_is_listed(&batch->in_held))
            batch_free(core, batch);
        else
            detach(batch);
    }
}

void commits_free(struct router_core *core)
{
    VECTOR_EACH (slot, &core->batches.slots)
        if (slot->item)
            batch_free(core, slot->item);
    handles_free(&core->batches);
}
