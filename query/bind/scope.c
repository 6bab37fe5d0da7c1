/* Which variables a list of clauses binds. This is read off the tree before any clause is bound,
 * because the order of clauses must not matter. */
#include "query/bind/binder.h"

static const struct variable *joined_variables(struct binder *binder,
                                               const struct syntax_clauses *clauses);

static void note_name(struct binder *binder, const struct variable **names, struct slice name)
{
    if (!variable_find(*names, name))
        variable_push(binder, names, (struct variable){.name = name});
}

/* An `or` binds what all of its alternatives bind. */
static void note_exports(struct binder *binder, const struct variable **names,
                         const struct syntax_clause *clause)
{
    const struct variable *common = NULL;
    for (size_t i = 0; i < clause->branches.count; i++) {
        const struct variable *kept = NULL;
        for (const struct variable *own = joined_variables(binder, &clause->branches.items[i]); own;
             own = own->next)
            if (i == 0 || variable_find(common, own->name))
                variable_push(binder, &kept, *own);
        common = kept;
    }
    for (; common; common = common->next)
        note_name(binder, names, common->name);
}

/* The variables that the clauses bind to something other than null. */
static const struct variable *joined_variables(struct binder *binder,
                                               const struct syntax_clauses *clauses)
{
    const struct variable *names = NULL;
    VECTOR_EACH (clause, clauses) {
        size_t count = clause->kind == SYNTAX_PATTERN ? TERM_FROM
                       : clause->kind == SYNTAX_CALL  ? clause->terms.count
                                                      : 0;
        if (clause->kind == SYNTAX_OR)
            note_exports(binder, &names, clause);
        for (size_t i = 0; i < count && i < SLOTS_MAX; i++)
            if (clause->terms.items[i].kind == SYNTAX_VARIABLE)
                note_name(binder, &names, clause->terms.items[i].text);
    }
    return names;
}

static int declare(struct binder *binder, struct scope *scope, struct slice name, bool nullable)
{
    struct variable variable = {.name = name, .nullable = nullable, .depth = scope->depth};
    if (slot_new(binder, name, &variable.slot))
        return (int)binder->error->code;
    if (nullable)
        slots_add(&binder->query->nullable, variable.slot);
    variable_push(binder, &scope->variables, variable);
    return 0;
}

static int declare_nullable(struct binder *binder, struct scope *scope,
                            const struct syntax_term *term)
{
    if (term->kind != SYNTAX_VARIABLE)
        return 0;
    if (variable_find(scope->variables, term->text))
        return REFUSE(binder, "%.*s must be a new variable, but something else binds it too",
                      QUOTED(term->text));
    return declare(binder, scope, term->text, true);
}

int declare_variables(struct binder *binder, struct scope *scope,
                      const struct syntax_clauses *clauses)
{
    const struct place *before = binder_enter(binder, clauses->place);
    int code = 0;
    for (const struct variable *at = joined_variables(binder, clauses); at && !code; at = at->next)
        if (!variable_find(scope->variables, at->name))
            code = declare(binder, scope, at->name, false);
    VECTOR_EACH (clause, clauses) {
        const struct syntax_term *terms = clause->terms.items;
        if (!code && clause->kind == SYNTAX_BIND)
            code = declare_nullable(binder, scope, &terms[0]);
        for (size_t i = TERM_FROM;
             !code && clause->kind == SYNTAX_PATTERN && i < clause->terms.count; i++)
            code = declare_nullable(binder, scope, &terms[i]);
    }
    return binder_leave(binder, before, code);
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
