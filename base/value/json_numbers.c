#include "base/value/json_numbers.h"

#include <float.h>
#include <math.h>

#include "base/value/decimal.h"

static const char opening[] = "{\"" JSON_DECIMAL_KEY "\":\"";
static const char closing[] = "\"}";

static size_t skip_digits(struct slice text, size_t at)
{
    while (at < text.size && text.data[at] >= '0' && text.data[at] <= '9')
        at++;
    return at;
}

static bool has_at(struct slice text, size_t at, uint8_t one, uint8_t other)
{
    return at < text.size && (text.data[at] == one || text.data[at] == other);
}

size_t json_number_size(struct slice text)
{
    size_t start = has_at(text, 0, '-', '-');
    size_t end = has_at(text, start, '0', '0') ? start + 1 : skip_digits(text, start);
    if (end == start)
        return 0;
    if (has_at(text, end, '.', '.') && skip_digits(text, end + 1) > end + 1)
        end = skip_digits(text, end + 1);
    size_t exponent = end + 1 + has_at(text, end + 1, '+', '-');
    if (has_at(text, end, 'e', 'E') && skip_digits(text, exponent) > exponent)
        end = skip_digits(text, exponent);
    return end;
}

static bool has(struct slice number, char byte)
{
    return memchr(number.data, byte, number.size);
}

static bool is_written_as_integer(struct slice number)
{
    return skip_digits(number, number.data[0] == '-') == number.size;
}

/* Most numbers are plainly too short to lose a digit. */
static bool is_short(struct slice number)
{
    return is_written_as_integer(number)
               ? number.size <= 18
               : number.size <= DBL_DIG && !has(number, 'e') && !has(number, 'E');
}

/* True if this is how jansson writes the double `nearest`: 17 digits, and no capital E. */
static bool is_janssons_double(struct slice number, const struct decimal *decimal, double nearest)
{
    if (decimal->count > DBL_DECIMAL_DIG || !isfinite(nearest) || has(number, 'E') ||
        is_written_as_integer(number))
        return false;
    struct decimal rounded;
    decimal_of_rounded_double(nearest, DBL_DECIMAL_DIG, &rounded);
    return decimal_compare(decimal, &rounded) == 0;
}

static bool survives_jansson(struct slice number, bool is_stored)
{
    struct decimal decimal, meant;
    int64_t integer;
    if (decimal_parse(number, &decimal) != DECIMAL_OK)
        return false;
    if (is_written_as_integer(number))
        return decimal_floor(&decimal, &integer);
    double nearest = decimal_to_double(&decimal);
    if (!isfinite(nearest))
        return false;
    decimal_of_double(nearest, &meant);
    return decimal_compare(&decimal, &meant) == 0 ||
           (is_stored && is_janssons_double(number, &decimal, nearest));
}

struct rewriting {
    struct slice text;
    size_t copied; /* So much of the text is in the copy, or has been replaced there. */
    struct buffer *copy;
};

/* Leaves `part` of the text out of the copy, for the caller to append what takes its place. */
static struct buffer *replace(struct rewriting *rewriting, struct slice part)
{
    const uint8_t *from = rewriting->text.data + rewriting->copied;
    buffer_put(rewriting->copy, slice_of(from, (size_t)(part.data - from)));
    rewriting->copied = (size_t)(part.data + part.size - rewriting->text.data);
    return rewriting->copy;
}

static void put_for_users(struct buffer *out, struct slice number, bool is_exact)
{
    struct decimal decimal;
    char text[DECIMAL_TEXT_BYTES];
    if (decimal_parse(number, &decimal) == DECIMAL_OK) {
        double nearest = decimal_to_double(&decimal);
        if (!is_exact && is_janssons_double(number, &decimal, nearest))
            decimal_of_double(nearest, &decimal);
        number = decimal_format(&decimal, text);
    }
    buffer_put(out, number);
}

/* A capital E tells it from a double. */
static void put_for_storing(struct buffer *out, struct slice number)
{
    for (size_t i = 0; i < number.size; i++)
        buffer_put_byte(out, number.data[i] == 'e' ? 'E' : number.data[i]);
    if (!has(number, 'e') && !has(number, 'E') && has(number, '.'))
        buffer_put_text(out, "E0");
}

static void respell_number(struct rewriting *rewriting, struct slice number, enum respelling how)
{
    if (how == RESPELL_FOR_STORING || is_short(number))
        return;
    if (how == RESPELL_FOR_USERS) {
        if (!is_written_as_integer(number))
            put_for_users(replace(rewriting, number), number, false);
        return;
    }
    if (survives_jansson(number, how == RESPELL_STORED_FOR_JANSSON))
        return;
    struct buffer *out = replace(rewriting, number);
    if (how == RESPELL_AS_ZEROS) {
        buffer_printf(out, "%*s", (int)number.size, " 0");
        return;
    }
    buffer_put_text(out, opening);
    buffer_put(out, number);
    buffer_put_text(out, closing);
}

static bool take_text(struct slice *rest, const char *text)
{
    size_t size = strlen(text);
    return rest->size >= size && slice_equal(slice_take(rest, size), slice_of(text, size));
}

/* Returns how much of `rest`, which starts with a brace, has been dealt with. */
static size_t respell_object(struct rewriting *rewriting, struct slice rest, enum respelling how)
{
    const uint8_t *start = rest.data;
    if (!take_text(&rest, opening))
        return 1;
    struct slice number = slice_take(&rest, json_number_size(rest));
    if (!number.size || !take_text(&rest, closing))
        return 1;
    struct slice object = slice_of(start, (size_t)(rest.data - start));
    if (how == RESPELL_FOR_STORING)
        put_for_storing(replace(rewriting, object), number);
    else
        put_for_users(replace(rewriting, object), number, true);
    return object.size;
}

/* Of the string that the text starts with. */
static size_t string_size(struct slice text)
{
    size_t at = 1;
    while (at < text.size && text.data[at] != '"')
        at += text.data[at] == '\\' ? 2 : 1;
    return at < text.size ? at + 1 : text.size;
}

struct slice json_respell(struct slice text, enum respelling how, struct buffer *copy)
{
    struct rewriting rewriting = {text, 0, copy};
    for (struct slice rest = text; rest.size;) {
        uint8_t byte = rest.data[0];
        size_t size = 1;
        if (byte == '"') {
            size = string_size(rest);
        } else if (byte == '{' && (how == RESPELL_FOR_USERS || how == RESPELL_FOR_STORING)) {
            size = respell_object(&rewriting, rest, how);
        } else if (byte == '-' || (byte >= '0' && byte <= '9')) {
            size = json_number_size(rest);
            if (size)
                respell_number(&rewriting, slice_of(rest.data, size), how);
        }
        slice_take(&rest, size ? size : 1);
    }
    if (!rewriting.copied)
        return text;
    return buffer_slice(replace(&rewriting, slice_of(text.data + text.size, 0)));
}
