#include "base/value/value.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <utf8proc.h>

/* The parts of a long number. For a negative one, the magnitude and the digits count down. */
enum { MAGNITUDE_AT = 12, DIGITS_AT = 14, MAGNITUDE_BIAS = 10000, MAGNITUDE_BASE = 200 };
enum { END_OF_NEGATIVE = 101 };

static const uint64_t SIGN_BIT = UINT64_C(1) << 63;

struct slice value_null(void)
{
    static const uint8_t null = VALUE_NULL;
    return slice_of(&null, 1);
}

struct slice value_boolean(bool truth)
{
    static const uint8_t booleans[] = {VALUE_FALSE, VALUE_TRUE};
    return slice_of(&booleans[truth], 1);
}

static struct slice encode_number(uint8_t *to, double floor_part, uint16_t rest)
{
    uint64_t bits;
    memcpy(&bits, &floor_part, sizeof bits);
    to[0] = VALUE_NUMBER;
    store_be64(to + VALUE_FLOOR_AT, bits & SIGN_BIT ? ~bits : bits | SIGN_BIT);
    store_be16(to + VALUE_REST_AT, rest);
    return slice_of(to, VALUE_NUMBER_BYTES);
}

struct slice value_integer(uint8_t to[VALUE_NUMBER_BYTES], int64_t integer)
{
    double floor_part = (double)integer;
    if (floor_part >= 0x1p63 || (int64_t)floor_part > integer)
        floor_part = nextafter(floor_part, -INFINITY);
    return encode_number(to, floor_part, (uint16_t)(integer - (int64_t)floor_part));
}

struct slice value_real(uint8_t to[VALUE_NUMBER_BYTES], double real)
{
    return encode_number(to, real == 0 ? 0 : real, 0); /* Minus zero is zero. */
}

/* Writes the greatest short number that is not above the decimal. True if the two are equal. */
static bool encode_short_floor(uint8_t *to, const struct decimal *decimal)
{
    int64_t integer;
    int magnitude = decimal_magnitude(decimal);
    /* From 2^52 up, every short number that fits in 64 bits is an integer. */
    if (decimal_floor(decimal, &integer) &&
        (decimal->exponent >= 0 || integer > 1LL << 52 || integer < -(1LL << 52))) {
        value_integer(to, integer);
        return decimal->exponent >= 0;
    }
    double real = fmax(-DBL_MAX, fmin(decimal_to_double(decimal), DBL_MAX));
    int order = 0;
    if (decimal->count > DBL_DIG || magnitude >= DBL_DIG || magnitude < DBL_MIN_10_EXP) {
        struct decimal nearest;
        decimal_of_double(real, &nearest);
        order = decimal_compare(decimal, &nearest);
    }
    if (order < 0 && real == 0x1p63)
        value_integer(to, INT64_MAX);
    else
        value_real(to, order < 0 ? nextafter(real, -INFINITY) : real);
    return order == 0;
}

struct slice value_decimal(uint8_t to[VALUE_LONG_NUMBER_BYTES_MAX], const struct decimal *decimal)
{
    if (encode_short_floor(to, decimal))
        return slice_of(to, VALUE_NUMBER_BYTES);
    int magnitude = MAGNITUDE_BIAS + (decimal->negative ? -1 : 1) * decimal_magnitude(decimal);
    to[VALUE_NUMBER_BYTES] = VALUE_NUMBER_GOES_ON;
    to[MAGNITUDE_AT] = (uint8_t)(1 + magnitude / MAGNITUDE_BASE);
    to[MAGNITUDE_AT + 1] = (uint8_t)(1 + magnitude % MAGNITUDE_BASE);
    size_t size = DIGITS_AT;
    for (int i = 0; i < decimal->count; i += 2) {
        int pair = 10 * (decimal->digits[i] - '0') +
                   (i + 1 < decimal->count ? decimal->digits[i + 1] - '0' : 0);
        to[size++] = (uint8_t)(decimal->negative ? 100 - pair : 1 + pair);
    }
    if (decimal->negative)
        to[size++] = END_OF_NEGATIVE;
    to[size++] = 0;
    return slice_of(to, size);
}

