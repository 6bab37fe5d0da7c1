/* Stored policies: {"attributes", "where", "rules"} or {"attributes", "sensitive": true}. */
#pragma once

#include "base/json.h"

/* Checks all but its clauses. Fails with ERROR_QUERY_INVALID. */
int policy_check_shape(json_t *policy, struct error *error);

/* Whether an encoded attribute is among its attributes, where a final * stands for any rest. */
bool policy_covers(const json_t *policy, struct slice attribute);

/* Appends the `like` pattern that matches the same as one of its attributes. */
void policy_put_pattern(struct buffer *out, const json_t *attribute);
