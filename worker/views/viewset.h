/* The views of one database that stand at one position, and step from it together. */
#pragma once

#include "worker/catalog/withheld.h"
#include "worker/instances/probe.h"
#include "worker/views/context.h"

struct viewset {
    struct statistics *statistics;
    struct quota *quota;
    struct table families; /* Also some without views, as a cache of plans. */
    size_t idle_family_count;
    size_t idle_bytes;
    size_t view_count;
    struct change_filter filter;
    bool coalesces;         /* Otherwise every change is sent at once. */
    struct tree coalescing; /* Views with a pending delta, by deadline. */

    struct probe probe;
    struct withheld withheld;

    view_vector reruns;
};

/* Zero the set first. It must be empty to be freed. */
void viewset_init(struct viewset *set, struct statistics *statistics, struct quota *quota,
                  bool coalesces);
void viewset_free(struct viewset *set);

/* The family for the view's query, which the view then shares; valid until the next call. */
struct family *viewset_family(struct viewset *set, struct view *view);

/* Brings a family's charge up to date, after its plan may have grown. */
void viewset_recount(struct viewset *set, struct family *family);

/* Between turns: forgets the plans that no view uses, if they take too much memory. */
void viewset_rest(struct viewset *set);

void viewset_add(struct viewset *set, struct view *view);
void viewset_remove(struct viewset *set, struct view *view);

/* Appends every view to `views`. */
void viewset_list(const struct viewset *set, view_vector *views);
