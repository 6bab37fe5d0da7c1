/* Triage: feeds sort one step's changes to the triggers that could care.
 *
 * Usually a trigger takes every change to its attribute. But once many plans read one attribute,
 * further ones take their changes through a *gate*: a fact that the changed entity must have, such
 * as another attribute, a fixed value of one or a range of them. A change then costs a look at its
 * entity, and not a probe of every plan. */
#pragma once

#include "worker/views/family.h"

struct fed_change {
    const struct change *change;
    size_t group; /* Changes that follow each other on one entity share one. They count from 0. */
};

/* The values of a gate's attribute that a plan's comparisons let through, by their first 8 bytes.
 */
struct gate_range {
    uint64_t low;
    uint64_t high;
};

struct listener {
    struct family *family;
    struct gate_range range;
};

/* Feeds form trees. A root is named by the changed attribute, or by nothing for any. Below it stand
 * attributes that the entity must have, and below each the values of it. Null in an attribute's
 * place stands for the entity's own name. */
struct feed {
    struct slice key; /* Its parent's, and then its own part. */
    struct feed *parent;
    VECTOR(struct feed *) children;
    VECTOR(struct listener) listeners; /* A family is here once for each trigger that reads here. */
    size_t ranged_count;
    VECTOR(struct fed_change) changes;
    int64_t growth; /* The facts that those changes add, less those that they remove. */
    uint8_t bytes[];
};

/* Empty when zeroed. */
struct triage {
    struct table by_key;
    struct buffer key;
    size_t group;
    VECTOR(struct feed *) fed;
    VECTOR(struct family *) touched;
};

/* The family must have a view. Subscribe again whenever more of its parameters come to vary. */
void triage_subscribe(struct triage *triage, struct family *family);
void triage_unsubscribe(struct triage *triage, struct family *family);

/* Fills the feeds' `changes`, and `touched`, from the step that the reader has just made. */
void triage_fill(struct triage *triage, struct reader *reader, const struct step *step);
void triage_empty(struct triage *triage);

void triage_free(struct triage *triage); /* Once no family subscribes. */
