/* What can be read off a clause without any fact: its kind, and its variables. */
#include <string.h>

#include "tests/naive/solver.h"
#include "tests/naive/values.h"

bool is_variable(const json_t *term)
{
    return json_is_string(term) && *json_string_value(term) == '?';
}

json_t *column_name(json_t *column)
{
    return json_is_object(column) ? json_object_get(column, "as") : column;
}

enum clause_kind solver_kind(const struct solver *solver, const json_t *clause)
{
    static const char *const words[] = {[CLAUSE_CONDITION] = ("test " NAIVE_PREDICATES),
                                        [CLAUSE_NOW] = "now",
                                        [CLAUSE_BIND] = "bind",
                                        [CLAUSE_QUERY] = "query",
                                        [CLAUSE_AND] = "and",
                                        [CLAUSE_OR] = "or",
                                        [CLAUSE_OPTIONAL] = "optional",
                                        [CLAUSE_NOT] = "not"};
    json_t *head = json_array_get(clause, 0);
    if (!json_is_string(head) || is_variable(head))
        return CLAUSE_PATTERN;
    if (rules_have(solver, head))
        return CLAUSE_CALL;
    for (enum clause_kind kind = 0; kind <= CLAUSE_NOT; kind++)
        if (words[kind] && naive_is(head, words[kind]))
            return kind;
    return CLAUSE_PATTERN;
}

static void add_query_leaves(struct solver *solver, const json_t *query, json_t *leaves);

/* `list` holds clauses, perhaps after the word that introduces them. */
static void add_leaves(struct solver *solver, const json_t *list, bool is_within, json_t *leaves)
{
    JSON_EACH (clause, list) {
        if (json_is_string(clause))
            continue;
        enum clause_kind kind = solver_kind(solver, clause);
        if (kind == CLAUSE_PATTERN || kind == CLAUSE_CALL || kind == CLAUSE_NOW)
            json_array_append_new(leaves, json_pack("[Ob]", clause, is_within));
        else if (kind == CLAUSE_QUERY)
            add_query_leaves(solver, json_array_get(clause, 1), leaves);
        else if (kind == CLAUSE_OR)
            add_leaves(solver, json_array_get(clause, 1), is_within, leaves);
        else if (kind != CLAUSE_BIND && kind != CLAUSE_CONDITION)
            add_leaves(solver, clause, is_within || kind != CLAUSE_AND, leaves);
    }
}

static void add_query_leaves(struct solver *solver, const json_t *query, json_t *leaves)
{
    add_leaves(solver, json_object_get(query, "where"), true, leaves);
    JSON_EACH (column, json_object_get(query, "find"))
        add_query_leaves(solver, json_object_get(column, "query"), leaves);
}

json_t *solver_leaves(struct solver *solver, const json_t *clauses_or_query)
{
    json_t *leaves = solver_keep(solver, json_array());
    if (json_is_array(clauses_or_query))
        add_leaves(solver, clauses_or_query, false, leaves);
    else
        add_query_leaves(solver, clauses_or_query, leaves);
    return leaves;
}

bool any_variable(json_t *tree, bool (*visit)(json_t *variable, void *context), void *context)
{
    static const char *const keys[] = {"pattern", "valid", "from", "to", "in", "find", "as"};
    JSON_EACH (branch, tree)
        if (any_variable(branch, visit, context))
            return true;
    for (size_t i = 0; json_is_object(tree) && i < sizeof keys / sizeof *keys; i++)
        if (any_variable(json_object_get(tree, keys[i]), visit, context))
            return true;
    return is_variable(tree) && visit(tree, context);
}

static bool is_same(json_t *variable, void *other)
{
    return json_equal(variable, other);
}

bool mentions(json_t *tree, json_t *variable)
{
    return any_variable(tree, is_same, variable);
}

enum rank solver_best_rank(const struct solver *solver, const json_t *clauses, json_t *variable)
{
    enum rank best = RANK_NONE;
    JSON_EACH (clause, clauses) {
        enum rank rank = json_is_string(clause) ? RANK_NONE : solver_rank(solver, clause, variable);
        best = rank < best ? rank : best;
    }
    return best;
}

static enum rank rank_in_call(const struct solver *solver, const json_t *call, json_t *variable)
{
    uint32_t given = rules_given(solver, json_array_get(call, 0));
    enum rank rank = RANK_NONE;
    for (size_t i = 0; i + 1 < json_array_size(call); i++) {
        if (!json_equal(json_array_get(call, i + 1), variable))
            continue;
        if (given >> i & 1)
            return RANK_NONE;
        rank = RANK_JOIN;
    }
    return rank;
}

enum rank solver_rank(const struct solver *solver, json_t *clause, json_t *variable)
{
    if (!mentions(clause, variable))
        return RANK_NONE;
    json_t *second = json_array_get(clause, 1);
    enum rank rank = RANK_JOIN;
    switch (solver_kind(solver, clause)) {
    case CLAUSE_PATTERN:
        return RANK_JOIN;
    case CLAUSE_CALL:
        return rank_in_call(solver, clause, variable);
    case CLAUSE_QUERY:
        return mentions(json_object_get(second, "in"), variable) ? RANK_NONE : RANK_JOIN;
    case CLAUSE_BIND:
    case CLAUSE_NOW:
        return json_equal(second, variable) ? RANK_JOIN : RANK_NONE;
    case CLAUSE_CONDITION:
        return naive_is(json_array_get(clause, 0), "in") && json_equal(second, variable)
                   ? RANK_LIST
                   : RANK_NONE;
    case CLAUSE_AND:
        return solver_best_rank(solver, clause, variable);
    case CLAUSE_OPTIONAL:
        rank = solver_best_rank(solver, clause, variable);
        return rank == RANK_JOIN ? RANK_OPTIONAL : rank == RANK_LIST ? RANK_OPTIONAL_LIST : rank;
    case CLAUSE_OR:
        JSON_EACH (alternative, second) {
            enum rank own = solver_rank(solver, alternative, variable);
            rank = own > rank ? own : rank;
        }
        return rank;
    default:
        return RANK_NONE;
    }
}
