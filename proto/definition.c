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

void definition_put_entity(struct buffer *out, struct slice name)
{
    buffer_put(out, slice_of((uint8_t[]){VALUE_STRING, RESERVED_MARK}, 2));
    buffer_put(out, name);
    buffer_put_byte(out, 0);
}
