/* What workers send: updates for views, and word of how far each view has got. */
#include "base/memory.h"
#include "base/prefetch.h"
#include "broker/router/state.h"

/* A first record of this size is kept a little while for others who ask the same. */
enum { KEPT_RECORD_BYTES_MIN = 16 << 10 };
#define KEEP_TIME SECOND

enum { RUN_BYTES_MAX = 64 << 10 }; /* Unless it is one record. */

/* Consecutive records of one view. A subscriber gets them all, or else is replayed them. */
struct run {
    struct slice records;
    struct slice last;
    uint32_t count;
    bool is_searched; /* For a long number, which happens only if some client cannot read one. */
    bool has_long_number;
};

/* NULL for one that has been closed or moved since the worker wrote. */
static struct view *find_view(const struct router_core *core, const struct worker_link *worker,
                              uint64_t handle)
{
    struct view *view = handles_find(&core->views, handle);
    return view && view->worker == worker ? view : NULL;
}

static bool is_open_on_worker(const struct view *view)
{
    return view->state != VIEW_OPENING && !view->is_moving;
}

static bool take_record(struct slice *records, struct slice *record)
{
    struct update update;
    return update_take(records, record) && update_decode(*record, &update);
}

static void fall_behind(struct router_core *core, struct view *view,
                        struct subscription *subscription, bool is_first)
{
    if (!is_first) {
        subscription->start = view->last;
        subscription->start.position = view_through(view);
    }
    if (!view->backlog)
        view->backlog = backlog_new(&core->backlogs, view);
    laggard_add(core, subscription, view->backlog->end);
}

static bool can_read(const struct connection *connection, struct run *run)
{
    if (connection->reads_long_numbers)
        return true;
    if (!run->is_searched)
        run->has_long_number = updates_before_long_number(run->records) < run->records.size;
    run->is_searched = true;
    return !run->has_long_number;
}

/* The hot path: its loop runs once for each subscriber, however long the run is. */
static void deliver_run(struct router_core *core, struct view *view, struct run run, bool is_first)
{
    bool fits = run.records.size <= CHUNK_BYTES_MAX && !list_is_empty(&view->live);
    struct start after = start_after(run.last);
    struct span span = fits ? outboxes_share(core, run.records) : (struct span){0};
    LIST_EACH (struct subscription, subscription, &view->live, in_view) {
        struct outbox *outbox = &subscription->connection->outbox;
        bool is_there = outbox_ends_with(outbox, span);
        if (subscription->credit < run.count || !(is_there || (fits && outbox_has_room(outbox))) ||
            !can_read(subscription->connection, &run) ||
            (!guard_keeps_pace(subscription, view) &&
             after.position > guard_through(subscription))) {
            fall_behind(core, view, subscription, is_first);
            continue;
        }
        if (!is_there)
            outbox_put_run(core, outbox, span, run.count);
        outbox_put_stream(outbox, subscription->stream);
        subscription->credit -= run.count;
    }
    for (struct slice record; update_take(&run.records, &record);) {
        if (view->backlog)
            backlog_append(&core->backlogs, view->backlog, record);
        tally_record(core, view->topic->database, record);
    }
    view->last = after;
    database_reach(core, view->topic->database, view->last.position);
}

void feed_deliver(struct router_core *core, struct view *view, struct slice record, bool is_first)
{
    deliver_run(core, view, (struct run){record, record, .count = 1}, is_first);
}

/* With many views, each update would wait for memory thrice: its handle, view and subscription. */
PREFETCHER void prefetch_ahead(const struct router_core *core, const uint64_t *handles,
                               size_t count)
{
    enum { STAGE = 3 };
    if (count <= 3 * STAGE)
        return;
    handles_prefetch(&core->views, handles[3 * STAGE]);
    prefetch(handles_find(&core->views, handles[2 * STAGE]), sizeof(struct view));
    const struct view *view = handles_find(&core->views, handles[STAGE]);
    if (view) {
        prefetch(view->live.ends.next, CACHE_LINE_BYTES);
        prefetch(view->topic, CACHE_LINE_BYTES);
    }
}

