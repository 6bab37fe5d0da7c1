/* The views of one database that stand at one position, and step from it together. */
#pragma once

#include "worker/views/probe.h"
#include "worker/views/withheld.h"

struct viewset {
    struct statistics *statistics;
    struct table families; /* Also some without views, as a cache of plans. */
    size_t idle_family_count;
    size_t view_count;
    struct triage triage;
    bool coalesces;      /* Otherwise every change is sent at once. */
    struct tree holding; /* Views with a hold, by deadline. */

    struct probe probe;
    struct withheld withheld;

    view_vector reruns;
};

/* Zero the set first. It must be empty to be freed. */
void viewset_init(struct viewset *set, struct statistics *statistics, bool coalesces);
void viewset_free(struct viewset *set);

/* The plan for the view's query, which the view then shares; valid until the next call. */
struct plan *viewset_plan(struct viewset *set, struct view *view);

void viewset_add(struct viewset *set, struct view *view);
void viewset_remove(struct viewset *set, struct view *view);

/* Appends every view to `views`. */
void viewset_list(const struct viewset *set, view_vector *views);
