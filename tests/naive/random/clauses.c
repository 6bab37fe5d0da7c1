/* Each draw is a statement of its own: C leaves the order of arguments open, and a seed must give
 * the same query with any compiler. */
#include "tests/naive/random/clauses.h"

#include <stdio.h>

#include "base/invariant.h"
#include "tests/naive/values.h"

enum { DEPTH_MAX = 3 };

#define PICK(maker, array) RANDOM_PICK(&(maker)->world->random, array)

static void add(json_t *list, json_t *item)
{
    json_array_append_new(list, item);
}

static json_t *shuffled(struct maker *maker, json_t *list)
{
    for (size_t left = json_array_size(list); left; left--) {
        size_t index = maker_below(maker, left);
        json_array_append(list, json_array_get(list, index));
        json_array_remove(list, index);
    }
    return list;
}

/* [word, clause…], in any order. */
static json_t *group(struct maker *maker, const char *word, json_t *clauses)
{
    json_array_insert_new(shuffled(maker, clauses), 0, json_string(word));
    return clauses;
}

/* ---- Terms */

static const char *declare_named(struct scope *scope, const char *name, enum domain domain)
{
    INVARIANT(scope->count < VARIABLES_MAX);
    struct variable *variable = &scope->variables[scope->count++];
    *variable = (struct variable){.domain = domain, .may_be_null = domain == DOMAIN_INSTANT};
    snprintf(variable->name, NAME_BYTES, "%s", name);
    return variable->name;
}

const char *maker_declare(struct maker *maker, struct scope *scope, enum domain domain)
{
    char name[NAME_BYTES];
    if (scope->is_not)
        snprintf(name, sizeof name, "?n%u", scope->depth * VARIABLES_MAX + (unsigned)scope->count);
    else
        snprintf(name, sizeof name, "?v%u", ++maker->names);
    return declare_named(scope, name, domain);
}

static struct scope inside(const struct scope *outer, bool is_not)
{
    struct scope inner = {.depth = outer->depth + 1, .is_not = is_not};
    for (size_t i = 0; i < outer->count; i++)
        if (!outer->variables[i].may_be_null)
            inner.variables[inner.count++] = outer->variables[i];
    return inner;
}

/* A variable that a pattern may use for this kind of value, or NULL. */
static json_t *known(struct maker *maker, const struct scope *scope, enum domain domain)
{
    size_t start = scope->count ? maker_below(maker, scope->count) : 0;
    for (size_t i = 0; i < scope->count; i++) {
        const struct variable *variable = &scope->variables[(start + i) % scope->count];
        bool mixes = variable->domain == DOMAIN_MIXED || domain == DOMAIN_MIXED;
        if (!variable->may_be_null &&
            (variable->domain == domain || (mixes && maker_chance(maker, 25))))
            return json_string(variable->name);
    }
    return NULL;
}

/* An `in` variable, often one that is already in use; NULL if there are enough. */
static json_t *parameter(struct maker *maker, enum domain domain, bool is_list)
{
    size_t index = 0;
    while (index < maker->parameter_count &&
           (maker->parameters[index].domain != domain ||
            maker->parameters[index].is_list != is_list || maker_chance(maker, 60)))
        index++;
    if (index == PARAMETERS_MAX)
        return NULL;
    maker->parameter_count += index == maker->parameter_count;
    maker->parameters[index] = (struct parameter){domain, is_list};
    return json_sprintf("?p%zu", index);
}

static bool reads_as_more(const json_t *value)
{
    return naive_is(value, "?x _ not");
}

static json_t *constant(struct maker *maker, enum domain domain)
{
    json_t *term = maker_chance(maker, 55) ? parameter(maker, domain, false) : NULL;
    if (term)
        return term;
    json_t *value = world_value(maker->world, domain);
    return reads_as_more(value) || maker_chance(maker, 5) ? json_pack("{sO}", "value", value)
                                                          : json_incref(value);
}

static json_t *term(struct maker *maker, struct scope *scope, enum domain domain,
                    unsigned join_percent)
{
    json_t *variable = maker_chance(maker, join_percent) ? known(maker, scope, domain) : NULL;
    if (variable)
        return variable;
    if (maker_chance(maker, 20))
        return constant(maker, domain);
    return json_string(maker_chance(maker, 10) ? "_" : maker_declare(maker, scope, domain));
}

