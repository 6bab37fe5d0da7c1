/* Finding which tuples came and went in which views of a family, starting from the changed facts.
 */
#pragma once

#include "worker/views/desk.h"
#include "worker/views/triage.h"

enum { BEFORE, AFTER };

struct candidate {
    struct slice key; /* The touch, the trigger if it is an anchor, and then `tuple`. */
    struct slice tuple;
    uint32_t trigger;
    bool holds[2];   /* BEFORE and AFTER. */
    bool is_decided; /* By a decisive trigger, so `holds` needs no recheck. */
    struct candidate *next;
};

struct touch {
    struct view *view;
    struct candidate *tuples;
    struct candidate *anchors;
    uint64_t steps_left;
    bool overran; /* Running its whole query again looks cheaper, and its tuples mean nothing. */
};

/* The last seed of a required pattern that was run for one group of changes. */
struct lead {
    uint64_t round;
    slot_t entity;
    const struct change *change;
};

/* A viewset keeps one, empty when zeroed, for its memory. */
struct probe {
    struct desk *desk;
    struct family *family;
    uint64_t change_count;
    VECTOR(struct touch) touches;
    struct table candidates;
    VECTOR(struct lead) leads; /* By group. Those of earlier rounds mean nothing. */
    uint64_t round;            /* One family, on one side of one step. */
    bool is_decisive;          /* The program that is running. */
    bool has_doubts;           /* There are anchors, or tuples that are not decided. */
    const struct action *after_join;
    uint32_t trigger;
    struct touch *touch;
};

enum probe_outcome {
    PROBE_DONE,     /* `touches` has all that changed; tuples live in the desk's run. */
    PROBE_RERUN,    /* Every view must run again. */
    PROBE_TOO_LONG, /* For the live lane. */
};

/* The reader has just made the step whose changes are in the family's feeds. */
enum probe_outcome probe_family(struct probe *probe, struct desk *desk, struct family *family,
                                struct reader *reader);
void probe_free(struct probe *probe);
