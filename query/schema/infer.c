#include "query/schema/infer.h"

#include "base/memory.h"
#include "base/value/value.h"

enum { RULE_ROUNDS_MAX = 16 }; /* Over: the arguments of recursive rules have no known type. */

/* A scope has each slot's type, or NULL where that is not known. */
typedef const struct type *known_type;

static const struct type no_value = {0}; /* Of a rule that has yielded nothing so far. */

struct inference {
    const struct query *query;
    struct schema *schema;
    bool with_own;
    struct arena *arena;
    use_vector *uses;
    known_type terms[CLAUSES_MAX][TERM_FROM]; /* Of each pattern, by its number. */
    known_type *heads[CLAUSES_MAX];           /* Of each relation, by its first body's number. */
    VECTOR(const struct relation *) relations;
    slot_t *aliases[SLOTS_MAX]; /* For a variable that a bind sets to a given term: that term. */
};

static known_type keep(struct inference *inference, struct type type)
{
    struct type *kept = NEW_ARRAY(inference->arena, struct type, 1);
    *kept = type;
    return kept;
}

static unsigned bits_of_declared(const json_t *attribute)
{
    static const char *const names[] = {"number", "instant", "boolean", "text", "reference"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (json_is_word(json_object_get(attribute, "type"), names[i]))
            return 1U << i;
    return 0;
}

static void type_pattern(struct inference *inference, const struct clause *pattern)
{
    const struct query *query = inference->query;
    known_type *terms = inference->terms[pattern->number];
    slot_t slot = pattern->terms.items[TERM_ATTRIBUTE];
    struct type type = {.bits = TYPE_ATTRIBUTE, .is_from_policy = pattern->is_policy};
    if (!slots_has(&query->constants, slot)) {
        terms[TERM_ATTRIBUTE] = keep(inference, type);
        return;
    }
    struct buffer scratch = {0};
    struct declared declared =
        schema_attribute(inference->schema, value_text(query->slots[slot].value, &scratch));
    buffer_free(&scratch);
    if (!declared.is_closed || !declared.attribute)
        return;
    type.attribute = declared_name(declared.attribute);
    terms[TERM_ENTITY] = keep(
        inference, (struct type){TYPE_REFERENCE, NULL, type.attribute, true, type.is_from_policy});
    type.bits = bits_of_declared(declared.attribute);
    type.labels = type.bits == TYPE_TEXT ? json_object_get(declared.attribute, "labels") : NULL;
    terms[TERM_VALUE] = type.bits ? keep(inference, type) : NULL;
}

static known_type *head_of(struct inference *inference, const struct relation *relation)
{
    return relation->body_count ? inference->heads[relation->bodies[0].number] : NULL;
}

static bool is_given(const struct query *query, slot_t slot)
{
    return slots_has(&query->constants, slot) || slots_has(&query->parameters, slot);
}

static void prepare_clause(void *context, const struct clause *clause)
{
    struct inference *inference = context;
    const struct relation *relation = clause->relation;
    slot_t *source = (slot_t *)&clause->expression.slot;
    if (clause->kind == CLAUSE_PATTERN &&
        (inference->with_own || clause->is_policy || inference->query->is_guard))
        type_pattern(inference, clause);
    if (clause->kind == CLAUSE_BIND && *source != NO_SLOT && is_given(inference->query, *source))
        inference->aliases[clause->terms.items[0]] = source;
    if (relation && relation->body_count && !head_of(inference, relation)) {
        known_type *head = NEW_ARRAY(inference->arena, known_type, relation->arity);
        for (size_t i = 0; i < relation->arity; i++)
            head[i] = &no_value;
        inference->heads[relation->bodies[0].number] = head;
        VECTOR_PUSH(&inference->relations, relation);
    }
}

/* ---- Where types flow */

/* The type of what is one or the other. */
static known_type either(struct inference *inference, known_type a, known_type b)
{
    if (!a || !b)
        return NULL;
    if (!a->bits || !b->bits)
        return a->bits ? a : b;
    struct type both = *a;
    both.bits |= b->bits;
    both.labels = a->labels == b->labels ? a->labels : NULL;
    both.is_from_policy |= b->is_from_policy;
    bool is_same = both.bits == a->bits && both.labels == a->labels &&
                   both.is_from_policy == a->is_from_policy;
    return is_same ? a : keep(inference, both);
}

/* The slot also has this type. Each of the two is true of it, so the narrower one is kept. */
static bool narrow_slot(const struct inference *inference, known_type *scope, slot_t slot,
                        known_type type)
{
    known_type old = scope[slot];
    if (!type || (is_given(inference->query, slot) && !inference->query->slots[slot].name.size))
        return false;
    if (old && (type->bits == old->bits || (type->bits & ~old->bits)))
        return false;
    scope[slot] = type;
    return true;
}

/* The caller frees it. With no `outer`, nothing is known. */
static known_type *scope_new(const struct inference *inference, const known_type *outer)
{
    size_t size = inference->query->slot_count * sizeof(known_type);
    known_type *scope = memory_new(size + sizeof(known_type));
    return outer ? memcpy(scope, outer, size) : scope;
}

static void narrow(struct inference *inference, const struct conjunction *where, known_type *scope);

/* An `or` or `optional` tells of the variables that it binds. */
static void narrow_by_branches(struct inference *inference, const struct clause *clause,
                               known_type *scope)
{
    size_t count = inference->query->slot_count;
    known_type *any = NULL;
    for (size_t i = 0; i < clause->branch_count; i++) {
        known_type *branch = scope_new(inference, scope);
        narrow(inference, &clause->branches[i], branch);
        for (size_t slot = 0; any && slot < count; slot++)
            if (slots_has(&clause->binds, slot))
                branch[slot] = either(inference, any[slot], branch[slot]);
        free(any);
        any = branch;
    }
    for (slot_t slot = 0; any && slot < count; slot++)
        if (slots_has(&clause->binds, slot))
            narrow_slot(inference, scope, slot, any[slot]);
    free(any);
}

static bool is_instant(known_type type)
{
    return type && type->bits == TYPE_INSTANT;
}

static known_type type_of_expression(const struct expression *expression, const known_type *scope)
{
    if (expression->slot != NO_SLOT)
        return scope[expression->slot];
    known_type first = type_of_expression(&expression->operands[0], scope);
    if (expression->function == FUNCTION_FLOOR)
        return first && (first->bits == TYPE_NUMBER || is_instant(first)) ? first : NULL;
    if (expression->function == FUNCTION_COALESCE) {
        for (size_t i = 1; first && i < expression->operand_count; i++) {
            known_type other = type_of_expression(&expression->operands[i], scope);
            if (!other || other->bits != first->bits || other->labels != first->labels)
                return NULL;
        }
        return first;
    }
    if (expression->function != FUNCTION_ADD && expression->function != FUNCTION_SUBTRACT)
        return NULL;
    known_type second = type_of_expression(&expression->operands[1], scope);
    if (is_instant(first) == is_instant(second)) /* The time between two instants is no instant. */
        return NULL;
    return is_instant(first) ? first : second;
}

/* True if the clause passed a type on from one variable to another. */
static bool pass_on(struct inference *inference, const struct clause *clause, known_type *scope)
{
    const slot_t *terms = clause->terms.items;
    if (clause->kind == CLAUSE_BIND)
        return narrow_slot(inference, scope, terms[0],
                           type_of_expression(&clause->expression, scope));
    if (clause->kind != CLAUSE_TEST || clause->test != TEST_EQUAL)
        return false;
    return narrow_slot(inference, scope, terms[0], scope[terms[1]]) ||
           narrow_slot(inference, scope, terms[1], scope[terms[0]]);
}

/* The types of a pattern's terms or a call's arguments, and how many; none for other clauses. */
static size_t term_types(struct inference *inference, const struct clause *clause,
                         const known_type **types)
{
    *types =
        clause->relation ? head_of(inference, clause->relation) : inference->terms[clause->number];
    if (clause->kind == CLAUSE_PATTERN)
        return TERM_FROM;
    return clause->relation && *types ? clause->terms.count : 0;
}

/* Adds to the scope what holds of each solution of the clauses. */
static void narrow(struct inference *inference, const struct conjunction *where, known_type *scope)
{
    for (size_t i = 0; i < where->count; i++) {
        const known_type *types;
        for (size_t at = term_types(inference, where->clauses[i], &types); at--;)
            narrow_slot(inference, scope, where->clauses[i]->terms.items[at], types[at]);
    }
    for (size_t i = 0; i < where->count; i++)
        if (where->clauses[i]->kind == CLAUSE_OR || where->clauses[i]->kind == CLAUSE_OPTIONAL)
            narrow_by_branches(inference, where->clauses[i], scope);
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        for (size_t i = 0; i < where->count; i++)
            has_moved |= pass_on(inference, where->clauses[i], scope);
    }
}

