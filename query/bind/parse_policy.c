/* Joins policies into a query: beside each pattern that one covers stands its `where`, with the
 * pattern's entity for ?entity. From there on they are clauses like any other, and as incremental.
 */
#include "query/bind/parser.h"

#include "base/value/value.h"
#include "query/schema/policy.h"

static void append_clause(struct parser *parser, struct conjunction *conjunction,
                          struct clause *clause)
{
    struct clause **clauses =
        NEW_ARRAY(&parser->query->arena, struct clause *, conjunction->count + 1);
    for (size_t i = 0; i < conjunction->count; i++)
        clauses[i] = conjunction->clauses[i];
    clauses[conjunction->count++] = clause;
    conjunction->clauses = clauses;
}

/* A policy sees the caller's claims and its own rules, and nothing of the query but the entity. */
static int parse_policy_where(struct parser *parser, const json_t *policy, slot_t entity,
                              struct conjunction *where)
{
    const struct parser outer = *parser;
    const json_t *rules = json_object_get(policy, "rules");
    struct scope scope = {parser->claims, 1, true};
    name_push(parser, &scope.names,
              (struct name){.text = slice_of_text("?entity"), .slot = entity});
    parser->inputs = parser->claims;
    parser->rules = NULL;
    parser->in_policy = true;
    int code = rules ? parse_rules(parser, rules) : 0;
    if (!code)
        code = parse_conjunction(parser, &scope,
                                 (struct clause_list){json_object_get(policy, "where"), 0, false},
                                 "where", where);
    parser->inputs = outer.inputs;
    parser->rules = outer.rules;
    parser->in_policy = false;
    return code;
}

/* Adds tests that hold when the attribute in `slot` is none of the policy's. */
static int append_exclusions(struct parser *parser, const json_t *policy, slot_t slot,
                             struct conjunction *tests)
{
    const json_t *attributes = json_object_get(policy, "attributes");
    for (size_t i = 0; i < json_array_size(attributes); i++) {
        struct clause *test = clause_new(parser, CLAUSE_TEST, 2);
        if (!test)
            return (int)parser->error->code;
        buffer_clear(&parser->bytes);
        policy_put_pattern(&parser->bytes, json_array_get(attributes, i));
        json_t *pattern = json_stringn((const char *)parser->bytes.data, parser->bytes.size);
        int code = parse_fixed_term(parser, pattern, &test->terms.items[1]);
        json_decref(pattern);
        if (code)
            return code;
        test->test = TEST_NOT_LIKE;
        test->terms.items[0] = slot;
        slots_add(&test->needs, slot);
        append_clause(parser, tests, test);
    }
    return 0;
}

/* With a variable attribute: either it is not one of the policy's, or the policy holds. */
static int append_policy(struct parser *parser, const json_t *policy, const slot_t *terms,
                         struct conjunction *conjunction)
{
    bool is_variable_attribute = !slots_has(&parser->query->constants, terms[TERM_ATTRIBUTE]);
    size_t first_local = parser->query->slot_count;
    struct clause *clause = branching_clause_new(parser, CLAUSE_OR, is_variable_attribute ? 2 : 1);
    if (!clause ||
        (is_variable_attribute &&
         append_exclusions(parser, policy, terms[TERM_ATTRIBUTE], &clause->branches[0])) ||
        parse_policy_where(parser, policy, terms[TERM_ENTITY],
                           &clause->branches[is_variable_attribute]))
        return (int)parser->error->code;
    append_clause(parser, conjunction, clause);
    return finish_branches(parser, clause, first_local);
}

static int refuse_sensitive(struct parser *parser, struct slice attribute)
{
    return FAIL(parser->error, ERROR_FORBIDDEN,
                "the attribute \"%.*s\" is sensitive, and the token lacks the \"sensitive\" right",
                QUOTED(value_text(attribute, &parser->bytes)));
}

static int apply_policy(struct parser *parser, const json_t *policy,
                        struct conjunction *conjunction, size_t own_count)
{
    struct query *query = parser->query;
    bool hides =
        json_is_true(json_object_get(policy, "sensitive")) && !parser->source->sees_sensitive;
    bool filters = json_object_get(policy, "where") && parser->source->part != PART_EXPLAINED;
    struct slot_set cleared = {0}; /* Entities for which the policy already stands here. */
    int code = 0;
    for (size_t i = 0; !code && (hides || filters) && i < own_count; i++) {
        const slot_t *terms = conjunction->clauses[i]->terms.items;
        if (conjunction->clauses[i]->kind != CLAUSE_PATTERN)
            continue;
        struct slice attribute = query->slots[terms[TERM_ATTRIBUTE]].value;
        bool is_named = slots_has(&query->constants, terms[TERM_ATTRIBUTE]);
        if (is_named && !policy_covers(policy, attribute))
            continue;
        query->has_policy = true;
        if (hides)
            code = is_named ? refuse_sensitive(parser, attribute)
                            : append_exclusions(parser, policy, terms[TERM_ATTRIBUTE], conjunction);
        else if (!slots_has(&cleared, terms[TERM_ENTITY]))
            code = append_policy(parser, policy, terms, conjunction);
        if (is_named)
            slots_add(&cleared, terms[TERM_ENTITY]);
    }
    return code;
}

int apply_policies(struct parser *parser, struct conjunction *conjunction)
{
    size_t own_count = conjunction->count;
    int code = 0;
    for (size_t i = 0; !code && !parser->in_policy && i < json_array_size(parser->policies); i++)
        code = apply_policy(parser, json_array_get(parser->policies, i), conjunction, own_count);
    return code;
}
