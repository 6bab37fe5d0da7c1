/* Clauses, and for each the variables that it needs and those that it binds. */
#include "query/bind/binder.h"

#include "base/value/value.h"

struct clause *clause_new(struct binder *binder, enum clause_kind kind, size_t term_count)
{
    if (binder->clause_count == CLAUSES_MAX) {
        (void)REFUSE(binder, "the query has more than %d clauses", CLAUSES_MAX);
        return NULL;
    }
    struct arena *arena = &binder->query->arena;
    struct clause *clause = NEW_ARRAY(arena, struct clause, 1);
    clause->kind = kind;
    clause->number = binder->clause_count++;
    clause->is_monotone = true;
    clause->terms = (struct slot_list){NEW_ARRAY(arena, slot_t, term_count), term_count};
    return clause;
}

static struct slot_set terms_that_vary(const struct binder *binder, const struct clause *clause)
{
    return slots_without(slots_of_list(clause->terms), binder->query->constants);
}

void conjunction_append(struct binder *binder, struct conjunction *conjunction,
                        struct clause *clause)
{
    struct clause **clauses =
        NEW_ARRAY(&binder->query->arena, struct clause *, conjunction->count + 1);
    for (size_t i = 0; i < conjunction->count; i++)
        clauses[i] = conjunction->clauses[i];
    clauses[conjunction->count++] = clause;
    conjunction->clauses = clauses;
}

static int bind_attribute(struct binder *binder, const struct scope *scope,
                          const struct syntax_term *term, slot_t *slot)
{
    if (term->kind != SYNTAX_CONSTANT)
        return bind_term(binder, scope, term, USE_JOIN, slot);
    if (value_tag(term->text) != VALUE_STRING)
        return REFUSE(binder, "an attribute must be a string");
    return bind_fixed_term(binder, term, slot);
}

static int bind_pattern(struct binder *binder, const struct scope *scope,
                        const struct syntax_clause *pattern, struct clause **out)
{
    if (!(*out = clause_new(binder, CLAUSE_PATTERN, pattern->terms.count)))
        return (int)binder->error->code;
    for (size_t i = 0; i < pattern->terms.count; i++) {
        const struct syntax_term *term = &pattern->terms.items[i];
        slot_t *slot = &(*out)->terms.items[i];
        bool may_be_null = i >= TERM_FROM && term->kind == SYNTAX_VARIABLE;
        if (i == TERM_ATTRIBUTE
                ? bind_attribute(binder, scope, term, slot)
                : bind_term(binder, scope, term, may_be_null ? USE_OPERAND : USE_JOIN, slot))
            return (int)binder->error->code;
    }
    (*out)->binds = terms_that_vary(binder, *out);
    (*out)->is_policy = binder->in_policy;
    return 0;
}

int bind_test(struct binder *binder, const struct scope *scope, const struct syntax_term *predicate,
              struct clause **clause)
{
    int test = name_index(predicate->text, test_names, TEST_COUNT);
    if (test < 0 || predicate->kind != SYNTAX_APPLY)
        return REFUSE(binder, "expected a predicate");
    size_t count = test == TEST_IS_NULL || test == TEST_IS_NOT_NULL ? 1 : 2;
    if (predicate->operands.count != count)
        return REFUSE(binder, "\"%s\" takes %s", test_names[test],
                      count == 1 ? "one operand" : "two operands");
    if (!(*clause = clause_new(binder, CLAUSE_TEST, count)))
        return (int)binder->error->code;
    (*clause)->test = (enum test)test;
    for (size_t i = 0; i < count; i++)
        if (bind_term(binder, scope, &predicate->operands.items[i],
                      test == TEST_IN && i == 1 ? USE_LIST : USE_OPERAND,
                      &(*clause)->terms.items[i]))
            return (int)binder->error->code;
    (*clause)->needs = terms_that_vary(binder, *clause);
    return 0;
}

static int bind_computed(struct binder *binder, const struct scope *scope,
                         const struct syntax_term *terms, struct clause **out)
{
    struct clause *clause = *out = clause_new(binder, CLAUSE_BIND, 1);
    if (!clause || bind_term(binder, scope, &terms[0], USE_OPERAND, clause->terms.items) ||
        bind_expression(binder, scope, &terms[1], &clause->expression, &clause->needs))
        return (int)binder->error->code;
    clause->binds = slots_of_list(clause->terms);
    return 0;
}

int check_order_exists(struct binder *binder, const struct conjunction *conjunction,
                       struct slot_set bound)
{
    if (can_be_ordered(conjunction, bound))
        return 0;
    return REFUSE(binder, "no order of these clauses works: each of two \"or\" or \"bind\" clauses "
                          "needs a variable that only the other binds");
}

