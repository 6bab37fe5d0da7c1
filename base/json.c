#include "base/json.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/instant.h"
#include "base/value.h"

enum { PARSE_FLAGS = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY };

json_t *json_parse(struct slice text, enum error_code code, struct error *error)
{
    json_error_t cause;
    errno = 0; /* Jansson blames most failed allocations on the text. */
    json_t *json =
        json_loadb(text.size ? (const char *)text.data : "", text.size, PARSE_FLAGS, &cause);
    if (json)
        return json;
    if (errno == ENOMEM)
        error_set(error, ERROR_NO_MEMORY, "out of memory");
    else if (cause.line > 1)
        error_set(error, code, "malformed JSON at column %d of the document's line %d: %s",
                  cause.column, cause.line, cause.text);
    else
        error_set(error, code, "malformed JSON at column %d: %s", cause.column, cause.text);
    return NULL;
}

json_t *json_parse_first(struct slice *rest)
{
    json_error_t end;
    errno = 0;
    json_t *json = json_loadb((const char *)rest->data, rest->size,
                              PARSE_FLAGS | JSON_DISABLE_EOF_CHECK, &end);
    if (!json || errno == ENOMEM) {
        json_decref(json);
        return NULL;
    }
    slice_take(rest, (size_t)end.position);
    return json;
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
    else
        return FAIL(error, code, "a value must be a string, a number or a boolean");
    return 0;
}

int json_to_instant(const json_t *json, int64_t *instant, enum error_code code, struct error *error)
{
    if (json_is_string(json) && instant_parse(json_text(json), instant))
        return 0;
    double number = json_number_value(json);
    if (!json_is_number(json) || number != floor(number) || fabs(number) > (double)INSTANT_MAX)
        return FAIL(error, code,
                    "an instant must be whole milliseconds since 1970 (at most 2^53 - 1), "
                    "RFC 3339 text or YYYY-MM-DD");
    *instant = (int64_t)number;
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
    char text[48];
    /* A normal double that has a shorter form prints it at DBL_DIG digits. */
    for (int digits = fabs(real) < DBL_MIN ? 1 : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, real);
        if (strtod(text, NULL) == real)
            break;
    }
    /* The host's locale chooses the decimal mark. */
    size_t whole = strspn(text, "-+0123456789e");
    buffer_put(out, slice_of(text, whole));
    if (text[whole]) {
        buffer_put_byte(out, '.');
        buffer_put_text(out, text + whole + strcspn(text + whole, "0123456789"));
    }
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
        struct number number = value_number(value);
        if (number.is_integer)
            json_put_integer(out, number.integer);
        else
            json_put_real(out, number.real);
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