/* The records for the first of `handles`, as far as it repeats. False if one is malformed. */
static bool take_run(struct slice *records, const uint64_t *handles, size_t count, struct run *run)
{
    *run = (struct run){.records = slice_of(records->data, 0)};
    do {
        if (!take_record(records, &run->last))
            return false;
        run->records.size += run->last.size;
    } while (++run->count < count && handles[run->count] == handles[0] &&
             records->size >= UPDATE_HEADER_BYTES &&
             run->records.size + load_le32(records->data) <= RUN_BYTES_MAX);
    return true;
}

static bool take_updates(struct router_core *core, const struct worker_link *worker,
                         const Wire__ViewUpdates *updates)
{
    struct slice records = slice_of_wire(updates->records);
    struct run run;
    for (size_t i = 0; i < updates->n_views; i += run.count) {
        prefetch_ahead(core, updates->views + i, updates->n_views - i);
        if (!take_run(&records, updates->views + i, updates->n_views - i, &run))
            return false;
        struct view *view = find_view(core, worker, updates->views[i]);
        if (!view)
            continue;
        if (view->purpose != PURPOSE_WATCH || !is_open_on_worker(view))
            return false;
        deliver_run(core, view, run, false);
        if (view->state == VIEW_BEHIND)
            progress_note(core, view->topic->database);
    }
    return true;
}

/* Those who asked once the head was past `position` may have seen a later commit acknowledged, so
 * this view is not for them: they share the next. */
static void turn_back_latecomers(struct router_core *core, struct view *view, uint64_t position)
{
    LIST_EACH (struct subscription, subscription, &view->live, in_view) {
        if (subscription->start.kind == START_AT_HEAD && subscription->asked_head > position) {
            view_leave(core, subscription);
            view_join(core, subscription);
        }
    }
}

static void conclude(struct router_core *core, struct view *view)
{
    view_retire(core, view, false);
    LIST_EACH (struct subscription, subscription, &view->live, in_view)
        subscription_conclude(core, subscription);
}

static void keep_or_close_opening(struct router_core *core, struct view *view,
                                  const Wire__Opened *opened)
{
    struct opening *opening = view->opening;
    if (!opening || view->last.kind != START_AT_HEAD ||
        opened->record.len < KEPT_RECORD_BYTES_MIN ||
        opened->position < view->topic->database->head) {
        view_close_opening(core, view);
        return;
    }
    opening->position = opened->position;
    opening->kept_until = core->now + KEEP_TIME;
    list_append(&core->kept, &opening->in_kept);
    view->backlog = backlog_new(&core->backlogs, view);
}

static void await_scanned(struct view *view)
{
    list_append(&database_post(view->topic->database, view->worker)->arriving, &view->in_waiting);
}

/* Its subscribers hear nothing of a move, unless the new worker lacks the history to go on. */
static void take_moved(struct router_core *core, struct view *view, const Wire__Opened *opened)
{
    view->is_moving = false;
    if (opened->record.len) {
        feed_deliver(core, view, slice_of_wire(opened->record), false);
        progress_note(core, view->topic->database);
    }
    if (opened->current)
        await_scanned(view);
}

static bool take_opened(struct router_core *core, struct view *view, const Wire__Opened *opened)
{
    struct shape *shape = shape_intern(core, view->topic->database->tenant, opened->shape);
    if (!shape)
        return false;
    keep_or_close_opening(core, view, opened);
    /* A one-shot has a view of its own, which a cursor may pin to an earlier position. */
    if (view->purpose == PURPOSE_WATCH)
        turn_back_latecomers(core, view, opened->position);
    view->shape = shape;
    view_set_state(core, view, VIEW_BEHIND);
    LIST_EACH (struct subscription, subscription, &view->live, in_view) {
        view_begin(core, view, subscription);
        /* Rows that turned out wrong hold through no position. */
        bool is_refuted = subscription->start.is_in_doubt && opened->record.len;
        if (subscription->start.kind == START_FROM_BASIS)
            progress_advance(core, subscription, is_refuted ? 0 : subscription->start.position);
    }
    if (opened->record.len) {
        feed_deliver(core, view, slice_of_wire(opened->record), true);
        LIST_EACH (struct subscription, subscription, &view->live, in_view)
            progress_advance(core, subscription, view->last.position);
    }
    if (view->purpose != PURPOSE_WATCH)
        conclude(core, view);
    else if (opened->current)
        await_scanned(view);
    return true;
}

