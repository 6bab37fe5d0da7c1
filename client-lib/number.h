/* Long numbers (base/value/value.h) as a freshet_value.
 *
 * Such a value is a FRESHET_REAL with the nearest double, as programs that know nothing of digits
 * expect. Its `text` and `size` borrow the exact number: the text that freshet_decimal() was given,
 * or the encoded value in a row. Any thread. */
#pragma once

#include "base/error.h"
#include "base/value/value.h"
#include "client-lib/freshet.h"

/* `digits` is decimal text, or an encoded long number. */
freshet_value number_with_digits(double nearest, struct slice digits);

/* Appends the value of a FRESHET_REAL. Fails with ERROR_COMMIT_INVALID or ERROR_TOO_LARGE. */
int number_put_real(struct buffer *out, const freshet_value *value, struct error *error);
