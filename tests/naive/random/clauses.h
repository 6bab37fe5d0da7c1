/* Makes random, valid clauses and rules for one query. What is returned is the caller's. */
#pragma once

#include "tests/naive/random/world.h"

enum { VARIABLES_MAX = 64, PARAMETERS_MAX = 8, RULES_MAX = 3, ARITY_MAX = 3, NAME_BYTES = 16 };

struct variable {
    char name[NAME_BYTES];
    enum domain domain;
    bool may_be_null;
};

/* The variables that clauses at one level can use. */
struct scope {
    struct variable variables[VARIABLES_MAX];
    size_t count;
    unsigned depth;
    bool is_not; /* Its own variables take names that every other `not` at this depth takes too. */
};

struct maker {
    struct world *world;
    unsigned names; /* Handed out so far. */
    json_t *rules;
    size_t rules_begun;
    /* Only finished rules can be called, so no recursion goes through a `not`. */
    struct callable {
        char name[NAME_BYTES];
        size_t arity;
        enum domain domains[ARITY_MAX];
    } callables[RULES_MAX];
    size_t callable_count;
    /* The `in` variables, ?p0 and so on. */
    struct parameter {
        enum domain domain;
        bool is_list;
    } parameters[PARAMETERS_MAX];
    size_t parameter_count;
};

static inline bool maker_chance(struct maker *maker, unsigned percent)
{
    return random_chance(&maker->world->random, percent);
}

static inline size_t maker_below(struct maker *maker, size_t bound)
{
    return random_below(&maker->world->random, bound);
}

static inline const struct variable *maker_pick(struct maker *maker, const struct scope *scope)
{
    return &scope->variables[maker_below(maker, scope->count)];
}

/* Adds a variable to `scope`, and returns its name. */
const char *maker_declare(struct maker *maker, struct scope *scope, enum domain domain);

/* A predicate on one of the variables in `scope`. Its other operand is a variable only if
 * `may_join`. */
json_t *maker_predicate(struct maker *maker, const struct scope *scope, bool may_join);

/* Up to four values. */
json_t *maker_list(struct maker *maker, enum domain domain);

/* A query's `where`. It fills `scope`, which starts empty, with at least one variable. */
json_t *maker_where(struct maker *maker, struct scope *scope);

/* A policy's or a guard's clauses, which may use the variables in `scope`. */
json_t *maker_conditions(struct maker *maker, struct scope *scope);
