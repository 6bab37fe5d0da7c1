#include "query/syntax/tree.h"

#include "base/value/value.h"

enum { FIRST_CAPACITY = 4 };

/* A list keeps no capacity: it is full when its count is a power of two, from the first on. */
void *syntax_make_room(struct syntax *syntax, void *items, size_t count, size_t item_size)
{
    if (count && (count < FIRST_CAPACITY || (count & (count - 1))))
        return items;
    void *moved = arena_alloc(&syntax->arena, (count ? 2 * count : FIRST_CAPACITY) * item_size);
    return count ? memcpy(moved, items, count * item_size) : moved;
}

static struct syntax_term term_of(struct syntax *syntax, enum syntax_term_kind kind,
                                  struct slice text)
{
    return (struct syntax_term){.kind = kind, .text = arena_copy(&syntax->arena, text)};
}

struct syntax_term syntax_variable(struct syntax *syntax, struct slice name)
{
    struct syntax_term variable = term_of(syntax, SYNTAX_VARIABLE, name);
    if (name_is_claim(name))
        SYNTAX_APPEND(syntax, &syntax->claims, variable);
    return variable;
}

struct syntax_term syntax_constant(struct syntax *syntax, struct slice value)
{
    return term_of(syntax, SYNTAX_CONSTANT, value);
}

struct syntax_term syntax_string(struct syntax *syntax, struct slice text)
{
    struct buffer value = {0};
    value_put_string(&value, text);
    struct syntax_term constant = syntax_constant(syntax, buffer_slice(&value));
    buffer_free(&value);
    return constant;
}

struct syntax_term syntax_integer(struct syntax *syntax, int64_t integer)
{
    uint8_t value[VALUE_NUMBER_BYTES];
    return syntax_constant(syntax, value_integer(value, integer));
}

struct syntax_term syntax_values(struct syntax *syntax, struct slice list)
{
    return term_of(syntax, SYNTAX_VALUES, list);
}

struct syntax_term syntax_apply(struct syntax *syntax, struct slice function)
{
    return term_of(syntax, SYNTAX_APPLY, function);
}

struct syntax_clause syntax_pattern(struct syntax *syntax, const struct place *place,
                                    struct syntax_term entity, struct syntax_term attribute,
                                    struct syntax_term value)
{
    struct syntax_clause clause = {.kind = SYNTAX_PATTERN, .place = place};
    SYNTAX_APPEND(syntax, &clause.terms, entity);
    SYNTAX_APPEND(syntax, &clause.terms, attribute);
    SYNTAX_APPEND(syntax, &clause.terms, value);
    return clause;
}

struct syntax_clause syntax_test(struct syntax *syntax, const struct place *place,
                                 struct syntax_term expression)
{
    struct syntax_clause clause = {.kind = SYNTAX_TEST, .place = place};
    SYNTAX_APPEND(syntax, &clause.terms, expression);
    return clause;
}

struct syntax_clause syntax_bind(struct syntax *syntax, const struct place *place,
                                 struct syntax_term variable, struct syntax_term expression)
{
    struct syntax_clause clause = {.kind = SYNTAX_BIND, .place = place};
    SYNTAX_APPEND(syntax, &clause.terms, variable);
    SYNTAX_APPEND(syntax, &clause.terms, expression);
    return clause;
}

struct syntax_clause syntax_branching(struct syntax *syntax, const struct place *place,
                                      enum syntax_clause_kind kind, struct syntax_clauses branch)
{
    struct syntax_clause clause = {.kind = kind, .place = place};
    SYNTAX_APPEND(syntax, &clause.branches, branch);
    return clause;
}
