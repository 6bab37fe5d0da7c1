/* Delivery of a view's updates to its live subscriptions. Whoever cannot take them becomes a
 * laggard (replay.c). */
#include "base/invariant.h"
#include "base/prefetch.h"
#include "broker/router/fanout/subscription.h"

enum { BATCH_BYTES_MAX = 64 << 10 }; /* Unless it is one record. */

/* Consecutive records of one view. A subscriber gets them all, or else is replayed them. */
struct view_records {
    struct slice records;
    struct slice last;
    uint32_t count;
    bool is_searched; /* For what old clients cannot read. Done only if one is subscribed. */
    bool has_extension;
};

struct start start_after(struct slice record)
{
    struct update update;
    INVARIANT(update_decode(record, &update));
    return (struct start){update.position, update.digest, update.row_count,
                          .kind = START_FROM_BASIS};
}

/* NULL for one that has been closed or moved since the worker wrote. */
struct routed_view *view_find(const struct fanout *fanout, const struct worker_link *worker,
                              uint64_t handle)
{
    struct routed_view *view = handles_find(&fanout->views, handle);
    return view && view->worker == worker ? view : NULL;
}

bool view_is_open_on_worker(const struct routed_view *view)
{
    return view->state != VIEW_OPENING && !view->is_moving;
}

bool record_take(struct slice *records, struct slice *record)
{
    struct update update;
    return update_take(records, record) && update_decode(*record, &update);
}

static void fall_behind(struct routed_view *view, struct subscription *subscription, bool is_first)
{
    if (!is_first) {
        subscription->start = view->last;
        subscription->start.position = view_through(view);
    }
    if (!view->backlog)
        view->backlog = backlog_new(&fanout_of(view->topic->database)->backlogs, view);
    laggard_add(subscription, view->backlog->end);
}

static bool can_read(const struct connection *connection, struct view_records *batch)
{
    if (connection->reads_extensions)
        return true;
    if (!batch->is_searched)
        batch->has_extension = updates_before_extension(batch->records) < batch->records.size;
    batch->is_searched = true;
    return !batch->has_extension;
}

/* The hot path: its loop runs once for each subscriber, however many records there are. */
static void deliver_batch(struct routed_view *view, struct view_records batch, bool is_first)
{
    struct sessions *sessions = fanout_of(view->topic->database)->options.sessions;
    bool fits = batch.records.size <= CHUNK_BYTES_MAX && !list_is_empty(&view->live);
    struct start after = start_after(batch.last);
    struct record_span span =
        fits ? outboxes_share(sessions, batch.records) : (struct record_span){0};
    LIST_EACH (struct subscription, subscription, &view->live, in_view) {
        struct client_outbox *outbox = &subscription->connection->outbox;
        bool is_there = outbox_ends_with(outbox, span);
        if (subscription->credit < batch.count ||
            !(is_there || (fits && outbox_has_room(outbox))) ||
            !can_read(subscription->connection, &batch) ||
            (!guard_keeps_pace(subscription, view) &&
             after.position > guard_through(subscription))) {
            fall_behind(view, subscription, is_first);
            continue;
        }
        if (!is_there)
            outbox_put_records(subscription->connection, span, batch.count);
        outbox_put_stream(outbox, subscription->stream);
        subscription->credit -= batch.count;
    }
    struct router_database *database = view->topic->database;
    struct fanout *fanout = fanout_of(database);
    for (struct slice record; update_take(&batch.records, &record);) {
        if (view->backlog)
            backlog_append(&fanout->backlogs, view->backlog, record);
        fanout->turn->counters.rehydrates += update_kind_of(record) >= UPDATE_REHYDRATE_HISTORY;
        database->delivered = later(database->delivered, update_position(record));
    }
    view->last = after;
    database_reach(database, view->last.position);
}

void view_deliver(struct routed_view *view, struct slice record, bool is_first)
{
    deliver_batch(view, (struct view_records){record, record, .count = 1}, is_first);
}

/* With many views, each update would wait for memory thrice: its handle, view and subscription. */
PREFETCHER void prefetch_ahead(const struct fanout *fanout, const uint64_t *handles, size_t count)
{
    enum { STAGE = 3 };
    if (count <= 3 * STAGE)
        return;
    handles_prefetch(&fanout->views, handles[3 * STAGE]);
    prefetch(handles_find(&fanout->views, handles[2 * STAGE]), sizeof(struct routed_view));
    const struct routed_view *view = handles_find(&fanout->views, handles[STAGE]);
    if (view) {
        prefetch(view->live.ends.next, CACHE_LINE_BYTES);
        prefetch(view->topic, CACHE_LINE_BYTES);
    }
}

/* The records for the first of `handles`, as far as it repeats. False if one is malformed. */
static bool take_batch(struct slice *records, const uint64_t *handles, size_t count,
                       struct view_records *batch)
{
    *batch = (struct view_records){.records = slice_of(records->data, 0)};
    do {
        if (!record_take(records, &batch->last))
            return false;
        batch->records.size += batch->last.size;
    } while (++batch->count < count && handles[batch->count] == handles[0] &&
             records->size >= UPDATE_HEADER_BYTES &&
             batch->records.size + load_le32(records->data) <= BATCH_BYTES_MAX);
    return true;
}

bool view_take_updates(struct fanout *fanout, const struct worker_link *worker,
                       const Wire__ViewUpdates *updates)
{
    struct slice records = slice_of_wire(updates->records);
    struct view_records batch;
    for (size_t i = 0; i < updates->n_views; i += batch.count) {
        prefetch_ahead(fanout, updates->views + i, updates->n_views - i);
        if (!take_batch(&records, updates->views + i, updates->n_views - i, &batch))
            return false;
        struct routed_view *view = view_find(fanout, worker, updates->views[i]);
        if (!view)
            continue;
        if (view->purpose != PURPOSE_WATCH || !view_is_open_on_worker(view))
            return false;
        deliver_batch(view, batch, false);
        if (view->state == VIEW_BEHIND)
            progress_note(view->topic->database);
    }
    return true;
}
