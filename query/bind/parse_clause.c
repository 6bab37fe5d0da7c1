#include "query/bind/parser.h"

#include "base/value/value.h"

struct clause *clause_new(struct parser *parser, enum clause_kind kind, size_t term_count)
{
    if (parser->clause_count == CLAUSES_MAX) {
        (void)REFUSE(parser, "the query has more than %d clauses", CLAUSES_MAX);
        return NULL;
    }
    struct arena *arena = &parser->query->arena;
    struct clause *clause = NEW_ARRAY(arena, struct clause, 1);
    clause->kind = kind;
    clause->number = parser->clause_count++;
    clause->is_monotone = true;
    clause->terms = (struct slot_list){NEW_ARRAY(arena, slot_t, term_count), term_count};
    return clause;
}

static struct slot_set terms_that_vary(const struct parser *parser, const struct clause *clause)
{
    return slots_without(slots_of_list(clause->terms), parser->query->constants);
}

static bool looks_like_operator(const json_t *word)
{
    size_t size = json_string_length(word);
    return size && strspn(json_string_value(word), "=!<>~&|+-*/%^") == size;
}

static int check_pattern_shape(struct parser *parser, const json_t *json, const json_t *terms)
{
    static const char *const keys[] = {"pattern", "valid", NULL};
    static const char *const ends[] = {"from", "to", NULL};
    json_t *valid = json_object_get(json, "valid");
    const json_t *head = json_array_get(json, 0);
    if (json_check_keys((json_t *)json, keys, ERROR_QUERY_INVALID, parser->error) ||
        json_check_keys(valid, ends, ERROR_QUERY_INVALID, parser->error))
        return ERROR_QUERY_INVALID;
    if (valid && !json_is_object(valid))
        return REFUSE(parser, "\"valid\" must be {\"from\": variable, \"to\": variable}");
    if (looks_like_operator(head))
        return REFUSE(parser, "unknown operator \"%.*s\"", QUOTED(json_text(head)));
    if (json_is_word(head, "and"))
        return REFUSE(parser, "\"and\" belongs in an alternative of \"or\"");
    if (json_array_size(terms) == 3)
        return 0;
    if (json_is_string(head) && !is_variable(head))
        return REFUSE(parser, "\"%.*s\" is no operator or rule, and a pattern has three terms",
                      QUOTED(json_text(head)));
    return REFUSE(parser, "a pattern must be [entity, attribute, value]");
}

static int parse_attribute(struct parser *parser, const struct scope *scope, const json_t *term,
                           slot_t *slot)
{
    if (is_variable(term) || json_is_word(term, "_"))
        return parse_term(parser, scope, term, USE_JOIN, slot);
    if (parse_fixed_term(parser, term, slot))
        return (int)parser->error->code;
    if (value_tag(parser->query->slots[*slot].value) != VALUE_STRING)
        return REFUSE(parser, "an attribute must be a string");
    return 0;
}

static int parse_interval_end(struct parser *parser, const struct scope *scope, const json_t *term,
                              slot_t *slot)
{
    if (is_variable(term))
        return parse_term(parser, scope, term, USE_OPERAND, slot);
    if (term && !json_is_word(term, "_"))
        return REFUSE(parser, "the ends in \"valid\" must be variables");
    return slot_new(parser, slice_of_text("_"), slot);
}

static int parse_pattern(struct parser *parser, const struct scope *scope, const json_t *json,
                         struct clause **out)
{
    const json_t *terms = json_is_object(json) ? json_object_get(json, "pattern") : json;
    const json_t *valid = json_object_get(json, "valid");
    if (check_pattern_shape(parser, json, terms) ||
        !(*out = clause_new(parser, CLAUSE_PATTERN, valid ? PATTERN_TERMS_MAX : TERM_FROM)))
        return (int)parser->error->code;
    slot_t *slots = (*out)->terms.items;
    if (parse_term(parser, scope, json_array_get(terms, 0), USE_JOIN, &slots[TERM_ENTITY]) ||
        parse_attribute(parser, scope, json_array_get(terms, 1), &slots[TERM_ATTRIBUTE]) ||
        parse_term(parser, scope, json_array_get(terms, 2), USE_JOIN, &slots[TERM_VALUE]))
        return (int)parser->error->code;
    if (valid &&
        (parse_interval_end(parser, scope, json_object_get(valid, "from"), &slots[TERM_FROM]) ||
         parse_interval_end(parser, scope, json_object_get(valid, "to"), &slots[TERM_TO])))
        return (int)parser->error->code;
    (*out)->binds = terms_that_vary(parser, *out);
    (*out)->is_policy = parser->in_policy;
    return 0;
}

