/* The views of one plan, found by their arguments: hashed on the parameters that must be equal and
 * on each member of a list, and within a bucket kept as intervals for a range. */
#pragma once

#include "worker/views/view.h"

struct view_index {
    struct view_key key;
    struct table buckets;
    struct view_index *next;
    struct charge charge; /* Its family keeps it up. */
};

void view_index_add(struct view_index *index, struct view *view);
void view_index_remove(struct view_index *index, struct view *view);
void view_index_destroy(struct view_index **index);

/* For speed alone: fetches from memory the views that the next steps are likely to touch, where the
 * query finds them by attributes of the changed entity. Overwrites the parameters of `run`, which
 * is one of their plan. */
void view_index_prefetch(const struct view_index *index, struct run *run, const struct step *step);

/* Visits at least the views that fit the run's slots, until one gives other than FLOW_MORE. */
enum flow view_index_find(const struct view_index *index, struct run *run,
                          enum flow (*visit)(void *context, struct view *view), void *context);
