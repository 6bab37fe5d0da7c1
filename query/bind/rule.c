/* Rules: their call graph, their checks, and the choice between writing one out and calling it. */
#include "query/bind/binder.h"

enum { WRITTEN_OUT_CLAUSES_MAX = 48 }; /* A larger rule is called instead. */

/* All the rules of one name. */
struct rule {
    struct slice name;
    size_t arity;
    bool repeats_argument;
    bool negates;
    size_t clause_count;
    uint16_t calls[RULES_MAX]; /* How often its bodies call each rule. */
    bool negated_calls[RULES_MAX];
    bool reaches[RULES_MAX];
    struct slot_set parameters;
    size_t written_out_size;   /* 0 until known. */
    struct relation *relation; /* NULL until first called. */
};

struct rulebook {
    const struct syntax_rules *definitions;
    struct rule *rules;
    size_t count;
    bool checking; /* Calls are not followed. */
};

static struct rule *find_rule(const struct rulebook *book, struct slice name)
{
    for (size_t i = 0; i < book->count; i++)
        if (slice_equal(book->rules[i].name, name))
            return &book->rules[i];
    return NULL;
}

static struct slice argument_name(const struct syntax_rule *definition, size_t index)
{
    return definition->has_arguments ? definition->arguments.items[index].text
                                     : slice_of_text(index ? "?y" : "?x");
}

static int register_rule(struct binder *binder, const struct syntax_rule *definition)
{
    struct rulebook *book = binder->rules;
    size_t arity = definition->has_arguments ? definition->arguments.count : 2;
    struct rule *rule = find_rule(book, definition->name);
    if (arity > ARITY_MAX)
        return REFUSE(binder, "a rule has at most %d arguments", ARITY_MAX);
    if (!rule) {
        rule = &book->rules[book->count++];
        rule->name = definition->name;
        rule->arity = arity;
    }
    if (arity != rule->arity)
        return REFUSE(binder, "rules of one name must have the same number of arguments");
    for (size_t i = 0; i < arity; i++) {
        struct slice name = argument_name(definition, i);
        if (variable_find(binder->inputs, name))
            return REFUSE(binder, "%.*s is an \"in\" variable, so it cannot be a rule's argument",
                          QUOTED(name));
        for (size_t earlier = 0; earlier < i; earlier++)
            rule->repeats_argument |= slice_equal(name, argument_name(definition, earlier));
    }
    return 0;
}

/* Binds one body with `head` as its arguments; one that is NO_SLOT gets a new variable. */
static int bind_body(struct binder *binder, const struct syntax_rule *definition,
                     const struct syntax_clauses *clauses, struct slot_list head,
                     struct conjunction *where)
{
    struct scope scope = {binder->inputs, 1, true};
    for (size_t i = 0; i < head.count; i++) {
        struct variable argument = {.name = argument_name(definition, i), .slot = head.items[i]};
        const struct variable *repeated = variable_find(scope.variables, argument.name);
        if (repeated)
            argument.slot = repeated->slot;
        else if (argument.slot == NO_SLOT && slot_new(binder, argument.name, &argument.slot))
            return (int)binder->error->code;
        head.items[i] = argument.slot;
        variable_push(binder, &scope.variables, argument);
    }
    return bind_conjunction(binder, &scope, clauses, where);
}

static struct slot_list fresh_head(struct binder *binder, size_t arity)
{
    struct slot_list head = {NEW_ARRAY(&binder->query->arena, slot_t, arity), arity};
    for (size_t i = 0; i < arity; i++)
        head.items[i] = NO_SLOT;
    return head;
}

static void note_calls(struct rulebook *book, struct rule *rule, const struct conjunction *where,
                       bool negated)
{
    for (size_t i = 0; i < where->count; i++) {
        const struct clause *clause = where->clauses[i];
        rule->clause_count++;
        rule->negates |= !clause->is_monotone;
        for (size_t callee = 0; clause->relation && callee < book->count; callee++) {
            if (book->rules[callee].relation == clause->relation) {
                rule->calls[callee]++;
                rule->reaches[callee] = true;
                rule->negated_calls[callee] |= negated;
            }
        }
        for (size_t branch = 0; branch < clause->branch_count; branch++)
            note_calls(book, rule, &clause->branches[branch],
                       negated || clause->kind == CLAUSE_NOT);
    }
}

