/* What rules allow: all their bodies are tried again and again, until nothing new comes of it. A
 * rule that leaves arguments to its caller is derived once for each list of those. */
#include "tests/naive/solver.h"
#include "tests/naive/values.h"

struct derivation {
    json_t *name;
    json_t *given; /* A value for each argument; null for those that the rule binds. */
    json_t *tuples;
    size_t level;
    bool is_complete;
};

bool rules_have(const struct solver *solver, const json_t *name)
{
    VECTOR_EACH (definition, &solver->definitions)
        if (json_equal(definition->name, name))
            return true;
    return false;
}

uint32_t rules_given(const struct solver *solver, const json_t *name)
{
    uint32_t given = 0;
    VECTOR_EACH (definition, &solver->definitions)
        if (json_equal(definition->name, name))
            given |= definition->given;
    return given;
}

static size_t level_of(const struct solver *solver, const json_t *name)
{
    size_t level = 0;
    VECTOR_EACH (definition, &solver->definitions)
        if (json_equal(definition->name, name) && definition->level > level)
            level = definition->level;
    return level;
}

/* ---- Reading the definitions */

static json_t *arguments_of(struct solver *solver, const json_t *rule)
{
    if (json_object_get(rule, "args"))
        return json_object_get(rule, "args");
    json_t *body = json_object_get(rule, "body");
    json_t *usual = solver_keep(solver, json_pack("[ss]", "?x", "?y"));
    if (mentions(body, json_array_get(usual, 0)) && mentions(body, json_array_get(usual, 1)))
        return usual;
    json_t *first = json_array_get(body, 0);
    json_t *last = json_array_get(body, json_array_size(body) - 1);
    return solver_keep(solver,
                       json_pack("[OO]", json_array_get(first, 0), json_array_get(last, 2)));
}

struct body {
    const struct solver *solver;
    const json_t *clauses;
};

static bool is_surely_bound(json_t *variable, void *context)
{
    const struct body *body = context;
    enum rank rank = solver_best_rank(body->solver, body->clauses, variable);
    return rank == RANK_JOIN || rank == RANK_LIST;
}

static uint32_t left_to_caller(const struct solver *solver, const struct definition *definition)
{
    uint32_t given = 0;
    JSON_EACH (argument, definition->arguments)
        if (solver_best_rank(solver, definition->body, argument) == RANK_NONE)
            given |= 1U << argument_index;
    /* Optionals alone are joined to the first argument. */
    struct body body = {solver, definition->body};
    return given || any_variable(definition->body, is_surely_bound, &body) ? given : 1;
}

static size_t level_of_body(struct solver *solver, const json_t *body)
{
    size_t most = 0;
    json_t *leaves = solver_leaves(solver, body);
    JSON_EACH (leaf, leaves) {
        json_t *clause = json_array_get(leaf, 0);
        if (solver_kind(solver, clause) != CLAUSE_CALL)
            continue;
        size_t level =
            level_of(solver, json_array_get(clause, 0)) + json_is_true(json_array_get(leaf, 1));
        most = level > most ? level : most;
    }
    return most;
}

void rules_define(struct solver *solver, const json_t *rules)
{
    JSON_EACH (rule, rules)
        VECTOR_PUSH(&solver->definitions,
                    (struct definition){.name = json_object_get(rule, "name"),
                                        .arguments = arguments_of(solver, rule),
                                        .body = json_object_get(rule, "body")});
    for (bool rose = true; rose;) {
        rose = false;
        VECTOR_EACH (definition, &solver->definitions) {
            struct definition before = *definition;
            definition->given |= left_to_caller(solver, definition);
            definition->level = level_of_body(solver, definition->body);
            rose |= definition->given != before.given || definition->level != before.level;
        }
    }
}

/* ---- Deriving */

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

static bool try_body(struct solver *solver, const struct definition *definition,
                     const struct derivation *derivation)
{
    const struct binding *bound = solver->constants;
    JSON_EACH (argument, definition->arguments)
        if (definition->given >> argument_index & 1)
            bound = solver_bind(solver, bound, argument,
                                json_array_get(derivation->given, argument_index));
    struct solutions found = solver_solve(solver, definition->body, 0, bound);
    bool grew = false;
    VECTOR_EACH (solution, &found)
        grew |= add_tuple(derivation->tuples, definition->arguments, *solution);
    VECTOR_FREE(&found);
    return grew;
}

/* Bodies may add derivations meanwhile. Those of a lower level are complete at once. */
static void complete_level(struct solver *solver, size_t level)
{
    size_t interrupted = solver->deriving;
    solver->deriving = level;
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = 0; i < solver->derivations.count; i++) {
            const struct derivation *derivation = solver->derivations.items[i];
            if (derivation->level != level || derivation->is_complete)
                continue;
            VECTOR_EACH (definition, &solver->definitions)
                if (json_equal(definition->name, derivation->name))
                    grew |= try_body(solver, definition, derivation);
        }
    }
    VECTOR_EACH (derivation, &solver->derivations)
        (*derivation)->is_complete |= (*derivation)->level == level;
    solver->deriving = interrupted;
}

json_t *rules_derive(struct solver *solver, const json_t *call, const struct binding *bound)
{
    json_t *name = json_array_get(call, 0);
    json_t *given = solver_keep(solver, json_array());
    for (uint32_t i = 0, bits = rules_given(solver, name); bits >> i; i++)
        json_array_append(given, bits >> i & 1 ? term_value(json_array_get(call, i + 1), bound)
                                               : json_null());
    VECTOR_EACH (known, &solver->derivations)
        if (json_equal((*known)->name, name) && json_equal((*known)->given, given))
            return (*known)->tuples;
    struct derivation *derivation = arena_alloc(&solver->arena, sizeof *derivation);
    *derivation = (struct derivation){name, given, solver_keep(solver, json_array()),
                                      .level = level_of(solver, name)};
    VECTOR_PUSH(&solver->derivations, derivation);
    if (derivation->level != solver->deriving)
        complete_level(solver, derivation->level);
    return derivation->tuples;
}
