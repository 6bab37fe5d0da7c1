/* A family: one plan, and the views that share it. */
#pragma once

#include "worker/views/view_index.h"

struct family {
    struct slice key; /* Its query's. */
    struct plan plan;
    view_vector views;
    uint64_t cost;       /* Of its views. */
    struct buffer model; /* The first view's arguments: everyone's, where they do not vary. */
    struct slot_set varying;
    struct view_index *indexes;
    struct feed **feeds; /* One for each trigger, while it has views. */
    uint64_t drift_left; /* How far counts may move before the plan is held against them again. */
    bool is_touched;
    bool has_unindexed;   /* Views that must end before they miss a change. */
    struct charge charge; /* Temporary while it has no views. Its viewset keeps it up. */
};

struct family *family_new(struct query *query, struct statistics *statistics, struct quota *quota);
void family_destroy(struct family **family); /* It must have no views. */

/* The memory of its query and plan. Its indexes have charges of their own. */
static inline size_t family_bytes(const struct family *family)
{
    enum { TRIGGER_BYTES = 256 }; /* With its part of the triage. */
    const struct plan *plan = &family->plan;
    return sizeof *family + query_bytes(plan->query) + plan->arena.size + plan->trigger_arena.size +
           plan->triggers.count * TRIGGER_BYTES + 2 * family->model.capacity;
}

void family_add(struct family *family, struct view *view);
void family_remove(struct family *family, struct view *view);

/* Tells the plan about the views, which may end its programs. */
void family_fit_plan(struct family *family);

/* As view_index_find(), in an index that is built when first needed and kept up from then on. */
enum flow family_find(struct family *family, const struct view_key *key, struct run *run,
                      enum flow (*visit)(void *context, struct view *view), void *context);
