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

struct world {
    struct random random;
    json_t *values[DOMAIN_COUNT];
};

/* The seed also decides how many values of each kind there are. */
void world_open(struct world *world, uint64_t seed);
void world_close(struct world *world);

/* Gives the world valid time: intervals then start and end at the instants added here. */
void world_add_instant(struct world *world, int64_t instant);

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
