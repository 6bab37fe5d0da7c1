/* Rules: their call graph, their checks, and the choice between writing one out and calling it. */
#include "query/bind/parser.h"

enum {
    RULES_MAX = 128,              /* Over: query.invalid. */
    WRITTEN_OUT_CLAUSES_MAX = 48, /* A larger rule is called instead. */
};

/* All the rules of one name. */
struct rule {
    const json_t *name;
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
    const json_t *json;
    struct rule *rules;
    size_t count;
    bool checking; /* Calls are not followed. */
};

static struct rule *find_rule(const struct rulebook *book, const json_t *word)
{
    for (size_t i = 0; book && json_is_string(word) && i < book->count; i++)
        if (json_equal(book->rules[i].name, word))
            return &book->rules[i];
    return NULL;
}

bool is_rule_name(const struct parser *parser, const json_t *word)
{
    return find_rule(parser->rules, word);
}

static size_t arity_of(const json_t *definition)
{
    const json_t *args = json_object_get(definition, "args");
    return args ? json_array_size(args) : 2;
}

static struct slice argument_name(const json_t *definition, size_t index)
{
    const json_t *args = json_object_get(definition, "args");
    return args ? json_text(json_array_get(args, index)) : slice_of_text(index ? "?y" : "?x");
}

static int check_arguments(struct parser *parser, const json_t *definition, struct rule *rule)
{
    const json_t *args = json_object_get(definition, "args");
    if (args && (!json_is_array(args) || json_array_size(args) > ARITY_MAX))
        return REFUSE(parser, "\"args\" must be an array of at most %d variables", ARITY_MAX);
    if (arity_of(definition) != rule->arity)
        return REFUSE(parser, "rules of one name must have the same number of arguments");
    for (size_t i = 0; i < rule->arity; i++) {
        if (args && !is_variable(json_array_get(args, i)))
            return REFUSE(parser, "args[%zu] must be a variable", i);
        struct slice name = argument_name(definition, i);
        if (name_find(parser->inputs, name))
            return REFUSE(parser, "%.*s is an \"in\" variable, so it cannot be a rule's argument",
                          QUOTED(name));
        for (size_t earlier = 0; earlier < i; earlier++)
            rule->repeats_argument |= slice_equal(name, argument_name(definition, earlier));
    }
    return 0;
}

static int register_rule(struct parser *parser, json_t *definition)
{
    static const char *const keys[] = {"name", "args", "body", NULL};
    static const char *const reserved[] = {"_", "and", "bind", "not", "or", "optional"};
    struct rulebook *book = parser->rules;
    const json_t *name = json_object_get(definition, "name");
    if (json_check_keys(definition, keys, ERROR_QUERY_INVALID, parser->error))
        return ERROR_QUERY_INVALID;
    if (!json_is_string(name) || !json_is_array(json_object_get(definition, "body")))
        return REFUSE(parser, "a rule needs a \"name\" and a \"body\" of clauses");
    if (is_variable(name) || word_index(name, reserved, COUNT_OF(reserved)) >= 0 ||
        word_index(name, test_names, TEST_COUNT) >= 0)
        return REFUSE(parser, "a rule cannot be called \"%.*s\"", QUOTED(json_text(name)));
    struct rule *rule = find_rule(book, name);
    if (!rule) {
        rule = &book->rules[book->count++];
        rule->name = name;
        rule->arity = arity_of(definition);
    }
    return check_arguments(parser, definition, rule);
}

/* Parses one body with `head` as its arguments; one that is NO_SLOT gets a new variable. */
static int parse_body(struct parser *parser, const json_t *definition, struct clause_list list,
                      struct slot_list head, struct conjunction *where)
{
    struct scope scope = {parser->inputs, 1, true};
    for (size_t i = 0; i < head.count; i++) {
        struct name name = {.text = argument_name(definition, i), .slot = head.items[i]};
        const struct name *repeated = name_find(scope.names, name.text);
        if (repeated)
            name.slot = repeated->slot;
        else if (name.slot == NO_SLOT && slot_new(parser, name.text, &name.slot))
            return (int)parser->error->code;
        head.items[i] = name.slot;
        name_push(parser, &scope.names, name);
    }
    return parse_conjunction(parser, &scope, list, "body", where);
}

