#include "worker/station.h"

#include "worker/views/advance.h"
#include "worker/views/open.h"
#include "worker/views/resolve.h"

int station_seek(struct station *station, uint64_t position, struct error *error)
{
    int code = reader_seek(station->reader, position, error);
    station->has_position = !code;
    return code;
}

size_t station_bound_past(const struct station *station, struct reader *reader)
{
    /* An overlay peaks at thrice its size. A short way back, as to a view that has just opened, is
     * always allowed. */
    enum { PEAK_FACTOR = 3, GRANTED_BYTES = 4 << 20 };
    size_t room = quota_room(station->quota, QUOTA_TEMPORARY) + station->past.bytes;
    size_t bytes = room / PEAK_FACTOR > GRANTED_BYTES ? room / PEAK_FACTOR : GRANTED_BYTES;
    reader_bound_past(reader, bytes);
    return bytes;
}

view_vector station_take_views(struct station *station, struct viewset *set)
{
    view_vector views = {0};
    viewset_list(set, &views);
    VECTOR_EACH (view, &views) {
        viewset_remove(set, *view);
        view_dequeue(*view);
        if (station->has_position)
            (*view)->position = reader_position(station->reader);
    }
    return views;
}

void station_lose_all(struct station *station, struct desk *desk, const struct error *error)
{
    struct viewset *sets[] = {&station->views, &station->joining};
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        view_vector views = station_take_views(station, sets[i]);
        VECTOR_EACH (view, &views)
            resolve_lost(desk, *view, station->reader, error);
        VECTOR_FREE(&views);
    }
}

bool station_step(struct station *station, struct viewset *set, struct desk *desk)
{
    struct step step;
    struct error error;
    if (!reader_step(station->reader, &step, &error)) {
        advance_views(set, desk, station->reader, &step);
        if (!reader_check(station->reader, &error))
            return true;
    }
    station->has_position = false;
    station_lose_all(station, desk, &error);
    return false;
}

bool station_admit(struct station *station, struct viewset *set, struct view *view,
                   struct desk *desk)
{
    view_dequeue(view);
    desk->work += ADMISSION_STEPS;
    if (atomic_load(&view->cancelled)) {
        desk_send(desk, view, LANE_NONE);
        return false;
    }
    if (!(view->opening ? open_view : restore_view)(desk, view, set, station->reader))
        return false;
    viewset_add(set, view);
    return true;
}
