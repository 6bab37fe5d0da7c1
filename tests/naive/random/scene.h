/* Choosing requests, policies and guards that have something to say about sample facts, and what
 * they then mean over a history. Results are scratch (tests/support/scratch.h).
 *
 * A request here has its "query" and "allow", and goes by "name" to the server if it has one. */
#pragma once

#include "tests/naive/random/history.h"
#include "tests/naive/random/sight.h"

/* Sibling requests, most often of a query that finds something. */
json_t *scene_requests(struct world *world, const struct moment *sample);

/* Most often one that hides a little, where most random ones hide everything or nothing. */
json_t *scene_policy(struct world *world, const struct moment *sample, json_t *claims);

/* Most often one that holds in at least half of the samples, but not in all. */
json_t *scene_guard(struct world *world, const struct moment *samples, size_t count,
                    const json_t *request, struct viewer viewer);

/* Makes siblings the requests of a named query, and returns its definition. `allow` may be NULL. */
json_t *scene_name(json_t *siblings, const char *name, json_t *allow);

const char *scene_as_sent(json_t *request);

/* Opens a history with just the facts of `all` that the viewer may see. */
void scene_open_sight(struct history *seen, const struct history *all, json_t *policies,
                      struct viewer viewer);

/* The first position from `from` to `to` at which the request's guard fails; else `to` + 1. */
uint64_t scene_guard_fails(const struct history *all, const json_t *request, struct viewer viewer,
                           uint64_t from, uint64_t to);