int parse_test(struct parser *parser, const struct scope *scope, const json_t *json,
               struct clause **clause)
{
    int test = word_index(json_array_get(json, 0), test_names, TEST_COUNT);
    if (test < 0)
        return REFUSE(parser, "a predicate must start with one of = != < <= > >= like ilike "
                              "not-like not-ilike in is-null is-not-null");
    size_t count = test == TEST_IS_NULL || test == TEST_IS_NOT_NULL ? 1 : 2;
    if (json_array_size(json) != count + 1)
        return REFUSE(parser, "\"%s\" takes %s", test_names[test],
                      count == 1 ? "one operand" : "two operands");
    if (!(*clause = clause_new(parser, CLAUSE_TEST, count)))
        return (int)parser->error->code;
    (*clause)->test = (enum test)test;
    for (size_t i = 0; i < count; i++)
        if (parse_term(parser, scope, json_array_get(json, i + 1),
                       test == TEST_IN && i == 1 ? USE_LIST : USE_OPERAND,
                       &(*clause)->terms.items[i]))
            return (int)parser->error->code;
    (*clause)->needs = terms_that_vary(parser, *clause);
    return 0;
}

static int parse_bind(struct parser *parser, const struct scope *scope, const json_t *json,
                      struct clause **out)
{
    if (json_array_size(json) != 3 || !is_variable(json_array_get(json, 1)))
        return REFUSE(parser, "a bind must be [\"bind\", \"?new\", expression]");
    struct clause *clause = *out = clause_new(parser, CLAUSE_BIND, 1);
    if (!clause ||
        parse_term(parser, scope, json_array_get(json, 1), USE_OPERAND, clause->terms.items) ||
        parse_expression(parser, scope, json_array_get(json, 2), &clause->expression,
                         &clause->needs))
        return (int)parser->error->code;
    clause->binds = slots_of_list(clause->terms);
    return 0;
}

int check_order_exists(struct parser *parser, const struct conjunction *conjunction,
                       struct slot_set bound)
{
    if (can_be_ordered(conjunction, bound))
        return 0;
    return REFUSE(parser, "no order of these clauses works: each of two \"or\" or \"bind\" clauses "
                          "needs a variable that only the other binds");
}

int finish_branches(struct parser *parser, struct clause *clause, size_t first_local)
{
    struct slot_set outer = parser->query->parameters;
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
        const struct slot_set offers[] = {slots_common(exports, parser->query->parameters),
                                          exports};
        for (size_t at = 0; at < COUNT_OF(offers) && clause->kind == CLAUSE_OR &&
                            !can_be_ordered(&clause->branches[i], clause->needs);
             at++)
            clause->needs = slots_union(clause->needs, offers[at]);
        if (check_order_exists(parser, &clause->branches[i], clause->needs))
            return (int)parser->error->code;
    }
    return 0;
}

struct clause *branching_clause_new(struct parser *parser, enum clause_kind kind,
                                    size_t branch_count)
{
    struct clause *clause = clause_new(parser, kind, 0);
    if (clause) {
        clause->branches = NEW_ARRAY(&parser->query->arena, struct conjunction, branch_count);
        clause->branch_count = branch_count;
    }
    return clause;
}