/* ---- Predicates and expressions */

json_t *maker_list(struct maker *maker, enum domain domain)
{
    json_t *list = json_array();
    for (size_t left = maker_below(maker, 5); left; left--) {
        json_t *value = world_value(maker->world, domain);
        if (!reads_as_more(value))
            json_array_append(list, value);
    }
    return list;
}

json_t *maker_predicate(struct maker *maker, const struct scope *scope, bool may_join)
{
    static const char *const comparisons[] = {"=", "!=", "!=", "<", "<=", ">", ">="};
    static const char *const likenesses[] = {"like", "ilike", "not-like", "not-ilike"};
    const struct variable *x = maker_pick(maker, scope);
    if (maker_chance(maker, x->may_be_null ? 35 : 2))
        return json_pack("[ss]", maker_chance(maker, 50) ? "is-null" : "is-not-null", x->name);
    if (maker_chance(maker, x->domain == DOMAIN_TEXT ? 40 : 4)) {
        const char *likeness = PICK(maker, likenesses);
        return json_pack("[sso]", likeness, x->name, constant(maker, DOMAIN_PATTERN));
    }
    if (maker_chance(maker, 20)) {
        json_t *list = maker_chance(maker, 65) ? parameter(maker, x->domain, true) : NULL;
        return json_pack("[sso]", "in", x->name, list ? list : maker_list(maker, x->domain));
    }
    const char *comparison = PICK(maker, comparisons);
    json_t *y = may_join && maker_chance(maker, 30) ? known(maker, scope, x->domain) : NULL;
    y = y ? y : constant(maker, x->domain);
    if (may_join && maker_chance(maker, 25))
        return json_pack("[sos]", comparison, y, x->name);
    return json_pack("[sso]", comparison, x->name, y);
}

static void add_range(struct maker *maker, const struct scope *scope, json_t *clauses)
{
    static const char *const sides[][2] = {{">", ">="}, {"<", "<="}};
    const struct variable *x = maker_pick(maker, scope);
    for (size_t side = 0; side < COUNT_OF(sides); side++) {
        const char *comparison = PICK(maker, sides[side]);
        add(clauses, json_pack("[sso]", comparison, x->name, constant(maker, x->domain)));
    }
}

static json_t *expression(struct maker *maker, const struct scope *scope, unsigned depth)
{
    static const char *const functions[] = {"+",     "-",        "*",    "/",
                                            "floor", "casefold", "left", "coalesce"};
    if (maker_chance(maker, depth ? 80 : 5) || depth == DEPTH_MAX)
        return maker_chance(maker, 65)
                   ? json_string(maker_pick(maker, scope)->name)
                   : constant(maker, maker_chance(maker, 70) ? DOMAIN_SMALL : DOMAIN_NUMBER);
    json_t *call = json_pack("[s]", PICK(maker, functions));
    add(call, expression(maker, scope, depth + 1));
    if (naive_is(json_array_get(call, 0), "left") && maker_chance(maker, 70))
        add(call, constant(maker, DOMAIN_SMALL));
    else if (!naive_is(json_array_get(call, 0), "floor casefold"))
        add(call, expression(maker, scope, depth + 1));
    return call;
}

/* ---- Patterns, calls, `not` and `or` */

static const struct callable *some_rule(struct maker *maker);
static void add_conditions(struct maker *maker, struct scope *scope, json_t *clauses);

static json_t *with_interval(struct maker *maker, struct scope *scope, json_t *pattern)
{
    if (!world_has_time(maker->world) || maker_chance(maker, 85))
        return pattern;
    json_t *ends = json_object();
    size_t which = maker_below(maker, 4);
    if (which != 0)
        json_object_set_new(ends, "from", json_string(maker_declare(maker, scope, DOMAIN_INSTANT)));
    if (which != 1)
        json_object_set_new(ends, "to", json_string(maker_declare(maker, scope, DOMAIN_INSTANT)));
    return json_pack("{soso}", "pattern", pattern, "valid", ends);
}

