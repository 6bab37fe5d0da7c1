/* The sweep's turn. A pass starts at the oldest position that a view waits at, admits the others as
 * it reaches theirs, and hands them all to the live lane near the head: a whole fleet that resumes
 * costs one read of the journal. */
#include "worker/station.h"
#include "worker/views/resolve.h"

enum {
    /* Views that arrive behind a pass wait this many turns for it to end; then it starts over. */
    PASS_TURNS_BEFORE_RESTART = 256,
    STEPS_PER_MARKED_VIEW = 64, /* Telling the router how far views are takes a small share. */
};

static void start_pass(struct station *station, struct desk *desk)
{
    view_vector views = station_take_views(station, &station->views);
    VECTOR_EACH (view, &views)
        view_enqueue(*view, &station->waiting, (*view)->position);
    VECTOR_FREE(&views);
    station->turns_in_pass = 0;
    desk->counters.sweeps++;

    struct error error;
    struct view *first = queue_first(&station->waiting);
    uint64_t position = first->position;
    if (station_seek(station, position, &error))
        while ((first = queue_first(&station->waiting)) && first->position == position)
            resolve_lost(desk, first, station->reader, &error);
}

static void mark_views(struct station *station, struct desk *desk, const view_vector *views)
{
    VECTOR_EACH (view, views)
        outbox_behind(&desk->outbox, (*view)->id, reader_position(station->reader));
    station->work_at_last_mark = desk_work(desk);
}

static void mark_progress(struct station *station, struct desk *desk)
{
    uint64_t since = desk_work(desk) - station->work_at_last_mark;
    if (since < desk->settings->live_steps + STEPS_PER_MARKED_VIEW * station->views.view_count)
        return;
    view_vector views = {0};
    viewset_list(&station->views, &views);
    mark_views(station, desk, &views);
    VECTOR_EACH (view, &views) {
        if (atomic_load(&(*view)->cancelled)) {
            viewset_remove(&station->views, *view);
            desk_send(desk, *view, LANE_NONE);
        }
    }
    VECTOR_FREE(&views);
}

static void hand_over(struct station *station, struct desk *desk)
{
    view_vector views = station_take_views(station, &station->views);
    mark_views(station, desk, &views);
    VECTOR_EACH (view, &views)
        desk_send(desk, *view, LANE_LIVE);
    VECTOR_FREE(&views);
}

/* True once the pass has reached the head that it aimed at, with everyone aboard. */
static bool sweep_on(struct station *station, struct desk *desk)
{
    uint64_t work_limit = desk_turn_end(desk);
    while (desk_work(desk) < work_limit) {
        uint64_t position = reader_position(station->reader);
        struct view *next =
            station->waiting.root ? queue_first_from(&station->waiting, position) : NULL;
        if (next && next->position == position)
            station_admit(station, &station->views, next, desk);
        else if (position >= station->head)
            return true;
        else if (!station->views.view_count || !station_step(station, &station->views, desk))
            break;
    }
    return false;
}

int64_t sweep_turn(struct station *station, struct desk *desk)
{
    const struct view *first = queue_first(&station->waiting);
    bool is_idle = !station->views.view_count;
    if (!first && is_idle)
        return NO_DEADLINE;
    if (is_idle || (first && first->position < reader_position(station->reader) &&
                    station->turns_in_pass >= PASS_TURNS_BEFORE_RESTART))
        start_pass(station, desk);
    if (!station->has_position)
        return desk->now_ms;
    station->turns_in_pass++;
    if (sweep_on(station, desk)) {
        station->head = reader_head(station->reader);
        if (station->head - reader_position(station->reader) <= desk->settings->rewind_positions)
            hand_over(station, desk);
    }
    mark_progress(station, desk);
    return desk->now_ms;
}
