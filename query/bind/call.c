/* A call of a rule takes one of three forms. A small rule without recursion is written out, as an
 * `or` of its bodies, so the view keeps nothing. A transitive closure is searched, and keeps
 * nothing either, unless the query lists all that one end reaches. Any other rule is a callee,
 * bound once for all its calls. */
#include "query/bind/rulebook.h"

enum { WRITTEN_OUT_CLAUSES_MAX = 48 }; /* A larger rule is called instead. */

struct body {
    const struct definition *definition;
    const struct syntax_clauses *clauses;
};

struct bodies {
    SYNTAX_LIST(struct body);
};

/* A body that is one `or` counts as its alternatives, which is what shows a closure written that
 * way for what it is. */
static struct bodies list_bodies(struct binder *binder, const struct rule *rule)
{
    struct bodies bodies = {0};
    VECTOR_EACH (definition, &binder->rules->definitions) {
        const struct syntax_clauses *body = &definition->tree->body;
        bool is_or = body->count == 1 && body->items->kind == SYNTAX_OR;
        for (size_t i = 0;
             definition->rule == rule && i < (is_or ? body->items->branches.count : 1); i++)
            SYNTAX_APPEND(
                binder->syntax, &bodies,
                (struct body){definition, is_or ? &body->items->branches.items[i] : body});
    }
    return bodies;
}

static bool is_recursive(const struct rulebook *book, const struct rule *rule)
{
    return rule->reaches[rule - book->rules];
}

static bool are_in_one_circle(const struct rulebook *book, const struct rule *a,
                              const struct rule *b)
{
    return a->reaches[b - book->rules] && b->reaches[a - book->rules];
}

/* The slots of those arguments that have their bit in `mask`. */
static struct slot_set slots_of_mask(struct slot_list head, uint32_t mask)
{
    struct slot_set set = {0};
    for (size_t i = 0; i < head.count; i++)
        if (mask >> i & 1)
            slots_add(&set, head.items[i]);
    return set;
}

/* A rule in a circle is called before it is all bound, so its parameters are made first. */
static int capture_globals(struct binder *binder, const struct rule *rule, struct slot_set *slots)
{
    struct slot_list globals = slot_list_of_set(&binder->scratch, rule->globals);
    VECTOR_EACH (global, &globals) {
        slot_t slot;
        if (capture_global(binder, *global, &slot))
            return (int)binder->error->code;
        slots_add(slots, slot);
    }
    return 0;
}

/* ---- Written out */

static bool is_written_out(const struct rulebook *book, struct rule *rule)
{
    if (is_recursive(book, rule) || rule->must_be_called)
        return false;
    if (!rule->written_out_size) {
        rule->written_out_size = rule->clause_count;
        for (size_t i = 0; i < book->count; i++)
            if (rule->calls[i] && is_written_out(book, &book->rules[i]))
                rule->written_out_size += rule->calls[i] * book->rules[i].written_out_size;
    }
    return rule->written_out_size <= WRITTEN_OUT_CLAUSES_MAX;
}

static int write_out(struct binder *binder, const struct scope *scope, const struct rule *rule,
                     struct clause *clause)
{
    struct query *query = binder->query;
    struct bodies bodies = list_bodies(binder, rule);
    size_t first_local = query->slot_count;
    struct scope inner = *scope;
    inner.open = slots_without(
        slots_of_mask(clause->terms, rule->from_lists & ~rule->given),
        slots_union(scope->assigned, slots_union(query->constants, query->parameters)));
    clause->kind = CLAUSE_OR;
    clause->branches = BINDER_NEW(binder, struct conjunction, bodies.count);
    VECTOR_EACH (body, &bodies)
        if (bind_body(binder, inner, body->definition, body->clauses, clause->terms.items,
                      &clause->branches[clause->branch_count++]))
            return (int)binder->error->code;
    clause->terms.count = 0;
    return finish_branches(binder, clause, first_local);
}

/* ---- Closures */

/* Binds the rule in the current query. It is left as FORM_CALLEE if it turns out to be no closure.
 */