static int parse_not_or_or(struct parser *parser, const struct scope *scope, const json_t *json,
                           enum clause_kind kind, struct clause **out)
{
    const json_t *alternatives = json_array_get(json, 1);
    size_t count = kind == CLAUSE_OR ? json_array_size(alternatives) : 1;
    if (kind == CLAUSE_OR && (json_array_size(json) != 2 || count == 0))
        return REFUSE(parser, "an or must be [\"or\", [alternative, …]]");
    if (!(*out = branching_clause_new(parser, kind, count)))
        return (int)parser->error->code;
    size_t first_local = parser->query->slot_count;
    for (size_t i = 0; i < count; i++) {
        struct scope inner = {scope->names, scope->depth + 1, scope->in_rule};
        struct clause_list list = kind == CLAUSE_OR
                                      ? alternative_clauses(json_array_get(alternatives, i))
                                      : (struct clause_list){json, 1, false};
        if (parse_conjunction(parser, &inner, list, kind == CLAUSE_OR ? "and" : "not",
                              &(*out)->branches[i]))
            return kind == CLAUSE_OR ? error_locate(parser->error, "or[%zu]", i)
                                     : (int)parser->error->code;
    }
    return finish_branches(parser, *out, first_local);
}

/* Inside an optional its variables are ordinary; from here on they are in scope as nullable. */
static int parse_optional(struct parser *parser, struct scope *scope, const json_t *json,
                          struct clause **out)
{
    struct query *query = parser->query;
    struct clause *clause = *out = branching_clause_new(parser, CLAUSE_OPTIONAL, 1);
    size_t first_local = query->slot_count;
    struct scope inner = {scope->names, scope->depth + 1, false};
    if (!clause || parse_conjunction(parser, &inner, (struct clause_list){json, 1, false},
                                     "optional", clause->branches))
        return (int)parser->error->code;
    struct slot_set binds = slots_without(conjunction_binds(clause->branches), query->parameters);
    clause->terms.items = NEW_ARRAY(&query->arena, slot_t, slots_count(binds));
    for (size_t slot = first_local; slot < query->slot_count; slot++)
        if (slots_has(&binds, slot))
            clause->terms.items[clause->terms.count++] = (slot_t)slot;
    clause->binds = slots_of_list(clause->terms);
    query->nullable = slots_union(query->nullable, clause->binds);
    const struct name *outer_names = scope->names;
    for (const struct name *name = inner.names; name != outer_names; name = name->next)
        name_push(parser, &scope->names,
                  (struct name){name->text, name->slot, true, scope->depth, NULL});
    return finish_branches(parser, clause, first_local);
}

static int parse_clause(struct parser *parser, struct scope *scope, const json_t *json,
                        struct clause **out)
{
    enum clause_kind kind = clause_kind_of(parser, json);
    if (scope->depth && (kind == CLAUSE_BIND || kind == CLAUSE_OPTIONAL))
        return REFUSE(parser, "\"%s\" is allowed only at the top of where",
                      kind == CLAUSE_BIND ? "bind" : "optional");
    switch (kind) {
    case CLAUSE_TEST:
        return parse_test(parser, scope, json, out);
    case CLAUSE_BIND:
        return parse_bind(parser, scope, json, out);
    case CLAUSE_NOT:
    case CLAUSE_OR:
        return parse_not_or_or(parser, scope, json, kind, out);
    case CLAUSE_OPTIONAL:
        return parse_optional(parser, scope, json, out);
    case CLAUSE_CALL:
        return parse_call(parser, scope, json, out);
    default:
        return parse_pattern(parser, scope, json, out);
    }
}

int parse_conjunction(struct parser *parser, struct scope *scope, struct clause_list list,
                      const char *place, struct conjunction *conjunction)
{
    size_t count = clause_list_size(list);
    if (count == 0)
        return REFUSE(parser, "\"%s\" needs at least one clause", place);
    *conjunction =
        (struct conjunction){NEW_ARRAY(&parser->query->arena, struct clause *, count), count};
    if (declare_variables(parser, scope, list))
        return error_locate(parser->error, "%s", place);
    /* Optionals go first, since the others may use their variables. */
    for (int optionals = 1; optionals >= 0; optionals--) {
        for (size_t i = 0; i < count; i++) {
            const json_t *json = clause_list_get(list, i);
            if ((clause_kind_of(parser, json) == CLAUSE_OPTIONAL) == optionals &&
                parse_clause(parser, scope, json, &conjunction->clauses[i]))
                return list.is_single ? (int)parser->error->code
                                      : error_locate(parser->error, "%s[%zu]", place, i);
        }
    }
    return apply_policies(parser, conjunction);
}
