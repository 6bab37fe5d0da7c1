/* Laggards. A subscription that cannot take an update keeps a cursor into its view's backlog, is
 * sent the rest as its credit allows, and is live again when it reaches the end. If the backlog is
 * lost it leaves the view, and opens another from its `start` once it has credit. */
#include "base/invariant.h"
#include "broker/router/state.h"

enum {
    TURN_BYTES = 1 << 20,              /* Replay then gives way to live updates. */
    CONNECTION_TURN_BYTES = 256 << 10, /* And one connection to the next. */
    GROUP_MAX = 1024, /* Subscriptions of one connection that are replayed together. */
    STEP_BYTES = 64,  /* What serving a subscription counts as, beside its records. */
};

struct start start_after(struct slice record)
{
    struct update update;
    INVARIANT(update_decode(record, &update));
    return (struct start){update.position, update.digest, update.row_count,
                          .kind = START_FROM_BASIS};
}

static struct cursor cursor_of(const struct subscription *subscription)
{
    if (subscription->prelude.backlog)
        return subscription->prelude;
    return (struct cursor){subscription->view->backlog, subscription->offset};
}

void replay_wake(struct router_core *core, struct connection *connection)
{
    if (!outbox_has_room(&connection->outbox) ||
        (list_is_empty(&connection->ready) && !connection->chunking.record))
        return;
    struct tenant *tenant = connection->database->tenant;
    list_include(&tenant->replaying, &connection->in_replaying);
    list_include(&core->replaying, &tenant->in_replaying);
}

void replay_consider(struct router_core *core, struct subscription *subscription)
{
    if (!subscription->credit || (subscription->view && !subscription->is_lagging))
        return;
    list_include(&subscription->connection->ready, &subscription->in_ready);
    replay_wake(core, subscription->connection);
}

void replay_credit(struct router_core *core, struct connection *connection,
                   const Wire__Credit *credit)
{
    struct outbox *outbox = &connection->outbox;
    uint64_t owed = (uint64_t)(CONNECTION_CREDIT_BYTES - outbox->credit_bytes);
    outbox->credit_bytes += (int64_t)(credit->bytes < owed ? credit->bytes : owed);
    for (size_t i = 0; i < credit->n_streams; i++) {
        struct subscription *subscription = subscription_find(connection, credit->streams[i]);
        if (!subscription || subscription->purpose != PURPOSE_WATCH)
            continue;
        if (__builtin_add_overflow(subscription->credit, credit->updates[i], &subscription->credit))
            subscription->credit = UINT32_MAX;
        replay_consider(core, subscription);
    }
    replay_wake(core, connection);
}

void laggard_add(struct router_core *core, struct subscription *subscription, uint64_t offset)
{
    list_append(&subscription->view->lagging, &subscription->in_view);
    subscription->is_lagging = true;
    subscription->offset = offset;
    core->laggard_count++;
    core->metrics.replays++;
    progress_refile(core, subscription);
    replay_consider(core, subscription);
}

void laggard_remove(struct router_core *core, struct subscription *subscription)
{
    backlog_release(&core->backlogs, &subscription->prelude.backlog);
    link_remove(&subscription->in_ready);
    link_remove(&subscription->in_view);
    subscription->is_lagging = false;
    core->laggard_count--;
}

/* It has now been sent `count` more records, of `size` bytes, which end in `start`. */
static void advance(struct router_core *core, struct subscription *subscription, uint32_t count,
                    size_t size, struct start start)
{
    subscription->credit -= count;
    subscription->start = start;
    if (subscription->prelude.backlog)
        subscription->prelude.offset += size;
    else
        subscription->offset += size;
    progress_advance(core, subscription, start.position);
}

/* Whether a laggard's next record is one that its guard does not yet allow, or never will. */
static bool is_barred(struct router_core *core, const struct subscription *laggard)
{
    struct cursor cursor = cursor_of(laggard);
    struct slice records;
    return laggard->gate != GATE_NONE &&
           backlog_read(&core->backlogs, cursor.backlog, cursor.offset, &records) &&
           update_position(records) > guard_through(laggard);
}

