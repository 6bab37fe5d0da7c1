/* Values, held everywhere in one encoding: in keys, envelopes, rows and on the wire.
 *
 * Equal values have equal bytes, and byte order is the total order. Values laid end to end (a key,
 * a row) also compare as bytes.
 *
 *   number  | 0x10 | floor, 8 B | rest, 2 B |  floor: the greatest double not above the number,
 *   false   | 0x20 |                           big-endian, sign bit flipped (every bit if
 *   true    | 0x21 |                           negative); rest: what an integer has beyond it
 *   string  | 0x30 | UTF-8 | 0x00 |            0x00 is written 01 01, and 0x01 is written 01 02
 *   nest    | 0x38 | values | 0x00 |           in results only
 *   null    | 0x40 |                           in results only
 *
 * Numbers are decimal. Those 11 bytes hold a *short* one: a 64-bit integer, or the shortest
 * spelling of a double. Any other is *long*. It starts as the greatest short number below it does
 * (as minus infinity would, if there is none), and then has all of its digits, in bytes that are
 * not zero:
 *
 *   | 11 B | 0xFF | magnitude, 2 B | two digits a byte | 0x65 if negative | 0x00 |
 *
 * So a short number is a prefix of the long ones just above it. That cannot be avoided, as there is
 * no room between the bytes of two neighbouring integers above 2^53. No other value is a prefix of
 * another. Hence one rule: **the byte after a value must never be 0xFF**. No value starts with it.
 *
 * A *nest* holds the cells of a nested result, row after row, or the items of a list. It has no
 * names and no count: the result's shape (proto/rows/shape.h) tells its columns. Nests compare
 * value by value, and the shorter comes first.
 *
 * Entities and attributes are string values. */
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"
#include "base/value/decimal.h"

enum value_tag {
    VALUE_NUMBER = 0x10,
    VALUE_FALSE = 0x20,
    VALUE_TRUE = 0x21,
    VALUE_STRING = 0x30,
    VALUE_NEST = 0x38,
    VALUE_NULL = 0x40,
};

enum {
    VALUE_FLOOR_AT = 1,
    VALUE_REST_AT = 9,
    VALUE_NUMBER_BYTES = 11, /* Of a short number. */
    VALUE_NUMBER_GOES_ON = 0xFF,
    VALUE_LONG_NUMBER_BYTES_MAX = VALUE_NUMBER_BYTES + 3 + DECIMAL_DIGITS_MAX / 2 + 2,
    VALUE_TEXT_BYTES_MAX = 16 << 20, /* Over: too_large. */
    VALUE_ESCAPE = 0x01,
    VALUE_NEST_END = 0x00,
    NEST_BYTES_MAX = 64 << 20, /* With the nests in it. Over: query.result_too_large. */
    NEST_DEPTH_MAX = 32,       /* More than a query can make. A peer's deeper nest is malformed. */
};

struct number {
    bool is_integer; /* Of 64 bits. */
    int64_t integer; /* Only if is_integer. */
    double real;     /* Always: the nearest double, which may be infinite. */
};

static inline enum value_tag value_tag(struct slice value)
{
    return (enum value_tag)value.data[0];
}

struct slice value_null(void);
struct slice value_boolean(bool truth);

/* These return `to`. A real must be finite; a whole one in range becomes that integer. */
struct slice value_integer(uint8_t to[VALUE_NUMBER_BYTES], int64_t integer);
struct slice value_real(uint8_t to[VALUE_NUMBER_BYTES], double real);
struct slice value_decimal(uint8_t to[VALUE_LONG_NUMBER_BYTES_MAX], const struct decimal *decimal);

void value_put_integer(struct buffer *out, int64_t integer);
void value_put_real(struct buffer *out, double real);
void value_put_decimal(struct buffer *out, const struct decimal *decimal);
void value_put_string(struct buffer *out, struct slice text);

/* Appends the number that this text spells, unless decimal_parse() refuses it. */
enum decimal_status value_put_digits(struct buffer *out, struct slice text);

/* Append a nest's values between these two. `start` is what the first returned. The second gives
 * false if the nest is over NEST_BYTES_MAX. */
size_t value_begin_nest(struct buffer *out);
bool value_end_nest(struct buffer *out, size_t start);

/* The values in a nest, end to end. */
static inline struct slice nest_values(struct slice nest)
{
    return slice_of(nest.data + 1, nest.size - 2);
}

/* The size of the nest that the bytes start with. It takes a walk through its values. */
size_t nest_size(struct slice bytes) __attribute__((pure));

/* True if the bytes start with a long number. */
static inline bool value_is_long_number(struct slice bytes)
{
    return bytes.data[0] == VALUE_NUMBER && bytes.size > VALUE_NUMBER_BYTES &&
           bytes.data[VALUE_NUMBER_BYTES] == VALUE_NUMBER_GOES_ON;
}

/* Cuts the first value off bytes that we encoded ourselves, or have checked. */
static inline struct slice value_take(struct slice *rest)
{
    uint8_t tag = rest->data[0];
    if (tag == VALUE_STRING)
        return slice_take(rest, strlen((const char *)rest->data) + 1);
    if (value_is_long_number(*rest))
        return slice_take(rest, VALUE_NUMBER_BYTES + 1 +
                                    strlen((const char *)rest->data + VALUE_NUMBER_BYTES));
    if (tag == VALUE_NUMBER)
        return slice_take(rest, VALUE_NUMBER_BYTES);
    return slice_take(rest, tag == VALUE_NEST ? nest_size(*rest) : 1);
}

static inline struct slice row_column(struct slice row, size_t column)
{
    struct slice value = value_take(&row);
    while (column--)
        value = value_take(&row);
    return value;
}

/* As value_take(), for a peer's bytes: false unless they start with a canonical value (null
 * included, but no nest) whose text is UTF-8. The caller limits its size. */
bool value_take_checked(struct slice *rest, struct slice *value);

/* Appends bytes that sort as the value does in this direction, with null last in both. They are
 * the prefix of no other value's, so anything may follow them. */
void value_put_sort_key(struct buffer *out, struct slice value, bool descending);

/* The double that a number's bytes start with. */
static inline double value_floor(struct slice value)
{
    const uint64_t sign_bit = UINT64_C(1) << 63;
    uint64_t bits = load_be64(value.data + VALUE_FLOOR_AT);
    bits = bits & sign_bit ? bits ^ sign_bit : ~bits;
    double floor_part;
    memcpy(&floor_part, &bits, sizeof floor_part);
    return floor_part;
}

/* False unless the number is a 64-bit integer. */
static inline bool value_to_integer(struct slice value, int64_t *integer)
{
    double floor_part = value_floor(value);
    if (value.size > VALUE_NUMBER_BYTES || !double_is_integer(floor_part))
        return false;
    *integer = (int64_t)((uint64_t)(int64_t)floor_part + load_be16(value.data + VALUE_REST_AT));
    return true;
}

struct number value_number(struct slice value);
void value_to_decimal(struct slice value, struct decimal *decimal);

/* A string's text, followed by a NUL. It borrows from `value` or, for the rare text with escapes,
 * from `scratch`, which is overwritten; the data is NULL if that runs out of memory. */
struct slice value_text(struct slice value, struct buffer *scratch);

bool text_is_utf8(struct slice text);
