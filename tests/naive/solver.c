#include "tests/naive/solver.h"

#include "base/invariant.h"
#include "tests/naive/facts.h"
#include "tests/naive/naive.h"
#include "tests/naive/values.h"

uint64_t naive_effort;

json_t *solver_keep(struct solver *solver, json_t *json)
{
    json_array_append_new(solver->kept, json);
    return json;
}

const struct binding *solver_bind(struct solver *solver, const struct binding *earlier,
                                  const json_t *variable, json_t *value)
{
    struct binding *binding = arena_alloc(&solver->arena, sizeof *binding);
    *binding = (struct binding){variable, value, earlier};
    return binding;
}

json_t *term_value(json_t *term, const struct binding *bound)
{
    naive_effort++;
    if (json_is_object(term) && !naive_is_long(term))
        return json_object_get(term, "value");
    if (!is_variable(term))
        return naive_is(term, "_") ? NULL : term;
    while (bound && !json_equal(bound->variable, term))
        bound = bound->earlier;
    return bound ? bound->value : NULL;
}

static json_t *compute(struct solver *solver, json_t *expression, const struct binding *bound)
{
    if (!json_is_array(expression))
        return term_value(expression, bound);
    json_t *function = json_array_get(expression, 0);
    json_t *operands = solver_keep(solver, json_array());
    for (size_t i = 1; i < json_array_size(expression); i++) {
        json_t *operand = json_array_get(expression, i);
        bool is_list = i == 2 && naive_is(function, "in");
        json_array_append(operands,
                          is_list ? term_value(operand, bound) : compute(solver, operand, bound));
    }
    return solver_keep(solver, naive_apply(function, operands));
}

bool condition_holds(struct solver *solver, json_t *condition, const struct binding *bound)
{
    bool is_test = naive_is(json_array_get(condition, 0), "test");
    json_t *value = compute(solver, is_test ? json_array_get(condition, 1) : condition, bound);
    return json_is_true(value);
}

int64_t clock_unit_ms(const json_t *clause)
{
    return naive_unit_ms(json_array_get(clause, 2));
}

/* ---- One clause, from one set of bindings */

struct step {
    struct solver *solver;
    json_t *clause;
    const struct binding *bound;
    const struct binding *source; /* Where export_variable() finds values. */
    const json_t *waiting;        /* The clauses of this level that have not had their turn. */
};

static json_t *column_term(json_t *clause, size_t column)
{
    if (json_is_array(clause))
        return json_array_get(clause, column);
    if (column < ENTRY_FROM)
        return json_array_get(json_object_get(clause, "pattern"), column);
    return json_object_get(json_object_get(clause, "valid"), column == ENTRY_FROM ? "from" : "to");
}

/* The clause's terms, from index `first` on, against each tuple. */
static void match(const struct step *step, size_t first, const json_t *tuples,
                  struct solutions *out)
{
    size_t width = json_array_size(json_array_get(tuples, 0));
    json_t **given = arena_alloc(&step->solver->arena, width * sizeof *given);
    for (size_t column = 0; column < width; column++)
        given[column] = term_value(column_term(step->clause, first + column), step->bound);
    JSON_EACH (tuple, tuples) {
        bool fits = true;
        for (size_t column = 0; fits && column < width; column++)
            fits = !given[column] || json_equal(given[column], json_array_get(tuple, column));
        const struct binding *bound = step->bound;
        for (size_t column = 0; fits && column < width; column++) {
            json_t *term = column_term(step->clause, first + column);
            if (given[column] || !is_variable(term))
                continue;
            json_t *repeated = term_value(term, bound);
            if (repeated)
                fits = json_equal(repeated, json_array_get(tuple, column));
            else
                bound = solver_bind(step->solver, bound, term, json_array_get(tuple, column));
        }
        if (fits)
            VECTOR_PUSH(out, bound);
    }
}

static bool export_variable(json_t *variable, void *context)
{
    struct step *step = context;
    if (!term_value(variable, step->bound) &&
        solver_rank(step->solver, step->clause, variable) != RANK_NONE)
        step->bound = solver_bind(step->solver, step->bound, variable,
                                  step->source ? term_value(variable, step->source) : json_null());
    return false;
}

/* Adds what the clause binds, and not its local variables: from `source`, or else as nulls. */
static const struct binding *export_variables(struct step step, const struct binding *source)
{
    step.source = source;
    any_variable(step.clause, export_variable, &step);
    return step.bound;
}

static void take_step(const struct step *step, struct solutions *out);

static void take_alternatives(const struct step *step, struct solutions *out)
{
    struct solutions found = {0};
    JSON_EACH (alternative, json_array_get(step->clause, 1))
        take_step(
            &(struct step){.solver = step->solver, .clause = alternative, .bound = step->bound},
            &found);
    VECTOR_EACH (solution, &found)
        VECTOR_PUSH(out, export_variables(*step, *solution));
    VECTOR_FREE(&found);
}

static void take_group(const struct step *step, enum clause_kind kind, struct solutions *out)
{
    struct solutions found = solver_solve(step->solver, step->clause, 1, step->bound);
    for (size_t i = 0; kind != CLAUSE_NOT && i < found.count; i++)
        VECTOR_PUSH(out, found.items[i]);
    if (!found.count && kind != CLAUSE_AND)
        VECTOR_PUSH(out, export_variables(*step, NULL));
    VECTOR_FREE(&found);
}

/* Binds the variable, or compares it if it is bound. Null is then a value like any other. */
static bool unify(struct solver *solver, const struct binding **bound, json_t *variable,
                  json_t *value)
{
    json_t *known = term_value(variable, *bound);
    if (!known)
        *bound = solver_bind(solver, *bound, variable, value);
    return !known || json_equal(known, value);
}