/* Binds a definition only to check it and note its calls, whether or not anything calls it. */
static int check_definition(struct binder *binder, const struct syntax_rule *definition)
{
    struct query *query = binder->query;
    struct rule *rule = find_rule(binder->rules, definition->name);
    struct slot_list head = fresh_head(binder, rule->arity);
    struct conjunction where;
    const struct query before = *query;
    size_t clause_count = binder->clause_count;
    if (bind_body(binder, definition, &definition->body, head, &where))
        return (int)binder->error->code;
    struct slot_set binds = conjunction_binds(&where);
    for (size_t i = 0; i < head.count; i++)
        if (!slots_has(&binds, head.items[i]))
            return REFUSE(binder, "nothing in the body binds the argument %.*s",
                          QUOTED(argument_name(definition, i)));
    note_calls(binder->rules, rule, &where, false);
    rule->parameters = slots_union(rule->parameters,
                                   slots_common(conjunction_mentions(&where), query->parameters));
    query->slot_count = before.slot_count;
    query->body_count = before.body_count;
    query->constants = before.constants;
    query->nullable = before.nullable;
    binder->clause_count = clause_count;
    return check_order_exists(binder, &where, query->parameters);
}

static int close_call_graph(struct binder *binder)
{
    struct rule *rules = binder->rules->rules;
    size_t count = binder->rules->count;
    for (size_t via = 0; via < count; via++)
        for (size_t from = 0; from < count; from++)
            for (size_t to = 0; to < count && rules[from].reaches[via]; to++)
                rules[from].reaches[to] |= rules[via].reaches[to];
    for (size_t from = 0; from < count; from++) {
        for (size_t to = 0; to < count; to++) {
            if (rules[from].negated_calls[to] && rules[to].reaches[from])
                return REFUSE(binder, "rules: \"%.*s\" depends on itself through \"not\"",
                              QUOTED(rules[from].name));
            if (rules[from].reaches[to]) {
                rules[from].negates |= rules[to].negates;
                rules[from].parameters = slots_union(rules[from].parameters, rules[to].parameters);
            }
        }
    }
    return 0;
}

static int each_definition(struct binder *binder,
                           int (*visit)(struct binder *, const struct syntax_rule *))
{
    VECTOR_EACH (definition, binder->rules->definitions) {
        const struct place *before = binder_enter(binder, definition->place);
        if (binder_leave(binder, before, visit(binder, definition)))
            return (int)binder->error->code;
    }
    return 0;
}

int bind_rules(struct binder *binder, const struct syntax_rules *definitions)
{
    if (definitions->count > RULES_MAX)
        return REFUSE(binder, "there are more than %d rules", RULES_MAX);
    struct rulebook *book = binder->rules = NEW_ARRAY(&binder->scratch, struct rulebook, 1);
    book->definitions = definitions;
    book->rules = NEW_ARRAY(&binder->scratch, struct rule, definitions->count);
    if (each_definition(binder, register_rule))
        return (int)binder->error->code;

    book->checking = true;
    for (size_t i = 0; i < book->count; i++) {
        book->rules[i].relation = NEW_ARRAY(&binder->scratch, struct relation, 1);
        book->rules[i].relation->is_monotone = true; /* Until the call graph says otherwise. */
    }
    if (each_definition(binder, check_definition))
        return (int)binder->error->code;
    for (size_t i = 0; i < book->count; i++)
        book->rules[i].relation = NULL;
    book->checking = false;
    return close_call_graph(binder);
}

static bool is_written_out(const struct rulebook *book, struct rule *rule)
{
    if (book->checking || rule->reaches[rule - book->rules] || rule->repeats_argument)
        return false;
    if (!rule->written_out_size) {
        rule->written_out_size = rule->clause_count;
        for (size_t i = 0; i < book->count; i++)
            if (rule->calls[i] && is_written_out(book, &book->rules[i]))
                rule->written_out_size += rule->calls[i] * book->rules[i].written_out_size;
    }
    return rule->written_out_size <= WRITTEN_OUT_CLAUSES_MAX;
}

struct body_source {
    const struct syntax_rule *definition;
    const struct syntax_clauses *clauses;
};

/* Counts a rule's bodies, and lists them if `sources` is given. A body that is one `or` counts as
 * its alternatives, which is what shows a closure written that way for what it is. */
