/* Checks rules, whether or not anything calls them: their arguments, which of those a caller must
 * bind, their bodies, and the graph of their calls. */
#include "query/bind/rulebook.h"

struct rule *rule_find(const struct rulebook *book, struct slice name)
{
    for (size_t i = 0; i < book->count; i++)
        if (slice_equal(book->rules[i].name, name))
            return &book->rules[i];
    return NULL;
}

uint32_t rule_given_arguments(const struct binder *binder, struct slice name)
{
    const struct rule *rule = rule_find(binder->rules, name);
    return rule ? rule->given : 0;
}

/* ---- Arguments */

enum chain_end { CHAIN_START, CHAIN_END };

/* A pattern leads from its entity to its value, and a call from its first argument to its second.
 * Gives the variable at one end of that link; empty if there is none. */
static struct slice link_end(const struct syntax_clause *clause, enum chain_end end)
{
    bool is_pattern = clause->kind == SYNTAX_PATTERN;
    if (!is_pattern && (clause->kind != SYNTAX_CALL || clause->terms.count != 2))
        return slice_of("", 0);
    const struct syntax_term *term = &clause->terms.items[is_pattern && end ? TERM_VALUE : end];
    return term->kind == SYNTAX_VARIABLE ? term->text : slice_of("", 0);
}

/* The one variable that no link leads to, or the one that no link leads from. Empty unless there is
 * just one, and it is written at that end of the body. */
static struct slice chain_end(const struct syntax_clauses *body, enum chain_end end)
{
    struct slice found = {0}, written = {0};
    VECTOR_EACH (clause, body) {
        struct slice name = link_end(clause, end);
        bool is_inside = !name.size;
        VECTOR_EACH (other, body)
            is_inside |= slice_equal(link_end(other, !end), name);
        if (!is_inside && found.size && !slice_equal(found, name))
            return slice_of("", 0);
        found = is_inside ? found : name;
        written = name.size && (end || !written.size) ? name : written;
    }
    return slice_equal(found, written) ? found : slice_of("", 0);
}

static int infer_arguments(struct binder *binder, struct definition *definition)
{
    const struct syntax_clauses *body = &definition->tree->body;
    struct slice *arguments = definition->arguments;
    arguments[0] = slice_of_text("?x");
    arguments[1] = slice_of_text("?y");
    if (syntax_clauses_have(body, syntax_is_named, &arguments[0]) &&
        syntax_clauses_have(body, syntax_is_named, &arguments[1]))
        return 0;
    arguments[0] = chain_end(body, CHAIN_START);
    arguments[1] = chain_end(body, CHAIN_END);
    if (arguments[0].size && arguments[1].size)
        return 0;
    return REFUSE(binder,
                  "the rule \"%.*s\" needs \"args\", as its body is not one chain from a first "
                  "entity to a last value, and does not use both ?x and ?y",
                  QUOTED(definition->tree->name));
}

static int register_definition(struct binder *binder, struct definition *definition)
{
    struct rulebook *book = binder->rules;
    const struct syntax_rule *tree = definition->tree;
    size_t arity = tree->has_arguments ? tree->arguments.count : 2;
    if (arity > ARITY_MAX)
        return REFUSE(binder, "a rule has at most %d arguments", ARITY_MAX);
    struct rule *rule = rule_find(book, tree->name);
    if (!rule) {
        rule = &book->rules[book->count++];
        rule->name = tree->name;
        rule->arity = arity;
    }
    definition->rule = rule;
    if (arity != rule->arity)
        return REFUSE(binder, "rules of one name must have the same number of arguments");
    if (!tree->has_arguments && infer_arguments(binder, definition))
        return (int)binder->error->code;
    for (size_t i = 0; i < arity; i++) {
        if (tree->has_arguments)
            definition->arguments[i] = tree->arguments.items[i].text;
        struct slice name = definition->arguments[i];
        if (variable_find(binder->globals, name))
            return REFUSE(binder, "%.*s is an \"in\" variable, so it cannot be a rule's argument",
                          QUOTED(name));
        for (size_t earlier = 0; earlier < i; earlier++)
            rule->must_be_called |= slice_equal(name, definition->arguments[earlier]);
    }
    return 0;
}