static json_t *pattern(struct maker *maker, struct scope *scope)
{
    enum domain domain;
    json_t *attribute = json_incref(world_attribute(maker->world, &domain));
    bool backwards = domain == DOMAIN_ENTITY && maker_chance(maker, 40);
    json_t *joined = term(maker, scope, DOMAIN_ENTITY, 93);
    if (maker_chance(maker, 8)) {
        json_decref(attribute);
        attribute = maker_chance(maker, 30) ? constant(maker, DOMAIN_ATTRIBUTE)
                                            : term(maker, scope, DOMAIN_ATTRIBUTE, 40);
    }
    json_t *other = term(maker, scope, domain, 15);
    return with_interval(
        maker, scope,
        json_pack("[ooo]", backwards ? other : joined, attribute, backwards ? joined : other));
}

static json_t *pattern_or_call(struct maker *maker, struct scope *scope)
{
    const struct callable *rule = maker_chance(maker, 18) ? some_rule(maker) : NULL;
    if (!rule)
        return pattern(maker, scope);
    json_t *call = json_pack("[s]", rule->name);
    size_t joined = maker_below(maker, rule->arity);
    for (size_t i = 0; i < rule->arity; i++)
        add(call, i == joined && maker_chance(maker, 30)
                      ? constant(maker, rule->domains[i])
                      : term(maker, scope, rule->domains[i], i == joined ? 90 : 15));
    return call;
}

/* A pattern that binds `name` to this kind of value, and joins it with what is known. */
static json_t *pattern_binding(struct maker *maker, struct scope *scope, const char *name,
                               enum domain wanted)
{
    enum domain domain;
    json_t *attribute;
    do
        attribute = world_attribute(maker->world, &domain);
    while (domain != wanted);
    json_t *joined = term(maker, scope, DOMAIN_ENTITY, 95);
    if (domain == DOMAIN_ENTITY && maker_chance(maker, 50))
        return json_pack("[sOo]", name, attribute, joined);
    return json_pack("[oOs]", joined, attribute, name);
}

static enum domain stored_domain(struct maker *maker)
{
    enum domain domain;
    world_attribute(maker->world, &domain);
    return domain;
}

static json_t *negation(struct maker *maker, const struct scope *outer)
{
    struct scope scope = inside(outer, true);
    json_t *clauses = json_array();
    if (scope.count && maker_chance(maker, 8)) {
        add(clauses, maker_predicate(maker, &scope, true));
    } else {
        add(clauses, pattern_or_call(maker, &scope));
        add_conditions(maker, &scope, clauses);
    }
    return group(maker, "not", clauses);
}

/* `shared` is the variable that every alternative binds, if there is one. */
static json_t *alternative(struct maker *maker, struct scope scope, const struct variable *shared)
{
    if (!shared && scope.count && maker_chance(maker, 45))
        return maker_chance(maker, 70) ? maker_predicate(maker, &scope, true)
                                       : negation(maker, &scope);
    json_t *first = shared ? pattern_binding(maker, &scope, shared->name, shared->domain)
                           : pattern_or_call(maker, &scope);
    if (maker_chance(maker, 50))
        return first;
    if (shared)
        declare_named(&scope, shared->name, shared->domain);
    json_t *clauses = json_pack("[o]", first);
    add_conditions(maker, &scope, clauses);
    return group(maker, "and", clauses);
}

static json_t *disjunction(struct maker *maker, struct scope *outer)
{
    struct scope scope = inside(outer, false);
    const struct variable *shared = NULL;
    if (maker_chance(maker, 55)) {
        maker_declare(maker, outer, stored_domain(maker));
        shared = &outer->variables[outer->count - 1];
    }
    json_t *alternatives = json_array();
    for (size_t left = 2 + maker_chance(maker, 20); left; left--)
        add(alternatives, alternative(maker, scope, shared));
    return json_pack("[so]", "or", alternatives);
}

