#include "proto/resume.h"

#include <sodium.h>

#include "base/value/base64.h"

enum { SIGNED_BYTES = 36, TOKEN_BYTES = 44 };

static void encode(const struct resume *resume, uint8_t bytes[TOKEN_BYTES])
{
    store_le64(bytes, resume->position);
    store_le64(bytes + 8, resume->digest.low);
    store_le64(bytes + 16, resume->digest.high);
    store_le32(bytes + 24, resume->row_count);
    store_le64(bytes + 28, resume->scope);
    store_le64(bytes + SIGNED_BYTES, resume->mac);
}

uint64_t resume_mac(const struct resume *resume, const uint8_t key[MAC_KEY_BYTES])
{
    uint8_t bytes[TOKEN_BYTES];
    uint8_t mac[crypto_shorthash_BYTES];
    encode(resume, bytes);
    crypto_shorthash(mac, bytes, SIGNED_BYTES, key);
    return load_le64(mac);
}

void resume_format(const struct resume *resume, char text[RESUME_TEXT_BYTES])
{
    uint8_t bytes[TOKEN_BYTES];
    encode(resume, bytes);
    base64_format(slice_of(bytes, sizeof bytes), text, RESUME_TEXT_BYTES);
}

bool resume_parse(struct slice text, struct resume *resume)
{
    uint8_t bytes[TOKEN_BYTES];
    if (!base64_parse(text, bytes, sizeof bytes))
        return false;
    *resume = (struct resume){load_le64(bytes),
                              {load_le64(bytes + 8), load_le64(bytes + 16)},
                              load_le32(bytes + 24),
                              load_le64(bytes + SIGNED_BYTES),
                              load_le64(bytes + 28)};
    return true;
}
