/* Variables, constants and expressions: each term gets a slot. */
#include "query/bind/binder.h"

const struct variable *variable_find(const struct variable *variables, struct slice name)
{
    while (variables && !slice_equal(variables->name, name))
        variables = variables->next;
    return variables;
}

void variable_push(struct binder *binder, const struct variable **variables,
                   struct variable variable)
{
    struct variable *pushed = NEW_ARRAY(&binder->scratch, struct variable, 1);
    *pushed = variable;
    pushed->next = *variables;
    *variables = pushed;
}

int slot_new(struct binder *binder, struct slice name, slot_t *slot)
{
    struct query *query = binder->query;
    if (query->slot_count == SLOTS_MAX)
        return REFUSE(binder, "the query has more than %d variables and constants", SLOTS_MAX);
    *slot = (slot_t)query->slot_count++;
    query->slots[*slot] = (struct slot){.name = arena_copy(&query->arena, name)};
    return 0;
}

static int bind_constant(struct binder *binder, const struct syntax_term *term, bool lifted,
                         slot_t *slot)
{
    struct query *query = binder->query;
    bool is_list = term->kind == SYNTAX_VALUES;
    for (*slot = 0; !lifted && *slot < query->slot_count; ++*slot)
        if (slots_has(&query->constants, *slot) && query->slots[*slot].used_as_list == is_list &&
            slice_equal(query->slots[*slot].value, term->text))
            return 0;
    if (slot_new(binder, slice_of("", 0), slot))
        return (int)binder->error->code;
    query->slots[*slot].value = arena_copy(&query->arena, term->text);
    query->slots[*slot].used_as_list = is_list;
    slots_add(lifted ? &query->parameters : &query->constants, *slot);
    return 0;
}

int bind_fixed_term(struct binder *binder, const struct syntax_term *term, slot_t *slot)
{
    return bind_constant(binder, term, false, slot);
}

static int bind_variable(struct binder *binder, const struct scope *scope, struct slice name,
                         enum term_use use, slot_t *slot)
{
    const struct variable *variable = variable_find(scope->variables, name);
    if (!variable)
        return REFUSE(binder, "nothing binds %.*s", QUOTED(name));
    if (variable->nullable && (use != USE_OPERAND || variable->depth != scope->depth))
        return REFUSE(binder,
                      "%.*s can be null, so outside the clause that binds it only predicates of "
                      "the same level, bind, find and aggregate may use it",
                      QUOTED(name));
    if (use == USE_LIST && variable != variable_find(binder->inputs, name))
        return REFUSE(binder, "the list %.*s must be an \"in\" variable", QUOTED(name));
    struct slot *used = &binder->query->slots[variable->slot];
    used->used_as_list |= use == USE_LIST;
    used->used_as_value |= use != USE_LIST;
    if (used->used_as_list && used->used_as_value)
        return REFUSE(binder, "%.*s is used both as a list and as a value", QUOTED(name));
    *slot = variable->slot;
    return 0;
}

int bind_term(struct binder *binder, const struct scope *scope, const struct syntax_term *term,
              enum term_use use, slot_t *slot)
{
    const struct place *before = binder_enter(binder, term->place);
    int code;
    if (term->kind == SYNTAX_VARIABLE)
        code = bind_variable(binder, scope, term->text, use, slot);
    else if (term->kind == SYNTAX_BLANK && use != USE_JOIN)
        code = REFUSE(binder, "nothing binds _; write {\"value\": \"_\"} for the text");
    else if (term->kind == SYNTAX_BLANK)
        code = slot_new(binder, slice_of_text("_"), slot);
    else if (term->kind != (use == USE_LIST ? SYNTAX_VALUES : SYNTAX_CONSTANT))
        code = REFUSE(binder, "expected a variable or a %s", use == USE_LIST ? "list" : "constant");
    else
        code = bind_constant(binder, term, !scope->in_rule, slot);
    return binder_leave(binder, before, code);
}

static int check_operand_count(struct binder *binder, enum function function, size_t count)
{
    size_t wanted = function == FUNCTION_FLOOR || function == FUNCTION_CASEFOLD ? 1 : 2;
    if (function == FUNCTION_COALESCE && count == 0)
        return REFUSE(binder, "\"coalesce\" takes at least one operand");
    if (function != FUNCTION_COALESCE && count != wanted)
        return REFUSE(binder, "\"%s\" takes %s", function_names[function],
                      wanted == 1 ? "one operand" : "two operands");
    return 0;
}

int bind_expression(struct binder *binder, const struct scope *scope,
                    const struct syntax_term *term, struct expression *expression,
                    struct slot_set *needs)
{
    if (term->kind != SYNTAX_APPLY) {
        if (bind_term(binder, scope, term, USE_OPERAND, &expression->slot))
            return (int)binder->error->code;
        slots_add(needs, expression->slot);
        return 0;
    }
    const struct place *before = binder_enter(binder, term->place);
    int function = name_index(term->text, function_names, FUNCTION_COUNT);
    if (function < 0)
        return REFUSE(binder,
                      "an expression must start with one of + - * / floor casefold left coalesce, "
                      "not \"%.*s\"",
                      QUOTED(term->text));
    size_t count = term->operands.count;
    *expression =
        (struct expression){NO_SLOT, (enum function)function,
                            NEW_ARRAY(&binder->query->arena, struct expression, count), count};
    int code = check_operand_count(binder, expression->function, count);
    for (size_t i = 0; !code && i < count; i++)
        code = bind_expression(binder, scope, &term->operands.items[i], &expression->operands[i],
                               needs);
    return binder_leave(binder, before, code);
}
