#include "proto/resume.h"

#include <sodium.h>

enum { SEALED_BYTES = 36, TOKEN_BYTES = 44, BASE64 = sodium_base64_VARIANT_URLSAFE_NO_PADDING };

static void encode(const struct resume *resume, uint8_t bytes[TOKEN_BYTES])
{
    store_le64(bytes, resume->position);
    store_le64(bytes + 8, resume->digest.low);
    store_le64(bytes + 16, resume->digest.high);
    store_le32(bytes + 24, resume->row_count);
    store_le64(bytes + 28, resume->scope);
    store_le64(bytes + SEALED_BYTES, resume->seal);
}

uint64_t resume_seal(const struct resume *resume, const uint8_t key[SEAL_KEY_BYTES])
{
    uint8_t bytes[TOKEN_BYTES];
    uint8_t seal[crypto_shorthash_BYTES];
    encode(resume, bytes);
    crypto_shorthash(seal, bytes, SEALED_BYTES, key);
    return load_le64(seal);
}

void resume_format(const struct resume *resume, char text[RESUME_TEXT_BYTES])
{
    uint8_t bytes[TOKEN_BYTES];
    encode(resume, bytes);
    sodium_bin2base64(text, RESUME_TEXT_BYTES, bytes, sizeof bytes, BASE64);
}

bool resume_parse(struct slice text, struct resume *resume)
{
    uint8_t bytes[TOKEN_BYTES];
    if (text.size != RESUME_TEXT_BYTES - 1 ||
        sodium_base642bin(bytes, sizeof bytes, (const char *)text.data, text.size, NULL, NULL, NULL,
                          BASE64) != 0)
        return false;
    *resume = (struct resume){load_le64(bytes),
                              {load_le64(bytes + 8), load_le64(bytes + 16)},
                              load_le32(bytes + 24),
                              load_le64(bytes + SEALED_BYTES),
                              load_le64(bytes + 28)};
    /* libsodium takes bytes past ASCII for digits. */
    char canonical[RESUME_TEXT_BYTES];
    resume_format(resume, canonical);
    return slice_equal(text, slice_of_text(canonical));
}
