/* The instances of one plan, found by their arguments: hashed on the parameters that must be equal
 * and on each member of a list, and within a bucket kept as intervals for a range. */
#pragma once

#include "worker/instances/instance.h"

struct instance_index {
    struct instance_key key;
    struct table buckets;
    struct instance_index *next;
    struct charge charge; /* Its family keeps it up. */
};

void instance_index_add(struct instance_index *index, struct instance *instance);
void instance_index_remove(struct instance_index *index, struct instance *instance);
void instance_index_destroy(struct instance_index **index);

/* For speed alone: fetches from memory the instances that the next steps are likely to touch, where
 * the query finds them by attributes of the changed entity. Overwrites the parameters of `run`,
 * which is one of their plan. */
void instance_index_prefetch(const struct instance_index *index, struct run *run,
                             const struct step *step);

/* Visits at least the instances that fit the run's slots, until one gives other than FLOW_MORE. */
enum flow instance_index_find(const struct instance_index *index, struct run *run,
                              enum flow (*visit)(void *context, struct instance *instance),
                              void *context);
