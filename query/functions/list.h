/* The right side of an `in` test: distinct values in order, so membership is a binary search.
 *
 *   +-----------+----------------------------+----------+
 *   | count u32 | where each value ends, u32 | values … |     Little-endian; ends count from the
 *   +-----------+----------------------------+----------+     first value.
 */
#pragma once

#include "base/bytes.h"
#include "base/value/json.h"

/* Appends the list of a JSON array of constants. */
int list_from_json(const json_t *array, struct buffer *out, struct error *error);

/* Appends the list of `count` values that are laid end to end. */
void list_put_sorted(struct buffer *out, struct slice encoded, size_t count);

static inline size_t list_count(struct slice list)
{
    return load_le32(list.data);
}

struct slice list_get(struct slice list, size_t index);
bool list_has(struct slice list, struct slice value);

/* For qsort() over an array of slices. */
int slice_order(const void *a, const void *b);