/* True if the body gave an argument of its rule a wider type. */
static bool widen_head(struct inference *inference, const struct relation *relation,
                       const struct rule_body *body)
{
    known_type *head = head_of(inference, relation);
    known_type *scope = scope_new(inference, NULL);
    bool has_widened = false;
    narrow(inference, &body->where, scope);
    for (size_t i = 0; i < relation->arity; i++) {
        /* Of a closure's edges, those from state 0 start a path, and those into state 1 end it. */
        if (relation->is_closure && body->states[i] != i)
            continue;
        known_type wider = either(inference, head[i], scope[body->head.items[i]]);
        has_widened |= wider != head[i] && (!wider || wider->bits);
        head[i] = wider;
    }
    free(scope);
    return has_widened;
}

static void type_relations(struct inference *inference)
{
    bool has_widened = true;
    for (size_t round = 0; has_widened && round < RULE_ROUNDS_MAX; round++) {
        has_widened = false;
        for (size_t i = inference->relations.count; i--;) { /* Callees before their callers. */
            const struct relation *relation = inference->relations.items[i];
            for (size_t body = 0; body < relation->body_count; body++)
                has_widened |= widen_head(inference, relation, &relation->bodies[body]);
        }
    }
    VECTOR_EACH (relation, &inference->relations) {
        known_type *head = head_of(inference, *relation);
        for (size_t i = 0; i < (*relation)->arity; i++)
            if (has_widened || head[i] == &no_value)
                head[i] = NULL;
    }
}

