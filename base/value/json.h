/* Between JSON and values. Jansson parses; output goes straight to a buffer. Any thread.
 *
 * Jansson alone changes the digits of numbers. So read JSON that may hold a user's numbers with
 * json_parse(), and write it with json_format(), never with json_loads() or json_dumps(). In the
 * tree, a number that is neither a 64-bit integer nor a double is a small object: where an object
 * and a number may both stand, ask json_is_any_number() first. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"

/* Parses one document strictly: no duplicate keys, NUL allowed in strings. The caller owns the
 * result. NULL after filling `error` with `code`, the cause and the place. */
json_t *json_parse(struct slice text, enum error_code code, struct error *error);

/* For JSON that is a user's data: of two equal keys the last counts. NULL if it is malformed. */
json_t *json_parse_data(struct slice text);

/* Cuts an object or array off the start of `rest`, which is under 2 GiB; NULL if it is malformed,
 * or has a number that jansson cannot hold. */
json_t *json_parse_first(struct slice *rest);

/* Compact text for json_parse() and for users. The caller frees it. NULL when out of memory. */
char *json_format(const json_t *json);

/* The same pair for the *stored form*, which requests on the wire, definitions and claims have. Its
 * keys are sorted, and a double is spelt with 17 digits, so that 0.10000000000000001 means a tenth.
 * Any other number means its digits, as does one that has a capital E. */
json_t *json_parse_stored(struct slice text, enum error_code code, struct error *error);
char *json_format_stored(const json_t *json);

/* Appends text of the stored form, with its numbers as json_format() spells them. */
void json_put_stored_for_users(struct buffer *out, struct slice stored);

/* The text of a number that jansson cannot hold, with a NUL after it; empty for anything else. */
struct slice json_long_digits(const json_t *json);

static inline bool json_is_any_number(const json_t *json)
{
    return json_is_number(json) || json_long_digits(json).size;
}

/* NaN for what is no number, or is past the limits. */
double json_nearest_double(const json_t *json);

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
 * oversize string or number with ERROR_TOO_LARGE. */
int json_to_value(const json_t *json, struct buffer *out, enum error_code code,
                  struct error *error);

/* A valid time: whole milliseconds since 1970, rounded down from a number or from text that
 * instant_parse() takes. */
int json_to_instant(const json_t *json, int64_t *instant, enum error_code code,
                    struct error *error);

void json_put_string(struct buffer *out, struct slice text);
void json_put_integer(struct buffer *out, int64_t integer);
void json_put_real(struct buffer *out, double real);         /* Finite; in its shortest form. */
void json_put_value(struct buffer *out, struct slice value); /* A number with every digit. */

/* Appends JSON text without the white space between its tokens. Numbers stay as they are written.
 */
void json_put_compact(struct buffer *out, struct slice json);

/* Roughly the most memory that parsing the text takes; 0 for a text too short to matter. */
size_t json_heap_estimate(struct slice text);
