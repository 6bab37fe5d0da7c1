#include "base/hash.h"

#include <sodium.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static uint8_t table_secret[XXH3_SECRET_SIZE_MIN];

/* Runs at load time, which spares every lookup a check. */
__attribute__((constructor)) static void choose_table_secret(void)
{
    if (sodium_init() >= 0)
        randombytes_buf(table_secret, sizeof table_secret);
}

uint64_t hash_for_table(struct slice bytes)
{
    return XXH3_64bits_withSecret(bytes.data, bytes.size, table_secret, sizeof table_secret);
}

uint64_t hash_checksum(struct slice bytes)
{
    return XXH3_64bits(bytes.data, bytes.size);
}

struct identity hash_identity(struct slice bytes)
{
    struct identity identity;
    crypto_generichash(identity.bytes, sizeof identity.bytes, bytes.data, bytes.size, NULL, 0);
    return identity;
}

void digest_add(struct digest *digest, struct slice row)
{
    XXH128_hash_t hash = XXH3_128bits(row.data, row.size);
    digest->low += hash.low64;
    digest->high += hash.high64 + (digest->low < hash.low64);
}

void digest_remove(struct digest *digest, struct slice row)
{
    XXH128_hash_t hash = XXH3_128bits(row.data, row.size);
    digest->high -= hash.high64 + (digest->low < hash.low64);
    digest->low -= hash.low64;
}
