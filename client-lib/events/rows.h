/* Turns the checked rows of a record into freshet_values, and walks nests. No state; any thread.
 *
 * A FRESHET_NEST borrows its encoded bytes as `text` and `size`. Its `integer` is its level of the
 * shape, or 0 for a list. Its `real` is how far from those bytes their plain copy lies (see
 * `unescaped` in record.h), or 0 if there is none. */
#pragma once

#include "client-lib/events/event.h"

/* Cuts a row off `rest`, and fills `values` as freshet_rows_next() does. `level` may be NULL. The
 * values borrow from the row, and from its plain copy, which lies `to_plain` bytes further on. */
void row_read(struct slice *rest, size_t width, shape_level level, intptr_t to_plain,
              freshet_value *values, size_t capacity);

void nest_put_json(struct buffer *out, const freshet_value *nest);
