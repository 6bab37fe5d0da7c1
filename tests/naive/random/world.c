#include "tests/naive/random/world.h"

#include "base/value/json.h"
#define X10 "xxxxxxxxxx"
#define X100 X10 X10 X10 X10 X10 X10 X10 X10 X10 X10
#define LONG X100 X100 X100 X100 X100 X100 /* Longer than an LMDB key. */

enum { DENSE_ATTRIBUTES = 3, MORE_ENTITIES = 6 }; /* The dense attributes come first. */

static const struct {
    const char *name;
    enum domain domain;
} attributes[] = {
    {":r/a", DOMAIN_ENTITY},      {":r/b", DOMAIN_ENTITY},  {":v/small", DOMAIN_SMALL},
    {":v/number", DOMAIN_NUMBER}, {":v/text", DOMAIN_TEXT}, {":v/mixed", DOMAIN_MIXED},
};

/* Thrice as many digits are more than an index keeps in order. */
#define ZEROS "00000000000000000000000000000000000000000000000000000000000000000000000000000000"

/* A world keeps from `least` to `most` of each list. */
static const struct {
    const char *json;
    size_t least;
    size_t most;
} candidates[DOMAIN_COUNT] = {
    [DOMAIN_ENTITY] = {"[\"e\", \"e0\", \"e1\", \"e2\", \"e3\", \"e4\", \"e\\u0000\", \"not\","
                       " \"" LONG "1\", \"" LONG "2\"]",
                       4, 7},
    [DOMAIN_SMALL] = {"[0, 1, 2, 3]", 4, 4},
    [DOMAIN_NUMBER] = {"[0, -0.0, 1, 1.0, -3, 0.1, 0.2, -2.5, 1e16, 1e308, -1e308, 5e-324,"
                       " 9007199254740993, 9007199254740992.0, 9223372036854775807,"
                       " -9223372036854775808, 9223372036854775808.0, 0.3, 19.99,"
                       " 0.10000000000000001, 0.099999999999999999999, -2.50000000000000000001,"
                       " 9007199254740992.5, 9007199254740993.25, 9223372036854775807.5,"
                       " -123456789012345678901234567890, 1e-400, -1e400, 1e6000,"
                       " 0.1" ZEROS ZEROS ZEROS "1, 0.1" ZEROS ZEROS ZEROS "2]",
                       5, 12},
    [DOMAIN_TEXT] = {"[\"\", \"a\", \"A\", \"ab\", \"a%\", \"a\\u0000b\", \"a\\u0001\", \"É\","
                     " \"é\", \"ß\", \"SS\", \"\\uff61\", \"😀\", \"?x\", \"_\", \"" LONG "\","
                     " \"" LONG "1\", \"" LONG "2\", \"" LONG "3\"]",
                     4, 9},
    [DOMAIN_MIXED] = {"[true, false, 0, 1, 2.5, \"1\", \"true\", \"e0\", \"e1\", \"e2\", \":r/a\","
                      " \":v/small\"]",
                      5, 9},
    [DOMAIN_ATTRIBUTE] = {"[]", 0, 0},
    [DOMAIN_PATTERN] = {"[\"%\", \"a%\", \"%1\", \"_\", \"e_\", \"%_%_\", \"é\", \"ss\","
                        " \"a\\\\%\", \"\\\\_\", \"a_b\", \"x%2\", \"" LONG "%\"]",
                        8, 8},
    [DOMAIN_INSTANT] = {"[]", 0, 0},
};

void world_open(struct world *world, uint64_t seed)
{
    *world = (struct world){.random.seed = seed};
    world->is_dense = random_chance(&world->random, 50);
    for (enum form form = 0; form < FORM_CLOCK; form++)
        world->forms |= (unsigned)random_chance(&world->random, 50) << form;
    for (enum domain domain = 0; domain < DOMAIN_COUNT; domain++) {
        struct error unused;
        json_t *values = json_parse(slice_of_text(candidates[domain].json), ERROR_USAGE, &unused);
        size_t spread = candidates[domain].most - candidates[domain].least;
        size_t count = candidates[domain].least + random_below(&world->random, spread + 1);
        while (json_array_size(values) > count)
            json_array_remove(values, random_below(&world->random, json_array_size(values)));
        world->values[domain] = values;
    }
    if (world->is_dense && random_chance(&world->random, 30)) /* For longer paths. */
        for (int i = 0; i < MORE_ENTITIES; i++)
            json_array_append_new(world->values[DOMAIN_ENTITY], json_sprintf("n%d", i));
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        json_array_append_new(world->values[DOMAIN_ATTRIBUTE], json_string(attributes[i].name));
}

