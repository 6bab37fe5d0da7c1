/* Which variables a list of clauses binds. This is read off the JSON before any clause is parsed,
 * because the order of clauses must not matter. Malformed clauses are left for the parse to name.
 */
#include "query/bind/parser.h"

size_t clause_list_size(struct clause_list list)
{
    return list.is_single ? 1 : json_array_size(list.json) - list.first;
}

const json_t *clause_list_get(struct clause_list list, size_t index)
{
    return list.is_single ? list.json : json_array_get(list.json, list.first + index);
}

struct clause_list alternative_clauses(const json_t *alternative)
{
    bool is_and = json_is_word(json_array_get(alternative, 0), "and");
    return (struct clause_list){alternative, 1, !is_and};
}

enum clause_kind clause_kind_of(const struct parser *parser, const json_t *clause)
{
    static const char *const keywords[] = {"bind", "not", "or", "optional"};
    static const enum clause_kind kinds[] = {CLAUSE_BIND, CLAUSE_NOT, CLAUSE_OR, CLAUSE_OPTIONAL};
    const json_t *head = json_array_get(clause, 0);
    int keyword = word_index(head, keywords, COUNT_OF(keywords));
    if (keyword >= 0)
        return kinds[keyword];
    if (word_index(head, test_names, TEST_COUNT) >= 0)
        return CLAUSE_TEST;
    return is_rule_name(parser, head) ? CLAUSE_CALL : CLAUSE_PATTERN;
}

static const struct name *joined_names(struct parser *parser, struct clause_list list);

static void note_name(struct parser *parser, const struct name **names, struct slice text)
{
    if (!name_find(*names, text))
        name_push(parser, names, (struct name){.text = text});
}

static void note_exports(struct parser *parser, const struct name **names,
                         const json_t *alternatives)
{
    const struct name *common = NULL;
    for (size_t i = 0; i < json_array_size(alternatives); i++) {
        const struct name *own =
            joined_names(parser, alternative_clauses(json_array_get(alternatives, i)));
        const struct name *kept = NULL;
        for (; own; own = own->next)
            if (i == 0 || name_find(common, own->text))
                name_push(parser, &kept, *own);
        common = kept;
    }
    for (; common; common = common->next)
        note_name(parser, names, common->text);
}

/* The variables that the clauses bind to something other than null. */
static const struct name *joined_names(struct parser *parser, struct clause_list list)
{
    const struct name *names = NULL;
    for (size_t i = 0; i < clause_list_size(list); i++) {
        const json_t *clause = clause_list_get(list, i);
        enum clause_kind kind = clause_kind_of(parser, clause);
        if (kind == CLAUSE_OR)
            note_exports(parser, &names, json_array_get(clause, 1));
        if (kind != CLAUSE_PATTERN && kind != CLAUSE_CALL)
            continue;
        const json_t *terms = json_is_object(clause) ? json_object_get(clause, "pattern") : clause;
        for (size_t at = 0; at < json_array_size(terms) && at < SLOTS_MAX; at++)
            if (is_variable(json_array_get(terms, at)))
                note_name(parser, &names, json_text(json_array_get(terms, at)));
    }
    return names;
}

static int declare(struct parser *parser, struct scope *scope, struct slice text, bool nullable)
{
    struct name name = {.text = text, .nullable = nullable, .depth = scope->depth};
    if (slot_new(parser, text, &name.slot))
        return (int)parser->error->code;
    if (nullable)
        slots_add(&parser->query->nullable, name.slot);
    name_push(parser, &scope->names, name);
    return 0;
}

static int declare_nullable(struct parser *parser, struct scope *scope, const json_t *term)
{
    if (!is_variable(term))
        return 0;
    if (name_find(scope->names, json_text(term)))
        return REFUSE(parser, "%.*s must be a new variable, but something else binds it too",
                      QUOTED(json_text(term)));
    return declare(parser, scope, json_text(term), true);
}

int declare_variables(struct parser *parser, struct scope *scope, struct clause_list list)
{
    int code = 0;
    for (const struct name *name = joined_names(parser, list); name && !code; name = name->next)
        if (!name_find(scope->names, name->text))
            code = declare(parser, scope, name->text, false);
    for (size_t i = 0; !code && i < clause_list_size(list); i++) {
        const json_t *clause = clause_list_get(list, i);
        const json_t *valid = json_object_get(clause, "valid");
        if (clause_kind_of(parser, clause) == CLAUSE_BIND)
            code = declare_nullable(parser, scope, json_array_get(clause, 1));
        else if (!(code = declare_nullable(parser, scope, json_object_get(valid, "from"))))
            code = declare_nullable(parser, scope, json_object_get(valid, "to"));
    }
    return code;
}

size_t first_stuck_clause(const struct conjunction *conjunction, struct slot_set bound)
{
    for (size_t runnable = 0;;) {
        size_t before = runnable;
        size_t stuck = conjunction->count;
        runnable = 0;
        for (size_t i = 0; i < conjunction->count; i++) {
            if (slots_within(&conjunction->clauses[i]->needs, &bound)) {
                bound = slots_union(bound, conjunction->clauses[i]->binds);
                runnable++;
            } else if (i < stuck) {
                stuck = i;
            }
        }
        if (runnable == conjunction->count || runnable == before)
            return stuck;
    }
}

bool can_be_ordered(const struct conjunction *conjunction, struct slot_set bound)
{
    return first_stuck_clause(conjunction, bound) == conjunction->count;
}
