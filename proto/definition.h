/* Named queries and policies are facts that no user can write or read: their entity and attribute
 * start with a byte that UTF-8 never has.
 *
 *   entity     "\xff" name
 *   attribute  "\xff" "query", or "\xff" "policy"
 *   value      the definition, as compact JSON with sorted keys
 */
#pragma once

#include "base/error.h"
#include "base/value/value.h"

enum {
    RESERVED_MARK = 0xff,
    DEFINITION_NAME_BYTES_MAX = 128,  /* Over: query.invalid. */
    DEFINITION_BYTES_MAX = 256 << 10, /* Over: too_large. */
    POLICIES_MAX = 256,               /* In one database. Over: too_large. */
};

enum definition_kind { DEFINITION_QUERY, DEFINITION_POLICY };

/* Takes an encoded entity or attribute. */
static inline bool name_is_reserved(struct slice name)
{
    return name.data[1] == RESERVED_MARK;
}

static inline struct slice definition_attribute(enum definition_kind kind)
{
    static const char query[] = {VALUE_STRING, '\xff', 'q', 'u', 'e', 'r', 'y', 0};
    static const char policy[] = {VALUE_STRING, '\xff', 'p', 'o', 'l', 'i', 'c', 'y', 0};
    return kind == DEFINITION_QUERY ? slice_of(query, sizeof query)
                                    : slice_of(policy, sizeof policy);
}

/* Names have letters, digits and "-_.:" only, so they are the same in a URL, a log and a shell. */
bool definition_name_is_valid(struct slice name);
int definition_check_name(struct slice name, struct error *error); /* ERROR_QUERY_INVALID. */

/* Fails with ERROR_NOT_FOUND. */
int definition_not_found(enum definition_kind kind, struct slice name, struct error *error);

/* Appends the entity of a valid name. */
void definition_put_entity(struct buffer *out, struct slice name);

/* The reverse, and the text of a value. Both borrow, since neither has escapes. */
static inline struct slice definition_name(struct slice entity)
{
    return slice_of(entity.data + 2, entity.size - 3);
}

static inline struct slice definition_text(struct slice value)
{
    return slice_of(value.data + 1, value.size - 2);
}
