/* Random clauses. */
#include "tests/naive/random/maker.h"

/* [word, clause…], in any order. */
static json_t *group(struct maker *maker, const char *word, json_t *clauses)
{
    json_array_insert_new(maker_shuffle(maker, clauses), 0, json_string(word));
    return clauses;
}

static struct scope inside(const struct scope *outer, bool is_not)
{
    struct scope inner = *outer;
    inner.depth++;
    inner.is_not = is_not;
    for (size_t i = 0; is_not && i < inner.count; i++)
        inner.variables[i].is_reserved = false;
    return inner;
}

/* ---- Patterns and calls */

static json_t *with_interval(struct maker *maker, struct scope *scope, json_t *pattern)
{
    if (!world_has_time(maker->world) || maker_chance(maker, 85))
        return pattern;
    json_t *ends = json_object();
    size_t which = maker_below(maker, 4);
    if (which != 0)
        json_object_set_new(ends, "from",
                            json_string(maker_declare(maker, scope, DOMAIN_INSTANT)->name));
    if (which != 1)
        json_object_set_new(ends, "to",
                            json_string(maker_declare(maker, scope, DOMAIN_INSTANT)->name));
    return json_pack("{soso}", "pattern", pattern, "valid", ends);
}

static json_t *pattern(struct maker *maker, struct scope *scope)
{
    enum domain domain;
    json_t *attribute = json_incref(world_attribute(maker->world, &domain));
    bool backwards = domain == DOMAIN_ENTITY && maker_chance(maker, 40);
    json_t *joined = maker_term(maker, scope, DOMAIN_ENTITY, 93);
    if (maker_chance(maker, 8)) {
        json_decref(attribute);
        attribute = maker_chance(maker, 30) ? maker_constant(maker, DOMAIN_ATTRIBUTE)
                                            : maker_term(maker, scope, DOMAIN_ATTRIBUTE, 40);
    }
    json_t *other = maker_term(maker, scope, domain, 15);
    return with_interval(
        maker, scope,
        json_pack("[ooo]", backwards ? other : joined, attribute, backwards ? joined : other));
}

static json_t *pattern_or_call(struct maker *maker, struct scope *scope)
{
    unsigned percent = world_has(maker->world, FORM_RARE_RULES) ? 25 : 18;
    const struct callable *rule = maker_chance(maker, percent) ? maker_rule(maker) : NULL;
    if (!rule)
        return pattern(maker, scope);
    json_t *call = json_pack("[s]", rule->name);
    const struct scope before = *scope;
    size_t joined = maker_below(maker, rule->arity);
    for (size_t i = 0; i < rule->arity; i++) {
        enum domain domain = rule->domains[i];
        bool is_given = rule->given >> i & 1;
        json_t *term = is_given ? maker_operand(maker, &before, domain) : NULL;
        if (!term && (is_given || (i == joined && maker_chance(maker, 30))))
            term = maker_constant(maker, domain);
        json_push(call, term ? term : maker_term(maker, scope, domain, i == joined ? 90 : 15));
    }
    return call;
}

json_t *maker_pattern_binding(struct maker *maker, struct scope *scope, const char *name,
                              enum domain wanted)
{
    enum domain domain;
    json_t *attribute;
    do
        attribute = world_attribute(maker->world, &domain);
    while (domain != wanted);
    json_t *joined = maker_term(maker, scope, DOMAIN_ENTITY, 95);
    if (domain == DOMAIN_ENTITY && maker_chance(maker, 50))
        return json_pack("[sOo]", name, attribute, joined);
    return json_pack("[oOs]", joined, attribute, name);
}

enum domain maker_stored_domain(struct maker *maker)
{
    enum domain domain;
    world_attribute(maker->world, &domain);
    return domain;
}

/* ---- `not`, `or` and `optional` */

static bool tries_subquery(struct maker *maker, const struct scope *scope, unsigned percent)
{
    return scope->depth <= DEPTH_MAX && maker->subqueries < SUBQUERIES_MAX &&
           maker_tries(maker, FORM_SUBQUERIES, percent);
}

static json_t *first_clause(struct maker *maker, struct scope *scope)
{
    return tries_subquery(maker, scope, 12) ? maker_subquery(maker, scope)
                                            : pattern_or_call(maker, scope);
}

static json_t *negation(struct maker *maker, const struct scope *outer)
{
    struct scope scope = inside(outer, true);
    json_t *clauses = json_array();
    if (scope.count && maker_chance(maker, 8)) {
        json_push(clauses, maker_condition(maker, &scope));
    } else {
        json_push(clauses, first_clause(maker, &scope));
        maker_add_conditions(maker, &scope, clauses);
    }
    return group(maker, "not", clauses);
}