static void refuse_long_number(struct router_core *core, struct subscription *subscription)
{
    struct ending ending = {.cause = WIRE__ENDED__CAUSE__FAILED};
    error_set(&ending.error, ERROR_PROTOCOL,
              "the result has a number with more digits than this client can read: upgrade the "
              "client library, or divide the number by 1 to get the nearest double");
    subscription_finish(core, subscription, &ending);
}

/* Puts a subscription where it belongs after it was served. May free it. */
static void settle(struct router_core *core, struct subscription *subscription)
{
    struct cursor *prelude = &subscription->prelude;
    struct view *view = subscription->view;
    if (prelude->backlog && prelude->offset == prelude->backlog->end)
        backlog_release(&core->backlogs, &prelude->backlog);
    if (subscription->is_at_long_number) {
        refuse_long_number(core, subscription);
    } else if (subscription->purpose != PURPOSE_WATCH && !subscription->credit) {
        subscription_free(core, subscription);
    } else if (!view || prelude->backlog || subscription->offset < view->backlog->end) {
        if (view && is_barred(core, subscription))
            guard_bar(core, subscription);
        else
            replay_consider(core, subscription);
    } else {
        laggard_remove(core, subscription);
        list_append(&view->live, &subscription->in_view);
        progress_refile(core, subscription);
        seat_stir(core, view);
        view->references++;
        if (view->state == VIEW_OVER)
            subscription_conclude(core, subscription);
        else if (subscription->gate == GATE_BEHIND)
            guard_review(core, subscription);
        view_release(core, view);
    }
}

static size_t send_chunk(struct router_core *core, struct connection *connection)
{
    struct block *record = connection->chunking.record;
    struct subscription *subscription = connection->chunking.subscription;
    if (!block_charge(record, connection->database->tenant->memory.quota)) {
        subscription_refuse(core, subscription);
        return STEP_BYTES;
    }
    size_t left = record->size - connection->chunking.sent;
    size_t size = left < CHUNK_BYTES_MAX ? left : CHUNK_BYTES_MAX;
    Wire__Chunk chunk = WIRE__CHUNK__INIT;
    chunk.stream = subscription->stream;
    chunk.bytes = wire_bytes(slice_of(record->bytes + connection->chunking.sent, size));
    Wire__ToClient message = WIRE__TO_CLIENT__INIT;
    message.kind_case = WIRE__TO_CLIENT__KIND_CHUNK;
    message.chunk = &chunk;
    outbox_put_message(core, connection, &message);
    connection->outbox.credit_bytes -= (int64_t)size;
    connection->chunking.sent += size;
    if (size == left) {
        advance(core, subscription, 1, record->size,
                start_after(slice_of(record->bytes, record->size)));
        connection->chunking.subscription = NULL;
        block_release(&connection->chunking.record);
        link_remove(&subscription->in_ready);
        settle(core, subscription);
    }
    return size;
}

/* One connection's share of a turn. */
struct serving {
    struct connection *connection;
    size_t spent;
};

static bool can_serve(const struct serving *serving)
{
    return serving->spent < CONNECTION_TURN_BYTES && !serving->connection->chunking.record &&
           outbox_has_room(&serving->connection->outbox);
}

