/* Ending views of a tenant that keeps more than its share of memory. Growth is refused at the
 * share, so this happens when the share falls: other tenants have come, or the ceiling is lower. */
#include "worker/station.h"

/* Each database decides alone, and the tenant's large views may all be in another. So a view that
 * is smaller than this part of the tenant's mean is spared. */
enum { SPARED_FRACTION = 4 };

struct weighed_view {
    struct view *view;
    size_t bytes;
};

/* With its part of what its family holds. */
static size_t weigh(const struct view *view)
{
    const struct family *family = view->family;
    size_t shared = family->charge.bytes;
    for (const struct view_index *index = family->indexes; index; index = index->next)
        shared += index->charge.bytes;
    return view->charge.bytes + shared / family->views.count;
}

static int largest_then_newest(const void *left, const void *right)
{
    const struct weighed_view *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->view->id < b->view->id) - (a->view->id > b->view->id);
}

void station_shed(struct station *station, struct desk *desk)
{
    size_t least = quota_mean_kept(station->quota) / SPARED_FRACTION;
    view_vector views = {0};
    VECTOR(struct weighed_view) large = {0};
    viewset_list(&station->views, &views);
    VECTOR_EACH (view, &views) {
        struct weighed_view weighed = {*view, weigh(*view)};
        if (weighed.bytes >= least)
            VECTOR_PUSH(&large, weighed);
    }
    if (large.items)
        qsort(large.items, large.count, sizeof *large.items, largest_then_newest);
    VECTOR_EACH (weighed, &large) {
        if (!quota_is_exceeded(station->quota))
            break;
        viewset_remove(&station->views, weighed->view);
        desk_refuse(desk, weighed->view);
    }
    VECTOR_FREE(&large);
    VECTOR_FREE(&views);
}
