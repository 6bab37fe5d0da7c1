/* Converts between a freshet_value and the encoding of base/value/value.h. No state; any thread.
 *
 * A long number is a FRESHET_REAL with the nearest double, as programs that know nothing of digits
 * expect. Its `text` and `size` borrow the exact number: the text that freshet_decimal() was given,
 * or the encoded value in a row. */
#pragma once

#include "base/error.h"
#include "base/value/value.h"
#include "client-lib/freshet.h"

/* `digits` is decimal text, or an encoded long number. */
freshet_value number_with_digits(double nearest, struct slice digits);

/* These append a value that a fact can have, or fail with ERROR_COMMIT_INVALID or ERROR_TOO_LARGE.
 * The second takes only text, which its errors call `role`. */
int encode_value(struct buffer *out, const freshet_value *value, struct error *error);
int encode_text(struct buffer *out, const freshet_value *value, const char *role, size_t limit,
                struct error *error);