/* False if the bytes, which end at their only zero after the first 11, hold no decimal. */
static bool decode_long(struct slice value, struct decimal *decimal)
{
    bool negative = value_floor(value) < 0;
    if (value.size < DIGITS_AT + 1U + negative ||
        value.size - DIGITS_AT - 1 - negative > DECIMAL_DIGITS_MAX / 2)
        return false;
    int count = 0;
    for (size_t at = DIGITS_AT; at < value.size - 1 - negative; at++) {
        int pair = negative ? 100 - value.data[at] : value.data[at] - 1;
        if (pair < 0 || pair > 99)
            return false;
        decimal->digits[count++] = (char)('0' + pair / 10);
        decimal->digits[count++] = (char)('0' + pair % 10);
    }
    if (!count)
        return false;
    int magnitude = (value.data[MAGNITUDE_AT] - 1) * MAGNITUDE_BASE +
                    (value.data[MAGNITUDE_AT + 1] - 1) - MAGNITUDE_BIAS;
    decimal->negative = negative;
    decimal->count = count - (decimal->digits[count - 1] == '0');
    decimal->exponent = (negative ? -magnitude : magnitude) - decimal->count + 1;
    return abs(magnitude) <= DECIMAL_EXPONENT_MAX && decimal->digits[0] != '0' &&
           decimal->digits[decimal->count - 1] != '0';
}

void value_put_decimal(struct buffer *out, const struct decimal *decimal)
{
    uint8_t bytes[VALUE_LONG_NUMBER_BYTES_MAX];
    buffer_put(out, value_decimal(bytes, decimal));
}

enum decimal_status value_put_digits(struct buffer *out, struct slice text)
{
    struct decimal decimal;
    enum decimal_status status = decimal_parse(text, &decimal);
    if (status == DECIMAL_OK)
        value_put_decimal(out, &decimal);
    return status;
}

void value_put_integer(struct buffer *out, int64_t integer)
{
    uint8_t bytes[VALUE_NUMBER_BYTES];
    buffer_put(out, value_integer(bytes, integer));
}

void value_put_real(struct buffer *out, double real)
{
    uint8_t bytes[VALUE_NUMBER_BYTES];
    buffer_put(out, value_real(bytes, real));
}

/* Most text is ASCII with no escape, and that is passed over a word at a time. */
static inline size_t skip_plain_text(struct slice bytes)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    size_t at = 0;
    for (; bytes.size >= sizeof ones && at < bytes.size; at += sizeof ones) {
        if (at > bytes.size - sizeof ones) /* The last word overlaps the one before. */
            at = bytes.size - sizeof ones;
        uint64_t word = load_le64(bytes.data + at);
        uint64_t others = ((word - (VALUE_ESCAPE + 1) * ones) | word) & 0x80 * ones;
        if (others)
            return at + (size_t)__builtin_ctzll(others) / 8;
    }
    return at;
}

void value_put_string(struct buffer *out, struct slice text)
{
    size_t escapes = 0;
    for (size_t i = skip_plain_text(text); i < text.size; i++)
        escapes += text.data[i] <= VALUE_ESCAPE;
    uint8_t *to = buffer_extend(out, text.size + escapes + 2);
    if (!to)
        return;
    *to++ = VALUE_STRING;
    to[text.size + escapes] = 0;
    if (!escapes && text.size) {
        memcpy(to, text.data, text.size);
        return;
    }
    for (size_t i = 0; i < text.size; i++) {
        bool escaped = text.data[i] <= VALUE_ESCAPE;
        if (escaped)
            *to++ = VALUE_ESCAPE;
        *to++ = (uint8_t)(text.data[i] + escaped);
    }
}

size_t value_begin_nest(struct buffer *out)
{
    size_t start = out->size;
    buffer_put_byte(out, VALUE_NEST);
    return start;
}

bool value_end_nest(struct buffer *out, size_t start)
{
    buffer_put_byte(out, VALUE_NEST_END);
    return out->size - start <= NEST_BYTES_MAX;
}

__attribute__((noinline)) size_t nest_size(struct slice bytes)
{
    struct slice rest = bytes;
    slice_take(&rest, 1);
    while (rest.data[0] != VALUE_NEST_END)
        value_take(&rest);
    return bytes.size - rest.size + 1;
}

__attribute__((noinline)) static double nearest_double(struct slice value)
{
    struct decimal decimal;
    return decode_long(value, &decimal) ? decimal_to_double(&decimal) : NAN;
}

struct number value_number(struct slice value)
{
    int64_t integer;
    if (value_to_integer(value, &integer))
        return (struct number){true, integer, (double)integer};
    return (struct number){.real = value.size > VALUE_NUMBER_BYTES ? nearest_double(value)
                                                                   : value_floor(value)};
}

void value_to_decimal(struct slice value, struct decimal *decimal)
{
    if (value.size > VALUE_NUMBER_BYTES) {
        decode_long(value, decimal);
        return;
    }
    struct number number = value_number(value);
    if (number.is_integer)
        decimal_of_scaled(number.integer, 0, decimal);
    else
        decimal_of_double(number.real, decimal);
}

