#include "client-lib/common/value.h"

#include <math.h>

#include "proto/limits.h"

_Static_assert((int)FRESHET_DIGITS_BYTES >= DECIMAL_TEXT_BYTES, "any number must fit");

/* A program may fill in a FRESHET_REAL by hand and leave anything in its other fields, so `text` is
 * read only if `integer` has this. */
static const int64_t HAS_DIGITS = INT64_C(0x4445434d4c4e4731);

freshet_value number_with_digits(double nearest, struct slice digits)
{
    return (freshet_value){.type = FRESHET_REAL,
                           .integer = HAS_DIGITS,
                           .real = nearest,
                           .text = (const char *)digits.data,
                           .size = digits.size};
}

freshet_value freshet_decimal(const char *text)
{
    if (!text)
        return freshet_null();
    struct decimal decimal;
    if (decimal_parse(slice_of_text(text), &decimal) != DECIMAL_OK)
        return number_with_digits(NAN, slice_of_text(text));
    uint8_t bytes[VALUE_LONG_NUMBER_BYTES_MAX];
    struct slice value = value_decimal(bytes, &decimal);
    struct number number = value_number(value);
    if (value_is_long_number(value))
        return number_with_digits(number.real, slice_of_text(text));
    return number.is_integer ? freshet_integer(number.integer) : freshet_real(number.real);
}

static enum decimal_status read_digits(struct slice digits, struct decimal *decimal)
{
    if (!digits.size || !value_is_long_number(digits) ||
        !value_take_checked(&(struct slice){digits.data, digits.size}, &digits))
        return decimal_parse(digits, decimal);
    value_to_decimal(digits, decimal);
    return DECIMAL_OK;
}

/* If the program has changed `real` since the value was made, that is what it means. */
static enum decimal_status read_real(const freshet_value *value, struct decimal *decimal)
{
    if (value->integer == HAS_DIGITS) {
        enum decimal_status status = read_digits(slice_of(value->text, value->size), decimal);
        if (status == DECIMAL_OK ? decimal_to_double(decimal) == value->real : isnan(value->real))
            return status;
    }
    if (!isfinite(value->real))
        return DECIMAL_MALFORMED;
    decimal_of_double(value->real, decimal);
    return DECIMAL_OK;
}

static int number_put_real(struct buffer *out, const freshet_value *value, struct error *error)
{
    if (value->integer != HAS_DIGITS && isfinite(value->real)) {
        value_put_real(out, value->real);
        return 0;
    }
    struct decimal decimal;
    enum decimal_status status = read_real(value, &decimal);
    if (status == DECIMAL_PAST_LIMIT)
        return FAIL(error, ERROR_TOO_LARGE, "a number is over the limit of " DECIMAL_LIMITS);
    if (status == DECIMAL_MALFORMED)
        return FAIL(error, ERROR_COMMIT_INVALID,
                    "a value must be text, a finite number or a boolean");
    value_put_decimal(out, &decimal);
    return 0;
}

const char *freshet_digits(freshet_value number, char digits[FRESHET_DIGITS_BYTES])
{
    struct decimal decimal;
    if (number.type == FRESHET_INTEGER)
        decimal_of_scaled(number.integer, 0, &decimal);
    else if (number.type != FRESHET_REAL || read_real(&number, &decimal) != DECIMAL_OK)
        return NULL;
    decimal_format(&decimal, digits);
    return digits;
}

int encode_text(struct buffer *out, const freshet_value *value, const char *role, size_t limit,
                struct error *error)
{
    if (value->type != FRESHET_TEXT)
        return FAIL(error, ERROR_COMMIT_INVALID, "%s must be text", role);
    if (value->size > limit)
        return FAIL(error, ERROR_TOO_LARGE, "%s of %zu bytes is over the limit of %zu", role,
                    value->size, limit);
    value_put_string(out, slice_of(value->text, value->size));
    return 0;
}

int encode_value(struct buffer *out, const freshet_value *value, struct error *error)
{
    if (value->type == FRESHET_TEXT)
        return encode_text(out, value, "a string", VALUE_TEXT_BYTES_MAX, error);
    if (value->type == FRESHET_REAL)
        return number_put_real(out, value, error);
    if (value->type == FRESHET_INTEGER)
        value_put_integer(out, value->integer);
    else if (value->type == FRESHET_BOOLEAN)
        buffer_put(out, value_boolean(value->boolean));
    else
        return FAIL(error, ERROR_COMMIT_INVALID,
                    "a value must be text, a finite number or a boolean");
    return 0;
}
