/* Ending views of a tenant that keeps more than its share of memory. Growth is refused at the
 * share, so this happens when the share falls: other tenants have come, or the ceiling is lower. */
#include "worker/lane_db.h"

/* Each database decides alone, and the tenant's large views may all be in another. So a view that
 * is smaller than this part of the tenant's mean is spared. */
enum { SPARED_FRACTION = 4 };

struct weighed_view {
    struct view *view;
    size_t bytes;
};

/* With its part of what its family and its callees hold. */
static size_t weigh(const struct view *view)
{
    const struct family *family = view->instance.family;
    size_t shared = family->charge.bytes;
    for (const struct instance_index *index = family->indexes; index; index = index->next)
        shared += index->charge.bytes;
    return view->charge.bytes + instance_shared_bytes(&view->instance) +
           shared / family->instances.count;
}

static int largest_then_newest(const void *left, const void *right)
{
    const struct weighed_view *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->view->instance.id < b->view->instance.id) -
           (a->view->instance.id > b->view->instance.id);
}

void lane_db_shed(struct lane_db *db, struct lane_context *ctx)
{
    size_t least = quota_mean_kept(db->quota) / SPARED_FRACTION;
    view_vector views = {0};
    VECTOR(struct weighed_view) large = {0};
    family_set_rest(&db->views.families);
    db->views.families.last_mark++;
    viewset_list(&db->views, &views);
    VECTOR_EACH (view, &views) {
        struct weighed_view weighed = {*view, weigh(*view)};
        if (weighed.bytes >= least)
            VECTOR_PUSH(&large, weighed);
    }
    if (large.items)
        qsort(large.items, large.count, sizeof *large.items, largest_then_newest);
    VECTOR_EACH (weighed, &large) {
        if (!quota_is_exceeded(db->quota))
            break;
        viewset_remove(&db->views, weighed->view);
        context_refuse(ctx, weighed->view);
        family_set_rest(&db->views.families);
    }
    VECTOR_FREE(&large);
    VECTOR_FREE(&views);
}
