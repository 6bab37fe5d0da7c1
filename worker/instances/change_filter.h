/* The change filter sorts one step's changes to the triggers that could care.
 *
 * Usually a trigger takes every change to its attribute. But once many plans read one attribute,
 * further ones state a *condition*: a fact that the changed entity must have, such as another
 * attribute, a fixed value of one or a range of them. A change then costs a look at its entity,
 * and not a probe of every plan. */
#pragma once

#include "worker/instances/family.h"

struct filtered_change {
    const struct change *change;
    size_t group; /* Changes that follow each other on one entity share one. They count from 0. */
};

/* The values of a condition's attribute that a plan's comparisons let through, by their first 8
 * bytes.
 */
struct rank_range {
    uint64_t low;
    uint64_t high;
};

struct listener {
    struct family *family;
    struct rank_range range;
};

/* Nodes form trees. A root is named by the changed attribute, or by nothing for any. Below it stand
 * attributes that the entity must have, and below each the values of it. Null in an attribute's
 * place stands for the entity's own name. */
struct filter_node {
    struct slice key; /* Its parent's, and then its own part. */
    struct filter_node *parent;
    VECTOR(struct filter_node *) children;
    VECTOR(struct listener) listeners; /* A family is here once for each trigger that reads here. */
    size_t ranged_count;
    VECTOR(struct filtered_change) changes;
    int64_t growth; /* The facts that those changes add, less those that they remove. */
    uint8_t bytes[];
};

/* Empty when zeroed. */
struct change_filter {
    struct table by_key;
    struct buffer key;
    size_t group;
    VECTOR(struct filter_node *) filled;
    VECTOR(struct family *) touched;
};

/* The family must have an instance. Subscribe again whenever more of its parameters come to vary.
 */
void change_filter_subscribe(struct change_filter *filter, struct family *family);
void change_filter_unsubscribe(struct change_filter *filter, struct family *family);

/* Fills the filter nodes' `changes`, and `touched`, from the step that the reader has just made. */
void change_filter_fill(struct change_filter *filter, struct reader *reader,
                        const struct step *step);

/* These add to `touched`: a family, or that of an instance whose callee has changed. */
void change_filter_touch(struct change_filter *filter, struct family *family);
void change_filter_note_call(struct change_filter *filter, struct instance *reader,
                             const struct derived *callee);

void change_filter_empty(struct change_filter *filter);

void change_filter_free(struct change_filter *filter); /* Once no family subscribes. */
