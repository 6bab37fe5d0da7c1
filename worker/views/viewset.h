/* The views of one database that stand at one position, and step from it together. */
#pragma once

#include "worker/catalog/withheld.h"
#include "worker/instances/family_set.h"
#include "worker/views/context.h"

struct viewset {
    struct family_set families;
    size_t view_count;
    uint32_t database;      /* Of its views. */
    bool coalesces;         /* Otherwise every change is sent at once. */
    struct tree coalescing; /* Views with a pending delta, by deadline. */

    struct withheld withheld;

    view_vector reruns;
};

/* Zero the set first. It must be empty to be freed. */
void viewset_init(struct viewset *set, struct statistics *statistics, struct quota *quota,
                  bool coalesces);
void viewset_free(struct viewset *set);

void viewset_add(struct viewset *set, struct view *view);
void viewset_remove(struct viewset *set, struct view *view);

/* For views that have left the set, and take with them all that it has derived. */
void viewset_pack(struct viewset *set, const view_vector *views);

/* Appends every view to `views`. */
void viewset_list(const struct viewset *set, view_vector *views);
