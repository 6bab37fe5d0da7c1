/* Around random clauses: columns, aggregates, order, windows, bindings and options. */
#include "tests/naive/random/clauses.h"

enum { SIBLINGS_MAX = 6, COLUMNS_MAX = 3 };

/* From `least` to `most` of the variables in `scope`, as far as it has so many. */
static struct scope some_of(struct maker *maker, struct scope scope, size_t least, size_t most)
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

static json_t *names_of(struct scope scope)
{
    json_t *names = json_array();
    for (size_t i = 0; i < scope.count; i++)
        json_array_append_new(names, json_string(scope.variables[i].name));
    return names;
}

static void set_number(json_t *object, const char *key, size_t number)
{
    json_object_set_new(object, key, json_integer((json_int_t)number));
}

/* Returns the query's columns. */
static struct scope add_aggregates(struct maker *maker, const struct scope *scope, json_t *query)
{
    static const char *const ops[] = {"count", "sum", "sum", "avg", "min", "max"};
    struct scope columns = some_of(maker, *scope, 0, 2);
    json_t *aggregates = json_array();
    for (size_t left = 1 + maker_below(maker, 3); left; left--) {
        const char *op = RANDOM_PICK(&maker->world->random, ops);
        const struct variable *source = maker_pick(maker, scope);
        bool adds = strcmp(op, "sum") == 0 || strcmp(op, "avg") == 0;
        for (int tries = 3; adds && tries && source->domain == DOMAIN_ENTITY; tries--)
            source = maker_pick(maker, scope);
        const char *target =
            maker_declare(maker, &columns, *op == 'm' ? source->domain : DOMAIN_SMALL);
        columns.variables[columns.count - 1].may_be_null = true;
        json_t *how = json_pack("[sss]", op, source->name, target);
        if (maker_chance(maker, 30))
            json_array_append_new(how,
                                  json_pack("{so}", "per", names_of(some_of(maker, *scope, 1, 2))));
        json_array_append_new(aggregates, how);
    }
    json_object_set_new(query, "aggregate", aggregates);
    if (maker_chance(maker, 30))
        json_object_set_new(query, "having",
                            json_pack("[o]", maker_predicate(maker, &columns, true)));
    return some_of(maker, columns, columns.count, columns.count);
}

/* For a query or a window. */
static void add_order_and_cut(struct maker *maker, const struct scope *columns, json_t *object)
{
    static const char *const directions[] = {NULL, "asc", "desc", "desc"};
    struct scope keys = some_of(maker, *columns, 0, 2);
    json_t *order = json_array();
    for (size_t i = 0; i < keys.count; i++)
        json_array_append_new(order,
                              json_pack("{ssss*}", "variable", keys.variables[i].name, "direction",
                                        RANDOM_PICK(&maker->world->random, directions)));
    json_object_set_new(object, "orderBy", order);
    if (!keys.count)
        json_object_del(object, "orderBy");
    if (maker_chance(maker, 80))
        set_number(object, "limit", 1 + maker_below(maker, 4));
    if (maker_chance(maker, 30))
        set_number(object, "offset", maker_below(maker, 3));
}

static json_t *window_on(struct maker *maker, const struct scope *columns)
{
    json_t *window = json_object();
    add_order_and_cut(maker, columns, window);
    if (maker_chance(maker, 50))
        json_object_set_new(window, "includeCount", json_true());
    json_t *filters = json_array();
    while (maker_chance(maker, 35)) {
        json_t *predicate = maker_predicate(maker, columns, false);
        json_array_append_new(filters, json_pack("{sOsOsO*}", "op", json_array_get(predicate, 0),
                                                 "column", json_array_get(predicate, 1), "value",
                                                 json_array_get(predicate, 2)));
        json_decref(predicate);
    }
    json_object_set_new(window, "filters", filters);
    return window;
}

static json_t *request_for(struct maker *maker, json_t *query, json_t *window)
{
    json_t *request = json_pack("{sOsO*}", "query", query, "window", window);
    json_t *bindings = json_object();
    for (size_t i = 0; i < maker->parameter_count; i++) {
        struct parameter parameter = maker->parameters[i];
        /* Now and then the wrong kind of value, which must match nothing. */
        bool is_stray = parameter.domain != DOMAIN_ATTRIBUTE && maker_chance(maker, 4);
        enum domain domain = is_stray ? DOMAIN_MIXED : parameter.domain;
        json_object_set_new(bindings, (char[]){'p', (char)('0' + i), 0},
                            parameter.is_list ? maker_list(maker, domain)
                                              : json_incref(world_value(maker->world, domain)));
    }
    json_object_set_new(request, "bindings", bindings);
    return request;
}

json_t *world_requests(struct world *world)
{
    struct maker maker = {.world = world, .rules = json_array()};
    struct scope scope = {0};
    json_t *query = json_pack("{so}", "where", maker_where(&maker, &scope));
    struct scope columns = maker_chance(&maker, 28) ? add_aggregates(&maker, &scope, query)
                                                    : some_of(&maker, scope, 1, COLUMNS_MAX);
    json_object_set_new(query, "find", names_of(columns));
    if (maker_chance(&maker, 28))
        add_order_and_cut(&maker, &columns, query);
    json_t *window = maker_chance(&maker, 25) ? window_on(&maker, &columns) : NULL;
    bool all_time = world_has_time(world) && maker_chance(&maker, 15);
    if (all_time)
        json_object_set_new(query, "validTime", json_string("all"));
    if (json_array_size(maker.rules))
        json_object_set(query, "rules", maker.rules);
    if (maker.parameter_count)
        json_object_set_new(query, "in", json_array());
    for (size_t i = 0; i < maker.parameter_count; i++)
        json_array_append_new(json_object_get(query, "in"), json_sprintf("?p%zu", i));
    if (window && maker_chance(&maker, 60)) {
        json_object_set_new(window, "inner", query);
        query = window;
        window = NULL;
    }

    json_t *requests = json_array();
    for (size_t left = 1 + maker_below(&maker, maker.parameter_count ? SIBLINGS_MAX : 2); left;
         left--) {
        json_t *request = request_for(&maker, query, maker_chance(&maker, 75) ? window : NULL);
        if (world_has_time(world) && !all_time && maker_chance(&maker, 15))
            json_object_set_new(
                request, "validTime",
                json_pack("{sssO}", "mode", "fixed", "at", world_value(world, DOMAIN_INSTANT)));
        json_array_append_new(requests, request);
    }
    json_decref(maker.rules);
    json_decref(query);
    json_decref(window);
    return requests;
}