/* What may follow a level's first pattern. The deeper the level, the less of it. */
static void add_conditions(struct maker *maker, struct scope *scope, json_t *clauses)
{
    bool may_nest = scope->depth < DEPTH_MAX;
    unsigned rarity = scope->depth ? 2 : 1;
    for (int i = 0; i < 2; i++)
        if (maker_chance(maker, 40 / rarity))
            add(clauses, pattern_or_call(maker, scope));
    for (int i = 0; i < 2; i++)
        if (may_nest && maker_chance(maker, 12 / rarity))
            add(clauses, disjunction(maker, scope));
    for (int i = 0; i < 2; i++)
        if (may_nest && maker_chance(maker, 16 / rarity))
            add(clauses, negation(maker, scope));
    if (scope->count && maker_chance(maker, 28))
        add(clauses, maker_predicate(maker, scope, true));
    if (scope->count && maker_chance(maker, 10 / rarity))
        add_range(maker, scope, clauses);
}

/* ---- Rules */

static void define(struct maker *maker, const char *name, json_t *arguments, json_t *body)
{
    add(maker->rules,
        json_pack("{ssso*so}", "name", name, "args", arguments, "body", shuffled(maker, body)));
}

static void define_plain_rule(struct maker *maker, struct callable *rule)
{
    static const char *const names[ARITY_MAX] = {"?v1", "?y", "?x"};
    rule->arity = 1 + maker_below(maker, ARITY_MAX);
    for (size_t i = 1; i < rule->arity; i++)
        rule->domains[i] = stored_domain(maker);
    maker->names++; /* So that ?v1, which the caller often has too, is not declared again. */
    for (size_t left = 1 + maker_chance(maker, 45); left; left--) {
        struct scope scope = {.depth = 1};
        json_t *arguments = json_array();
        json_t *body = json_array();
        for (size_t i = 0; i < rule->arity; i++) {
            if (i || rule->arity == 1)
                add(body, pattern_binding(maker, &scope, names[i], rule->domains[i]));
            else
                add(body,
                    json_pack("[sOs]", names[i], world_value(maker->world, DOMAIN_ATTRIBUTE), "_"));
            add(arguments, json_string(declare_named(&scope, names[i], rule->domains[i])));
        }
        add_conditions(maker, &scope, body);
        define(maker, rule->name, arguments, body);
    }
}

static struct scope scope_of_ends(void)
{
    struct scope scope = {.depth = 1};
    declare_named(&scope, "?x", DOMAIN_ENTITY);
    declare_named(&scope, "?y", DOMAIN_ENTITY);
    return scope;
}

/* Clauses for one step from ?x to ?y. */
static json_t *edge(struct maker *maker)
{
    static const char *const steps[] = {
        "[[\"?x\", \":r/a\", \"?y\"]]",
        "[[\"?x\", \":r/a\", \"?y\"]]",
        "[[\"?y\", \":r/b\", \"?x\"]]",
        "[[\"?x\", \":v/mixed\", \"?y\"]]",
        "[[\"or\", [[\"?x\", \":r/a\", \"?y\"], [\"?y\", \":r/b\", \"?x\"]]]]",
        "[[\"?via\", \":r/a\", \"?x\"], [\"?via\", \":r/b\", \"?y\"]]",
    };
    json_t *clauses = json_loads(PICK(maker, steps), 0, NULL);
    struct scope scope = scope_of_ends();
    if (maker_chance(maker, 50))
        add_conditions(maker, &scope, clauses);
    return clauses;
}

/* A copy of `tree` with ?z in the place of `variable`. */
static json_t *through_z(json_t *tree, const char *variable)
{
    if (naive_is(tree, variable))
        return json_string("?z");
    json_t *copy = json_copy(tree);
    JSON_EACH (branch, tree)
        json_array_set_new(copy, branch_index, through_z(branch, variable));
    if (json_object_get(tree, "pattern"))
        json_object_set_new(copy, "pattern", through_z(json_object_get(tree, "pattern"), variable));
    return copy;
}

/* `name` is `callee` with one more `step` at either end, or `callee` twice. */
static void define_recursion(struct maker *maker, const char *name, const char *callee,
                             json_t *step)
{
    enum { LEFT, RIGHT, DOUBLE, FORM_COUNT };
    size_t form = maker_below(maker, FORM_COUNT);
    json_t *body = form == DOUBLE ? json_array() : through_z(step, form == LEFT ? "?x" : "?y");
    if (form != RIGHT)
        add(body, json_pack("[sss]", callee, "?x", "?z"));
    if (form != LEFT)
        add(body, json_pack("[sss]", callee, "?z", "?y"));
    /* With a further condition it looks like a closure, and is none. */
    struct scope scope = scope_of_ends();
    declare_named(&scope, "?z", DOMAIN_ENTITY);
    if (maker_chance(maker, 15))
        add(body, maker_predicate(maker, &scope, true));
    define(maker, name, maker_chance(maker, 6) ? json_pack("[ss]", "?y", "?x") : NULL, body);
}

