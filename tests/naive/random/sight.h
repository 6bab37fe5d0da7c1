/* What policies and guards mean, in the manner of naive.h, and random ones. Arguments are borrowed,
 * and the caller owns each result. */
#pragma once

#include "tests/naive/random/world.h"

struct viewer {
    json_t *claims;
    bool sees_sensitive;
};

/* The entries that exist for a viewer at time `now`. */
json_t *naive_sight(const json_t *facts, const json_t *policies, struct viewer viewer, int64_t now);

/* Whether the guard `allow` has a solution. The request has the guard's query under "query". */
bool naive_allows(const json_t *facts, const json_t *allow, const json_t *request,
                  struct viewer viewer, int64_t now);

json_t *naive_guard_attributes(const json_t *allow, const json_t *request); /* As in naive.h. */

enum reach {
    REACH_FREE,
    REACH_UNDER_POLICY,
    REACH_FORBIDDEN, /* It names a sensitive attribute. */
};
enum reach naive_reach(const json_t *request, const json_t *policies, struct viewer viewer);

json_t *world_policy(struct world *world);
json_t *world_guard(struct world *world, const json_t *request);
json_t *world_claims(struct world *world); /* All that those two may read. */
