/* What commits and queries mean, as slow and obvious code on JSON values. It shares no logic with
 * the product, which is its whole use: do not make it clever, and do not let it call the product.
 *
 * Input must be valid, with instants as numbers. Arguments are borrowed and never changed; the
 * caller owns each result. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* A database is an array of [entity, attribute, value, from, to]: one entry for each interval of
 * each fact, with null for an open end. It starts as json_array(). */

/* The database after a commit's `ops` at time `now`; NULL for a commit.conflict. */
json_t *naive_commit(const json_t *facts, const json_t *ops, int64_t now);

/* {"rows": […]} in order, and for a window also "more" and perhaps "totalCount". The request has
 * its query or window under "query". */
json_t *naive_evaluate(const json_t *facts, const json_t *request, int64_t now);

/* The rows after a delta that has `places`; NULL if it does not fit them, or patches a cell that
 * stays the same. */
json_t *naive_apply_edit(const json_t *rows, const json_t *edit);

/* Rises with the work that evaluations do, and is the same on any machine. */
extern uint64_t naive_effort;

/* The attribute of each of a request's patterns: null for a variable, even an `in` one. */
json_t *naive_attributes(const json_t *request);

/* Those of rules that nothing calls too, since a policy looks at what a query names. */
json_t *naive_named_attributes(const json_t *request);

/* The finest unit in which a request reads the clock, in milliseconds; 0 if it does not. */
int64_t naive_clock_unit(const json_t *request);

json_t *naive_entries_of(const json_t *facts, const json_t *attributes); /* Null stands for all. */

/* The first instant after `now` at which a fact starts or ends; INT64_MAX if there is none. */
int64_t naive_next_boundary(const json_t *facts, int64_t now);