/* ---- Uses */

static void note_use(struct inference *inference, slot_t *term, enum use_kind kind, known_type type)
{
    if (inference->aliases[*term])
        term = inference->aliases[*term];
    if (type && is_given(inference->query, *term))
        VECTOR_PUSH(inference->uses, (struct use){term, kind, type});
}

static void note_test(struct inference *inference, const struct clause *test,
                      const known_type *scope)
{
    slot_t *terms = test->terms.items;
    if (test->terms.count < 2)
        return;
    if (test->test >= TEST_LIKE && test->test <= TEST_NOT_ILIKE) {
        note_use(inference, &terms[1], USED_AS_LIKE_PATTERN, scope[terms[0]]);
        return;
    }
    bool is_order = test->test >= TEST_LESS && test->test <= TEST_AT_LEAST;
    for (size_t i = 0; i < 2; i++)
        note_use(inference, &terms[i], is_order ? USED_IN_ORDER : USED_IN_EQUALITY,
                 scope[terms[!i]]);
}

/* Leaves the conjunction's types in the scope. */
static void note_uses(struct inference *inference, const struct conjunction *where,
                      known_type *scope)
{
    narrow(inference, where, scope);
    for (size_t i = 0; i < where->count; i++) {
        const struct clause *clause = where->clauses[i];
        const known_type *types;
        for (size_t at = term_types(inference, clause, &types); at--;)
            note_use(inference, &clause->terms.items[at], USED_IN_EQUALITY, types[at]);
        if (clause->kind == CLAUSE_TEST)
            note_test(inference, clause, scope);
        for (size_t branch = 0; branch < clause->branch_count; branch++) {
            known_type *inner = scope_new(inference, scope);
            note_uses(inference, &clause->branches[branch], inner);
            free(inner);
        }
    }
}

static known_type type_of_aggregate(struct inference *inference, enum fold fold, known_type source)
{
    if (!source || fold == FOLD_MIN || fold == FOLD_MAX || (fold == FOLD_AVG && is_instant(source)))
        return source;
    return keep(inference,
                (struct type){.bits = TYPE_NUMBER, .is_from_policy = source->is_from_policy});
}

static void note_all_uses(struct inference *inference)
{
    const struct query *query = inference->query;
    known_type *scope = scope_new(inference, NULL);
    note_uses(inference, &query->where, scope);
    for (size_t i = 0; i < query->aggregate_count; i++) {
        const struct aggregate *aggregate = &query->aggregates[i];
        scope[aggregate->target] =
            type_of_aggregate(inference, aggregate->fold, scope[aggregate->source]);
    }
    note_uses(inference, &query->having, scope);
    for (size_t i = 0; i < query->cut_count; i++)
        note_uses(inference, &query->cuts[i].filters, scope);
    free(scope);
    VECTOR_EACH (relation, &inference->relations) {
        for (size_t i = 0; i < (*relation)->body_count; i++) {
            scope = scope_new(inference, NULL);
            note_uses(inference, &(*relation)->bodies[i].where, scope);
            free(scope);
        }
    }
}

void infer_uses(const struct query *query, struct schema *schema, bool with_own,
                struct arena *arena, use_vector *uses)
{
    struct inference *inference = memory_new(sizeof *inference);
    inference->query = query;
    inference->schema = schema;
    inference->with_own = with_own;
    inference->arena = arena;
    inference->uses = uses;
    conjunction_walk_deep(&query->where, prepare_clause, inference);
    type_relations(inference);
    note_all_uses(inference);
    VECTOR_FREE(&inference->relations);
    free(inference);
}
