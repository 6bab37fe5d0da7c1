/* Seeded commits and valid requests over a world so small that everything collides. What these
 * functions return is the caller's. */
#pragma once

#include <jansson.h>

#include "tests/support/random.h"

/* The kinds of value. */
enum domain {
    DOMAIN_ENTITY,
    DOMAIN_SMALL,  /* 0 to 3: many ties. */
    DOMAIN_NUMBER, /* The edges of integers and doubles. */
    DOMAIN_TEXT,
    DOMAIN_MIXED,
    DOMAIN_ATTRIBUTE,
    DOMAIN_PATTERN, /* For `like`. */
    DOMAIN_INSTANT, /* Empty in a world without valid time. */
    DOMAIN_COUNT
};

/* Parts of the language. A world has only some, so that no one part hides the others. */
enum form {
    FORM_SUBQUERIES,
    FORM_NESTS, /* With keys and constant columns. */
    FORM_HIDDEN_ORDER,
    FORM_ANYWHERE,   /* `optional` and `bind` at any level, and `in` that binds. */
    FORM_RARE_RULES, /* Any recursion, and arguments that the caller binds. */
    FORM_FUNCTIONS,  /* With `test`, `search` and the rarer aggregates. */
    FORM_CLOCK,
};

struct world {
    struct random random;
    json_t *values[DOMAIN_COUNT];
    bool is_dense;  /* Most facts and patterns are links or small numbers. */
    unsigned forms; /* A bit for each. */
    int64_t clock_start;
};

/* The seed also decides how many values of each kind there are, and which forms. */
void world_open(struct world *world, uint64_t seed);
void world_close(struct world *world);

/* Gives the world valid time: intervals then start and end at the instants added here. */
void world_add_instant(struct world *world, int64_t instant);

/* Lets queries read the clock. Their results change in the first few seconds after `start`. */
void world_add_clock(struct world *world, int64_t start);

/* A commit's ops. They are valid, but may be a commit.conflict. */
json_t *world_ops(struct world *world);

/* An array of requests for one query, with other bindings and windows. They are valid both as
 * one-shots and as watches. */
json_t *world_requests(struct world *world);

/* ---- For the makers of ops and requests. These results are borrowed. */

json_t *world_value(struct world *world, enum domain domain);

/* Any attribute, and the kind of its values. */
json_t *world_attribute(struct world *world, enum domain *domain);

static inline bool world_has_time(const struct world *world)
{
    return json_array_size(world->values[DOMAIN_INSTANT]) > 0;
}

static inline bool world_has(const struct world *world, enum form form)
{
    return world->forms >> form & 1;
}