static int define_closure(struct binder *binder, struct rule *rule)
{
    struct query *query = binder->query;
    struct bodies bodies = list_bodies(binder, rule);
    struct relation *relation = rule->closure = BINDER_NEW(binder, struct relation, 1);
    rule->closure_query = query;
    relation->name = arena_copy(&binder->outermost->arena, rule->name);
    relation->bodies = BINDER_NEW(binder, struct rule_body, bodies.count);
    if (capture_globals(binder, rule, &relation->parameters))
        return (int)binder->error->code;
    VECTOR_EACH (source, &bodies) {
        struct rule_body *body = &relation->bodies[relation->body_count++];
        struct scope scope = {0};
        body->number = query->body_count++;
        body->head = (struct slot_list){BINDER_NEW(binder, slot_t, 2), 2};
        if (declare_head(binder, source->definition, body->head.items, &scope.open) ||
            bind_body(binder, scope, source->definition, source->clauses, body->head.items,
                      &body->where) ||
            check_order_exists(binder, &body->where, query->parameters))
            return (int)binder->error->code;
    }
    rule->form = recognise_closure(binder, relation) ? FORM_CLOSURE : FORM_CALLEE;
    return 0;
}

static int choose_form(struct binder *binder, struct rule *rule)
{
    const struct rulebook *book = binder->rules;
    bool may_be_closure = rule->arity == 2 && !rule->given && !rule->may_give_null;
    for (const struct rule *other = book->rules; other < book->rules + book->count; other++)
        may_be_closure &= other == rule || !are_in_one_circle(book, rule, other);
    rule->form = may_be_closure ? FORM_CLOSURE : FORM_CALLEE;
    if (!may_be_closure)
        return 0;
    struct frame trial;
    frame_open(binder, &trial);
    return frame_close(binder, define_closure(binder, rule));
}

static bool is_fixed(const struct scope *scope, const struct syntax_term *term)
{
    return term->kind == SYNTAX_CONSTANT ||
           (term->kind == SYNTAX_VARIABLE && variable_find(scope->variables, term->text));
}

/* Whether a plan might start from the clause, and so read few rows. */
static bool may_be_selective(const struct scope *scope, const struct syntax_clause *clause)
{
    const struct syntax_term *terms = clause->terms.items;
    switch (clause->kind) {
    case SYNTAX_PATTERN:
        return is_fixed(scope, &terms[TERM_ENTITY]) || is_fixed(scope, &terms[TERM_VALUE]);
    case SYNTAX_TEST:
        return !syntax_applies(terms, "!=");
    case SYNTAX_NOT:
    case SYNTAX_OPTIONAL:
    case SYNTAX_BIND:
        return false;
    default:
        return true;
    }
}

const struct syntax_clause *find_listed_call(const struct scope *scope,
                                             const struct syntax_query *tree)
{
    const struct syntax_clause *start = NULL;
    VECTOR_EACH (clause, &tree->where) {
        if (!may_be_selective(scope, clause))
            continue;
        if (start)
            return NULL;
        start = clause;
    }
    if (tree->cut.has_limit || !start || start->kind != SYNTAX_CALL || start->terms.count != 2)
        return NULL;
    const struct syntax_term *ends = start->terms.items;
    return is_fixed(scope, &ends[0]) != is_fixed(scope, &ends[1]) ? start : NULL;
}

/* ---- Callees */

/* Each later place of a repeated argument is a column of its own, with the same value. */
static int copy_repeated_arguments(struct binder *binder, const struct definition *definition,
                                   struct conjunction *where)
{
    const slot_t *head = binder->query->find.items;
    for (size_t i = 0; i < definition->rule->arity; i++) {
        size_t first = 0;
        while (!slice_equal(definition->arguments[first], definition->arguments[i]))
            first++;
        const struct variable source = {.name = definition->arguments[i], .slot = head[first]};
        const struct syntax_term term = {.kind = SYNTAX_VARIABLE, .text = source.name};
        if (first < i &&
            bind_computed(binder, &(struct scope){.variables = &source}, head[i], &term, where))
            return (int)binder->error->code;
    }
    return 0;
}

static int bind_callee_bodies(struct binder *binder, struct bodies bodies)
{
    struct query *callee = binder->query;
    struct clause *alternatives = NULL;
    size_t first_local = callee->slot_count;
    if (bodies.count > 1 &&
        !(alternatives = branching_clause_new(binder, &callee->where, CLAUSE_OR, bodies.count)))
        return (int)binder->error->code;
    for (size_t i = 0; i < bodies.count; i++) {
        const struct definition *definition = bodies.items[i].definition;
        struct conjunction *where = alternatives ? &alternatives->branches[i] : &callee->where;
        struct scope scope = {.open = slots_of_mask(callee->find, ~definition->given)};
        if (bind_body(binder, scope, definition, bodies.items[i].clauses, callee->find.items,
                      where) ||
            copy_repeated_arguments(binder, definition, where))
            return (int)binder->error->code;
    }
    if (alternatives && finish_branches(binder, alternatives, first_local))
        return (int)binder->error->code;
    return check_order_exists(binder, &callee->where,
                              slots_union(callee->parameters, callee->given));
}

