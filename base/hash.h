/* Hashes, by purpose. Any thread. */
#pragma once

#include "base/slice.h"

enum { IDENTITY_BYTES = 16 };

/* For hash tables: keyed anew in each process, so clients cannot choose colliding keys. */
uint64_t hash_for_table(struct slice bytes);

/* XXH3-64: stable, for finding damage. */
uint64_t hash_checksum(struct slice bytes);

/* BLAKE2b-128: stable, and strong enough to stand in for the bytes. */
struct identity {
    uint8_t bytes[IDENTITY_BYTES];
};
struct identity hash_identity(struct slice bytes);

/* A result's digest: the sum, modulo 2^128, of the XXH3-128 hashes of its encoded rows. */
struct digest {
    uint64_t low;
    uint64_t high;
};
void digest_add(struct digest *digest, struct slice row);
void digest_remove(struct digest *digest, struct slice row);

static inline bool digest_equal(struct digest a, struct digest b)
{
    return a.low == b.low && a.high == b.high;
}
