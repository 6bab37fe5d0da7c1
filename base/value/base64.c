#include "base/value/base64.h"

#include <sodium.h>

enum { VARIANT = sodium_base64_VARIANT_URLSAFE_NO_PADDING, ASCII_MAX = 127 };

void base64_format(struct slice bytes, char *text, size_t text_size)
{
    sodium_bin2base64(text, text_size, bytes.data, bytes.size, VARIANT);
}

bool base64_parse(struct slice text, uint8_t *bytes, size_t size)
{
    if (text.size + 1 != sodium_base64_encoded_len(size, VARIANT))
        return false;
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] > ASCII_MAX) /* libsodium takes these for digits. */
            return false;
    return !sodium_base642bin(bytes, size, (const char *)text.data, text.size, NULL, NULL, NULL,
                              VARIANT);
}
