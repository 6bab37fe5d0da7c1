#include "base/value/json.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/value/instant.h"
#include "base/value/json_numbers.h"
#include "base/value/value.h"

enum { PARSE_FLAGS = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY };

static json_t *load(struct slice text, enum respelling how, size_t flags, json_error_t *cause)
{
    struct buffer copy = {0};
    text = json_respell(text, how, &copy);
    errno = copy.failed ? ENOMEM : 0; /* Jansson blames most failed allocations on the text. */
    json_t *json =
        copy.failed ? NULL
                    : json_loadb(text.size ? (const char *)text.data : "", text.size, flags, cause);
    buffer_free(&copy);
    return json;
}

static json_t *parse(struct slice text, enum respelling how, enum error_code code,
                     struct error *error)
{
    json_error_t cause = {0}, cause_as_written = {0};
    json_t *json = load(text, how, PARSE_FLAGS, &cause);
    if (json)
        return json;
    /* Respelling moves the place of the mistake. */
    if (errno != ENOMEM && !(json = load(text, RESPELL_AS_ZEROS, PARSE_FLAGS, &cause_as_written)))
        cause = cause_as_written;
    if (errno == ENOMEM)
        error_set(error, ERROR_NO_MEMORY, "out of memory");
    else if (cause.line > 1)
        error_set(error, code, "malformed JSON at column %d of the document's line %d: %s",
                  cause.column, cause.line, cause.text);
    else
        error_set(error, code, "malformed JSON at column %d: %s", cause.column, cause.text);
    json_decref(json);
    return NULL;
}

json_t *json_parse(struct slice text, enum error_code code, struct error *error)
{
    return parse(text, RESPELL_FOR_JANSSON, code, error);
}

json_t *json_parse_stored(struct slice text, enum error_code code, struct error *error)
{
    return parse(text, RESPELL_STORED_FOR_JANSSON, code, error);
}

json_t *json_parse_data(struct slice text)
{
    return load(text, RESPELL_FOR_JANSSON, PARSE_FLAGS & ~JSON_REJECT_DUPLICATES, NULL);
}

json_t *json_parse_first(struct slice *rest)
{
    json_error_t end;
    errno = 0;
    json_t *json = json_loadb((const char *)rest->data, rest->size,
                              PARSE_FLAGS | JSON_DISABLE_EOF_CHECK, &end);
    bool is_whole = json && errno != ENOMEM;
    struct slice first = slice_of(rest->data, is_whole ? (size_t)end.position : 0);
    struct buffer copy = {0};
    if (is_whole && json_respell(first, RESPELL_FOR_JANSSON, &copy).data == first.data) {
        slice_take(rest, first.size);
        return json;
    }
    buffer_free(&copy);
    json_decref(json);
    return NULL;
}

static char *format(const json_t *json, size_t flags, enum respelling how)
{
    char *dumped = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY | flags);
    struct buffer copy = {0};
    if (!dumped || json_respell(slice_of_text(dumped), how, &copy).data == (uint8_t *)dumped)
        return dumped;
    free(dumped);
    if (!buffer_text(&copy))
        buffer_free(&copy);
    return (char *)copy.data;
}

char *json_format(const json_t *json)
{
    return format(json, 0, RESPELL_FOR_USERS);
}

char *json_format_stored(const json_t *json)
{
    return format(json, JSON_SORT_KEYS, RESPELL_FOR_STORING);
}

void json_put_stored_for_users(struct buffer *out, struct slice stored)
{
    struct buffer copy = {0};
    buffer_put(out, json_respell(stored, RESPELL_FOR_USERS, &copy));
    out->failed |= copy.failed;
    buffer_free(&copy);
}

struct slice json_long_digits(const json_t *json)
{
    if (!json_is_object(json) || json_object_size(json) != 1)
        return slice_of(NULL, 0);
    struct slice digits = json_text(json_object_get(json, JSON_DECIMAL_KEY));
    return json_number_size(digits) == digits.size ? digits : slice_of(NULL, 0);
}

double json_nearest_double(const json_t *json)
{
    struct decimal decimal;
    if (json_is_number(json))
        return json_number_value(json);
    return decimal_parse(json_long_digits(json), &decimal) ? NAN : decimal_to_double(&decimal);
}

int json_check_keys(json_t *object, const char *const *known, enum error_code code,
                    struct error *error)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        const char *const *name = known;
        while (*name && strcmp(*name, key) != 0)
            name++;
        if (!*name)
            return FAIL(error, code, "unknown key \"%.100s\"", key);
    }
    return 0;
}

int json_to_value(const json_t *json, struct buffer *out, enum error_code code, struct error *error)
{
    if (json_string_length(json) > VALUE_TEXT_BYTES_MAX)
        return FAIL(error, ERROR_TOO_LARGE, "a string of %zu bytes is over the limit of %d",
                    json_string_length(json), VALUE_TEXT_BYTES_MAX);
    if (json_is_string(json))
        value_put_string(out, json_text(json));
    else if (json_is_integer(json))
        value_put_integer(out, json_integer_value(json));
    else if (json_is_real(json))
        value_put_real(out, json_real_value(json));
    else if (json_is_boolean(json))
        buffer_put(out, value_boolean(json_is_true(json)));
    else if (!json_is_any_number(json))
        return FAIL(error, code, "a value must be a string, a number or a boolean");
    else if (value_put_digits(out, json_long_digits(json)) != DECIMAL_OK)
        return FAIL(error, ERROR_TOO_LARGE, "a number is over the limit of " DECIMAL_LIMITS);
    return 0;
}