static void define_recursive_rule(struct maker *maker, struct callable *rule)
{
    char helper[2 * NAME_BYTES];
    rule->arity = 2;
    json_t *step = edge(maker);
    if (maker_chance(maker, 25)) {
        snprintf(helper, sizeof helper, "%s-edge", rule->name);
        define(maker, helper, NULL, step);
        step = json_pack("[[sss]]", helper, "?x", "?y");
    }
    define(maker, rule->name, NULL, json_copy(step));
    if (maker_chance(maker, 10))
        define(maker, rule->name, NULL, edge(maker));
    if (maker_chance(maker, 15)) {
        json_decref(step);
        step = edge(maker);
    }
    snprintf(helper, sizeof helper, maker_chance(maker, 15) ? "%s-mutual" : "%s", rule->name);
    define_recursion(maker, rule->name, helper, step);
    if (strcmp(helper, rule->name) != 0 || maker_chance(maker, 8))
        define_recursion(maker, helper, rule->name, step);
    json_decref(step);
}

/* NULL if none can be called here. */
static const struct callable *some_rule(struct maker *maker)
{
    if (maker->callable_count && maker_chance(maker, 50))
        return &maker->callables[maker_below(maker, maker->callable_count)];
    if (maker->rules_begun == RULES_MAX)
        return NULL;
    struct callable rule = {.domains = {DOMAIN_ENTITY, DOMAIN_ENTITY}};
    snprintf(rule.name, sizeof rule.name, "rule%u", (unsigned)maker->rules_begun++);
    if (maker_chance(maker, 35))
        define_plain_rule(maker, &rule);
    else
        define_recursive_rule(maker, &rule);
    maker->callables[maker->callable_count] = rule;
    return &maker->callables[maker->callable_count++];
}

/* ---- The top level */

static json_t *optional(struct maker *maker, struct scope *outer)
{
    struct scope scope = inside(outer, false);
    size_t first_new = scope.count;
    json_t *clauses = json_pack("[o]", pattern_or_call(maker, &scope));
    add_conditions(maker, &scope, clauses);
    for (size_t i = first_new; i < scope.count; i++) {
        declare_named(outer, scope.variables[i].name, scope.variables[i].domain);
        outer->variables[outer->count - 1].may_be_null = true;
    }
    return group(maker, "optional", clauses);
}

json_t *maker_where(struct maker *maker, struct scope *scope)
{
    json_t *clauses = json_array();
    while (!scope->count) {
        if (maker_chance(maker, 5))
            add(clauses, disjunction(maker, scope));
        else
            add(clauses, pattern_or_call(maker, scope));
    }
    add_conditions(maker, scope, clauses);
    size_t required = scope->count;
    for (int i = 0; i < 2; i++)
        if (maker_chance(maker, 16))
            add(clauses, optional(maker, scope));
    for (int i = 0; i < 2 && maker_chance(maker, 20); i++) {
        json_t *value = expression(maker, scope, 0);
        add(clauses, json_pack("[sso]", "bind", maker_declare(maker, scope, DOMAIN_SMALL), value));
        scope->variables[scope->count - 1].may_be_null = true;
    }
    if (scope->count > required && maker_chance(maker, 35))
        add(clauses, maker_predicate(maker, scope, true));
    shuffled(maker, maker->rules);
    return shuffled(maker, clauses);
}

json_t *maker_conditions(struct maker *maker, struct scope *scope)
{
    size_t form = maker_below(maker, 10);
    json_t *clauses = json_pack("[o]", form < 2   ? negation(maker, scope)
                                       : form < 4 ? disjunction(maker, scope)
                                                  : pattern_or_call(maker, scope));
    add_conditions(maker, scope, clauses);
    return shuffled(maker, clauses);
}
