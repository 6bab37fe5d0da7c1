/* Finds the bindings that satisfy clauses, by trying every fact against every clause. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/arena.h"
#include "base/vector.h"

/* One variable's value, in front of those that were bound before it. NULL binds nothing. */
struct binding {
    const json_t *variable;
    json_t *value;
    const struct binding *earlier;
};

struct solutions {
    const struct binding **items;
    size_t count;
    size_t capacity;
};

/* Whatever a solver hands out lasts until solver_close(), except `solutions`, which the caller
 * gives to VECTOR_FREE(). */
struct solver {
    json_t *facts;                   /* The entries that patterns match. */
    json_t *derived;                 /* Each rule's tuples, by name. */
    const struct binding *constants; /* The `in` variables. */
    json_t *kept;
    struct arena arena;
};

/* Takes `facts`, borrows the others, and derives all that the rules allow. */
void solver_open(struct solver *solver, json_t *facts, const json_t *rules, json_t *bindings);
void solver_close(struct solver *solver);

json_t *solver_keep(struct solver *solver, json_t *json);
const struct binding *solver_bind(struct solver *solver, const struct binding *earlier,
                                  const json_t *variable, json_t *value);

/* Each way to extend `given` so that the clauses from index `first` on hold; repeats included. */
struct solutions solver_solve(struct solver *solver, const json_t *clauses, size_t first,
                              const struct binding *given);

/* NULL for `_` and for a variable that is not bound. */
json_t *term_value(json_t *term, const struct binding *bound);
bool predicate_holds(const json_t *predicate, const struct binding *bound);

enum clause_kind {
    CLAUSE_PATTERN,
    CLAUSE_CALL,
    CLAUSE_AND,
    CLAUSE_OR,
    CLAUSE_OPTIONAL,
    CLAUSE_BIND,
    CLAUSE_NOT,
    CLAUSE_PREDICATE,
};
enum clause_kind solver_kind(const struct solver *solver, const json_t *clause);

/* The patterns and rule calls in `clauses`, at any depth, as [clause, is it under a `not`]. */
json_t *solver_leaves(struct solver *solver, const json_t *clauses);
