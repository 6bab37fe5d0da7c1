/* Random rules. */
#include <stdio.h>

#include "tests/naive/random/maker.h"
#include "tests/naive/values.h"

static void define(struct maker *maker, const char *name, json_t *arguments, json_t *body)
{
    json_push(maker->rules, json_pack("{ssso*so}", "name", name, "args", arguments, "body",
                                      maker_shuffle(maker, body)));
}

static void define_plain_rule(struct maker *maker, struct callable *rule)
{
    static const char *const names[ARITY_MAX] = {"?v1", "?y", "?x"};
    rule->arity = 1 + maker_below(maker, ARITY_MAX);
    for (size_t i = 1; i < rule->arity; i++)
        rule->domains[i] = maker_stored_domain(maker);
    maker->names++; /* So that ?v1, which the caller often has too, is not declared again. */
    for (size_t left = 1 + maker_chance(maker, 45); left; left--) {
        struct scope scope = {.depth = 1};
        json_t *arguments = json_array();
        json_t *body = json_array();
        for (size_t i = 0; i < rule->arity; i++) {
            if (i || rule->arity == 1)
                json_push(body, maker_pattern_binding(maker, &scope, names[i], rule->domains[i]));
            else
                json_push(body, json_pack("[sOs]", names[i],
                                          world_value(maker->world, DOMAIN_ATTRIBUTE), "_"));
            json_push(arguments, json_string(scope_add(&scope, names[i], rule->domains[i])->name));
        }
        maker_add_conditions(maker, &scope, body);
        define(maker, rule->name, arguments, body);
    }
}

static struct scope scope_of_ends(void)
{
    struct scope scope = {.depth = 1};
    scope_add(&scope, "?x", DOMAIN_ENTITY);
    scope_add(&scope, "?y", DOMAIN_ENTITY);
    return scope;
}

/* Clauses for one step from ?x to ?y. */
static json_t *edge(struct maker *maker)
{
    static const char *const steps[] = {
        "[['?x', ':r/a', '?y']]",
        "[['?x', ':r/a', '?y']]",
        "[['?y', ':r/b', '?x']]",
        "[['?x', ':v/mixed', '?y']]",
        "[['or', [['?x', ':r/a', '?y'], ['?y', ':r/b', '?x']]]]",
        "[['?via', ':r/a', '?x'], ['?via', ':r/b', '?y']]",
    };
    json_t *clauses = json_of_quoted(MAKER_PICK(maker, steps));
    struct scope scope = scope_of_ends();
    if (maker_chance(maker, 50))
        maker_add_conditions(maker, &scope, clauses);
    return clauses;
}

