/* Random variables and constants. */
#include <stdio.h>

#include "base/invariant.h"
#include "tests/naive/random/maker.h"
#include "tests/naive/values.h"

json_t *maker_shuffle(struct maker *maker, json_t *list)
{
    for (size_t left = json_array_size(list); left; left--) {
        size_t index = maker_below(maker, left);
        json_array_append(list, json_array_get(list, index));
        json_array_remove(list, index);
    }
    return list;
}

json_t *json_of_quoted(const char *text)
{
    char *copy = strdup(text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    json_t *json = json_loads(copy, JSON_DECODE_ANY, NULL);
    INVARIANT(json);
    free(copy);
    return json;
}

json_t *json_renamed(json_t *tree, const char *from, const char *to)
{
    json_t *copy = naive_is(tree, from) ? json_string(to) : json_copy(tree);
    JSON_EACH (branch, tree)
        json_array_set_new(copy, branch_index, json_renamed(json_incref(branch), from, to));
    const char *key;
    json_t *member;
    json_object_foreach (tree, key, member)
        if (strcmp(key, "value") != 0)
            json_object_set_new(copy, key, json_renamed(json_incref(member), from, to));
    json_decref(tree);
    return copy;
}

/* ---- Variables */

size_t scope_index(const struct scope *scope, const char *name)
{
    size_t index = 0;
    while (index < scope->count && strcmp(scope->variables[index].name, name) != 0)
        index++;
    return index;
}

bool scope_has(const struct scope *scope, const char *name)
{
    return scope_index(scope, name) < scope->count;
}

struct variable *scope_add(struct scope *scope, const char *name, enum domain domain)
{
    INVARIANT(scope->count < VARIABLES_MAX);
    struct variable *variable = &scope->variables[scope->count++];
    *variable = (struct variable){.domain = domain, .may_be_null = domain == DOMAIN_INSTANT};
    snprintf(variable->name, NAME_BYTES, "%s", name);
    return variable;
}

struct variable *maker_declare(struct maker *maker, struct scope *scope, enum domain domain)
{
    char name[NAME_BYTES];
    if (scope->is_not)
        snprintf(name, sizeof name, "?n%u", scope->depth * VARIABLES_MAX + (unsigned)scope->count);
    else
        snprintf(name, sizeof name, "?v%u", ++maker->names);
    return scope_add(scope, name, domain);
}

struct scope maker_some_of(struct maker *maker, struct scope scope, size_t least, size_t most)
{
    struct scope chosen = {0};
    size_t wanted = least + maker_below(maker, most - least + 1);
    while (chosen.count < wanted && scope.count) {
        size_t index = maker_below(maker, scope.count);
        chosen.variables[chosen.count++] = scope.variables[index];
        scope.variables[index] = scope.variables[--scope.count];
    }
    return chosen;
}

static json_t *find_variable(struct maker *maker, const struct scope *scope, enum domain domain,
                             bool may_be_reserved)
{
    size_t start = scope->count ? maker_below(maker, scope->count) : 0;
    for (size_t i = 0; i < scope->count; i++) {
        const struct variable *variable = &scope->variables[(start + i) % scope->count];
        bool mixes = variable->domain == DOMAIN_MIXED || domain == DOMAIN_MIXED;
        if ((may_be_reserved || !variable->is_reserved) &&
            (variable->domain == domain || (mixes && maker_chance(maker, 25))))
            return json_string(variable->name);
    }
    return NULL;
}

json_t *maker_known(struct maker *maker, const struct scope *scope, enum domain domain)
{
    return find_variable(maker, scope, domain, false);
}

json_t *maker_operand(struct maker *maker, const struct scope *scope, enum domain domain)
{
    return find_variable(maker, scope, domain, true);
}

/* ---- Constants */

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

json_t *maker_constant(struct maker *maker, enum domain domain)
{
    json_t *term = maker_chance(maker, 55) ? parameter(maker, domain, false) : NULL;
    if (term)
        return term;
    json_t *value = world_value(maker->world, domain);
    return reads_as_more(value) || maker_chance(maker, 5) ? json_pack("{sO}", "value", value)
                                                          : json_incref(value);
}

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

json_t *maker_list_term(struct maker *maker, enum domain domain)
{
    json_t *list = maker_chance(maker, 65) ? parameter(maker, domain, true) : NULL;
    return list ? list : maker_list(maker, domain);
}

json_t *maker_term(struct maker *maker, struct scope *scope, enum domain domain,
                   unsigned join_percent)
{
    json_t *variable = maker_chance(maker, join_percent) ? maker_known(maker, scope, domain) : NULL;
    if (variable)
        return variable;
    if (maker_chance(maker, 20))
        return maker_constant(maker, domain);
    return json_string(maker_chance(maker, 10) ? "_" : maker_declare(maker, scope, domain)->name);
}
