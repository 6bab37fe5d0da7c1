/* Triggers: the places in a query at which a changed fact can matter. */
#pragma once

#include "base/vector.h"
#include "query/ir/query.h"

/* One level of the way from a pattern out to the top of `where`. */
struct hop {
    const struct conjunction *where;
    const struct clause *clause;  /* The pattern itself, or what holds the level below. */
    const struct rule_body *edge; /* That level, if `clause` calls a closure. */
    const struct hop *outer;
};

enum trigger_kind {
    /* Every tuple that comes or goes because of this fact uses it, so running the query from the
     * fact, in the state that has it, finds them. */
    TRIGGER_EXACT,
    /* Under `not` or `optional` a fact can also take tuples away. A loose run from the fact,
     * without the clauses that more facts could make false, finds anchors: values of the required
     * variables. The query then runs from each anchor in both states. */
    TRIGGER_LOOSE,
    TRIGGER_RERUN,
};

struct trigger {
    enum trigger_kind kind;
    const struct clause *pattern;
    const struct hop *hop;            /* NULL for TRIGGER_RERUN. */
    const struct relation *rerun_for; /* The relation that forces it. */
    bool is_required;                 /* It stands at the top of `where`: every solution uses it. */
    bool is_decisive; /* And the tuple tells which fact it matched, so cannot outlive that fact. */
};

typedef VECTOR(struct trigger) trigger_vector;

/* The hops are made in `arena`. */
void triggers_list(const struct query *query, struct arena *arena, trigger_vector *triggers);