/* `name` is `callee` with one more `step` at either end, or `callee` twice. */
static void define_recursion(struct maker *maker, const char *name, const char *callee,
                             json_t *step)
{
    enum { LEFT, RIGHT, DOUBLE, FORM_COUNT };
    size_t form = maker_below(maker, FORM_COUNT);
    json_t *body = form == DOUBLE
                       ? json_array()
                       : json_renamed(json_incref(step), form == LEFT ? "?x" : "?y", "?z");
    if (form != RIGHT)
        json_push(body, json_pack("[sss]", callee, "?x", "?z"));
    if (form != LEFT)
        json_push(body, json_pack("[sss]", callee, "?z", "?y"));
    /* With a further condition it looks like a closure, and is none. */
    struct scope scope = scope_of_ends();
    scope_add(&scope, "?z", DOMAIN_ENTITY);
    if (maker_chance(maker, 15))
        json_push(body, maker_predicate(maker, &scope, true));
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

/* Forms that chance would seldom find. `R` is the rule, and `S` a helper of it. Each body has ?x,
 * and may get further conditions on it. */
static const struct stock_rule {
    struct callable rule;
    const char *definitions; /* [name, arguments, clause…] each. */
} stock_rules[] = {
    /* Spreading from some entities, with a condition on the way. */
    {{.arity = 1},
     "[['R', ['?x'], ['?x', ':v/small', 0]],"
     " ['R', ['?x'], ['?x', ':r/a', '?z'], ['R', '?z'], ['not', ['?z', ':v/small', 3]]]]"},
    /* Two calls must hold at once. */
    {{.arity = 1},
     "[['R', ['?x'], ['?x', ':v/small', '?s'], ['<', '?s', 2]],"
     " ['R', ['?x'], ['?x', ':r/a', '?u'], ['?x', ':r/b', '?w'], ['R', '?u'], ['R', '?w']]]"},
    /* Paths of even and of odd length. */
    {{.arity = 1},
     "[['R', ['?x'], ['?x', ':v/text', '_']], ['R', ['?x'], ['?x', ':r/a', '?z'], ['S', '?z']],"
     " ['S', ['?x'], ['or', [['?x', ':r/a', '?z'], ['?x', ':r/b', '?z']]], ['R', '?z']]]"},
    /* The same generation. */
    {{.arity = 2},
     "[['R', ['?x', '?y'], ['?x', ':r/a', '?u'], ['?y', ':r/a', '?u']],"
     " ['R', ['?x', '?y'], ['?x', ':r/b', '?u'], ['R', '?u', '?w'], ['?y', ':r/b', '?w']]]"},
    /* A repeated argument, and a call that swaps its own. */
    {{.arity = 2},
     "[['R', ['?x', '?x'], ['?x', ':r/a', '_']],"
     " ['R', ['?x', '?y'], ['R', '?z', '?x'], ['?z', ':r/b', '?y']]]"},
    /* A call in an `or`, beside a subquery. */
    {{.arity = 2},
     "[['R', ['?x', '?y'], ['?x', ':r/a', '?z'],"
     "   ['or', [['bind', '?y', '?z'], ['R', '?z', '?y']]], ['<', '?c', 3],"
     "   ['query', {'in': ['?z'], 'find': ['?c'], 'where': [['?u', ':r/a', '?z']],"
     "              'aggregate': [['count', '?u', '?c']]}]]]"},
    /* Distances: recursion that computes values. */
    {{.arity = 3, .domains[2] = DOMAIN_SMALL},
     "[['R', ['?x', '?y', '?d'], ['?x', ':r/a', '?y'], ['bind', '?d', 1]],"
     " ['R', ['?x', '?y', '?d'], ['R', '?x', '?z', '?c'], ['<', '?c', 3], ['?z', ':r/a', '?y'],"
     "   ['bind', '?d', ['+', '?c', 1]]]]"},
    /* An inherited value that may be null. */
    {{.arity = 2, .domains[1] = DOMAIN_SMALL},
     "[['R', ['?x', '?s'], ['?x', ':r/b', '_'], ['optional', ['?x', ':v/small', '?s']]],"
     " ['R', ['?x', '?s'], ['?x', ':r/a', '?z'], ['R', '?z', '?s']]]"},
    {{.arity = 2, .domains[1] = DOMAIN_SMALL},
     "[['R', ['?x', '?s'], ['?x', ':r/a', '_'], ['in', '?s', [1, 2]]]]"},
    /* Paths that may be empty. */
    {{.arity = 2, .given = 1},
     "[['R', ['?x', '?y'], ['bind', '?y', '?x']],"
     " ['R', ['?x', '?y'], ['R', '?x', '?z'], ['?z', ':r/a', '?y']]]"},
    /* Recursion that computes an argument. */
    {{.arity = 3, .domains[2] = DOMAIN_SMALL, .given = 4},
     "[['R', ['?x', '?y', '?d'], ['?x', ':r/b', '?y'], ['>=', '?d', 0]],"
     " ['R', ['?x', '?y', '?d'], ['?x', ':r/a', '?z'], ['>', '?d', 0], ['<', '?d', 4],"
     "   ['bind', '?c', ['-', '?d', 1]], ['R', '?z', '?y', '?c']]]"},
    /* An argument that is only passed on. */
    {{.arity = 2, .domains[1] = DOMAIN_SMALL, .given = 2},
     "[['R', ['?x', '?d'], ['?x', ':v/small', '?s'], ['>=', '?s', '?d']],"
     " ['R', ['?x', '?d'], ['?x', ':r/b', '?z'], ['R', '?z', '?d']]]"},
    {{.arity = 2, .given = 3},
     "[['R', ['?x', '?y'], ['<', '?x', '?y']],"
     " ['R', ['?x', '?y'], ['is-null', '?x'], ['not', ['?y', ':r/a', '_']]]]"},
    {{.arity = 2, .domains[1] = DOMAIN_SMALL, .given = 1},
     "[['R', ['?x', '?s'], ['optional', ['?x', ':v/small', '?s']]]]"},
};

static void define_stock_rule(struct maker *maker, struct callable *rule)
{
    const struct stock_rule *stock = &MAKER_PICK(maker, stock_rules);
    char name[NAME_BYTES], helper[2 * NAME_BYTES];
    snprintf(name, sizeof name, "%s%.8s", stock->rule.given ? "given-" : "", rule->name);
    snprintf(helper, sizeof helper, "%s-helper", name);
    *rule = stock->rule;
    memcpy(rule->name, name, sizeof name);
    json_t *definitions =
        json_renamed(json_renamed(json_of_quoted(stock->definitions), "R", name), "S", helper);
    JSON_EACH (definition, definitions) {
        json_t *body = json_copy(definition);
        json_array_remove(body, 0);
        json_array_remove(body, 0);
        struct scope scope = {.depth = 1};
        scope_add(&scope, "?x", DOMAIN_ENTITY);
        if (!(rule->given & 1) && maker_chance(maker, 25))
            maker_add_conditions(maker, &scope, body);
        define(maker, json_string_value(json_array_get(definition, 0)),
               json_incref(json_array_get(definition, 1)), body);
    }
    json_decref(definitions);
}

/* One of a few variables, which joins `scope`; or seldom a constant. */
static json_t *tangled_term(struct maker *maker, struct scope *scope)
{
    static const char *const names[] = {"?x", "?y", "?z", "?u"};
    const char *name = MAKER_PICK(maker, names);
    if (scope->count && maker_chance(maker, 8))
        return maker_constant(maker, DOMAIN_ENTITY);
    if (!scope_has(scope, name))
        scope_add(scope, name, DOMAIN_ENTITY);
    return json_string(name);
}

static void define_tangled_body(struct maker *maker, const struct callable *rule,
                                const struct callable pair[2], size_t calls)
{
    struct scope scope = {.depth = 1};
    json_t *body = json_array(), *arguments = json_array();
    for (size_t left = calls == 2 ? maker_below(maker, 2) : 1U + maker_chance(maker, 20); left;
         left--) {
        json_t *from = tangled_term(maker, &scope);
        const char *link = maker_chance(maker, 60) ? ":r/a" : ":r/b";
        json_push(body, json_pack("[oso]", from, link, tangled_term(maker, &scope)));
    }
    for (; calls; calls--) {
        const struct callable *callee = &pair[maker_chance(maker, 35)];
        json_t *call = json_pack("[s]", callee->name);
        for (size_t i = 0; i < callee->arity; i++)
            json_push(call, tangled_term(maker, &scope));
        json_push(body, call);
    }
    struct scope head = maker_some_of(maker, scope, rule->arity, rule->arity);
    for (size_t i = 0; i < rule->arity; i++)
        json_push(arguments, json_string(head.variables[i % head.count].name));
    if (maker_chance(maker, 20))
        maker_add_conditions(maker, &scope, body);
    define(maker, rule->name, arguments, body);
}

/* Two rules that call themselves and each other, with variables in any places. */
static void define_tangled_rule(struct maker *maker, struct callable *rule)
{
    rule->arity = 1 + maker_chance(maker, 75);
    struct callable pair[2] = {*rule, {.arity = 1 + maker_below(maker, 2)}};
    snprintf(pair[1].name, NAME_BYTES, "%.8s-twin", rule->name);
    define_tangled_body(maker, &pair[0], pair, 0);
    for (size_t i = 0; i < 2; i++)
        define_tangled_body(maker, &pair[i], pair, 1 + maker_chance(maker, 30));
    const struct callable *again = &pair[maker_below(maker, 2)];
    if (maker_chance(maker, 30))
        define_tangled_body(maker, again, pair, maker_below(maker, 3));
}

/* Its arguments are the two ends of its body. */
static void define_chain(struct maker *maker, struct callable *rule)
{
    rule->arity = 2;
    json_push(maker->rules,
              json_pack("{ssso}", "name", rule->name, "body",
                        json_of_quoted("[['?u', ':r/a', '?z'], ['?z', ':r/b', '?w']]")));
}

const struct callable *maker_rule(struct maker *maker)
{
    if (maker->callable_count && maker_chance(maker, 50))
        return &maker->callables[maker_below(maker, maker->callable_count)];
    if (maker->rules_begun == RULES_MAX)
        return NULL;
    struct callable rule = {.domains = {DOMAIN_ENTITY, DOMAIN_ENTITY}};
    snprintf(rule.name, sizeof rule.name, "rule%u", (unsigned)maker->rules_begun++);
    if (maker_tries(maker, FORM_RARE_RULES, 50))
        define_stock_rule(maker, &rule);
    else if (maker_tries(maker, FORM_RARE_RULES, 60))
        define_tangled_rule(maker, &rule);
    else if (maker_tries(maker, FORM_RARE_RULES, 5))
        define_chain(maker, &rule);
    else if (maker_chance(maker, 35))
        define_plain_rule(maker, &rule);
    else
        define_recursive_rule(maker, &rule);
    maker->callables[maker->callable_count] = rule;
    return &maker->callables[maker->callable_count++];
}
