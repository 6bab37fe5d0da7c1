/* Rewrites that keep a tick cheap. A tick costs only the rows that cross it if the time is computed
 * in the query that uses it, and is only compared with a variable, as in `due < now + hour`.
 *
 * - An argument that changes with every tick would make a new instance of a callee each time. So an
 *   input that is computed from the clock alone is computed inside the subquery instead.
 * - `due - now < hour` computes a new value for every row at each tick. Arithmetic is exact, so it
 *   can become `due < now + hour`. */
#include "query/bind/binder.h"

enum { CLOCK_CLAUSES_MAX = 8 };

struct clock_clauses {
    const struct scope *scope;
    const struct syntax_query *tree; /* The subquery that they are for; or NULL. */
    const struct syntax_clause *clauses[CLOCK_CLAUSES_MAX];
    size_t count;
};

static bool query_uses_name(const struct syntax_query *tree, struct slice name)
{
    bool uses = syntax_clauses_have(&tree->where, syntax_is_named, &name);
    VECTOR_EACH (column, &tree->find)
        uses |= slice_equal(column->name, name) ||
                (column->query && syntax_terms_name(&column->query->inputs, name));
    return uses;
}

/* Collects the clauses that compute the variable. True if it depends on facts, or if they cannot
 * stand in the subquery. */
static bool collect_definitions(void *context, const struct syntax_term *term)
{
    struct clock_clauses *found = context;
    const struct variable *variable = variable_find(found->scope->variables, term->text);
    if (!variable || variable->is_global)
        return !variable;
    for (size_t i = 0; i < found->count; i++)
        if (found->clauses[i] == variable->definition)
            return false;
    if (!variable->definition || found->count == CLOCK_CLAUSES_MAX ||
        (found->tree && !syntax_terms_name(&found->tree->inputs, term->text) &&
         query_uses_name(found->tree, term->text)))
        return true;
    found->clauses[found->count++] = variable->definition;
    return syntax_clause_has(variable->definition, collect_definitions, found);
}

/* Whether the term is computed from the clock, and otherwise only from constants and globals. */
static bool is_time(struct clock_clauses *found, const struct syntax_term *term)
{
    bool reads_clock = false;
    if (syntax_term_has(term, collect_definitions, found))
        return false;
    for (size_t i = 0; i < found->count; i++)
        reads_clock |= found->clauses[i]->kind == SYNTAX_NOW;
    return reads_clock;
}

const struct syntax_query *move_clock_inside(struct binder *binder, const struct scope *scope,
                                             const struct syntax_query *subquery)
{
    struct clock_clauses found = {scope, subquery, .count = 0};
    VECTOR_EACH (input, &subquery->inputs) {
        struct clock_clauses more = found;
        if (is_time(&more, input))
            found = more;
    }
    if (!found.count)
        return subquery;
    struct syntax_query *moved = SYNTAX_NEW(binder->syntax, struct syntax_query);
    struct syntax_clauses added = {.place = subquery->where.place};
    *moved = *subquery;
    moved->inputs = (struct syntax_terms){0};
    for (size_t i = 0; i < found.count; i++)
        SYNTAX_APPEND(binder->syntax, &added, *found.clauses[i]);
    VECTOR_EACH (input, &subquery->inputs)
        if (!binding_find(binder, list_bindings(binder, &added), input->text))
            SYNTAX_APPEND(binder->syntax, &moved->inputs, *input);
    VECTOR_EACH (clause, &subquery->where)
        SYNTAX_APPEND(binder->syntax, &added, *clause);
    moved->where = added;
    return moved;
}

static struct syntax_term *apply_to_two(struct syntax *syntax, struct slice function,
                                        struct syntax_term first, struct syntax_term second)
{
    struct syntax_term *term = SYNTAX_NEW(syntax, struct syntax_term);
    *term = syntax_apply(syntax, function);
    SYNTAX_APPEND(syntax, &term->operands, first);
    SYNTAX_APPEND(syntax, &term->operands, second);
    return term;
}

const struct syntax_term *move_clock_aside(struct binder *binder, const struct scope *scope,
                                           const struct syntax_term *condition)
{
    const struct syntax_term *sides = condition->operands.items;
    int test = name_index(condition->text, test_names, TEST_COUNT);
    bool is_order = test >= TEST_LESS && test <= TEST_AT_LEAST && condition->operands.count == 2;
    for (size_t side = 0; is_order && side < 2; side++) {
        const struct syntax_term *terms = sides[side].operands.items, *span = &sides[!side];
        if (!syntax_applies(&sides[side], "-") || sides[side].operands.count != 2 ||
            syntax_term_has(span, collect_definitions, &(struct clock_clauses){.scope = scope}))
            continue;
        for (size_t time = 0; time < 2; time++) {
            if (!is_time(&(struct clock_clauses){.scope = scope}, &terms[time]))
                continue;
            /* In both `due < now + span` and `now - span < made`, the terms keep their order. */
            struct syntax_term moved[] = {terms[0], terms[1]};
            moved[time] =
                *apply_to_two(binder->syntax, slice_of_text(time ? "+" : "-"), terms[time], *span);
            return apply_to_two(binder->syntax, condition->text, moved[side], moved[!side]);
        }
    }
    return condition;
}