/* For a clause whose second element is its variable. */
static void take_value(const struct step *step, json_t *value, struct solutions *out)
{
    const struct binding *bound = step->bound;
    if (unify(step->solver, &bound, json_array_get(step->clause, 1), value))
        VECTOR_PUSH(out, bound);
}

static void take_subquery(const struct step *step, struct solutions *out)
{
    json_t *query = json_array_get(step->clause, 1);
    struct solutions rows = solver_subquery(step->solver, query, step->bound);
    VECTOR_EACH (row, &rows) {
        const struct binding *bound = step->bound;
        bool fits = true;
        JSON_EACH (column, json_object_get(query, "find"))
            fits = fits && unify(step->solver, &bound, column_name(column),
                                 term_value(column_name(column), *row));
        if (fits)
            VECTOR_PUSH(out, bound);
    }
    VECTOR_FREE(&rows);
}

static void take_condition(const struct step *step, struct solutions *out)
{
    if (!term_value(json_array_get(step->clause, 1), step->bound)) { /* An `in` that binds. */
        json_t *list = term_value(json_array_get(step->clause, 2), step->bound);
        JSON_EACH (value, list)
            take_value(step, value, out);
    } else if (condition_holds(step->solver, step->clause, step->bound)) {
        VECTOR_PUSH(out, step->bound);
    }
}

static void take_step(const struct step *step, struct solutions *out)
{
    struct solver *solver = step->solver;
    json_t *clause = step->clause;
    enum clause_kind kind = solver_kind(solver, clause);
    if (kind == CLAUSE_PATTERN)
        match(step, 0, solver->facts, out);
    else if (kind == CLAUSE_CALL)
        match(step, 1, rules_derive(solver, clause, step->bound), out);
    else if (kind == CLAUSE_QUERY)
        take_subquery(step, out);
    else if (kind == CLAUSE_OR)
        take_alternatives(step, out);
    else if (kind == CLAUSE_BIND)
        take_value(step, compute(solver, json_array_get(clause, 2), step->bound), out);
    else if (kind == CLAUSE_NOW)
        take_value(
            step,
            solver_keep(solver, json_integer(solver->now - solver->now % clock_unit_ms(clause))),
            out);
    else if (kind == CLAUSE_CONDITION)
        take_condition(step, out);
    else
        take_group(step, kind, out);
}

/* ---- Several clauses */

static bool is_bound(json_t *variable, void *context)
{
    return term_value(variable, ((struct step *)context)->bound) != NULL;
}

/* Of two optionals that could bind a variable, one that joins with nothing yet must wait. */
static bool is_awaited(json_t *variable, void *context)
{
    struct step *step = context;
    if (term_value(variable, step->bound))
        return false;
    enum rank own = solver_rank(step->solver, step->clause, variable);
    bool yields = own == RANK_OPTIONAL && !any_variable(step->clause, is_bound, step);
    JSON_EACH (other, step->waiting)
        if (own != RANK_JOIN && other != step->clause &&
            solver_rank(step->solver, other, variable) < own + yields)
            return true;
    return false;
}

/* The clause to take next: one that needs nothing from another, of the earliest kind. Among those,
 * one that joins with what is bound saves time. */
static size_t next_turn(struct step step)
{
    enum { JOINS_NOTHING = 1, KIND = 2, NEVER = 100 };
    size_t best = 0;
    int best_delay = NEVER;
    JSON_EACH (clause, step.waiting) {
        step.clause = clause;
        enum clause_kind kind = solver_kind(step.solver, clause);
        int delay = KIND * (kind == CLAUSE_CALL ? CLAUSE_PATTERN : (int)kind) +
                    JOINS_NOTHING * !any_variable(clause, is_bound, &step);
        if (delay < best_delay &&
            (kind == CLAUSE_PATTERN || !any_variable(clause, is_awaited, &step))) {
            best = clause_index;
            best_delay = delay;
        }
    }
    INVARIANT(best_delay < NEVER);
    return best;
}

struct solutions solver_solve(struct solver *solver, const json_t *clauses, size_t first,
                              const struct binding *given)
{
    json_t *waiting = json_array();
    for (size_t i = first; i < json_array_size(clauses); i++)
        json_array_append(waiting, json_array_get(clauses, i));
    struct solutions found = {0};
    VECTOR_PUSH(&found, given);
    while (found.count && json_array_size(waiting)) {
        struct step step = {.solver = solver, .bound = found.items[0], .waiting = waiting};
        size_t turn = json_array_size(waiting) > 1 ? next_turn(step) : 0;
        step.clause = json_array_get(waiting, turn);
        struct solutions extended = {0};
        VECTOR_EACH (solution, &found) {
            step.bound = *solution;
            take_step(&step, &extended);
        }
        VECTOR_FREE(&found);
        found = extended;
        json_array_remove(waiting, turn);
    }
    json_decref(waiting);
    return found;
}

void solver_open(struct solver *solver, json_t *facts, int64_t now, const json_t *rules,
                 json_t *bindings)
{
    *solver = (struct solver){.now = now, .deriving = SIZE_MAX, .kept = json_array()};
    solver->facts = solver_keep(solver, facts);
    const char *name;
    json_t *value;
    json_object_foreach (bindings, name, value)
        solver->constants = solver_bind(solver, solver->constants,
                                        solver_keep(solver, json_sprintf("?%s", name)), value);
    rules_define(solver, rules);
}

void solver_close(struct solver *solver)
{
    VECTOR_FREE(&solver->definitions);
    VECTOR_FREE(&solver->derivations);
    json_decref(solver->kept);
    arena_free(&solver->arena);
}
