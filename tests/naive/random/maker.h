/* Makes the random, valid parts of one query. What is returned is the caller's.
 *
 * Each clause uses only variables that earlier ones have bound, so some order of them can run. Each
 * draw is a statement of its own: C leaves the order of arguments open, and a seed must give the
 * same query with any compiler. */
#pragma once

#include "tests/naive/random/world.h"

enum { VARIABLES_MAX = 64, PARAMETERS_MAX = 8, RULES_MAX = 3, ARITY_MAX = 3, NAME_BYTES = 16 };
enum { DEPTH_MAX = 3, SUBQUERIES_MAX = 4 };

struct variable {
    char name[NAME_BYTES];
    enum domain domain;
    bool may_be_null;
    /* An optional, a list or a rule's caller binds it, and no pattern of its level may, as that
     * would take it over. */
    bool is_reserved;
};

/* The variables that clauses at one level can use. */
struct scope {
    struct variable variables[VARIABLES_MAX];
    size_t count;
    unsigned depth;
    bool is_not; /* Its own variables take names that every other `not` at this depth takes too. */
    char nest[NAME_BYTES]; /* If not empty, a variable that can only be shown. */
};

struct maker {
    struct world *world;
    unsigned names; /* Handed out so far. */
    size_t subqueries;
    json_t *rules;
    size_t rules_begun;
    /* Only finished rules can be called, so no recursion goes through a `not`. */
    struct callable {
        char name[NAME_BYTES];
        size_t arity;
        enum domain domains[ARITY_MAX];
        unsigned given; /* A bit for each argument that its caller must bind. */
    } callables[RULES_MAX];
    size_t callable_count;
    /* The `in` variables, ?p0 and so on. */
    struct parameter {
        enum domain domain;
        bool is_list;
    } parameters[PARAMETERS_MAX];
    size_t parameter_count;
};

static inline bool maker_chance(struct maker *maker, unsigned percent)
{
    return random_chance(&maker->world->random, percent);
}

/* By chance, in a world that has this form. */
static inline bool maker_tries(struct maker *maker, enum form form, unsigned percent)
{
    return world_has(maker->world, form) && maker_chance(maker, percent);
}

#define MAKER_PICK(maker, array) RANDOM_PICK(&(maker)->world->random, array)

static inline void json_push(json_t *list, json_t *item)
{
    json_array_append_new(list, item);
}

static inline size_t maker_below(struct maker *maker, size_t bound)
{
    return random_below(&maker->world->random, bound);
}

static inline const struct variable *maker_pick(struct maker *maker, const struct scope *scope)
{
    return &scope->variables[maker_below(maker, scope->count)];
}

/* ---- terms.c */

json_t *maker_shuffle(struct maker *maker, json_t *list); /* Returns it. */
json_t *json_of_quoted(const char *text);                 /* JSON in which ' stands for ". */

/* A copy of `tree` with the name `to` wherever it has `from`. It takes `tree`. */
json_t *json_renamed(json_t *tree, const char *from, const char *to);

size_t scope_index(const struct scope *scope, const char *name); /* Or its count. */
bool scope_has(const struct scope *scope, const char *name);

/* Each adds a variable to `scope`: with a name of your choice, or with a new one. */
struct variable *scope_add(struct scope *scope, const char *name, enum domain domain);
struct variable *maker_declare(struct maker *maker, struct scope *scope, enum domain domain);

/* From `least` to `most` of the variables in `scope`, as far as it has so many. */
struct scope maker_some_of(struct maker *maker, struct scope scope, size_t least, size_t most);

/* A variable for this kind of value, or NULL. A pattern may use the first, and an expression
 * either. */
json_t *maker_known(struct maker *maker, const struct scope *scope, enum domain domain);
json_t *maker_operand(struct maker *maker, const struct scope *scope, enum domain domain);

json_t *maker_constant(struct maker *maker, enum domain domain);  /* Or an `in` variable. */
json_t *maker_list(struct maker *maker, enum domain domain);      /* Up to four values. */
json_t *maker_list_term(struct maker *maker, enum domain domain); /* Or an `in` variable. */

/* A known variable, a constant, `_` or a new variable. */
json_t *maker_term(struct maker *maker, struct scope *scope, enum domain domain,
                   unsigned join_percent);

/* ---- expressions.c */

/* A predicate on one of the variables in `scope`. Its other operand is a variable only if
 * `may_join`. */
json_t *maker_predicate(struct maker *maker, const struct scope *scope, bool may_join);

json_t *maker_condition(struct maker *maker, const struct scope *scope); /* That, or a `test`. */

/* Most often its value is of this kind. */
json_t *maker_expression(struct maker *maker, const struct scope *scope, enum domain domain);

/* ---- clauses.c */

/* A query's `where`. It adds at least one variable to `scope`. */
json_t *maker_where(struct maker *maker, struct scope *scope);

/* A policy's or a guard's clauses, which may use the variables in `scope`. */
json_t *maker_conditions(struct maker *maker, struct scope *scope);

/* What may follow a level's first pattern. The deeper the level, the less of it. */
void maker_add_conditions(struct maker *maker, struct scope *scope, json_t *clauses);

/* A pattern that binds `name` to this kind of value, and joins it with what is known. */
json_t *maker_pattern_binding(struct maker *maker, struct scope *scope, const char *name,
                              enum domain wanted);
enum domain maker_stored_domain(struct maker *maker);

/* ---- rules.c */

/* NULL if none can be called here. Only a rule with no `given` has a name that starts with "rule".
 */
const struct callable *maker_rule(struct maker *maker);

/* ---- queries.c */

/* An outermost query with no `in` or `rules`. `columns` gets those that a window may name. */
json_t *maker_query(struct maker *maker, struct scope *columns);

/* Clauses with a subquery. Each adds to `outer` what it binds; the second binds just `name`. */
json_t *maker_subquery(struct maker *maker, struct scope *outer);
json_t *maker_subquery_binding(struct maker *maker, const struct scope *outer, const char *name);

/* For a query or a window. */
void maker_add_order_and_cut(struct maker *maker, const struct scope *choices, json_t *object);