struct slice value_text(struct slice value, struct buffer *scratch)
{
    struct slice text = slice_of(value.data + 1, value.size - 2);
    if (!memchr(text.data, VALUE_ESCAPE, text.size))
        return text;
    buffer_clear(scratch);
    for (size_t i = 0; i < text.size; i++)
        buffer_put_byte(scratch, text.data[i] == VALUE_ESCAPE ? text.data[++i] - 1 : text.data[i]);
    const char *unescaped = buffer_text(scratch);
    return slice_of(unescaped, unescaped ? scratch->size : 0);
}

bool text_is_utf8(struct slice text)
{
    const uint64_t high_bits = UINT64_C(0x8080808080808080);
    for (size_t at = 0; at < text.size;) {
        if (text.size - at >= sizeof high_bits && !(load_le64(text.data + at) & high_bits)) {
            at += sizeof high_bits;
            continue;
        }
        utf8proc_int32_t character;
        utf8proc_ssize_t size =
            text.data[at] < 0x80
                ? 1
                : utf8proc_iterate(text.data + at, (utf8proc_ssize_t)(text.size - at), &character);
        if (size < 1)
            return false;
        at += (size_t)size;
    }
    return true;
}

__attribute__((noinline)) static size_t checked_long_number_size(struct slice bytes)
{
    const uint8_t *end = memchr(bytes.data + MAGNITUDE_AT, 0, bytes.size - MAGNITUDE_AT);
    struct slice value = slice_of(bytes.data, end ? (size_t)(end - bytes.data) + 1 : 0);
    struct decimal decimal;
    uint8_t canonical[VALUE_LONG_NUMBER_BYTES_MAX];
    return decode_long(value, &decimal) && slice_equal(value_decimal(canonical, &decimal), value)
               ? value.size
               : 0;
}

static size_t checked_number_size(struct slice bytes)
{
    if (value_is_long_number(bytes))
        return checked_long_number_size(bytes);
    if (bytes.size < VALUE_NUMBER_BYTES || !isfinite(value_floor(bytes)))
        return 0;
    if (!load_be16(bytes.data + VALUE_REST_AT)) /* Any double stands for itself, but minus zero. */
        return load_be64(bytes.data + VALUE_FLOOR_AT) == ~SIGN_BIT ? 0 : VALUE_NUMBER_BYTES;
    struct number number = value_number(slice_of(bytes.data, VALUE_NUMBER_BYTES));
    uint8_t canonical[VALUE_NUMBER_BYTES];
    if (number.is_integer)
        value_integer(canonical, number.integer);
    else
        value_real(canonical, number.real);
    return memcmp(canonical, bytes.data, sizeof canonical) == 0 ? sizeof canonical : 0;
}

static size_t checked_string_size(struct slice bytes)
{
    uint8_t seen = 0; /* The tag passes for plain text. */
    for (size_t at = skip_plain_text(bytes); at < bytes.size; at++) {
        uint8_t byte = bytes.data[at];
        if (byte == 0)
            return seen < 0x80 || text_is_utf8(slice_of(bytes.data, at)) ? at + 1 : 0;
        if (byte == VALUE_ESCAPE &&
            (++at == bytes.size || bytes.data[at] < 1 || bytes.data[at] > 2))
            return 0;
        seen |= byte;
    }
    return 0;
}

bool value_take_checked(struct slice *rest, struct slice *value)
{
    uint8_t tag = rest->size ? rest->data[0] : 0;
    size_t size = tag == VALUE_FALSE || tag == VALUE_TRUE || tag == VALUE_NULL;
    if (tag == VALUE_STRING)
        size = checked_string_size(*rest);
    else if (tag == VALUE_NUMBER)
        size = checked_number_size(*rest);
    *value = slice_take(rest, size);
    return size > 0;
}

/* With a zero after a number, none is a prefix of another, so inverting the bytes inverts the
 * order.
 */
void value_put_sort_key(struct buffer *out, struct slice value, bool descending)
{
    bool is_number = value_tag(value) == VALUE_NUMBER;
    uint8_t *to = buffer_extend(out, value.size + is_number);
    if (!to)
        return;
    uint8_t flip = descending ? UINT8_MAX : 0;
    for (size_t at = 0; at < value.size; at++)
        to[at] = value.data[at] ^ flip;
    if (is_number)
        to[value.size] = flip;
    if (value_tag(value) == VALUE_NULL)
        *to = UINT8_MAX;
}