static struct slot_list fresh_head(struct parser *parser, size_t arity)
{
    struct slot_list head = {NEW_ARRAY(&parser->query->arena, slot_t, arity), arity};
    for (size_t i = 0; i < arity; i++)
        head.items[i] = NO_SLOT;
    return head;
}

static struct clause_list whole_body(const json_t *definition)
{
    return (struct clause_list){json_object_get(definition, "body"), 0, false};
}

static void survey(struct rulebook *book, struct rule *rule, const struct conjunction *where,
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
            survey(book, rule, &clause->branches[branch], negated || clause->kind == CLAUSE_NOT);
    }
}

/* Parses a definition only to check and survey it, whether or not anything calls it. */
static int check_definition(struct parser *parser, const json_t *definition)
{
    struct query *query = parser->query;
    struct rule *rule = find_rule(parser->rules, json_object_get(definition, "name"));
    struct slot_list head = fresh_head(parser, rule->arity);
    struct conjunction where;
    const struct query before = *query;
    size_t clause_count = parser->clause_count;
    if (parse_body(parser, definition, whole_body(definition), head, &where))
        return (int)parser->error->code;
    struct slot_set binds = conjunction_binds(&where);
    for (size_t i = 0; i < head.count; i++)
        if (!slots_has(&binds, head.items[i]))
            return REFUSE(parser, "nothing in the body binds the argument %.*s",
                          QUOTED(argument_name(definition, i)));
    survey(parser->rules, rule, &where, false);
    rule->parameters = slots_union(rule->parameters,
                                   slots_common(conjunction_mentions(&where), query->parameters));
    query->slot_count = before.slot_count;
    query->body_count = before.body_count;
    query->constants = before.constants;
    query->nullable = before.nullable;
    parser->clause_count = clause_count;
    return check_order_exists(parser, &where, query->parameters);
}

static int close_call_graph(struct parser *parser)
{
    struct rule *rules = parser->rules->rules;
    size_t count = parser->rules->count;
    for (size_t via = 0; via < count; via++)
        for (size_t from = 0; from < count; from++)
            for (size_t to = 0; to < count && rules[from].reaches[via]; to++)
                rules[from].reaches[to] |= rules[via].reaches[to];
    for (size_t from = 0; from < count; from++) {
        for (size_t to = 0; to < count; to++) {
            if (rules[from].negated_calls[to] && rules[to].reaches[from])
                return REFUSE(parser, "rules: \"%.*s\" depends on itself through \"not\"",
                              QUOTED(json_text(rules[from].name)));
            if (rules[from].reaches[to]) {
                rules[from].negates |= rules[to].negates;
                rules[from].parameters = slots_union(rules[from].parameters, rules[to].parameters);
            }
        }
    }
    return 0;
}

int parse_rules(struct parser *parser, const json_t *rules)
{
    size_t count = json_array_size(rules);
    if (!json_is_array(rules) || count > RULES_MAX)
        return REFUSE(parser, "\"rules\" must be an array of at most %d rules", RULES_MAX);
    struct rulebook *book = parser->rules = NEW_ARRAY(&parser->scratch, struct rulebook, 1);
    book->json = rules;
    book->rules = NEW_ARRAY(&parser->scratch, struct rule, count);
    for (size_t i = 0; i < count; i++)
        if (register_rule(parser, json_array_get(rules, i)))
            return error_locate(parser->error, "rules[%zu]", i);

    book->checking = true;
    for (size_t i = 0; i < book->count; i++) {
        book->rules[i].relation = NEW_ARRAY(&parser->scratch, struct relation, 1);
        book->rules[i].relation->is_monotone = true; /* Until the call graph says otherwise. */
    }
    for (size_t i = 0; i < count; i++)
        if (check_definition(parser, json_array_get(rules, i)))
            return error_locate(parser->error, "rules[%zu]", i);
    for (size_t i = 0; i < book->count; i++)
        book->rules[i].relation = NULL;
    book->checking = false;
    return close_call_graph(parser);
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
    const json_t *definition;
    struct clause_list list;
};