static size_t list_bodies(const struct binder *binder, const struct rule *rule,
                          struct body_source *sources)
{
    size_t count = 0;
    VECTOR_EACH (definition, binder->rules->definitions) {
        const struct syntax_clauses *body = &definition->body;
        if (!slice_equal(definition->name, rule->name))
            continue;
        bool is_or = body->count == 1 && body->items->kind == SYNTAX_OR;
        for (size_t at = 0; at < (is_or ? body->items->branches.count : 1); at++, count++)
            if (sources)
                sources[count] = (struct body_source){
                    definition, is_or ? &body->items->branches.items[at] : body};
    }
    return count;
}

static struct body_source *body_sources(struct binder *binder, const struct rule *rule,
                                        size_t *count)
{
    *count = list_bodies(binder, rule, NULL);
    struct body_source *sources = NEW_ARRAY(&binder->scratch, struct body_source, *count);
    list_bodies(binder, rule, sources);
    return sources;
}

static int write_out(struct binder *binder, const struct rule *rule, struct clause *clause)
{
    struct body_source *sources = body_sources(binder, rule, &clause->branch_count);
    size_t first_local = binder->query->slot_count;
    clause->kind = CLAUSE_OR;
    clause->branches = NEW_ARRAY(&binder->query->arena, struct conjunction, clause->branch_count);
    for (size_t i = 0; i < clause->branch_count; i++)
        if (bind_body(binder, sources[i].definition, sources[i].clauses, clause->terms,
                      &clause->branches[i]))
            return (int)binder->error->code;
    clause->terms.count = 0;
    return finish_branches(binder, clause, first_local);
}

static void join_cycle(const struct rulebook *book, const struct rule *rule)
{
    rule->relation->next_in_cycle = rule->relation;
    for (size_t i = 0; i < book->count; i++) {
        const struct rule *other = &book->rules[i];
        if (other != rule && other->relation && rule->reaches[i] &&
            other->reaches[rule - book->rules]) {
            rule->relation->next_in_cycle = other->relation->next_in_cycle;
            other->relation->next_in_cycle = rule->relation;
            return;
        }
    }
}

static int define_relation(struct binder *binder, struct rule *rule)
{
    struct query *query = binder->query;
    struct relation *relation = rule->relation = NEW_ARRAY(&query->arena, struct relation, 1);
    struct body_source *sources = body_sources(binder, rule, &relation->body_count);
    relation->name = arena_copy(&query->arena, rule->name);
    relation->arity = rule->arity;
    relation->parameters = rule->parameters;
    relation->is_monotone = !rule->negates;
    relation->bodies = NEW_ARRAY(&query->arena, struct rule_body, relation->body_count);
    join_cycle(binder->rules, rule);
    for (size_t i = 0; i < relation->body_count; i++) {
        struct rule_body *body = &relation->bodies[i];
        body->number = query->body_count++;
        body->head = fresh_head(binder, rule->arity);
        if (bind_body(binder, sources[i].definition, sources[i].clauses, body->head,
                      &body->where) ||
            check_order_exists(binder, &body->where, query->parameters))
            return (int)binder->error->code;
    }
    recognise_closure(binder, relation);
    return 0;
}

int bind_call(struct binder *binder, const struct scope *scope, const struct syntax_clause *call,
              struct clause **out)
{
    struct rule *rule = find_rule(binder->rules, call->name);
    if (!rule)
        return REFUSE(binder, "there is no rule \"%.*s\"", QUOTED(call->name));
    if (call->terms.count != rule->arity)
        return REFUSE(binder, "the rule \"%.*s\" takes %zu arguments", QUOTED(rule->name),
                      rule->arity);
    struct clause *clause = *out = clause_new(binder, CLAUSE_CALL, rule->arity);
    if (!clause)
        return (int)binder->error->code;
    for (size_t i = 0; i < rule->arity; i++)
        if (bind_term(binder, scope, &call->terms.items[i], USE_JOIN, &clause->terms.items[i]))
            return (int)binder->error->code;
    if (is_written_out(binder->rules, rule))
        return write_out(binder, rule, clause);
    if (!rule->relation && define_relation(binder, rule))
        return (int)binder->error->code;
    clause->relation = rule->relation;
    clause->states[1] = 1;
    clause->is_monotone = rule->relation->is_monotone;
    clause->needs = rule->relation->parameters;
    clause->binds = slots_without(slots_of_list(clause->terms), binder->query->constants);
    return 0;
}
