#include "tests/naive/solver.h"

#include <string.h>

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

static bool is_variable(const json_t *term)
{
    return json_is_string(term) && *json_string_value(term) == '?';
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

bool predicate_holds(const json_t *predicate, const struct binding *bound)
{
    return naive_test(json_array_get(predicate, 0), term_value(json_array_get(predicate, 1), bound),
                      term_value(json_array_get(predicate, 2), bound));
}

static json_t *compute(struct solver *solver, json_t *expression, const struct binding *bound)
{
    if (!json_is_array(expression))
        return term_value(expression, bound);
    json_t *operands = solver_keep(solver, json_array());
    for (size_t i = 1; i < json_array_size(expression); i++)
        json_array_append(operands, compute(solver, json_array_get(expression, i), bound));
    return solver_keep(solver, naive_apply(json_array_get(expression, 0), operands));
}

/* ---- What a clause is, and which variables it has */

static json_t *tuples_of(const struct solver *solver, const json_t *name)
{
    return json_object_getn(solver->derived, json_string_value(name), json_string_length(name));
}

enum clause_kind solver_kind(const struct solver *solver, const json_t *clause)
{
    static const char *const words[] = {
        [CLAUSE_AND] = "and",   [CLAUSE_OR] = "or",   [CLAUSE_OPTIONAL] = "optional",
        [CLAUSE_BIND] = "bind", [CLAUSE_NOT] = "not", [CLAUSE_PREDICATE] = NAIVE_PREDICATES};
    json_t *head = json_array_get(clause, 0);
    if (is_variable(head))
        return CLAUSE_PATTERN;
    for (enum clause_kind kind = CLAUSE_AND; kind <= CLAUSE_PREDICATE; kind++)
        if (naive_is(head, words[kind]))
            return kind;
    return tuples_of(solver, head) ? CLAUSE_CALL : CLAUSE_PATTERN;
}

/* `list` holds clauses, perhaps after the word that introduces them. */
static void add_leaves(struct solver *solver, const json_t *list, bool negated, json_t *leaves)
{
    JSON_EACH (clause, list) {
        if (json_is_string(clause))
            continue;
        enum clause_kind kind = solver_kind(solver, clause);
        if (kind == CLAUSE_PATTERN || kind == CLAUSE_CALL)
            json_array_append_new(leaves, json_pack("[Ob]", clause, negated));
        else if (kind == CLAUSE_OR)
            add_leaves(solver, json_array_get(clause, 1), negated, leaves);
        else if (kind != CLAUSE_BIND && kind != CLAUSE_PREDICATE)
            add_leaves(solver, clause, negated || kind == CLAUSE_NOT, leaves);
    }
}

json_t *solver_leaves(struct solver *solver, const json_t *clauses)
{
    json_t *leaves = solver_keep(solver, json_array());
    add_leaves(solver, clauses, false, leaves);
    return leaves;
}

/* Calls `visit` on each variable written anywhere in `tree`, until it returns true. */
static bool any_variable(json_t *tree, bool (*visit)(json_t *variable, void *context),
                         void *context)
{
    JSON_EACH (branch, tree)
        if (any_variable(branch, visit, context))
            return true;
    const char *key;
    json_t *branch;
    json_object_foreach (tree, key, branch)
        if (strcmp(key, "value") != 0 && any_variable(branch, visit, context))
            return true;
    return is_variable(tree) && visit(tree, context);
}

static bool is_same(json_t *variable, void *other)
{
    return json_equal(variable, other);
}

/* Whether what follows `clause` may use the value that it gives `variable`. */
static bool binds(const struct solver *solver, json_t *clause, json_t *variable)
{
    switch (solver_kind(solver, clause)) {
    case CLAUSE_PATTERN:
    case CLAUSE_CALL:
        return any_variable(clause, is_same, variable);
    case CLAUSE_AND:
    case CLAUSE_OPTIONAL:
        JSON_EACH (part, clause)
            if (part_index && binds(solver, part, variable))
                return true;
        return false;
    case CLAUSE_OR:
        JSON_EACH (alternative, json_array_get(clause, 1))
            if (!binds(solver, alternative, variable))
                return false;
        return true;
    case CLAUSE_BIND:
        return json_equal(json_array_get(clause, 1), variable);
    default:
        return false;
    }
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
    if (!term_value(variable, step->bound) && binds(step->solver, step->clause, variable))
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

static void take_step(const struct step *step, struct solutions *out)
{
    struct solver *solver = step->solver;
    json_t *clause = step->clause;
    enum clause_kind kind = solver_kind(solver, clause);
    if (kind == CLAUSE_PATTERN)
        match(step, 0, solver->facts, out);
    else if (kind == CLAUSE_CALL)
        match(step, 1, tuples_of(solver, json_array_get(clause, 0)), out);
    else if (kind == CLAUSE_OR)
        take_alternatives(step, out);
    else if (kind == CLAUSE_BIND)
        VECTOR_PUSH(out, solver_bind(solver, step->bound, json_array_get(clause, 1),
                                     compute(solver, json_array_get(clause, 2), step->bound)));
    else if (kind != CLAUSE_PREDICATE)
        take_group(step, kind, out);
    else if (predicate_holds(clause, step->bound))
        VECTOR_PUSH(out, step->bound);
}

/* ---- Several clauses */

static bool is_awaited(json_t *variable, void *context)
{
    struct step *step = context;
    if (term_value(variable, step->bound) || binds(step->solver, step->clause, variable))
        return false;
    JSON_EACH (other, step->waiting)
        if (binds(step->solver, other, variable))
            return true;
    return false;
}

static bool is_bound(json_t *variable, void *context)
{
    return term_value(variable, ((struct step *)context)->bound) != NULL;
}

/* The clause to take next: one that needs nothing from another, of the earliest kind. Among those,
 * one that joins with what is bound saves time. */
static size_t next_turn(struct step step)
{
    enum { JOINS_NOTHING = 1, KIND = 2, MUST_WAIT = 100 };
    size_t best = 0;
    int best_delay = 2 * MUST_WAIT;
    JSON_EACH (clause, step.waiting) {
        step.clause = clause;
        enum clause_kind kind = solver_kind(step.solver, clause);
        int delay = KIND * (kind == CLAUSE_CALL ? CLAUSE_PATTERN : (int)kind) +
                    JOINS_NOTHING * !any_variable(clause, is_bound, &step) +
                    MUST_WAIT * (kind > CLAUSE_CALL && any_variable(clause, is_awaited, &step));
        if (delay < best_delay) {
            best = clause_index;
            best_delay = delay;
        }
    }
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
        size_t turn = next_turn(step);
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

/* ---- Rules */

static bool add_tuple(json_t *tuples, const json_t *arguments, const struct binding *bound)
{
    JSON_EACH (tuple, tuples) {
        bool same = true;
        JSON_EACH (argument, arguments)
            same = same &&
                   json_equal(json_array_get(tuple, argument_index), term_value(argument, bound));
        if (same)
            return false;
    }
    json_t *tuple = json_array();
    JSON_EACH (argument, arguments)
        json_array_append(tuple, term_value(argument, bound));
    json_array_append_new(tuples, tuple);
    return true;
}

static bool derive(struct solver *solver, const json_t *rule)
{
    json_t *arguments = json_object_get(rule, "args");
    if (!arguments)
        arguments = solver_keep(solver, json_pack("[ss]", "?x", "?y"));
    struct solutions found =
        solver_solve(solver, json_object_get(rule, "body"), 0, solver->constants);
    bool grew = false;
    VECTOR_EACH (solution, &found)
        grew |= add_tuple(tuples_of(solver, json_object_get(rule, "name")), arguments, *solution);
    VECTOR_FREE(&found);
    return grew;
}

static const char *name_of(const json_t *rule)
{
    return json_string_value(json_object_get(rule, "name"));
}

/* By name: how many `not`s lie between a rule and the facts, at most. */
static json_t *levels_of(struct solver *solver, const json_t *rules)
{
    json_t *levels = solver_keep(solver, json_object());
    for (bool rose = true; rose;) {
        rose = false;
        JSON_EACH (rule, rules) {
            json_t *leaves = solver_leaves(solver, json_object_get(rule, "body"));
            JSON_EACH (leaf, leaves) {
                json_t *clause = json_array_get(leaf, 0);
                if (solver_kind(solver, clause) != CLAUSE_CALL)
                    continue;
                const char *called = json_string_value(json_array_get(clause, 0));
                json_int_t level = json_integer_value(json_object_get(levels, called)) +
                                   json_is_true(json_array_get(leaf, 1));
                if (level > json_integer_value(json_object_get(levels, name_of(rule))))
                    rose = json_object_set_new(levels, name_of(rule), json_integer(level)) == 0;
            }
        }
    }
    return levels;
}

void solver_open(struct solver *solver, json_t *facts, const json_t *rules, json_t *bindings)
{
    *solver = (struct solver){.kept = json_array()};
    solver->facts = solver_keep(solver, facts);
    solver->derived = solver_keep(solver, json_object());
    const char *name;
    json_t *value;
    json_object_foreach (bindings, name, value)
        solver->constants = solver_bind(solver, solver->constants,
                                        solver_keep(solver, json_sprintf("?%s", name)), value);
    JSON_EACH (rule, rules)
        json_object_set_new(solver->derived, name_of(rule), json_array());
    json_t *levels = levels_of(solver, rules);
    for (json_int_t level = 0; level < (json_int_t)json_array_size(rules);) {
        bool grew = false;
        JSON_EACH (rule, rules)
            if (json_integer_value(json_object_get(levels, name_of(rule))) == level)
                grew |= derive(solver, rule);
        level += !grew;
    }
}

void solver_close(struct solver *solver)
{
    json_decref(solver->kept);
    arena_free(&solver->arena);
}
