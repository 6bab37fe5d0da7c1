/* Telling a transitive closure from other recursion; query/ir/query.h says what one is. */
#include "query/bind/rulebook.h"

/* The search for paths takes only edges that are made of patterns, tests and `or`s of them. */
static void check_edge_clause(void *is_plain, const struct clause *clause)
{
    *(bool *)is_plain &=
        clause->kind == CLAUSE_PATTERN || clause->kind == CLAUSE_TEST || clause->kind == CLAUSE_OR;
}

/* r(x, y) :- r(x, z), r(z, y). */
static bool joins_two_pairs(const struct query *query, const slot_t *head, const slot_t *first,
                            const slot_t *second)
{
    slot_t middle = first[1];
    return first[0] == head[0] && second[1] == head[1] && second[0] == middle &&
           middle != head[0] && middle != head[1] && !slots_has(&query->parameters, middle) &&
           !slots_has(&query->constants, middle);
}

/* The call passes one end of the head on untouched, and the rest is an edge to its other end. */
static bool extends_one_end(const struct query *query, const slot_t *call, struct rule_body *edge)
{
    slot_t *head = edge->head.items;
    struct slot_set mentions = conjunction_mentions(&edge->where);
    struct slot_set binds = slots_without(conjunction_binds(&edge->where), query->parameters);
    for (uint8_t kept = 0; kept < 2; kept++) {
        if (call[kept] == head[kept] && !slots_has(&mentions, head[kept]) &&
            slots_has(&binds, call[!kept]) && slots_has(&binds, head[!kept])) {
            head[kept] = call[!kept];
            edge->states[0] = edge->states[1] = !kept;
            return can_be_ordered(&edge->where, query->parameters);
        }
    }
    return false;
}

enum body_role { BODY_IS_EDGE, BODY_REPEATS, BODY_IS_OTHER };

static enum body_role classify(struct binder *binder, const struct relation *relation,
                               const struct rule_body *body, struct rule_body *edge)
{
    const struct query *query = binder->query;
    *edge = (struct rule_body){
        body->number,
        {BINDER_NEW(binder, struct clause *, body->where.count), 0},
        {memcpy(BINDER_NEW(binder, slot_t, 2), body->head.items, 2 * sizeof(slot_t)), 2},
        {0, 1}};
    const slot_t *calls[2] = {NULL, NULL};
    for (size_t i = 0; i < body->where.count; i++) {
        struct clause *clause = body->where.clauses[i];
        if (clause->relation == relation && !calls[1])
            calls[calls[0] != NULL] = clause->terms.items;
        else
            edge->where.clauses[edge->where.count++] = clause;
    }
    bool is_plain = true;
    conjunction_walk(&edge->where, check_edge_clause, &is_plain);
    const slot_t *head = body->head.items;
    if (!is_plain || (calls[0] && head[0] == head[1]))
        return BODY_IS_OTHER;
    if (!calls[1])
        return !calls[0] || extends_one_end(query, calls[0], edge) ? BODY_IS_EDGE : BODY_IS_OTHER;
    bool repeats = joins_two_pairs(query, head, calls[0], calls[1]) ||
                   joins_two_pairs(query, head, calls[1], calls[0]);
    return repeats && edge->where.count == 0 ? BODY_REPEATS : BODY_IS_OTHER;
}

bool recognise_closure(struct binder *binder, struct relation *relation)
{
    struct relation closure = *relation;
    closure.bodies = BINDER_NEW(binder, struct rule_body, relation->body_count);
    closure.body_count = 0;
    for (size_t i = 0; i < relation->body_count; i++) {
        enum body_role role =
            classify(binder, relation, &relation->bodies[i], &closure.bodies[closure.body_count]);
        if (role == BODY_IS_OTHER)
            return false;
        closure.body_count += role == BODY_IS_EDGE;
        closure.repeats |= role == BODY_REPEATS;
    }
    *relation = closure;
    return true;
}