static int define_callee(struct binder *binder, struct rule *rule)
{
    struct query *callee = rule->callee = binder->query;
    struct bodies bodies = list_bodies(binder, rule);
    const struct definition *first = binder->rules->definitions.items;
    while (first->rule != rule)
        first++;
    binder->frame->rule = rule;
    binder->callee_count++;
    callee->name = arena_copy(&binder->outermost->arena, rule->name);
    callee->is_recursive = is_recursive(binder->rules, rule);
    callee->find = (struct slot_list){BINDER_NEW(binder, slot_t, rule->arity), rule->arity};
    callee->tuple = callee->grouping = callee->find;
    if (capture_globals(binder, rule, &(struct slot_set){0}))
        return (int)binder->error->code;
    for (size_t i = 0; i < rule->arity; i++)
        if (slot_new(binder, first->arguments[i], &callee->find.items[i]))
            return (int)binder->error->code;
    callee->given = slots_of_mask(callee->find, rule->given);
    if (rule->may_give_null)
        callee->nullable = slots_of_list(callee->find);
    return bind_callee_bodies(binder, bodies);
}

static int call_callee(struct binder *binder, const struct scope *scope, struct rule *rule,
                       struct clause *clause)
{
    const struct rulebook *book = binder->rules;
    const struct rule *caller = binder->frame->rule;
    if (!rule->callee) {
        struct frame frame;
        frame_open(binder, &frame);
        if (frame_close(binder, define_callee(binder, rule)))
            return (int)binder->error->code;
    }
    /* A policy's rules are in another book than the rule that the policy was joined into. */
    clause->is_recursive = caller && binder->query->is_of_policy == binder->in_policy &&
                           are_in_one_circle(book, caller, rule);
    return link_callee(binder, scope, clause, rule->callee, (struct slot_list){0});
}

/* ---- Calls */

static int bind_arguments(struct binder *binder, const struct scope *scope, const struct rule *rule,
                          const struct syntax_terms *terms, slot_t *slots)
{
    for (size_t i = 0; i < rule->arity; i++) {
        const struct syntax_term *term = &terms->items[i];
        bool is_unbound =
            term->kind == SYNTAX_BLANK ||
            (term->kind == SYNTAX_VARIABLE && !variable_find(scope->variables, term->text));
        if (is_unbound && rule->given >> i & 1)
            return REFUSE(binder,
                          "nothing binds %.*s, and a body of the rule \"%.*s\" leaves argument %zu "
                          "to its caller",
                          QUOTED(term->text.size ? term->text : slice_of_text("_")),
                          QUOTED(rule->name), i + 1);
        if (bind_term(binder, scope, term, USE_JOIN, &slots[i]))
            return (int)binder->error->code;
    }
    return 0;
}

static void note_call(const struct rulebook *book, const struct scope *scope,
                      const struct rule *rule)
{
    size_t index = (size_t)(rule - book->rules);
    book->checked->calls[index]++;
    book->checked->reaches[index] = true;
    if (scope->barrier)
        book->checked->barriers[index] = scope->barrier;
}

int bind_call(struct binder *binder, const struct scope *scope, const struct syntax_clause *call,
              struct conjunction *into)
{
    const struct rulebook *book = binder->rules;
    struct rule *rule = rule_find(book, call->name);
    if (!rule)
        return REFUSE(binder, "there is no rule \"%.*s\"", QUOTED(call->name));
    if (call->terms.count != rule->arity)
        return REFUSE(binder, "the rule \"%.*s\" takes %zu arguments", QUOTED(rule->name),
                      rule->arity);
    struct clause *clause = clause_new(binder, into, CLAUSE_CALL, rule->arity);
    if (!clause || bind_arguments(binder, scope, rule, &call->terms, clause->terms.items))
        return (int)binder->error->code;
    if (!book->checked && is_written_out(book, rule))
        return write_out(binder, scope, rule, clause);
    clause->needs =
        slots_without(slots_of_mask(clause->terms, rule->given), binder->query->constants);
    if (book->checked) {
        note_call(book, scope, rule);
    } else if (rule->form == FORM_UNKNOWN && choose_form(binder, rule)) {
        return (int)binder->error->code;
    } else if (rule->form == FORM_CALLEE || call == binder->frame->listed_call ||
               rule == binder->frame->rule) {
        return call_callee(binder, scope, rule, clause);
    } else {
        if (rule->closure_query != binder->query && define_closure(binder, rule))
            return (int)binder->error->code;
        clause->relation = rule->closure;
        clause->states[1] = 1;
        clause->needs = rule->closure->parameters;
    }
    bind_terms_by_join(binder, scope, clause);
    return 0;
}