static struct ending *ending_new(const Wire__Failed *failed)
{
    struct ending *ending = memory_new(sizeof *ending);
    ending->position = failed->position;
    ending->is_withheld = failed->cause == WIRE__FAILED__CAUSE__WITHHELD;
    if (failed->cause == WIRE__FAILED__CAUSE__REVOKED)
        ending->cause = WIRE__ENDED__CAUSE__REVOKED;
    else if (failed->cause == WIRE__FAILED__CAUSE__REDEFINED)
        ending->cause = WIRE__ENDED__CAUSE__REDEFINED;
    else
        error_from_wire(&ending->error, failed->error);
    return ending;
}

static void review_if_guard(struct router_core *core, const struct view *view)
{
    if (view->pass && view->pass->guard)
        guard_review(core, view->pass->subscription);
}

static void take_admitted(struct router_core *core, struct view *view,
                          const Wire__Admitted *admitted)
{
    view->is_moving = false;
    guard_admitted(core, view, admitted);
    if (admitted->current && view->state != VIEW_OVER)
        await_scanned(view);
}

static void take_failed(struct router_core *core, struct view *view, const Wire__Failed *failed)
{
    if (view->state == VIEW_OPENING && view->opening) {
        uint64_t position = view->opening->position;
        view_close_opening(core, view);
        turn_back_latecomers(core, view, position);
    }
    view->ending = ending_new(failed);
    if (view->purpose == PURPOSE_ADMIT && failed->position)
        view->last.position = failed->position - 1;
    conclude(core, view);
    review_if_guard(core, view);
}

static void take_explained(struct router_core *core, struct view *view,
                           const Wire__Explained *explained)
{
    LIST_EACH (struct subscription, subscription, &view->live, in_view) {
        if (view->purpose == PURPOSE_CHECK)
            definitions_checked(core, subscription, explained->json);
        else
            outbox_put_answer(core, subscription->connection, subscription->stream,
                              slice_of_wire(explained->json));
    }
    conclude(core, view);
}

static bool take_behind(struct router_core *core, const struct worker_link *worker,
                        const Wire__Behind *behind)
{
    for (size_t i = 0; i < behind->n_views; i++) {
        struct view *view = find_view(core, worker, behind->views[i]);
        if (!view)
            continue;
        if (!is_open_on_worker(view))
            return false;
        link_remove(&view->in_waiting);
        view_set_state(core, view, VIEW_BEHIND);
        view->last.position = later(view->last.position, behind->through);
        database_reach(core, view->topic->database, behind->through);
        progress_note(core, view->topic->database);
        review_if_guard(core, view);
    }
    return true;
}

static bool take_current(struct router_core *core, const struct worker_link *worker,
                         const Wire__Current *current)
{
    for (size_t i = 0; i < current->n_views; i++) {
        struct view *view = find_view(core, worker, current->views[i]);
        if (view && !is_open_on_worker(view))
            return false;
        if (view)
            await_scanned(view);
    }
    return true;
}

static bool can_merge(const struct view *view, const struct view *main, uint64_t scanned)
{
    return !view->opening && main->state == VIEW_CURRENT && view->worker == main->worker &&
           view->last.position <= scanned && main->last.position <= scanned &&
           digest_equal(view->last.digest, main->last.digest) &&
           view->last.row_count == main->last.row_count;
}

/* A main view never merges, so no laggard comes here with a prelude. */
static void merge(struct router_core *core, struct view *view, struct view *main)
{
    LIST_DRAIN (struct subscription, subscription, &view->live, in_view) {
        list_append(&main->live, &subscription->in_view);
        subscription->view = main;
    }
    LIST_DRAIN (struct subscription, subscription, &view->lagging, in_view) {
        if (!main->backlog)
            main->backlog = backlog_new(&core->backlogs, main);
        subscription->prelude = (struct cursor){view->backlog, subscription->offset};
        view->backlog->references++;
        subscription->offset = main->backlog->end;
        list_append(&main->lagging, &subscription->in_view);
        subscription->view = main;
    }
    main->references += view->references;
    view->references = 1;
    view_release(core, view);
}

