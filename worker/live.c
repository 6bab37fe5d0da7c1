/* The live lane's turn: take in views from other lanes, follow the head, answer what is quick. */
#include "proto/limits.h"
#include "worker/lane_db.h"
#include "worker/views/advance.h"
#include "worker/views/resolve.h"

enum { PARSED_BYTES_PER_STEP = 16 };
/* The tick of an interval that cannot be written stops reads no longer than this. */
enum { TICK_WAIT_MS = 1000 };

/* With no views to step, the reader can jump. */
static bool reach_start(struct lane_db *db, struct lane_context *ctx)
{
    if (db->has_position &&
        (db->views.view_count || db->waiting.root ||
         reader_position(db->reader) + ctx->settings->rewind_positions >= db->head))
        return true;
    db->head = reader_head(db->reader); /* The one last heard of may be trimmed. */
    struct error error;
    if (!lane_db_seek(db, db->head, &error))
        return true;
    for (struct view *view; (view = lane_db_first_queued(db));)
        context_fail(ctx, view, &error);
    return false;
}

/* Only a view that is open, and near or fresh from the sweep, is worth going back for. */
static void send_away_late_views(struct lane_db *db, struct lane_context *ctx, uint64_t position)
{
    view_vector kept = {0};
    for (struct view *view; (view = queue_first(&db->waiting)) && view->position < position;) {
        view_dequeue(view);
        if (view->opening)
            context_send(ctx, view, opening_goes_on(view->opening) ? LANE_SWEEP : LANE_QUICK);
        else if (!view->is_swept && position - view->position > ctx->settings->rewind_positions)
            context_send(ctx, view, LANE_SWEEP);
        else
            VECTOR_PUSH(&kept, view);
    }
    VECTOR_EACH (view, &kept)
        view_enqueue(*view, &db->waiting, (*view)->position);
    VECTOR_FREE(&kept);
}

/* Goes back for views that the head has passed since they were handed over. Meanwhile the others
 * stand still, so this always catches up. */
static bool catch_up_late_views(struct lane_db *db, struct lane_context *ctx)
{
    uint64_t position = reader_position(db->reader);
    send_away_late_views(db, ctx, position);
    struct view *view = queue_first(&db->waiting);
    if (!view || view->position >= position)
        return true;
    struct error error;
    while (view && view->position < position && lane_db_seek(db, view->position, &error)) {
        resolve_lost(ctx, view, db->reader, &error);
        view = queue_first(&db->waiting);
    }
    if (!db->has_position && lane_db_seek(db, position, &error)) {
        lane_db_lose_all(db, ctx, &error);
        return false;
    }
    while (reader_position(db->reader) < position) {
        while ((view = queue_first(&db->waiting)) && view->position == reader_position(db->reader))
            lane_db_admit(db, &db->joining, view, ctx);
        if (!lane_db_step(db, &db->joining, ctx))
            return false;
    }
    view_vector joined = lane_db_take_views(db, &db->joining);
    VECTOR_EACH (each, &joined) {
        if (instance_bundle_size(&(*each)->instance)) {
            instance_vector bundled = family_set_unpack(&db->views.families, &(*each)->instance);
            VECTOR_FREE(&bundled);
        }
        viewset_add(&db->views, *each);
        outbox_current(&ctx->outbox, (*each)->instance.id);
    }
    VECTOR_FREE(&joined);
    return true;
}

/* True when none is left that starts at the reader's position. */
static bool admit_waiting(struct lane_db *db, struct lane_context *ctx, uint64_t work_limit)
{
    for (struct view *view;
         (view = queue_first(&db->waiting)) && view->position == reader_position(db->reader);) {
        if (context_work(ctx) >= work_limit)
            return false;
        bool was_open = !view->opening;
        if (lane_db_admit(db, &db->views, view, ctx) && was_open)
            outbox_current(&ctx->outbox, view->instance.id);
    }
    return true;
}

static bool follow_head(struct lane_db *db, struct lane_context *ctx)
{
    uint64_t work_limit = context_turn_end(ctx);
    for (;;) {
        bool is_admitted = admit_waiting(db, ctx, work_limit);
        if (reader_position(db->reader) >= db->head)
            return true;
        /* Many views that start at one position must not delay the open ones, so the step is taken
         * anyway. The sweep takes those that are left behind. */
        if (is_admitted && context_work(ctx) >= work_limit)
            return true;
        if (!lane_db_step(db, &db->views, ctx))
            return false;
        if (!is_admitted)
            return true;
    }
}

static bool awaits_tick(struct lane_db *db, const struct opening *opening, int64_t now_ms)
{
    struct reader *reader = db->reader;
    if (reader_next_boundary(reader, slice_of(NULL, 0), reader_time(reader)) > opening->asked_at)
        return false;
    if (!db->tick_deadline || db->tick_awaited_at != reader_position(reader))
        db->tick_deadline = now_ms + TICK_WAIT_MS;
    db->tick_awaited_at = reader_position(reader);
    return now_ms < db->tick_deadline;
}

