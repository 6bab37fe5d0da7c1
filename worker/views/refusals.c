#include "worker/views/refusals.h"

#include "base/memory.h"

enum {
    REFUSALS_MAX = 16384, /* Over: all are forgotten. */
    /* A refusal stands for the first of these at its own position, and for the second at others,
     * where the data may have shrunk. */
    SAME_POSITION_MS = 60000,
    OTHER_POSITION_MS = 10000,
    NOTABLE_FRACTION = 8, /* It lapses once the tenant's room has grown by this part. */
};

struct refusal {
    struct slice key; /* Of `request`. */
    uint64_t request;
    uint64_t position;
    size_t room;
    int64_t at_ms;
};

static uint64_t hash_request(const struct view *view)
{
    const struct opening *opening = view->opening;
    uint64_t parts[] = {view->database, opening->memory_use, opening->is_pinned,
                        hash_for_table(view->instance.query->key),
                        hash_for_table(instance_arguments(&view->instance))};
    return hash_for_table(slice_of(parts, sizeof parts));
}

void refusals_add(struct refusals *refusals, const struct view *view, int64_t now_ms)
{
    if (refusals->by_request.count == REFUSALS_MAX)
        refusals_free(refusals);
    struct refusal *refusal = memory_new(sizeof *refusal);
    *refusal =
        (struct refusal){slice_of(&refusal->request, sizeof refusal->request), hash_request(view),
                         view->position, view->opening->refused_room, now_ms};
    free(table_remove(&refusals->by_request, refusal->key));
    table_insert(&refusals->by_request, refusal);
    refusals->latest_ms = now_ms;
}

bool refusals_cover(const struct refusals *refusals, const struct view *view, int64_t now_ms)
{
    if (!refusals->by_request.count)
        return false;
    uint64_t request = hash_request(view);
    const struct refusal *refusal =
        table_find(&refusals->by_request, slice_of(&request, sizeof request));
    if (!refusal)
        return false;
    int64_t life_ms = view->position == refusal->position ? SAME_POSITION_MS : OTHER_POSITION_MS;
    return now_ms < refusal->at_ms + life_ms &&
           quota_room(view->charge.quota, QUOTA_TEMPORARY) <=
               refusal->room + refusal->room / NOTABLE_FRACTION;
}

void refusals_expire(struct refusals *refusals, int64_t now_ms)
{
    if (refusals->by_request.count && now_ms >= refusals->latest_ms + SAME_POSITION_MS)
        refusals_free(refusals);
}

void refusals_free(struct refusals *refusals)
{
    TABLE_EACH (struct refusal, refusal, &refusals->by_request)
        free(refusal);
    table_free(&refusals->by_request);
}
