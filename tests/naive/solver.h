/* Finds the bindings that satisfy clauses, by trying every fact against every clause. scopes.c says
 * which variables a clause has, solver.c takes clauses in turn, rules.c derives what rules allow,
 * and results.c makes rows of solutions. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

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

/* One entry of `rules`. */
struct definition {
    json_t *name;
    json_t *arguments;
    json_t *body;
    uint32_t given; /* A bit for each argument that this body leaves to its caller. */
    size_t level;   /* How many `not`s, optionals and subqueries lie between it and the facts. */
};

/* Whatever a solver hands out lasts until solver_close(), except `solutions`, which the caller
 * gives to VECTOR_FREE(). */
struct solver {
    json_t *facts;                   /* The entries that patterns match. */
    int64_t now;                     /* The position's time. */
    const struct binding *constants; /* The `in` variables. */
    VECTOR(struct definition) definitions;
    VECTOR(struct derivation *) derivations;
    size_t deriving; /* The level of the rules that are being derived; SIZE_MAX if none are. */
    json_t *kept;
    struct arena arena;
};

/* ---- solver.c */

/* Takes `facts`, and borrows the others. */
void solver_open(struct solver *solver, json_t *facts, int64_t now, const json_t *rules,
                 json_t *bindings);
void solver_close(struct solver *solver);

json_t *solver_keep(struct solver *solver, json_t *json);
const struct binding *solver_bind(struct solver *solver, const struct binding *earlier,
                                  const json_t *variable, json_t *value);

/* Each way to extend `given` so that the clauses from index `first` on hold; repeats included. */
struct solutions solver_solve(struct solver *solver, const json_t *clauses, size_t first,
                              const struct binding *given);

/* NULL for `_` and for a variable that is not bound. */
json_t *term_value(json_t *term, const struct binding *bound);

/* Of a predicate or a `test`. */
bool condition_holds(struct solver *solver, json_t *condition, const struct binding *bound);

int64_t clock_unit_ms(const json_t *clause); /* Of a `now`. */

/* ---- scopes.c */

/* In the order in which they are best taken. */
enum clause_kind {
    CLAUSE_CONDITION,
    CLAUSE_NOW,
    CLAUSE_BIND,
    CLAUSE_PATTERN,
    CLAUSE_CALL,
    CLAUSE_QUERY,
    CLAUSE_AND,
    CLAUSE_OR,
    CLAUSE_OPTIONAL,
    CLAUSE_NOT,
};
enum clause_kind solver_kind(const struct solver *solver, const json_t *clause);

/* How a clause would bind a variable. Of the clauses in one list, those of the first rank do. */
enum rank { RANK_JOIN, RANK_OPTIONAL, RANK_LIST, RANK_OPTIONAL_LIST, RANK_NONE };
enum rank solver_rank(const struct solver *solver, json_t *clause, json_t *variable);
enum rank solver_best_rank(const struct solver *solver, const json_t *clauses, json_t *variable);

bool is_variable(const json_t *term);
json_t *column_name(json_t *column); /* Of an entry of `find`. */

/* Calls `visit` on each variable written in `tree`, until it returns true. Of a subquery, those are
 * its inputs and its columns. */
bool any_variable(json_t *tree, bool (*visit)(json_t *variable, void *context), void *context);
bool mentions(json_t *tree, json_t *variable);

/* The patterns, rule calls and `now`s in clauses or in a query, at any depth. Each is given as
 * [clause, whether it is within a `not`, an optional or a subquery]. */
json_t *solver_leaves(struct solver *solver, const json_t *clauses_or_query);

/* ---- rules.c */

void rules_define(struct solver *solver, const json_t *rules);
bool rules_have(const struct solver *solver, const json_t *name);
uint32_t rules_given(const struct solver *solver, const json_t *name); /* Of any of its bodies. */

/* Tuples of the rule, among them all that fit the call. */
json_t *rules_derive(struct solver *solver, const json_t *call, const struct binding *bound);

/* ---- results.c */

/* A subquery's rows in order, for the values that `outer` has for its inputs. */
struct solutions solver_subquery(struct solver *solver, const json_t *query,
                                 const struct binding *outer);
