/* Keeps a change of schema from widening what a policy shows.
 *
 * Stored policies name attributes, and a migration can take a name away or give it to another
 * column. So the binder is not given them as they are stored, but as they are *in force* under one
 * version of the schema:
 *
 * - A policy whose `where` no longer fits the schema hides all that it covers.
 * - A policy that covers an attribute's former name, and not its present one, hides that attribute;
 *   a sensitive one stays sensitive.
 * - A policy that covers an array also covers the attribute that holds its literal.
 *
 * One thread, as the schema. */
#pragma once

#include "query/schema/schema.h"

/* Checks the clauses of a policy whose shape is sound. `schema` may be NULL. Fails as query_parse()
 * does, in words for an administrator. */
int policy_check_clauses(const json_t *policy, struct schema *schema, struct error *error);

/* The same, but it may read attributes that are undecided. */
int policy_check_replacement(const json_t *policy, struct schema *schema, struct error *error);

/* A new array of what the policy hides because it knows only a former name. */
json_t *policy_renamed_attributes(const json_t *policy, struct schema *schema);

/* Adds to the policy's attributes all others that it bears on. */
void policy_extend_cover(json_t *policy, struct schema *schema);

/* Appends the policies in force, from the text of a JSON array of stored ones. `for_the_past` also
 * hides the former names of what a policy covers, as older facts have those. */
void policies_put_in_force(struct buffer *out, struct slice stored, struct schema *schema,
                           bool for_the_past);
