/* Around a random query: its window, bindings and options. */
#include "tests/naive/random/maker.h"

enum { SIBLINGS_MAX = 6 };

static json_t *window_on(struct maker *maker, const struct scope *columns)
{
    json_t *window = json_object();
    maker_add_order_and_cut(maker, columns, window);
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
    struct scope columns;
    json_t *query = maker_query(&maker, &columns);
    json_t *window = maker_chance(&maker, 25) ? window_on(&maker, &columns) : NULL;
    bool all_time = world_has_time(world) && maker_chance(&maker, 15);
    if (all_time)
        json_object_set_new(query, "validTime", json_string("all"));
    if (json_array_size(maker.rules))
        json_object_set(query, "rules", maker_shuffle(&maker, maker.rules));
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
