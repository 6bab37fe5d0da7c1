/* Shorthand for the JSON that describes tables. A set is an object whose values are all true. Each
 * reader takes NULL, or a value of another type, as empty. */
#pragma once

#include <inttypes.h>
#include <stdio.h>

#include "base/value/json.h"

static inline const char *record_text(const json_t *record, const char *key)
{
    return json_string_value(json_object_get(record, key));
}

static inline int64_t record_number(const json_t *record, const char *key)
{
    return json_integer_value(json_object_get(record, key));
}

static inline bool record_flag(const json_t *record, const char *key)
{
    return json_is_true(json_object_get(record, key));
}

static inline bool record_has(const json_t *record, const char *key)
{
    return json_object_get(record, key) != NULL;
}

static inline bool records_agree(const json_t *a, const json_t *b, const char *key)
{
    const json_t *x = json_object_get(a, key);
    const json_t *y = json_object_get(b, key);
    return x == y || json_equal(x, y);
}

static inline void record_set_flag(json_t *record, const char *key, bool flag)
{
    if (flag)
        json_object_set_new(record, key, json_true());
    else
        json_object_del(record, key);
}

static inline void record_add(json_t *set, const char *member)
{
    record_set_flag(set, member, true);
}

/* The object under this key, which is made if it is missing. Borrowed. */
static inline json_t *record_part(json_t *record, const char *key)
{
    if (!json_is_object(json_object_get(record, key)))
        json_object_set_new(record, key, json_object());
    return json_object_get(record, key);
}

/* A number as an object's key: `record_key(id).text`, which lasts to the end of the expression. */
struct record_key {
    char text[24];
};

static inline struct record_key record_key(int64_t number)
{
    struct record_key key;
    snprintf(key.text, sizeof key.text, "%" PRId64, number);
    return key;
}