static void take_scanned(struct router_core *core, const struct worker_link *worker,
                         const Wire__Scanned *scanned)
{
    struct database *database = database_find(core, scanned->database);
    if (!database)
        return;
    struct post *post = database_post(database, worker);
    post->scanned = scanned->position;
    post->is_remote = worker->is_remote;
    database_reach(core, database, scanned->position);
    progress_note(core, database);
    LIST_DRAIN (struct view, view, &post->arriving, in_waiting) {
        struct topic *topic = view->topic;
        link_remove(&view->in_waiting);
        view_set_state(core, view, VIEW_CURRENT);
        if (view->pass)
            list_include(&database->gated, &view->pass->in_gated);
        else if (!topic->main || topic->main == view)
            topic->main = view;
        else if (can_merge(view, topic->main, scanned->position))
            merge(core, view, topic->main);
        else
            list_append(&core->duplicates, &view->in_waiting);
    }
    guards_review(core, database);
}

static bool is_whole(const struct view *view, const Wire__Opened *opened)
{
    struct slice rest = slice_of_wire(opened->record), record;
    return opened->shape && (rest.size ? take_record(&rest, &record) && !rest.size
                                       : view->last.kind == START_FROM_BASIS);
}

/* Whether a view of this purpose, in this state, can get this answer. */
static bool is_due(const struct view *view, const Wire__FromWorker *message)
{
    if (message->kind_case == WIRE__FROM_WORKER__KIND_FAILED)
        return true;
    if (is_open_on_worker(view))
        return false;
    if (view->purpose == PURPOSE_WATCH || view->purpose == PURPOSE_ONCE)
        return message->kind_case == WIRE__FROM_WORKER__KIND_OPENED &&
               is_whole(view, message->opened);
    return message->kind_case == (view->purpose == PURPOSE_ADMIT
                                      ? WIRE__FROM_WORKER__KIND_ADMITTED
                                      : WIRE__FROM_WORKER__KIND_EXPLAINED);
}

/* The messages that may end a view's last subscription hold the view meanwhile. */
static bool take_turning_point(struct router_core *core, const struct worker_link *worker,
                               uint64_t handle, const Wire__FromWorker *message)
{
    struct view *view = find_view(core, worker, handle);
    if (!view || !is_due(view, message))
        return !view;
    bool is_sound = true;
    view->references++;
    if (message->kind_case == WIRE__FROM_WORKER__KIND_OPENED && view->is_moving)
        take_moved(core, view, message->opened);
    else if (message->kind_case == WIRE__FROM_WORKER__KIND_OPENED)
        is_sound = take_opened(core, view, message->opened);
    else if (message->kind_case == WIRE__FROM_WORKER__KIND_ADMITTED)
        take_admitted(core, view, message->admitted);
    else if (message->kind_case == WIRE__FROM_WORKER__KIND_FAILED)
        take_failed(core, view, message->failed);
    else
        take_explained(core, view, message->explained);
    view_release(core, view);
    return is_sound;
}

bool feed_take(struct router_core *core, struct worker_link *worker,
               const Wire__FromWorker *message)
{
    switch (message->kind_case) {
    case WIRE__FROM_WORKER__KIND_UPDATES:
        return take_updates(core, worker, message->updates);
    case WIRE__FROM_WORKER__KIND_SCANNED:
        take_scanned(core, worker, message->scanned);
        break;
    case WIRE__FROM_WORKER__KIND_OPENED:
        return take_turning_point(core, worker, message->opened->view, message);
    case WIRE__FROM_WORKER__KIND_ADMITTED:
        return take_turning_point(core, worker, message->admitted->view, message);
    case WIRE__FROM_WORKER__KIND_FAILED:
        return take_turning_point(core, worker, message->failed->view, message);
    case WIRE__FROM_WORKER__KIND_EXPLAINED:
        return take_turning_point(core, worker, message->explained->view, message);
    case WIRE__FROM_WORKER__KIND_BEHIND:
        return take_behind(core, worker, message->behind);
    case WIRE__FROM_WORKER__KIND_CURRENT:
        return take_current(core, worker, message->current);
    case WIRE__FROM_WORKER__KIND_COSTS:
        survey_take(&worker->respondent, &message->costs->base);
        return true;
    case WIRE__FROM_WORKER__KIND_COUNTERS:
        worker->evaluations = message->counters->evaluations;
        worker->reruns = message->counters->reruns;
        worker->sweeps = message->counters->sweeps;
        break;
    default:
        break;
    }
    return true;
}