/* A request that reads the clock steps aside, so that it holds up no other. */
static void await_clock(struct lane_db *db, struct lane_context *ctx, struct view *view)
{
    struct opening *opening = view->opening;
    if (!opening->tick_deadline) {
        opening->tick_deadline = ctx->now_ms + TICK_WAIT_MS_MAX;
        Wire__Tick awaited = WIRE__TICK__INIT;
        awaited.database = db->database;
        awaited.time = opening->awaited_time;
        outbox_put(&ctx->outbox, FROM_WORKER(AWAITED, awaited, &awaited));
    }
    view_dequeue(view);
    view_enqueue(view, &db->awaiting_clock, (uint64_t)opening->tick_deadline);
}

/* Once time has moved they are all resolved again. Until then, those that are overdue fail. */
static void review_clock_waits(struct lane_db *db, struct lane_context *ctx)
{
    bool has_moved = db->clock_seen != reader_time(db->reader);
    db->clock_seen = reader_time(db->reader);
    for (struct view *view; (view = queue_first(&db->awaiting_clock));) {
        if (has_moved) {
            view_dequeue(view);
            view_enqueue(view, &db->requests, db->request_count++);
        } else if ((int64_t)view_rank(view) <= ctx->now_ms) {
            struct error error;
            error_set(&error, ERROR_UNAVAILABLE,
                      "the request reads the clock, and the journal cannot record its time");
            context_fail(ctx, view, &error);
        } else {
            return;
        }
    }
}

/* As resolve_view(), if the tenant has room to parse the request and to keep what that gives. */
static bool resolve_charged(struct lane_db *db, struct lane_context *ctx, struct view *view)
{
    enum { CACHE_AND_VIEW = 2 }; /* References to a query that nothing else pays for. */
    struct opening *opening = view->opening;
    if (context_reserve_parsing(ctx, buffer_slice(&opening->open))) {
        if (!resolve_view(ctx, view, db->reader))
            return false;
        if (opening->awaited_time) {
            await_clock(db, ctx, view);
            return false;
        }
        opening->query_bytes = view->instance.query->references <= CACHE_AND_VIEW
                                   ? query_bytes(view->instance.query)
                                   : 0;
        if (charge_try(&view->charge, view_bytes(view), opening->memory_use))
            return true;
    }
    context_refuse(ctx, view);
    return false;
}

/* Returns when the next request can be answered, if that does not hang on the head. */
static int64_t answer_requests(struct lane_db *db, struct lane_context *ctx)
{
    uint64_t work_limit = context_turn_end(ctx);
    for (struct view *view; (view = queue_first(&db->requests));) {
        if (context_work(ctx) >= work_limit || view->position > reader_position(db->reader))
            return ctx->now_ms;
        if (awaits_tick(db, view->opening, ctx->now_ms))
            return db->tick_deadline;
        ctx->work += ADMISSION_STEPS + view->opening->open.size / PARSED_BYTES_PER_STEP;
        if (!view->instance.query && !resolve_charged(db, ctx, view))
            continue;
        if (view->opening->is_pinned && view->position != reader_position(db->reader)) {
            view_dequeue(view);
            view_enqueue(view, &db->waiting, view->position);
        } else {
            lane_db_admit(db, &db->views, view, ctx);
        }
    }
    return NO_DEADLINE;
}

/* False if the reader needs more turns to get ready, between which other databases get theirs. */
static bool get_reader_ready(struct lane_db *db)
{
    if (queue_first(&db->requests))
        return reader_get_ready(db->reader, READ_QUERIES);
    bool has_steps = db->views.view_count && reader_position(db->reader) < db->head;
    return !has_steps || reader_get_ready(db->reader, READ_CHANGES);
}

/* Of a queue that is ranked by deadlines, unless `other` is earlier. */
static int64_t first_deadline(const struct tree *queue, int64_t other)
{
    const struct view *view = queue_first(queue);
    return view && (int64_t)view_rank(view) < other ? (int64_t)view_rank(view) : other;
}

int64_t live_turn(struct lane_db *db, struct lane_context *ctx)
{
    if (!reach_start(db, ctx))
        return NO_DEADLINE;
    if (!get_reader_ready(db) || !catch_up_late_views(db, ctx) || !follow_head(db, ctx))
        return ctx->now_ms;
    review_clock_waits(db, ctx);
    int64_t deadline = answer_requests(db, ctx);
    send_pending_deltas(&db->views, ctx, db->reader, ctx->now_ms);
    struct error error;
    if (reader_check(db->reader, &error)) {
        db->has_position = false;
        lane_db_lose_all(db, ctx, &error);
        return ctx->now_ms;
    }
    if (db->views.view_count)
        outbox_scanned(&ctx->outbox, db->database, reader_position(db->reader));
    if (reader_position(db->reader) < db->head || db->waiting.root)
        return ctx->now_ms;
    return first_deadline(&db->views.coalescing, first_deadline(&db->awaiting_clock, deadline));
}