int finish_branches(struct binder *binder, struct clause *clause, size_t first_local)
{
    struct slot_set outer = binder->query->parameters;
    for (size_t slot = 0; slot < first_local; slot++)
        slots_add(&outer, slot);
    struct slot_set exports = clause->kind == CLAUSE_OR ? outer : clause->binds;
    struct slot_set mentions = {0};
    clause->is_monotone = clause->kind == CLAUSE_OR;
    for (size_t i = 0; i < clause->branch_count; i++) {
        const struct conjunction *branch = &clause->branches[i];
        mentions = slots_union(mentions, conjunction_mentions(branch));
        exports = slots_common(exports, conjunction_binds(branch));
        for (size_t at = 0; at < branch->count; at++)
            clause->is_monotone &= branch->clauses[at]->is_monotone;
    }
    clause->binds = exports;
    clause->needs = slots_without(slots_common(mentions, outer), exports);
    for (size_t i = 0; i < clause->branch_count; i++) {
        /* An alternative may need, to get going, what it would otherwise bind. Parameters are
         * tried first, since they can always be had. */
        const struct slot_set offers[] = {slots_common(exports, binder->query->parameters),
                                          exports};
        for (size_t at = 0; at < COUNT_OF(offers) && clause->kind == CLAUSE_OR &&
                            !can_be_ordered(&clause->branches[i], clause->needs);
             at++)
            clause->needs = slots_union(clause->needs, offers[at]);
        if (check_order_exists(binder, &clause->branches[i], clause->needs))
            return (int)binder->error->code;
    }
    return 0;
}

struct clause *branching_clause_new(struct binder *binder, enum clause_kind kind,
                                    size_t branch_count)
{
    struct clause *clause = clause_new(binder, kind, 0);
    if (clause) {
        clause->branches = NEW_ARRAY(&binder->query->arena, struct conjunction, branch_count);
        clause->branch_count = branch_count;
    }
    return clause;
}

static int bind_not_or_or(struct binder *binder, const struct scope *scope,
                          const struct syntax_clause *tree, struct clause **out)
{
    enum clause_kind kind = tree->kind == SYNTAX_OR ? CLAUSE_OR : CLAUSE_NOT;
    if (!(*out = branching_clause_new(binder, kind, tree->branches.count)))
        return (int)binder->error->code;
    size_t first_local = binder->query->slot_count;
    for (size_t i = 0; i < tree->branches.count; i++) {
        struct scope inner = {scope->variables, scope->depth + 1, scope->in_rule};
        if (bind_conjunction(binder, &inner, &tree->branches.items[i], &(*out)->branches[i]))
            return (int)binder->error->code;
    }
    return finish_branches(binder, *out, first_local);
}

/* Inside an optional its variables are ordinary; from here on they are in scope as nullable. */
static int bind_optional(struct binder *binder, struct scope *scope,
                         const struct syntax_clause *tree, struct clause **out)
{
    struct query *query = binder->query;
    struct clause *clause = *out = branching_clause_new(binder, CLAUSE_OPTIONAL, 1);
    size_t first_local = query->slot_count;
    struct scope inner = {scope->variables, scope->depth + 1, false};
    if (!clause || bind_conjunction(binder, &inner, tree->branches.items, clause->branches))
        return (int)binder->error->code;
    struct slot_set binds = slots_without(conjunction_binds(clause->branches), query->parameters);
    clause->terms.items = NEW_ARRAY(&query->arena, slot_t, slots_count(binds));
    for (size_t slot = first_local; slot < query->slot_count; slot++)
        if (slots_has(&binds, slot))
            clause->terms.items[clause->terms.count++] = (slot_t)slot;
    clause->binds = slots_of_list(clause->terms);
    query->nullable = slots_union(query->nullable, clause->binds);
    const struct variable *outer = scope->variables;
    for (const struct variable *at = inner.variables; at != outer; at = at->next)
        variable_push(binder, &scope->variables,
                      (struct variable){at->name, at->slot, true, scope->depth, NULL});
    return finish_branches(binder, clause, first_local);
}

static int bind_clause(struct binder *binder, struct scope *scope, const struct syntax_clause *tree,
                       struct clause **out)
{
    if (scope->depth && (tree->kind == SYNTAX_BIND || tree->kind == SYNTAX_OPTIONAL))
        return REFUSE(binder, "\"%s\" is allowed only at the top of where",
                      tree->kind == SYNTAX_BIND ? "bind" : "optional");
    switch (tree->kind) {
    case SYNTAX_PATTERN:
        return bind_pattern(binder, scope, tree, out);
    case SYNTAX_TEST:
        return bind_test(binder, scope, tree->terms.items, out);
    case SYNTAX_BIND:
        return bind_computed(binder, scope, tree->terms.items, out);
    case SYNTAX_NOT:
    case SYNTAX_OR:
        return bind_not_or_or(binder, scope, tree, out);
    case SYNTAX_OPTIONAL:
        return bind_optional(binder, scope, tree, out);
    case SYNTAX_CALL:
        return bind_call(binder, scope, tree, out);
    default:
        return REFUSE(binder, "this kind of clause is not supported");
    }
}

int bind_conjunction(struct binder *binder, struct scope *scope,
                     const struct syntax_clauses *clauses, struct conjunction *conjunction)
{
    const struct place *before =
        binder_enter(binder, clauses->place ? clauses->place->outer : NULL);
    *conjunction = (struct conjunction){
        NEW_ARRAY(&binder->query->arena, struct clause *, clauses->count), clauses->count};
    int code = declare_variables(binder, scope, clauses);
    /* Optionals go first, since the others may use their variables. */
    for (int optionals = 1; optionals >= 0; optionals--) {
        for (size_t i = 0; !code && i < clauses->count; i++) {
            const struct syntax_clause *tree = &clauses->items[i];
            if ((tree->kind == SYNTAX_OPTIONAL) != optionals)
                continue;
            const struct place *outer = binder_enter(binder, tree->place);
            code = binder_leave(binder, outer,
                                bind_clause(binder, scope, tree, &conjunction->clauses[i]));
        }
    }
    return binder_leave(binder, before, code ? code : join_policies(binder, conjunction));
}
