/* The live lane's turn: take in views from other lanes, follow the head, answer what is quick. */
#include "worker/station.h"
#include "worker/views/advance.h"
#include "worker/views/resolve.h"

enum { PARSED_BYTES_PER_STEP = 16 };
enum { TICK_WAIT_MS = 1000 }; /* A tick that cannot be written stops reads no longer than this. */

/* With no views to step, the reader can jump. */
static bool reach_start(struct station *station, struct desk *desk)
{
    if (station->has_position &&
        (station->views.view_count || station->waiting.root ||
         reader_position(station->reader) + desk->settings->rewind_positions >= station->head))
        return true;
    station->head = reader_head(station->reader); /* The one last heard of may be trimmed. */
    struct error error;
    if (!station_seek(station, station->head, &error))
        return true;
    for (struct view *view;
         (view = queue_first(&station->waiting)) || (view = queue_first(&station->requests));)
        desk_fail(desk, view, &error);
    return false;
}

/* Only a view that is open, and near or fresh from the sweep, is worth going back for. */
static void pass_on_stragglers(struct station *station, struct desk *desk, uint64_t position)
{
    view_vector kept = {0};
    for (struct view *view; (view = queue_first(&station->waiting)) && view->position < position;) {
        view_dequeue(view);
        if (view->opening)
            desk_send(desk, view, opening_goes_on(view->opening) ? LANE_SWEEP : LANE_QUICK);
        else if (!view->is_swept && position - view->position > desk->settings->rewind_positions)
            desk_send(desk, view, LANE_SWEEP);
        else
            VECTOR_PUSH(&kept, view);
    }
    VECTOR_EACH (view, &kept)
        view_enqueue(*view, &station->waiting, (*view)->position);
    VECTOR_FREE(&kept);
}

/* Goes back for views that the head has passed since they were handed over. Meanwhile the others
 * stand still, so this always catches up. */
static bool collect_stragglers(struct station *station, struct desk *desk)
{
    uint64_t position = reader_position(station->reader);
    pass_on_stragglers(station, desk, position);
    struct view *view = queue_first(&station->waiting);
    if (!view || view->position >= position)
        return true;
    struct error error;
    while (view && view->position < position && station_seek(station, view->position, &error)) {
        resolve_lost(desk, view, station->reader, &error);
        view = queue_first(&station->waiting);
    }
    if (!station->has_position && station_seek(station, position, &error)) {
        station_lose_all(station, desk, &error);
        return false;
    }
    while (reader_position(station->reader) < position) {
        while ((view = queue_first(&station->waiting)) &&
               view->position == reader_position(station->reader))
            station_admit(station, &station->joining, view, desk);
        if (!station_step(station, &station->joining, desk))
            return false;
    }
    view_vector joined = station_take_views(station, &station->joining);
    VECTOR_EACH (each, &joined) {
        viewset_add(&station->views, *each);
        outbox_current(&desk->outbox, (*each)->id);
    }
    VECTOR_FREE(&joined);
    return true;
}

/* True when none is left that starts at the reader's position. */
static bool admit_waiting(struct station *station, struct desk *desk, uint64_t work_limit)
{
    for (struct view *view; (view = queue_first(&station->waiting)) &&
                            view->position == reader_position(station->reader);) {
        if (desk_work(desk) >= work_limit)
            return false;
        bool was_open = !view->opening;
        if (station_admit(station, &station->views, view, desk) && was_open)
            outbox_current(&desk->outbox, view->id);
    }
    return true;
}

static bool follow_head(struct station *station, struct desk *desk)
{
    uint64_t work_limit = desk_turn_end(desk);
    for (;;) {
        bool is_admitted = admit_waiting(station, desk, work_limit);
        if (reader_position(station->reader) >= station->head)
            return true;
        /* A crowd at one position does not hold up the rest: the sweep takes those left behind. */
        if (is_admitted && desk_work(desk) >= work_limit)
            return true;
        if (!station_step(station, &station->views, desk))
            return false;
        if (!is_admitted)
            return true;
    }
}

static bool awaits_tick(struct station *station, const struct opening *opening, int64_t now_ms)
{
    struct reader *reader = station->reader;
    if (reader_next_boundary(reader, slice_of(NULL, 0), reader_time(reader)) > opening->asked_at)
        return false;
    if (!station->tick_deadline || station->tick_awaited_at != reader_position(reader))
        station->tick_deadline = now_ms + TICK_WAIT_MS;
    station->tick_awaited_at = reader_position(reader);
    return now_ms < station->tick_deadline;
}

/* As resolve_view(), if the tenant has room to parse the request and to keep what that gives. */
static bool resolve_charged(struct station *station, struct desk *desk, struct view *view)
{
    enum { CACHE_AND_VIEW = 2 }; /* References to a query that nothing else pays for. */
    struct opening *opening = view->opening;
    if (desk_reserve_parsing(desk, buffer_slice(&opening->open))) {
        if (!resolve_view(desk, view, station->reader))
            return false;
        opening->query_bytes =
            view->query->references <= CACHE_AND_VIEW ? query_bytes(view->query) : 0;
        if (charge_try(&view->charge, view_bytes(view), opening->memory_use))
            return true;
    }
    desk_refuse(desk, view);
    return false;
}

/* Returns when the next request can be answered, if that does not hang on the head. */
static int64_t answer_requests(struct station *station, struct desk *desk)
{
    uint64_t work_limit = desk_turn_end(desk);
    for (struct view *view; (view = queue_first(&station->requests));) {
        if (desk_work(desk) >= work_limit || view->position > reader_position(station->reader))
            return desk->now_ms;
        if (awaits_tick(station, view->opening, desk->now_ms))
            return station->tick_deadline;
        desk->work += ADMISSION_STEPS + view->opening->open.size / PARSED_BYTES_PER_STEP;
        if (!view->query && !resolve_charged(station, desk, view))
            continue;
        if (view->opening->is_pinned && view->position != reader_position(station->reader)) {
            view_dequeue(view);
            view_enqueue(view, &station->waiting, view->position);
        } else {
            station_admit(station, &station->views, view, desk);
        }
    }
    return NO_DEADLINE;
}

/* False if the reader needs more turns to get ready, between which other databases get theirs. */
static bool get_reader_ready(struct station *station)
{
    if (queue_first(&station->requests))
        return reader_get_ready(station->reader, READ_QUERIES);
    bool has_steps = station->views.view_count && reader_position(station->reader) < station->head;
    return !has_steps || reader_get_ready(station->reader, READ_CHANGES);
}

int64_t live_turn(struct station *station, struct desk *desk)
{
    if (!reach_start(station, desk))
        return NO_DEADLINE;
    if (!get_reader_ready(station) || !collect_stragglers(station, desk) ||
        !follow_head(station, desk))
        return desk->now_ms;
    int64_t deadline = answer_requests(station, desk);
    release_holds(&station->views, desk, station->reader, desk->now_ms);
    struct error error;
    if (reader_check(station->reader, &error)) {
        station->has_position = false;
        station_lose_all(station, desk, &error);
        return desk->now_ms;
    }
    if (station->views.view_count)
        outbox_scanned(&desk->outbox, station->database, reader_position(station->reader));
    if (reader_position(station->reader) < station->head || station->waiting.root)
        return desk->now_ms;
    const struct view *held = queue_first(&station->views.holding);
    return held && (int64_t)view_rank(held) < deadline ? (int64_t)view_rank(held) : deadline;
}