static json_t *clause_binding(struct maker *maker, struct scope *scope,
                              const struct variable *variable)
{
    if (variable->is_reserved && maker_chance(maker, 60)) {
        struct scope inner = inside(scope, false);
        return json_pack("[so]", "optional",
                         maker_pattern_binding(maker, &inner, variable->name, variable->domain));
    }
    if (maker_tries(maker, FORM_ANYWHERE, 20))
        return json_pack("[sso]", "bind", variable->name,
                         maker_expression(maker, scope, variable->domain));
    if (tries_subquery(maker, scope, 20))
        return maker_subquery_binding(maker, scope, variable->name);
    return maker_pattern_binding(maker, scope, variable->name, variable->domain);
}

/* `shared` is the variable that every alternative binds, if there is one. */
static json_t *alternative(struct maker *maker, struct scope scope, const struct variable *shared)
{
    if (!shared && scope.count && maker_chance(maker, 45))
        return maker_chance(maker, 70) ? maker_condition(maker, &scope) : negation(maker, &scope);
    json_t *first = shared ? clause_binding(maker, &scope, shared) : first_clause(maker, &scope);
    if (maker_chance(maker, 50))
        return first;
    if (shared)
        *scope_add(&scope, shared->name, shared->domain) = *shared;
    json_t *clauses = json_pack("[o]", first);
    maker_add_conditions(maker, &scope, clauses);
    return group(maker, "and", clauses);
}

static json_t *disjunction(struct maker *maker, struct scope *outer)
{
    struct scope scope = inside(outer, false);
    struct variable *shared = NULL;
    if (maker_chance(maker, 55)) {
        shared = maker_declare(maker, outer, maker_stored_domain(maker));
        shared->is_reserved = shared->may_be_null = maker_tries(maker, FORM_ANYWHERE, 25);
    }
    json_t *alternatives = json_array();
    for (size_t left = 2 + maker_chance(maker, 20); left; left--)
        json_push(alternatives, alternative(maker, scope, shared));
    return json_pack("[so]", "or", alternatives);
}

static void reserve(struct variable *variable)
{
    variable->may_be_null = variable->is_reserved = true;
}

static json_t *optional(struct maker *maker, struct scope *outer)
{
    struct scope scope = inside(outer, false);
    json_t *clauses = json_pack("[o]", first_clause(maker, &scope));
    maker_add_conditions(maker, &scope, clauses);
    for (size_t i = outer->count; i < scope.count; i++)
        reserve(scope_add(outer, scope.variables[i].name, scope.variables[i].domain));
    return group(maker, "optional", clauses);
}

/* The second joins with the first, and with nothing else. */
static void add_two_optionals(struct maker *maker, struct scope *scope, json_t *clauses)
{
    json_t *start = maker_known(maker, scope, DOMAIN_ENTITY);
    if (!start)
        return;
    struct variable *link = maker_declare(maker, scope, DOMAIN_ENTITY);
    struct variable *end = maker_declare(maker, scope, DOMAIN_SMALL);
    json_push(clauses, json_pack("[s[oss]]", "optional", start, ":r/a", link->name));
    json_push(clauses, json_pack("[s[sss]]", "optional", link->name, ":v/small", end->name));
    reserve(link);
    reserve(end);
}

/* ---- Computed variables */

static json_t *assignment(struct maker *maker, struct scope *scope)
{
    enum domain domain = maker_stored_domain(maker);
    json_t *value = maker_expression(maker, scope, domain);
    struct variable *target = maker_declare(maker, scope, domain);
    target->may_be_null = true;
    return json_pack("[sso]", "bind", target->name, value);
}

static json_t *listing(struct maker *maker, struct scope *scope)
{
    struct variable *target = maker_declare(maker, scope, maker_stored_domain(maker));
    target->is_reserved = true;
    return json_pack("[sso]", "in", target->name, maker_list_term(maker, target->domain));
}

/* Sets the seconds since the world's start against its small numbers, so that rows cross. */
static void add_clock(struct maker *maker, struct scope *scope, json_t *clauses)
{
    static const char *const units[] = {NULL, NULL, NULL, "second", "second", "minute", "day"};
    static const char *const comparisons[] = {"<", "<=", ">", ">=", "<", ">=", "!="};
    json_int_t start = maker->world->clock_start;
    struct scope own = {0};
    const char *now = maker_declare(maker, &own, DOMAIN_NUMBER)->name;
    json_push(clauses, json_pack("[sss*]", "now", now, MAKER_PICK(maker, units)));
    json_t *seconds = json_pack("[s[ssI]i]", "/", "-", now, start, 1000);
    json_t *small = maker_operand(maker, scope, DOMAIN_SMALL);
    if (!small && maker_chance(maker, 80)) {
        small = json_string(maker_declare(maker, scope, DOMAIN_SMALL)->name);
        json_push(clauses,
                  maker_pattern_binding(maker, scope, json_string_value(small), DOMAIN_SMALL));
    }
    const char *comparison = MAKER_PICK(maker, comparisons);
    size_t form = small ? maker_below(maker, 6) : 0;
    if (form < 3) {
        const char *name = maker_declare(maker, form < 2 ? scope : &own, DOMAIN_SMALL)->name;
        json_push(clauses, json_pack("[ssO]", "bind", name, seconds));
        if (form)
            json_push(clauses, json_pack("[sOs]", comparison, small, name));
    } else if (form < 4) {
        json_push(clauses, json_pack("[sOO]", comparison, seconds, small));
    } else { /* As in "due within the hour". */
        const char *due = maker_declare(maker, &own, DOMAIN_NUMBER)->name;
        json_push(clauses, json_pack("[ss[sI[sOi]]]", "bind", due, "+", start, "*", small, 1000));
        json_push(clauses, json_pack("[s[s[sss]i]]", "test", comparison, "-", due, now, -500));
    }
    if (maker_chance(maker, 10))
        scope_add(scope, now, DOMAIN_NUMBER);
    json_decref(small);
    json_decref(seconds);
}

