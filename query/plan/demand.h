/* Demand: which instances of its callees a query asks for.
 *
 * The problem. A callee is evaluated only for the keys that are asked for, and only those instances
 * follow changes. If each program asked for whatever keys its own order of clauses gave, a change
 * could matter to a key that no instance stands for, and go unnoticed.
 *
 * The idea. The clauses of a query are put in *stages*, once and without statistics. A call's key
 * is its arguments, and each column of a rule that earlier stages bind. A call whose key is made of
 * parameters alone is *fixed*: its one instance is made with its caller's, and it can be read in
 * any order, like an attribute. Any other is a *barrier*: it runs after all earlier stages and
 * before all later ones, as does a clause that holds one.
 *
 * The invariant. For each solution of the stages before a barrier, its instance exists, unless the
 * solution can only lead to a tuple that is known to hold. So a run that starts from a change may
 * take the stages before that change in any order, and search the rows of existing instances.
 *
 * An example. My channels (stage 0), the newest message of each (a barrier, keyed by the channel),
 * and that message's text (stage 2). When I join a channel, its instance is made before the text is
 * looked at. When a text changes, the rows of all instances are searched for its message. */
#pragma once

#include "query/ir/query.h"

struct planned_call {
    const struct clause *clause;
    struct query *callee;   /* The clause's, or its variant for the end that is known. */
    struct slot_set keyed;  /* The callee's columns that are part of the key, as its own slots. */
    struct slot_list key;   /* The caller's slot for each parameter of the callee's plan. */
    struct slot_list terms; /* The clause's arguments, and then its terms. */
    bool is_fixed;
};

struct clause_stage {
    uint16_t stage;
    uint16_t call; /* A CLAUSE_QUERY's index in `calls`. */
    bool has_calls;
    bool is_barrier;
    bool only_filters; /* It binds nothing new, so it stops at its first solution. */
};

struct demand {
    struct planned_call *calls;
    size_t call_count;
    struct clause_stage *stages; /* By clause number. NULL if there is no call. */
    uint16_t first_barrier;      /* Its stage; UINT16_MAX if there is none. */
    /* A tuple can be complete before a barrier. Its first derivation then skips the instances of
     * the others, and only a recheck makes them. */
    bool may_skip;
};

/* The variables of the top of `where` that can be bound before any clause runs. Those of an
 * optional cannot: whether it matches must not depend on them. */
struct slot_set bindable_variables(const struct query *query);

/* `parameters` and `tuple` are those of the query's plan. Everything is made in `arena`. */
void demand_find(struct demand *demand, const struct query *query, struct slot_set parameters,
                 struct slot_list tuple, struct arena *arena);

static inline struct clause_stage demand_stage(const struct demand *demand,
                                               const struct clause *clause)
{
    return demand->stages ? demand->stages[clause->number] : (struct clause_stage){0};
}

static inline const struct planned_call *demand_call(const struct demand *demand,
                                                     const struct clause *clause)
{
    return &demand->calls[demand->stages[clause->number].call];
}
