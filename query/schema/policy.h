/* Stored policies: {"attributes", "where", "rules"} or {"attributes", "sensitive": true}. */
#pragma once

#include "base/value/json.h"
#include "query/ir/query.h"

/* Checks all but its clauses. Fails with ERROR_QUERY_INVALID. */
int policy_check_shape(json_t *policy, struct error *error);

/* Whether an encoded attribute is among its attributes, where a final * stands for any rest. */
bool policy_covers(const json_t *policy, struct slice attribute);
bool policy_covers_text(const json_t *policy, struct slice name);
bool policy_covers_any(const json_t *policy, const struct read_set *reads);

/* Replaces its `where` by one that never holds. No stored policy is like that. */
void policy_hide_all(json_t *policy);
bool policy_hides_all(const json_t *policy);

/* How many of an attribute's facts an array of policies may show. `name` is text. */
enum sight { SIGHT_ALL, SIGHT_SOME, SIGHT_NONE };
enum sight policies_sight(const json_t *policies, struct slice name, bool sees_sensitive);

/* Appends the `like` pattern that matches the same as one of its attributes. */
void policy_put_pattern(struct buffer *out, const json_t *attribute);
