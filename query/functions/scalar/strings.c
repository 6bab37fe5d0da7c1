/* Functions that cut and join text. */
#include "query/functions/arithmetic.h"
#include "query/functions/scalar/call.h"
#include "query/functions/text.h"

enum { PIECES_PER_STEP = 4 };

static bool starts_character(uint8_t byte)
{
    return (byte & 0xc0) != 0x80;
}

/* Cuts up to so many characters off the start of `rest`. */
static struct slice take_characters(struct slice *rest, __int128 count)
{
    size_t size = 0;
    for (size_t left = count <= 0           ? 0
                       : count < rest->size ? (size_t)count
                                            : rest->size;
         size < rest->size; size++)
        if (starts_character(rest->data[size]) && !left--)
            break;
    return slice_take(rest, size);
}

static void put_zeros(struct buffer *out, int count)
{
    if (count > 0)
        memset(buffer_extend(out, (size_t)count), '0', (size_t)count);
}

static void put_without_exponent(struct buffer *out, struct slice number)
{
    struct decimal decimal;
    value_to_decimal(number, &decimal);
    int whole = decimal.count + decimal.exponent; /* Digits before the point. */
    struct slice digits = slice_of(decimal.digits, (size_t)decimal.count);
    if (decimal.negative)
        buffer_put_byte(out, '-');
    if (whole <= 0)
        buffer_put_byte(out, '0');
    else
        buffer_put(out, slice_take(&digits, decimal.exponent < 0 ? (size_t)whole : digits.size));
    put_zeros(out, decimal.exponent);
    if (digits.size)
        buffer_put_byte(out, '.');
    put_zeros(out, -whole);
    buffer_put(out, digits);
}

struct slice scalar_concat(struct scalar_call *call)
{
    struct buffer *out = &call->scratch;
    for (size_t i = 0; i < call->count && call_may_build(call, out->size); i++) {
        struct slice value = call->operands[i];
        enum value_tag tag = value_tag(value);
        if (tag == VALUE_STRING)
            buffer_put(out, value_text(value, &call->texts[0]));
        else if (tag == VALUE_TRUE || tag == VALUE_FALSE)
            buffer_put_text(out, tag == VALUE_TRUE ? "true" : "false");
        else if (tag == VALUE_NUMBER && budget_spend(call->budget, 1 + arithmetic_steps(value)))
            put_without_exponent(out, value);
    }
    return call_give_text(call, buffer_slice(out));
}

struct slice scalar_length(struct scalar_call *call)
{
    struct slice text = call_text(call, 0, "");
    int64_t length = 0;
    for (size_t i = 0; i < text.size; i++)
        length += starts_character(text.data[i]);
    return value_integer(call->result->number, length);
}

struct slice scalar_casefold(struct scalar_call *call)
{
    struct buffer *out = &call->result->text;
    text_put_folded(out, call->operands[0]);
    return buffer_slice(out);
}

struct slice scalar_left(struct scalar_call *call)
{
    struct slice text = call_text(call, 0, "");
    int64_t count = call_integer(call, 1);
    return count < 0 ? value_null() : call_give_text(call, take_characters(&text, count));
}

struct slice scalar_substring(struct scalar_call *call)
{
    struct slice text = call_text(call, 0, "");
    __int128 skipped = (__int128)call_integer(call, 1) - 1;
    take_characters(&text, skipped);
    if (call->count < 3)
        return call_give_text(call, text);
    int64_t count = call_integer(call, 2);
    return count < 0
               ? value_null()
               : call_give_text(call, take_characters(&text, count + (skipped < 0 ? skipped : 0)));
}

/* In UTF-8, the bytes of a character are found only where that character is. */
static bool is_among(struct scalar_call *call, struct slice character, struct slice set)
{
    return budget_spend(call->budget, 1 + set.size / BYTES_PER_STEP) &&
           memmem(set.data, set.size, character.data, character.size);
}

struct slice scalar_trim(struct scalar_call *call)
{
    struct slice text = call_text(call, 0, ""), set = call_text(call, 1, " ");
    for (struct slice rest = text; rest.size && is_among(call, take_characters(&rest, 1), set);)
        text = rest;
    while (text.size) {
        size_t last = text.size - 1;
        while (!starts_character(text.data[last]))
            last--;
        if (!is_among(call, slice_of(text.data + last, text.size - last), set))
            break;
        text.size = last;
    }
    return call_give_text(call, text);
}

struct slice scalar_replace(struct scalar_call *call)
{
    struct slice rest = call_text(call, 0, ""), old = call_text(call, 1, "");
    struct slice replacement = call_text(call, 2, "");
    struct buffer *out = &call->scratch;
    const uint8_t *found;
    for (size_t pieces = 1; old.size && (found = memmem(rest.data, rest.size, old.data, old.size));
         pieces++) {
        if (!call_may_build(call, out->size) ||
            !budget_spend(call->budget, pieces % PIECES_PER_STEP == 0))
            return value_null();
        buffer_put(out, slice_take(&rest, (size_t)(found - rest.data)));
        buffer_put(out, replacement);
        slice_take(&rest, old.size);
    }
    buffer_put(out, rest);
    return call_give_text(call, buffer_slice(out));
}