/* Sends records to subscriptions that are at the same cursor, each record once for them all. */
static void send_records(struct router_core *core, struct serving *serving,
                         struct subscription **group, size_t group_size, struct slice records)
{
    struct outbox *outbox = &serving->connection->outbox;
    uint32_t credit = UINT32_MAX;
    uint64_t allowed = UINT64_MAX;
    for (size_t i = 0; i < group_size; i++) {
        credit = group[i]->credit < credit ? group[i]->credit : credit;
        uint64_t through = guard_through(group[i]);
        allowed = through < allowed ? through : allowed;
    }
    size_t room = CONNECTION_TURN_BYTES - serving->spent;
    room = (int64_t)room < outbox->credit_bytes ? room : (size_t)outbox->credit_bytes;
    uint32_t count = 0;
    struct slice run = slice_of(records.data, 0), last = {0};
    for (; count < credit && run.size < room && records.size && update_position(records) <= allowed;
         count++) {
        INVARIANT(update_take(&records, &last));
        run.size += last.size;
    }
    outbox_put_run(core, outbox, outboxes_share(core, run), count);
    serving->spent += run.size;
    struct start start = start_after(last);
    for (size_t i = 0; i < group_size; i++) {
        outbox_put_stream(outbox, group[i]->stream);
        advance(core, group[i], count, run.size, start);
    }
}

/* Moves to the front those who cannot take a record of this position, and counts them. */
static size_t set_aside(struct subscription **readers, size_t count, uint64_t position)
{
    size_t aside = 0;
    for (size_t i = 0; i < count; i++) {
        struct subscription *reader = readers[i];
        if (!reader->credit || guard_through(reader) < position) {
            readers[i] = readers[aside];
            readers[aside++] = reader;
        }
    }
    return aside;
}

/* Moves the rearmost of a backlog's readers, sorted by offset, on towards the next ones. Returns
 * how many of them, from the first, can go no further in this backlog for now. */
static size_t serve_rearmost(struct router_core *core, struct serving *serving,
                             struct subscription **readers, size_t count)
{
    struct cursor cursor = cursor_of(readers[0]);
    size_t group_size = 1;
    while (group_size < count && cursor_of(readers[group_size]).offset == cursor.offset)
        group_size++;
    struct slice records;
    if (cursor.offset == cursor.backlog->end ||
        !backlog_read(&core->backlogs, cursor.backlog, cursor.offset, &records))
        return group_size;
    size_t barred = set_aside(readers, group_size, update_position(records));
    if (barred)
        return barred;
    if (!serving->connection->reads_long_numbers) {
        records.size = updates_before_long_number(records);
        for (size_t i = 0; !records.size && i < group_size; i++)
            readers[i]->is_at_long_number = true;
        if (!records.size)
            return group_size;
    }
    if (records.size > CHUNK_BYTES_MAX) {
        struct connection *connection = serving->connection;
        connection->chunking.subscription = readers[0];
        connection->chunking.record =
            backlog_share(&core->backlogs, cursor.backlog, cursor.offset, records);
        connection->chunking.sent = 0;
        return 1;
    }
    if (group_size < count && cursor_of(readers[group_size]).offset - cursor.offset < records.size)
        records.size = cursor_of(readers[group_size]).offset - cursor.offset;
    send_records(core, serving, readers, group_size, records);
    return set_aside(readers, group_size, 0);
}

static int compare_cursors(const void *left, const void *right)
{
    struct cursor a = cursor_of(*(struct subscription *const *)left);
    struct cursor b = cursor_of(*(struct subscription *const *)right);
    if (a.backlog != b.backlog)
        return a.backlog->series < b.backlog->series ? -1 : 1;
    return (a.offset > b.offset) - (a.offset < b.offset);
}

/* Takes ready subscriptions off the connection's list: those without a view open one. */
static size_t gather(struct router_core *core, struct serving *serving,
                     struct subscription **readers)
{
    size_t count = 0;
    LIST_DRAIN (struct subscription, subscription, &serving->connection->ready, in_ready) {
        if (count == GROUP_MAX || !can_serve(serving))
            break;
        link_remove(&subscription->in_ready);
        if (subscription->view) {
            readers[count++] = subscription;
        } else {
            view_join(core, subscription);
            serving->spent += STEP_BYTES;
        }
    }
    qsort(readers, count, sizeof(void *), compare_cursors);
    return count;
}

