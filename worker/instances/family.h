/* A family: one plan, and the instances that share it. They differ only in their arguments. */
#pragma once

#include "worker/instances/instance_index.h"

struct family {
    struct slice key; /* Its query's. */
    struct plan plan;
    instance_vector instances;
    uint64_t cost;       /* Of its instances. */
    struct buffer model; /* The first instance's arguments: everyone's, where they do not vary. */
    struct slot_set varying;
    struct instance_index *indexes;
    struct filter_node **filter_nodes; /* One for each trigger, while it has instances. */
    uint64_t drift_left; /* How far counts may move before the plan is held against them again. */
    bool is_touched;
    bool has_unindexed;   /* Instances that must end before they miss a change. */
    struct charge charge; /* Temporary while it has no instances. Its viewset keeps it up. */
};

struct family *family_new(struct query *query, struct statistics *statistics, struct quota *quota);
void family_destroy(struct family **family); /* It must have no instances. */

/* The memory of its query and plan. Its indexes have charges of their own. */
static inline size_t family_bytes(const struct family *family)
{
    enum { TRIGGER_BYTES = 256 }; /* With its part of the change filter. */
    const struct plan *plan = &family->plan;
    return sizeof *family + query_bytes(plan->query) + plan->arena.size + plan->trigger_arena.size +
           plan->triggers.count * TRIGGER_BYTES + 2 * family->model.capacity;
}

void family_add(struct family *family, struct instance *instance);
void family_remove(struct family *family, struct instance *instance);

/* Tells the plan about the instances, which may end its programs. */
void family_fit_plan(struct family *family);

/* As instance_index_find(), in an index that is built when first needed and kept up from then on.
 */
enum flow family_find(struct family *family, const struct view_key *key, struct run *run,
                      enum flow (*visit)(void *context, struct instance *instance), void *context);
