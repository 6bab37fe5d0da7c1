#include "worker/datalog/cursor.h"

#include <sodium.h>

#include "base/bytes.h"

enum { SEALED_BYTES = 16, CURSOR_BYTES = 24, BASE64 = sodium_base64_VARIANT_URLSAFE_NO_PADDING };

static void encode(const struct cursor *cursor, uint8_t bytes[CURSOR_BYTES])
{
    store_le64(bytes, cursor->position);
    store_le64(bytes + 8, cursor->offset);
    store_le64(bytes + SEALED_BYTES, cursor->seal);
}

uint64_t cursor_seal(const struct cursor *cursor, const struct identity *key)
{
    uint8_t bytes[CURSOR_BYTES];
    uint8_t seal[crypto_shorthash_BYTES];
    encode(cursor, bytes);
    crypto_shorthash(seal, bytes, SEALED_BYTES, key->bytes);
    return load_le64(seal);
}

void cursor_format(const struct cursor *cursor, char text[CURSOR_TEXT_BYTES])
{
    uint8_t bytes[CURSOR_BYTES];
    encode(cursor, bytes);
    sodium_bin2base64(text, CURSOR_TEXT_BYTES, bytes, sizeof bytes, BASE64);
}

bool cursor_parse(struct slice text, struct cursor *cursor)
{
    uint8_t bytes[CURSOR_BYTES];
    if (text.size != CURSOR_TEXT_BYTES - 1 ||
        sodium_base642bin(bytes, sizeof bytes, (const char *)text.data, text.size, NULL, NULL, NULL,
                          BASE64) != 0)
        return false;
    *cursor =
        (struct cursor){load_le64(bytes), load_le64(bytes + 8), load_le64(bytes + SEALED_BYTES)};
    /* libsodium takes bytes past ASCII for digits. */
    char canonical[CURSOR_TEXT_BYTES];
    cursor_format(cursor, canonical);
    return slice_equal(text, slice_of_text(canonical));
}
