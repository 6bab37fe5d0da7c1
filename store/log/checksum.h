/* LMDB checks nothing that it reads, so the value of every record that we give it ends with a seal:
 *
 *   | value | XXH3-64 of the key, plus XXH3-64 of the value, le64 |
 *
 * The key counts too, or damage to one could pass a record off as another database's. */
#pragma once

#include "base/bytes.h"
#include "base/hash.h"

enum { SEAL_BYTES = 8 };

static inline uint64_t seal_of(struct slice key, struct slice value)
{
    return hash_checksum(key) + hash_checksum(value);
}

/* `to` has room for the value and SEAL_BYTES. */
static inline void seal_write(uint8_t *to, struct slice key, struct slice value)
{
    if (value.size)
        memcpy(to, value.data, value.size);
    store_le64(to + value.size, seal_of(key, value));
}

/* Cuts the seal off a stored value. False if the record is damaged. */
static inline bool seal_open(struct slice key, struct slice *value)
{
    if (value->size < SEAL_BYTES)
        return false;
    value->size -= SEAL_BYTES;
    return load_le64(value->data + value->size) == seal_of(key, *value);
}
