/* A turn of the quick or the long lane: one evaluation. */
#include "worker/station.h"
#include "worker/views/open.h"
#include "worker/views/resolve.h"

/* A cursor ages from when its position stopped being the head. */
static int check_cursor_age(const struct view *view, struct reader *reader, struct error *error)
{
    if (view->opening->superseded_since == INSTANT_PAST || !view->opening->is_pinned ||
        view->position == reader_head(reader))
        return 0;
    if (reader_seek(reader, view->position + 1, error))
        return (int)error->code;
    if (reader_time(reader) >= view->opening->superseded_since)
        return 0;
    return FAIL(error, ERROR_HISTORY_UNAVAILABLE,
                "the cursor has expired: without the \"history\" right one lasts five minutes");
}

static void evaluate_at(struct station *station, struct view *view, struct desk *desk,
                        struct reader *reader, uint64_t position)
{
    struct error error;
    bool is_short_of_room = station_bound_past(station, reader) < desk->settings->query_bytes;
    if (check_cursor_age(view, reader, &error) || reader_seek(reader, position, &error)) {
        if (error.code == ERROR_TOO_EXPENSIVE && is_short_of_room &&
            !opening_goes_on(view->opening))
            quota_refuse(station->quota, &error);
        resolve_lost(desk, view, reader, &error);
        return;
    }
    /* The seek has made the way back in one order, and scans may make it in another. */
    charge_add(&station->past, 2 * reader_past_bytes(reader));
    if ((view->opening->is_pinned || resolution_stands(desk, view, reader)) &&
        open_view(desk, view, &station->views, reader))
        desk_send(desk, view, LANE_LIVE);
}

int64_t query_turn(struct station *station, struct desk *desk)
{
    struct view *view = queue_first(&station->requests);
    if (!view)
        return NO_DEADLINE;
    view_dequeue(view);
    uint64_t head = reader_head(station->reader);
    const struct query *query = view->query;
    if (atomic_load(&view->cancelled)) {
        desk_send(desk, view, LANE_NONE);
    } else if (!view->opening->is_pinned ||
               view->position + desk->settings->rewind_positions >= head) {
        evaluate_at(station, view, desk, station->reader,
                    view->opening->is_pinned ? view->position : head);
    } else {
        /* The far past is rebuilt for this query's attributes alone, and then forgotten. */
        struct reader *past = reader_new(station->reading, station->database);
        if (!query->reads.has_any && !view->opening->guard) {
            reader_restrict(past, query->reads.attributes, query->reads.count);
            withheld_keep_exact(past);
            schema_keep_exact(past);
        }
        evaluate_at(station, view, desk, past, view->position);
        reader_destroy(&past);
    }
    return station->requests.root ? desk->now_ms : NO_DEADLINE;
}