/* True if a caller must now bind more than was known. */
static bool find_given_arguments(struct binder *binder, struct definition *definition)
{
    struct rule *rule = definition->rule;
    const struct binding *bindings = list_bindings(binder, &definition->tree->body);
    bool has_only_optionals = true;
    for (const struct binding *at = bindings; at; at = at->next)
        has_only_optionals &= (at->rank & BY_OPTIONAL) != 0;
    for (size_t i = 0; i < rule->arity; i++)
        if (!binding_find(binder, bindings, definition->arguments[i]))
            definition->given |= 1U << i;
    /* An optional needs something to be joined to. */
    if (has_only_optionals && !definition->given && rule->arity)
        definition->given = 1;
    for (size_t i = 0; i < rule->arity; i++) {
        const struct binding *binding = binding_find(binder, bindings, definition->arguments[i]);
        if (binding && !(definition->given >> i & 1)) {
            rule->must_be_called |= (binding->rank & BY_OPTIONAL) != 0;
            rule->from_lists |= (uint32_t)(binding->rank == BY_LIST) << i;
        }
    }
    uint32_t before = rule->given;
    rule->given |= definition->given;
    return rule->given != before;
}

/* ---- Bodies */

int declare_head(struct binder *binder, const struct definition *definition, slot_t *head,
                 struct slot_set *open)
{
    for (size_t i = 0; i < definition->rule->arity; i++) {
        size_t first = 0;
        while (!slice_equal(definition->arguments[first], definition->arguments[i]))
            first++;
        if (first < i)
            head[i] = head[first];
        else if (slot_new(binder, definition->arguments[i], &head[i]))
            return (int)binder->error->code;
        else if (!(definition->given >> i & 1))
            slots_add(open, head[i]);
    }
    return 0;
}

int bind_body(struct binder *binder, struct scope scope, const struct definition *definition,
              const struct syntax_clauses *clauses, const slot_t *head, struct conjunction *where)
{
    scope.variables = binder->globals;
    scope.keeps_constants = true;
    scope.around = NULL;
    for (size_t i = definition->rule->arity; i--;)
        variable_push(binder, &scope.variables,
                      (struct variable){.name = definition->arguments[i], .slot = head[i]});
    return bind_conjunction(binder, &scope, clauses, where);
}

static int try_body(struct binder *binder, const struct definition *definition)
{
    struct query *trial = binder->query;
    struct rule *rule = definition->rule;
    struct scope scope = {0};
    slot_t head[ARITY_MAX];
    if (declare_head(binder, definition, head, &scope.open) ||
        bind_body(binder, scope, definition, &definition->tree->body, head, &trial->where))
        return (int)binder->error->code;
    struct slot_set given =
        slots_without(slots_of_list((struct slot_list){head, rule->arity}), scope.open);
    for (size_t i = 0; i < rule->arity; i++)
        if (trial->slots[head[i]].nest)
            return REFUSE(binder, "%.*s holds a nested result, so it cannot be a rule's argument",
                          QUOTED(definition->arguments[i]));
    rule->may_give_null |= definition->given || slots_count(trial->nullable);
    rule->clause_count += binder->frame->clause_count;
    rule->globals = slots_union(rule->globals, binder->frame->globals);
    return check_order_exists(binder, &trial->where, slots_union(trial->parameters, given));
}

/* Binds it into a query that is thrown away. */
static int check_definition(struct binder *binder, struct definition *definition)
{
    struct frame frame;
    frame_open(binder, &frame);
    binder->rules->checked = definition->rule;
    int code = try_body(binder, definition);
    binder->rules->checked = NULL;
    return frame_close(binder, code);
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
            if (rules[from].barriers[to] && rules[to].reaches[from])
                return REFUSE(binder, "rules: \"%.*s\" depends on itself through \"%s\"",
                              QUOTED(rules[from].name), rules[from].barriers[to]);
            if (rules[from].reaches[to]) {
                rules[from].may_give_null |= rules[to].may_give_null;
                rules[from].globals = slots_union(rules[from].globals, rules[to].globals);
            }
        }
    }
    return 0;
}

static int each_definition(struct binder *binder,
                           int (*visit)(struct binder *, struct definition *))
{
    VECTOR_EACH (definition, &binder->rules->definitions) {
        const struct place *before = binder_enter(binder, definition->tree->place);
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
    book->rules = NEW_ARRAY(&binder->scratch, struct rule, definitions->count);
    book->definitions.items = NEW_ARRAY(&binder->scratch, struct definition, definitions->count);
    VECTOR_EACH (tree, definitions)
        book->definitions.items[book->definitions.count++].tree = tree;
    if (each_definition(binder, register_definition))
        return (int)binder->error->code;
    /* What one rule leaves to its caller, that caller's body no longer binds. */
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        VECTOR_EACH (definition, &book->definitions)
            has_grown |= find_given_arguments(binder, definition);
        if (check_size(binder))
            return (int)binder->error->code;
    }
    if (each_definition(binder, check_definition))
        return (int)binder->error->code;
    return close_call_graph(binder);
}