static void serve_ready(struct router_core *core, struct serving *serving)
{
    struct connection *connection = serving->connection;
    struct subscription *readers[GROUP_MAX];
    size_t count = gather(core, serving, readers);
    size_t served = 0;
    while (served < count && can_serve(serving)) {
        const struct backlog *backlog = cursor_of(readers[served]).backlog;
        size_t end = served + 1;
        while (end < count && cursor_of(readers[end]).backlog == backlog)
            end++;
        for (size_t first = served; first < end && can_serve(serving);)
            first += serve_rearmost(core, serving, readers + first, end - first);
        served = end;
    }
    serving->spent += count * STEP_BYTES;
    for (size_t i = count; i > served; i--)
        list_prepend(&connection->ready, &readers[i - 1]->in_ready);
    for (size_t i = 0; i < served; i++)
        if (readers[i] != connection->chunking.subscription)
            settle(core, readers[i]);
}

static size_t serve(struct router_core *core, struct connection *connection)
{
    struct serving serving = {connection, 0};
    while (serving.spent < CONNECTION_TURN_BYTES && outbox_has_room(&connection->outbox)) {
        if (connection->chunking.record)
            serving.spent += send_chunk(core, connection);
        else if (!list_is_empty(&connection->ready))
            serve_ready(core, &serving);
        else
            break;
    }
    return serving.spent;
}

/* Tenants take turns, and so do the connections of each. */
void replay_run(struct router_core *core)
{
    size_t spent = 0;
    LIST_DRAIN (struct tenant, tenant, &core->replaying, in_replaying) {
        if (spent >= TURN_BYTES)
            return;
        struct connection *connection =
            LIST_HEAD_OF(&tenant->replaying, struct connection, in_replaying);
        if (connection) {
            spent += serve(core, connection);
            link_remove(&connection->in_replaying);
            replay_wake(core, connection);
        }
        if (list_is_empty(&tenant->replaying))
            link_remove(&tenant->in_replaying);
        else
            list_append(&core->replaying, &tenant->in_replaying);
    }
}

static uint64_t first_needed(const struct backlog *backlog)
{
    if (!backlog->view || backlog->view->opening)
        return 0;
    uint64_t offset = backlog->end;
    LIST_EACH (struct subscription, laggard, &backlog->view->lagging, in_view)
        offset = laggard->offset < offset ? laggard->offset : offset;
    return offset;
}

static void strand_readers_of_disk(struct router_core *core, struct view *view)
{
    const struct backlog *backlog = view->backlog;
    view->references++;
    LIST_EACH (struct subscription, laggard, &view->lagging, in_view) {
        const struct cursor *prelude = &laggard->prelude;
        if (laggard->offset < backlog->spilled ||
            (prelude->backlog && prelude->offset < prelude->backlog->spilled)) {
            view_leave(core, laggard);
            replay_consider(core, laggard);
        }
    }
    view_close_opening(core, view);
    view_release(core, view);
}

/* A full log is emptied whole. Frozen subscribers, who filled it, then cost nothing until they
 * wake, and the others go on from the journal. */
void replay_bound_memory(struct router_core *core)
{
    struct backlogs *all = &core->backlogs;
    while (all->memory_bytes > core->options.backlog_memory_bytes) {
        struct backlog *backlog = LIST_HEAD_OF(&all->in_memory, struct backlog, in_memory);
        if (backlog->view && list_is_empty(&backlog->view->lagging))
            view_close_opening(core, backlog->view); /* It was kept only in case others came. */
        else if (!backlog_trim(all, backlog, first_needed(backlog)))
            backlog_spill(all, backlog);
        else if (link_is_listed(&backlog->in_memory))
            list_append(&all->in_memory, &backlog->in_memory);
    }
    if (update_log_commit(all->log))
        return;
    VECTOR_EACH (slot, &core->views.slots) {
        struct view *view = slot->item;
        if (view && view->backlog)
            strand_readers_of_disk(core, view);
    }
}