void world_close(struct world *world)
{
    for (enum domain domain = 0; domain < DOMAIN_COUNT; domain++)
        json_decref(world->values[domain]);
}

void world_add_instant(struct world *world, int64_t instant)
{
    json_array_append_new(world->values[DOMAIN_INSTANT], json_integer(instant));
}

void world_add_clock(struct world *world, int64_t start)
{
    world->forms |= 1U << FORM_CLOCK;
    world->clock_start = start;
}

json_t *world_value(struct world *world, enum domain domain)
{
    json_t *values = world->values[domain];
    return json_array_get(values, random_below(&world->random, json_array_size(values)));
}

json_t *world_attribute(struct world *world, enum domain *domain)
{
    bool is_usual = world->is_dense && random_chance(&world->random, 80);
    size_t index = random_below(&world->random, is_usual ? DENSE_ATTRIBUTES : COUNT_OF(attributes));
    *domain = attributes[index].domain;
    return json_array_get(world->values[DOMAIN_ATTRIBUTE], index);
}

static json_t *interval(struct world *world)
{
    json_int_t a = json_integer_value(world_value(world, DOMAIN_INSTANT));
    json_int_t b = json_integer_value(world_value(world, DOMAIN_INSTANT));
    size_t shape = random_below(&world->random, 20);
    if (shape < 10)
        return json_object();
    if (shape < 11)
        return json_pack("{ss}", a < b ? "validFrom" : "validTo", "now");
    if (shape < 15 || a == b)
        return json_pack("{sI}", shape % 2 ? "validFrom" : "validTo", a);
    return json_pack("{sIsI}", "validFrom", a < b ? a : b, "validTo", a < b ? b : a);
}

static json_t *record(struct world *world)
{
    json_t *fields = json_object();
    do {
        enum domain domain;
        const char *name = json_string_value(world_attribute(world, &domain));
        json_t *values = json_array();
        while (random_chance(&world->random, 60))
            json_array_append(values, world_value(world, domain));
        json_object_set_new(fields, name, values);
        if (random_chance(&world->random, 50))
            json_object_set(fields, name,
                            json_array_size(values) ? world_value(world, domain) : json_null());
    } while (random_chance(&world->random, 40));
    return fields;
}

static json_t *op_about(struct world *world, json_t *entity)
{
    enum domain domain;
    json_t *attribute = world_attribute(world, &domain);
    json_t *value = world_value(world, domain);
    size_t share = random_below(&world->random, 100);
    /* A refusal has no time, so no one could tell whether an `expect` met an expiry. */
    if (share < 2 && !world_has_time(world))
        return json_pack("[sOOO]", "expect", entity, attribute, share ? value : json_null());
    json_t *op = share < 40   ? json_pack("[sOOO]", "assert", entity, attribute, value)
                 : share < 65 ? json_pack("[sOOO]", "set", entity, attribute, value)
                 : share < 77 ? json_pack("[sOo]", "put", entity, record(world))
                 : share < 91 ? json_pack("[sOOO]", "retract", entity, attribute, value)
                 : share < 98 ? json_pack("[sOO]", "retract", entity, attribute)
                              : json_pack("[sO]", "retract", entity);
    if (world_has_time(world) && random_chance(&world->random, 95))
        json_array_append_new(op, interval(world));
    return op;
}

json_t *world_ops(struct world *world)
{
    static const size_t sizes[] = {1, 1, 1, 1, 2, 2, 3, 5, 12};
    json_t *ops = json_array();
    json_t *entity = NULL;
    for (size_t left = RANDOM_PICK(&world->random, sizes); left; left--) {
        if (!entity || random_chance(&world->random, 60))
            entity = world_value(world, DOMAIN_ENTITY);
        json_array_append_new(ops, op_about(world, entity));
    }
    return ops;
}
