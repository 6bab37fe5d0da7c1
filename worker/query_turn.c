/* A turn of the quick or the long lane: one evaluation. */
#include "worker/station.h"
#include "worker/views/open.h"

static void evaluate_at(struct station *station, struct view *view, struct desk *desk,
                        struct reader *reader, uint64_t position)
{
    struct error error;
    if (reader_seek(reader, position, &error))
        station_lose(station, view, desk, &error);
    else if (open_view(desk, view, viewset_plan(&station->views, view), reader))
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
    } else if (!view->opening->is_pinned || view->position + REWIND_POSITIONS_MAX >= head) {
        evaluate_at(station, view, desk, station->reader,
                    view->opening->is_pinned ? view->position : head);
    } else {
        /* The far past is rebuilt for this query's attributes alone, and then forgotten. */
        struct reader *past = reader_new(station->reading, station->database);
        if (!query->reads_any_attribute)
            reader_restrict(past, query->read_set, query->read_count);
        evaluate_at(station, view, desk, past, view->position);
        reader_destroy(&past);
    }
    return station->requests.root ? desk->now_ms : NO_DEADLINE;
}
