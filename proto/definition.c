#include "proto/definition.h"

bool definition_name_is_valid(struct slice name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:";
    for (size_t i = 0; i < name.size; i++)
        if (!memchr(allowed, name.data[i], sizeof allowed - 1))
            return false;
    return name.size > 0 && name.size <= DEFINITION_NAME_BYTES_MAX;
}

int definition_check_name(struct slice name, struct error *error)
{
    if (definition_name_is_valid(name))
        return 0;
    return FAIL(error, ERROR_QUERY_INVALID,
                "a name has from 1 to %d letters, digits and characters of -_.:",
                DEFINITION_NAME_BYTES_MAX);
}

int definition_not_found(enum definition_kind kind, struct slice name, struct error *error)
{
    return FAIL(
        error, ERROR_NOT_FOUND, "there is no %s \"%.*s\"",
        kind == DEFINITION_QUERY ? "named query" : "policy",
        (int)(name.size < DEFINITION_NAME_BYTES_MAX ? name.size : DEFINITION_NAME_BYTES_MAX),
        name.size ? (const char *)name.data : "");
}

void definition_put_entity(struct buffer *out, struct slice name)
{
    buffer_put(out, slice_of((uint8_t[]){VALUE_STRING, RESERVED_MARK}, 2));
    buffer_put(out, name);
    buffer_put_byte(out, 0);
}
