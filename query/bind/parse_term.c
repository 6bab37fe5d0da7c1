#include "query/bind/parser.h"

#include "query/functions/list.h"

bool is_variable(const json_t *term)
{
    return json_is_string(term) && json_string_value(term)[0] == '?';
}

int word_index(const json_t *word, const char *const *words, int count)
{
    while (count-- && !json_is_word(word, words[count]))
        continue;
    return count;
}

const struct name *name_find(const struct name *names, struct slice text)
{
    while (names && !slice_equal(names->text, text))
        names = names->next;
    return names;
}

void name_push(struct parser *parser, const struct name **names, struct name name)
{
    struct name *pushed = NEW_ARRAY(&parser->scratch, struct name, 1);
    *pushed = name;
    pushed->next = *names;
    *names = pushed;
}

int slot_new(struct parser *parser, struct slice name, slot_t *slot)
{
    struct query *query = parser->query;
    if (query->slot_count == SLOTS_MAX)
        return REFUSE(parser, "the query has more than %d variables and constants", SLOTS_MAX);
    *slot = (slot_t)query->slot_count++;
    query->slots[*slot] = (struct slot){.name = arena_copy(&query->arena, name)};
    return 0;
}

static int encode_constant(struct parser *parser, const json_t *term, bool is_list)
{
    buffer_clear(&parser->bytes);
    if (is_list)
        return list_from_json(term, &parser->bytes, parser->error);
    bool is_quoted = json_is_object(term) && !json_is_any_number(term);
    if (is_quoted && (json_object_size(term) != 1 || !json_object_get(term, "value")))
        return REFUSE(parser, "an object used as a term must be {\"value\": constant}");
    return json_to_value(is_quoted ? json_object_get(term, "value") : term, &parser->bytes,
                         ERROR_QUERY_INVALID, parser->error);
}

static int parse_constant(struct parser *parser, const json_t *term, bool is_list, bool lifted,
                          slot_t *slot)
{
    struct query *query = parser->query;
    if (encode_constant(parser, term, is_list))
        return (int)parser->error->code;
    struct slice value = buffer_slice(&parser->bytes);
    for (*slot = 0; !lifted && *slot < query->slot_count; ++*slot)
        if (slots_has(&query->constants, *slot) && query->slots[*slot].used_as_list == is_list &&
            slice_equal(query->slots[*slot].value, value))
            return 0;
    if (slot_new(parser, slice_of("", 0), slot))
        return (int)parser->error->code;
    query->slots[*slot].value = arena_copy(&query->arena, value);
    query->slots[*slot].used_as_list = is_list;
    slots_add(lifted ? &query->parameters : &query->constants, *slot);
    return 0;
}

int parse_fixed_term(struct parser *parser, const json_t *term, slot_t *slot)
{
    return parse_constant(parser, term, false, false, slot);
}

static int parse_variable(struct parser *parser, const struct scope *scope, struct slice text,
                          enum term_use use, slot_t *slot)
{
    const struct name *name = name_find(scope->names, text);
    if (!name)
        return REFUSE(parser, "nothing binds %.*s", QUOTED(text));
    if (name->nullable && (use != USE_OPERAND || name->depth != scope->depth))
        return REFUSE(parser,
                      "%.*s can be null, so outside the clause that binds it only predicates of "
                      "the same level, bind, find and aggregate may use it",
                      QUOTED(text));
    if (use == USE_LIST && name != name_find(parser->inputs, text))
        return REFUSE(parser, "the list %.*s must be an \"in\" variable", QUOTED(text));
    struct slot *used = &parser->query->slots[name->slot];
    used->used_as_list |= use == USE_LIST;
    used->used_as_value |= use != USE_LIST;
    if (used->used_as_list && used->used_as_value)
        return REFUSE(parser, "%.*s is used both as a list and as a value", QUOTED(text));
    *slot = name->slot;
    return 0;
}

int parse_term(struct parser *parser, const struct scope *scope, const json_t *term,
               enum term_use use, slot_t *slot)
{
    if (is_variable(term))
        return parse_variable(parser, scope, json_text(term), use, slot);
    if (!json_is_word(term, "_"))
        return parse_constant(parser, term, use == USE_LIST, !scope->in_rule, slot);
    if (use != USE_JOIN)
        return REFUSE(parser, "nothing binds _; write {\"value\": \"_\"} for the text");
    return slot_new(parser, json_text(term), slot);
}

static int check_operand_count(struct parser *parser, enum function function, size_t count)
{
    size_t wanted = function == FUNCTION_FLOOR || function == FUNCTION_CASEFOLD ? 1 : 2;
    if (function == FUNCTION_COALESCE && count == 0)
        return REFUSE(parser, "\"coalesce\" takes at least one operand");
    if (function != FUNCTION_COALESCE && count != wanted)
        return REFUSE(parser, "\"%s\" takes %s", function_names[function],
                      wanted == 1 ? "one operand" : "two operands");
    return 0;
}

int parse_expression(struct parser *parser, const struct scope *scope, const json_t *json,
                     struct expression *expression, struct slot_set *needs)
{
    if (!json_is_array(json)) {
        if (parse_term(parser, scope, json, USE_OPERAND, &expression->slot))
            return (int)parser->error->code;
        slots_add(needs, expression->slot);
        return 0;
    }
    int function = word_index(json_array_get(json, 0), function_names, FUNCTION_COUNT);
    if (function < 0)
        return REFUSE(parser,
                      "an expression must start with one of + - * / floor casefold left coalesce, "
                      "not \"%.*s\"",
                      QUOTED(json_text(json_array_get(json, 0))));
    size_t count = json_array_size(json) - 1;
    *expression =
        (struct expression){NO_SLOT, (enum function)function,
                            NEW_ARRAY(&parser->query->arena, struct expression, count), count};
    int code = check_operand_count(parser, expression->function, count);
    for (size_t i = 0; !code && i < count; i++)
        code = parse_expression(parser, scope, json_array_get(json, i + 1),
                                &expression->operands[i], needs);
    return code;
}
