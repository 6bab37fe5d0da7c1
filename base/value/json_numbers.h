/* Carries every digit of a number past jansson, which holds only 64-bit integers and doubles. Only
 * base/value/json.c uses this. Any thread.
 *
 * Before jansson parses a text, each number that it would change is rewritten as the object
 * {"$decimal":"DIGITS"}. After jansson has written a text, each such object becomes a number again.
 * Most texts have no such number, and are not copied. */
#pragma once

#include "base/buffer.h"

#define JSON_DECIMAL_KEY "$decimal"

enum respelling {
    RESPELL_FOR_JANSSON,
    RESPELL_STORED_FOR_JANSSON, /* See json_parse_stored(). */
    RESPELL_AS_ZEROS, /* Of the same width, so that jansson can name the place of a mistake. */
    RESPELL_FOR_USERS,
    RESPELL_FOR_STORING,
};

/* The text with its numbers respelled. It borrows from `text` or from `copy`, which must be empty,
 * and whose `failed` the caller checks. A malformed text stays malformed. */
struct slice json_respell(struct slice text, enum respelling how, struct buffer *copy);

/* The size of the JSON number that the text starts with; 0 if there is none. */
size_t json_number_size(struct slice text);
