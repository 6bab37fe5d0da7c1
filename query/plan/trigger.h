/* Triggers: the places in a query at which a change can matter. */
#pragma once

#include "base/vector.h"
#include "query/plan/clock_use.h"

/* One level of the way from a clause out to the top of `where`. */
struct hop {
    const struct conjunction *where;
    const struct clause *clause;  /* The trigger's own, or what holds the level below. */
    const struct rule_body *edge; /* That level, if `clause` calls a closure. */
    const struct hop *outer;
};

enum trigger_source {
    SOURCE_FACT,  /* A pattern, whose seed is a changed fact. */
    SOURCE_CALL,  /* A CLAUSE_QUERY, whose seed is a changed row of an instance that it read. */
    SOURCE_CLOCK, /* A comparison with a clock variable. */
};

struct trigger {
    enum trigger_source source;
    const struct clause *clause;
    const struct hop *hop;
    /* Usually each tuple that comes or goes because of a seed uses it, so running the query from
     * the seed, in the state that has it, finds them. But under `not` or `optional` a seed can also
     * take tuples away. A *loose* run from it, without the clauses that more facts could make
     * false, then finds anchors: values of the variables around it. The query runs from each anchor
     * in both states. */
    bool is_loose;
    /* A call has two triggers, since a key without nulls shows which optionals have matched. */
    bool is_for_null_keys;
    uint16_t stage;   /* See demand.h. */
    bool is_required; /* A pattern at the top of `where`: every solution uses it. */
    bool is_decisive; /* The tuple tells which seed it used, so it cannot outlive that seed. */
};

typedef VECTOR(struct trigger) trigger_vector;

struct plan;

/* Fills the plan's `triggers`. */
void triggers_list(struct plan *plan);