/* Counts a rule's bodies, and lists them if `sources` is given. A body that is one `or` counts as
 * its alternatives, which is what shows a closure written that way for what it is. */
static size_t list_bodies(const struct parser *parser, const struct rule *rule,
                          struct body_source *sources)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(parser->rules->json); i++) {
        const json_t *definition = json_array_get(parser->rules->json, i);
        if (!json_equal(json_object_get(definition, "name"), rule->name))
            continue;
        struct clause_list body = whole_body(definition);
        const json_t *first = clause_list_get(body, 0);
        bool is_or = clause_list_size(body) == 1 && clause_kind_of(parser, first) == CLAUSE_OR;
        const json_t *alternatives = json_array_get(first, 1);
        for (size_t at = 0; at < (is_or ? json_array_size(alternatives) : 1); at++, count++)
            if (sources)
                sources[count] = (struct body_source){
                    definition,
                    is_or ? alternative_clauses(json_array_get(alternatives, at)) : body};
    }
    return count;
}

static struct body_source *body_sources(struct parser *parser, const struct rule *rule,
                                        size_t *count)
{
    *count = list_bodies(parser, rule, NULL);
    struct body_source *sources = NEW_ARRAY(&parser->scratch, struct body_source, *count);
    list_bodies(parser, rule, sources);
    return sources;
}

static int write_out(struct parser *parser, const struct rule *rule, struct clause *clause)
{
    struct body_source *sources = body_sources(parser, rule, &clause->branch_count);
    size_t first_local = parser->query->slot_count;
    clause->kind = CLAUSE_OR;
    clause->branches = NEW_ARRAY(&parser->query->arena, struct conjunction, clause->branch_count);
    for (size_t i = 0; i < clause->branch_count; i++)
        if (parse_body(parser, sources[i].definition, sources[i].list, clause->terms,
                       &clause->branches[i]))
            return (int)parser->error->code;
    clause->terms.count = 0;
    return finish_branches(parser, clause, first_local);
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

static int define_relation(struct parser *parser, struct rule *rule)
{
    struct query *query = parser->query;
    struct relation *relation = rule->relation = NEW_ARRAY(&query->arena, struct relation, 1);
    struct body_source *sources = body_sources(parser, rule, &relation->body_count);
    relation->name = arena_copy(&query->arena, json_text(rule->name));
    relation->arity = rule->arity;
    relation->parameters = rule->parameters;
    relation->is_monotone = !rule->negates;
    relation->bodies = NEW_ARRAY(&query->arena, struct rule_body, relation->body_count);
    join_cycle(parser->rules, rule);
    for (size_t i = 0; i < relation->body_count; i++) {
        struct rule_body *body = &relation->bodies[i];
        body->number = query->body_count++;
        body->head = fresh_head(parser, rule->arity);
        if (parse_body(parser, sources[i].definition, sources[i].list, body->head, &body->where) ||
            check_order_exists(parser, &body->where, query->parameters))
            return (int)parser->error->code;
    }
    recognise_closure(parser, relation);
    return 0;
}

int parse_call(struct parser *parser, const struct scope *scope, const json_t *json,
               struct clause **out)
{
    struct rule *rule = find_rule(parser->rules, json_array_get(json, 0));
    if (json_array_size(json) != rule->arity + 1)
        return REFUSE(parser, "the rule \"%.*s\" takes %zu arguments",
                      QUOTED(json_text(rule->name)), rule->arity);
    struct clause *clause = *out = clause_new(parser, CLAUSE_CALL, rule->arity);
    if (!clause)
        return (int)parser->error->code;
    for (size_t i = 0; i < rule->arity; i++)
        if (parse_term(parser, scope, json_array_get(json, i + 1), USE_JOIN,
                       &clause->terms.items[i]))
            return (int)parser->error->code;
    if (is_written_out(parser->rules, rule))
        return write_out(parser, rule, clause);
    if (!rule->relation && define_relation(parser, rule))
        return (int)parser->error->code;
    clause->relation = rule->relation;
    clause->states[1] = 1;
    clause->is_monotone = rule->relation->is_monotone;
    clause->needs = rule->relation->parameters;
    clause->binds = slots_without(slots_of_list(clause->terms), parser->query->constants);
    return 0;
}