int json_to_instant(const json_t *json, int64_t *instant, enum error_code code, struct error *error)
{
    if (json_is_string(json) && instant_parse(json_text(json), instant))
        return 0;
    struct decimal decimal;
    if (json_is_number(json)) /* An integer that a double would change is out of range anyway. */
        decimal_of_double(json_number_value(json), &decimal);
    if ((!json_is_number(json) && decimal_parse(json_long_digits(json), &decimal) != DECIMAL_OK) ||
        !decimal_floor(&decimal, instant) || *instant > INSTANT_MAX || *instant < -INSTANT_MAX)
        return FAIL(error, code,
                    "an instant must be milliseconds since 1970 (at most 2^53 - 1), "
                    "RFC 3339 text or YYYY-MM-DD");
    return 0;
}

static void put_escaped(struct buffer *out, uint8_t byte)
{
    static const char plain[] = "\"\\\n\r\t";
    static const char letters[] = "\"\\nrt";
    const char *found = memchr(plain, byte, sizeof plain - 1);
    if (found)
        buffer_put(out, slice_of((char[]){'\\', letters[found - plain]}, 2));
    else
        buffer_printf(out, "\\u%04x", byte);
}

void json_put_string(struct buffer *out, struct slice text)
{
    buffer_put_byte(out, '"');
    while (text.size) {
        size_t run = 0;
        while (run < text.size && text.data[run] >= ' ' && text.data[run] != '"' &&
               text.data[run] != '\\')
            run++;
        buffer_put(out, slice_take(&text, run));
        if (text.size)
            put_escaped(out, *slice_take(&text, 1).data);
    }
    buffer_put_byte(out, '"');
}

void json_put_integer(struct buffer *out, int64_t integer)
{
    char digits[sizeof "-9223372036854775808"];
    size_t at = sizeof digits;
    uint64_t magnitude = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
    do
        digits[--at] = (char)('0' + magnitude % 10);
    while (magnitude /= 10);
    if (integer < 0)
        digits[--at] = '-';
    buffer_put(out, slice_of(digits + at, sizeof digits - at));
}

void json_put_real(struct buffer *out, double real)
{
    uint8_t bytes[VALUE_NUMBER_BYTES];
    json_put_value(out, value_real(bytes, real));
}

__attribute__((noinline)) static void put_decimal(struct buffer *out, struct slice value)
{
    struct decimal decimal;
    char text[DECIMAL_TEXT_BYTES];
    value_to_decimal(value, &decimal);
    buffer_put(out, decimal_format(&decimal, text));
}

__attribute__((noinline)) static void put_list(struct buffer *out, struct slice items)
{
    buffer_put_byte(out, '[');
    while (items.size) {
        json_put_value(out, value_take(&items));
        if (items.size)
            buffer_put_byte(out, ',');
    }
    buffer_put_byte(out, ']');
}

void json_put_value(struct buffer *out, struct slice value)
{
    enum value_tag tag = value_tag(value);
    if (tag == VALUE_STRING) {
        struct buffer scratch = {0};
        json_put_string(out, value_text(value, &scratch));
        out->failed |= scratch.failed;
        buffer_free(&scratch);
    } else if (tag == VALUE_NUMBER) {
        int64_t integer;
        if (value_to_integer(value, &integer))
            json_put_integer(out, integer);
        else
            put_decimal(out, value);
    } else if (tag == VALUE_NEST) {
        put_list(out, nest_values(value));
    } else {
        buffer_put_text(out, tag == VALUE_NULL ? "null" : tag == VALUE_TRUE ? "true" : "false");
    }
}

void json_put_compact(struct buffer *out, struct slice json)
{
    bool is_in_string = false;
    bool is_escaped = false;
    for (size_t i = 0; i < json.size; i++) {
        uint8_t byte = json.data[i];
        if (is_in_string || (byte != ' ' && byte != '\n' && byte != '\r' && byte != '\t'))
            buffer_put_byte(out, byte);
        is_in_string ^= byte == '"' && !is_escaped;
        is_escaped = byte == '\\' && !is_escaped;
    }
}

/* Punctuation within strings counts too, which errs on the safe side. */
size_t json_heap_estimate(struct slice text)
{
    enum { SHORT_BYTES = 4 << 10, TEXT_COPIES = 3 };
    static const uint8_t node_bytes[UINT8_MAX + 1] = {
        [','] = 64, ['"'] = 24, [':'] = 96, ['['] = 128, ['{'] = 224};
    if (text.size <= SHORT_BYTES)
        return 0;
    size_t bytes = TEXT_COPIES * text.size;
    for (size_t i = 0; i < text.size; i++)
        bytes += node_bytes[text.data[i]];
    return bytes;
}
