#include "worker/lane_db.h"

#include "worker/views/advance.h"
#include "worker/views/open.h"
#include "worker/views/resolve.h"

int lane_db_seek(struct lane_db *db, uint64_t position, struct error *error)
{
    family_set_rest(&db->views.families); /* What closed views have left must not be read there. */
    int code = reader_seek(db->reader, position, error);
    db->has_position = !code;
    return code;
}

size_t lane_db_bound_past(const struct lane_db *db, struct reader *reader)
{
    /* An overlay peaks at thrice its size. A short way back, as to a view that has just opened, is
     * always allowed. */
    enum { PEAK_FACTOR = 3, GRANTED_BYTES = 4 << 20 };
    size_t room = quota_room(db->quota, QUOTA_TEMPORARY) + db->past.bytes;
    size_t bytes = room / PEAK_FACTOR > GRANTED_BYTES ? room / PEAK_FACTOR : GRANTED_BYTES;
    reader_bound_past(reader, bytes);
    return bytes;
}

view_vector lane_db_take_views(struct lane_db *db, struct viewset *set)
{
    view_vector views = {0};
    viewset_list(set, &views);
    VECTOR_EACH (view, &views) {
        viewset_remove(set, *view);
        view_dequeue(*view);
        if (db->has_position)
            (*view)->position = reader_position(db->reader);
    }
    viewset_pack(set, &views);
    return views;
}

void lane_db_lose_all(struct lane_db *db, struct lane_context *ctx, const struct error *error)
{
    struct viewset *sets[] = {&db->views, &db->joining};
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        view_vector views = lane_db_take_views(db, sets[i]);
        VECTOR_EACH (view, &views)
            resolve_lost(ctx, *view, db->reader, error);
        VECTOR_FREE(&views);
    }
}

bool lane_db_step(struct lane_db *db, struct viewset *set, struct lane_context *ctx)
{
    struct step step;
    struct error error;
    if (!reader_step(db->reader, &step, &error)) {
        advance_views(set, ctx, db->reader, &step);
        if (!reader_check(db->reader, &error))
            return true;
    }
    db->has_position = false;
    lane_db_lose_all(db, ctx, &error);
    return false;
}

/* The views that share a bundle all wait at one position, and join the set together. */
static void admit_bundle(struct lane_db *db, struct viewset *set, struct view *view,
                         struct lane_context *ctx)
{
    instance_vector views = family_set_unpack(&set->families, &view->instance);
    VECTOR_EACH (each, &views) {
        view_dequeue(view_of(*each));
        viewset_add(set, view_of(*each));
        if (*each != &view->instance && ctx->lane == LANE_LIVE && set == &db->views)
            outbox_current(&ctx->outbox, (*each)->id);
    }
    VECTOR_FREE(&views);
}

bool lane_db_admit(struct lane_db *db, struct viewset *set, struct view *view,
                   struct lane_context *ctx)
{
    view_dequeue(view);
    ctx->work += ADMISSION_STEPS;
    if (atomic_load(&view->cancelled)) {
        context_send(ctx, view, LANE_NONE);
        return false;
    }
    if (instance_bundle_size(&view->instance)) {
        admit_bundle(db, set, view, ctx);
        return true;
    }
    if (!(view->opening ? open_view : restore_view)(ctx, view, set, db->reader))
        return false;
    viewset_add(set, view);
    return true;
}
