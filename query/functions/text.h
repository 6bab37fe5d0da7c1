/* Operations on strings in their encoded form (base/value/value.h), which spares them a copy. */
#pragma once

#include "base/buffer.h"
#include "query/functions/budget.h"

/* Appends it with its case folded. This also takes plain UTF-8. */
void text_put_folded(struct buffer *out, struct slice string);

/* Appends a folded string that still shows where each written character starts, so that `_` can
 * stand for one. It is no value, and serves only as the `string` below. */
void text_put_folded_for_like(struct buffer *out, struct slice string);

/* Also false if the budget runs out. */
bool text_is_like(struct slice string, struct slice pattern, struct budget *budget);

/* The leading bytes that every match of the pattern has, tag included. */
struct slice text_like_prefix(struct slice pattern);