/* ---- Lists of clauses */

static void add_range(struct maker *maker, const struct scope *scope, json_t *clauses)
{
    static const char *const sides[][2] = {{">", ">="}, {"<", "<="}};
    const struct variable *x = maker_pick(maker, scope);
    for (size_t side = 0; side < COUNT_OF(sides); side++) {
        const char *comparison = MAKER_PICK(maker, sides[side]);
        json_push(clauses,
                  json_pack("[sso]", comparison, x->name, maker_constant(maker, x->domain)));
    }
}

static void add_computed_and_optional(struct maker *maker, struct scope *scope, json_t *clauses)
{
    unsigned rarity = scope->depth ? 2 : 1;
    size_t before = scope->count;
    for (int i = 0; i < 2; i++)
        if (scope->depth < DEPTH_MAX && maker_chance(maker, 16 / rarity))
            json_push(clauses, optional(maker, scope));
    if (maker_tries(maker, FORM_ANYWHERE, 5 / rarity))
        add_two_optionals(maker, scope, clauses);
    if (maker_tries(maker, FORM_ANYWHERE, 5 / rarity))
        json_push(clauses, listing(maker, scope));
    unsigned percent = world_has(maker->world, FORM_FUNCTIONS) ? 35 : 20;
    for (int i = 0; i < 2 && maker_chance(maker, percent / rarity); i++)
        json_push(clauses, assignment(maker, scope));
    if (scope->count > before && maker_chance(maker, 35))
        json_push(clauses, maker_condition(maker, scope));
}

void maker_add_conditions(struct maker *maker, struct scope *scope, json_t *clauses)
{
    bool may_nest = scope->depth < DEPTH_MAX;
    unsigned rarity = scope->depth ? 2 : 1;
    if (maker_tries(maker, FORM_ANYWHERE, 70))
        add_computed_and_optional(maker, scope, clauses);
    for (int i = 0; i < 2; i++) {
        if (tries_subquery(maker, scope, 30 / rarity / rarity))
            json_push(clauses, maker_subquery(maker, scope));
        else if (maker_chance(maker, 40 / rarity))
            json_push(clauses, pattern_or_call(maker, scope));
    }
    if (maker_tries(maker, FORM_CLOCK, 50 / rarity / rarity))
        add_clock(maker, scope, clauses);
    for (int i = 0; i < 2; i++)
        if (may_nest && maker_chance(maker, 12 / rarity))
            json_push(clauses, disjunction(maker, scope));
    for (int i = 0; i < 2; i++)
        if (may_nest && maker_chance(maker, 16 / rarity))
            json_push(clauses, negation(maker, scope));
    if (scope->count && maker_chance(maker, 28))
        json_push(clauses, maker_condition(maker, scope));
    if (scope->count && maker_chance(maker, 10 / rarity))
        add_range(maker, scope, clauses);
}

json_t *maker_where(struct maker *maker, struct scope *scope)
{
    json_t *clauses = json_array();
    for (size_t inputs = scope->count; scope->count == inputs;)
        json_push(clauses,
                  maker_chance(maker, 5) ? disjunction(maker, scope) : first_clause(maker, scope));
    if (!scope->depth || maker_chance(maker, 60))
        maker_add_conditions(maker, scope, clauses);
    if (!world_has(maker->world, FORM_ANYWHERE))
        add_computed_and_optional(maker, scope, clauses);
    return maker_shuffle(maker, clauses);
}

json_t *maker_conditions(struct maker *maker, struct scope *scope)
{
    size_t form = maker_below(maker, 10);
    json_t *clauses = json_pack("[o]", form < 2   ? negation(maker, scope)
                                       : form < 4 ? disjunction(maker, scope)
                                                  : first_clause(maker, scope));
    maker_add_conditions(maker, scope, clauses);
    return maker_shuffle(maker, clauses);
}
