/* Between JSON and values. Jansson parses; output goes straight to a buffer. Any thread. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"

/* Parses one document strictly: no duplicate keys, NUL allowed in strings. The caller owns the
 * result. NULL after filling `error` with `code`, the cause and the place. */
json_t *json_parse(struct slice text, enum error_code code, struct error *error);

/* Cuts an object or array off the start of `rest`, which is under 2 GiB; NULL if it is malformed.
 */
json_t *json_parse_first(struct slice *rest);

/* Fails with `code`, naming the key, if `object` has one that is not in the NULL-ended `known`. */
int json_check_keys(json_t *object, const char *const *known, enum error_code code,
                    struct error *error);

static inline struct slice json_text(const json_t *string)
{
    return slice_of(json_string_value(string), json_string_length(string));
}

/* True if `json` is exactly this string. */
static inline bool json_is_word(const json_t *json, const char *word)
{
    return json_is_string(json) && slice_equal(json_text(json), slice_of_text(word));
}

/* Appends the value of a string, number or boolean. Anything else fails with `code`, and an
 * oversize string with ERROR_TOO_LARGE. */
int json_to_value(const json_t *json, struct buffer *out, enum error_code code,
                  struct error *error);

/* Milliseconds since 1970, from a whole number or from text that instant_parse() takes. */
int json_to_instant(const json_t *json, int64_t *instant, enum error_code code,
                    struct error *error);

void json_put_string(struct buffer *out, struct slice text);
void json_put_integer(struct buffer *out, int64_t integer);
void json_put_real(struct buffer *out, double real);         /* Finite; in its shortest form. */
void json_put_value(struct buffer *out, struct slice value); /* Doubles in their shortest form. */

/* Appends JSON text without the white space between its tokens. Numbers stay as they are written.
 */
void json_put_compact(struct buffer *out, struct slice json);
