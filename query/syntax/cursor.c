#include "query/syntax/cursor.h"

#include <sodium.h>

#include "base/bytes.h"
#include "base/value/base64.h"

enum { SIGNED_BYTES = 16, CURSOR_BYTES = 24 };

static void encode(const struct cursor *cursor, uint8_t bytes[CURSOR_BYTES])
{
    store_le64(bytes, cursor->position);
    store_le64(bytes + 8, cursor->offset);
    store_le64(bytes + SIGNED_BYTES, cursor->mac);
}

uint64_t cursor_mac(const struct cursor *cursor, const struct identity *key)
{
    uint8_t bytes[CURSOR_BYTES];
    uint8_t mac[crypto_shorthash_BYTES];
    encode(cursor, bytes);
    crypto_shorthash(mac, bytes, SIGNED_BYTES, key->bytes);
    return load_le64(mac);
}

void cursor_format(const struct cursor *cursor, char text[CURSOR_TEXT_BYTES])
{
    uint8_t bytes[CURSOR_BYTES];
    encode(cursor, bytes);
    base64_format(slice_of(bytes, sizeof bytes), text, CURSOR_TEXT_BYTES);
}

bool cursor_parse(struct slice text, struct cursor *cursor)
{
    uint8_t bytes[CURSOR_BYTES];
    if (!base64_parse(text, bytes, sizeof bytes))
        return false;
    *cursor =
        (struct cursor){load_le64(bytes), load_le64(bytes + 8), load_le64(bytes + SIGNED_BYTES)};
    return true;
}
